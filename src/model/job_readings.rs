//! Takes from a GPU's latest frame what its job is judged on.

use std::time::Duration;

use super::channel::Channel;
use super::facts::{JobSign, Occupancy};
use super::gpu::Gpu;
use super::job::{Activity, LinkCapacity};
use super::topology::narrowest_hop;
use crate::sample::{GpuFrame, Missing, PcieLink, Reading};
use crate::units::Rate;

/// Large copies from pinned memory reach about this share of a link's ceiling, in wire bytes.
const ATTAINABLE_SHARE: f64 = 0.8;

pub fn activity(gpu: &Gpu, time: Duration, busy_network: Rate) -> Activity {
    let occupancy = Occupancy::of_anyone(&gpu.info, &gpu.frame);
    Activity {
        time,
        kernels: gpu.traffic.kernels,
        utilization: gpu.frame.utilization_percent.map(|percent| f64::from(percent) / 100.0),
        host: gpu.traffic.host,
        nvlink_share: share_of_ceiling(gpu.nvlink_channel()),
        vram_share: share_of_ceiling(gpu.vram_channel()),
        busy_network,
        power_share: power_share(&gpu.frame),
        has_job: match occupancy.other_job() {
            Some(JobSign::CannotTell) => {
                Err(gpu.frame.status.missing().unwrap_or(Missing::Unsupported))
            }
            sign => Ok(sign.is_some()),
        },
        processes: occupancy.compute_processes(),
    }
}

fn power_share(frame: &GpuFrame) -> Reading<f64> {
    Ok(f64::from(frame.power_milliwatts?) / f64::from(frame.health.power_limit?.0.max(1)))
}

fn share_of_ceiling(channel: Channel) -> Reading<f64> {
    Ok((channel.rates?.larger() / channel.ceiling?).min(1.0))
}

pub fn link_capacity(gpu: &Gpu) -> LinkCapacity {
    let ceiling = gpu.present_host_ceiling().ok();
    let narrower_above = narrowest_hop(&gpu.info).and_then(|hop| hop.link.ok());
    let uplinks = narrower_above.into_iter().chain(gpu.info.narrower_claimed_uplink());
    let uplinks = uplinks.filter(|_| gpu.info.c2c.is_none()).map(PcieLink::ceiling);
    let best = gpu.info.best_pcie_link().ok().filter(|_| gpu.has_degraded_link());
    LinkCapacity {
        ceiling,
        attainable: ceiling.map(|own| uplinks.fold(own, Rate::min) * ATTAINABLE_SHARE),
        undegraded_ceiling: best.map(PcieLink::ceiling),
    }
}
