//! An estimate of PCIe traffic from the driver's 20 ms windows, for GPUs with nothing better.

use std::time::Duration;

use super::handle::GpuHandle;
use crate::driver::nvml::Quantity;
use crate::sample::{Duplex, Reading, Totals};
use crate::units::{Moment, Rate};

/// Windows are this many milliseconds apart, at random, so that they cannot beat with a job.
const PAUSE_MILLISECONDS: std::ops::Range<u64> = 20..300;
/// Two windows take 42 ms. Any more than this was spent waiting for a slow driver.
const USUAL_PAIR: Duration = Duration::from_millis(50);
/// The pause grows by this many times that wait, which leaves the driver to the other readings.
const PAUSE_PER_WAIT: u32 = 8;
/// A window does not speak for the whole of a stall.
const LONGEST_REPRESENTED: Duration = Duration::from_secs(3);

pub struct WindowSampler {
    last_ended: Moment,
    pub due: Moment,
    random: fastrand::Rng,
}

impl WindowSampler {
    pub fn new(gpu: &GpuHandle) -> Self {
        let now = gpu.now();
        Self { last_ended: now, due: now, random: fastrand::Rng::with_seed(gpu.id.0.into()) }
    }

    /// Takes a pair of windows, and lets them stand for the time since the last pair.
    pub fn sample(&mut self, gpu: &GpuHandle, most: Rate) -> Reading<Option<Totals>> {
        let began = gpu.now();
        let rates = read_windows(gpu, most)?;
        let ended = gpu.now();
        let time = ended.since(self.last_ended).min(LONGEST_REPRESENTED);
        let waited = ended.since(began).saturating_sub(USUAL_PAIR);
        let pause = Duration::from_millis(self.random.u64(PAUSE_MILLISECONDS));
        self.last_ended = ended;
        self.due = ended + pause + waited * PAUSE_PER_WAIT;
        Ok(rates.map(|rates| Totals::default().plus(rates.map(|rate| rate.bytes_in(time)), time)))
    }
}

/// Takes a window in each direction. It gives `None` for a rate above `most`, since some drivers
/// scale the figure wrongly.
pub fn read_windows(gpu: &GpuHandle, most: Rate) -> Reading<Option<Duplex<Rate>>> {
    let windows = Duplex { rx: Quantity::PcieRxWindow, tx: Quantity::PcieTxWindow };
    let rates = windows.try_map(|window| Ok(Rate(f64::from(gpu.quantity(window)?) * 1000.0)))?;
    Ok((rates.larger() <= most).then_some(rates))
}
