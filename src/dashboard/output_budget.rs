//! Spaces out the drawing of news that comes between frames, such as the pieces of a trace, so that
//! it does not flood a slow connection.

use std::time::Duration;

use crate::units::{Bytes, Moment, Rate};

/// This leaves a margin below the 4 kB/s that the manual promises.
const ALLOWED_OUTPUT: Rate = Rate(3500.0);
/// Output that is further ahead of the allowance than this is not held against later news.
const LONGEST_DEBT: Duration = Duration::from_secs(2);
/// News never waits for longer than this share of the interval, so that every frame is drawn even
/// if it comes a little early.
const LONGEST_WAIT: f64 = 0.9;

#[derive(Default)]
pub struct OutputBudget {
    last_drawn: Moment,
    /// By this time, the allowance has caught up with what was written.
    paid_off: Moment,
    has_waiting_news: bool,
    is_next_free: bool,
}

impl OutputBudget {
    pub fn spend(&mut self, written: Bytes, now: Moment) {
        if !std::mem::take(&mut self.is_next_free) {
            let cost = ALLOWED_OUTPUT.time_for(written);
            self.paid_off = (self.paid_off.max(now) + cost).min(now + LONGEST_DEBT);
            self.last_drawn = now;
        }
    }

    /// The answer to a key is drawn at once, and must not delay what the key has set going.
    pub fn make_next_free(&mut self) {
        self.is_next_free = true;
    }

    /// Says whether it is time to draw, for this news or for any that has had to wait.
    pub fn admits(&mut self, has_news: bool, now: Moment, interval: Duration) -> bool {
        self.has_waiting_news |= has_news;
        let is_due = self.deadline(interval).is_some_and(|due| due <= now);
        self.has_waiting_news &= !is_due;
        is_due
    }

    /// When the news that is waiting may be drawn.
    pub fn deadline(&self, interval: Duration) -> Option<Moment> {
        let at_the_latest = self.last_drawn + interval.mul_f64(LONGEST_WAIT);
        self.has_waiting_news.then(|| self.paid_off.min(at_the_latest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTERVAL: Duration = Duration::from_secs(1);

    /// Counts the draws in ten seconds, if there is news four times a second.
    fn draws_of(size: Bytes) -> usize {
        let mut budget = OutputBudget::default();
        let mut draws = 0;
        for now in (0..40).map(|quarter| Moment::START + INTERVAL * quarter / 4) {
            if budget.admits(true, now, INTERVAL) {
                budget.spend(size, now);
                draws += 1;
            }
        }
        draws
    }

    #[test]
    fn small_changes_are_all_drawn_and_large_ones_still_once_an_interval() {
        assert_eq!([500, 1750, 50_000].map(Bytes).map(draws_of), [40, 20, 10]);
    }

    #[test]
    fn news_that_has_had_to_wait_is_drawn_without_any_more() {
        let mut budget = OutputBudget::default();
        budget.spend(Bytes(1750), Moment::START);
        assert!(!budget.admits(true, Moment::START, INTERVAL));
        let due = budget.deadline(INTERVAL).unwrap();
        assert_eq!(due, Moment::START + INTERVAL / 2);
        assert!(budget.admits(false, due, INTERVAL) && !budget.admits(false, due, INTERVAL));
    }
}
