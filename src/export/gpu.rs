//! A GPU's fields.

use super::field::{Field, object};
use super::health;
use crate::model::{Gpu, Model};
use crate::sample::{
    FarEnd, Hop, Identity, LinkFrame, LinkInfo, LinkState, Memory, MigSlice, Missing, PcieLink,
    Process, Reading,
};
use crate::units::whole as whole_number;

/// Why a fact that the driver gives once is missing.
pub fn why_undescribed(gpu: &Gpu) -> Missing {
    gpu.frame.status.missing().unwrap_or(Missing::Unsupported)
}

/// The fields that name a GPU.
pub fn identity(model: &Model, gpu: &Gpu) -> Field {
    let (info, why) = (&gpu.info, why_undescribed(gpu));
    object! {
        "index": info.id,
        "uuid": info.uuid.as_ref().ok_or(why),
        "name": info.name.as_ref().ok_or(why),
        "bus_id": info.bus_id.as_ref().ok_or(why),
        "cuda_index": model.frame.loads.cuda_index(info.id),
        "numa_node": info.node.ok_or(why),
    }
}

/// The same, with what `--identify` reads.
pub fn identity_for_a_vendor(model: &Model, gpu: &Gpu) -> Field {
    let (info, why) = (&gpu.info, why_undescribed(gpu));
    let hardware = object! {
        "serial": info.serial.as_ref().ok_or(why),
        "vbios_version": info.vbios.as_ref().ok_or(why),
    };
    identity(model, gpu).and(hardware).with_reasons()
}

/// The figures of the latest interval, without the lists.
pub fn summary(model: &Model, gpu: &Gpu) -> Field {
    describe(model, gpu, object! {})
}

/// Everything that is known of a GPU, and the reason for all that is not.
pub fn whole(model: &Model, gpu: &Gpu) -> Field {
    let links = gpu.info.all_links().iter().map(|info| link(gpu, info));
    let lists = object! {
        "mig_enabled": gpu.info.mig,
        "mig_instances": Field::list(gpu.frame.mig_slices.iter().map(mig_instance)),
        "processes": processes(model, gpu),
        "xids": xids(model, gpu),
    };
    describe(model, gpu, object! { "links": Field::list(links) }).and(lists).with_reasons()
}

fn mig_instance(slice: &MigSlice) -> Field {
    object! { "name": &slice.name, "memory": slice.memory.map(memory) }
}

fn processes(model: &Model, gpu: &Gpu) -> Reading<Field> {
    let processes = gpu.frame.processes.as_ref().map_err(|why| *why)?;
    Ok(Field::list(processes.iter().map(|one| process(model, gpu, one))))
}

fn xids(model: &Model, gpu: &Gpu) -> Reading<Field> {
    let xids = gpu.frame.xids.as_ref().map_err(|why| *why)?;
    Ok(Field::list(xids.iter().map(|xid| {
        object! { "time": model.machine.time_of(xid.at), "code": xid.code }
    })))
}

/// `nvlink_details` are added to the `nvlink` object, if the GPU has one.
fn describe(model: &Model, gpu: &Gpu, nvlink_details: Field) -> Field {
    let frame = &gpu.frame;
    let readings = object! {
        "status": frame.status,
        "pcie": host_link(gpu),
        "vram": gpu.traffic.vram.map(|rate| {
            object! { "bytes_per_s": rate, "ceiling_bytes_per_s": gpu.info.vram_peak }
        }),
        "nvlink": nvlink(gpu).map(|fields| fields.and(nvlink_details)),
        "memory": memory_with_holders(model, gpu),
        "bar1": frame.bar1.map(|bar1| object! { "total_bytes": bar1.total, "used_bytes": bar1.used }),
        "utilization_percent": frame.utilization_percent,
        "kernel_percent": gpu.traffic.kernels.map(|kernels| whole_number::<u32>(kernels.running * 100.0)),
        "power_watts": frame.power_milliwatts.map(|milliwatts| f64::from(milliwatts) / 1000.0),
        "temperature_celsius": frame.temperature_celsius,
        "stretched_interval_s": gpu.watch.stretched_interval(),
    };
    identity(model, gpu).and(readings).and(health::fields(gpu))
}

