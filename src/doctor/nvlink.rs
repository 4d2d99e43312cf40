//! NVLinks that are down, that count errors, or that a job leaves unused.

use super::{Case, Finding, Severity, known, names};
use crate::bench::probe;
use crate::model::Gpu;
use crate::model::topology::why_no_nvlink;
use crate::sample::{Basis, Duplex, GpuId, GpuInfo, LinkErrors, Missing, Process, Route, Verdict};
use crate::units::{Bytes, Moment, Rate, rough_duration, whole};

pub(super) const LINKS_DOWN: &str = "nvlink-down";
/// A PCIe link is heavily used above this share of its ceiling.
const HEAVY: f64 = 0.12;

fn has_links(gpu: &Gpu) -> bool {
    gpu.info.links != Err(Missing::Unsupported)
}

/// Hopper's PCIe cards wire 12 of the chip's 18 links to their bridges.
fn full_set(gpu: &GpuInfo) -> usize {
    let bridged_hopper = gpu.compute_major == Some(9)
        && ["NVL", "PCIe"].iter().any(|form| gpu.full_name().contains(form));
    let links = gpu.all_links().len();
    if bridged_hopper && gpu.active_links().count() <= 12 { links.min(12) } else { links }
}

pub fn links_up(case: &mut Case<'_>) {
    let gpus = case.each_of(
        |gpu| has_links(gpu) && !gpu.info.mig,
        |gpu| {
            known(gpu.info.links.as_ref().map_err(|why| *why))
                .map(|_| gpu.info.active_links().count())
        },
    );
    let switched = gpus.iter().any(|(gpu, _)| gpu.info.active_links().any(GpuInfo::is_switched));
    let most = gpus.iter().map(|(_, active)| *active).max().unwrap_or(0);
    let missing = |(gpu, active): &(&Gpu, usize)| {
        // A card may simply have no bridge; a module on a baseboard is always wired.
        let on_baseboard =
            switched || ["SXM", "HBM3"].iter().any(|form| gpu.info.full_name().contains(form));
        let wired = *active > 0
            || (on_baseboard
                && (most > 0 || (gpus.len() > 1 && !case.model.machine.host.virtual_machine)));
        if wired && !case.is_explained(gpu.id(), &[super::health::FABRIC]) {
            full_set(&gpu.info).saturating_sub(*active)
        } else {
            0
        }
    };
    let short: Vec<(&Gpu, usize, usize)> = gpus
        .iter()
        .map(|entry| (entry.0, entry.1, missing(entry)))
        .filter(|entry| entry.2 > 0)
        .collect();
    let Some(worst) = short.iter().max_by_key(|entry| entry.2) else { return };
    // Without a switch a dead link is down at both ends, so one GPU can explain all the others.
    let explains_all =
        !switched && short.len() > 2 && worst.2 * 2 >= short.iter().map(|entry| entry.2).sum();
    let blamed: Vec<GpuId> = short
        .iter()
        .map(|entry| entry.0.id())
        .filter(|gpu| !explains_all || *gpu == worst.0.id())
        .collect();
    let describe = |(gpu, active, _): &(&Gpu, usize, usize)| {
        let down: Vec<String> = gpu
            .info
            .all_links()
            .iter()
            .filter(|link| !link.active)
            .map(|link| link.link.to_string())
            .collect();
        let which =
            if *active == 0 { String::new() } else { format!(" (down: {})", down.join(", ")) };
        format!(
            "{} has {active} of its {} links up{which}",
            names(&[gpu.id()]),
            full_set(&gpu.info)
        )
    };
    let whole_ones: Vec<GpuId> = gpus
        .iter()
        .filter(|(gpu, active)| *active >= full_set(&gpu.info))
        .map(|(gpu, _)| gpu.id())
        .collect();
    let siblings = if whole_ones.is_empty() {
        String::new()
    } else {
        format!("; all are up on {}", names(&whole_ones))
    };
    let next = if switched {
        "Read /var/log/fabricmanager.log and `dmesg`, then power-cycle the node. Links that stay \
         down need a repair."
    } else {
        "With the power off, reseat the bridges or the module, and check that every bridge is \
         fitted."
    };
    case.report(
        Finding::new(
            LINKS_DOWN,
            Severity::Fault,
            blamed.clone(),
            format!("NVLinks are down on {}.", names(&blamed)),
        )
        .evidence(format!(
            "{}{siblings}.",
            short.iter().map(describe).collect::<Vec<_>>().join("; ")
        ))
        .next(next),
    );
}

pub fn errors(case: &mut Case<'_>) {
    let watched = case.model.now().since(Moment::START);
    let counted = |gpu: &Gpu| -> Result<Vec<(u32, LinkErrors)>, String> {
        let links: Vec<_> = gpu
            .frame
            .links
            .iter()
            .filter_map(|link| Some((link.link, link.errors.ok()?)))
            .collect();
        Some(links)
            .filter(|links| !links.is_empty())
            .ok_or_else(|| "the driver gives no error counts".to_owned())
    };
    for (gpu, links) in case.each_of(|gpu| gpu.info.has_active_links(), counted) {
        let noisy: Vec<_> = links.iter().filter(|(_, errors)| errors.total() > 0).collect();
        let Some((link, errors)) = noisy.iter().max_by_key(|(_, errors)| errors.total()) else {
            continue;
        };
        let per_second = |count: u64| count as f64 / watched.as_secs_f64().max(1.0);
        let (pace, unit) = if per_second(errors.total()) >= 1.0 {
            (per_second(errors.total()), "a second")
        } else {
            (per_second(errors.total()) * 3600.0, "an hour")
        };
        let others = match noisy.len() - 1 {
            0 => "its other links are quiet".to_owned(),
            more => format!("{more} more of its links gained errors too"),
        };
        // DCGM fails a link at 100 CRC errors a second.
        let severity =
            if per_second(errors.crc) >= 100.0 { Severity::Fault } else { Severity::Warning };
        case.report(
            Finding::new(
                "nvlink-errors",
                severity,
                [gpu.id()],
                format!(
                    "Link {link} of {} is gaining errors, {pace:.1} {unit}.",
                    names(&[gpu.id()])
                ),
            )
            .evidence(format!(
                "In {}: {} recoveries{} and {} CRC errors; {others}.",
                rough_duration(watched),
                errors.recoveries,
                errors.replays.map(|count| format!(", {count} replays")).unwrap_or_default(),
                errors.crc
            ))
            .next(
                "Look for Xid 74 in `dmesg`. If the count keeps rising, drain the node and have \
                 the link's hardware reseated or replaced.",
            ),
        );
    }
}

