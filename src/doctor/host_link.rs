//! The PCIe link of each GPU, the links above it, and their errors.

use std::time::Duration;

use super::advice;
use super::examination::{Examination, GpuEvidence, NoEvidence, by_evidence};
use super::finding::{Finding, FindingId, Severity};
use super::words::{count_of, driver_total, ids, name, names};
use crate::model::facts::Mounting;
use crate::model::{Gpu, Model, topology};
use crate::sample::{ExperimentName, GpuId, Group, Hop, Missing, PcieErrors, PcieLink, grouped};
use crate::units::{Moment, rough_duration};

/// Grace systems and GB10 carry no data over PCIe.
pub fn uses_pcie(gpu: &Gpu) -> bool {
    gpu.info.c2c.is_none() && gpu.info.best_pcie_link() != Err(Missing::Unsupported)
}

pub fn percent_lost(link: PcieLink, best: PcieLink) -> f64 {
    (1.0 - link.ceiling() / best.ceiling()) * 100.0
}

/// A GPU's own link, as it was found.
#[derive(Clone, Copy, PartialEq)]
struct TrainedLink {
    link: PcieLink,
    best: PcieLink,
    /// Without a load only the width is known, since an idle link lowers its generation.
    was_under_load: bool,
    /// What it ran at earlier in this watch, if that was better.
    earlier: Option<PcieLink>,
    slot_is_visible: bool,
    mounting: Mounting,
}

impl TrainedLink {
    fn of(model: &Model, gpu: &Gpu) -> Result<Self, NoEvidence> {
        let best = gpu.info.best_pcie_link()?;
        let loaded = loaded_link(model, gpu);
        let link = loaded.or_else(|| narrowed_while_idle(gpu, best)).ok_or(NoEvidence::Because(
            "idle, and an idle link may slow down to save power; needs the active test",
        ))?;
        let own_hop = gpu.info.hops.last();
        let wider_at_start =
            own_hop.and_then(|hop| hop.link.ok()).filter(|start| start.width > link.width);
        let faster_under_load =
            gpu.watch.best_link_under_load().filter(|earlier| earlier.ceiling() > link.ceiling());
        Ok(Self {
            link,
            best,
            was_under_load: loaded.is_some(),
            earlier: faster_under_load.or(wider_at_start),
            slot_is_visible: own_hop.is_some_and(|hop| hop.best.is_ok()),
            mounting: gpu.mounting,
        })
    }

    fn is_degraded(self) -> bool {
        self.link.ceiling() < self.best.ceiling()
    }

    /// A slot may wire fewer lanes than its port claims, so a lack of lanes is a fault only on more
    /// evidence. A generation below what the driver says is possible needs none.
    fn severity(self, a_sibling_does_better: bool) -> Severity {
        let lacks_only_lanes = self.link.generation >= self.best.generation;
        if self.mounting.may_be_narrow_by_design() {
            Severity::Note
        } else if !lacks_only_lanes || a_sibling_does_better || self.earlier.is_some() {
            Severity::Fault
        } else if self.slot_is_visible {
            Severity::Warning
        } else {
            Severity::Note
        }
    }
}

/// The link as it was under a job's load or the active test's.
pub fn loaded_link(model: &Model, gpu: &Gpu) -> Option<PcieLink> {
    gpu.watch.link_under_load().or_else(|| link_during_test(model, gpu.id()))
}

/// The best of the active test's readings. Its first may catch the link still waking up, so one
/// alone counts only once the test is over.
fn link_during_test(model: &Model, gpu: GpuId) -> Option<PcieLink> {
    let readings: Vec<PcieLink> = (model.results_of(ExperimentName::Doctor))
        .filter(|result| result.flow.touches(gpu))
        .filter_map(|result| result.link)
        .collect();
    let is_over = model.conclusion_of(ExperimentName::Doctor).is_some();
    readings.iter().copied().max().filter(|_| is_over || readings.len() > 2)
}

/// Lanes are not shed to save power while the GPU is at full performance.
fn narrowed_while_idle(gpu: &Gpu, best: PcieLink) -> Option<PcieLink> {
    let width = gpu.frame.pcie_link.ok()?.width;
    (width < best.width && gpu.frame.full_performance == Ok(true))
        .then_some(PcieLink { width, ..best })
}

pub fn own_link(exam: &mut Examination<'_>) {
    let model = exam.model;
    let links = exam.gather_where(uses_pcie, |gpu| TrainedLink::of(model, gpu));
    let degraded = links.iter().filter(|link| link.evidence.is_degraded());
    for Group { key: trained, members: gpus } in by_evidence(degraded.copied()) {
        let better: Vec<GpuId> = (model.gpus.iter())
            .filter(|other| other.info.is_sibling_of(&gpus[0].info))
            .filter(|other| reaches(other, &links, trained))
            .map(Gpu::id)
            .collect();
        exam.report(slow_link(trained, &gpus, &better));
    }
}

