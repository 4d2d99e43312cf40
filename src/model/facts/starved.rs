//! Which GPUs have a job that mostly does not compute, or computes far less than its siblings.

use std::time::Duration;

use crate::model::{Gpu, Model};
use crate::sample::GpuId;

/// The job has been there for this long, and its share is the mean of this time.
const SPAN: Duration = Duration::from_secs(6);
/// A job mostly does not compute below this share of the time.
const MOSTLY_IDLE: f64 = 0.5;
/// A job is unlike its siblings if its share is this much below their median.
const BEHIND_SIBLINGS: f64 = 0.25;
/// A starved GPU has to clear either limit by this much, so that one near a limit does not flicker.
const RECOVERY_MARGIN: f64 = 0.08;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StarvedGpu {
    pub gpu: GpuId,
    /// Kernels run for this share of the time, or for at most this share if `is_utilization`.
    pub share: f64,
    pub is_utilization: bool,
    /// The median share of its siblings that have jobs, if it is far behind them.
    pub siblings_share: Option<f64>,
}

/// The starved GPUs, in the model's order. `earlier` is the last answer, or empty.
pub fn starved_gpus(model: &Model, earlier: &[StarvedGpu]) -> Vec<StarvedGpu> {
    let jobs: Vec<SettledJob<'_>> =
        model.gpus.iter().filter_map(|gpu| SettledJob::on(gpu, model)).collect();
    let starved = jobs.iter().filter_map(|job| {
        let was_starved = earlier.iter().any(|starved| starved.gpu == job.gpu.id());
        job.starvation(&jobs, if was_starved { RECOVERY_MARGIN } else { 0.0 })
    });
    starved.collect()
}

/// Another program's job, which has been on its GPU for long enough to be judged.
struct SettledJob<'a> {
    gpu: &'a Gpu,
    share: f64,
    is_utilization: bool,
}

impl<'a> SettledJob<'a> {
    /// A GPU that this program loads has none: the load is no job, and it may hold up a real one.
    fn on(gpu: &'a Gpu, model: &Model) -> Option<Self> {
        let is_loaded = model.frame.loads.own.iter().any(|own| own.gpu == gpu.id());
        if is_loaded || !gpu.job.has_had_job_for(SPAN) {
            return None;
        }
        let activity = gpu.job.recent_activity(SPAN)?;
        let share = activity.most_kernel_share().ok()?;
        Some(Self { gpu, share, is_utilization: activity.kernels.is_err() })
    }

    fn starvation(&self, jobs: &[Self], margin: f64) -> Option<StarvedGpu> {
        let limit = self.share + BEHIND_SIBLINGS - margin;
        let siblings_share = self.median_of_siblings(jobs).filter(|median| *median > limit);
        let is_starved = self.share < MOSTLY_IDLE + margin || siblings_share.is_some();
        let Self { gpu, share, is_utilization } = *self;
        is_starved.then(|| StarvedGpu { gpu: gpu.id(), share, is_utilization, siblings_share })
    }

    fn median_of_siblings(&self, jobs: &[Self]) -> Option<f64> {
        let others = jobs.iter().filter(|job| job.gpu.id() != self.gpu.id());
        let siblings = others.filter(|job| job.gpu.info.is_sibling_of(&self.gpu.info));
        let mut shares: Vec<f64> = siblings.map(|job| job.share).collect();
        shares.sort_unstable_by(f64::total_cmp);
        shares.get(shares.len() / 2).copied()
    }
}
