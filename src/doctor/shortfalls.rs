//! Where a node falls short of what is expected of it. What cannot be read is a fault too, since an
//! expectation that was not checked has not been met.

use super::examination::{Examination, GpuEvidence, by_evidence};
use super::expectations::{Expectations, ExpectedLink};
use super::finding::{Finding, FindingId, Report, Severity};
use super::host_link::{loaded_link, uses_pcie};
use super::idle_link::shows_trained_width;
use super::words::{ids, names};
use super::{advice, port_links};
use crate::model::{Gpu, Model};
use crate::sample::{GpuId, GpuInfo, Group, Missing, PcieLink, Reading};
use crate::units::counted;

impl Report {
    /// Adds the checks that `--expect` asks for. There is no model if the driver did not start.
    pub fn hold_to(&mut self, expected: Expectations, model: Option<&Model>) {
        match model.filter(|model| model.has_frame()) {
            Some(model) => self.append(examine(model, expected)),
            None => self.findings.extend(nothing_was_read(expected)),
        }
        self.sort_findings();
    }
}

fn examine(model: &Model, expected: Expectations) -> Report {
    let mut exam = Examination::new(model);
    if let Some(least) = expected.gpus {
        gpu_count(&mut exam, least);
        exam.finish_rule("the expected GPUs");
    }
    if let Some(least) = expected.pcie {
        pcie_links(&mut exam, least);
        exam.finish_rule("the expected PCIe link");
    }
    if let Some(least) = expected.nvlinks.filter(|least| *least > 0) {
        nvlinks(&mut exam, least);
        exam.finish_rule("the expected NVLinks");
    }
    if let Some(least) = expected.nics.filter(|least| *least > 0) {
        port_links::expected_count(&mut exam, least);
        exam.finish_rule("the expected RDMA ports");
    }
    exam.into_report()
}

/// One finding is enough to say that no expectation could be checked.
fn nothing_was_read(expected: Expectations) -> Option<Finding> {
    let id = match expected {
        Expectations { gpus: Some(1..), .. } => FindingId::ExpectedGpus,
        Expectations { pcie: Some(_), .. } => FindingId::ExpectedPcie,
        Expectations { nvlinks: Some(1..), .. } => FindingId::ExpectedNvlinks,
        Expectations { nics: Some(1..), .. } => FindingId::ExpectedNics,
        _ => return None,
    };
    let finding = Finding::new(id, Severity::Fault, [], "GPUs are expected, but none can be read.")
        .evidence("The driver gave no reading, so no expectation could be checked.")
        .next("Get `nvidia-smi` to list the GPUs, and then run the doctor again.");
    Some(finding)
}

/// Why nothing can be said of a GPU, if it has never answered or no longer does.
fn why_silent(gpu: &Gpu) -> Option<Missing> {
    let was_never_read = gpu.info.uuid.is_none();
    gpu.frame.status.missing().or(gpu.frame.memory.err().filter(|_| was_never_read))
}

fn gpu_count(exam: &mut Examination<'_>, least: usize) {
    let model = exam.model;
    exam.mark_checked();
    let (silent, answering): (Vec<&Gpu>, Vec<&Gpu>) =
        model.gpus.iter().partition(|gpu| why_silent(gpu).is_some());
    let unwatched = model.machine.host.unwatched_gpus;
    let found = answering.len().saturating_add(unwatched);
    if found >= least {
        return;
    }
    let addresses: Vec<String> =
        answering.iter().filter_map(|gpu| Some(gpu.info.bus_id.as_ref()?.to_string())).collect();
    let evidence = [
        (!addresses.is_empty())
            .then(|| format!("Those that answer are at {}.", addresses.join(", "))),
        (!silent.is_empty()).then(|| format!("{} cannot be read.", names(&ids(&silent)))),
        (unwatched > 0).then(|| format!("The count includes {unwatched} that --gpus leaves out.")),
    ];
    let next_step = if model.machine.host.container {
        "Check that this container was given every GPU, and run the doctor on the node itself."
    } else {
        "Compare `lspci -d 10de:` with a healthy node's, read `dmesg` for NVRM lines, and \
         power-cycle the node. If the GPU stays away, it needs a repair."
    };
    let summary =
        format!("The node has {} instead of the {least} expected.", counted(found, "working GPU"));
    exam.report(
        Finding::new(FindingId::ExpectedGpus, Severity::Fault, ids(&silent), summary)
            .evidence(evidence.into_iter().flatten().collect::<Vec<_>>().join(" "))
            .next(advice::on_the_host(&model.machine.host, next_step)),
    );
}

/// Reads every GPU, and reports as a fault those that do not say `what`.
fn read_each<'a, T>(
    exam: &mut Examination<'a>,
    id: FindingId,
    what: &str,
    read: impl Fn(&Gpu) -> Reading<T>,
) -> Vec<GpuEvidence<'a, T>> {
    let (mut readings, mut unread) = (Vec::new(), Vec::new());
    for gpu in &exam.model.gpus {
        match why_silent(gpu).map_or_else(|| read(gpu), Err) {
            Ok(evidence) => readings.push(GpuEvidence { gpu, evidence }),
            Err(why) => unread.push(GpuEvidence { gpu, evidence: why }),
        }
    }
    if !readings.is_empty() {
        exam.mark_checked();
    }
    for Group { key: why, members: gpus } in by_evidence(unread) {
        exam.report(unconfirmed(id, what, why, ids(&gpus)));
    }
    readings
}

