//! Reads what a host sends. It is outside input, so its size and its rate are both bounded here.

use std::time::Duration;

use zstd::stream::raw::{DParameter, Decoder, Operation};

use super::protocol::{
    AgentMessage, GREETING_START, Greeting, MESSAGE_START, MessageLine, PROTOCOL, WINDOW_LOG,
};
use crate::record::{Decoded, LONGEST_RECORD, LineDecoder, Trust};
use crate::sample::Record;
use crate::units::{Bytes, Moment, Rate};

/// Start-up files may print this much before the agent greets.
const LONGEST_PREAMBLE: Bytes = Bytes::mib(1);
/// A frame of eight GPUs is about 50 kB of text, so this allows the shortest interval on any machine
/// but one with thousands of processes.
const HIGHEST_RATE: Rate = Rate(8e6);
/// The recent past comes all at once when a host is opened.
const LARGEST_BURST: Bytes = Bytes::mib(64);
/// Each line costs work however short it is, so it counts as at least this long.
const LEAST_COST_OF_A_LINE: Bytes = Bytes::kib(2);
const PIECE_LENGTH: usize = 16 * 1024;
/// The buffer of a longer line is given back once the line has been read.
const USUAL_LINE_LENGTH: usize = 256 * 1024;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StreamError {
    #[error("more than {LONGEST_PREAMBLE} was printed before gpulinktop said anything")]
    NoGreeting,
    #[error("gpulinktop {} there speaks protocol {}, and this one {PROTOCOL}", .0.version, .0.protocol)]
    OtherProtocol(Greeting),
    #[error("its stream is damaged")]
    Damaged,
    #[error("it sent a record of more than {LONGEST_RECORD}")]
    TooLong,
    #[error("it sent more than {} of text", HIGHEST_RATE.exact())]
    TooFast,
}

#[derive(Debug, PartialEq)]
pub enum Received {
    Greeting(Greeting),
    Message(AgentMessage),
    Record(Record),
}

/// Lets through a mean rate, and bursts above it.
#[derive(Default)]
struct RateLimit {
    /// By this time, all that has come would have come at the highest rate.
    caught_up: Moment,
}

impl RateLimit {
    fn spend(&mut self, size: Bytes, now: Moment) -> Result<(), StreamError> {
        self.caught_up = self.caught_up.max(now) + HIGHEST_RATE.time_for(size);
        let longest_lead: Duration = HIGHEST_RATE.time_for(LARGEST_BURST);
        if self.caught_up.since(now) > longest_lead { Err(StreamError::TooFast) } else { Ok(()) }
    }
}

/// After an error, nothing more should be fed to it.
#[derive(Default)]
pub struct StreamDecoder {
    /// There is none until the greeting has come.
    decompressor: Option<Decoder<'static>>,
    /// This is the unfinished line or, before the greeting, all that has come.
    pending: Vec<u8>,
    /// The greeting does not start before this place in `pending`.
    searched: usize,
    lines: LineDecoder,
    limit: RateLimit,
}

impl StreamDecoder {
    /// Takes any piece of the stream, and hands on all that it completes.
    pub fn feed(
        &mut self,
        bytes: &[u8],
        now: Moment,
        receive: &mut dyn FnMut(Received),
    ) -> Result<(), StreamError> {
        self.limit.spend(Bytes(bytes.len() as u64), now)?;
        if self.decompressor.is_some() {
            return self.decompress(bytes, now, receive);
        }
        self.pending.extend_from_slice(bytes);
        let Some(greeting) = self.take_greeting()? else { return Ok(()) };
        if greeting.protocol != PROTOCOL {
            return Err(StreamError::OtherProtocol(greeting));
        }
        receive(Received::Greeting(greeting));
        self.decompressor = Some(decompressor().ok_or(StreamError::Damaged)?);
        let rest = std::mem::take(&mut self.pending);
        self.decompress(&rest, now, receive)
    }

    /// Leaves in `pending` only what follows the greeting, if that is whole.
    fn take_greeting(&mut self) -> Result<Option<Greeting>, StreamError> {
        if self.pending.len() > LONGEST_PREAMBLE.as_usize() {
            return Err(StreamError::NoGreeting);
        }
        let unsearched = &self.pending[self.searched..];
        let Some(found) = memchr::memmem::find(unsearched, GREETING_START.as_bytes()) else {
            self.searched = self.pending.len().saturating_sub(GREETING_START.len());
            return Ok(None);
        };
        let start = self.searched + found + GREETING_START.len();
        let Some(length) = memchr::memchr(b'\n', &self.pending[start..]) else { return Ok(None) };
        let greeting = read_greeting(&self.pending[start..start + length]);
        self.pending.drain(..=start + length);
        greeting.map(Some).ok_or(StreamError::Damaged)
    }

    fn decompress(
        &mut self,
        mut bytes: &[u8],
        now: Moment,
        receive: &mut dyn FnMut(Received),
    ) -> Result<(), StreamError> {
        let mut text = [0; PIECE_LENGTH];
        while let Some(decompressor) = &mut self.decompressor {
            let step =
                decompressor.run_on_buffers(bytes, &mut text).or(Err(StreamError::Damaged))?;
            if step.bytes_read == 0 && step.bytes_written == 0 {
                break;
            }
            bytes = &bytes[step.bytes_read..];
            self.limit.spend(Bytes(step.bytes_written as u64), now)?;
            self.take_text(&text[..step.bytes_written], now, receive)?;
        }
        Ok(())
    }

    fn take_text(
        &mut self,
        mut text: &[u8],
        now: Moment,
        receive: &mut dyn FnMut(Received),
    ) -> Result<(), StreamError> {
        while let Some(end) = memchr::memchr(b'\n', text) {
            self.pending.extend_from_slice(&text[..end]);
            text = &text[end + 1..];
            self.limit.spend(LEAST_COST_OF_A_LINE, now)?;
            self.decode_line()?.into_iter().for_each(&mut *receive);
            self.pending.clear();
            self.pending.shrink_to(USUAL_LINE_LENGTH);
        }
        self.pending.extend_from_slice(text);
        if self.pending.len() > LONGEST_RECORD.as_usize() {
            Err(StreamError::TooLong)
        } else {
            Ok(())
        }
    }

    fn decode_line(&mut self) -> Result<Option<Received>, StreamError> {
        if self.pending.starts_with(MESSAGE_START.as_bytes()) {
            let line = serde_json::from_slice::<MessageLine>(&self.pending).ok();
            let message = line.map(|line| line.agent).filter(is_possible);
            return Ok(Some(Received::Message(message.ok_or(StreamError::Damaged)?)));
        }
        match self.lines.decode(&mut self.pending, Trust::OnlyIfChecked) {
            Some(Decoded::Record(record)) => Ok(Some(Received::Record(record))),
            Some(Decoded::Nothing) => Ok(None),
            None => Err(StreamError::Damaged),
        }
    }
}

fn decompressor() -> Option<Decoder<'static>> {
    let mut decoder = Decoder::new().ok()?;
    decoder.set_parameter(DParameter::WindowLogMax(WINDOW_LOG)).ok()?;
    Some(decoder)
}

fn read_greeting(line: &[u8]) -> Option<Greeting> {
    let (protocol, version) = str::from_utf8(line).ok()?.split_once(' ')?;
    Some(Greeting { protocol: protocol.parse().ok()?, version: version.into() })
}

fn is_possible(message: &AgentMessage) -> bool {
    match message {
        AgentMessage::Brief(brief) => brief.is_possible(),
        _ => true,
    }
}
