//! Gives a history that began at a seek the time that led up to it.

use std::collections::VecDeque;
use std::time::Duration;

use super::columns::HistoryPeriod;
use super::grid::{HistoryGrid, RecordedDevice};
use super::mean::WeightedMean;
use super::{History, Series, TIERS, gaps_for};
use crate::units::Moment;

impl History {
    /// When the oldest period that is kept began.
    pub fn start(&self) -> Option<Moment> {
        self.periods.iter().filter_map(VecDeque::front).map(|period| period.start).min()
    }

    /// Fills the room that each tier has left with what `grid` knows of the time before it.
    pub fn add_past(
        &mut self,
        grid: &HistoryGrid,
        device: &RecordedDevice,
        all_series: impl Iterator<Item = Series>,
    ) {
        let Some(start) = self.start() else { return };
        let earliest = grid.origin().max(start - Self::LONGEST);
        for series in all_series.filter(|series| grid.has(device, *series)) {
            self.means.entry(series).or_insert_with(|| self.periods.each_ref().map(gaps_for));
        }
        for (index, tier) in TIERS.iter().enumerate() {
            let length = tier.least_period.max(grid.bin_width());
            while self.periods[index].len() < tier.periods_kept
                && let Some(period) = self.period_before(index, length, earliest)
            {
                self.periods[index].push_front(period);
                for (series, means) in &mut self.means {
                    let known = grid.summary(device, *series, period);
                    let mean = known.map(|known| WeightedMean::of_summary(known, period.length()));
                    means[index].push_front(mean.unwrap_or_default());
                }
            }
        }
    }

    fn period_before(
        &self,
        tier: usize,
        length: Duration,
        earliest: Moment,
    ) -> Option<HistoryPeriod> {
        let end = self.periods[tier].front()?.start;
        (end > earliest).then(|| HistoryPeriod { start: (end - length).max(earliest), end })
    }
}
