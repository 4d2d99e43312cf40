//! The last few minutes, kept so that they can be saved after the fact.

use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

use super::error::RecordingError;
use super::recorder;
use crate::sample::{Frame, GpuFrame, Measurement, Record, TracePiece};
use crate::units::{Bytes, Moment};

const KEPT: Duration = Duration::from_mins(5);
const MOST_RECORDS: usize = 10_000;
/// This holds five minutes of sixteen GPUs at the default interval. Larger machines keep less time.
const MOST_MEMORY: Bytes = Bytes::mib(20);

/// Frames are shared with the model rather than encoded, so keeping them costs no CPU time.
#[derive(Clone, Debug, Default)]
pub struct Recent {
    /// The machine as it was before the oldest of `records`.
    machine: Option<Record>,
    records: VecDeque<Record>,
    memory: Bytes,
    latest: Moment,
}

fn memory_of_gpu(gpu: &GpuFrame) -> usize {
    size_of_val(gpu) + size_of_val(&gpu.links[..]) + size_of_val(gpu.listed_processes())
}

/// Roughly what a record holds on to.
fn memory_of(record: &Record) -> Bytes {
    let held = match record {
        Record::Frame(frame) => {
            let gpus: usize = frame.gpus.iter().map(memory_of_gpu).sum();
            size_of::<Frame>() + gpus + size_of_val(&frame.loads.flows[..])
        }
        Record::Trace(piece) => size_of::<TracePiece>() + size_of_val(&piece.samples[..]),
        Record::Result(_) => size_of::<Measurement>(),
        Record::Event(event) => event.text.len(),
        Record::Machine(_) | Record::Conclusion(_) => 0,
    };
    Bytes((size_of::<Record>() + held) as u64)
}

impl Recent {
    pub fn push(&mut self, record: &Record) {
        self.latest = self.latest.max(record.at().unwrap_or_default());
        self.memory += memory_of(record);
        self.records.push_back(record.clone());
        while let Some(oldest) = self.records.front().filter(|oldest| self.can_drop(oldest)) {
            self.memory = self.memory - memory_of(oldest);
            if let Some(machine @ Record::Machine(_)) = self.records.pop_front() {
                self.machine = Some(machine);
            }
        }
    }

    fn can_drop(&self, oldest: &Record) -> bool {
        let Some(at) = oldest.at() else { return true };
        self.records.len() > MOST_RECORDS
            || self.memory > MOST_MEMORY
            || (self.latest.since(at) > KEPT && self.has_rates_without_the_oldest())
    }

    /// A rate takes two frames, however long the interval.
    fn has_rates_without_the_oldest(&self) -> bool {
        self.records
            .iter()
            .skip(1)
            .filter(|later| matches!(later, Record::Frame(_)))
            .nth(1)
            .is_some()
    }

    /// Writes a new recording, and returns the time that it covers.
    pub fn save(&self, path: &Path) -> Result<Duration, RecordingError> {
        let first =
            self.records.iter().find_map(Record::at).ok_or(RecordingError::NothingToSave)?;
        let mut writer = recorder::start(path, false, "it was left as it is")?;
        let mut records = self.machine.iter().chain(&self.records);
        records
            .try_for_each(|record| writer.write(record))
            .and_then(|()| writer.finish())
            .map_err(|error| RecordingError::Save { path: path.to_owned(), cause: error.into() })?;
        Ok(self.latest.since(first))
    }
}
