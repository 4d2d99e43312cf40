//! Streams the records out of one stretch of a file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use zstd::stream::read::Decoder;

use super::{limits, line};
use crate::sample::Record;
use crate::units::{Bytes, narrow};

/// After so many bad lines, the rest of a chunk is not worth reading.
const MOST_BAD_LINES: u32 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Damaged,
    CutShort,
    /// It expands beyond the limits.
    TooLarge,
}

/// Reads by position, so that several readers can share a file.
struct Stretch {
    file: Arc<File>,
    left: Range<u64>,
}

impl Read for Stretch {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = Bytes(self.left.end.saturating_sub(self.left.start));
        let wanted = buffer.len().min(left.as_usize());
        let count = self.file.read_at(&mut buffer[..wanted], self.left.start)?;
        self.left.start += narrow::<u64>(count);
        Ok(count)
    }
}

pub struct Reader {
    /// `None` once nothing more can be read.
    text: Option<BufReader<Decoder<'static, BufReader<Stretch>>>>,
    line: Vec<u8>,
    allowance: Bytes,
    bad_lines: u32,
}

impl Reader {
    pub fn new(file: &Arc<File>, range: Range<u64>) -> Self {
        let allowance = limits::longest_chunk(Bytes(range.end.saturating_sub(range.start)));
        let decoder = Decoder::new(Stretch { file: Arc::clone(file), left: range });
        let text = decoder.and_then(|mut decoder| {
            decoder.window_log_max(limits::WINDOW_LOG)?;
            Ok(BufReader::new(decoder))
        });
        Self { text: text.ok(), line: Vec::new(), allowance, bad_lines: 0 }
    }

    pub fn next_line(&mut self) -> Option<Result<&mut Vec<u8>, Flaw>> {
        self.line.clear();
        let most = limits::LONGEST_RECORD.min(self.allowance);
        let read = self.text.as_mut()?.take(most.0 + 1).read_until(b'\n', &mut self.line);
        let flaw = match read {
            Ok(0) => None,
            Ok(count) if count > most.as_usize() => Some(Flaw::TooLarge),
            Ok(count) => {
                self.allowance = self.allowance - Bytes(narrow(count));
                return Some(Ok(&mut self.line));
            }
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Some(Flaw::CutShort),
            Err(_) => Some(Flaw::Damaged),
        };
        self.text = None;
        flaw.map(Err)
    }
}

impl Iterator for Reader {
    type Item = Result<Record, Flaw>;

    fn next(&mut self) -> Option<Self::Item> {
        let record = self.next_line()?.and_then(|text| line::decode(text).ok_or(Flaw::Damaged));
        self.bad_lines += u32::from(record.is_err());
        if self.bad_lines > MOST_BAD_LINES {
            self.text = None;
        }
        Some(record)
    }
}
