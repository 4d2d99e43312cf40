//! The PCIe link of each GPU, the links above it, and their errors.

use std::time::Duration;

use super::{Case, Finding, Severity, grouped, known, names};
use crate::model::{Gpu, topology};
use crate::sample::{GpuId, Missing, PcieLink};
use crate::units::{Moment, counted, rough_duration};

pub(super) const SLOW_LINK: &str = "pcie-link-slow";
pub(super) const NARROW_HOP: &str = "pcie-narrow-hop";

/// Grace systems and GB10 carry no data over PCIe.
fn uses_pcie(gpu: &Gpu) -> bool {
    gpu.info.c2c.is_none() && gpu.info.best_link != Err(Missing::Unsupported)
}

fn percent_lost(link: PcieLink, best: PcieLink) -> f64 {
    (1.0 - link.ceiling() / best.ceiling()) * 100.0
}

pub fn own_link(case: &mut Case<'_>) {
    let tested: Vec<_> = case
        .results(None)
        .filter_map(|result| Some((result.from.gpu().or(result.to.gpu())?, result.link?)))
        .collect();
    let links = case.each_of(uses_pcie, |gpu| {
        let best = known(gpu.info.best_link)?;
        // The best of a test's looks, since the first may catch the link still waking up.
        let in_test = tested.iter().filter(|look| look.0 == gpu.id()).map(|look| look.1).max();
        // Lanes are not shed to save power while the GPU is at full performance.
        let narrow = gpu
            .frame
            .pcie_link
            .ok()
            .filter(|now| now.width < best.width && gpu.frame.full_performance == Ok(true));
        let link = gpu
            .watch
            .link_under_load()
            .or(in_test)
            .or(narrow.map(|now| PcieLink { width: now.width, ..best }));
        Ok((
            link.ok_or(
                "idle, and an idle link may slow down to save power; needs the active test",
            )?,
            best,
        ))
    });
    let degraded = links.iter().filter(|(_, (link, best))| link.ceiling() < best.ceiling());
    for ((link, best), gpus) in grouped(degraded.map(|(gpu, links)| (*links, *gpu))) {
        let ids: Vec<GpuId> = gpus.iter().map(|gpu| gpu.id()).collect();
        let better: Vec<GpuId> = links
            .iter()
            .filter(|(_, (other, _))| other.ceiling() >= best.ceiling())
            .map(|(gpu, _)| gpu.id())
            .collect();
        let slot_is_known =
            gpus.iter().all(|gpu| gpu.info.hops.last().is_some_and(|hop| hop.best.is_ok()));
        let siblings = if better.is_empty() {
            String::new()
        } else {
            format!(" Under load, {} did reach that.", names(&better))
        };
        let (severity, can) =
            match (slot_is_known, better.is_empty() && link.generation >= best.generation) {
                (true, _) => (Severity::Fault, "The card and its slot can both do"),
                // The slot may well have no more lanes than this.
                (false, true) => (Severity::Note, "The slot is hidden from here; the card can do"),
                (false, false) => (Severity::Fault, "The driver says that it can do"),
            };
        let summary = format!(
            "The PCIe link of {} runs at {link} under load, losing {:.0}% of its bandwidth.",
            names(&ids),
            percent_lost(link, best)
        );
        case.report(
            Finding::new(SLOW_LINK, severity, ids, summary)
                .evidence(format!(
                    "{can} {best}, which is {} against {}.{siblings}",
                    best.ceiling(),
                    link.ceiling()
                ))
                .next(
                    "Reseat the card and any riser, and check the slot's link speed and \
                     bifurcation in the firmware. `sudo lspci -vv` shows LnkCap and LnkSta.",
                ),
        );
    }
}

pub fn path(case: &mut Case<'_>) {
    let paths = case.each_of(uses_pcie, |gpu| {
        let visible = gpu.info.hops.iter().any(|hop| hop.link.is_ok());
        visible
            .then(|| topology::narrowest_hop(&gpu.info))
            .ok_or_else(|| "sysfs shows no real bridge above the GPU, as in a VM".to_owned())
    });
    // A GPU's own link is the other rule's business.
    let above = paths.into_iter().filter_map(|(gpu, hop)| {
        Some((hop.filter(|hop| Some(*hop) != gpu.info.hops.last())?, gpu))
    });
    for (hop, gpus) in grouped(above) {
        let (Ok(link), Ok(best), Ok(own)) = (hop.link, hop.best, gpus[0].info.best_link) else {
            continue;
        };
        let ids: Vec<GpuId> = gpus.iter().map(|gpu| gpu.id()).collect();
        let (severity, cause, next) = if link == best {
            (
                Severity::Note,
                "which is all that it can do".to_owned(),
                "For full speed, move the GPUs to slots with a wider path.".to_owned(),
            )
        } else {
            let next = format!(
                "Reseat the cable or riser on that port, then compare LnkSta with LnkCap in `sudo \
                 lspci -vv -s {}`.",
                hop.port
            );
            (Severity::Warning, format!("though both of its ends can do {best}"), next)
        };
        let summary = format!(
            "The PCIe port {} runs at {link}, which limits {} behind it.",
            hop.port,
            names(&ids)
        );
        case.report(
            Finding::new(NARROW_HOP, severity, ids, summary)
                .evidence(format!(
                    "The GPU's own link is {own} ({}), but that hop carries {}, {cause}: {:.0}% \
                     is lost.",
                    own.ceiling(),
                    link.ceiling(),
                    percent_lost(link, own)
                ))
                .next(next),
        );
    }
}

/// DCGM's limit of replays a minute: 8, 16 and 31 at x16 on Gen3, Gen4 and Gen5.
fn replay_limit(link: PcieLink) -> f64 {
    (link.ceiling().in_gb() * 31.0 / 63.0).round().max(2.0)
}

pub fn errors(case: &mut Case<'_>) {
    let watched = case.model.now().since(Moment::START);
    for (gpu, (errors, link)) in case
        .each_of(uses_pcie, |gpu| Ok((known(gpu.frame.pcie_errors)?, known(gpu.info.best_link)?)))
    {
        let (lately, limit) = (gpu.watch.pcie_replays_lately(), replay_limit(link));
        let per_minute = lately as f64 * 60.0
            / watched.clamp(Duration::from_secs(1), Duration::from_mins(1)).as_secs_f64();
        let uncorrectable = errors.uncorrectable.unwrap_or(0);
        // In a short watch a replay or two would pass for a high rate.
        if (per_minute > limit && lately as f64 > limit.min(4.0)) || uncorrectable > 0 {
            let worse = if uncorrectable > 0 {
                format!(
                    ", and {}",
                    counted(
                        usize::try_from(uncorrectable).unwrap_or(usize::MAX),
                        "uncorrectable error"
                    )
                )
            } else {
                String::new()
            };
            case.report(
                Finding::new(
                    "pcie-errors",
                    Severity::Warning,
                    [gpu.id()],
                    format!("PCIe errors are rising on {}.", names(&[gpu.id()])),
                )
                .evidence(format!(
                    "{} replays in {}, lately {per_minute:.0} a minute where {link} should stay \
                     under {limit:.0}{worse}.",
                    errors.replays,
                    rough_duration(watched)
                ))
                .next(
                    "Reseat the card and any riser, and look for AER messages in `dmesg`. If a \
                     lower generation stops them, the signal is poor.",
                ),
            );
        }
    }
}
