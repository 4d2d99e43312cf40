//! The thread's side of one connection: it reads the agent's output, keeps the heartbeat, and
//! notices when the host has gone.

use std::fs::File;
use std::io::Read;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::decoder::{Received, StreamDecoder, StreamError};
use super::gate::{ConnectionGate, GatePass};
use super::intake::RecordIntake;
use super::link::AgentLink;
use super::protocol::{AgentMessage, Assignment, HEARTBEAT_EVERY, Request};
use crate::sample::{DriverTrouble, Record, Text};
use crate::units::Moment;

/// This covers ssh's own ten seconds for connecting, and a login after that.
pub const GREETING_PATIENCE: Duration = Duration::from_secs(20);
pub const SILENCE_PATIENCE: Duration = Duration::from_secs(8);
/// A driver has 30 s to start before the agent itself gives it up.
const FIGURES_PATIENCE: Duration = Duration::from_secs(40);
/// An agent has this long to send its last records, once its input has ended.
const CLOSING_PATIENCE: Duration = Duration::from_secs(2);
const READ_LENGTH: usize = 16 * 1024;
/// Only this much of the end of standard error is kept.
const KEPT_COMPLAINTS: usize = 4096;
/// Standard error is no longer read after this much, so that a flood of it costs nothing.
const MOST_COMPLAINTS: usize = 1 << 20;

/// This end of an agent's three standard streams.
pub struct AgentPipes {
    pub input: File,
    pub output: File,
    pub complaints: Option<File>,
}

pub enum Hangup {
    /// The agent's output ended.
    Ended,
    NoGreeting,
    Silence,
    NoFigures(Duration),
    Unreadable(StreamError),
    DriverFailed(DriverTrouble),
    AgentFailed(Text),
    /// This program no longer wants the host.
    Abandoned,
}

pub struct ConnectionOutcome {
    pub hangup: Hangup,
    pub was_greeted: bool,
    pub complaints: String,
}

/// The end of what a command has written to standard error.
struct ComplaintTail {
    pipe: Option<File>,
    tail: Vec<u8>,
    total: usize,
}

impl ComplaintTail {
    fn read_some(&mut self) {
        let mut bytes = [0; KEPT_COMPLAINTS];
        match self.pipe.as_mut().map(|pipe| pipe.read(&mut bytes)) {
            Some(Ok(count @ 1..)) if self.total < MOST_COMPLAINTS => {
                self.total += count;
                self.tail.extend(&bytes[..count]);
                self.tail.drain(..self.tail.len().saturating_sub(KEPT_COMPLAINTS));
            }
            _ => self.pipe = None,
        }
    }

    /// A shared ssh connection keeps the pipe open long after the command has ended, so its end
    /// is waited for only briefly.
    fn read_rest(mut self) -> String {
        const PATIENCE: Duration = Duration::from_millis(300);
        let deadline = Instant::now() + PATIENCE;
        while let Some(pipe) = &self.pipe
            && wait_for_input(pipe, None, deadline).is_first_ready
        {
            self.read_some();
        }
        String::from_utf8_lossy(&self.tail).into_owned()
    }
}

struct Readiness {
    is_first_ready: bool,
    is_second_ready: bool,
}

fn wait_for_input(first: &File, second: Option<&File>, deadline: Instant) -> Readiness {
    let time = Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok();
    let pipes = std::iter::once(first).chain(second);
    let mut watched: Vec<PollFd<'_>> = pipes.map(|pipe| PollFd::new(pipe, PollFlags::IN)).collect();
    // After a signal nothing is marked as ready, and the caller comes round again.
    _ = poll(&mut watched, time.as_ref());
    let mut ready = watched.iter().map(|pipe| !pipe.revents().is_empty());
    Readiness {
        is_first_ready: ready.next() == Some(true),
        is_second_ready: ready.next() == Some(true),
    }
}

pub struct Connection<'a> {
    link: &'a AgentLink,
    assignment: Assignment,
    intake: &'a mut RecordIntake,
    gate: &'a ConnectionGate,
    /// These two are held until the agent greets.
    pass: Option<GatePass<'a>>,
    input: Option<File>,
    began: Instant,
    last_heard: Instant,
    last_figures: Instant,
    closed_at: Option<Instant>,
    failure: Option<Hangup>,
}

