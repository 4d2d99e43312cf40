//! The records that wait for the disk. As they pile up, the least important kinds are turned away.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use super::footprint::memory_of;
use super::shedding::note_omissions;
use crate::sample::{EventKind, Frame, Omission, Record};
use crate::units::Bytes;

/// A record is turned away once this much is waiting, and is then reported as that omission.
struct Admission {
    limit: Bytes,
    omission: Omission,
}

impl Admission {
    /// Frames go before events do, because the next frame's totals make up for a missing one.
    fn of(record: &Record) -> Self {
        let (mebibytes, omission) = match record {
            Record::Trace(_) => (4, Omission::Traces),
            Record::Frame(_) => (8, Omission::Frames),
            Record::Event(event) if event.kind == EventKind::Memory => (20, Omission::MemoryEvents),
            _ => (32, Omission::OtherRecords),
        };
        Self { limit: Bytes::mib(mebibytes), omission }
    }
}

#[derive(Default)]
pub struct Backlog {
    records: VecDeque<Record>,
    memory: Bytes,
    /// This was left out since the last frame that was let in, and the next one will say so.
    omitted: BTreeSet<Omission>,
    /// The latest frame, if it was turned away.
    skipped_frame: Option<Arc<Frame>>,
    is_closed: bool,
}

impl Backlog {
    /// Returns what is left out if the record is turned away.
    pub fn offer(&mut self, record: &Record) -> Option<Omission> {
        let Admission { limit, omission } = Admission::of(record);
        if self.memory < limit {
            self.admit(record.clone());
            return None;
        }
        if let Record::Frame(frame) = record {
            self.skipped_frame = Some(Arc::clone(frame));
        }
        self.omitted.insert(omission);
        Some(omission)
    }

    fn admit(&mut self, mut record: Record) {
        if let Record::Frame(frame) = &mut record {
            note_omissions(frame, std::mem::take(&mut self.omitted));
            self.skipped_frame = None;
        }
        self.memory += memory_of(&record);
        self.records.push_back(record);
    }

    pub fn take(&mut self) -> Option<Record> {
        let record = self.records.pop_front()?;
        self.memory = self.memory - memory_of(&record);
        Some(record)
    }

    /// The last frame is let in whatever is waiting, since it has the final totals.
    pub fn close(&mut self) {
        if let Some(frame) = self.skipped_frame.take() {
            self.admit(Record::Frame(frame));
        }
        self.is_closed = true;
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }
}
