//! The history of a whole recording, in equal bins that can be filled in any order.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::columns::HistoryPeriod;
use super::mean::{SeriesSummary, WeightedMean};
use super::series::Series;
use crate::sample::{Digest, GpuId, MeanAndPeak};
use crate::units::Moment;

const NARROWEST_BIN: Duration = Duration::from_millis(250);
/// The devices share these. A week of eight GPUs then has a bin for each minute, in about 16 MiB.
const MOST_BINS_IN_ALL: usize = 96_000;
const MOST_BINS: usize = 12_000;

type BinnedSeries = BTreeMap<Series, Vec<WeightedMean>>;

#[derive(Debug)]
pub struct HistoryGrid {
    bins: BinLayout,
    most_bins: usize,
    devices: BTreeMap<GpuId, BinnedSeries>,
}

#[derive(Clone, Copy, Debug)]
struct BinLayout {
    origin: Moment,
    /// This is in the unit of [`Moment`].
    width: u64,
}

impl BinLayout {
    fn touched_by(self, period: HistoryPeriod) -> Range<usize> {
        let first = period.start.0.saturating_sub(self.origin.0) / self.width;
        let end = period.end.0.saturating_sub(self.origin.0).div_ceil(self.width);
        usize::try_from(first).unwrap_or(usize::MAX)..usize::try_from(end).unwrap_or(usize::MAX)
    }

    fn start_of(self, bin: usize) -> Moment {
        Moment(self.origin.0.saturating_add(self.width.saturating_mul(bin as u64)))
    }

    fn overlap(self, period: HistoryPeriod, bin: usize) -> Duration {
        period.end.min(self.start_of(bin + 1)).since(period.start.max(self.start_of(bin)))
    }
}

impl HistoryGrid {
    /// The bins are made wide enough for `expected`, and widen if a later time is added.
    pub fn new(gpus: &[GpuId], expected: HistoryPeriod) -> Self {
        let mut grid = Self {
            bins: BinLayout { origin: expected.start, width: (Moment::START + NARROWEST_BIN).0 },
            most_bins: (MOST_BINS_IN_ALL / gpus.len().max(1)).min(MOST_BINS),
            devices: gpus.iter().map(|gpu| (*gpu, BinnedSeries::new())).collect(),
        };
        grid.make_room_for(expected);
        grid
    }

    pub fn origin(&self) -> Moment {
        self.bins.origin
    }

    pub fn bin_width(&self) -> Duration {
        Duration::from_nanos(self.bins.width)
    }

    fn make_room_for(&mut self, period: HistoryPeriod) {
        while self.bins.touched_by(period).end > self.most_bins {
            self.bins.width = self.bins.width.saturating_mul(2);
            for bins in self.devices.values_mut().flat_map(BTreeMap::values_mut) {
                *bins = bins.chunks(2).map(WeightedMean::merged).collect();
            }
        }
    }

    /// Devices and series whose names are not known here are passed over.
    pub fn add(&mut self, digest: &Digest) {
        let period = HistoryPeriod { start: digest.start, end: digest.end };
        self.make_room_for(period);
        let (layout, touched) = (self.bins, self.bins.touched_by(period));
        for (gpu, binned) in &mut self.devices {
            let Some(figures) = digest.devices.get(&gpu.to_string().into()) else { continue };
            for (name, &MeanAndPeak { mean, peak }) in figures {
                let Some(series) = Series::named(name, *gpu) else { continue };
                let summary = SeriesSummary { mean: mean.into(), peak: peak.into() };
                let bins = binned.entry(series).or_default();
                if bins.len() < touched.end {
                    bins.resize(touched.end, WeightedMean::default());
                }
                for bin in touched.clone() {
                    bins[bin].merge(WeightedMean::of_summary(summary, layout.overlap(period, bin)));
                }
            }
        }
    }

    /// The series of a GPU that have had a value.
    pub fn series_of(&self, gpu: GpuId) -> impl Iterator<Item = Series> {
        self.devices.get(&gpu).into_iter().flat_map(BTreeMap::keys).copied()
    }

    /// It gives `None` if all of the period is a gap.
    pub fn summary(
        &self,
        gpu: GpuId,
        series: Series,
        period: HistoryPeriod,
    ) -> Option<SeriesSummary> {
        let bins = self.devices.get(&gpu)?.get(&series)?;
        let touched = self.bins.touched_by(period);
        WeightedMean::merged(bins.get(touched.start..touched.end.min(bins.len()))?).summary()
    }
}
