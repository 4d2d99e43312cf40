//! A recording in a file or a folder: its chunks in order, and which of them a seek needs.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::error::ReadError;
use super::file::{Ending, FileLayout, MarkedRange, RecordedFile};
use super::marker::{Marker, MarkerKind};
use super::reader::RecordReader;
use super::timeline::FolderTimeline;
use crate::sample::{
    Digest, Frame, GpuFrame, GpuId, GpuInfo, GpuStatus, Machine, Record, WallTime,
};
use crate::units::Moment;

/// A seek replays this much before its target, which is what the model's rules look back over.
const RUN_UP: Duration = Duration::from_mins(2);
/// Where frames come fast, this many are enough.
const RUN_UP_FRAMES: u32 = 240;
const RUN_UP_CHUNKS: usize = 40;
/// The model keeps no more than these, so a seek need load no more.
const EVENTS_OF_A_KIND: u64 = 200;
const RESULTS: u64 = 20_000;
/// The frame that ends a gap comes this long before the next real one.
const GAP_ENDS_EARLY: Duration = Duration::from_millis(1);

/// The marker's time is on the recording's timeline, and its count runs on from file to file.
struct ChunkPlace {
    file: usize,
    range: MarkedRange,
}

/// Records that follow a chunk inside a marker: its events or results of one kind, or its digests.
struct Notes {
    chunk: usize,
    range: MarkedRange,
}

#[derive(Default)]
pub struct Recording {
    files: Vec<RecordedFile>,
    chunks: Vec<ChunkPlace>,
    notes: Vec<Notes>,
    digests: Vec<Notes>,
    /// The files of a folder may differ in their GPUs, and these are all of them.
    folder_gpus: BTreeMap<GpuId, Arc<GpuInfo>>,
    /// These say which files of a folder were left out.
    pub(super) notices: Vec<String>,
}

impl Recording {
    pub fn open(path: &Path) -> Result<Self, ReadError> {
        let mut recording = Self::default();
        if path.is_dir() {
            let FolderTimeline { files, gpus, notices } = FolderTimeline::of(path)?;
            (recording.folder_gpus, recording.notices) = (gpus, notices);
            for file in files {
                recording.append(file);
            }
        } else {
            recording.append(FileLayout::of(path)?);
        }
        Ok(recording)
    }

    fn append(&mut self, FileLayout { file, ranges }: FileLayout) {
        let frames_before = self.chunks.last().map_or(0, |last| last.range.marker.count);
        for mut range in ranges {
            let chunk = self.chunks.len().saturating_sub(1);
            match range.marker.kind {
                MarkerKind::CHUNK => {
                    range.marker.at = file.shift.moment(range.marker.at);
                    range.marker.count = range.marker.count.saturating_add(frames_before);
                    self.chunks.push(ChunkPlace { file: self.files.len(), range });
                }
                MarkerKind::DIGESTS => self.digests.push(Notes { chunk, range }),
                _ => self.notes.push(Notes { chunk, range }),
            }
        }
        self.files.push(file);
    }

    /// The machine that it starts with, but with every GPU that it has at any time.
    pub fn with_every_gpu(&self, first: &Machine) -> Machine {
        let mut machine = first.clone();
        if !self.folder_gpus.is_empty() {
            machine.gpus = self.folder_gpus.values().cloned().collect();
        }
        machine
    }

    pub fn chunk_count(&self) -> usize {
        self.chunks.len()
    }

    /// An older file of a folder that lacks its end was cut off by a restart, which shows as a gap.
    pub(super) fn is_finished(&self) -> bool {
        self.files.last().is_none_or(|file| file.ending != Ending::Open)
    }

    pub(super) fn has_unread_rest(&self) -> bool {
        self.files.iter().any(|file| file.ending == Ending::UnreadRest)
    }

    fn file_of(&self, chunk: usize) -> &RecordedFile {
        &self.files[self.chunks[chunk].file]
    }

    fn is_last_of_its_file(&self, chunk: usize) -> bool {
        self.chunks.get(chunk + 1).is_none_or(|next| next.file != self.chunks[chunk].file)
    }

    /// Whether a cut in this chunk is the end of its file, and not damage inside it.
    pub(super) fn may_end_in(&self, chunk: usize) -> bool {
        matches!(self.file_of(chunk).ending, Ending::Open | Ending::NoMarkers)
            && self.is_last_of_its_file(chunk)
    }

    /// Whether frames were recorded before the first chunk that can be found.
    pub(super) fn lacks_start(&self) -> bool {
        self.chunks.first().is_some_and(|first| first.range.marker.count > 0)
    }

    /// Gives `None` past the last chunk, and for a chunk whose file has gone.
    pub(super) fn read(&self, chunk: usize) -> Option<RecordReader> {
        let range = &self.chunks.get(chunk)?.range;
        self.file_of(chunk).read(range)
    }

    /// Whether this chunk starts a new run, or follows a file that is missing from the folder.
    pub(super) fn follows_gap(&self, chunk: usize) -> bool {
        (1..self.chunks.len()).contains(&chunk)
            && self.is_last_of_its_file(chunk - 1)
            && self.file_of(chunk).follows_gap
    }

