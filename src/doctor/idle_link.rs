//! The PCIe link of a GPU that has no load, judged by what it can train to and by its siblings.

use super::advice;
use super::examination::{Examination, GpuEvidence, NoEvidence, by_evidence};
use super::finding::{Finding, FindingId, Severity};
use super::host_link::{loaded_link, percent_lost, uses_pcie};
use super::words::{ids, names};
use crate::model::{Gpu, Model};
use crate::sample::{Form, GpuId, Group, PcieLink};

#[derive(Clone, Copy, PartialEq)]
struct RestingLink {
    link: PcieLink,
    best: PcieLink,
}

impl RestingLink {
    fn of(gpu: &Gpu) -> Result<Self, NoEvidence> {
        let best = gpu.info.best_pcie_link()?;
        gpu.frame.pcie_link?;
        let link = gpu
            .link_at_rest()
            .ok_or(NoEvidence::Because("the link may be saving power; needs the active test"))?;
        Ok(Self { link, best })
    }
}

fn siblings<'a>(model: &'a Model, gpu: &'a Gpu) -> impl Iterator<Item = &'a Gpu> {
    model.gpus.iter().filter(|other| other.id() != gpu.id() && other.info.is_sibling_of(&gpu.info))
}

/// Missing lanes show at any time, and are left to the rule for links under load.
pub fn generation(exam: &mut Examination<'_>) {
    let model = exam.model;
    let mut links = exam
        .gather_where(|gpu| uses_pcie(gpu) && loaded_link(model, gpu).is_none(), RestingLink::of);
    links.retain(|GpuEvidence { gpu, evidence: resting }| {
        resting.link.generation < resting.best.generation
            && !gpu.mounting.may_be_narrow_by_design()
            && !exam.is_explained(gpu.id(), &[FindingId::PcieLinkSlow])
    });
    for Group { key: resting, members: gpus } in by_evidence(links) {
        exam.report(trained_down(model, resting, &gpus));
    }
}

fn trained_down(model: &Model, RestingLink { link, best }: RestingLink, gpus: &[&Gpu]) -> Finding {
    let better: Vec<GpuId> = siblings(model, gpus[0])
        .filter(|other| other.link_at_rest().is_some_and(|held| held.generation >= best.generation))
        .map(Gpu::id)
        .collect();
    let (severity, comparison) = if better.is_empty() {
        (Severity::Warning, "No sibling does better, so confirm it with `--active`.".to_owned())
    } else {
        (Severity::Fault, format!("On {} it stays at Gen{}.", names(&better), best.generation))
    };
    let summary = format!(
        "The PCIe link of {} trained at {link}, losing {:.0}% of its bandwidth.",
        names(&ids(gpus)),
        percent_lost(link, best)
    );
    Finding::new(FindingId::PcieLinkSlow, severity, ids(gpus), summary)
        .evidence(format!(
            "It can train to {best}, which is {} against {}. The GPU is idle but at full \
             performance, so it is not saving power. {comparison}",
            best.ceiling(),
            link.ceiling()
        ))
        .next(advice::for_slow_pcie_link(gpus[0]))
}

/// A link that cannot train as high as its siblings' shows even while all of them save power.
pub fn capability(exam: &mut Examination<'_>) {
    let model = exam.model;
    let mut links = exam.gather_where(
        |gpu| uses_pcie(gpu) && siblings(model, gpu).next().is_some(),
        |gpu| Ok(gpu.info.best_pcie_link()?),
    );
    links.retain(|own| abler_siblings(model, own.gpu, own.evidence).next().is_some());
    for Group { key: best, members: gpus } in by_evidence(links) {
        if let Some(finding) = less_capable(model, best, &gpus) {
            exam.report(finding);
        }
    }
}

fn abler_siblings<'a>(
    model: &'a Model,
    gpu: &'a Gpu,
    own: PcieLink,
) -> impl Iterator<Item = &'a Gpu> {
    siblings(model, gpu)
        .filter(move |other| other.info.best_link.is_ok_and(|best| best.ceiling() > own.ceiling()))
}

fn less_capable(model: &Model, best: PcieLink, gpus: &[&Gpu]) -> Option<Finding> {
    let abler: Vec<&Gpu> = abler_siblings(model, gpus[0], best).collect();
    let theirs = abler.first()?.info.best_link.ok()?;
    // A baseboard wires all its modules alike, whereas the slots of a mainboard often differ.
    let (severity, next_step) = if gpus[0].info.form() == Some(Form::Module) {
        (Severity::Fault, advice::for_slow_pcie_link(gpus[0]))
    } else {
        let advice = "If the slots are meant to be alike, check their settings in the firmware.";
        (Severity::Note, advice::on_the_host(&model.machine.host, advice).to_owned())
    };
    let summary = format!(
        "The PCIe link of {} can train only to {best}, {:.0}% below its siblings'.",
        names(&ids(gpus)),
        percent_lost(best, theirs)
    );
    let finding = Finding::new(FindingId::PcieLinkDiffers, severity, ids(gpus), summary)
        .evidence(format!("{} can train to {theirs}.", names(&ids(&abler))))
        .next(next_step);
    Some(finding)
}

/// Some cards shed lanes to save power. One that sleeps beside a sibling which sleeps with more
/// lanes is not such a card.
pub fn shows_trained_width(model: &Model, gpu: &Gpu, width: u32) -> bool {
    gpu.frame.full_performance != Ok(false)
        || siblings(model, gpu).any(|other| {
            other.frame.full_performance == Ok(false)
                && other.frame.pcie_link.is_ok_and(|theirs| theirs.width > width)
        })
}
