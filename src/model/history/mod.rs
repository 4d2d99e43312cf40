//! The past of a device's channels, memory, kernels and clock, in a fixed amount of memory.
//!
//! It is kept in tiers: recent frames as they came, and older ones averaged over longer periods.

mod columns;
mod grid;
mod mean;
mod past;
mod series;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

pub use columns::HistoryPeriod;
pub use grid::{HistoryGrid, RecordedDevice};
pub use mean::SeriesSummary;
pub use series::Series;

use self::columns::{ChartColumns, ColumnMean};
use self::mean::WeightedMean;
use super::account::{Account, MemoryHolder};
use super::channel::Channel;
use crate::units::Moment;

struct Tier {
    /// A period takes in further frames until it is this long.
    least_period: Duration,
    periods_kept: usize,
}

/// The finest tier comes first.
const TIERS: [Tier; 3] = [
    Tier { least_period: Duration::ZERO, periods_kept: 640 },
    Tier { least_period: Duration::from_secs(3), periods_kept: 640 },
    Tier { least_period: Duration::from_secs(30), periods_kept: 760 },
];

/// There is a queue for each tier, with its oldest entry first.
type Tiered<T> = [VecDeque<T>; TIERS.len()];

#[derive(Clone, Debug, Default)]
pub struct History {
    /// All series share these, so that the times are stored only once.
    periods: Tiered<HistoryPeriod>,
    /// A series has one mean for each period. It takes no memory until it has had a value.
    means: BTreeMap<Series, Tiered<WeightedMean>>,
}

/// What one series measured in one period.
struct HistoryPoint {
    period: HistoryPeriod,
    mean: WeightedMean,
}

impl History {
    /// The longest span that is kept.
    pub const LONGEST: Duration = Duration::from_hours(6);

    /// Adds the frame that covers the `time` up to `end`. Whatever is missing from it is a gap.
    pub(super) fn add(
        &mut self,
        end: Moment,
        time: Duration,
        channels: &[Channel],
        memory: Option<Account>,
    ) {
        self.extend_periods(end, time);
        for channel in channels {
            for &direction in channel.id.wire.directions() {
                if let Ok(rate) = channel.rate(direction) {
                    self.record(Series::Traffic(channel.id, direction), rate.0, time);
                }
            }
        }
        if let Some(account) = memory {
            for holder in MemoryHolder::ALL {
                self.record(Series::Memory(holder), account.held_by(holder).as_f64(), time);
            }
        }
    }

    /// Makes the newest period of every tier reach `end`, by lengthening it or starting another.
    pub fn extend_periods(&mut self, end: Moment, time: Duration) {
        for (index, tier) in TIERS.iter().enumerate() {
            let periods = &mut self.periods[index];
            if let Some(open) = periods.back_mut().filter(|last| last.length() < tier.least_period)
            {
                open.end = end;
                continue;
            }
            push_bounded(periods, HistoryPeriod { start: end - time, end }, tier.periods_kept);
            for means in self.means.values_mut() {
                push_bounded(&mut means[index], WeightedMean::default(), tier.periods_kept);
            }
        }
    }

    /// Adds a value to the newest period of every tier.
    pub fn record(&mut self, series: Series, value: f64, time: Duration) {
        let tiers =
            self.means.entry(series).or_insert_with(|| self.periods.each_ref().map(gaps_for));
        let addition = WeightedMean::of(value, time);
        for newest in tiers.iter_mut().filter_map(VecDeque::back_mut) {
            newest.merge(addition);
        }
    }

    /// Summarises the `span` that ends at `end`. It gives `None` if all of that is a gap.
    pub fn summary(&self, series: Series, end: Moment, span: Duration) -> Option<SeriesSummary> {
        let mut total = WeightedMean::default();
        let points = self.points_since(series, end - span);
        for point in points.take_while(|point| point.period.start < end) {
            total.merge(point.mean);
        }
        total.summary()
    }

    /// Gives the means of `count` equal columns, oldest first. `None` is a gap.
    pub fn columns(
        &self,
        series: Series,
        end: Moment,
        span: Duration,
        count: usize,
    ) -> Vec<Option<f64>> {
        let chart = ChartColumns::new(end, span, count);
        let mut columns = vec![ColumnMean::default(); count];
        for HistoryPoint { period, mean } in self.points_since(series, chart.start()) {
            let Some(value) = mean.value() else { continue };
            for slot in chart.slots_in(period) {
                if let Some(column) = chart.column_of(slot) {
                    columns[column].add(value, chart.overlap(period, slot));
                }
            }
        }
        columns.into_iter().map(ColumnMean::value).collect()
    }

    /// Which of `count` columns holds `moment`, in the chart that [`History::columns`] gives.
    pub fn column_of(moment: Moment, end: Moment, span: Duration, count: usize) -> Option<usize> {
        ChartColumns::new(end, span, count).column_holding(moment)
    }

