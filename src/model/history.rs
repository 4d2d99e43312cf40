//! A GPU's past, in a fixed amount of memory: recent frames as they came, older ones averaged.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Account, Traffic};
use crate::units::{Bytes, Moment};

/// Traffic is in bytes per second and memory in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Series {
    HostIn,
    HostOut,
    NvlinkIn,
    NvlinkOut,
    Vram,
    MemoryReserved,
    MemoryProcesses,
    MemoryOwn,
    MemoryUnattributed,
}

const SERIES: usize = 9;
/// Each tier's least time per point, and how many points it keeps.
const TIERS: [(Duration, usize); 3] =
    [(Duration::ZERO, 640), (Duration::from_secs(3), 640), (Duration::from_secs(30), 760)];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    pub mean: f64,
    pub peak: f64,
}

/// A time-weighted mean that leaves gaps out.
#[derive(Clone, Copy, Debug, Default)]
struct Mean {
    weighted: f64,
    seconds: f32,
    peak: f32,
}

impl Mean {
    #[expect(clippy::cast_possible_truncation, reason = "a chart needs no more precision")]
    fn of(value: f64, time: Duration) -> Self {
        let seconds = time.as_secs_f32();
        Self { weighted: value * f64::from(seconds), seconds, peak: value as f32 }
    }

    fn merge(&mut self, other: Self) {
        self.weighted += other.weighted;
        self.seconds += other.seconds;
        self.peak = self.peak.max(other.peak);
    }

    fn value(self) -> Option<f64> {
        (self.seconds > 0.0).then(|| self.weighted / f64::from(self.seconds))
    }
}

#[derive(Clone, Debug)]
struct Point {
    start: Moment,
    end: Moment,
    means: [Mean; SERIES],
}

#[derive(Clone, Debug, Default)]
pub struct History {
    tiers: [VecDeque<Point>; 3],
}

impl History {
    /// The longest span that is kept.
    pub const LONGEST: Duration = Duration::from_hours(6);

    pub(super) fn add(
        &mut self,
        end: Moment,
        time: Duration,
        traffic: &Traffic,
        memory: Option<Account>,
    ) {
        let part = |pick: fn(Account) -> Bytes| memory.map(|account| pick(account).as_f64());
        let values = [
            traffic.host.ok().map(|host| host.rx.0),
            traffic.host.ok().map(|host| host.tx.0),
            traffic.nvlink.ok().map(|nvlink| nvlink.rx.0),
            traffic.nvlink.ok().map(|nvlink| nvlink.tx.0),
            traffic.vram.ok().map(|vram| vram.0),
            part(|account| account.reserved.unwrap_or_default()),
            part(|account| account.processes),
            part(|account| account.own_context + account.own_buffers),
            part(|account| account.unattributed),
        ];
        let means =
            values.map(|value| value.map(|value| Mean::of(value, time)).unwrap_or_default());
        for (points, (least, most)) in self.tiers.iter_mut().zip(TIERS) {
            if let Some(open) = points.back_mut().filter(|last| last.end.since(last.start) < least)
            {
                open.end = end;
                open.means.iter_mut().zip(means).for_each(|(mean, new)| mean.merge(new));
                continue;
            }
            if points.len() == most {
                points.pop_front();
            }
            points.push_back(Point { start: end - time, end, means });
        }
    }

    /// The points after `start`, from the finest tier that reaches back so far.
    fn since(&self, start: Moment) -> impl Iterator<Item = &Point> {
        let reaches = |(points, (_, most)): &(&VecDeque<Point>, (Duration, usize))| {
            points.len() < *most || points[0].start <= start
        };
        let points =
            self.tiers.iter().zip(TIERS).find(reaches).map_or(&self.tiers[2], |tier| tier.0);
        points.range(points.partition_point(|point| point.end <= start)..)
    }

