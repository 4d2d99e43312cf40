//! GPU Performance Monitoring: mean rates between two samples, on Hopper and later.

use super::counters::wire_bytes;
use super::supported;
use crate::driver::nvml::{NvmlError, NvmlResult};
use crate::sim::plan::{Defect, LinkCounters, Plan};
use crate::sim::world::{Meter, World};
use crate::units::{Bytes, Moment};

/// GPM sees fewer read requests than the byte counters do.
const READ_REQUESTS: f64 = 0.06;
const C2C_PROTOCOL: f64 = 1.1;

pub struct Sample {
    gpu: usize,
    /// When the hardware last refreshed the totals, which may be well before the sample.
    refreshed: Moment,
    totals: Vec<f64>,
}

impl Sample {
    pub fn take(world: &World, gpu: usize) -> NvmlResult<Self> {
        world.since_branch(520)?;
        supported(world.plan.has_gpm())?;
        if world.plan.suffers(gpu, &Defect::GpmDenied, world.now) {
            return Err(NvmlError::NO_PERMISSION);
        }
        let (refreshed, totals) = world.meters.published(gpu, world.now);
        Ok(Self { gpu, refreshed, totals })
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
        let seconds = later.refreshed.since(self.refreshed).as_secs_f64();
        // Links that the GPU lacks, and two samples of one refresh, give a successful zero.
        let mib_per_second = |meter: Meter| {
            let totals = self.totals.get(meter.index()).zip(later.totals.get(meter.index()));
            let bytes = totals.map_or(0.0, |(before, after)| after - before);
            if seconds > 0.0 { bytes / seconds / Bytes::mib(1).as_f64() } else { 0.0 }
        };
        Ok(ids.iter().map(|id| metric(plan, *id, mib_per_second)).collect())
    }
}

fn metric(plan: &Plan, id: u32, rate: impl Fn(Meter) -> f64) -> NvmlResult<f64> {
    let nvlink = || supported(plan.nvlink.counters != LinkCounters::Absent);
    // Each link has two ids in a row, RX first.
    let per_link = |position: u32| {
        let (link, sent) = (position as usize / 2, position % 2 == 1);
        nvlink().map(|()| rate(if sent { Meter::LinkOut(link) } else { Meter::LinkIn(link) }))
    };
    let all_links = |meter: fn(usize) -> Meter| {
        nvlink().map(|()| (0..plan.card.links).map(meter).map(&rate).sum())
    };
    let c2c = |meter| supported(plan.card.c2c_links > 0).map(|()| rate(meter));
    match id {
        10 => Ok(100.0 * rate(Meter::Vram) * Bytes::mib(1).as_f64() / plan.card.vram_peak().0),
        20 => Ok(wire_bytes(plan, Meter::HostOut, READ_REQUESTS, &rate)),
        21 => Ok(wire_bytes(plan, Meter::HostIn, READ_REQUESTS, &rate)),
        60 => all_links(Meter::LinkIn),
        61 => all_links(Meter::LinkOut),
        62..=97 => per_link(id - 62),
        100 => c2c(Meter::HostOut).map(|data| data * C2C_PROTOCOL),
        101 => c2c(Meter::HostIn).map(|data| data * C2C_PROTOCOL),
        102 => c2c(Meter::HostOut),
        103 => c2c(Meter::HostIn),
        _ => Err(NvmlError::NOT_SUPPORTED),
    }
}
