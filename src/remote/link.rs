//! One connection to an agent, as the rest of the program sees it. The connection's own thread
//! fills it in, and no method of it waits for the host.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::clock::HostClock;
use super::protocol::{AgentMessage, Assignment, ControlRequest, ControlState, Request};
use crate::cluster::HostBrief;
use crate::runtime::Signal;
use crate::sample::{DriverTrouble, HostTrouble, HostTroubleKind, LoadId, Machine, Record, Text};
use crate::spec::LoadSpec;

/// A subscriber that is this far behind is given no more frames or traces. Later totals still cover
/// that time.
const MOST_BULKY_WAITING: usize = 600;
/// Beyond this, it is given nothing at all.
const MOST_WAITING: usize = 30_000;

/// Why a connection is over, or never came about.
#[derive(Clone, Debug, PartialEq)]
pub enum LinkEnding {
    Host(HostTrouble),
    /// The agent ran, but the host's driver did not start.
    Driver(DriverTrouble),
}

impl LinkEnding {
    pub fn into_trouble(self) -> HostTrouble {
        match self {
            Self::Host(trouble) => trouble,
            Self::Driver(DriverTrouble { cause, remedy, .. }) => {
                HostTrouble::new(HostTroubleKind::NoDriver, cause, remedy)
            }
        }
    }
}

/// What a subscriber is given, in the order in which it came.
pub(super) enum Incoming {
    Record(Record),
    Control(Box<ControlState>),
}

struct Subscriber {
    /// It is given nothing until the agent has answered this many subscriptions.
    number: u64,
    waiting: VecDeque<Incoming>,
    wake: Signal,
}

#[derive(Default)]
struct AgentLinkState {
    machine: Option<Arc<Machine>>,
    connected_at: Option<Instant>,
    brief: Option<Arc<HostBrief>>,
    brief_came_at: Option<Instant>,
    control: ControlState,
    subscriber: Option<Subscriber>,
    subscriptions_made: u64,
    subscriptions_answered: u64,
    recording_trouble: Option<Text>,
    ending: Option<LinkEnding>,
    was_end_delivered: bool,
}

#[derive(Default)]
struct LinkOutput {
    /// This is the agent's standard input, from its greeting until the link is closed.
    pipe: Option<File>,
    /// These were made before the greeting, and follow the assignment.
    early_requests: Vec<Request>,
    is_closed: bool,
    has_failed: bool,
    controls_sent: u64,
    tickets_given: u64,
}

impl LinkOutput {
    /// The pipe never blocks. If it is full, the host has not read for minutes and is given up.
    fn send(&mut self, request: &Request) {
        let Some(pipe) = &mut self.pipe else { return };
        let line = serde_json::to_string(request).unwrap_or_default() + "\n";
        if pipe.write_all(line.as_bytes()).is_err() {
            (self.pipe, self.has_failed) = (None, true);
        }
    }
}

pub struct AgentLink {
    pub(super) clock: Arc<HostClock>,
    /// This is raised when the machine becomes known, at the first brief, at each change of the
    /// controls, and at the end.
    changed: Signal,
    state: Mutex<AgentLinkState>,
    output: Mutex<LinkOutput>,
}

impl AgentLink {
    pub fn new(changed: Signal) -> Arc<Self> {
        let (clock, state, output) = Default::default();
        Arc::new(Self { clock, changed, state, output })
    }

    pub(super) fn changed(&self) -> &Signal {
        &self.changed
    }

    pub fn machine(&self) -> Option<Arc<Machine>> {
        self.state.lock().machine.clone()
    }

    pub fn brief(&self) -> Option<Arc<HostBrief>> {
        self.state.lock().brief.clone()
    }

    pub fn age_of_brief(&self) -> Option<Duration> {
        self.state.lock().brief_came_at.map(|came| came.elapsed())
    }

