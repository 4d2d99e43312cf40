//! An agent from its greeting to its end.

use std::fs::File;
use std::io;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::controls::AgentControls;
use super::past::RecentPast;
use super::requests::{Audience, read_until_gone};
use crate::cluster::HostBrief;
use crate::remote::encoder::StreamEncoder;
use crate::remote::protocol::{AgentMessage, Assignment, HEARTBEAT_EVERY, Request};
use crate::runtime::{Clock, Interrupt, Mailbox, RealClock, Signal};
use crate::sample::Record;
use crate::session::{Options, Session, SessionError};
use crate::source::{Origin, SourceError};
use crate::units::Moment;

/// While loads start or stop, their state is looked at this often.
const UNSETTLED_CHECK_EVERY: Duration = Duration::from_millis(25);

/// The heartbeat has a thread of its own, which goes on while the driver starts.
struct AgentOutput {
    encoder: Mutex<StreamEncoder<File>>,
    clock: OnceLock<Arc<dyn Clock>>,
}

impl AgentOutput {
    fn send(&self, message: AgentMessage) -> io::Result<()> {
        let mut encoder = self.encoder.lock();
        encoder.write_message(message)?;
        encoder.flush()
    }

    fn beat(&self) -> io::Result<()> {
        self.send(AgentMessage::Heartbeat(self.clock.get().map(|clock| clock.now())))
    }

    fn keep_beating(output: &Weak<Self>) {
        while output.upgrade().is_some_and(|output| output.beat().is_ok()) {
            std::thread::sleep(HEARTBEAT_EVERY);
        }
    }
}

/// Serves until the input ends, the viewer falls silent or `interrupt` is raised. It raises
/// `interrupt` itself in the first two cases. Only an audience that cannot be told of a failure gets
/// it as an error.
pub fn serve(
    origin: &dyn Origin,
    options: Options,
    audience: Audience,
    input: File,
    output: File,
    interrupt: &Interrupt,
) -> Result<(), AgentError> {
    let encoder = Mutex::new(StreamEncoder::greet(output)?);
    let output = Arc::new(AgentOutput { encoder, clock: OnceLock::new() });
    let requests = start_threads(input, audience, &output, interrupt)?;
    let assignment = match audience {
        Audience::Viewer => wait_for_assignment(&requests, interrupt),
        Audience::Pipe => Some(Assignment {
            interval: options.interval,
            is_recorded: true,
            ..Assignment::default()
        }),
    };
    let Some(assignment @ Assignment { interval, eager, thorough, identify, .. }) = assignment
    else {
        return Ok(());
    };
    let interval = interval.clamp(Options::SHORTEST_INTERVAL, Options::LONGEST_INTERVAL);
    let options = Options { interval, eager, thorough, identify, ..options };
    let served = Session::open(origin, &options, interrupt.signal().clone())
        .map_err(AgentError::Session)
        .and_then(|session| {
            Agent::new(&output, audience, assignment).run(session, &requests, interrupt)
        });
    match served {
        Err(AgentError::Session(error)) if audience == Audience::Viewer => {
            Ok(output.send(failure_message(error))?)
        }
        served => served,
    }
}

#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    #[error(transparent)]
    Session(#[from] SessionError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn failure_message(error: SessionError) -> AgentMessage {
    match error {
        SessionError::Source(SourceError::Driver(trouble)) => AgentMessage::DriverFailed(trouble),
        other => AgentMessage::Failed(other.to_string().into()),
    }
}

fn start_threads(
    input: File,
    audience: Audience,
    output: &Arc<AgentOutput>,
    interrupt: &Interrupt,
) -> io::Result<Mailbox<Request>> {
    let (clock, requests) = (RealClock::default(), Mailbox::new(interrupt.signal().clone()));
    let (received, interrupt) = (requests.clone(), interrupt.clone());
    let read = move || {
        read_until_gone(input, audience, &received);
        interrupt.raise(0);
    };
    clock.spawn("requests", Box::new(read))?;
    if audience == Audience::Viewer {
        let output = Arc::downgrade(output);
        clock.spawn("heartbeat", Box::new(move || AgentOutput::keep_beating(&output)))?;
    }
    Ok(requests)
}

fn wait_for_assignment(requests: &Mailbox<Request>, interrupt: &Interrupt) -> Option<Assignment> {
    let clock: &dyn Clock = &RealClock::default();
    let first = clock.wait_for(requests.signal(), Moment::NEVER, || match requests.take() {
        Some(Request::Begin(assignment)) => Some(Some(assignment)),
        Some(_) => Some(None),
        None => interrupt.is_raised().then_some(None),
    });
    first.flatten()
}