    fn points_since(&self, series: Series, start: Moment) -> impl Iterator<Item = HistoryPoint> {
        let tier = self.finest_tier_reaching(start);
        let periods = &self.periods[tier];
        let first = periods.partition_point(|period| period.end <= start);
        let means =
            self.means.get(&series).into_iter().flat_map(move |all| all[tier].range(first..));
        periods.range(first..).zip(means).map(|(&period, &mean)| HistoryPoint { period, mean })
    }

    fn finest_tier_reaching(&self, start: Moment) -> usize {
        let finest = self.periods.iter().zip(&TIERS).position(|(periods, tier)| {
            let has_dropped_nothing = periods.len() < tier.periods_kept;
            has_dropped_nothing || periods[0].start <= start
        });
        finest.unwrap_or(TIERS.len() - 1)
    }
}

fn gaps_for(periods: &VecDeque<HistoryPeriod>) -> VecDeque<WeightedMean> {
    vec![WeightedMean::default(); periods.len()].into()
}

/// Appends to a queue that keeps only its newest `most` entries.
fn push_bounded<T>(queue: &mut VecDeque<T>, entry: T, most: usize) {
    if queue.len() == most {
        queue.pop_front();
    } else if queue.len() == queue.capacity() {
        // Left to itself the queue would double past `most`, and then cycle through all that memory.
        queue.reserve_exact(queue.len().clamp(1, most - queue.len()));
    }
    queue.push_back(entry);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::channel::{ChannelDevice, ChannelId};
    use crate::model::channel::{LinkDirection, WireKind};
    use crate::sample::{Duplex, GpuId, Missing};
    use crate::units::Rate;

    const SECOND: Duration = Duration::from_secs(1);
    const HOST_LINK: ChannelId =
        ChannelId { device: ChannelDevice::Gpu(GpuId(0)), wire: WireKind::HostLink };
    const INBOUND: Series = Series::Traffic(HOST_LINK, LinkDirection::In);

    fn channel(id: ChannelId, inbound: Option<f64>) -> Channel {
        Channel {
            id,
            totals: Err(Missing::Gap),
            rates: inbound.map(|rx| Duplex { rx: Rate(rx), tx: Rate::ZERO }).ok_or(Missing::Gap),
            ceiling: Err(Missing::Unsupported),
            is_estimated: false,
            is_partial: false,
        }
    }

    fn after(seconds: u32) -> Moment {
        Moment::START + SECOND * seconds
    }

    /// Each value takes one second.
    fn history_of(values: impl IntoIterator<Item = Option<f64>>) -> History {
        let mut history = History::default();
        for (second, value) in (1..).zip(values) {
            history.add(after(second), SECOND, &[channel(HOST_LINK, value)], None);
        }
        history
    }

    #[test]
    fn a_gap_stays_a_gap_and_does_not_lower_the_mean() {
        let (history, now) = (history_of([Some(2.0), None, Some(4.0)]), after(3));
        assert_eq!(
            history.columns(INBOUND, now, SECOND * 4, 4),
            [None, Some(2.0), None, Some(4.0)]
        );
        assert_eq!(
            history.summary(INBOUND, now, SECOND * 4),
            Some(SeriesSummary { mean: 3.0, peak: 4.0 })
        );
        assert_eq!(History::column_of(now - SECOND * 2, now, SECOND * 4, 4), Some(1));
    }

    #[test]
    fn channels_that_come_and_go_keep_their_own_values_at_the_right_times() {
        let other = ChannelId { device: ChannelDevice::Gpu(GpuId(1)), ..HOST_LINK };
        let mut history = history_of([Some(2.0), Some(3.0)]);
        history.add(after(3), SECOND, &[channel(other, Some(7.0))], None);
        assert_eq!(history.columns(INBOUND, after(3), SECOND * 3, 3), [Some(2.0), Some(3.0), None]);
        assert_eq!(
            history.columns(Series::Traffic(other, LinkDirection::In), after(3), SECOND * 3, 3),
            [None, None, Some(7.0)]
        );
    }

    #[test]
    fn a_channel_that_is_never_read_takes_no_memory() {
        let history = history_of([None, None]);
        assert!(history.means.is_empty());
        assert_eq!(history.columns(INBOUND, after(2), SECOND * 2, 2), [None, None]);
    }

    #[test]
    fn a_day_is_held_in_bounded_memory_and_old_peaks_survive() {
        let history =
            history_of((0..86_400).map(|second| Some(if second == 70_000 { 99.0 } else { 1.0 })));
        let (now, kept) = (after(86_400), TIERS.map(|tier| tier.periods_kept));
        assert_eq!(history.periods.each_ref().map(VecDeque::len), kept);
        assert_eq!(history.periods.each_ref().map(VecDeque::capacity), kept);
        assert_eq!(history.means[&INBOUND].each_ref().map(VecDeque::capacity), kept);
        assert!(history.summary(INBOUND, now, History::LONGEST).unwrap().peak > 98.0);
        assert!(history.columns(INBOUND, now, History::LONGEST, 100).iter().all(Option::is_some));
    }
}
