//! The step from one frame to the next, which every device takes.

use std::time::Duration;

use super::account::Account;
use super::events;
use super::gpu::Gpu;
use super::history::Series;
use super::job_readings::{activity, link_capacity};
use super::rates::Traffic;
use crate::sample::{Event, Frame, GpuFrame, GpuStatus};
use crate::units::Rate;

pub struct FrameStep<'a> {
    pub frame: &'a Frame,
    /// This is `None` for the first frame.
    pub since_last: Option<Duration>,
    /// The user asked for frames this far apart.
    pub set_interval: Duration,
    pub is_without_own_loads: bool,
    /// The busy network ports carried this much in the frame.
    pub busy_network: Rate,
}

impl FrameStep<'_> {
    /// Brings `gpu` up to its `later` frame, and returns the events that this reveals.
    pub fn advance_gpu(&self, gpu: &mut Gpu, later: &GpuFrame) -> Vec<Event> {
        let Frame { at, loads, .. } = self.frame;
        let earlier = std::mem::replace(&mut gpu.frame, later.clone());
        gpu.traffic = Traffic::between(&gpu.info, &earlier, later, Some(&gpu.traffic));
        gpu.watch.observe_pace(*at, &earlier, later, self.set_interval);
        let mut events = Vec::new();
        if let Some(interval) = self.since_last {
            let channels = gpu.channels();
            gpu.history.add(*at, interval, &channels, Account::of(later, loads).ok());
            record_kernels_and_clock(gpu, interval);
            gpu.job.observe(*at, activity(gpu, interval, self.busy_network), link_capacity(gpu));
            events = events::of_processes(self.frame, &earlier, gpu);
        }
        if !is_same_answer(&earlier, later) {
            events.extend(self.observe_new_answer(gpu, &earlier, later));
        }
        events
    }

    fn observe_new_answer(
        &self,
        gpu: &mut Gpu,
        earlier: &GpuFrame,
        later: &GpuFrame,
    ) -> Vec<Event> {
        let at = self.frame.at;
        let earlier = self.since_last.map(|_| earlier);
        let events = gpu.watch.observe(at, earlier, later, &gpu.traffic);
        if self.is_without_own_loads {
            gpu.watch.observe_others(&gpu.traffic);
        }
        gpu.clocks.observe(later);
        gpu.tracks.observe(at, later);
        events
    }
}

/// Both are read less often than frames come, and stand in each frame until the next reading.
fn record_kernels_and_clock(gpu: &mut Gpu, time: Duration) {
    if let Ok(share) = gpu.kernel_share_or_utilization() {
        gpu.history.record(Series::Kernels, share, time);
    }
    if let Ok(clock) = gpu.frame.health.sm_clock() {
        gpu.history.record(Series::Clock, clock.0.into(), time);
    }
}

/// A slow driver's last answer stands in several frames, but it is only one piece of evidence.
fn is_same_answer(earlier: &GpuFrame, later: &GpuFrame) -> bool {
    earlier.status == GpuStatus::Ok && later.status == GpuStatus::Ok && earlier.at == later.at
}
