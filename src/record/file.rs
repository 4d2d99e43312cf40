//! One file of a recording: where its chunks, notes and digests are.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::error::ReadError;
use super::index::indexed_markers;
use super::limits;
use super::marker::{self, FoundMarker, Marker, MarkerKind};
use super::reader::RecordReader;
use super::shift::TimeShift;
use crate::units::{Bytes, Moment, narrow};

/// Reads by position, so that several readers can share a file.
struct FileRange {
    file: Arc<File>,
    unread: Range<u64>,
}

impl Read for FileRange {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = Bytes(self.unread.end.saturating_sub(self.unread.start));
        let wanted = buffer.len().min(left.as_usize());
        let count = self.file.read_at(&mut buffer[..wanted], self.unread.start)?;
        self.unread.start += narrow::<u64>(count);
        Ok(count)
    }
}

/// A marker, and the bytes that belong to it.
pub struct MarkedRange {
    pub marker: Marker,
    bytes: Range<u64>,
}

/// How the markers of a file end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// Another program has written the file, which is therefore one chunk with its header inside.
    NoMarkers,
    /// The recorder finished, at this moment.
    Finished(Moment),
    /// The recorder was killed, or is still at work.
    Open,
    /// There is more after the end marker, or there are too many markers to follow.
    UnreadRest,
}

pub struct RecordedFile {
    path: PathBuf,
    /// A folder may have more files than a process can hold open, so its files are opened for each read.
    handle: Option<Arc<File>>,
    pub ending: Ending,
    /// This is applied to every record that is read.
    pub shift: TimeShift,
    /// Its first frame does not follow on from the last one of the file before it.
    pub follows_gap: bool,
}

/// A file, and its markers in their order. Each chunk comes before its notes and digests.
pub struct FileLayout {
    pub file: RecordedFile,
    pub ranges: Vec<MarkedRange>,
}

impl FileLayout {
    pub fn of(path: &Path) -> Result<Self, ReadError> {
        let file = Arc::new(File::open(path)?);
        let length = file.metadata()?.len();
        let markers = match indexed_markers(&file, length) {
            Some(markers) => markers,
            None => marker::scan(&*file, limits::MOST_MARKERS)?,
        };
        let header =
            RecordReader::of_recording(FileRange { file: Arc::clone(&file), unread: 0..length });
        match markers.iter().map(|found| found.marker.version).max() {
            // The markers give the version too, so a damaged header costs nothing.
            Some(version) if !matches!(header, Err(ReadError::NewerVersion(_))) => {
                ReadError::check_version(version.into())?;
            }
            _ => _ = header?,
        }
        let file = RecordedFile {
            path: path.to_owned(),
            handle: Some(file),
            ending: ending_of(&markers, length),
            shift: TimeShift::default(),
            follows_gap: false,
        };
        Ok(Self { file, ranges: ranges_of(&markers, length) })
    }

    pub fn chunks(&self) -> impl DoubleEndedIterator<Item = &MarkedRange> {
        self.ranges.iter().filter(|range| range.marker.kind == MarkerKind::CHUNK)
    }
}

impl RecordedFile {
    pub fn close(&mut self) {
        self.handle = None;
    }

    /// Gives `None` if the file has gone, as the oldest of a folder may at any time.
    pub fn read(&self, range: &MarkedRange) -> Option<RecordReader> {
        let file = self.handle.clone().or_else(|| File::open(&self.path).ok().map(Arc::new))?;
        let bytes = FileRange { file, unread: range.bytes.clone() };
        let reader = if self.ending == Ending::NoMarkers {
            RecordReader::of_recording(bytes).ok()?
        } else {
            RecordReader::of_chunk(bytes)
        };
        Some(reader.shifted(self.shift))
    }
}

fn ranges_of(markers: &[FoundMarker], length: u64) -> Vec<MarkedRange> {
    if markers.is_empty() {
        let marker = Marker::new(MarkerKind::CHUNK, 0, Moment::START);
        return vec![MarkedRange { marker, bytes: 0..length }];
    }
    let last_end = (markers.len() < limits::MOST_MARKERS).then_some(length);
    let ends = markers.iter().skip(1).map(|next| next.offset).chain(last_end);
    let (mut ranges, mut latest_chunk) = (Vec::<MarkedRange>::new(), None);
    for (found, end) in markers.iter().zip(ends) {
        let kind = found.marker.kind;
        match latest_chunk {
            _ if kind == MarkerKind::CHUNK => latest_chunk = Some(ranges.len()),
            // A chunk that is read on past its notes leads into a successor whose marker is damaged.
            Some(chunk) if kind.is_notes() || kind == MarkerKind::DIGESTS => {
                ranges[chunk].bytes.end = end;
            }
            _ => continue,
        }
        ranges.push(MarkedRange { marker: found.marker, bytes: found.end()..end });
    }
    ranges
}

fn ending_of(markers: &[FoundMarker], length: u64) -> Ending {
    match markers.last() {
        None => Ending::NoMarkers,
        Some(_) if markers.len() == limits::MOST_MARKERS => Ending::UnreadRest,
        Some(last) if last.marker.kind != MarkerKind::END => Ending::Open,
        Some(last) if last.end() < length => Ending::UnreadRest,
        Some(last) => Ending::Finished(last.marker.at),
    }
}
