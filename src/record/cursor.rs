//! A place in a recording, and the flaws met on the way.

use std::collections::BTreeSet;
use std::io::Read;
use std::sync::Arc;

use super::error::ReadError;
use super::line::{Decoded, LineDecoder};
use super::reader::{Flaw, RecordReader};
use super::recording::Recording;
use crate::sample::{Machine, Record};
use crate::units::{Moment, counted};

/// Yields every sound record from its place on. Frames never go back in time.
pub struct Cursor {
    /// A pipe has none. It is read once, as one chunk.
    recording: Option<Arc<Recording>>,
    chunk: usize,
    reader: Option<RecordReader>,
    decoder: LineDecoder,
    latest_frame: Moment,
    latest_machine: Option<Arc<Machine>>,
    /// The time of the latest frame that was made up to end a gap.
    gap_end: Option<Moment>,
    damaged_chunks: BTreeSet<usize>,
    is_truncated: bool,
    expands_too_far: bool,
}

impl Cursor {
    pub fn new(recording: impl Into<Arc<Recording>>) -> Self {
        let recording = recording.into();
        let is_truncated = !recording.is_finished();
        let mut cursor = Self { is_truncated, recording: Some(recording), ..Self::reading(None) };
        cursor.enter(0);
        cursor
    }

    /// Waits for the first line of the stream.
    pub fn over_stream(input: impl Read + Send + 'static) -> Result<Self, ReadError> {
        Ok(Self::reading(Some(RecordReader::of_recording(input)?)))
    }

    fn reading(reader: Option<RecordReader>) -> Self {
        Self {
            recording: None,
            chunk: 0,
            reader,
            decoder: LineDecoder::default(),
            latest_frame: Moment::START,
            latest_machine: None,
            gap_end: None,
            damaged_chunks: BTreeSet::new(),
            is_truncated: false,
            expands_too_far: false,
        }
    }

    pub fn recording(&self) -> Option<&Arc<Recording>> {
        self.recording.as_ref()
    }

    /// Whether this is the frame without readings that ends a gap between two files.
    pub fn ends_gap(&self, record: &Record) -> bool {
        matches!(record, Record::Frame(frame) if Some(frame.at) == self.gap_end)
    }

    pub fn go_to(&mut self, chunk: usize) {
        self.enter(chunk);
        self.latest_frame = Moment::START;
    }

    fn enter(&mut self, chunk: usize) {
        (self.chunk, self.reader) = (chunk, None);
        let Some(recording) = &self.recording else { return };
        while self.reader.is_none() && self.chunk < recording.chunk_count() {
            self.reader = recording.read(self.chunk);
            self.chunk += usize::from(self.reader.is_none());
        }
    }

    /// Goes on to the next chunk that can be read, and gives the frame that ends any gap before it.
    fn enter_next(&mut self) -> Option<Record> {
        let next = self.chunk + 1;
        self.enter(next);
        let recording = self.recording.as_ref().filter(|_| self.reader.is_some())?;
        let has_gap = self.chunk > next || recording.follows_gap(next);
        let machine = self.latest_machine.as_ref().filter(|_| has_gap)?;
        let frame = recording.frame_ending_gap(self.chunk, machine);
        self.gap_end = frame.at();
        self.is_in_order(&frame).then_some(frame)
    }

    /// Why reading was given up, if it was.
    pub fn refusal(&self) -> Option<ReadError> {
        self.expands_too_far.then_some(ReadError::ExpandsTooFar)
    }

    /// This rises whenever [`Self::notices`] changes.
    pub fn flaw_count(&self) -> usize {
        let flags = usize::from(self.is_truncated) + usize::from(self.expands_too_far);
        self.damaged_chunks.len() + self.decoder.oddity_count() + flags
    }

    /// What is wrong with the recording. Damage is counted as it is met.
    pub fn notices(&self) -> Vec<String> {
        let lacks_start = self.recording().is_some_and(|all| all.lacks_start());
        let damaged = self.damaged_chunks.len() + usize::from(lacks_start);
        let mut notices = self.recording().map(|all| all.notices.clone()).unwrap_or_default();
        if self.is_truncated {
            notices.push(
                "the recording is truncated or still being written; it plays up to its last whole \
                 record"
                    .to_owned(),
            );
        }
        if damaged > 0 && self.recording.is_some() {
            notices.push(format!("skipped {} of the recording", counted(damaged, "damaged part")));
        } else if damaged > 0 {
            notices
                .push("the stream is damaged; from a file, more of it may be readable".to_owned());
        }
        if self.recording().is_some_and(|all| all.has_unread_rest()) {
            notices.push("the rest of the file is not read".to_owned());
        }
        notices.extend(
            self.refusal().map(|why| format!("the rest of the recording is refused: {why}")),
        );
        notices.extend(self.decoder.notices());
        notices
    }

    fn note_flaw(&mut self, flaw: Flaw) {
        match flaw {
            Flaw::CutShort if self.recording().is_none_or(|file| file.may_end_in(self.chunk)) => {
                self.is_truncated = true;
            }
            Flaw::ExpandsTooFar => (self.expands_too_far, self.reader) = (true, None),
            Flaw::Damaged | Flaw::CutShort | Flaw::WindowTooLarge => {
                _ = self.damaged_chunks.insert(self.chunk);
            }
        }
    }

    fn is_in_order(&mut self, record: &Record) -> bool {
        let Record::Frame(frame) = record else { return true };
        let is_in_order = frame.at >= self.latest_frame;
        self.latest_frame = self.latest_frame.max(frame.at);
        is_in_order
    }
}

impl Iterator for Cursor {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        loop {
            match self.reader.as_mut()?.next(&mut self.decoder) {
                None => {
                    if let Some(frame) = self.enter_next() {
                        return Some(frame);
                    }
                }
                Some(Ok(Decoded::Nothing | Decoded::Record(Record::Digest(_)))) => {}
                Some(Ok(Decoded::Record(Record::Machine(machine)))) => {
                    self.latest_machine = Some(Arc::clone(&machine));
                    return Some(Record::Machine(machine));
                }
                Some(Ok(Decoded::Record(record))) if self.is_in_order(&record) => {
                    return Some(record);
                }
                Some(Ok(Decoded::Record(_))) => self.note_flaw(Flaw::Damaged),
                Some(Err(flaw)) => self.note_flaw(flaw),
            }
        }
    }
}
