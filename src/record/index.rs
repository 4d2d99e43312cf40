//! The index at the end of each finished file of a folder, which spares a reader the search for
//! markers. A week of files is gigabytes, and opens by reading only their two ends.
//!
//! It only saves time. A file whose index is missing, damaged or out of place is searched.

use std::fs::File;
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use super::marker::{self, FoundMarker, MarkerKind};
use crate::units::Bytes;

/// An hour's index takes a few kilobytes.
const FOUND_WITHIN: Bytes = Bytes::kib(64);
const LONGEST_TEXT: Bytes = Bytes::mib(2);

#[derive(Default, Serialize, Deserialize)]
pub struct FileIndex {
    /// Where the index's own marker is. It is elsewhere if bytes were lost or added before it.
    pub offset: u64,
    /// These leave out the digests of each chunk, in favour of the marker that repeats them all.
    pub markers: Vec<FoundMarker>,
}

/// Gives the file's markers up to and including its end marker, if it has a sound index.
pub fn indexed_markers(file: &File, length: u64) -> Option<Vec<FoundMarker>> {
    let tail_start = length.saturating_sub(FOUND_WITHIN.0);
    let mut tail = vec![0; Bytes(length - tail_start).as_usize()];
    file.read_exact_at(&mut tail, tail_start).ok()?;
    let [own, end] = *marker::scan(&tail[..], usize::MAX).ok()?.last_chunk()?;
    if (own.marker.kind, end.marker.kind) != (MarkerKind::INDEX, MarkerKind::END) {
        return None;
    }
    let compressed = tail.get(Bytes(own.end()).as_usize()..Bytes(end.offset).as_usize())?;
    let text = zstd::bulk::decompress(compressed, LONGEST_TEXT.as_usize()).ok()?;
    let FileIndex { offset, mut markers } = serde_json::from_slice(&text).ok()?;
    markers.extend([own, end].map(|last| FoundMarker { offset: tail_start + last.offset, ..last }));
    let is_in_place = offset == tail_start + own.offset;
    (is_in_place && markers.is_sorted_by(|one, next| one.end() <= next.offset)).then_some(markers)
}
