//! What a buffer holds, as a few runs rather than as bytes.

use std::collections::BTreeMap;

use crate::driver::Content;
use crate::sim::plan::MemoryPlace;
use crate::units::Bytes;

/// A value describes a run of bytes from its first byte on.
pub trait RunValue: Copy + PartialEq {
    /// Returns the value that describes the same run from `offset` on.
    fn skip(self, _offset: Bytes) -> Self {
        self
    }
}

/// Pages are nowhere before they are first touched.
impl RunValue for Option<MemoryPlace> {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContentTag {
    /// The bytes were never written, or follow no pattern.
    Junk,
    /// The bytes are `content` without the first `phase` bytes of its first word, since a copy may
    /// start in the middle of a word.
    Known { content: Content, phase: u64 },
    /// The bytes are the `link` kernel's chain, from `offset` on.
    Chain { nodes: u64, offset: Bytes },
}

impl From<Content> for ContentTag {
    fn from(content: Content) -> Self {
        Self::Known { content, phase: 0 }
    }
}

impl From<Option<Content>> for ContentTag {
    fn from(content: Option<Content>) -> Self {
        content.map_or(Self::Junk, Self::from)
    }
}

impl RunValue for ContentTag {
    fn skip(self, skipped: Bytes) -> Self {
        match self {
            Self::Junk | Self::Known { content: Content::Filled(_), .. } => self,
            Self::Known { content, phase } => {
                let skipped = skipped.0 + phase;
                Self::Known {
                    content: content.at(Bytes(skipped - skipped % 8)),
                    phase: skipped % 8,
                }
            }
            Self::Chain { nodes, offset } => Self::Chain { nodes, offset: offset + skipped },
        }
    }
}

impl ContentTag {
    pub const ZEROS: Self = Self::Known { content: Content::Filled(0), phase: 0 };

    pub fn content(self) -> Option<Content> {
        match self {
            Self::Known { content, phase: 0 } => Some(content),
            _ => None,
        }
    }

    /// Returns the run's first eight bytes, if they are known.
    pub fn word(self) -> Option<[u8; 8]> {
        let Self::Known { content, phase } = self else { return None };
        let mut bytes = [0; 16];
        content.write(&mut bytes);
        bytes[Bytes(phase).as_usize()..].first_chunk().copied()
    }

    /// Says whether two runs of `length` hold the same bytes. Runs of up to a word are compared by
    /// their bytes, since different tags can agree for that long.
    pub fn equals(self, other: Self, length: Bytes) -> bool {
        match self.word().zip(other.word()) {
            Some((ours, theirs)) if length.0 <= 8 => {
                ours[..length.as_usize()] == theirs[..length.as_usize()]
            }
            Some(_) => self == other,
            None => false,
        }
    }
}

/// A run is a stretch of bytes that one value describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ByteRun<T> {
    pub length: Bytes,
    pub value: T,
}

/// The map gives every byte of a buffer a value, since each run lasts until the next one's offset.
pub struct Runs<T>(BTreeMap<Bytes, T>);

impl<T: RunValue> Runs<T> {
    pub fn new(all: T) -> Self {
        Self(BTreeMap::from([(Bytes::ZERO, all)]))
    }

    fn at(&self, offset: Bytes) -> Option<T> {
        self.0.range(..=offset).next_back().map(|(start, run)| run.skip(offset - *start))
    }

    /// Returns the runs that make up a range, cut to fit it.
    pub fn get(&self, offset: Bytes, size: Bytes) -> Vec<ByteRun<T>> {
        let mut runs = Vec::with_capacity(1);
        let Some(mut current) = self.at(offset).filter(|_| size.0 > 0) else { return runs };
        let mut from = offset;
        for (start, run) in self.0.range(offset + Bytes(1)..offset + size) {
            runs.push(ByteRun { length: *start - from, value: current });
            (from, current) = (*start, *run);
        }
        runs.push(ByteRun { length: offset + size - from, value: current });
        runs
    }

    pub fn set(&mut self, offset: Bytes, size: Bytes, run: T) {
        let end = offset + size;
        let Some(after) = self.at(end).filter(|_| size.0 > 0) else { return };
        while let Some((&start, _)) = self.0.range(offset..=end).next() {
            self.0.remove(&start);
        }
        // Runs that continue their neighbours are not stored, so that the map stays small.
        for (start, run) in [(offset, run), (end, after)] {
            if self.at(start) != Some(run) {
                self.0.insert(start, run);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(length: u64, value: ContentTag) -> ByteRun<ContentTag> {
        ByteRun { length: Bytes(length), value }
    }

    #[test]
    fn pieces_of_a_pattern_join_up_again_at_any_offset() {
        let pattern = ContentTag::from(Content::Pattern(5));
        let mut runs = Runs::new(ContentTag::Junk);
        runs.set(Bytes(13), Bytes(87), pattern.skip(Bytes(13)));
        assert_eq!(runs.get(Bytes(0), Bytes(100))[0], run(13, ContentTag::Junk));
        runs.set(Bytes(0), Bytes(13), pattern);
        assert_eq!(runs.get(Bytes(0), Bytes(101)), [run(100, pattern), run(1, ContentTag::Junk)]);
    }

    #[test]
    fn a_zero_word_is_zeros_but_a_pattern_from_zero_is_not() {
        let from_zero = ContentTag::from(Content::Pattern(0));
        assert!(from_zero.equals(ContentTag::ZEROS, Bytes(8)));
        assert!(!from_zero.equals(ContentTag::ZEROS, Bytes(9)));
    }
}
