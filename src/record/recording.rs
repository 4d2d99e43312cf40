//! An open recording: where its chunks are, and which of them a seek needs.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::line::Header;
use super::marker::{self, Kind, Marker};
use super::reader::Reader;
use super::{VERSION, identify, limits};
use crate::sample::Record;
use crate::units::Moment;

/// A seek replays this much, which is what the model's rules look back over...
const RUN_UP: Duration = Duration::from_mins(2);
/// ...or fewer seconds where frames come fast.
const RUN_UP_FRAMES: u32 = 240;
const RUN_UP_CHUNKS: usize = 40;
/// The model keeps no more than these, so a seek need load no more.
const EVENTS_OF_A_KIND: u64 = 200;
const RESULTS: u64 = 20_000;

/// A marker, and the bytes that belong to it.
struct Part {
    marker: Marker,
    bytes: Range<u64>,
}

pub struct Recording {
    file: Arc<File>,
    chunks: Vec<Part>,
    /// Each with the chunk whose events or results it repeats.
    notes: Vec<(usize, Part)>,
    /// False for a file that was compressed again, which is one chunk with its header inside.
    marked: bool,
    /// Whether the recorder reached its end.
    pub(super) finished: bool,
    /// Whether there is more in the file than is read.
    pub(super) has_more: bool,
}

impl Recording {
    /// The error is the cause alone, without the path.
    pub fn open(path: &Path) -> Result<Self, String> {
        let failed = |error: io::Error| error.to_string();
        // Checked first, since opening a pipe would wait for its writer.
        let about = std::fs::metadata(path).map_err(failed)?;
        if !about.is_file() {
            let kind = if about.is_dir() { "a directory" } else { "a pipe or a device" };
            return Err(format!("it is {kind}, not a file"));
        }
        let file = Arc::new(File::open(path).map_err(failed)?);
        let markers = marker::scan(&*file, limits::MOST_MARKERS).map_err(failed)?;
        let header = Reader::new(&file, 0..about.len())
            .next_line()
            .and_then(|line| Header::read(line.ok()?));
        let versions = markers.iter().map(|(_, marker)| u64::from(marker.version));
        match versions.chain(header.map(|header| header.version)).max() {
            Some(version) if version == u64::from(VERSION) => {
                Ok(Self::lay_out(file, about.len(), &markers))
            }
            Some(version) if version > u64::from(VERSION) => Err(format!(
                "it has format version {version}, and this gpulinktop reads version {VERSION}; \
                 use a newer gpulinktop"
            )),
            Some(version) => Err(format!("its format version {version} does not exist")),
            None => {
                let mut head = [0; 64];
                let count = file.read_at(&mut head, 0).map_err(failed)?;
                Err(identify::refusal(&head[..count]))
            }
        }
    }

    fn lay_out(file: Arc<File>, length: u64, markers: &[(u64, Marker)]) -> Self {
        let (mut chunks, mut notes) = (Vec::new(), Vec::new());
        let end = markers.last().filter(|(_, marker)| marker.kind == Kind::END);
        let cut = markers.len() == limits::MOST_MARKERS;
        let ends = markers.iter().skip(1).map(|next| next.0).chain((!cut).then_some(length));
        for ((offset, marker), end) in markers.iter().zip(ends) {
            let part = Part { marker: *marker, bytes: offset + marker::LENGTH as u64..end };
            if marker.kind == Kind::CHUNK {
                chunks.push(part);
            } else if let Some(chunk) = chunks.last_mut().filter(|_| marker.kind.is_notes()) {
                // Read on past its notes, a chunk leads into a successor whose marker is damaged.
                chunk.bytes.end = end;
                notes.push((chunks.len() - 1, part));
            }
        }
        if markers.is_empty() {
            let marker = Marker::new(Kind::CHUNK, 0, Moment::START);
            chunks.push(Part { marker, bytes: 0..length });
        }
        Self {
            file,
            chunks,
            notes,
            marked: !markers.is_empty(),
            finished: end.is_some() || markers.is_empty() || cut,
            has_more: cut || end.is_some_and(|end| end.0 + (marker::LENGTH as u64) < length),
        }
    }

