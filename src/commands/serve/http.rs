//! The HTTP side. It holds only the text of the last frame, so no request can reach the driver.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use http_body_util::Full;
use hyper::body::{Buf, Bytes};
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::export::Metrics;
use crate::runtime::{Bug, Clock, Mailbox, Signal};
use crate::units::Moment;

const HEADER_TIME: Duration = Duration::from_secs(5);
/// Reading the request and writing the answer may together take this long.
const CONNECTION_TIME: Duration = Duration::from_secs(15);
const LONGEST_HEAD: usize = 16 * 1024;
const MOST_CONNECTIONS: usize = 128;
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

#[derive(Clone)]
struct PublishedFrame {
    /// All connections share this text rather than copy it.
    metrics: Bytes,
    at: Moment,
}

/// What the sampler leaves for the connections to read.
struct LatestFrame {
    frame: Mutex<Option<PublishedFrame>>,
    clock: Arc<dyn Clock>,
}

/// Serves on a thread of its own until it is dropped.
pub struct Server {
    address: SocketAddr,
    latest: Arc<LatestFrame>,
    bugs: Mailbox<Bug>,
    /// Dropping this ends the thread.
    _stop: oneshot::Sender<()>,
}

impl Server {
    pub fn start(listen: SocketAddr, clock: Arc<dyn Clock>) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind(listen))?;
        let address = listener.local_addr()?;
        let latest = Arc::new(LatestFrame { frame: Mutex::new(None), clock });
        let (stop, stopped) = oneshot::channel();
        let bugs = Mailbox::new(Signal::default());
        let accepting = accept_connections(listener, Arc::clone(&latest), bugs.clone());
        runtime.spawn(report_panics(accepting, bugs.clone()));
        std::thread::Builder::new()
            .name("http".to_owned())
            .spawn(move || runtime.block_on(stopped))?;
        Ok(Self { address, latest, bugs, _stop: stop })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// A panic in the server since this was last asked.
    pub fn take_bug(&self) -> Option<Bug> {
        self.bugs.take()
    }

    pub fn publish(&self, text: String, at: Moment) {
        *self.latest.frame.lock() = Some(PublishedFrame { metrics: text.into(), at });
    }
}

/// Tokio keeps a task's panic to itself, which would leave a server that silently answers nothing.
async fn report_panics(task: impl Future<Output = ()>, bugs: Mailbox<Bug>) {
    let mut task = pin!(task);
    poll_fn(|context| {
        Bug::catch(|| task.as_mut().poll(context)).unwrap_or_else(|bug| {
            bugs.send(bug);
            Poll::Ready(())
        })
    })
    .await;
}

async fn accept_connections(listener: TcpListener, latest: Arc<LatestFrame>, bugs: Mailbox<Bug>) {
    let mut open: VecDeque<JoinHandle<()>> = VecDeque::new();
    loop {
        let accepted = listener.accept().await;
        open.retain(|connection| !connection.is_finished());
        // The oldest connection makes way, or a crowd of idle clients could lock Prometheus out.
        // Accepting fails when descriptors run out, which the same remedy cures.
        if (accepted.is_err() || open.len() >= MOST_CONNECTIONS)
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        match accepted {
            Ok((stream, _)) => {
                let serving = serve_connection(stream, Arc::clone(&latest));
                open.push_back(tokio::spawn(report_panics(serving, bugs.clone())));
            }
            Err(_) => tokio::time::sleep(ACCEPT_RETRY).await,
        }
        // Yielding lets the new connection be answered before a burst of others can push it out.
        tokio::task::yield_now().await;
    }
}

async fn serve_connection(stream: TcpStream, latest: Arc<LatestFrame>) {
    let service = service_fn(|request| {
        let response = HttpAnswer::to(&request, &latest).into_response();
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIME)
        .max_buf_size(LONGEST_HEAD)
        .keep_alive(false)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service);
    // A client's failure is the client's to report.
    _ = tokio::time::timeout(CONNECTION_TIME, connection).await;
}

/// The status and the body of an answer.
struct HttpAnswer {
    status: StatusCode,
    text: Bytes,
    /// This follows `text`. It differs for each request, so it is kept apart from the shared text.
    appendix: Bytes,
}

impl HttpAnswer {
    fn to<B>(request: &Request<B>, latest: &LatestFrame) -> Self {
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            return Self::message(StatusCode::METHOD_NOT_ALLOWED, "This server is read-only.\n");
        }
        match request.uri().path() {
            "/metrics" => Self::metrics(latest),
            "/" => Self::message(StatusCode::OK, "gpulinktop: see /metrics\n"),
            _ => Self::message(StatusCode::NOT_FOUND, "See /metrics.\n"),
        }
    }

    fn metrics(latest: &LatestFrame) -> Self {
        let Some(frame) = latest.frame.lock().clone() else {
            return Self::message(StatusCode::SERVICE_UNAVAILABLE, "There is no sample yet.\n");
        };
        let age = Metrics::age_text(latest.clock.now().since(frame.at));
        Self { status: StatusCode::OK, text: frame.metrics, appendix: age.into() }
    }

    fn message(status: StatusCode, text: &'static str) -> Self {
        Self { status, text: text.into(), appendix: Bytes::new() }
    }

    fn into_response(self) -> Response<Full<impl Buf>> {
        let mut response = Response::new(Full::new(self.text.chain(self.appendix)));
        *response.status_mut() = self.status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(Metrics::CONTENT_TYPE));
        headers.insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
        response
    }
}
