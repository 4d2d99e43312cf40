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
        if let Ok(offset) = parse_duration(text) {
            return Ok(Self::Offset(offset));
        }
        WallTime::parse(&text.trim().to_uppercase(), local).map(Self::Wall).ok_or(NotARecordingTime)
    }
}

impl WallTime {
    fn parse(text: &str, local: &TimeZone) -> Option<Self> {
        if let Ok(exact) = text.parse() {
            return Some(Self::Exact(exact));
        }
        let (text, zone) = match text.strip_suffix("UTC").or(text.strip_suffix('Z')) {
            Some(rest) => (rest.trim_end(), TimeZone::UTC),
            None => (text, local.clone()),
        };
        if let Ok(date_and_time) = text.parse::<civil::DateTime>() {
            return zone.to_timestamp(date_and_time).ok().map(Self::Exact);
        }
        let mut formats = ["%H:%M", "%H:%M:%S%.f"].into_iter();
        let time = formats.find_map(|format| civil::Time::strptime(format, text).ok())?;
        Some(Self::OfDay(time, zone))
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
