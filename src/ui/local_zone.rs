//! The time zone in which the screens give times of day. Exports stay in UTC.

use std::path::Path;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::sample::{NotARecordingTime, RecordingTime};

const SYSTEM_ZONE_FILE: &str = "/etc/localtime";
const ZONE_FOLDER: &str = "/usr/share/zoneinfo";

#[derive(Clone, Debug)]
pub struct LocalZone(TimeZone);

impl Default for LocalZone {
    fn default() -> Self {
        Self(TimeZone::UTC)
    }
}

impl LocalZone {
    /// The zone that `TZ` names, or else the system's. It is UTC if that cannot be read.
    ///
    /// Only the one file is read. jiff's own lookup first lists the whole database of zones, which
    /// would cost start-up time and stay in memory.
    pub fn here() -> Self {
        Self::named(&std::env::var("TZ").unwrap_or_else(|_| SYSTEM_ZONE_FILE.to_owned()))
    }

    /// Takes what `TZ` may hold: a name such as `Europe/Paris`, a path, or a POSIX rule.
    pub fn named(name: &str) -> Self {
        let name = name.trim_start_matches(':');
        read_zone_file(name).or_else(|| TimeZone::posix(name).ok()).map(Self).unwrap_or_default()
    }

    /// Reads a place in a recording. Its time is in this zone, unless it names another.
    pub fn parse(&self, text: &str) -> Result<RecordingTime, NotARecordingTime> {
        RecordingTime::parse(text, &self.0)
    }

    /// The seconds since 1970 began on this zone's clocks, which is what makes a time look round.
    pub fn local_second(&self, time: Timestamp) -> i64 {
        time.as_second() + i64::from(self.0.to_offset(time).seconds())
    }

    /// Writes a time in a `strftime` format.
    pub fn format(&self, time: Timestamp, format: &str) -> String {
        time.to_zoned_datetime(self.0.clone()).strftime(format).to_string()
    }
}

fn read_zone_file(name: &str) -> Option<TimeZone> {
    // Joining leaves an absolute path as it is.
    let path = Some(Path::new(ZONE_FOLDER).join(name)).filter(|path| path.is_file())?;
    TimeZone::tzif(name, &std::fs::read(path).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_is_followed_and_an_unknown_zone_is_named_as_utc() {
        let summer: Timestamp = "2026-07-01T10:00:00Z".parse().unwrap();
        let paris = LocalZone::named("CET-1CEST,M3.5.0,M10.5.0/3");
        assert_eq!(paris.format(summer, "%H:%M %Z"), "12:00 CEST");
        for unknown in ["", "No/Such_Zone", "/dev/zero"] {
            assert_eq!(LocalZone::named(unknown).format(summer, "%H:%M %Z"), "10:00 UTC");
        }
    }
}
