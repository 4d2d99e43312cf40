//! Narrows recorded records to the GPUs that were chosen, and labels them as replayed.

use std::sync::Arc;

use crate::sample::{FlowEnds, Frame, GpuFrame, GpuId, GpuStatus, Machine, Place, Record, Source};

pub struct GpuFilter {
    chosen: Vec<GpuId>,
    /// These are the chosen GPUs that the latest machine has, in its order.
    present: Vec<GpuId>,
}

impl GpuFilter {
    pub fn new(chosen: Vec<GpuId>) -> Self {
        Self { chosen, present: Vec::new() }
    }

    /// Gives `None` for a record that concerns only other GPUs.
    pub fn apply(&mut self, mut record: Record) -> Option<Record> {
        match &mut record {
            Record::Machine(machine) => self.narrow_machine(Arc::make_mut(machine)),
            Record::Frame(frame) => self.narrow_frame(Arc::make_mut(frame)),
            Record::Event(_)
            | Record::Result(_)
            | Record::Conclusion(_)
            | Record::Trace(_)
            | Record::Digest(_) => {}
        }
        self.lets_through(&record).then_some(record)
    }

    pub fn lets_through(&self, record: &Record) -> bool {
        match record {
            Record::Event(event) => self.includes_any_or_none(event.gpus.iter().copied()),
            Record::Result(result) => self.shows_copy(result.from, result.to),
            Record::Trace(piece) => self.chosen.contains(&piece.gpu),
            Record::Machine(_) | Record::Frame(_) | Record::Conclusion(_) | Record::Digest(_) => {
                true
            }
        }
    }

    pub fn narrow_machine(&mut self, machine: &mut Machine) {
        machine.source = Source::Replay;
        let left_out = machine.gpus.extract_if(.., |gpu| !self.chosen.contains(&gpu.id)).count();
        machine.host.unwatched_gpus = machine.host.unwatched_gpus.saturating_add(left_out);
        for gpu in &mut machine.gpus {
            Arc::make_mut(gpu).peers.retain(|peer| self.chosen.contains(&peer.gpu));
        }
        self.present = machine.ids();
    }

    /// A GPU that the frame lacks is stale.
    fn narrow_frame(&self, frame: &mut Frame) {
        let mut recorded = std::mem::take(&mut frame.gpus);
        for id in self.present.iter().copied() {
            frame.gpus.push(match recorded.iter().position(|gpu| gpu.id == id) {
                Some(position) => recorded.swap_remove(position),
                None => GpuFrame::silent(id, GpuStatus::Stale, frame.at),
            });
        }
        frame
            .loads
            .flows
            .retain(|flow| flow.ends.is_none_or(|FlowEnds { from, to }| self.shows_copy(from, to)));
    }

    fn shows_copy(&self, from: Place, to: Place) -> bool {
        self.includes_any_or_none([from, to].into_iter().filter_map(Place::gpu))
    }

    /// What concerns no GPU at all is always shown.
    fn includes_any_or_none(&self, gpus: impl Iterator<Item = GpuId>) -> bool {
        let mut gpus = gpus.peekable();
        gpus.peek().is_none() || gpus.any(|gpu| self.chosen.contains(&gpu))
    }
}
