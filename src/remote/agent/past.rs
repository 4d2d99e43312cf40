//! What an agent keeps so that a host which is opened late still has charts, events and results.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::model::Model;
use crate::record::memory_of;
use crate::sample::{EventKind, Keyword, Record};
use crate::units::Bytes;

/// This fills the charts at the span that they start with.
const MOST_FRAMES: usize = 120;
/// An agent may be counted against a job's memory limit, and all of this is sent at once.
const MOST_MEMORY: Bytes = Bytes::mib(8);

#[derive(Default)]
pub struct RecentPast {
    frames: VecDeque<Record>,
    memory: Bytes,
}

impl RecentPast {
    pub fn keep(&mut self, record: &Record) {
        if !matches!(record, Record::Frame(_)) {
            return;
        }
        self.memory += memory_of(record);
        self.frames.push_back(record.clone());
        while self.frames.len() > MOST_FRAMES
            || (self.memory > MOST_MEMORY && self.frames.len() > 2)
        {
            let oldest = self.frames.pop_front();
            self.memory = self.memory - oldest.as_ref().map_or(Bytes::ZERO, memory_of);
        }
    }

    /// The model still has the events and the results, however old. The oldest record comes first.
    pub fn records(&self, model: &Model) -> Vec<Record> {
        let events = EventKind::ALL.iter().flat_map(|kind| model.journal.of_kind(*kind));
        let mut records = vec![Record::Machine(Arc::clone(&model.machine))];
        records.extend(self.frames.iter().cloned());
        records.extend(events.cloned().map(Record::Event));
        records.extend(model.results.iter().cloned().map(Record::Result));
        records.extend(model.conclusions.iter().cloned().map(Record::Conclusion));
        records.sort_by_key(Record::at);
        records
    }
}
