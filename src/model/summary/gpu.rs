//! All that a summary says of one GPU.

use std::time::Duration;

use super::energy::{EnergyTally, EnergyTotal};
use super::slowdown::{SlowdownTally, SlowdownTotal};
use super::tenancy::{Subject, Tenancy};
use super::verdicts::{BoundTally, MainVerdict, TimeSpent, shows_work};
use super::wire::{WireTally, WireTotal};
use crate::model::Gpu;
use crate::model::job::{Activity, Bound};
use crate::sample::{GpuId, Memory, Missing, Reading};
use crate::units::Moment;

/// The link to the host and the VRAM have one counter each.
const ONLY_COUNTER: u32 = 0;

#[derive(Clone, Debug, PartialEq)]
pub struct GpuSummary {
    pub id: GpuId,
    pub host: Reading<WireTotal>,
    pub nvlink: Reading<WireTotal>,
    /// Reads and writes are counted together, as inbound traffic.
    pub vram: Reading<WireTotal>,
    /// This is the whole GPU's memory, in the frame in which it was fullest.
    pub peak_memory: Reading<Memory>,
    pub energy: Reading<EnergyTotal>,
    pub slowdown: Reading<SlowdownTotal>,
    pub time_spent: TimeSpent,
    /// There is none if the GPU's job came and went between two frames.
    pub verdict: Option<MainVerdict>,
    /// Whether another job was on it too. There is no answer where the evidence does not decide.
    pub was_shared: Option<bool>,
    /// A process on it was known by its PID to be the command's. Otherwise, that is only presumed.
    pub had_known_command: bool,
}

impl GpuSummary {
    pub fn bound(&self) -> Bound {
        self.verdict.map_or(Bound::Unclear, |verdict| verdict.analysis.bound())
    }
}

#[derive(Clone, Debug)]
pub(super) struct GpuTally {
    host: WireTally,
    nvlink: WireTally,
    vram: WireTally,
    peak_memory: Reading<Memory>,
    energy: EnergyTally,
    slowdown: SlowdownTally,
    verdicts: BoundTally,
    tenancy: Tenancy,
    has_worked: bool,
    /// In some frame there was no telling whether it had a job.
    was_unread: bool,
}

impl GpuTally {
    /// The span starts with the GPU's latest frame, which was taken at `start`.
    pub fn new(gpu: &Gpu, start: Moment, subject: &mut Subject, is_before_command: bool) -> Self {
        let mut tally = Self {
            host: WireTally::default(),
            nvlink: WireTally::default(),
            vram: WireTally::default(),
            peak_memory: Err(Missing::Gap),
            energy: EnergyTally::default(),
            slowdown: SlowdownTally::new(start),
            verdicts: BoundTally::default(),
            tenancy: Tenancy::default(),
            has_worked: false,
            was_unread: false,
        };
        if is_before_command {
            tally.tenancy = Tenancy::before_command(gpu);
            tally.verdicts.expect_a_new_job();
        }
        tally.tenancy.observe(gpu, subject);
        tally.take_readings(gpu, Duration::ZERO);
        tally
    }

    pub fn observe(&mut self, gpu: &Gpu, interval: Duration, subject: &mut Subject) {
        self.take_readings(gpu, interval);
        self.host.observe(&gpu.host_channel(), interval);
        self.nvlink.observe(&gpu.nvlink_channel(), interval);
        self.vram.observe(&gpu.vram_channel(), interval);
        let is_anothers = self.tenancy.observe(gpu, subject);
        if let Some(activity) = gpu.job.latest() {
            // A desktop explains the work that no compute process does.
            self.has_worked |= shows_work(&activity) && gpu.frame.listed_processes().is_empty();
            self.was_unread |= activity.has_job.is_err();
            let has_job = activity.has_job.map(|has_job| has_job && !is_anothers);
            self.verdicts.observe(Activity { has_job, ..activity }, &gpu.job);
        }
    }

    fn take_readings(&mut self, gpu: &Gpu, interval: Duration) {
        let frame = &gpu.frame;
        self.host.count(ONLY_COUNTER, gpu.host_channel().totals);
        self.vram.count(ONLY_COUNTER, gpu.vram_channel().totals);
        for link in &frame.links {
            self.nvlink.count(link.link, link.traffic);
        }
        self.peak_memory = match (self.peak_memory, frame.memory) {
            (Ok(peak), Ok(now)) if now.used > peak.used => Ok(now),
            (peak, now) => peak.or(now),
        };
        self.energy.observe(frame, interval);
        self.slowdown.observe(frame.health.time_slowed);
    }

    /// A GPU that could not be read is not said to have been unused.
    pub fn may_have_been_used(&self) -> bool {
        let has_signs_of_use = self.has_worked || self.was_unread;
        self.tenancy.had_subject || (has_signs_of_use && !self.had_another_job())
    }

    pub fn had_another_job(&self) -> bool {
        self.tenancy.had_another_job
    }

    pub fn summary(&self, gpu: &Gpu, span: Duration) -> GpuSummary {
        let mut verdicts = self.verdicts.clone();
        verdicts.close(&gpu.job);
        GpuSummary {
            id: gpu.id(),
            host: self.host.total(span),
            nvlink: self.nvlink.total(span).map_err(|why| gpu.nvlinks().err().unwrap_or(why)),
            vram: self.vram.total(span),
            peak_memory: self.peak_memory,
            energy: self.energy.total(),
            slowdown: self.slowdown.total(span),
            time_spent: verdicts.time_spent(),
            verdict: verdicts.main_verdict(),
            was_shared: self.tenancy.was_shared(),
            had_known_command: self.tenancy.had_known_command,
        }
    }
}
