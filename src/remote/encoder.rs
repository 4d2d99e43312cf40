//! Writes what an agent sends.

use std::io::{self, Write};

use zstd::stream::write::Encoder;

use super::protocol::{
    AgentMessage, GREETING_START, MessageLine, PROGRAM_VERSION, PROTOCOL, WINDOW_LOG,
};
use crate::record::{Header, fitting_line};
use crate::sample::Record;
use crate::units::narrow;

const LEVEL: i32 = 1;
/// zstd passes over a frame that starts with this, so an agent's output is also a recording.
const SKIPPABLE_FRAME: u32 = 0x184D_2A5A;

pub struct StreamEncoder<W: Write>(Encoder<'static, W>);

impl<W: Write> StreamEncoder<W> {
    pub fn greet(mut out: W) -> io::Result<Self> {
        let greeting = format!("{GREETING_START}{PROTOCOL} {PROGRAM_VERSION}\n");
        let length = narrow::<u32>(greeting.len());
        let frame = [&SKIPPABLE_FRAME.to_le_bytes(), &length.to_le_bytes(), greeting.as_bytes()];
        out.write_all(&frame.concat())?;
        out.flush()?;
        let mut encoder = Encoder::new(out, LEVEL)?;
        encoder.window_log(WINDOW_LOG)?;
        Ok(Self(encoder))
    }

    /// Only a reader of recordings needs this line.
    pub fn write_recording_header(&mut self) -> io::Result<()> {
        self.0.write_all(&Header::line()?)
    }

    pub fn write_record(&mut self, record: &Record) -> io::Result<()> {
        fitting_line(record).map_or(Ok(()), |line| self.0.write_all(&line))
    }

    pub fn write_message(&mut self, agent: AgentMessage) -> io::Result<()> {
        let mut line = serde_json::to_vec(&MessageLine { agent })?;
        line.push(b'\n');
        self.0.write_all(&line)
    }

    /// Nothing reaches the other end before this.
    pub fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.0.do_finish()?;
        self.0.get_mut().flush()
    }
}
