//! Lays records out as chunks, on the caller's thread.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use zstd::stream::write::Encoder;

use super::index::FileIndex;
use super::limits::FULL_CHUNK;
use super::line::{self, Header};
use super::marker::{FoundMarker, Marker, MarkerKind};
use super::stamp::FileStamp;
use crate::sample::Record;
use crate::units::Moment;

const LEVEL: i32 = 1;
/// This is enough to reach back to the frame before on large machines, which is what a frame resembles.
const WINDOW_LOG: u32 = 20;
const SHORTEST_CHUNK: Duration = Duration::from_secs(1);
const LONGEST_CHUNK: Duration = Duration::from_mins(1);
const MOST_FRAMES: u32 = 120;

struct Chunk {
    encoder: Encoder<'static, Vec<u8>>,
    start: Moment,
    frames: u32,
    text: usize,
    /// Its events and results are repeated here, so that a seek need not decode its frames.
    notes: BTreeMap<MarkerKind, NoteLines>,
}

#[derive(Default)]
struct NoteLines {
    count: u32,
    text: Vec<u8>,
}

impl NoteLines {
    fn add(&mut self, line: Vec<u8>) {
        self.count += 1;
        self.text.extend(line);
    }
}

impl Chunk {
    /// Damage costs the rest of a chunk, so chunks stay short while the recording is.
    fn is_due(&self, now: Moment, began: Moment) -> bool {
        let time = (self.start.since(began) / 10).clamp(SHORTEST_CHUNK, LONGEST_CHUNK);
        now.since(self.start) >= time || self.frames >= MOST_FRAMES
    }
}

fn encoder() -> io::Result<Encoder<'static, Vec<u8>>> {
    let mut encoder = Encoder::new(Vec::new(), LEVEL)?;
    encoder.include_checksum(true)?;
    encoder.window_log(WINDOW_LOG)?;
    Ok(encoder)
}

fn compressed(text: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = encoder()?;
    encoder.set_pledged_src_size(Some(text.len() as u64))?;
    encoder.write_all(text)?;
    encoder.finish()
}

/// What a file of a folder ends with, so that a reader need not go through all of it.
#[derive(Default)]
struct FileTrailer {
    index: FileIndex,
    digest_count: u32,
    /// These are the zstd frames of every chunk's digests, one after another.
    digests: Vec<u8>,
}

/// Writes bytes and markers, and notes what the trailer needs of them if there is to be one.
struct MarkedOutput<W> {
    out: W,
    position: u64,
    trailer: Option<FileTrailer>,
}

impl<W: Write> MarkedOutput<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.position += bytes.len() as u64;
        self.out.write_all(bytes)
    }

    fn mark(&mut self, marker: Marker, hidden: &[u8]) -> io::Result<()> {
        match &mut self.trailer {
            Some(trailer) if marker.kind == MarkerKind::DIGESTS => {
                trailer.digest_count += marker.count;
                trailer.digests.extend(hidden);
            }
            Some(trailer) => {
                trailer.index.markers.push(FoundMarker { offset: self.position, marker });
            }
            None => {}
        }
        self.write(&marker.encode(hidden))
    }

    fn write_trailer(&mut self, at: Moment) -> io::Result<()> {
        let Some(FileTrailer { mut index, digest_count, digests }) = self.trailer.take() else {
            return Ok(());
        };
        let marker = Marker::new(MarkerKind::DIGESTS, digest_count, at);
        index.markers.push(FoundMarker { offset: self.position, marker });
        self.mark(marker, &digests)?;
        index.offset = self.position;
        self.mark(Marker::new(MarkerKind::INDEX, 0, at), &compressed(&serde_json::to_vec(&index)?)?)
    }
}

