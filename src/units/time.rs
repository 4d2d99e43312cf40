//! Points in time and durations.

use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::quantity::{UnitOfMeasure, WrittenQuantity, unit, write_exactly};
use super::wording::figure;

const SECOND: u64 = 1_000_000_000;
const UNITS: [UnitOfMeasure; 6] = [
    unit("h", 3600 * SECOND),
    unit("m", 60 * SECOND),
    unit("s", SECOND),
    unit("ms", 1_000_000),
    unit("us", 1000),
    unit("ns", 1),
];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DurationError {
    #[error("`{0}` is not a duration; write it like 500ms, 2s, 5m or 1h")]
    Malformed(String),
    #[error("`{0}` is too long")]
    TooLong(String),
}

/// Nanoseconds since the clock started. Unlike the time of day, it never goes backwards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment(pub u64);

impl Moment {
    pub const START: Self = Self(0);
    pub const NEVER: Self = Self(u64::MAX);

    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    pub fn seconds(self) -> f64 {
        self.0 as f64 / 1e9
    }
}

fn whole_nanos(time: Duration) -> u64 {
    u64::try_from(time.as_nanos()).unwrap_or(u64::MAX)
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, time: Duration) -> Self {
        Self(self.0.saturating_add(whole_nanos(time)))
    }
}

impl Sub<Duration> for Moment {
    type Output = Self;

    fn sub(self, time: Duration) -> Self {
        Self(self.0.saturating_sub(whole_nanos(time)))
    }
}

/// Reads `500ms`, `2s`, `1.5 min` or `1h`. A bare number is seconds, as in `vmstat`.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    let quantity =
        WrittenQuantity::parse(text).ok_or_else(|| DurationError::Malformed(text.into()))?;
    let factor = nanos_per_unit(&quantity.unit.to_lowercase())
        .ok_or_else(|| DurationError::Malformed(text.into()))?;
    let nanos = quantity.times(factor).ok_or_else(|| DurationError::TooLong(text.into()))?;
    Ok(Duration::from_nanos(nanos))
}

fn nanos_per_unit(unit: &str) -> Option<u64> {
    match unit {
        "ns" => Some(1),
        "us" | "µs" => Some(1000),
        "ms" | "msec" => Some(1_000_000),
        "" | "s" | "sec" | "secs" | "second" | "seconds" => Some(SECOND),
        "m" | "min" | "mins" | "minute" | "minutes" => Some(60 * SECOND),
        "h" | "hr" | "hrs" | "hour" | "hours" => Some(3600 * SECOND),
        "d" | "day" | "days" => Some(86_400 * SECOND),
        "w" | "week" | "weeks" => Some(7 * 86_400 * SECOND),
        _ => None,
    }
}

/// The spelling used in load specs and flags, which reads back to the same value.
pub fn exact_duration(time: Duration) -> String {
    write_exactly(whole_nanos(time), &UNITS)
}

/// A span as people say it: `12 s`, `4 min`, `1.5 h`.
pub fn rough_duration(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds if seconds < 119.5 => format!("{seconds:.0} s"),
        seconds if seconds < 7200.0 => format!("{:.0} min", seconds / 60.0),
        seconds => format!("{} h", figure(seconds / 3600.0)),
    }
}

/// A measured time in the unit that suits it: `480 ns`, `2.9 us`, `1.3 ms`.
pub fn short_time(time: Duration) -> String {
    let (value, unit) = match time.as_secs_f64() {
        seconds if seconds < 1e-6 => (seconds * 1e9, "ns"),
        seconds if seconds < 1e-3 => (seconds * 1e6, "us"),
        seconds if seconds < 1.0 => (seconds * 1e3, "ms"),
        seconds => (seconds, "s"),
    };
    if value < 9.995 { format!("{value:.2} {unit}") } else { format!("{} {unit}", figure(value)) }
}

/// Stores a `Duration` as whole nanoseconds.
pub mod nanos {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(super::whole_nanos(*time))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        u64::deserialize(deserializer).map(Duration::from_nanos)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_people_type_them() {
        for text in ["90", "90s", "1.5 MIN", "90000ms"] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(90)), "{text}");
        }
        assert!(parse_duration("soon").is_err());
        assert!(parse_duration("999999999999h").unwrap_err().to_string().contains("too long"));
    }
}