fn memory_with_holders(model: &Model, gpu: &Gpu) -> Reading<Field> {
    let totals = memory(gpu.frame.memory?);
    let account = model.account(gpu)?;
    // With no list of processes, nobody's share is known to be zero.
    let listed = gpu.frame.processes.as_ref().map_err(|why| *why);
    Ok(totals.and(object! {
        "unattributed_bytes": account.unattributed,
        "processes_bytes": listed.map(|_| account.processes),
        "own_context_bytes": listed.map(|_| account.own_context),
        "own_buffers_bytes": listed.map(|_| account.own_buffers),
    }))
}

fn memory(memory: Memory) -> Field {
    object! {
        "total_bytes": memory.total,
        "used_bytes": memory.used,
        "reserved_bytes": memory.reserved.ok_or(Missing::Unsupported),
        "free_bytes": memory.free(),
    }
}

/// The state of the link to the host, without its traffic.
pub fn host_link_state(gpu: &Gpu) -> Field {
    let now = unless_c2c(gpu, gpu.frame.pcie_link);
    let best = unless_c2c(gpu, gpu.info.best_pcie_link());
    let under_load = now.and_then(|_| gpu.watch.link_under_load().ok_or(Missing::Gap));
    object! {
        "ceiling_bytes_per_s": gpu.host_ceiling(),
        "kind": gpu.info.host_route(),
        "generation": now.map(|link| link.generation),
        "width": now.map(|link| link.width),
        "max_generation": best.map(|link| link.generation),
        "max_width": best.map(|link| link.width),
        "under_load": under_load.map(pcie_link),
        "degraded": best.and(gpu.present_link()).map(|present| present.is_degraded),
    }
}

/// A C2C system's PCIe link is a placeholder, or carries no payload.
fn unless_c2c(gpu: &Gpu, link: Reading<PcieLink>) -> Reading<PcieLink> {
    if gpu.info.c2c.is_some() { Err(Missing::Unsupported) } else { link }
}

fn host_link(gpu: &Gpu) -> Field {
    let (traffic, errors) = (&gpu.traffic, gpu.frame.pcie_errors);
    let rates = object! {
        "rx_bytes_per_s": traffic.host.map(|rates| rates.rx),
        "tx_bytes_per_s": traffic.host.map(|rates| rates.tx),
    };
    rates.and(host_link_state(gpu)).and(object! {
        "source": gpu.frame.host_traffic.map(|traffic| traffic.source),
        "basis": if gpu.info.c2c.is_some() { "payload" } else { "wire" },
        "estimated": traffic.estimated,
        "errors": errors.map(|errors| object! {
            "replays": errors.replays,
            "replays_last_minute": gpu.watch.pcie_replays_lately(),
            "correctable": errors.correctable.ok_or(Missing::Unsupported),
            "uncorrectable": errors.uncorrectable.ok_or(Missing::Unsupported),
            "driver_total_replays": errors.driver_total_replays.ok_or(Missing::Unsupported),
        }),
    })
}

fn nvlink(gpu: &Gpu) -> Reading<Field> {
    let links = gpu.nvlinks()?;
    Ok(object! {
        "rx_bytes_per_s": gpu.traffic.nvlink.map(|rates| rates.rx),
        "tx_bytes_per_s": gpu.traffic.nvlink.map(|rates| rates.tx),
        "ceiling_bytes_per_s": gpu.nvlink_ceiling(),
        "basis": "payload",
        "partial": gpu.traffic.nvlink_partial,
        "links_up": count_links_up(gpu, links),
        "link_count": links.len(),
    })
}

fn count_links_up(gpu: &Gpu, links: &[LinkInfo]) -> Reading<usize> {
    links.iter().map(|link| Ok(usize::from(link_state(gpu, link)? != LinkState::Inactive))).sum()
}