/// Every record but a digest is in `out`, and can be read back, by the time that `write` returns.
pub struct Writer<W: Write> {
    out: MarkedOutput<W>,
    /// The line that describes the machine, which opens every chunk.
    machine: Vec<u8>,
    chunk: Option<Chunk>,
    /// A marker cannot stand inside a chunk, so these wait for its end.
    digests: NoteLines,
    began: Option<Moment>,
    latest: Moment,
    frames: u32,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W) -> io::Result<Self> {
        Self::begin(MarkedOutput { out, position: 0, trailer: None })
    }

    /// A file of a folder has a stamp after its header, and an index at its end.
    pub(super) fn for_folder(out: W, stamp: &FileStamp) -> io::Result<Self> {
        let trailer = Some(FileTrailer::default());
        let mut writer = Self::begin(MarkedOutput { out, position: 0, trailer })?;
        writer.out.write(&stamp.encode()?)?;
        Ok(writer)
    }

    fn begin(mut out: MarkedOutput<W>) -> io::Result<Self> {
        out.mark(Marker::new(MarkerKind::HEADER, 0, Moment::START), b"")?;
        out.write(&compressed(&Header::line()?)?)?;
        let latest = Moment::START;
        Ok(Self {
            out,
            machine: Vec::new(),
            chunk: None,
            digests: NoteLines::default(),
            began: None,
            latest,
            frames: 0,
        })
    }

    pub(super) fn output(&mut self) -> &mut W {
        &mut self.out.out
    }

    pub fn write(&mut self, record: &Record) -> io::Result<()> {
        let line = line::encode(record)?;
        if matches!(record, Record::Digest(_)) {
            self.digests.add(line);
            return Ok(());
        }
        let Some(at) = record.at() else {
            self.append(&line)?;
            self.machine = line;
            return Ok(());
        };
        self.latest = self.latest.max(at);
        let began = *self.began.get_or_insert(at);
        let is_frame = matches!(record, Record::Frame(_));
        if self.chunk.as_ref().is_none_or(|chunk| {
            chunk.text >= FULL_CHUNK.as_usize() || (is_frame && chunk.is_due(at, began))
        }) {
            self.open_chunk()?;
        }
        self.append(&line)?;
        self.frames = self.frames.saturating_add(is_frame.into());
        if let Some(chunk) = &mut self.chunk {
            chunk.frames += u32::from(is_frame);
            if let Some(kind) = MarkerKind::of_note(record) {
                chunk.notes.entry(kind).or_default().add(line);
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<W> {
        if self.chunk.is_none() {
            self.open_chunk()?;
        }
        self.close_chunk()?;
        self.out.write_trailer(self.latest)?;
        self.out.mark(Marker::new(MarkerKind::END, self.frames, self.latest), b"")?;
        Ok(self.out.out)
    }

    fn append(&mut self, line: &[u8]) -> io::Result<()> {
        let Some(chunk) = &mut self.chunk else { return Ok(()) };
        chunk.text += line.len();
        chunk.encoder.write_all(line)?;
        chunk.encoder.flush()?;
        self.out.write(&std::mem::take(chunk.encoder.get_mut()))
    }

    fn open_chunk(&mut self) -> io::Result<()> {
        self.close_chunk()?;
        self.out.mark(Marker::new(MarkerKind::CHUNK, self.frames, self.latest), b"")?;
        let (encoder, notes) = (encoder()?, BTreeMap::new());
        self.chunk = Some(Chunk { encoder, start: self.latest, frames: 0, text: 0, notes });
        self.append(&self.machine.clone())
    }

    fn close_chunk(&mut self) -> io::Result<()> {
        let Some(chunk) = self.chunk.take() else { return Ok(()) };
        self.out.write(&chunk.encoder.finish()?)?;
        let digests = Some(std::mem::take(&mut self.digests)).filter(|digests| digests.count > 0);
        let digests = digests.map(|digests| (MarkerKind::DIGESTS, digests));
        for (kind, NoteLines { count, text }) in chunk.notes.into_iter().chain(digests) {
            self.out.mark(Marker::new(kind, count, chunk.start), &compressed(&text)?)?;
        }
        Ok(())
    }
}
