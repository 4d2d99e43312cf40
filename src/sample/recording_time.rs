//! A place in a recording, as a person writes it.

use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, civil};

use crate::units::parse_duration;

/// A time that is written to the minute may lie this long before a recording that starts within it.
const ROUNDING: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Debug, PartialEq)]
pub enum RecordingTime {
    /// This is counted from the first frame.
    Offset(Duration),
    Wall(WallTime),
}

#[derive(Clone, Debug, PartialEq)]
pub enum WallTime {
    Exact(Timestamp),
    /// The day is left to the recording.
    OfDay(civil::Time, TimeZone),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "write a time into the recording, as in 90s or 5m, or a time such as 03:00, \
     2026-12-25 03:00 or 2026-12-25T03:00:00Z"
)]
pub struct NotARecordingTime;

impl RecordingTime {
    /// A time is in the `local` zone, unless it ends in `Z` or `UTC`, or has a date and an offset.
    pub fn parse(text: &str, local: &TimeZone) -> Result<Self, NotARecordingTime> {
        if let Ok(offset) = parse_duration(text)
            && !may_be_meant_as_time_of_day(text.trim())
        {
            return Ok(Self::Offset(offset));
        }
        WallTime::parse(&text.trim().to_uppercase(), local).map(Self::Wall).ok_or(NotARecordingTime)
    }
}

/// A bare number is seconds, but whoever writes `0300` or `3.30` is thinking of a clock.
fn may_be_meant_as_time_of_day(text: &str) -> bool {
    let is_bare = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let has_minutes = text.split_once('.').is_some_and(|(_, minutes)| minutes.len() == 2);
    is_bare && (has_minutes || (text.len() == 4 && civil::Time::strptime("%H%M", text).is_ok()))
}

impl WallTime {
    fn parse(text: &str, local: &TimeZone) -> Option<Self> {
        // `date` and git put a space before the offset.
        if let Ok(exact) = text.replace(" +", "+").replace(" -", "-").parse() {
            return Some(Self::Exact(exact));
        }
        let (text, zone) = match text.strip_suffix("UTC").or(text.strip_suffix('Z')) {
            Some(rest) => (rest.trim_end(), TimeZone::UTC),
            None => (text, local.clone()),
        };
        if let Ok(date_and_time) = text.parse::<civil::DateTime>() {
            return zone.to_timestamp(date_and_time).ok().map(Self::Exact);
        }
        let mut formats = ["%H:%M", "%H:%M:%S%.f", "%I:%M %p", "%I %p"].into_iter();
        let time = formats.find_map(|format| civil::Time::strptime(format, text).ok())?;
        Some(Self::OfDay(time, zone))
    }

    /// Whether it lies before a recording that runs from `start` to `end`, by more than rounding.
    pub fn is_before(&self, start: Timestamp, end: Option<Timestamp>) -> bool {
        start.duration_since(self.within(start, end)) >= ROUNDING
    }

    /// A time of day means its last occurrence between `start` and `end`. If it has none there, it
    /// means the nearest, and if there is no end, the first.
    pub fn within(&self, start: Timestamp, end: Option<Timestamp>) -> Timestamp {
        let (time, zone) = match self {
            Self::Exact(exact) => return *exact,
            Self::OfDay(time, zone) => (*time, zone),
        };
        let day = zone.to_datetime(end.unwrap_or(start)).date();
        let days = [day.tomorrow().ok(), Some(day), day.yesterday().ok()].into_iter().flatten();
        let latest_first = days.filter_map(|day| zone.to_timestamp(day.to_datetime(time)).ok());
        let chosen = match end {
            Some(end) => latest_first.min_by_key(|time| distance_outside(*time, start, end)),
            None => latest_first.filter(|time| start.duration_since(*time) < ROUNDING).min(),
        };
        chosen.unwrap_or(start)
    }
}

fn distance_outside(time: Timestamp, start: Timestamp, end: Timestamp) -> SignedDuration {
    start.duration_since(time).max(time.duration_since(end)).max(SignedDuration::ZERO)
}
