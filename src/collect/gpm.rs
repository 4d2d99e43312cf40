//! GPM: true means between two samples, on Hopper and newer.
//!
//! Every GPM call is made during a turn, including the one that frees a sample when it is dropped.

use std::collections::BTreeMap;
use std::time::Duration;

use super::handle::GpuHandle;
use super::schedule::Backoff;
use crate::driver::nvml::{GpmSample, NvmlResult, Quantity};
use crate::sample::{Duplex, Missing, Reading};
use crate::units::{Bytes, Moment, Rate};

/// GPM refreshes about every 102 ms. Two samples within one refresh read as zero, with success.
const LEAST_SPAN: Duration = Duration::from_millis(120);

/// The metrics' means over the time between two samples.
pub struct Means {
    pub time: Duration,
    by_metric: BTreeMap<u32, Reading<f64>>,
}

impl Means {
    pub fn value(&self, metric: u32) -> Reading<f64> {
        self.by_metric.get(&metric).copied().unwrap_or(Err(Missing::Gap))
    }

    /// A metric in percent as a share. Rounding may take it a little above 1.
    pub fn share(&self, metric: u32) -> Reading<f64> {
        Some(self.value(metric)? / 100.0).filter(|share| *share <= 1.05).ok_or(Missing::Failed)
    }

    /// The bytes that a pair of MiB/s metrics stand for, if neither is above `most`.
    pub fn bytes(&self, metrics: Duplex<u32>, most: Rate) -> Reading<Duplex<Bytes>> {
        metrics.try_map(|metric| {
            let rate = Rate(self.value(metric)? * Bytes::mib(1).as_f64());
            if rate > most { Err(Missing::Failed) } else { Ok(rate.bytes_in(self.time)) }
        })
    }
}

/// `Ok(None)` means that GPM works but has nothing new.
pub type Update = Reading<Option<Means>>;

struct TimedSample {
    sample: GpmSample,
    at: Moment,
}

pub struct Gpm {
    gpu: GpuHandle,
    last: Option<TimedSample>,
    refusal: Option<Missing>,
    retry: Backoff,
}

impl Gpm {
    pub fn new(gpu: GpuHandle) -> Self {
        Self { gpu, last: None, refusal: None, retry: Backoff::default() }
    }

    pub fn update(&mut self, metrics: &[u32]) -> Update {
        let now = self.gpu.now();
        if let Some(why) = self.refusal.filter(|_| !self.retry.is_due(now)) {
            return Err(why);
        }
        if self.last.as_ref().is_some_and(|last| now.since(last.at) < LEAST_SPAN) {
            return Ok(None);
        }
        let update = self.sample(metrics);
        self.refusal = update.as_ref().err().copied();
        if self.refusal.is_some() {
            self.retry.postpone(now);
        }
        update
    }

    fn sample(&mut self, metrics: &[u32]) -> Update {
        // The turn is declared first, so that it outlasts every sample that is dropped here.
        let _turn = self.gpu.gpm_turn()?;
        let earlier = self.last.take();
        if earlier.is_none() && self.gpu.quantity(Quantity::GpmSupported)? == 0 {
            return Err(Missing::Unsupported);
        }
        let sample = self.gpu.call("GPM sample", |nvml, gpu| nvml.gpm_sample(gpu))?;
        let later = TimedSample { sample, at: self.gpu.now() };
        let means = earlier.map(|earlier| self.means(earlier, &later, metrics)).transpose()?;
        self.last = Some(later);
        Ok(means)
    }

    fn means(&self, earlier: TimedSample, later: &TimedSample, metrics: &[u32]) -> Reading<Means> {
        let values = self.gpu.call("GPM metrics", |nvml, _| {
            nvml.gpm_metrics(&earlier.sample, &later.sample, metrics)
        });
        let time = later.at.since(earlier.at);
        self.gpu.timed(|_, _| drop(earlier));
        let by_metric = metrics.iter().copied().zip(values?.into_iter().map(possible)).collect();
        Ok(Means { time, by_metric })
    }
}

fn possible(answer: NvmlResult<f64>) -> Reading<f64> {
    Some(answer?).filter(|value| value.is_finite() && *value >= 0.0).ok_or(Missing::Failed)
}

impl Drop for Gpm {
    fn drop(&mut self) {
        let Some(last) = self.last.take() else { return };
        match self.gpu.gpm_turn() {
            Ok(_turn) => drop(last),
            Err(_) => std::mem::forget(last),
        }
    }
}
