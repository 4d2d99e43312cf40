//! The Xids that the driver reported, graded by NVIDIA's catalogue in `assets/xids.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

use super::examination::{Examination, GpuEvidence};
use super::finding::{Finding, FindingId, Severity};
use super::words::names;
use crate::sample::{GpuId, Group, grouped, keywords};
use crate::units::counted;

keywords! {
    /// What the catalogue says to do first.
    enum XidAction {
        Ignore = "ignore",
        RestartApplication = "restart-app",
        ResetGpu = "reset-gpu",
        RestartMachine = "restart-machine",
        CheckHardware = "check-hardware",
        UpdateSoftware = "update-software",
        ContactSupport = "contact-support",
        Depends = "depends",
    }
}

impl XidAction {
    fn severity(self) -> Severity {
        match self {
            Self::Ignore | Self::RestartApplication => Severity::Note,
            Self::ResetGpu | Self::RestartMachine => Severity::Fault,
            Self::CheckHardware | Self::UpdateSoftware | Self::ContactSupport | Self::Depends => {
                Severity::Warning
            }
        }
    }

    fn next_step(self) -> &'static str {
        match self {
            Self::Ignore => "NVIDIA's catalogue says that work can go on. `dmesg` has the details.",
            Self::RestartApplication => {
                "Find the process in `dmesg` and restart it. If it recurs, debug it with \
                 compute-sanitizer."
            }
            Self::ResetGpu => "Run `nvidia-bug-report.sh`, then drain the GPU and reset it.",
            Self::RestartMachine => {
                "Run `nvidia-bug-report.sh`, then drain the node and restart it."
            }
            Self::CheckHardware => "Read `dmesg`, and have the GPU's power connections checked.",
            Self::UpdateSoftware => "Read `dmesg`, and update the driver and the GPU's firmware.",
            Self::ContactSupport => "Send the vendor the output of `nvidia-bug-report.sh`.",
            Self::Depends => {
                "Whether it needs a reset depends on details that only `dmesg` has. Look them up in \
                 NVIDIA's Xid catalogue."
            }
        }
    }
}

#[derive(Deserialize)]
struct XidEntry {
    codes: Vec<u64>,
    action: XidAction,
    meaning: String,
}

#[derive(Default, Deserialize)]
struct XidCatalogue {
    xid: Vec<XidEntry>,
}

static CATALOGUE: LazyLock<XidCatalogue> =
    LazyLock::new(|| toml::from_str(include_str!("../../assets/xids.toml")).unwrap_or_default());

pub fn reported(exam: &mut Examination<'_>) {
    let by_gpu = exam.gather(|gpu| Ok(gpu.frame.xids.as_ref().map_err(|why| *why)?));
    let reports = by_gpu.iter().flat_map(|GpuEvidence { gpu, evidence: xids }| {
        xids.iter().map(|xid| (xid.code, gpu.id()))
    });
    for Group { key: code, members: gpus } in grouped(reports) {
        exam.report(finding(code, gpus));
    }
}

/// `gpus` has an entry for each time that the Xid was reported.
fn finding(code: u64, mut gpus: Vec<GpuId>) -> Finding {
    let times = counted(gpus.len(), "time");
    gpus.dedup();
    let (action, meaning) = match CATALOGUE.xid.iter().find(|entry| entry.codes.contains(&code)) {
        Some(entry) => (entry.action, entry.meaning.as_str()),
        None => (XidAction::Depends, "an error that this version has no description of"),
    };
    let summary = format!("{} reported Xid {code}, which is {meaning}.", names(&gpus));
    Finding::new(FindingId::Xid, action.severity(), gpus, summary)
        .evidence(format!("Seen {times} while watching."))
        .next(action.next_step())
        .about(code)
        .remembered()
}
