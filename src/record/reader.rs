//! Reads records from any stream of bytes: a pipe, a whole file, or one chunk of a file.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use zstd::stream::read::Decoder;

use super::error::ReadError;
use super::line::{Decoded, Header, LineDecoder, Trust};
use super::marker::MAGIC as MARKER_MAGIC;
use super::shift::TimeShift;
use super::{identify, limits};
use crate::sample::Record;
use crate::units::{Bytes, narrow};

/// After so many bad lines, the rest of a chunk is not worth reading.
const MOST_BAD_LINES: u32 = 100;
const ZSTD_MAGIC: [u8; 4] = 0xFD2F_B528_u32.to_le_bytes();
/// zstd's skippable frames differ only in the low four bits of their first byte.
const SKIPPABLE_MAGIC_TAIL: [u8; 3] = [0x2A, 0x4D, 0x18];
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// This much of a file's text is enough to say what kind it is.
const HEAD_LENGTH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Damaged,
    CutShort,
    ExpandsTooFar,
    WindowTooLarge,
}

impl Flaw {
    fn of(error: &io::Error) -> Self {
        match error.kind() {
            ErrorKind::UnexpectedEof => Self::CutShort,
            // zstd gives no code for this, only the sentence.
            _ if error.to_string().contains("too much memory") => Self::WindowTooLarge,
            _ => Self::Damaged,
        }
    }
}

/// Counts the bytes that are read, so that the text can be limited to a multiple of them.
struct CountingReader<R> {
    inner: R,
    count: Arc<AtomicU64>,
}

impl<R: Read> Read for CountingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.count.fetch_add(narrow(count), Ordering::Relaxed);
        Ok(count)
    }
}

pub struct RecordReader {
    /// This is `None` once nothing more can be read.
    text: Option<Box<dyn BufRead + Send>>,
    is_compressed: bool,
    trust: Trust,
    raw_bytes: Arc<AtomicU64>,
    text_bytes: Bytes,
    line: Vec<u8>,
    bad_lines: u32,
    shift: TimeShift,
}

impl RecordReader {
    /// Reads bytes that the recorder wrote, which are compressed and have checksums that hold.
    pub fn of_chunk(chunk: impl Read + Send + 'static) -> Self {
        Self::new(chunk, true, Trust::OnlyIfChecked)
    }

    /// Reads a whole recording, compressed or not, and checks its header.
    pub fn of_recording(mut input: impl Read + Send + 'static) -> Result<Self, ReadError> {
        let mut magic = Vec::new();
        input.by_ref().take(4).read_to_end(&mut magic)?;
        let is_compressed = magic == ZSTD_MAGIC || magic.get(1..) == Some(&SKIPPABLE_MAGIC_TAIL);
        // Without our markers, it has been through another program that may have reworded each line.
        let trust = if magic == MARKER_MAGIC { Trust::OnlyIfChecked } else { Trust::EvenIfChanged };
        let mut reader = Self::new(io::Cursor::new(magic).chain(input), is_compressed, trust);
        reader.read_header()?;
        Ok(reader)
    }

    fn new(input: impl Read + Send + 'static, is_compressed: bool, trust: Trust) -> Self {
        let raw_bytes = Arc::<AtomicU64>::default();
        let input = CountingReader { inner: input, count: Arc::clone(&raw_bytes) };
        let text = if is_compressed { decompressed(input).ok() } else { Some(buffered(input)) };
        Self {
            text,
            is_compressed,
            trust,
            raw_bytes,
            text_bytes: Bytes::ZERO,
            line: Vec::new(),
            bad_lines: 0,
            shift: TimeShift::default(),
        }
    }

    pub fn shifted(self, shift: TimeShift) -> Self {
        Self { shift, ..self }
    }

    /// Passes over flaws in silence, since the cursor reports them when it gets there.
    pub fn sound_records(mut self) -> impl Iterator<Item = Record> {
        let mut decoder = LineDecoder::default();
        std::iter::from_fn(move || self.next(&mut decoder)).filter_map(|decoded| match decoded {
            Ok(Decoded::Record(record)) => Some(record),
            Ok(Decoded::Nothing) | Err(_) => None,
        })
    }

    fn read_header(&mut self) -> Result<(), ReadError> {
        if self.read_line() == Some(Err(Flaw::WindowTooLarge)) {
            return Err(ReadError::WindowTooLarge);
        }
        let mut head = self.line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.line).to_vec();
        if let Some(header) = Header::read(&head) {
            return ReadError::check_version(header.version);
        }
        if head.trim_ascii() == b"{" && self.read_line() == Some(Ok(())) {
            head.extend(&self.line);
        }
        head.truncate(HEAD_LENGTH);
        Err(identify::refusal(&head, self.is_compressed))
    }

    fn read_line(&mut self) -> Option<Result<(), Flaw>> {
        self.line.clear();
        let longest = limits::LONGEST_RECORD.0;
        let read = self.text.as_mut()?.take(longest + 1).read_until(b'\n', &mut self.line);
        self.text_bytes += Bytes(narrow(self.line.len()));
        let most_text = limits::longest_chunk(Bytes(self.raw_bytes.load(Ordering::Relaxed)));
        let flaw = match read {
            Ok(0) => None,
            Ok(count) if count as u64 > longest || self.text_bytes > most_text => {
                Some(Flaw::ExpandsTooFar)
            }
            Ok(_) => return Some(Ok(())),
            Err(error) => Some(Flaw::of(&error)),
        };
        self.text = None;
        flaw.map(Err)
    }

    /// The decoder belongs to the caller, because what it learns holds for the whole recording.
    pub fn next(&mut self, decoder: &mut LineDecoder) -> Option<Result<Decoded, Flaw>> {
        if let Err(flaw) = self.read_line()? {
            return Some(Err(flaw));
        }
        let is_whole = self.line.ends_with(b"\n");
        let mut decoded = decoder.decode(&mut self.line, self.trust);
        if let Some(Decoded::Record(record)) = &mut decoded {
            self.shift.apply(record);
        }
        self.bad_lines += u32::from(decoded.is_none());
        if self.bad_lines > MOST_BAD_LINES {
            self.text = None;
        }
        Some(decoded.ok_or(if is_whole { Flaw::Damaged } else { Flaw::CutShort }))
    }
}

fn buffered(text: impl Read + Send + 'static) -> Box<dyn BufRead + Send> {
    Box::new(BufReader::new(text))
}

fn decompressed(input: impl Read + Send + 'static) -> io::Result<Box<dyn BufRead + Send>> {
    let mut decoder = Decoder::new(input)?;
    decoder.window_log_max(limits::LARGEST_WINDOW.0.ilog2())?;
    Ok(buffered(decoder))
}
