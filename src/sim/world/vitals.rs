//! A GPU's state as it follows from the work on it: memory, utilisation, power and link speed.

use super::jobs::MemoryUser;
use super::meter::Meter;
use super::state::World;
use super::work::GpuWork;
use crate::sample::PcieLink;
use crate::sim::plan::{Condition, Defect};
use crate::units::{Bytes, Rate, whole};

/// An idle GPU draws this share of its default power limit.
const IDLE_POWER: f64 = 0.1;
// These weights are fitted to the power of nine PyTorch jobs on an H200.
const EFFORT_OF_FULL_CLOCKS: f64 = 0.09;
const EFFORT_OF_VRAM: f64 = 0.9;
const EFFORT_OF_ARITHMETIC: f64 = 1.3;

impl World {
    /// Returns the memory that no other job can have: ours, and what the driver has lost track of.
    fn set_aside(&self, gpu: usize) -> Bytes {
        let orphaned = self.plan.defects(gpu, self.now).map(|defect| match defect {
            Defect::OrphanMemory(size) => *size,
            _ => Bytes::ZERO,
        });
        orphaned.sum::<Bytes>() + self.memory.held[gpu]
    }

    /// Lists the jobs on a GPU, each with the memory of one of its processes.
    pub fn holders(&self, gpu: usize) -> Vec<MemoryUser<'_>> {
        let room = self.plan.usable_memory(gpu) - self.set_aside(gpu);
        self.jobs.holders(gpu, room, &self.plan, self.now)
    }

    /// This leaves out the driver's reserve.
    pub fn used_memory(&self, gpu: usize) -> Bytes {
        let jobs = self.holders(gpu).into_iter();
        let held: Bytes =
            jobs.map(|holder| holder.per_process * self.jobs.pids(holder.job).count() as u64).sum();
        (held + self.set_aside(gpu)).min(self.plan.usable_memory(gpu))
    }

    pub fn free_memory(&self, gpu: usize) -> Bytes {
        self.plan.usable_memory(gpu) - self.used_memory(gpu)
    }

    /// Returns how much is in use of a total, such as the host's memory or the cgroup's limit. The
    /// rest of the system takes a sixteenth of it, and our buffers come on top.
    pub fn host_memory_used(&self, of: Bytes) -> Bytes {
        Bytes(of.0 / 16) + self.memory.on_host()
    }

    pub fn host_memory_free(&self) -> Bytes {
        let host = &self.plan.host;
        let total = host.memory_limit.map_or(host.memory, |limit| limit.min(host.memory));
        total - self.host_memory_used(total)
    }

    pub fn utilization(&self, gpu: usize) -> u32 {
        whole(100.0 * self.work_meters[gpu].work().utilization)
    }

    /// Returns how hard the GPU works, from 0 to 1. Its power and temperature follow from that.
    pub fn effort(&self, gpu: usize) -> f64 {
        self.effort_for(gpu, self.work_meters[gpu].work())
    }

    fn effort_for(&self, gpu: usize, work: &GpuWork) -> f64 {
        let awake = if work.utilization > 0.0 { EFFORT_OF_FULL_CLOCKS } else { 0.0 };
        let vram = self.meters.rate(gpu, Meter::Vram) / self.plan.card.vram_peak();
        (awake + EFFORT_OF_VRAM * vram + EFFORT_OF_ARITHMETIC * work.mean_arithmetic).min(1.0)
    }

    pub(super) fn watts_for(&self, gpu: usize, work: &GpuWork) -> f64 {
        let limit = f64::from(self.power_limit_watts(gpu));
        if self.is_in(gpu, Condition::PowerCap) {
            return limit;
        }
        let share = IDLE_POWER + (1.0 - IDLE_POWER) * self.effort_for(gpu, work);
        (f64::from(self.plan.card.watts) * share).min(limit)
    }

    pub fn is_in(&self, gpu: usize, wanted: Condition) -> bool {
        self.plan.conditions(gpu, self.now).any(|condition| condition == wanted)
    }

    pub fn power_limit_watts(&self, gpu: usize) -> u32 {
        let set = self.plan.conditions(gpu, self.now).find_map(|condition| match condition {
            Condition::PowerLimit { watts } => Some(watts),
            _ => None,
        });
        set.unwrap_or(self.plan.card.watts)
    }

    pub fn is_saving_power(&self, gpu: usize) -> bool {
        self.plan.card.idles
            && self.objects.context_on(gpu).is_none()
            && self.utilization(gpu) == 0
            && self.meters.rate(gpu, Meter::Vram) == Rate::ZERO
    }

    pub fn current_link(&self, gpu: usize) -> PcieLink {
        let link = self.plan.trained_link(gpu, self.now);
        if self.plan.card.unified {
            // This is the placeholder that a GB10 reports.
            return PcieLink { generation: 1, width: 1 };
        }
        if self.is_saving_power(gpu) { PcieLink { generation: 1, ..link } } else { link }
    }

    pub fn link_is_asleep(&self, gpu: usize, link: usize) -> bool {
        let meters = [Meter::LinkIn(link), Meter::LinkOut(link)];
        self.plan.nvlink.sleep
            && meters.iter().all(|meter| self.meters.rate(gpu, *meter) == Rate::ZERO)
    }
}
