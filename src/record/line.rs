//! One record as one line of JSON.
//!
//! zstd checks a frame only at its end, which a damaged or unfinished chunk never reaches. So each
//! line carries its own checksum, and those before the damage can still be trusted.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use super::{VERSION, limits};
use crate::sample::Record;

const FORMAT: &str = "gpulinktop-recording";
const CHECK_KEY: &[u8] = b",\"check\":\"";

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
        return Err(io::Error::other(format!("a record is over {}", limits::LONGEST_RECORD)));
    }
    Ok(line)
}

/// `None` for a damaged line. One with no checksum, as another tool may write, is taken as it is.
pub fn decode(line: &mut Vec<u8>) -> Option<Record> {
    line.truncate(line.trim_ascii_end().len());
    let start = line.len().saturating_sub(CHECK_KEY.len() + ending(b"").len());
    if let Some(found) = line[start..].strip_prefix(CHECK_KEY) {
        if found != ending(&line[..start]).as_bytes() {
            return None;
        }
        line.truncate(start);
        line.push(b'}');
    }
    // Checking the whole line as UTF-8 once is faster than checking each string in it.
    serde_json::from_str(str::from_utf8(line).ok()?).ok().filter(limits::is_possible)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::Frame;
    use crate::units::Moment;

    #[test]
    fn a_changed_digit_is_caught_unless_the_check_is_removed() {
        let frame = |at| Record::Frame(Frame { at: Moment(at), ..Frame::default() }.into());
        let mut line = encode(&frame(123_456)).unwrap();
        let changed = String::from_utf8(line.clone()).unwrap().replace("123456", "123457");
        assert_eq!(decode(&mut line), Some(frame(123_456)));
        assert_eq!(decode(&mut changed.into_bytes()), None);
        assert_eq!(decode(&mut serde_json::to_vec(&frame(7)).unwrap()), Some(frame(7)));
    }
}
