//! Makes a record that is too large fit, by leaving out the detail that matters least.
//!
//! No process is ever taken off a list, since a replay would take that for an exit and its memory
//! for a leak.

use std::cmp::Reverse;
use std::io::{self, ErrorKind, Write};
use std::sync::Arc;

use super::limits::LONGEST_RECORD;
use super::line;
use super::writer::Writer;
use crate::sample::{Frame, GpuFrame, Identity, Missing, Omission, Record, Text};
use crate::units::Bytes;

/// So many of each GPU's processes, those with the most memory, always keep their whole identity.
const LARGEST_PROCESSES: usize = 16;
/// A frame's processes are recorded in full up to about this much text.
const USUAL_TEXT: Bytes = Bytes::mib(2);
/// The rest of the longest record is left for the readings.
const MOST_TEXT: Bytes = Bytes(LONGEST_RECORD.0 / 8 * 7);
/// A process takes at most this many bytes of JSON besides its names.
const TEXT_OF_A_PROCESS: usize = 220;
const SHORT_COMMAND_CHARS: usize = 60;

/// A [`Writer`] that no record is too large for.
pub struct FittingWriter<W: Write> {
    writer: Writer<W>,
    /// A record was skipped, which the next frame has to say.
    has_skipped: bool,
}

impl<W: Write> FittingWriter<W> {
    pub fn new(out: W) -> io::Result<Self> {
        Writer::new(out).map(Self::around)
    }

    pub fn around(writer: Writer<W>) -> Self {
        Self { writer, has_skipped: false }
    }

    pub fn output(&mut self) -> &mut W {
        self.writer.output()
    }

    /// Returns what had to be left out, if anything.
    pub fn write(&mut self, record: &Record) -> io::Result<Option<Omission>> {
        let mut record = record.clone();
        let mut omission = None;
        if let Record::Frame(frame) = &mut record {
            omission = shed_process_detail(frame);
            let skipped = std::mem::take(&mut self.has_skipped).then_some(Omission::OtherRecords);
            note_omissions(frame, omission.into_iter().chain(skipped));
        }
        match self.writer.write(&record) {
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                self.has_skipped = true;
                Ok(Some(Omission::OtherRecords))
            }
            written => written.map(|()| omission),
        }
    }

    pub fn finish(self) -> io::Result<W> {
        self.writer.finish()
    }
}

/// A record as one line, for a stream other than a file. There is none if it cannot be made to fit.
pub fn fitting_line(record: &Record) -> Option<Vec<u8>> {
    let mut record = record.clone();
    if let Record::Frame(frame) = &mut record {
        let omission = shed_process_detail(frame);
        note_omissions(frame, omission);
    }
    line::encode(&record).ok()
}

/// The frame is copied only if there is something to note.
pub fn note_omissions(frame: &mut Arc<Frame>, omissions: impl IntoIterator<Item = Omission>) {
    for omission in omissions {
        if !frame.omitted.contains(&omission) {
            Arc::make_mut(frame).omitted.push(omission);
        }
    }
}

fn shed_process_detail(frame: &mut Arc<Frame>) -> Option<Omission> {
    if text_of_processes(frame) <= USUAL_TEXT {
        return None;
    }
    let frame = Arc::make_mut(frame);
    frame.gpus.iter_mut().for_each(|gpu| edit_small_processes(gpu, with_short_command));
    if text_of_processes(frame) > MOST_TEXT {
        frame.gpus.iter_mut().for_each(|gpu| edit_small_processes(gpu, without_names));
    }
    let mut omission = Omission::Commands;
    while text_of_processes(frame) > MOST_TEXT {
        let longest = frame.gpus.iter_mut().max_by_key(|gpu| text_of_processes_on(gpu))?;
        longest.processes = Err(Missing::Gap);
        longest.holders.clear();
        omission = Omission::ProcessLists;
    }
    Some(omission)
}

fn text_of_processes(frame: &Frame) -> Bytes {
    Bytes(frame.gpus.iter().map(text_of_processes_on).sum::<usize>() as u64)
}

/// This is an upper bound, since JSON spells some characters with two.
fn text_of_processes_on(gpu: &GpuFrame) -> usize {
    let listed = gpu.listed_processes().iter().filter_map(|process| process.identity.as_ref());
    let identities = listed.chain(gpu.holders.iter().map(|holder| &holder.identity));
    let names = identities.flat_map(|known| [&known.user, &known.command, &known.job]).flatten();
    let count = gpu.listed_processes().len() + gpu.holders.len();
    count * TEXT_OF_A_PROCESS + 2 * names.map(|name| name.len()).sum::<usize>()
}

fn edit_small_processes(gpu: &mut GpuFrame, edit: fn(&Identity) -> Identity) {
    let mut listed: Vec<_> = gpu.processes.iter_mut().flatten().collect();
    listed.sort_by_key(|process| Reverse(process.used.ok()));
    let small = listed.into_iter().skip(LARGEST_PROCESSES);
    let small = small.filter_map(|process| process.identity.as_mut());
    let holders = gpu.holders.iter_mut().skip(LARGEST_PROCESSES);
    for identity in small.chain(holders.map(|holder| &mut holder.identity)) {
        *identity = Arc::new(edit(identity));
    }
}

fn with_short_command(identity: &Identity) -> Identity {
    Identity { command: identity.command.as_ref().map(shortened), ..identity.clone() }
}

fn shortened(command: &Text) -> Text {
    match command.char_indices().nth(SHORT_COMMAND_CHARS) {
        Some((end, _)) => format!("{}...", &command[..end]).into(),
        None => command.clone(),
    }
}

/// The start time stays, so that it is still known for the same process.
fn without_names(identity: &Identity) -> Identity {
    Identity { user: None, command: None, job: None, ..*identity }
}
