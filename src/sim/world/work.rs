//! How hard each GPU works, and the running totals that GPM and the energy counter keep of that.

use super::meters::last_refresh;
use crate::sim::plan::{DuplexRate, KernelLoad};
use crate::units::Moment;

#[derive(Clone, Copy, Default)]
pub struct GpuWork {
    /// These kernels run at this instant.
    pub kernels: KernelLoad,
    /// Kernels run or copy engines work for this share of the time. The driver's reading is slow to
    /// change, so for a job with steps this is the mean over a step.
    pub utilization: f64,
    /// The power follows this load on the arithmetic units, which is likewise the mean over a step.
    pub mean_arithmetic: f64,
    /// If this is set, the bytes to and from the host go in one batch at the start of each tick of
    /// the background, at these rates.
    pub batch_rates: Option<DuplexRate>,
}

impl GpuWork {
    pub fn steady(kernels: KernelLoad, utilization: f64) -> Self {
        Self { kernels, utilization, mean_arithmetic: kernels.arithmetic, batch_rates: None }
    }

    /// Returns the work of two programs that share a GPU.
    pub fn beside(self, other: Self) -> Self {
        Self {
            kernels: self.kernels.beside(other.kernels),
            utilization: (self.utilization + other.utilization).min(1.0),
            mean_arithmetic: (self.mean_arithmetic + other.mean_arithmetic).min(1.0),
            batch_rates: self.batch_rates.or(other.batch_rates),
        }
    }
}

#[derive(Clone, Default)]
pub struct WorkMeter {
    work: GpuWork,
    watts: f64,
    /// The totals were last brought up to date at this moment, and the work has not changed since.
    settled: Moment,
    kernel_seconds: KernelLoad,
    /// GPM shows these totals, which date from its last refresh.
    published: KernelLoad,
    joules: f64,
}

impl WorkMeter {
    pub(super) fn set(&mut self, work: GpuWork, watts: f64, now: Moment) {
        *self = Self {
            work,
            watts,
            settled: now,
            kernel_seconds: self.kernel_seconds_at(now),
            published: self.published_kernel_seconds(now),
            joules: self.joules(now),
        };
    }

    pub fn work(&self) -> &GpuWork {
        &self.work
    }

    pub fn watts(&self) -> f64 {
        self.watts
    }

    pub fn joules(&self, now: Moment) -> f64 {
        self.joules + self.watts * now.since(self.settled).as_secs_f64()
    }

    pub fn published_kernel_seconds(&self, now: Moment) -> KernelLoad {
        let refreshed = last_refresh(now);
        if refreshed > self.settled { self.kernel_seconds_at(refreshed) } else { self.published }
    }

    fn kernel_seconds_at(&self, moment: Moment) -> KernelLoad {
        self.kernel_seconds + self.work.kernels * moment.since(self.settled).as_secs_f64()
    }
}
