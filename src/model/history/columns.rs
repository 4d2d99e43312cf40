//! Dividing a span of time into the columns of a chart.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::units::Moment;

/// The time after `start`, up to and including `end`.
#[derive(Clone, Copy, Debug)]
pub struct HistoryPeriod {
    pub start: Moment,
    pub end: Moment,
}

impl HistoryPeriod {
    pub fn length(self) -> Duration {
        self.end.since(self.start)
    }
}

/// All time is cut into equal slots, numbered from the start of the watch, and a chart shows the
/// newest few as its columns. Slots are fixed in time, so a chart scrolls without changing shape.
pub struct ChartColumns {
    count: usize,
    /// This is in the unit of [`Moment`].
    slot_width: u64,
    newest_slot: u64,
}

impl ChartColumns {
    pub fn new(end: Moment, span: Duration, count: usize) -> Self {
        let slot_width = ((Moment::START + span).0 / count.max(1) as u64).max(1);
        Self { count, slot_width, newest_slot: slot_holding(end, slot_width) }
    }

    pub fn start(&self) -> Moment {
        Moment(self.oldest_slot() * self.slot_width)
    }

    pub fn column_holding(&self, moment: Moment) -> Option<usize> {
        self.column_of(slot_holding(moment, self.slot_width))
    }

    /// Gives `None` for a slot that is not on the chart.
    pub fn column_of(&self, slot: u64) -> Option<usize> {
        let slots_back = usize::try_from(self.newest_slot.checked_sub(slot)?).ok()?;
        self.count.checked_sub(slots_back.checked_add(1)?)
    }

    /// The slots on the chart that `period` touches.
    pub fn slots_in(&self, period: HistoryPeriod) -> RangeInclusive<u64> {
        let first = (period.start.0 / self.slot_width).max(self.oldest_slot());
        let last = slot_holding(period.end, self.slot_width).min(self.newest_slot);
        first..=last
    }

    /// The overlap is in the unit of [`Moment`], since it only serves as a weight.
    pub fn overlap(&self, period: HistoryPeriod, slot: u64) -> u64 {
        let slot_start = Moment(slot * self.slot_width);
        let slot_end = Moment((slot + 1).saturating_mul(self.slot_width));
        period.end.min(slot_end).0.saturating_sub(period.start.max(slot_start).0)
    }

    fn oldest_slot(&self) -> u64 {
        (self.newest_slot + 1).saturating_sub(self.count as u64)
    }
}

/// The weighted mean of the values in one column. The default is a gap.
#[derive(Clone, Copy, Default)]
pub struct ColumnMean {
    weighted_sum: f64,
    weight: u64,
}

impl ColumnMean {
    pub fn add(&mut self, value: f64, weight: u64) {
        self.weighted_sum += value * weight as f64;
        self.weight = self.weight.saturating_add(weight);
    }

    pub fn value(self) -> Option<f64> {
        (self.weight > 0).then(|| self.weighted_sum / self.weight as f64)
    }
}

/// A moment on a boundary belongs to the slot that ends there.
fn slot_holding(moment: Moment, slot_width: u64) -> u64 {
    moment.0.saturating_sub(1) / slot_width
}
