//! How old a file of a folder is.
//!
//! Age goes by the calendar. But a recorder cannot tell a long outage from a clock that is far
//! ahead, and after an outage the last files are the ones that someone will want. So the longest
//! stretch that was not recorded counts only up to a limit.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

/// A moment, on both of a folder's clocks.
#[derive(Clone, Copy)]
pub struct FolderTime {
    /// How long recorders had run on the folder. This never steps.
    pub recorded: Duration,
    pub calendar: Timestamp,
}

impl FolderTime {
    /// This is negative if the clock was set back meanwhile.
    fn unrecorded_until(self, later: Self) -> SignedDuration {
        let recorded = SignedDuration::try_from(later.recorded.saturating_sub(self.recorded));
        let passed = later.calendar.duration_since(self.calendar);
        passed.saturating_sub(recorded.unwrap_or(SignedDuration::MAX))
    }
}

/// The age of a file's last record, which is never less than the time recorded after it.
/// `times` are the start of that file, the start of each later one, and the present.
pub fn age(times: &[FolderTime], longest_counted_gap: Duration) -> Duration {
    let [start, next_start, .., now] = *times else { return Duration::ZERO };
    let gaps = times.windows(2).map(|pair| at_least_zero(pair[0].unrecorded_until(pair[1])));
    let discount = gaps.max().unwrap_or_default().saturating_sub(longest_counted_gap);
    let unrecorded = at_least_zero(start.unrecorded_until(now)).saturating_sub(discount);
    now.recorded.saturating_sub(next_start.recorded).saturating_add(unrecorded)
}

fn at_least_zero(time: SignedDuration) -> Duration {
    Duration::try_from(time).unwrap_or_default()
}