fn unconfirmed(id: FindingId, what: &str, why: Missing, gpus: Vec<GpuId>) -> Finding {
    let summary = format!("The expected {what} cannot be confirmed on {}.", names(&gpus));
    Finding::new(id, Severity::Fault, gpus, summary)
        .evidence(format!("The driver gives no reading ({why}), and what is not read is not met."))
        .next("Mend any other fault first. If this kind of node cannot show it, leave that key out of `--expect`.")
}

#[derive(Clone, Copy, PartialEq)]
struct JudgedLink {
    link: PcieLink,
    best: PcieLink,
    /// The link may be saving power, so some of `link` is only what it can train to.
    is_presumed: bool,
}

impl JudgedLink {
    fn of(model: &Model, gpu: &Gpu) -> Reading<Self> {
        if !uses_pcie(gpu) {
            return Err(Missing::Unsupported);
        }
        let (best, now) = (gpu.info.best_pcie_link()?, gpu.frame.pcie_link?);
        let seen = loaded_link(model, gpu).or_else(|| gpu.link_at_rest());
        let width = if shows_trained_width(model, gpu, now.width) { now.width } else { best.width };
        let link = seen.unwrap_or(PcieLink { width, ..best });
        Ok(Self { link, best, is_presumed: seen.is_none() && now != link })
    }
}

fn pcie_links(exam: &mut Examination<'_>, least: ExpectedLink) {
    let model = exam.model;
    let what = format!("PCIe link of {least}");
    let links = read_each(exam, FindingId::ExpectedPcie, &what, |gpu| JudgedLink::of(model, gpu));
    for Group { key: judged, members: gpus } in by_evidence(links) {
        if !least.is_met_by(judged.link) {
            exam.report(slower_than_expected(model, least, judged, &gpus));
        } else if judged.is_presumed {
            for gpu in gpus {
                exam.skip(Some(gpu.id()), "it can train to that, but is saving power now");
            }
        }
    }
}

fn slower_than_expected(
    model: &Model,
    least: ExpectedLink,
    JudgedLink { link, best, .. }: JudgedLink,
    gpus: &[&Gpu],
) -> Finding {
    let (evidence, next_step) = if least.is_met_by(best) {
        (format!("It can train to {best}, but has not."), advice::for_slow_pcie_link(gpus[0]))
    } else {
        let advice = "Check the link speed and bifurcation in the firmware's settings, and that the \
                      slots, risers and GPUs are the ones that were ordered.";
        (
            format!("The GPU and its slot together can train to no more than {best}."),
            advice::on_the_host(&model.machine.host, advice).to_owned(),
        )
    };
    let summary =
        format!("The PCIe link of {} is {link}, where {least} is expected.", names(&ids(gpus)));
    Finding::new(FindingId::ExpectedPcie, Severity::Fault, ids(gpus), summary)
        .evidence(evidence)
        .next(next_step)
}

#[derive(Clone, Copy, PartialEq)]
struct NvlinkCount {
    up: usize,
    fitted: usize,
    is_in_mig_mode: bool,
}

impl NvlinkCount {
    fn of(gpu: &Gpu) -> Reading<Self> {
        let fitted = match gpu.nvlinks() {
            Err(Missing::Unsupported) => 0,
            links => links?.len(),
        };
        for link in &gpu.frame.links {
            link.state?;
        }
        Ok(Self { up: gpu.info.active_links().count(), fitted, is_in_mig_mode: gpu.info.mig })
    }
}

fn nvlinks(exam: &mut Examination<'_>, least: usize) {
    let what = counted(least, "NVLink");
    let mut counts = read_each(exam, FindingId::ExpectedNvlinks, &what, NvlinkCount::of);
    counts.retain(|count| count.evidence.up < least);
    for Group { key: count, members: gpus } in by_evidence(counts) {
        exam.report(fewer_nvlinks(least, count, &gpus));
    }
}

fn fewer_nvlinks(least: usize, count: NvlinkCount, gpus: &[&Gpu]) -> Finding {
    let NvlinkCount { up, fitted, is_in_mig_mode } = count;
    let (evidence, next_step) = if fitted < least {
        (
            format!("The driver shows {} on such a GPU, up or down.", counted(fitted, "NVLink")),
            "Check that these are the GPUs that were ordered, and that the expectation is meant \
             for this node.",
        )
    } else if is_in_mig_mode {
        (
            "MIG is on, and the links of a GPU in that mode read as down.".to_owned(),
            "Turn MIG off to check the links, or leave `nvlinks` out of `--expect`.",
        )
    } else {
        let is_direct = !gpus[0].info.active_links().any(GpuInfo::is_switched) && up > 0;
        (
            format!("The driver shows {fitted} links, of which it calls {} inactive.", fitted - up),
            advice::for_nvlink(gpus[0].mounting, is_direct),
        )
    };
    let summary = format!("{up} of the {least} expected NVLinks are up on {}.", names(&ids(gpus)));
    Finding::new(FindingId::ExpectedNvlinks, Severity::Fault, ids(gpus), summary)
        .evidence(evidence)
        .next(next_step)
}
