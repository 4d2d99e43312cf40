//! The time that kernels run, from GPM.

use super::gpm::{self, Means};
use crate::driver::nvml::metric;
use crate::sample::{KernelShares, KernelTimes, Reading};

#[derive(Default)]
pub struct KernelMeter {
    times: KernelTimes,
}

impl KernelMeter {
    pub fn gpm_metrics() -> Vec<u32> {
        [&[metric::KERNELS_RUNNING, metric::MULTIPROCESSORS_BUSY][..], &metric::ARITHMETIC].concat()
    }

    pub fn count(&mut self, update: &gpm::Update) -> Reading<KernelTimes> {
        if let Some(means) = update.as_ref().map_err(|why| *why)? {
            self.times = self.times.plus(shares(means)?, means.time);
        }
        Ok(self.times)
    }
}

fn shares(means: &Means) -> Reading<KernelShares> {
    let running = means.share(metric::KERNELS_RUNNING)?.min(1.0);
    // Without the finer metrics the kernels are taken to be at work, and so are never called stalled.
    let resident = means.share(metric::MULTIPROCESSORS_BUSY).unwrap_or(running);
    let arithmetic = metric::ARITHMETIC.iter().filter_map(|unit| means.share(*unit).ok());
    Ok(KernelShares {
        running,
        resident,
        calculating: arithmetic.reduce(f64::max).unwrap_or(running),
    })
}
