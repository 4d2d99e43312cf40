//! The history of a whole recording, in equal bins that can be filled in any order.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::columns::HistoryPeriod;
use super::mean::{SeriesSummary, WeightedMean};
use super::series::Series;
use crate::sample::{Digest, GpuId, MeanAndPeak, PortId, PortName, Text};
use crate::units::Moment;

const NARROWEST_BIN: Duration = Duration::from_millis(250);
/// The devices share these. A week of eight GPUs then has a bin for each minute, in about 16 MiB.
const MOST_BINS_IN_ALL: usize = 96_000;
const MOST_BINS: usize = 12_000;
/// A recording may name any number of ports, and each costs memory.
const MOST_PORTS: usize = 32;

/// The series go by their stored names, since a port has another number after each restart.
type BinnedSeries = BTreeMap<&'static str, Vec<WeightedMean>>;

/// A device as all the files of a recording know it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RecordedDevice {
    Gpu(GpuId),
    Port(Text),
}

impl RecordedDevice {
    pub fn of_port(name: &PortName) -> Self {
        Self::Port(name.to_string().into())
    }

    /// Its key in a digest. A port may be called `gpu0` too, but their series have different names.
    pub fn name(&self) -> Text {
        match self {
            Self::Gpu(gpu) => gpu.to_string().into(),
            Self::Port(name) => name.clone(),
        }
    }

    fn known_series(&self, name: &str) -> Option<&'static str> {
        match self {
            Self::Gpu(gpu) => Series::all_of(*gpu).map(Series::name).find(|known| *known == name),
            Self::Port(_) => {
                Series::of_port(PortId::default()).map(Series::name).find(|known| *known == name)
            }
        }
    }
}

#[derive(Debug)]
pub struct HistoryGrid {
    bins: BinLayout,
    most_bins: usize,
    devices: BTreeMap<RecordedDevice, BinnedSeries>,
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
            devices: gpus
                .iter()
                .map(|gpu| (RecordedDevice::Gpu(*gpu), BinnedSeries::new()))
                .collect(),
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
        self.add_new_ports(digest);
        let (layout, touched) = (self.bins, self.bins.touched_by(period));
        for (device, binned) in &mut self.devices {
            let Some(figures) = digest.devices.get(&device.name()) else { continue };
            for (name, &MeanAndPeak { mean, peak }) in figures {
                let Some(series) = device.known_series(name) else { continue };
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

    fn add_new_ports(&mut self, digest: &Digest) {
        let mut room = MOST_PORTS.saturating_sub(self.ports().count());
        for (name, figures) in &digest.devices {
            let port = RecordedDevice::Port(name.clone());
            let is_port = figures.keys().any(|series| port.known_series(series).is_some());
            if room > 0 && is_port && !self.devices.contains_key(&port) {
                self.devices.insert(port, BinnedSeries::new());
                room -= 1;
            }
        }
    }

    pub fn ports(&self) -> impl Iterator<Item = &RecordedDevice> {
        self.devices.keys().filter(|device| matches!(device, RecordedDevice::Port(_)))
    }

    /// Whether the series has ever had a value.
    pub fn has(&self, device: &RecordedDevice, series: Series) -> bool {
        self.devices.get(device).is_some_and(|binned| binned.contains_key(series.name()))
    }

    /// It gives `None` if all of the period is a gap.
    pub fn summary(
        &self,
        device: &RecordedDevice,
        series: Series,
        period: HistoryPeriod,
    ) -> Option<SeriesSummary> {
        let bins = self.devices.get(device)?.get(series.name())?;
        let touched = self.bins.touched_by(period);
        WeightedMean::merged(bins.get(touched.start..touched.end.min(bins.len()))?).summary()
    }
}
