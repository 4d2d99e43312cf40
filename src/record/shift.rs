//! Moves the records of one run to their place on the timeline of a whole folder.

use std::sync::Arc;

use jiff::Timestamp;

use crate::sample::{Digest, Frame, GpuFrame, Machine, Record};
use crate::units::Moment;

/// The moment `from` becomes `to`, and all others keep their distance from it.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeShift {
    pub from: Moment,
    pub to: Moment,
}

impl TimeShift {
    pub fn moment(self, moment: Moment) -> Moment {
        self.to + moment.since(self.from) - self.from.since(moment)
    }

    /// The time of day at `Moment::START` moves the other way, so that no record's time of day changes.
    fn started(self, started: Timestamp) -> Timestamp {
        let later = started.checked_add(self.from.since(self.to));
        later.and_then(|time| time.checked_sub(self.to.since(self.from))).unwrap_or(started)
    }

    pub fn apply(self, record: &mut Record) {
        if self.from == self.to {
            return;
        }
        match record {
            Record::Machine(machine) => self.shift_machine(Arc::make_mut(machine)),
            Record::Frame(frame) => self.shift_frame(Arc::make_mut(frame)),
            Record::Event(event) => self.shift([&mut event.at]),
            Record::Conclusion(conclusion) => self.shift([&mut conclusion.at]),
            Record::Result(result) => {
                let result = Arc::make_mut(result);
                self.shift([&mut result.at, &mut result.flow.started]);
            }
            Record::Trace(piece) => {
                let piece = Arc::make_mut(piece);
                self.shift([&mut piece.began, &mut piece.at]);
            }
            Record::Digest(digest) => self.shift_digest(Arc::make_mut(digest)),
        }
    }

    fn shift<'a>(self, moments: impl IntoIterator<Item = &'a mut Moment>) {
        for moment in moments {
            *moment = self.moment(*moment);
        }
    }

    fn shift_machine(self, machine: &mut Machine) {
        machine.started = self.started(machine.started);
        for clock in &mut machine.earlier_clocks {
            (clock.started, clock.until) = (self.started(clock.started), self.moment(clock.until));
        }
    }

    fn shift_frame(self, frame: &mut Frame) {
        self.shift([&mut frame.at]);
        self.shift(frame.loads.flows.iter_mut().map(|flow| &mut flow.started));
        frame.gpus.iter_mut().for_each(|gpu| self.shift_gpu(gpu));
    }

    fn shift_gpu(self, gpu: &mut GpuFrame) {
        self.shift([&mut gpu.at]);
        self.shift(gpu.xids.iter_mut().flatten().map(|xid| &mut xid.at));
        self.shift(gpu.health.clocks.iter_mut().map(|clocks| &mut clocks.at));
        self.shift(gpu.health.time_slowed.iter_mut().map(|slowed| &mut slowed.at));
    }

    fn shift_digest(self, digest: &mut Digest) {
        digest.started = self.started(digest.started);
        self.shift([&mut digest.start, &mut digest.end]);
        self.shift(digest.marks.iter_mut().map(|mark| &mut mark.at));
    }
}
