//! The most that a link or a route can carry.

use crate::sample::{GpuInfo, Hop, Machine, Missing, PcieLink, Place, Reading, Route};
use crate::units::Rate;

/// A GPU's own link to the host: its best generation, at the width that it has now.
pub fn host_ceiling(gpu: &GpuInfo, now: Reading<PcieLink>) -> Reading<Rate> {
    if let Some(c2c) = gpu.c2c {
        return c2c.ceiling;
    }
    let best = gpu.best_pcie_link()?;
    Ok(PcieLink { width: now.map_or(best.width, |now| now.width.min(best.width)), ..best }
        .ceiling())
}

/// The hop with the lowest ceiling, if it is lower than the GPU's own link.
pub fn narrowest_hop(gpu: &GpuInfo) -> Option<&Hop> {
    let own = gpu.best_link.ok()?.ceiling();
    let ceilings = gpu.hops.iter().filter_map(|hop| Some((hop, hop.link.ok()?.ceiling())));
    ceilings
        .filter(|(_, ceiling)| *ceiling < own)
        .min_by(|(_, one), (_, other)| one.0.total_cmp(&other.0))
        .map(|(hop, _)| hop)
}

/// The lowest ceiling from the GPU up, leaving out the topmost `shared` hops.
fn path_ceiling(gpu: &GpuInfo, shared: usize) -> Option<Rate> {
    let hops = gpu.hops.iter().skip(shared).filter(|_| gpu.c2c.is_none());
    let own = host_ceiling(gpu, Err(Missing::Gap)).ok()?;
    Some(hops.filter_map(|hop| hop.link.ok()).map(PcieLink::ceiling).fold(own, Rate::min))
}

/// How many hops two GPUs' paths have in common.
pub fn shared_hops(one: &GpuInfo, other: &GpuInfo) -> usize {
    one.hops.iter().zip(&other.hops).take_while(|(ours, theirs)| ours.port == theirs.port).count()
}

/// The most that `route` can carry between two places, in one direction. It is not known if a GPU at
/// either end is not watched, as when `--gpus` narrows a replay.
pub fn route_ceiling(machine: &Machine, from: Place, to: Place, route: Route) -> Option<Rate> {
    if is_unwatched(machine, from) || is_unwatched(machine, to) {
        return None;
    }
    match (gpu_at(machine, from), gpu_at(machine, to), route) {
        (Some(gpu), None, _) | (None, Some(gpu), _) => path_ceiling(gpu, 0),
        // Every byte is both read and written.
        (Some(gpu), Some(_), Route::Local) => gpu.vram_peak.ok().map(|peak| peak * 0.5),
        (Some(source), Some(target), Route::Nvlink) => nvlink_ceiling(source, target),
        (Some(_), Some(_), Route::Unknown) | (None, None, _) => None,
        (Some(source), Some(target), _) => {
            let shared = if route == Route::PciePeer { shared_hops(source, target) } else { 0 };
            Some(path_ceiling(source, shared)?.min(path_ceiling(target, shared)?))
        }
    }
}

fn nvlink_ceiling(source: &GpuInfo, target: &GpuInfo) -> Option<Rate> {
    let sum: Option<Rate> = source.links_to(target).iter().map(|link| link.speed.ok()).sum();
    sum.filter(|sum| *sum > Rate::ZERO)
}

pub(super) fn is_unwatched(machine: &Machine, place: Place) -> bool {
    place.gpu().is_some_and(|gpu| machine.gpu(gpu).is_none())
}

pub(super) fn gpu_at(machine: &Machine, place: Place) -> Option<&GpuInfo> {
    machine.gpu(place.gpu()?)
}