    pub fn chunk_count(&self) -> usize {
        self.chunks.len()
    }

    /// Whether frames were recorded before the first chunk that can be found.
    pub(super) fn lacks_start(&self) -> bool {
        self.chunks.first().is_some_and(|first| first.marker.count > 0)
    }

    pub(super) fn read(&self, chunk: usize) -> Option<Reader> {
        let mut reader = Reader::new(&self.file, self.chunks.get(chunk)?.bytes.clone());
        if !self.marked {
            reader.next_line();
        }
        Some(reader)
    }

    fn chunk_at(&self, at: Moment) -> usize {
        self.chunks.partition_point(|chunk| chunk.marker.at <= at).saturating_sub(1)
    }

    /// The chunk to replay from, for a model that is to know its recent past at `at`.
    pub fn run_up_to(&self, at: Moment) -> usize {
        let last = self.chunk_at(at);
        let is_enough = |chunk: &usize| {
            let (first, target) = (self.chunks[*chunk].marker, self.chunks[last].marker);
            at.since(first.at) >= RUN_UP
                || target.count.saturating_sub(first.count) >= RUN_UP_FRAMES
        };
        let earliest = last.saturating_sub(RUN_UP_CHUNKS);
        (earliest..last).rev().find(is_enough).unwrap_or(earliest)
    }

    /// The latest events and results from before `chunk`, in order.
    pub fn notes_before(&self, chunk: usize) -> impl Iterator<Item = Record> {
        let mut taken: BTreeMap<Kind, u64> = BTreeMap::new();
        let is_needed = |notes: &&Part| {
            let Marker { kind, count, .. } = notes.marker;
            let taken = taken.entry(kind).or_default();
            let before = std::mem::replace(taken, *taken + u64::from(count.max(1)));
            before < if kind == Kind::RESULTS { RESULTS } else { EVENTS_OF_A_KIND }
        };
        let earlier = &self.notes[..self.notes.partition_point(|notes| notes.0 < chunk)];
        let needed: Vec<&Part> =
            earlier.iter().rev().map(|notes| &notes.1).filter(is_needed).collect();
        let read = |notes: &Part| {
            let records = Reader::new(&self.file, notes.bytes.clone()).flatten();
            records.take(notes.marker.count as usize)
        };
        needed.into_iter().rev().flat_map(read).filter(|record| Kind::of_note(record).is_some())
    }

    /// The first moment later than `after` at which an event or a conclusion that is `wanted` shows.
    pub fn next_note(&self, after: Moment, wanted: &dyn Fn(Record) -> bool) -> Option<Moment> {
        let first = self.chunk_at(after);
        let mut chunks: Vec<usize> = self.notes.iter().map(|notes| notes.0).collect();
        // An unfinished chunk has no notes yet.
        chunks.extend(self.chunks.len().checked_sub(1));
        chunks.dedup();
        let has_wanted = |chunk: &usize| {
            let start = self.notes.partition_point(|notes| notes.0 < *chunk);
            let own = self.notes[start..].iter().take_while(|notes| notes.0 == *chunk);
            let mut records =
                own.flat_map(|notes| Reader::new(&self.file, notes.1.bytes.clone())).flatten();
            chunk + 1 == self.chunks.len() || records.any(wanted)
        };
        chunks.into_iter().filter(|chunk| *chunk >= first).filter(has_wanted).find_map(|chunk| {
            // An Xid is dated before the frame that reports it, and shows only with that frame.
            let mut now = Moment::START;
            self.read(chunk)?.flatten().find_map(|record| {
                now = now.max(record.at()?);
                let is_note = matches!(record, Record::Event(_) | Record::Conclusion(_));
                (is_note && now > after && wanted(record)).then_some(now)
            })
        })
    }
}
