//! How much a folder of recordings keeps.

use std::str::FromStr;
use std::time::Duration;

use super::age::{FolderTime, age};
use crate::units::{Bytes, parse_duration};

/// Whole files are deleted, so each holds only this small part of what is kept.
const FILES_IN_A_BOUND: u32 = 16;
/// One outage or one step of the clock ages the files by no more than this part of the bound.
const GAPS_IN_A_BOUND: u32 = 4;
const LONGEST_FILE: Duration = Duration::from_hours(1);
const LARGEST_FILE: Bytes = Bytes::mib(64);
const LEAST_TIME: Duration = Duration::from_secs(1);
const LEAST_SIZE: Bytes = Bytes::kib(64);

/// One value of `--keep`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeepBound {
    Time(Duration),
    Size(Bytes),
}

#[derive(Debug, thiserror::Error)]
pub enum KeepBoundError {
    #[error("write a time or a size with its unit, as in 7d, 12h or 10GiB")]
    Malformed,
    #[error("`m` could mean minutes, months or megabytes; write 30min, 180d or 500MB")]
    Ambiguous,
    #[error("keep at least 1s or {LEAST_SIZE}")]
    TooSmall,
}

impl FromStr for KeepBound {
    type Err = KeepBoundError;

    fn from_str(text: &str) -> Result<Self, KeepBoundError> {
        let text = text.trim();
        if !text.ends_with(char::is_alphabetic) {
            return Err(KeepBoundError::Malformed);
        }
        // A wrong guess here would delete what the user meant to keep.
        if text.trim_start_matches(|letter: char| !letter.is_alphabetic()).eq_ignore_ascii_case("m")
        {
            return Err(KeepBoundError::Ambiguous);
        }
        match parse_duration(text).map(Self::Time).ok().or(text.parse().ok().map(Self::Size)) {
            None => Err(KeepBoundError::Malformed),
            Some(Self::Time(time)) if time < LEAST_TIME => Err(KeepBoundError::TooSmall),
            Some(Self::Size(size)) if size < LEAST_SIZE => Err(KeepBoundError::TooSmall),
            Some(bound) => Ok(bound),
        }
    }
}

/// The default keeps everything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    time: Option<Duration>,
    size: Option<Bytes>,
}

impl Retention {
    /// The last bound of each kind counts.
    pub fn of(bounds: &[KeepBound]) -> Self {
        bounds.iter().fold(Self::default(), |retention, bound| match *bound {
            KeepBound::Time(time) => Self { time: Some(time), ..retention },
            KeepBound::Size(size) => Self { size: Some(size), ..retention },
        })
    }

    fn largest_file(self) -> Bytes {
        let part = self.size.map(|size| Bytes(size.0 / u64::from(FILES_IN_A_BOUND)));
        part.unwrap_or(LARGEST_FILE).min(LARGEST_FILE)
    }

    fn longest_file(self) -> Duration {
        let part = self.time.map(|time| time / FILES_IN_A_BOUND);
        part.unwrap_or(LONGEST_FILE).clamp(LEAST_TIME, LONGEST_FILE)
    }

    pub(super) fn fills_a_file(self, span: Duration, size: Bytes) -> bool {
        span >= self.longest_file() || size >= self.largest_file()
    }

    /// `times` are those that [`age`] takes.
    pub(super) fn is_too_old(self, times: &[FolderTime]) -> bool {
        self.time.is_some_and(|bound| age(times, bound / GAPS_IN_A_BOUND) >= bound)
    }

    pub(super) fn is_too_large(self, total: Bytes) -> bool {
        self.size.is_some_and(|size| total > size)
    }
}
