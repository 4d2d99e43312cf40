//! GPU Performance Monitoring: mean rates between two samples, on Hopper and later.

use super::counters::wire_bytes;
use super::support::supported;
use crate::driver::nvml::{NvmlError, NvmlResult};
use crate::sim::plan::{Defect, KernelLoad, LinkCounters, Plan};
use crate::sim::world::{Meter, PublishedTotals, World};
use crate::units::{Bytes, Moment};

/// GPM sees fewer read requests than the byte counters do.
const READ_REQUESTS: f64 = 0.06;
const C2C_PROTOCOL: f64 = 1.1;
/// The integer and FP32 units work for this share of the time that the tensor units do.
const SHARE_OF_OTHER_UNITS: f64 = 0.2;

pub struct SimGpmSample {
    gpu: usize,
    /// The hardware last refreshed the totals at this moment, which may be well before the sample.
    refreshed: Moment,
    totals: Vec<f64>,
    kernel_seconds: KernelLoad,
}

impl SimGpmSample {
    pub fn take(world: &World, gpu: usize) -> NvmlResult<Self> {
        world.since_branch(520)?;
        supported(world.plan.has_gpm())?;
        if world.plan.suffers(gpu, &Defect::GpmDenied, world.now) {
            return Err(NvmlError::NO_PERMISSION);
        }
        let PublishedTotals { refreshed, totals } = world.meters.published(gpu, world.now);
        let kernel_seconds = world.work_meters[gpu].published_kernel_seconds(world.now);
        Ok(Self { gpu, refreshed, totals, kernel_seconds })
    }

    pub fn metrics_until(
        &self,
        later: &Self,
        ids: &[u32],
        plan: &Plan,
    ) -> NvmlResult<Vec<NvmlResult<f64>>> {
        if self.gpu != later.gpu || self.refreshed > later.refreshed {
            return Err(NvmlError::INVALID_ARGUMENT);
        }
        let interval = SampleInterval { earlier: self, later, plan };
        Ok(ids.iter().map(|id| interval.metric(*id)).collect())
    }
}

struct SampleInterval<'a> {
    earlier: &'a SimGpmSample,
    later: &'a SimGpmSample,
    plan: &'a Plan,
}

impl SampleInterval<'_> {
    fn metric(&self, id: u32) -> NvmlResult<f64> {
        match id {
            1 => Ok(self.kernel_percents().running),
            2 => Ok(self.kernel_percents().resident),
            // The tensor units are the busiest. Ids 4, 11, 12 and 13 are integer, FP64, FP32 and FP16.
            5 => Ok(self.kernel_percents().arithmetic),
            4 | 12 => Ok(self.kernel_percents().arithmetic * SHARE_OF_OTHER_UNITS),
            11 | 13 => Ok(0.0),
            10 => Ok(self.vram_percent()),
            20 => Ok(self.pcie(Meter::HostOut)),
            21 => Ok(self.pcie(Meter::HostIn)),
            60 => self.all_links(Meter::LinkIn),
            61 => self.all_links(Meter::LinkOut),
            62..=97 => self.one_link(id - 62),
            100 => self.c2c(Meter::HostOut).map(|data| data * C2C_PROTOCOL),
            101 => self.c2c(Meter::HostIn).map(|data| data * C2C_PROTOCOL),
            102 => self.c2c(Meter::HostOut),
            103 => self.c2c(Meter::HostIn),
            _ => Err(NvmlError::NOT_SUPPORTED),
        }
    }

    fn seconds(&self) -> f64 {
        self.later.refreshed.since(self.earlier.refreshed).as_secs_f64()
    }

    fn kernel_percents(&self) -> KernelLoad {
        let (gained, seconds) =
            (self.later.kernel_seconds - self.earlier.kernel_seconds, self.seconds());
        if seconds > 0.0 { gained * (100.0 / seconds) } else { KernelLoad::default() }
    }

    /// Links that the GPU lacks, and two samples of one refresh, give a successful zero.
    fn mib_per_second(&self, meter: Meter) -> f64 {
        let seconds = self.seconds();
        let totals =
            self.earlier.totals.get(meter.index()).zip(self.later.totals.get(meter.index()));
        let bytes = totals.map_or(0.0, |(before, after)| after - before);
        if seconds > 0.0 { bytes / seconds / Bytes::mib(1).as_f64() } else { 0.0 }
    }

    fn vram_percent(&self) -> f64 {
        100.0 * self.mib_per_second(Meter::Vram) * Bytes::mib(1).as_f64()
            / self.plan.card.vram_peak().0
    }

    fn pcie(&self, meter: Meter) -> f64 {
        wire_bytes(self.plan, meter, READ_REQUESTS, |meter| self.mib_per_second(meter))
    }

    /// Each link has two ids in a row, RX first.
    fn one_link(&self, position: u32) -> NvmlResult<f64> {
        supported(self.plan.nvlink.counters != LinkCounters::Absent)?;
        let meter = if position % 2 == 1 { Meter::LinkOut } else { Meter::LinkIn };
        Ok(self.mib_per_second(meter(position as usize / 2)))
    }

    fn all_links(&self, meter: fn(usize) -> Meter) -> NvmlResult<f64> {
        supported(self.plan.nvlink.counters != LinkCounters::Absent)?;
        Ok((0..self.plan.card.links).map(|link| self.mib_per_second(meter(link))).sum())
    }

    fn c2c(&self, meter: Meter) -> NvmlResult<f64> {
        supported(self.plan.card.c2c_links > 0).map(|()| self.mib_per_second(meter))
    }
}
