//! The last few minutes, kept so that they can be saved after the fact.
//!
//! Each kind of record has a share of memory to itself, so that none can push out another. Records
//! are shared with the model rather than encoded, so keeping them costs no CPU time.

use std::collections::{BTreeSet, VecDeque};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::error::RecordingError;
use super::folder_files::NumberedFile;
use super::footprint::memory_of;
use super::shedding::{FittingWriter, note_omissions};
use crate::sample::{EventKind, Omission, Record};
use crate::units::{Bytes, Moment};

const KEPT: Duration = Duration::from_mins(5);
/// This holds every frame of sixteen GPUs at the default interval.
const FRAME_MEMORY: Bytes = Bytes::mib(20);
/// This holds five minutes of the Job tab's trace.
const TRACE_MEMORY: Bytes = Bytes::mib(12);
const MEMORY_EVENT_MEMORY: Bytes = Bytes::mib(8);
const OTHER_MEMORY: Bytes = Bytes::mib(8);
/// The latest few frames are never thinned out, since they show why the key was pressed.
const LATEST_FRAMES: usize = 8;

#[derive(Clone, Debug)]
struct KeptRecord {
    /// Its place in the order of arrival.
    number: u64,
    /// The latest time that was known when it arrived.
    arrived: Moment,
    record: Record,
}

/// The kept records of one kind, the oldest first.
#[derive(Clone, Debug, Default)]
struct RecordQueue {
    records: VecDeque<KeptRecord>,
    memory: Bytes,
    /// When the latest record that made way for others would have left the five minutes anyway.
    incomplete_until: Moment,
}

impl RecordQueue {
    fn push(&mut self, kept: KeptRecord) {
        self.memory += memory_of(&kept.record);
        self.records.push_back(kept);
    }

    fn remove(&mut self, index: usize) -> Option<KeptRecord> {
        let kept = self.records.remove(index)?;
        self.memory = self.memory - memory_of(&kept.record);
        Some(kept)
    }

    fn remove_early(&mut self, index: usize) -> Option<KeptRecord> {
        let kept = self.remove(index)?;
        self.incomplete_until = self.incomplete_until.max(kept.arrived + KEPT);
        Some(kept)
    }

    /// Takes out the oldest record, if it arrived before `start` or memory is short.
    fn remove_surplus(&mut self, start: Moment, most_memory: Bytes) -> Option<KeptRecord> {
        if self.records.front()?.arrived < start {
            self.remove(0)
        } else if self.memory > most_memory {
            self.remove_early(0)
        } else {
            None
        }
    }

    /// The frame whose neighbours are closest together, so that what remains is spread evenly.
    fn least_missed_frame(&self) -> Option<usize> {
        let candidates = 1..self.records.len().saturating_sub(LATEST_FRAMES);
        candidates.min_by_key(|index| {
            self.records[index + 1].arrived.since(self.records[index - 1].arrived)
        })
    }
}

/// What [`Recent::save`] wrote.
#[derive(Debug)]
pub struct SavedHistory {
    pub path: PathBuf,
    pub span: Duration,
    pub omitted: BTreeSet<Omission>,
}

#[derive(Clone, Debug, Default)]
pub struct Recent {
    /// The machine as it was before the oldest of the records.
    machine: Option<Record>,
    frames: RecordQueue,
    traces: RecordQueue,
    memory_events: RecordQueue,
    others: RecordQueue,
    count: u64,
    latest: Moment,
}

impl Recent {
    pub fn push(&mut self, record: &Record) {
        self.latest = self.latest.max(record.at().unwrap_or_default());
        self.count += 1;
        let queue = match record {
            Record::Frame(_) => &mut self.frames,
            Record::Trace(_) => &mut self.traces,
            Record::Event(event) if event.kind == EventKind::Memory => &mut self.memory_events,
            _ => &mut self.others,
        };
        queue.push(KeptRecord { number: self.count, arrived: self.latest, record: record.clone() });
        self.drop_surplus_frames();
        let start = self.start().unwrap_or_default();
        while self.traces.remove_surplus(start, TRACE_MEMORY).is_some() {}
        while self.memory_events.remove_surplus(start, MEMORY_EVENT_MEMORY).is_some() {}
        while let Some(dropped) = self.others.remove_surplus(start, OTHER_MEMORY) {
            if matches!(dropped.record, Record::Machine(_)) {
                self.machine = Some(dropped.record);
            }
        }
    }