    /// A frame with no readings, just before this chunk. It makes the time since the last frame a
    /// gap, where the totals of two runs would otherwise be taken for a rate.
    pub(super) fn frame_ending_gap(&self, chunk: usize, machine: &Machine) -> Record {
        let at = self.chunks[chunk].range.marker.at - GAP_ENDS_EARLY;
        let gpus = machine.gpus.iter().map(|gpu| GpuFrame::silent(gpu.id, GpuStatus::Ok, at));
        Record::Frame(Frame { at, gpus: gpus.collect(), ..Frame::default() }.into())
    }

    fn read_notes(&self, notes: &Notes) -> impl Iterator<Item = Record> + use<> {
        let reader = self.file_of(notes.chunk).read(&notes.range);
        let records = reader.into_iter().flat_map(RecordReader::sound_records);
        records.take(notes.range.marker.count as usize)
    }

    /// The digests that the recorder stored, in its order. Damaged ones are left out.
    pub fn digests(&self) -> impl Iterator<Item = Digest> {
        let records = self.digests.iter().flat_map(|notes| self.read_notes(notes));
        records.filter_map(|record| match record {
            Record::Digest(digest) => Some(Arc::unwrap_or_clone(digest)),
            _ => None,
        })
    }

    fn machine_in(&self, chunk: usize) -> Option<Arc<Machine>> {
        self.read(chunk)?.sound_records().find_map(Record::into_machine)
    }

    fn time_of(&self, moment: Moment) -> Option<Timestamp> {
        Some(self.machine_in(self.chunk_at(moment))?.time_of(moment))
    }

    /// Finds a time by the clock as it was at that time. `first` is the machine at `start`.
    pub fn moment_at(
        &self,
        time: &WallTime,
        first: &Machine,
        start: Moment,
        end: Moment,
    ) -> Moment {
        let time = time.within(first.time_of(start), self.time_of(end));
        let later = self.chunks.partition_point(|chunk| {
            self.time_of(chunk.range.marker.at).is_none_or(|began| began <= time)
        });
        let machine = self.machine_in(later.saturating_sub(1));
        let moment = machine.as_deref().unwrap_or(first).moment_at(time);
        self.chunks.get(later).map_or(moment, |next| moment.min(next.range.marker.at))
    }

    fn chunk_at(&self, at: Moment) -> usize {
        self.chunks.partition_point(|chunk| chunk.range.marker.at <= at).saturating_sub(1)
    }

    /// The chunk to replay from, for a model that is to know its recent past at `at`.
    pub fn run_up_to(&self, at: Moment) -> usize {
        let last = self.chunk_at(at);
        let earliest = last.saturating_sub(RUN_UP_CHUNKS);
        let found = (earliest..last).rev().find(|chunk| {
            let (first, target) =
                (self.chunks[*chunk].range.marker, self.chunks[last].range.marker);
            at.since(first.at) >= RUN_UP
                || target.count.saturating_sub(first.count) >= RUN_UP_FRAMES
        });
        found.unwrap_or(earliest)
    }

    /// The latest events and results from before `chunk`, in order.
    pub fn notes_before(&self, chunk: usize) -> impl Iterator<Item = Record> {
        let earlier = &self.notes[..self.notes.partition_point(|notes| notes.chunk < chunk)];
        let mut taken_by_kind: BTreeMap<MarkerKind, u64> = BTreeMap::new();
        let mut needed: Vec<&Notes> = Vec::new();
        for notes in earlier.iter().rev() {
            let Marker { kind, count, .. } = notes.range.marker;
            let taken = taken_by_kind.entry(kind).or_default();
            if *taken < if kind == MarkerKind::RESULTS { RESULTS } else { EVENTS_OF_A_KIND } {
                needed.push(notes);
            }
            *taken += u64::from(count.max(1));
        }
        let records = needed.into_iter().rev().flat_map(|notes| self.read_notes(notes));
        records.filter(|record| MarkerKind::of_note(record).is_some())
    }

    /// The first moment later than `after` at which an event or a conclusion that is `wanted` shows.
    pub fn next_note(&self, after: Moment, wanted: &dyn Fn(Record) -> bool) -> Option<Moment> {
        (self.chunk_at(after)..self.chunks.len())
            .filter(|chunk| self.may_hold(*chunk, wanted))
            .find_map(|chunk| self.next_note_in(chunk, after, wanted))
    }

    /// A file's last chunk may be unfinished, and then has no notes yet.
    fn may_hold(&self, chunk: usize, wanted: &dyn Fn(Record) -> bool) -> bool {
        let first = self.notes.partition_point(|notes| notes.chunk < chunk);
        let own_notes = self.notes[first..].iter().take_while(|notes| notes.chunk == chunk);
        self.is_last_of_its_file(chunk)
            || own_notes.flat_map(|notes| self.read_notes(notes)).any(wanted)
    }

    fn next_note_in(
        &self,
        chunk: usize,
        after: Moment,
        wanted: &dyn Fn(Record) -> bool,
    ) -> Option<Moment> {
        // An Xid is dated before the frame that reports it, and shows only with that frame.
        let mut now = Moment::START;
        self.read(chunk)?.sound_records().find_map(|record| {
            now = now.max(record.at()?);
            let is_note = matches!(record, Record::Event(_) | Record::Conclusion(_));
            (is_note && now > after && wanted(record)).then_some(now)
        })
    }
}
