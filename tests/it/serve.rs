//! The Prometheus endpoint, through sockets on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use gpulinktop::commands::serve::Server;
use gpulinktop::runtime::{Clock, Signal};
use gpulinktop::sim::VirtualClock;
use gpulinktop::units::Moment;

use crate::exports::series;

const SCRAPE: &str = "GET /metrics HTTP/1.1\r\nHost: test\r\n\r\n";

fn send(address: SocketAddr, request: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).expect("the server listens");
    stream.set_read_timeout(Some(Duration::from_mins(1))).expect("a timeout");
    // The server may hang up before the end of a request that it refuses.
    _ = stream.write_all(request.as_bytes());
    stream
}

fn ask(address: SocketAddr, request: &str) -> String {
    let mut answer = Vec::new();
    _ = send(address, request).read_to_end(&mut answer);
    String::from_utf8(answer).expect("UTF-8")
}

fn start(clock: &Arc<VirtualClock>) -> Server {
    Server::start(([127, 0, 0, 1], 0).into(), clock.clone()).expect("a free port")
}

fn status_of(server: &Server, request: &str) -> String {
    ask(server.address(), request)[9..12].to_owned()
}

#[test]
fn a_scrape_shows_the_last_frame_and_its_age_and_nothing_else_is_offered() {
    let clock = VirtualClock::new();
    let server = start(&clock);
    assert_eq!(status_of(&server, SCRAPE), "503");
    server.publish("gpulinktop_example 1\n".to_owned(), clock.now());
    clock.sleep(Duration::from_secs(90));
    let answer = ask(server.address(), SCRAPE);
    assert_eq!(series(&answer, "example"), Some(1.0));
    assert_eq!(series(&answer, "sample_age_seconds"), Some(90.0));

    assert_eq!(status_of(&server, &SCRAPE.replace("GET", "POST")), "405");
    assert_eq!(status_of(&server, &SCRAPE.replace("metrics", "load")), "404");
    assert_eq!(status_of(&server, "nonsense\r\n\r\n"), "400");
    assert_eq!(status_of(&server, &SCRAPE.replace("test", &"x".repeat(100_000))), "431");
}

#[test]
fn clients_that_never_finish_or_never_read_do_not_block_a_scrape() {
    let clock = VirtualClock::new();
    let server = start(&clock);
    // More than a socket's buffers take, so that a client which does not read holds up a write.
    server.publish("# padding\n".repeat(1_000_000), clock.now());
    let mut idle: Vec<TcpStream> = (0..200).map(|_| send(server.address(), "GET /met")).collect();
    let deaf: Vec<TcpStream> = (0..3).map(|_| send(server.address(), SCRAPE)).collect();
    assert!(series(&ask(server.address(), SCRAPE), "sample_age_seconds").is_some());
    let closed = idle[0].read(&mut [0]).map_err(|error| error.kind());
    assert!(matches!(closed, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)), "{closed:?}");
    drop(deaf);
}

/// A clock that panics when the server asks it for the age of a frame.
struct TrappedClock;

impl Clock for TrappedClock {
    fn now(&self) -> Moment {
        panic!("a trap went off")
    }

    fn started(&self) -> jiff::Timestamp {
        jiff::Timestamp::UNIX_EPOCH
    }

    fn wait(&self, _: &Signal, _: u64, _: Moment) {}

    fn spawn(&self, _: &str, _: Box<dyn FnOnce() + Send>) -> std::io::Result<()> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}

#[test]
fn a_panic_while_answering_is_reported_as_our_bug() {
    let server = Server::start(([127, 0, 0, 1], 0).into(), Arc::new(TrappedClock)).unwrap();
    server.publish(String::new(), Moment::START);
    assert!(server.take_bug().is_none());
    assert_eq!(ask(server.address(), SCRAPE), "");
    // The server has one thread, so it has dealt with the panic by the time that it answers again.
    assert!(ask(server.address(), &SCRAPE.replace("metrics", "")).contains("200 OK"));
    let bug = server.take_bug().expect("a bug is reported").to_string();
    assert_eq!(bug, "a bug in gpulinktop stopped its `http` thread: a trap went off");
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn serve(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpulinktop"));
    command.arg("serve").args(arguments).env("XDG_CONFIG_HOME", "/nonexistent");
    command
}

#[test]
fn the_command_serves_a_demo_load_until_it_is_stopped() {
    let arguments = ["--demo", "--listen=127.0.0.1:0", "--interval=100ms", "--load=gpu0:gpu1"];
    let mut running = Running(serve(&arguments).stderr(Stdio::piped()).spawn().unwrap());
    let announcement = BufReader::new(running.0.stderr.take().unwrap()).lines().next().unwrap();
    let address: SocketAddr = announcement.unwrap().split('/').nth(2).unwrap().parse().unwrap();
    loop {
        let answer = ask(address, SCRAPE);
        assert!(answer.contains("simulated=\"true\""), "{answer}");
        if series(&answer, "nvlink_bytes_total{gpu=\"1\",direction=\"rx\"}") > Some(100e9) {
            break;
        }
    }

    let second = serve(&["--demo", &format!("--listen={address}")]).output().unwrap();
    assert_eq!(second.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&second.stderr).contains("cannot listen on"));

    let pid = rustix::process::Pid::from_child(&running.0);
    rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
    assert!(running.0.wait().unwrap().success());
}

#[test]
fn a_load_on_a_live_machine_is_refused() {
    let refused = serve(&["--listen=127.0.0.1:0", "--load=host:gpu0"]).output().unwrap();
    assert_eq!(refused.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("never loads a real GPU"));
}