pub fn link_frame<'a>(gpu: &'a Gpu, link: &LinkInfo) -> Reading<&'a LinkFrame> {
    let found = gpu.frame.links.iter().find(|frame| frame.link == link.link);
    found.ok_or(gpu.frame.status.missing().unwrap_or(Missing::Gap))
}

pub fn link_state(gpu: &Gpu, link: &LinkInfo) -> Reading<LinkState> {
    link_frame(gpu, link)?.state
}

/// How a link is wired, without its traffic.
pub fn link_wiring(gpu: &Gpu, link: &LinkInfo) -> Field {
    let far_end = match link.far_end {
        FarEnd::Gpu(_) => Ok("gpu"),
        FarEnd::HiddenGpu => Ok("hidden-gpu"),
        FarEnd::Switch => Ok("switch"),
        FarEnd::Cpu => Ok("cpu"),
        FarEnd::Unknown if link.active => Err(Missing::Unsupported),
        FarEnd::Unknown => Err(Missing::Inactive),
    };
    let peer = if let FarEnd::Gpu(peer) = link.far_end { Some(peer) } else { None };
    object! {
        "link": link.link,
        "state": link_state(gpu, link),
        "peer_gpu": far_end.map(|_| peer),
        "far_end": far_end,
        "far_bus_id": far_end.and(link.far_bus_id.as_ref().ok_or(Missing::Unsupported)),
        "version": link.version.as_ref().map_err(|why| *why),
        "ceiling_bytes_per_s": link.speed,
    }
}

fn link(gpu: &Gpu, link: &LinkInfo) -> Field {
    let frame = link_frame(gpu, link);
    let rates = frame.and_then(|_| gpu.traffic.link(link.link));
    link_wiring(gpu, link).and(object! {
        "rx_bytes_per_s": rates.map(|rates| rates.rx),
        "tx_bytes_per_s": rates.map(|rates| rates.tx),
        "errors": frame.and_then(|frame| frame.errors).map(|errors| object! {
            "replays": errors.replays.ok_or(Missing::Unsupported),
            "recoveries": errors.recoveries,
            "crc": errors.crc,
            "last_minute": gpu.watch.link_errors_lately(link.link),
            "driver_total": errors.driver_total.ok_or(Missing::Unsupported),
        }),
    })
}

pub fn pcie_link(link: PcieLink) -> Field {
    object! {
        "generation": link.generation,
        "width": link.width,
        "ceiling_bytes_per_s": link.ceiling(),
    }
}

pub fn hop(hop: &Hop) -> Field {
    object! { "port": &hop.port, "link": hop.link.map(pcie_link), "best": hop.best.map(pcie_link) }
}

fn process(model: &Model, gpu: &Gpu, process: &Process) -> Field {
    let why_unread = if process.awaits_lookup { Missing::Gap } else { Missing::Denied };
    let identity: Reading<&Identity> = process.identity.as_deref().ok_or(why_unread);
    let track = process.used.and_then(|_| gpu.track(process).ok_or(Missing::Gap));
    let change = track.and_then(|track| track.change_per_minute().ok_or(Missing::Gap));
    object! {
        "pid": process.pid,
        "used_bytes": process.used,
        "kind": process.kind,
        "own": model.is_own(process),
        "user": identity.and_then(|known| known.user.as_ref().ok_or(Missing::Denied)),
        "command": identity.and_then(|known| known.command.as_ref().ok_or(Missing::Denied)),
        "job": identity.map(|known| known.job.as_ref()),
        "identity_certain": identity.is_ok_and(|known| known.certain),
        "peak_bytes": track.map(|track| track.peak),
        "change_bytes_per_min": change.map(Field::signed),
        "rss_bytes": process.resident.ok_or(why_unread),
        "utilization_percent": gpu.utilization_percent_of(process),
        "cpu_percent": identity.and_then(|_| process.cpu_percent.ok_or(Missing::Gap)),
        "growth": track.map(|track| track.growth.map(|growth| object! {
            "bytes_per_s": growth.rate,
            "seen_for_s": growth.over,
            "full_in_s": gpu.full_in(process).ok_or(Missing::Unsupported),
        })),
    }
}
