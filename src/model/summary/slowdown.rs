//! For how long a GPU's clock was held down during a span.

use std::time::Duration;

use crate::sample::{Missing, Reading, Slowdown, TimeSlowed};
use crate::units::Moment;

/// Readings that cover less than this share of the span give a partial total.
const NEARLY_ALL: f64 = 0.9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlowdownTotal {
    first: TimeSlowed,
    last: TimeSlowed,
    /// A recording has these readings only every ten seconds, so the ends of a span may lack them.
    pub is_partial: bool,
}

impl SlowdownTotal {
    pub fn by(&self, cause: Slowdown) -> Reading<Duration> {
        Ok(self.last.by(cause)?.saturating_sub(self.first.by(cause)?))
    }

    /// The causes overlap, so their times cannot be added up.
    pub fn longest(&self) -> Reading<Duration> {
        let times = TimeSlowed::CAUSES.into_iter().filter_map(|cause| self.by(cause).ok());
        times.max().ok_or(Missing::Gap)
    }

    /// There is none if the clock was never held down.
    pub fn main_cause(&self) -> Option<Slowdown> {
        let longest = self.longest().ok().filter(|time| !time.is_zero())?;
        TimeSlowed::CAUSES.into_iter().find(|cause| self.by(*cause) == Ok(longest))
    }
}

#[derive(Clone, Debug)]
pub(super) struct SlowdownTally {
    start: Moment,
    first: Option<TimeSlowed>,
    last: Reading<TimeSlowed>,
}

impl SlowdownTally {
    pub fn new(start: Moment) -> Self {
        Self { start, first: None, last: Err(Missing::Gap) }
    }

    pub fn observe(&mut self, reading: Reading<TimeSlowed>) {
        self.first = self.first.or(reading.ok().filter(|reading| reading.at >= self.start));
        if reading.is_ok() || self.last.is_err() {
            self.last = reading;
        }
    }

    pub fn total(&self, span: Duration) -> Reading<SlowdownTotal> {
        let last = self.last?;
        let first = self.first.filter(|first| first.at < last.at).ok_or(Missing::Gap)?;
        let is_partial = last.at.since(first.at) < span.mul_f64(NEARLY_ALL);
        Ok(SlowdownTotal { first, last, is_partial })
    }
}