    /// The first frame is the last one that is five minutes old. A rate takes two frames, however
    /// long the interval. Frames carry totals, so thinning them out loses no traffic.
    fn drop_surplus_frames(&mut self) {
        let frames = &mut self.frames;
        while frames.records.len() > 2 && self.latest.since(frames.records[1].arrived) >= KEPT {
            frames.remove(0);
        }
        while frames.memory > FRAME_MEMORY
            && let Some(index) = frames.least_missed_frame()
        {
            frames.remove_early(index);
        }
    }

    fn start(&self) -> Option<Moment> {
        Some(self.frames.records.front()?.arrived)
    }

    fn queues(&self) -> [(&RecordQueue, Omission); 4] {
        [
            (&self.frames, Omission::Frames),
            (&self.traces, Omission::Traces),
            (&self.memory_events, Omission::MemoryEvents),
            (&self.others, Omission::OtherRecords),
        ]
    }

    pub fn memory(&self) -> Bytes {
        self.queues().iter().map(|(queue, _)| queue.memory).sum()
    }

    fn omitted(&self) -> BTreeSet<Omission> {
        let queues = self.queues().into_iter();
        let incomplete = queues.filter(|(queue, _)| queue.incomplete_until > self.latest);
        incomplete.map(|(_, omission)| omission).collect()
    }

    fn records_in_order(&self) -> Vec<&Record> {
        let mut kept: Vec<&KeptRecord> =
            self.queues().into_iter().flat_map(|(queue, _)| &queue.records).collect();
        kept.sort_by_key(|kept| kept.number);
        kept.into_iter().map(|kept| &kept.record).collect()
    }

    /// Writes a new recording named `stem`, with a number added if that is taken. `results` are the
    /// results and conclusions on screen, which are saved however old they are. If it fails, no
    /// file is left.
    pub fn save(
        &self,
        folder: &Path,
        stem: &str,
        results: &[Record],
    ) -> Result<SavedHistory, RecordingError> {
        let start = self.start().ok_or(RecordingError::NothingToSave)?;
        let extension = "jsonl.zst";
        let saved = NumberedFile::create(folder, stem, extension).and_then(|created| {
            let omitted = self.write(&created.file, results)?;
            created.new_file.keep();
            let (path, span) = (folder.join(created.name), self.latest.since(start));
            Ok(SavedHistory { path, span, omitted })
        });
        saved.map_err(|error| RecordingError::Save {
            path: folder.join(stem).with_added_extension(extension),
            cause: error.into(),
        })
    }

    fn write(&self, file: &File, results: &[Record]) -> io::Result<BTreeSet<Omission>> {
        let oldest_kept = self.others.records.iter().find_map(|kept| match kept.record {
            Record::Result(_) | Record::Conclusion(_) => kept.record.at(),
            _ => None,
        });
        let mut older: Vec<&Record> =
            results.iter().filter(|result| self.lacks(result, oldest_kept)).collect();
        older.sort_by_key(|result| result.at());

        let mut omitted = self.omitted();
        let mut to_note = omitted.clone();
        let mut writer = FittingWriter::new(BufWriter::new(file))?;
        for record in self.machine.iter().chain(older).chain(self.records_in_order()) {
            let mut record = record.clone();
            if let Record::Frame(frame) = &mut record {
                note_omissions(frame, std::mem::take(&mut to_note));
            }
            omitted.extend(writer.write(&record)?);
        }
        writer.finish()?.flush()?;
        file.sync_data()?;
        Ok(omitted)
    }

    /// Only a result that is as old as the oldest one kept has to be searched for.
    fn lacks(&self, result: &Record, oldest_kept: Option<Moment>) -> bool {
        oldest_kept.is_none()
            || (result.at() <= oldest_kept
                && self.others.records.iter().all(|kept| kept.record != *result))
    }
}
