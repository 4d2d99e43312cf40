//! The markers between chunks. They are zstd skippable frames, so `zstd -dc` passes over them.

use std::io::{self, Read};

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use super::limits::VERSION;
use crate::sample::{EventKind, Record};
use crate::units::{Moment, narrow};

/// This holds a control byte, which JSON text cannot, so that no record can pass for a marker.
pub const MAGIC: &[u8; 4] = &0x184D_2A5A_u32.to_le_bytes();
const TAG: &[u8; 10] = b"gpulinktop";
/// A marker is its magic, length, tag, version, kind, count, time and checksum.
pub const LENGTH: usize = 4 + 4 + 10 + 2 + 1 + 4 + 8 + 4;
/// A file with no marker this near its start is not searched further.
const FIRST_WITHIN: u64 = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MarkerKind(u8);

impl MarkerKind {
    pub const HEADER: Self = Self(b'H');
    pub const CHUNK: Self = Self(b'C');
    pub const END: Self = Self(b'E');
    /// It is no lower-case letter, since earlier versions would take that for notes.
    pub const DIGESTS: Self = Self(b'O');
    pub const INDEX: Self = Self(b'I');
    /// Notes that hold results and conclusions.
    pub const RESULTS: Self = Self(b'r');

    /// The kind of notes in which `record` is repeated, if any.
    pub fn of_note(record: &Record) -> Option<Self> {
        match record {
            Record::Machine(_) | Record::Frame(_) | Record::Trace(_) | Record::Digest(_) => None,
            Record::Result(_) | Record::Conclusion(_) => Some(Self::RESULTS),
            Record::Event(event) => Some(Self(match event.kind {
                EventKind::LoadStart => b's',
                EventKind::LoadStop => b'x',
                EventKind::Memory => b'm',
                EventKind::Health => b'h',
            })),
        }
    }

    pub fn is_notes(self) -> bool {
        self.0.is_ascii_lowercase()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    pub version: u16,
    pub kind: MarkerKind,
    /// A chunk's marker counts the frames before it, and a marker of notes the records in them.
    pub count: u32,
    pub at: Moment,
}

impl Marker {
    pub fn new(kind: MarkerKind, count: u32, at: Moment) -> Self {
        Self { version: VERSION, kind, count, at }
    }

    /// The skippable frame, with `hidden` inside it.
    pub fn encode(self, hidden: &[u8]) -> Vec<u8> {
        let length: u32 = narrow(LENGTH - 8 + hidden.len());
        let mut bytes = [
            &MAGIC[..],
            &length.to_le_bytes(),
            TAG,
            &self.version.to_le_bytes(),
            &[self.kind.0],
            &self.count.to_le_bytes(),
            &self.at.0.to_le_bytes(),
        ]
        .concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes.extend(hidden);
        bytes
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (checked, check) = bytes.get(..LENGTH)?.split_last_chunk()?;
        let (version, rest) = checked[8..].strip_prefix(TAG)?.split_first_chunk()?;
        let (kind, rest) = rest.split_first()?;
        let (count, at) = rest.split_first_chunk()?;
        (crc32fast::hash(checked) == u32::from_le_bytes(*check)).then_some(Self {
            version: u16::from_le_bytes(*version),
            kind: MarkerKind(*kind),
            count: u32::from_le_bytes(*count),
            at: Moment(u64::from_le_bytes(at.try_into().ok()?)),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FoundMarker {
    pub offset: u64,
    pub marker: Marker,
}

impl FoundMarker {
    /// The offset of the first byte after the marker's own fields.
    pub fn end(self) -> u64 {
        self.offset.saturating_add(LENGTH as u64)
    }
}

/// Finds up to `most` sound markers and their offsets, as far as the first end marker.
///
/// Searching rather than following lengths finds the way back in after damage, and needs no index,
/// which a killed recorder would never write.
pub fn scan(mut file: impl Read, most: usize) -> io::Result<Vec<FoundMarker>> {
    let finder = Finder::new(MAGIC);
    let (mut found, mut window, mut offset) = (Vec::new(), Vec::new(), 0);
    while file.by_ref().take(1 << 18).read_to_end(&mut window)? > 0 {
        for start in finder.find_iter(&window) {
            let Some(marker) = Marker::decode(&window[start..]) else { continue };
            found.push(FoundMarker { offset: offset + start as u64, marker });
            if marker.kind == MarkerKind::END || found.len() == most {
                return Ok(found);
            }
        }
        // The tail may be the start of a marker, and is too short to be a whole one.
        let searched = window.len().saturating_sub(LENGTH - 1);
        window.drain(..searched);
        offset += searched as u64;
        if found.is_empty() && offset > FIRST_WITHIN {
            break;
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_is_found_once_wherever_the_reads_split_it() {
        let marker = Marker::new(MarkerKind::CHUNK, 7, Moment(9));
        for offset in (1 << 18) - LENGTH - 1..=(1 << 18) {
            let file = [vec![0; offset], marker.encode(b""), vec![0; 50]].concat();
            assert_eq!(
                scan(&file[..], 10).unwrap(),
                [FoundMarker { offset: offset as u64, marker }]
            );
        }
    }
}