/// Whether a GPU was seen to reach what the degraded link should. Its width shows even at rest.
fn reaches(gpu: &Gpu, links: &[GpuEvidence<'_, TrainedLink>], degraded: TrainedLink) -> bool {
    match links.iter().find(|judged| judged.gpu.id() == gpu.id()) {
        Some(judged) => judged.evidence.link.ceiling() >= degraded.best.ceiling(),
        None => {
            degraded.link.width < degraded.best.width
                && gpu.frame.pcie_link.is_ok_and(|link| link.width >= degraded.best.width)
        }
    }
}

fn slow_link(trained: TrainedLink, gpus: &[&Gpu], better: &[GpuId]) -> Finding {
    let TrainedLink { link, best, .. } = trained;
    let state = if trained.was_under_load {
        format!("runs at {link} under load")
    } else {
        format!("has {} of its {} lanes", link.width, best.width)
    };
    let summary = format!(
        "The PCIe link of {} {state}, losing {:.0}% of its bandwidth.",
        names(&ids(gpus)),
        percent_lost(link, best)
    );
    let who_can = match (trained.mounting.may_be_narrow_by_design(), trained.slot_is_visible) {
        (true, _) => "Such machines are often built so; the chips alone could do",
        (false, true) => "Both ends of the link can do",
        (false, false) => "The port above it is hidden from here; the driver says that it can do",
    };
    let mut evidence =
        vec![format!("{who_can} {best}, which is {} against {}.", best.ceiling(), link.ceiling())];
    evidence.extend(
        trained.earlier.map(|earlier| format!("Earlier in this watch it ran at {earlier}.")),
    );
    evidence.extend((!better.is_empty()).then(|| format!("{} did better.", names(better))));
    Finding::new(FindingId::PcieLinkSlow, trained.severity(!better.is_empty()), ids(gpus), summary)
        .evidence(evidence.join(" "))
        .next(advice::for_slow_pcie_link(gpus[0]))
        .remembered()
}

pub fn path(exam: &mut Examination<'_>) {
    let narrowest = exam.gather_where(uses_pcie, narrowest_hop_above);
    let by_hop =
        grouped(narrowest.into_iter().filter_map(|found| Some((found.evidence?, found.gpu))));
    for Group { key: hop, members: gpus } in by_hop {
        if let Some(finding) = narrow_hop(hop, &gpus) {
            exam.report(finding);
        }
    }
}

/// A GPU's own link is the business of [`own_link`].
fn narrowest_hop_above(gpu: &Gpu) -> Result<Option<&Hop>, NoEvidence> {
    if gpu.mounting == Mounting::Tunnel {
        return Err(NoEvidence::Because("a Thunderbolt or USB4 tunnel does not show its speed"));
    }
    if gpu.info.hops.iter().all(|hop| hop.link.is_err()) {
        return Err(NoEvidence::Because("sysfs shows no real bridge above the GPU, as in a VM"));
    }
    Ok(topology::narrowest_hop(&gpu.info).filter(|hop| Some(*hop) != gpu.info.hops.last()))
}

fn narrow_hop(hop: &Hop, gpus: &[&Gpu]) -> Option<Finding> {
    let (link, best, own) = (hop.link.ok()?, hop.best.ok()?, gpus[0].info.best_link.ok()?);
    let mounting = gpus[0].mounting;
    let (severity, cause, next_step) = if link == best {
        let next_step = if mounting == Mounting::Slot {
            "For full speed, move the GPUs to slots with a wider path."
        } else {
            "Nothing is broken: the machine is built that way."
        };
        (Severity::Note, "which is all that it can do".to_owned(), next_step.to_owned())
    } else {
        let next_step = format!(
            "{} `sudo lspci -vv -s {}` shows the port's LnkCap and LnkSta.",
            advice::for_pcie_link(mounting),
            hop.port
        );
        (Severity::Warning, format!("though both of its ends can do {best}"), next_step)
    };
    let summary = format!(
        "The PCIe port {} runs at {link}, which limits {} behind it.",
        hop.port,
        names(&ids(gpus))
    );
    let finding = Finding::new(FindingId::PcieNarrowHop, severity, ids(gpus), summary)
        .evidence(format!(
            "The GPU's own link is {own} ({}), but that hop carries {}, {cause}: {:.0}% is lost.",
            own.ceiling(),
            link.ceiling(),
            percent_lost(link, own)
        ))
        .next(next_step);
    Some(finding)
}

/// DCGM's limit of replays a minute: 8, 16 and 31 at x16 on Gen3, Gen4 and Gen5.
fn replay_limit(link: PcieLink) -> f64 {
    (link.ceiling().in_gb() * 31.0 / 63.0).round().max(2.0)
}

pub fn errors(exam: &mut Examination<'_>) {
    let watched = exam.model.now().since(Moment::START);
    let counts =
        exam.gather_where(uses_pcie, |gpu| Ok((gpu.frame.pcie_errors?, gpu.info.best_link?)));
    for GpuEvidence { gpu, evidence: (errors, link) } in counts {
        if let Some(finding) = rising_errors(gpu, errors, link, watched) {
            exam.report(finding);
        }
    }
}

fn rising_errors(
    gpu: &Gpu,
    errors: PcieErrors,
    link: PcieLink,
    watched: Duration,
) -> Option<Finding> {
    let (lately, limit) = (gpu.watch.pcie_replays_lately() as f64, replay_limit(link));
    let minute = Duration::from_mins(1);
    let per_minute =
        lately * minute.div_duration_f64(watched.clamp(Duration::from_secs(1), minute));
    // In a short watch a replay or two would pass for a high rate.
    let has_many_replays = per_minute > limit && lately > limit.min(4.0);
    let uncorrectable = errors.uncorrectable.filter(|count| *count > 0);
    if !has_many_replays && uncorrectable.is_none() {
        return None;
    }
    let worse = uncorrectable
        .map(|count| format!(" It also had {}.", count_of(count, "uncorrectable error")));
    let summary = format!("PCIe errors are rising on {}.", name(gpu));
    let finding = Finding::new(FindingId::PcieErrors, Severity::Warning, [gpu.id()], summary)
        .evidence(format!(
            "{} in {}, lately {per_minute:.0} a minute where {link} should stay under {limit:.0}.{}{}",
            count_of(errors.replays, "replay"),
            rough_duration(watched),
            driver_total(errors.driver_total_replays),
            worse.unwrap_or_default()
        ))
        .next(format!("Look for AER messages in `dmesg`. {}", advice::for_pcie_link(gpu.mounting)))
        .remembered();
    Some(finding)
}