fn same_job(a: &Process, b: &Process) -> bool {
    match (&a.identity, &b.identity) {
        _ if a.pid == b.pid => true,
        (Some(a), Some(b)) => a.user == b.user && a.job == b.job,
        // Nothing says that they are apart.
        _ => true,
    }
}

pub fn unused(case: &mut Case<'_>) {
    let model = case.model;
    let gpus = case.each_of(
        |gpu| gpu.info.has_active_links(),
        |gpu| {
            let [host, nvlink] =
                gpu.watch.others_traffic().ok_or("too few readings of both PCIe and NVLink")?;
            Ok((host, nvlink, known(gpu.host_ceiling())? * HEAVY))
        },
    );
    let flat = |host: &Duplex<Rate>, nvlink: &Duplex<Rate>| {
        nvlink.rx.max(nvlink.tx) < host.rx.max(host.tx) * 0.02
    };
    let quiet: Vec<_> = gpus.iter().filter(|(_, (host, nvlink, _))| flat(host, nvlink)).collect();
    let mut pairs = Vec::new();
    for (from, (sent, ..)) in quiet.iter().filter(|(_, (host, _, heavy))| host.tx > *heavy) {
        for (to, (received, ..)) in quiet
            .iter()
            .filter(|(to, _)| to.id() != from.id() && !from.info.links_to(&to.info).is_empty())
        {
            let shared = from.frame.listed_processes().iter().any(|a| {
                !model.is_own(a) && to.frame.listed_processes().iter().any(|b| same_job(a, b))
            });
            if shared && (0.5..2.0).contains(&(received.rx / sent.tx)) {
                pairs.push((from.id(), to.id(), sent.tx, received.rx));
            }
        }
    }
    let Some((from, to, sent, received)) = pairs.first().copied() else { return };
    let ids: Vec<GpuId> = model
        .machine
        .ids()
        .into_iter()
        .filter(|gpu| pairs.iter().any(|pair| pair.0 == *gpu || pair.1 == *gpu))
        .collect();
    let test = case.results(Some(probe::PAIR)).find(|result| {
        result.flow.touches(from)
            && result.flow.touches(to)
            && result.judgement.verdict == Some(Verdict::Normal)
    });
    let link = test
        .and_then(|result| result.rate)
        .map(|rate| format!(" The link itself is fine: a test copy reached {rate} on it."))
        .unwrap_or_default();
    case.report(
        Finding::new(
            "nvlink-unused",
            Severity::Warning,
            ids.clone(),
            format!(
                "The job on {} may not have peer access on: it loads PCIe while NVLink idles.",
                names(&ids)
            ),
        )
        .evidence(format!(
            "{from} sends {sent} over PCIe and {to} receives {received}, with NVLink flat on \
             both.{link}"
        ))
        .next(
            "Call cudaDeviceEnablePeerAccess for each pair; pool memory needs \
             cudaMemPoolSetAccess too. With NCCL, unset NCCL_P2P_DISABLE. Offloading to the host \
             looks the same.",
        )
        .suspected(),
    );
}

pub fn small_copies(case: &mut Case<'_>) {
    if why_no_nvlink(&case.model.machine).is_some() {
        return;
    }
    let (small, large) = (case.measured(probe::SMALL), case.measured(probe::LARGE));
    let (Some(small), Some(large)) = (small.first(), large.first()) else { return };
    let (Some(slow), Some(fast), Some(short), Some(long)) =
        (small.rate, large.rate, small.seconds_per_op, large.seconds_per_op)
    else {
        return;
    };
    // A copy takes a fixed time plus its size over the top rate, so 90% needs nine fixed times' bytes.
    let top = Rate((large.flow.size - small.flow.size).as_f64() / (long - short));
    let fixed = short - small.flow.size.as_f64() / top.0;
    if slow / fast >= 0.9 || !(fixed > 0.0 && long > short) || small.proof.route != Route::Nvlink {
        return;
    }
    let route = match (small.proof.basis, small.proof.seen) {
        (Basis::Counters, Some(seen)) => {
            format!("NVLink's counters saw {seen} during the small one")
        }
        _ => "counters could not confirm the route".to_owned(),
    };
    let enough = Bytes(whole(9.0 * fixed * top.0)).rounded_up_to(Bytes::mib(1));
    case.report(
        Finding::new(
            "small-copies",
            Severity::Note,
            super::involved(&[small]),
            "A small peer copy goes over NVLink too, but its fixed cost keeps it well below the \
             link's speed.",
        )
        .evidence(format!(
            "{}: 4 MB copies reach {slow} and {} copies {fast}; {route}.",
            small.flow.label(),
            large.flow.size
        ))
        .next(format!(
            "Copy at least {enough} at a time to reach 90%. `gpulinktop bench sizes` draws the \
             whole curve."
        )),
    );
}