impl<'a> Connection<'a> {
    /// Serves the link until the connection is over.
    pub fn run(
        link: &'a AgentLink,
        pipes: AgentPipes,
        pass: GatePass<'a>,
        assignment: Assignment,
        intake: &'a mut RecordIntake,
    ) -> ConnectionOutcome {
        let now = Instant::now();
        let mut connection = Self {
            link,
            assignment,
            intake,
            gate: pass.gate(),
            pass: Some(pass),
            input: Some(pipes.input),
            began: now,
            last_heard: now,
            last_figures: now,
            closed_at: None,
            failure: None,
        };
        let mut complaints = ComplaintTail { pipe: pipes.complaints, tail: Vec::new(), total: 0 };
        let hangup = connection.pump(pipes.output, &mut complaints);
        let was_greeted = connection.input.take().is_none();
        ConnectionOutcome { hangup, was_greeted, complaints: complaints.read_rest() }
    }

    fn pump(&mut self, mut output: File, complaints: &mut ComplaintTail) -> Hangup {
        let (mut decoder, mut bytes) = (StreamDecoder::default(), [0; READ_LENGTH]);
        let mut next_beat = Instant::now() + HEARTBEAT_EVERY;
        loop {
            let ready = wait_for_input(&output, complaints.pipe.as_ref(), next_beat);
            if ready.is_second_ready {
                complaints.read_some();
            }
            if ready.is_first_ready {
                let Ok(count @ 1..) = output.read(&mut bytes) else { return Hangup::Ended };
                self.last_heard = Instant::now();
                let now = Moment::START + self.began.elapsed();
                if let Err(error) =
                    decoder.feed(&bytes[..count], now, &mut |item| self.receive(item))
                {
                    return Hangup::Unreadable(error);
                }
            }
            if Instant::now() >= next_beat {
                self.link.send(&Request::Heartbeat);
                next_beat = Instant::now() + HEARTBEAT_EVERY;
            }
            if let Some(hangup) = self.failure.take().or_else(|| self.reason_to_give_up()) {
                return hangup;
            }
        }
    }

    fn reason_to_give_up(&mut self) -> Option<Hangup> {
        if self.pass.is_some() {
            let is_unwanted = self.gate.is_shut() || self.link.is_closed();
            let is_late = self.began.elapsed() >= GREETING_PATIENCE;
            return is_unwanted
                .then_some(Hangup::Abandoned)
                .or(is_late.then_some(Hangup::NoGreeting));
        }
        if self.link.is_closed() {
            let closed_at = self.closed_at.get_or_insert_with(Instant::now);
            return (closed_at.elapsed() >= CLOSING_PATIENCE).then_some(Hangup::Abandoned);
        }
        if self.last_heard.elapsed() >= SILENCE_PATIENCE {
            return Some(Hangup::Silence);
        }
        let patience = FIGURES_PATIENCE + self.intake.interval() * 2;
        (self.last_figures.elapsed() >= patience).then_some(Hangup::NoFigures(patience))
    }

    fn receive(&mut self, received: Received) {
        match received {
            Received::Greeting(_) => self.begin(),
            Received::Record(record) => self.receive_record(record),
            Received::Message(message) => self.receive_message(message),
        }
    }

    /// Nothing is sent before the greeting, since a start-up file might read it.
    fn begin(&mut self) {
        self.pass = None;
        self.last_figures = Instant::now();
        if let Some(input) = self.input.take() {
            _ = rustix::io::ioctl_fionbio(&input, true);
            self.link.begin(input, self.assignment);
        }
    }

    fn receive_record(&mut self, record: Record) {
        if matches!(record, Record::Frame(_)) {
            self.last_figures = Instant::now();
        }
        self.intake.take_in(record, self.link);
    }

    fn receive_message(&mut self, message: AgentMessage) {
        match &message {
            AgentMessage::Heartbeat(now) => {
                if let Some(now) = now {
                    self.link.clock.note_heartbeat(*now);
                }
            }
            AgentMessage::Brief(_) => self.last_figures = Instant::now(),
            AgentMessage::PastBegins => self.intake.begin_past(),
            AgentMessage::PastEnds => self.intake.end_past(),
            AgentMessage::DriverFailed(trouble) => {
                self.failure = Some(Hangup::DriverFailed(as_text(trouble)));
            }
            AgentMessage::Failed(why) => self.failure = Some(Hangup::AgentFailed(why.clone())),
            AgentMessage::Control(_) => {}
        }
        self.link.take_in_message(message);
    }
}

fn as_text(trouble: &DriverTrouble) -> DriverTrouble {
    let [cause, remedy] =
        [&trouble.cause, &trouble.remedy].map(|words| Text::from(words).to_string());
    DriverTrouble { cause, remedy, ..trouble.clone() }
}
