//! A place in a recording, and the flaws met on the way.

use std::collections::BTreeSet;

use super::reader::{Flaw, Reader};
use super::{Recording, limits};
use crate::sample::Record;
use crate::units::{Moment, counted};

/// Yields every sound record from its place on. Frames never go back in time.
pub struct Cursor {
    recording: Recording,
    chunk: usize,
    reader: Option<Reader>,
    latest_frame: Moment,
    damaged: BTreeSet<usize>,
    too_large: bool,
}

impl Cursor {
    pub fn new(recording: Recording) -> Self {
        Self {
            reader: recording.read(0),
            recording,
            chunk: 0,
            latest_frame: Moment::START,
            damaged: BTreeSet::new(),
            too_large: false,
        }
    }

    pub fn recording(&self) -> &Recording {
        &self.recording
    }

    pub fn go_to(&mut self, chunk: usize) {
        self.enter(chunk);
        self.latest_frame = Moment::START;
    }

    fn enter(&mut self, chunk: usize) {
        self.chunk = chunk;
        self.reader = self.recording.read(chunk);
    }

    /// Why reading was given up, if it was.
    pub fn refusal(&self) -> Option<String> {
        self.too_large.then(|| {
            format!(
                "it expands beyond the limits of {} a record and {} a chunk, as a decompression \
                 bomb does",
                limits::LONGEST_RECORD,
                limits::FULL_CHUNK * 2,
            )
        })
    }

    /// What is wrong with the file. Damage is counted as it is met.
    pub fn notices(&self) -> Vec<String> {
        let damaged = self.damaged.len() + usize::from(self.recording.lacks_start());
        let notices = [
            (!self.recording.finished).then(|| {
                "the recording is truncated or still being written; it plays up to its last whole \
                 record"
                    .to_owned()
            }),
            (damaged > 0)
                .then(|| format!("skipped {} of the recording", counted(damaged, "damaged part"))),
            self.recording.has_more.then(|| "the rest of the file is not read".to_owned()),
            self.refusal().map(|why| format!("the rest of the recording is refused: {why}")),
        ];
        notices.into_iter().flatten().collect()
    }
}

impl Iterator for Cursor {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        loop {
            let is_open_end =
                !self.recording.finished && self.chunk + 1 == self.recording.chunk_count();
            match self.reader.as_mut()?.next() {
                None => self.enter(self.chunk + 1),
                Some(Ok(Record::Frame(frame))) if frame.at < self.latest_frame => {
                    self.damaged.insert(self.chunk);
                }
                Some(Ok(record)) => {
                    if let Record::Frame(frame) = &record {
                        self.latest_frame = frame.at;
                    }
                    return Some(record);
                }
                Some(Err(Flaw::CutShort)) if is_open_end => {}
                Some(Err(Flaw::TooLarge)) => (self.too_large, self.reader) = (true, None),
                Some(Err(Flaw::Damaged | Flaw::CutShort)) => _ = self.damaged.insert(self.chunk),
            }
        }
    }
}