    /// Over the `span` that ends at `end`. `None` if it is all gap.
    pub fn summary(&self, series: Series, end: Moment, span: Duration) -> Option<Summary> {
        let mut total = Mean::default();
        self.since(end - span)
            .take_while(|point| point.start < end)
            .for_each(|point| total.merge(point.means[series as usize]));
        total.value().map(|mean| Summary { mean, peak: f64::from(total.peak).max(mean) })
    }

    /// Which of `count` columns holds `moment`, in the chart that [`History::columns`] gives.
    ///
    /// Columns are fixed in time, so that a chart scrolls without changing shape.
    pub fn column_of(moment: Moment, end: Moment, span: Duration, count: usize) -> Option<usize> {
        let width = column_width(span, count);
        let back =
            (end.0.saturating_sub(1) / width).checked_sub(moment.0.saturating_sub(1) / width)?;
        count.checked_sub(usize::try_from(back).ok()?.checked_add(1)?)
    }

    /// Means for `count` equal columns, oldest first. `None` is a gap.
    pub fn columns(
        &self,
        series: Series,
        end: Moment,
        span: Duration,
        count: usize,
    ) -> Vec<Option<f64>> {
        let mut columns = vec![Mean::default(); count];
        let width = column_width(span, count);
        let newest = end.0.saturating_sub(1) / width;
        let oldest = (newest + 1).saturating_sub(count as u64);
        for point in self.since(Moment(oldest * width)) {
            let Some(value) = point.means[series as usize].value() else { continue };
            for slot in (point.start.0 / width).max(oldest)
                ..=(point.end.0.saturating_sub(1) / width).min(newest)
            {
                let overlap = point
                    .end
                    .min(Moment((slot + 1).saturating_mul(width)))
                    .since(point.start.max(Moment(slot * width)));
                if let Some(column) = columns
                    .iter_mut()
                    .rev()
                    .nth(usize::try_from(newest - slot).unwrap_or(usize::MAX))
                {
                    column.merge(Mean::of(value, overlap));
                }
            }
        }
        columns.into_iter().map(Mean::value).collect()
    }
}

fn column_width(span: Duration, count: usize) -> u64 {
    ((Moment::START + span).0 / count.max(1) as u64).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::{Duplex, Missing};
    use crate::units::Rate;

    const SECOND: Duration = Duration::from_secs(1);

    fn history(values: impl Iterator<Item = Option<f64>>) -> (History, Moment) {
        let (mut history, mut now) = (History::default(), Moment::START);
        for value in values {
            now = now + SECOND;
            let host = value.map(|rx| Duplex { rx: Rate(rx), tx: Rate::ZERO }).ok_or(Missing::Gap);
            let traffic = Traffic {
                host,
                estimated: false,
                nvlink: Err(Missing::Gap),
                nvlink_partial: false,
                links: Vec::new(),
                vram: Err(Missing::Gap),
            };
            history.add(now, SECOND, &traffic, None);
        }
        (history, now)
    }

    #[test]
    fn a_gap_stays_a_gap_and_does_not_lower_the_mean() {
        let (history, now) = history([Some(2.0), None, Some(4.0)].into_iter());
        assert_eq!(
            history.columns(Series::HostIn, now, SECOND * 4, 4),
            [None, Some(2.0), None, Some(4.0)]
        );
        assert_eq!(
            history.summary(Series::HostIn, now, SECOND * 4),
            Some(Summary { mean: 3.0, peak: 4.0 })
        );
        assert_eq!(History::column_of(now - SECOND * 2, now, SECOND * 4, 4), Some(1));
    }

    #[test]
    fn a_day_is_held_in_bounded_memory_and_old_peaks_survive() {
        let (history, now) =
            history((0..86_400).map(|second| Some(if second == 70_000 { 99.0 } else { 1.0 })));
        assert_eq!(history.tiers.each_ref().map(VecDeque::len), TIERS.map(|tier| tier.1));
        assert!(history.summary(Series::HostIn, now, History::LONGEST).unwrap().peak > 98.0);
        assert!(
            history.columns(Series::HostIn, now, History::LONGEST, 100).iter().all(Option::is_some)
        );
    }
}