    /// For how long the machine has been known.
    pub fn connected_for(&self) -> Duration {
        self.state.lock().connected_at.map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub fn recording_trouble(&self) -> Option<Text> {
        self.state.lock().recording_trouble.clone()
    }

    pub fn ending(&self) -> Option<LinkEnding> {
        self.state.lock().ending.clone()
    }

    /// This is the ending of a link that a subscriber was still reading, or that never came about.
    /// One that was closed from here has none.
    pub fn loss(&self) -> Option<LinkEnding> {
        let state = self.state.lock();
        state.ending.clone().filter(|_| state.was_end_delivered || state.subscriptions_made == 0)
    }

    /// This is the latest state, which a subscriber may not have come to yet.
    pub(super) fn control_state(&self) -> ControlState {
        self.state.lock().control.clone()
    }

    /// Ends the agent's input, at which it stops its loads and exits.
    pub fn close(&self) {
        let mut output = self.output.lock();
        (output.pipe, output.is_closed) = (None, true);
    }

    pub(super) fn is_closed(&self) -> bool {
        self.output.lock().is_closed
    }

    pub(super) fn begin(&self, pipe: File, assignment: Assignment) {
        let mut output = self.output.lock();
        output.pipe = Some(pipe).filter(|_| !output.is_closed);
        output.send(&Request::Begin(assignment));
        for request in std::mem::take(&mut output.early_requests) {
            output.send(&request);
        }
    }

    pub(super) fn send(&self, request: &Request) {
        self.output.lock().send(request);
    }

    /// Returns the count of handled requests at which this one has been carried out.
    pub fn control(&self, request: ControlRequest) -> u64 {
        let mut output = self.output.lock();
        let is_early = output.pipe.is_none() && !output.is_closed && !output.has_failed;
        if is_early && request == ControlRequest::StopAll {
            // A load that is stopped before the host has heard of it must not start even briefly.
            output.early_requests.clear();
            output.controls_sent = 0;
        }
        if is_early {
            output.early_requests.push(Request::Control(request));
        } else {
            output.send(&Request::Control(request));
        }
        output.controls_sent += 1;
        output.controls_sent
    }

    pub(super) fn controls_sent(&self) -> u64 {
        self.output.lock().controls_sent
    }

    /// Returns the load's ticket.
    pub fn start_load(&self, spec: LoadSpec, replaces: Option<LoadId>, allow_busy: bool) -> LoadId {
        let mut output = self.output.lock();
        output.tickets_given += 1;
        let ticket = LoadId(output.tickets_given);
        drop(output);
        self.control(ControlRequest::StartLoad { ticket, replaces, spec, allow_busy });
        ticket
    }

    /// The new subscriber takes the place of any other. Returns its number.
    pub(super) fn subscribe(&self, wake: Signal) -> u64 {
        let mut state = self.state.lock();
        state.subscriptions_made += 1;
        let number = state.subscriptions_made;
        state.subscriber = Some(Subscriber { number, waiting: VecDeque::new(), wake });
        self.send(&Request::Subscribe);
        number
    }

    pub(super) fn unsubscribe(&self, number: u64) {
        let mut state = self.state.lock();
        if state.subscriber.take_if(|subscriber| subscriber.number == number).is_some() {
            self.send(&Request::Unsubscribe);
        }
    }

    /// It fails once the link has ended and nothing is left.
    pub(super) fn take_incoming(&self, number: u64) -> Result<Option<Incoming>, LinkEnding> {
        let mut state = self.state.lock();
        let subscriber = state.subscriber.as_mut().filter(|one| one.number == number);
        match subscriber.and_then(|subscriber| subscriber.waiting.pop_front()) {
            None => {
                state.was_end_delivered = state.ending.is_some();
                state.ending.clone().map_or(Ok(None), Err)
            }
            incoming => Ok(incoming),
        }
    }

    pub(super) fn take_in_record(&self, record: Record) {
        let mut state = self.state.lock();
        if let Record::Machine(machine) = &record {
            state.machine = Some(Arc::clone(machine));
            state.connected_at.get_or_insert_with(Instant::now);
            self.changed.raise();
        }
        state.deliver(Incoming::Record(record));
    }

    /// The connection itself deals with the other messages.
    pub(super) fn take_in_message(&self, message: AgentMessage) {
        let mut state = self.state.lock();
        match message {
            AgentMessage::Brief(brief) => {
                state.brief_came_at = Some(Instant::now());
                if state.brief.replace(brief).is_none() {
                    self.changed.raise();
                }
            }
            AgentMessage::Control(control) => {
                state.control.clone_from(&control);
                state.deliver(Incoming::Control(control));
                self.changed.raise();
            }
            AgentMessage::PastBegins => state.subscriptions_answered += 1,
            _ => {}
        }
    }

    pub(super) fn note_recording_trouble(&self, trouble: Option<Text>) {
        self.state.lock().recording_trouble = trouble;
    }

    pub(super) fn end(&self, ending: LinkEnding) {
        self.close();
        let mut state = self.state.lock();
        state.ending = Some(ending);
        state.subscriber.iter().for_each(|subscriber| subscriber.wake.raise());
        self.changed.raise();
    }
}

impl AgentLinkState {
    fn deliver(&mut self, incoming: Incoming) {
        let answered = self.subscriptions_answered;
        let Some(subscriber) = self.subscriber.as_mut().filter(|one| one.number <= answered) else {
            return;
        };
        let is_bulky = matches!(incoming, Incoming::Record(Record::Frame(_) | Record::Trace(_)));
        let room = if is_bulky { MOST_BULKY_WAITING } else { MOST_WAITING };
        if subscriber.waiting.len() < room {
            subscriber.waiting.push_back(incoming);
            subscriber.wake.raise();
        }
    }
}
