//! One record as one line of JSON.
//!
//! zstd checks a frame only at its end, which a damaged or unfinished chunk never reaches. So each
//! line carries its own checksum, and those before the damage can still be trusted.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::limits::{self, VERSION};
use super::repair::Repairs;
use crate::sample::{Record, Text};

const FORMAT: &str = "gpulinktop-recording";
const CHECK_KEY: &[u8] = b",\"check\":\"";
const RECORD_KINDS: [&str; 7] =
    ["machine", "frame", "event", "result", "conclusion", "trace", "digest"];
/// A notice names no more than this many kinds of record.
const MOST_NAMED: usize = 5;

/// The first line of a recording.
#[derive(Serialize, Deserialize)]
pub struct Header {
    format: String,
    pub version: u64,
}

impl Header {
    pub fn line() -> io::Result<Vec<u8>> {
        let mut line =
            serde_json::to_vec(&Self { format: FORMAT.to_owned(), version: VERSION.into() })?;
        line.push(b'\n');
        Ok(line)
    }

    pub fn read(line: &[u8]) -> Option<Self> {
        serde_json::from_slice::<Self>(line).ok().filter(|header| header.format == FORMAT)
    }
}

/// The end of a line: the checksum of what comes before its key, and the closing brace.
fn ending(checked: &[u8]) -> String {
    format!("{:08x}\"}}", crc32fast::hash(checked))
}

pub fn encode(record: &Record) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(record)?;
    line.pop();
    let ending = ending(&line);
    line.extend(CHECK_KEY);
    writeln!(line, "{ending}")?;
    if line.len() > limits::LONGEST_RECORD.as_usize() {
        let complaint = format!("a record is over {}", limits::LONGEST_RECORD);
        return Err(io::Error::new(io::ErrorKind::InvalidData, complaint));
    }
    Ok(line)
}

/// What a line whose checksum does not match is taken for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// It is damage.
    OnlyIfChecked,
    /// It is the work of a program such as jq, which respells numbers and strings.
    EvenIfChanged,
}

#[derive(Debug, PartialEq)]
pub enum Decoded {
    Record(Record),
    /// The line is sound, but is blank or means nothing to this version.
    Nothing,
}

/// Decodes lines, and remembers whatever in them was not understood.
#[derive(Default)]
pub struct LineDecoder {
    repairs: Repairs,
    unknown_records: BTreeSet<Text>,
    has_changed_lines: bool,
}

impl LineDecoder {
    /// Gives `None` for a damaged line. One with no checksum is taken as it is.
    pub fn decode(&mut self, line: &mut Vec<u8>, trust: Trust) -> Option<Decoded> {
        line.truncate(line.trim_ascii_end().len());
        if line.is_empty() {
            return Some(Decoded::Nothing);
        }
        let is_changed = take_checksum(line) == Some(false);
        if is_changed && trust == Trust::OnlyIfChecked {
            return None;
        }
        // Checking the whole line as UTF-8 once is faster than checking each string in it.
        let text = str::from_utf8(line).ok()?;
        let decoded = match serde_json::from_str(text) {
            Ok(record) => Decoded::Record(record),
            Err(_) => self.decode_unfamiliar(serde_json::from_str(text).ok()?)?,
        };
        self.has_changed_lines |= is_changed;
        match &decoded {
            Decoded::Record(record) if !limits::is_possible(record) => None,
            _ => Some(decoded),
        }
    }

    fn decode_unfamiliar(&mut self, mut fields: Map<String, Value>) -> Option<Decoded> {
        fields.shift_remove("check");
        let kind = fields.keys().next().filter(|_| fields.len() == 1)?.clone();
        if RECORD_KINDS.contains(&kind.as_str()) {
            let record = self.repairs.decode(Value::Object(fields)).ok()?;
            return Some(record.map_or(Decoded::Nothing, Decoded::Record));
        }
        if self.unknown_records.len() < MOST_NAMED {
            self.unknown_records.insert(kind.chars().take(40).collect::<String>().into());
        }
        Some(Decoded::Nothing)
    }

    /// This rises whenever [`Self::notices`] changes.
    pub fn oddity_count(&self) -> usize {
        self.unknown_records.len() + self.repairs.count() + usize::from(self.has_changed_lines)
    }

    pub fn notices(&self) -> Vec<String> {
        let mut notices = Vec::new();
        if !self.unknown_records.is_empty() {
            let kinds = quoted(&self.unknown_records);
            notices.push(format!(
                "skipped records of a kind that this gpulinktop does not know: {kinds}"
            ));
        }
        let words: BTreeSet<Text> = self.repairs.unknown_words().take(MOST_NAMED).collect();
        if !words.is_empty() {
            let words = quoted(&words);
            notices.push(format!("left out values that this gpulinktop does not know: {words}"));
        }
        if self.has_changed_lines {
            notices.push(
                "another program has rewritten some records, so their checksums prove nothing"
                    .to_owned(),
            );
        }
        notices
    }
}

fn quoted(words: &BTreeSet<Text>) -> String {
    words.iter().map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", ")
}

/// Takes the checksum off the end of a line, and says whether it matched if there was one.
fn take_checksum(line: &mut Vec<u8>) -> Option<bool> {
    let start = line.len().saturating_sub(CHECK_KEY.len() + ending(b"").len());
    let matches = line[start..].strip_prefix(CHECK_KEY)? == ending(&line[..start]).as_bytes();
    line.truncate(start);
    line.push(b'}');
    Some(matches)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::Frame;
    use crate::units::Moment;

    fn frame(at: u64) -> Record {
        Record::Frame(Frame { at: Moment(at), ..Frame::default() }.into())
    }

    fn decoded(line: &[u8], trust: Trust) -> Option<Decoded> {
        LineDecoder::default().decode(&mut line.to_vec(), trust)
    }

    #[test]
    fn a_changed_digit_is_caught_unless_the_check_is_removed_or_another_program_wrote_the_file() {
        let line = encode(&frame(123_456)).unwrap();
        let changed = String::from_utf8(line.clone()).unwrap().replace("123456", "123457");
        assert_eq!(decoded(&line, Trust::OnlyIfChecked), Some(Decoded::Record(frame(123_456))));
        assert_eq!(decoded(changed.as_bytes(), Trust::OnlyIfChecked), None);
        assert_eq!(
            decoded(changed.as_bytes(), Trust::EvenIfChanged),
            Some(Decoded::Record(frame(123_457)))
        );
        let unchecked = serde_json::to_vec(&frame(7)).unwrap();
        assert_eq!(decoded(&unchecked, Trust::OnlyIfChecked), Some(Decoded::Record(frame(7))));
    }
}
