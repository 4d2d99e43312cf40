//! The part of a buffer that is written or read back.

use crate::units::Bytes;

pub(super) const WRITING: &str = "writing the test pattern";
pub(super) const READING: &str = "reading the bytes back";

/// A part of a buffer. The offset is a multiple of sixteen.
#[derive(Clone, Copy)]
pub(super) struct BufferRange {
    pub offset: Bytes,
    pub size: Bytes,
}

impl BufferRange {
    pub fn first(size: Bytes) -> Self {
        Self { offset: Bytes::ZERO, size }
    }

    pub fn pieces(self, largest: Bytes) -> impl Iterator<Item = Self> {
        (0..self.size.0).step_by(largest.as_usize()).map(move |start| Self {
            offset: self.offset + Bytes(start),
            size: largest.min(self.size - Bytes(start)),
        })
    }
}
