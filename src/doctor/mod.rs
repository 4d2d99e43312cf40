//! Says why a link is slow: pure rules from evidence to findings.

mod copies;
mod finding;
mod health;
mod host_link;
mod memory;
mod nvlink;
mod peers;

use std::collections::BTreeSet;

pub use finding::{Cause, Finding, NotChecked, Report, Severity};

use crate::model::{Gpu, Model};
use crate::sample::{
    DriverTrouble, Experiment, GpuId, GpuStatus, Keyword, Measurement, PcieLink, Reading,
};
use crate::units::{counted, ranges};

/// What the user is told before test copies start.
pub const ACTIVE_NOTICE: &str = "The active test copies data to, from and between the GPUs for a \
                                 few seconds, tiny copies first. It changes no setting. On a \
                                 misconfigured host a peer copy can hang a GPU until the next \
                                 reboot.";

type Rule = fn(&mut Case<'_>);

/// In order: a rule may stay quiet about what an earlier one has explained.
const RULES: [(&str, Rule); 20] = [
    ("GPUs answer", health::answering),
    ("Xid errors", health::xids),
    ("NVLink fabric", health::fabric),
    ("PCIe link under load", host_link::own_link),
    ("PCIe path to the CPU", host_link::path),
    ("PCIe errors", host_link::errors),
    ("NVLinks are up", nvlink::links_up),
    ("NVLink errors", nvlink::errors),
    ("jobs use NVLink", nvlink::unused),
    ("memory has an owner", memory::orphaned),
    ("memory growth", memory::growth),
    ("MIG", memory::mig),
    ("peer access", peers::access),
    ("copies arrive intact", copies::integrity),
    ("CUDA's GPU order", copies::cuda_order),
    ("speed to the host", copies::host_speed),
    ("NUMA placement", copies::numa),
    ("GPUs copying together", copies::together),
    ("speed between GPUs", peers::speed),
    ("copy size on NVLink", nvlink::small_copies),
];

/// The evidence, and what one rule makes of it.
struct Case<'a> {
    model: &'a Model,
    findings: Vec<Finding>,
    /// What the current rule could not look at, by reason.
    gaps: Vec<(String, Vec<GpuId>)>,
    /// Whether it looked at anything.
    looked: bool,
}

impl<'a> Case<'a> {
    fn cannot(&mut self, gpu: Option<GpuId>, reason: &str) {
        match self.gaps.iter_mut().find(|gap| gap.0 == reason) {
            Some(gap) => gap.1.extend(gpu.filter(|gpu| !gap.1.contains(gpu))),
            None => self.gaps.push((reason.to_owned(), gpu.into_iter().collect())),
        }
    }