struct Agent<'a> {
    output: &'a AgentOutput,
    audience: Audience,
    assignment: Assignment,
    tap: Mailbox<Record>,
    past: RecentPast,
    controls: AgentControls,
    is_subscribed: bool,
}

impl<'a> Agent<'a> {
    fn new(output: &'a AgentOutput, audience: Audience, assignment: Assignment) -> Self {
        let (tap, past, controls) =
            (Mailbox::new(Signal::default()), RecentPast::default(), AgentControls::default());
        Self { output, audience, assignment, tap, past, controls, is_subscribed: false }
    }

    fn run(
        mut self,
        mut session: Session,
        requests: &Mailbox<Request>,
        interrupt: &Interrupt,
    ) -> Result<(), AgentError> {
        session.tap_records(self.tap.clone(), self.assignment.is_recorded);
        let served = self
            .introduce(&session)
            .and_then(|()| self.serve_until_done(&mut session, requests, interrupt));
        // The loads are stopped even if the viewer can no longer be written to.
        session.close()?;
        served?;
        let mut encoder = self.output.encoder.lock();
        self.pass_on_records(&mut encoder)?;
        Ok(encoder.finish()?)
    }

    /// The viewer needs the host's clock before it can place the machine in time.
    fn introduce(&self, session: &Session) -> io::Result<()> {
        self.tap.send(Record::Machine(Arc::clone(&session.model.machine)));
        self.output.clock.get_or_init(|| Arc::clone(session.clock()));
        match self.audience {
            Audience::Viewer => self.output.beat(),
            Audience::Pipe => self.output.encoder.lock().write_recording_header(),
        }
    }

    fn serve_until_done(
        &mut self,
        session: &mut Session,
        requests: &Mailbox<Request>,
        interrupt: &Interrupt,
    ) -> io::Result<()> {
        while !interrupt.is_raised() && !session.is_finished() {
            let wakes_seen = interrupt.signal().count();
            self.take_turn(session, requests)?;
            let clock = session.clock();
            let deadline = if self.controls.is_unsettled() {
                clock.now() + UNSETTLED_CHECK_EVERY
            } else {
                Moment::NEVER
            };
            if !interrupt.is_raised() {
                clock.wait(interrupt.signal(), wakes_seen, deadline);
            }
        }
        Ok(())
    }

    /// Requests are carried out before anything is written, since a stop must not wait for a
    /// connection that is slow.
    fn take_turn(&mut self, session: &mut Session, requests: &Mailbox<Request>) -> io::Result<()> {
        let mut subscriptions = Vec::new();
        while let Some(request) = requests.take() {
            match request {
                Request::Control(request) => self.controls.carry_out(request, session),
                Request::Subscribe | Request::Unsubscribe => subscriptions.push(request),
                Request::Heartbeat | Request::Begin(_) => {}
            }
        }
        let shown = session.model.now();
        session.pump();
        let mut encoder = self.output.encoder.lock();
        self.pass_on_records(&mut encoder)?;
        for request in subscriptions {
            self.is_subscribed = request == Request::Subscribe;
            if self.is_subscribed {
                self.send_past(&mut encoder, session)?;
            }
        }
        if self.audience == Audience::Viewer {
            self.send_news(&mut encoder, session, session.model.now() != shown)?;
        }
        encoder.flush()
    }

    fn pass_on_records(&mut self, encoder: &mut StreamEncoder<File>) -> io::Result<()> {
        while let Some(mut record) = self.tap.take() {
            self.controls.tickets.translate(&mut record);
            self.past.keep(&record);
            let is_wanted = self.is_subscribed || self.assignment.is_recorded;
            if is_wanted || matches!(record, Record::Machine(_)) {
                encoder.write_record(&record)?;
            }
        }
        Ok(())
    }

    fn send_past(&self, encoder: &mut StreamEncoder<File>, session: &Session) -> io::Result<()> {
        encoder.write_message(AgentMessage::PastBegins)?;
        for record in self.past.records(&session.model) {
            encoder.write_record(&record)?;
        }
        encoder.write_message(AgentMessage::PastEnds)
    }

    fn send_news(
        &mut self,
        encoder: &mut StreamEncoder<File>,
        session: &Session,
        has_new_frame: bool,
    ) -> io::Result<()> {
        if let Some(state) = self.controls.news(session) {
            encoder.write_message(AgentMessage::Control(Box::new(state)))?;
        }
        if has_new_frame && self.assignment.sends_briefs {
            let load_failure =
                self.controls.first_load_failure(session).map(|failure| failure.message);
            let brief =
                HostBrief { load_failure, ..HostBrief::of(&session.model, &session.report()) };
            encoder.write_message(AgentMessage::Brief(Arc::new(brief)))?;
        }
        Ok(())
    }
}
