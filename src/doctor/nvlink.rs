//! NVLinks that are down, that are not all wired, or that count errors.

use std::time::Duration;

use super::advice;
use super::examination::{Examination, GpuEvidence, NoEvidence};
use super::finding::{Finding, FindingId, Severity};
use super::words::{count_of, driver_total, name, names};
use crate::model::facts::{
    LinkShortfall, LinksDown, PartialWiring, ShortfallEvidence, WiringDoubt, partial_wiring,
};
use crate::model::{Gpu, Model};
use crate::sample::{GpuId, GpuInfo, LinkErrors, Missing, grouped};
use crate::units::{Moment, ranges, rough_duration};

/// DCGM fails a link at this many CRC errors a second.
const FAULTY_CRC_RATE: f64 = 100.0;

/// Reports links that should be up and are not, and then GPUs that merely have fewer than their
/// kind can have.
pub fn links_up(exam: &mut Examination<'_>) {
    // The model compares the GPUs with each other, so this only lists which of them were checked.
    exam.gather_where(has_links_to_judge, link_states_were_read);
    report_links_down(exam);
    report_partial_wiring(exam);
}

/// The links of a GPU in MIG mode read as down even when they are sound.
fn has_links_to_judge(gpu: &Gpu) -> bool {
    gpu.info.links != Err(Missing::Unsupported) && !gpu.info.mig
}

fn link_states_were_read(gpu: &Gpu) -> Result<(), NoEvidence> {
    gpu.nvlinks()?;
    for link in &gpu.frame.links {
        link.state?;
    }
    Ok(())
}

/// Links stay down for as long as the fabric is not up, which is already a finding.
fn is_waiting_for_fabric(exam: &Examination<'_>, gpu: GpuId) -> bool {
    exam.is_explained(gpu, &[FindingId::FabricNotReady])
}

fn report_links_down(exam: &mut Examination<'_>) {
    let mut down = LinksDown::of(&exam.model.machine);
    down.culprits.retain(|gpu| !is_waiting_for_fabric(exam, *gpu));
    if let Some(finding) = links_down(exam.model, &down) {
        exam.report(finding);
    }
}

fn links_down(model: &Model, down: &LinksDown) -> Option<Finding> {
    // One finding names all the culprits, and its advice follows how the first is mounted and wired.
    let first_culprit = model.gpu(*down.culprits.first()?)?;
    let is_direct = down.shortfall_of(first_culprit.id())?.is_direct;
    let summary = format!("NVLinks are down on {}.", names(&down.culprits));
    let finding =
        Finding::new(FindingId::NvlinkDown, Severity::Fault, down.culprits.clone(), summary)
            .evidence(describe_links_down(model, down))
            .next(advice::for_nvlink(first_culprit.mounting, is_direct));
    // A remembered finding stays in the report after it ends. A driver that denies having links for
    // a moment has not had an outage, so that case is forgotten.
    Some(if first_culprit.info.links.is_ok() { finding.remembered() } else { finding })
}

/// Covers every GPU that is short of links, to blame or not, and then those that have them all.
fn describe_links_down(model: &Model, down: &LinksDown) -> String {
    let mut clauses = Vec::new();
    for shortfall in &down.shortfalls {
        let gpu = model.machine.gpu(shortfall.gpu);
        clauses.extend(gpu.map(|gpu| describe_shortfall(gpu, shortfall)));
    }
    let intact: Vec<GpuId> = (model.gpus.iter())
        .filter(|gpu| gpu.info.has_active_links() && down.shortfall_of(gpu.id()).is_none())
        .map(Gpu::id)
        .collect();
    if !intact.is_empty() {
        clauses.push(format!("all are up on {}", names(&intact)));
    }
    format!("{}.", clauses.join("; "))
}

fn describe_shortfall(gpu: &GpuInfo, shortfall: &LinkShortfall) -> String {
    let down = gpu.all_links().iter().filter(|link| !link.active);
    let which = match shortfall.evidence {
        ShortfallEvidence::DroppedWhileWatched => {
            let dropped = down.filter(|link| link.dropped).map(|link| link.link);
            format!(" ({} went down while watched)", ranges(dropped))
        }
        ShortfallEvidence::SiblingHasMore if shortfall.links_up > 0 => {
            format!(" (down: {})", ranges(down.map(|link| link.link)))
        }
        // No link is up, so a list of those that are down would add nothing.
        ShortfallEvidence::SiblingHasMore | ShortfallEvidence::BoardIsAlwaysLinked => String::new(),
    };
    let LinkShortfall { links_up, links_expected, .. } = shortfall;
    format!("{} has {links_up} of its {links_expected} links up{which}", names(&[gpu.id]))
}

/// Makes one finding for each kind of doubt, since each has its own severity and advice.
fn report_partial_wiring(exam: &mut Examination<'_>) {
    let mut partial = partial_wiring(&exam.model.machine);
    partial.retain(|wiring| !is_waiting_for_fabric(exam, wiring.gpu));
    for by_doubt in grouped(partial.into_iter().map(|wiring| (wiring.doubt, wiring))) {
        exam.report(partly_wired(exam.model, by_doubt.key, &by_doubt.members));
    }
}