    /// Each GPU that answers and has the evidence. The others go down as not checked.
    fn each<T>(&mut self, evidence: impl Fn(&'a Gpu) -> Result<T, String>) -> Vec<(&'a Gpu, T)> {
        self.each_of(|_| true, evidence)
    }

    /// Like `each`, for a rule that concerns only some GPUs.
    fn each_of<T>(
        &mut self,
        concerns: impl Fn(&Gpu) -> bool,
        evidence: impl Fn(&'a Gpu) -> Result<T, String>,
    ) -> Vec<(&'a Gpu, T)> {
        let mut found = Vec::new();
        for gpu in self.model.gpus.iter().filter(|gpu| concerns(gpu)) {
            match (gpu.frame.status == GpuStatus::Ok).then(|| evidence(gpu)) {
                Some(Ok(value)) => found.push((gpu, value)),
                Some(Err(reason)) => self.cannot(Some(gpu.id()), &reason),
                None => self.cannot(Some(gpu.id()), "the GPU does not answer"),
            }
        }
        self.looked |= !found.is_empty();
        found
    }

    /// The active test's results of one case, or of all with `None`.
    fn results(&self, case: Option<&'a str>) -> impl Iterator<Item = &'a Measurement> + use<'a> {
        self.model
            .results_of(Experiment::DOCTOR)
            .filter(move |result| case.is_none_or(|case| &*result.case == case))
    }

    /// The results of one case that have a rate. With none, the rule goes down as not checked.
    fn measured(&mut self, case: &'a str) -> Vec<&'a Measurement> {
        let results: Vec<&Measurement> =
            self.results(Some(case)).filter(|result| result.rate.is_some()).collect();
        self.looked |= !results.is_empty();
        if results.is_empty() {
            self.cannot_test();
        }
        results
    }

    fn cannot_test(&mut self) {
        let tested = self.results(None).next().is_some();
        self.cannot(
            None,
            if tested { "the active test did not get that far" } else { "needs the active test" },
        );
    }

    /// Whether one of these findings already names the GPU.
    fn is_explained(&self, gpu: GpuId, ids: &[&str]) -> bool {
        self.findings.iter().any(|finding| ids.contains(&finding.id) && finding.gpus.contains(&gpu))
    }

    fn report(&mut self, finding: Finding) {
        self.findings.push(finding);
    }
}

/// A missing reading as a reason for not checking.
fn known<T>(reading: Reading<T>) -> Result<T, String> {
    reading.map_err(|why| format!("the driver gives no reading ({why})"))
}

/// `GPU 3`, or `GPUs 0-3, 6`.
fn names(gpus: &[GpuId]) -> String {
    let indices: BTreeSet<u32> = gpus.iter().map(|gpu| gpu.0).collect();
    let noun = if indices.len() == 1 { "GPU" } else { "GPUs" };
    format!("{noun} {}", ranges(indices).replace(',', ", "))
}

/// Groups by key, in order of first appearance, so that one cause gives one finding.
fn grouped<K: PartialEq, T>(items: impl IntoIterator<Item = (K, T)>) -> Vec<(K, Vec<T>)> {
    let mut groups: Vec<(K, Vec<T>)> = Vec::new();
    for (key, item) in items {
        match groups.iter_mut().find(|group| group.0 == key) {
            Some(group) => group.1.push(item),
            None => groups.push((key, vec![item])),
        }
    }
    groups
}

/// The GPUs to blame for some results: those in every one of them, or else all that take part.
fn culprits(results: &[&Measurement]) -> Vec<GpuId> {
    let all = involved(results);
    let common: Vec<GpuId> = all
        .iter()
        .copied()
        .filter(|gpu| results.iter().all(|result| result.flow.touches(*gpu)))
        .collect();
    if common.is_empty() { all } else { common }
}

fn involved(results: &[&Measurement]) -> Vec<GpuId> {
    let gpus: std::collections::BTreeSet<GpuId> =
        results.iter().flat_map(|result| [result.from.gpu(), result.to.gpu()]).flatten().collect();
    gpus.into_iter().collect()
}

pub fn examine(model: &Model) -> Report {
    let mut report = Report::default();
    let mut case = Case { model, findings: Vec::new(), gaps: Vec::new(), looked: false };
    for (check, rule) in RULES {
        if model.has_frame() {
            rule(&mut case);
        } else {
            case.cannot(None, "nothing has been read yet");
        }
        if std::mem::take(&mut case.looked) {
            report.checked.push(check);
        }
        report.not_checked.extend(case.gaps.drain(..).map(|(reason, gpus)| {
            let everywhere = gpus.is_empty() || gpus.len() == model.gpus.len();
            NotChecked {
                check,
                reason: if everywhere { reason } else { format!("{}: {reason}", names(&gpus)) },
            }
        }));
    }
    report.findings = case.findings;
    // Lost data comes before every other fault: nothing that ran on this machine can be trusted.
    report.findings.sort_by_key(|finding| {
        (finding.id != copies::DATA_LOSS, std::cmp::Reverse(finding.severity))
    });
    report
}

/// The report when the driver would not start.
pub fn dead_driver(trouble: &DriverTrouble) -> Report {
    let device = |(bus, link): &(_, Option<_>)| {
        link.map_or(format!("{bus}"), |link: PcieLink| format!("{bus} at {link}"))
    };
    let devices: Vec<String> = trouble.devices.iter().map(device).collect();
    let evidence = match devices.len() {
        0 => "sysfs shows no NVIDIA GPU.".to_owned(),
        count => format!("sysfs shows {}: {}.", counted(count, "NVIDIA GPU"), devices.join(", ")),
    };
    Report {
        findings: vec![
            Finding::new(trouble.kind.word(), Severity::Fault, [], &trouble.cause)
                .evidence(evidence)
                .next(&trouble.remedy),
        ],
        checked: vec!["the driver starts"],
        not_checked: RULES
            .iter()
            .map(|(check, _)| NotChecked { check, reason: "the driver did not start".to_owned() })
            .collect(),
    }
}
