//! When a host that has failed is tried again.

use std::time::Duration;

const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_mins(1);
/// A connection that lasted this long was no failed attempt, and the waits start afresh after it.
const WORKED_FOR: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub struct RetrySchedule {
    failures: u32,
    most_failures: Option<u32>,
}

impl RetrySchedule {
    pub fn new(most_failures: Option<u32>) -> Self {
        Self { failures: 0, most_failures }
    }

    /// Notes the end of an attempt that was connected for this long. It gives the time to wait
    /// before the next, if there is to be one.
    pub fn after_attempt(&mut self, connected_for: Duration) -> Option<Duration> {
        self.failures =
            if connected_for >= WORKED_FOR { 1 } else { self.failures.saturating_add(1) };
        let wait = FIRST_WAIT.saturating_mul(2_u32.saturating_pow(self.failures - 1));
        self.most_failures.is_none_or(|most| self.failures < most).then_some(wait.min(LONGEST_WAIT))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits(schedule: &mut RetrySchedule, count: usize) -> Vec<u64> {
        let waits = std::iter::from_fn(|| schedule.after_attempt(Duration::ZERO));
        waits.take(count).map(|wait| wait.as_secs()).collect()
    }

    #[test]
    fn the_waits_double_up_to_a_minute_and_start_afresh_after_a_good_connection() {
        let mut schedule = RetrySchedule::new(None);
        assert_eq!(waits(&mut schedule, 8), [1, 2, 4, 8, 16, 32, 60, 60]);
        assert_eq!(waits(&mut schedule, 100).last(), Some(&60));
        assert_eq!(schedule.after_attempt(WORKED_FOR), Some(FIRST_WAIT));
        assert_eq!(waits(&mut RetrySchedule::new(Some(4)), 100), [1, 2, 4]);
    }
}
