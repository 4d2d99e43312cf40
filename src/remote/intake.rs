//! Makes a host's records fit to be used here: on this machine's wall clock, in order, and stored
//! if the dashboard is recording.

use std::sync::Arc;
use std::time::Duration;

use super::link::AgentLink;
use crate::record::{RecordTarget, Recorder, RecorderNews};
use crate::runtime::Clock;
use crate::sample::{Machine, Record, Source};
use crate::units::Moment;

/// Smaller shifts between the two clocks are followed once they add up to this.
const LEAST_CLOCK_STEP: Duration = Duration::from_secs(1);

pub struct RecordIntake {
    /// This is the interval that was asked for, whatever the host claims.
    interval: Duration,
    /// The recorder is started with the first record, so a host that never answers leaves no file.
    target: Option<RecordTarget>,
    recorder: Option<Recorder>,
    machine: Option<Arc<Machine>>,
    latest_frame: Option<Moment>,
    is_in_past: bool,
}

impl RecordIntake {
    pub fn new(interval: Duration, target: Option<RecordTarget>) -> Self {
        Self {
            interval,
            target,
            recorder: None,
            machine: None,
            latest_frame: None,
            is_in_past: false,
        }
    }

    pub fn interval(&self) -> Duration {
        self.interval
    }

    pub fn begin_past(&mut self) {
        (self.is_in_past, self.latest_frame) = (true, None);
    }

    pub fn end_past(&mut self) {
        self.is_in_past = false;
    }

    pub fn take_in(&mut self, mut record: Record, link: &AgentLink) {
        match (&mut record, &self.machine) {
            (Record::Machine(machine), _) => self.adopt(machine, link),
            (_, None) => return,
            (Record::Frame(frame), _) if Some(frame.at) <= self.latest_frame => return,
            (Record::Frame(frame), _) => {
                self.latest_frame = Some(frame.at);
                self.follow_wall_clock(frame.at, link);
            }
            (Record::Digest(digest), Some(machine)) => {
                Arc::make_mut(digest).started = machine.started;
            }
            _ => {}
        }
        self.pass_on(record, link);
    }

    fn adopt(&mut self, received: &mut Arc<Machine>, link: &AgentLink) {
        let machine = Arc::make_mut(received);
        machine.source = if machine.simulated { Source::Demo } else { Source::Live };
        machine.interval = self.interval;
        (machine.started, machine.earlier_clocks) = match &self.machine {
            Some(known) => (known.started, known.earlier_clocks.clone()),
            None => (link.clock.started(), Vec::new()),
        };
        self.machine = Some(Arc::clone(received));
    }

    fn follow_wall_clock(&mut self, at: Moment, link: &AgentLink) {
        let started = link.clock.started();
        let Some(machine) = self.machine.as_mut().filter(|_| !self.is_in_past) else { return };
        if started.duration_since(machine.started).unsigned_abs() >= LEAST_CLOCK_STEP {
            Arc::make_mut(machine).step_clock(at, started);
            let stepped = Record::Machine(Arc::clone(machine));
            self.pass_on(stepped, link);
        }
    }

    fn pass_on(&mut self, record: Record, link: &AgentLink) {
        if !self.is_in_past {
            self.store(&record, link);
        }
        if !matches!(record, Record::Digest(_)) {
            link.take_in_record(record);
        }
    }

    fn store(&mut self, record: &Record, link: &AgentLink) {
        match self.target.take().as_ref().map(Recorder::create) {
            Some(Ok(recorder)) => self.recorder = Some(recorder),
            Some(Err(why)) => link.note_recording_trouble(Some(why.to_string().into())),
            None => {}
        }
        if let Some(recorder) = &self.recorder {
            recorder.write(record);
            let news = recorder.standing_news();
            link.note_recording_trouble(
                news.as_ref().map(|news| RecorderNews::to_string(news).into()),
            );
        }
    }

    /// Waits until the recording is whole.
    pub fn finish(self, link: &AgentLink) {
        if let Some(Err(why)) = self.recorder.as_ref().map(Recorder::finish) {
            link.note_recording_trouble(Some(why.to_string().into()));
        }
    }
}