fn partly_wired(model: &Model, doubt: WiringDoubt, wirings: &[PartialWiring]) -> Finding {
    let gpus: Vec<GpuId> = wirings.iter().map(|wiring| wiring.gpu).collect();
    let (severity, summary, next_step) = match doubt {
        WiringDoubt::None => (
            Severity::Note,
            format!("Not every NVLink is up on {}, which may be by design.", names(&gpus)),
            if model.machine.host.virtual_machine {
                "A virtual machine with part of a board gets only some of its links."
            } else {
                "Compare it with the machine's manual. If it should have them all, a switch or the \
                 fabric manager has failed."
            },
        ),
        WiringDoubt::BridgeProbablyMissing => (
            Severity::Warning,
            format!("An NVLink bridge is probably missing or badly seated on {}.", names(&gpus)),
            "With the power off, reseat the bridges, and check that every one is fitted.",
        ),
        WiringDoubt::LoneModuleUnlinked => (
            Severity::Warning,
            format!("No NVLink is up on {}, though its kind of board wires them.", names(&gpus)),
            "Run the doctor where it sees all of the node's GPUs, so that it can compare them.",
        ),
    };
    Finding::new(FindingId::NvlinkPartial, severity, gpus, summary)
        .evidence(format!("{}. None went down while watched.", describe_wirings(wirings)))
        .next(next_step)
        .suspected()
}

/// GPUs that have the same number of links up, out of the same number, share a clause.
fn describe_wirings(wirings: &[PartialWiring]) -> String {
    let by_count = grouped(wirings.iter().map(|wiring| {
        (format!("{} of {} links are up", wiring.links_up, wiring.full_set), wiring.gpu)
    }));
    let clauses: Vec<String> = by_count
        .iter()
        .map(|alike| format!("{} on {}", alike.key, names(&alike.members)))
        .collect();
    clauses.join("; ")
}

/// The errors that one link has gained since watching began.
#[derive(Clone, Copy)]
struct CountedLink {
    link: u32,
    errors: LinkErrors,
}

/// Reports each GPU whose links gain errors, by its worst link.
pub fn errors(exam: &mut Examination<'_>) {
    let watched = exam.model.now().since(Moment::START);
    for GpuEvidence { gpu, evidence: mut links } in
        exam.gather_where(|gpu| gpu.info.has_active_links(), error_counts)
    {
        links.retain(|link| link.errors.total() > 0);
        if let Some(worst) = links.iter().max_by_key(|link| link.errors.total()) {
            let others_with_errors = links.len() - 1;
            exam.report(gaining_errors(gpu, *worst, others_with_errors, watched));
        }
    }
}

fn error_counts(gpu: &Gpu) -> Result<Vec<CountedLink>, NoEvidence> {
    let links: Vec<CountedLink> = (gpu.frame.links.iter())
        .filter_map(|link| Some(CountedLink { link: link.link, errors: link.errors.ok()? }))
        .collect();
    if links.is_empty() {
        Err(NoEvidence::Because("the driver gives no error counts"))
    } else {
        Ok(links)
    }
}

fn gaining_errors(
    gpu: &Gpu,
    worst: CountedLink,
    others_with_errors: usize,
    watched: Duration,
) -> Finding {
    let CountedLink { link, errors } = worst;
    let is_faulty = per_second(errors.crc, watched) >= FAULTY_CRC_RATE;
    let severity = if is_faulty { Severity::Fault } else { Severity::Warning };
    let pace = describe_pace(per_second(errors.total(), watched));
    let summary = format!("Link {link} of {} is gaining errors, {pace}.", name(gpu));
    let is_direct = !gpu.info.active_links().any(GpuInfo::is_switched);
    let repair = advice::for_nvlink(gpu.mounting, is_direct);
    Finding::new(FindingId::NvlinkErrors, severity, [gpu.id()], summary)
        .evidence(describe_errors(errors, others_with_errors, watched))
        .next(format!("If the count keeps rising, drain the node. {repair}"))
        .remembered()
}

/// A watch of under a second counts as one, so that a few early errors do not make a huge rate.
fn per_second(count: u64, watched: Duration) -> f64 {
    count as f64 / watched.as_secs_f64().max(1.0)
}

fn describe_pace(per_second: f64) -> String {
    if per_second >= 1.0 {
        format!("{per_second:.1} a second")
    } else {
        format!("{:.1} an hour", per_second * 3600.0)
    }
}

fn describe_errors(errors: LinkErrors, others_with_errors: usize, watched: Duration) -> String {
    let replays = errors.replays.map(|count| format!(", {}", count_of(count, "replay")));
    let others = match others_with_errors {
        0 => "its other links are quiet".to_owned(),
        more => format!("{more} more of its links gained errors too"),
    };
    format!(
        "In {}: {} recoveries{} and {}; {others}.{}",
        rough_duration(watched),
        errors.recoveries,
        replays.unwrap_or_default(),
        count_of(errors.crc, "CRC error"),
        driver_total(errors.driver_total)
    )
}
