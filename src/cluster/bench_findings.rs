//! `bench` has results where the doctor has findings. What is wrong with them is put into findings
//! here, so that it can be listed and folded like the rest.

use std::collections::BTreeSet;

use super::finding::HostFinding;
use super::saved::MeasuredCopy;
use crate::doctor::{Finding, FindingId, Severity, names, outside_text};
use crate::sample::{FailureKind, GpuId, Place, Verdict, grouped};
use crate::units::{counted, percent};

const ASK_THE_DOCTOR: &str = "Run `gpulinktop doctor --active` on that host for the cause.";

/// The GPUs that are in every one of the copies or, if there are none, in any.
pub fn blamed_gpus(copies: &[&MeasuredCopy]) -> Vec<GpuId> {
    let all: BTreeSet<GpuId> = copies.iter().flat_map(|copy| copy.gpus()).collect();
    let common: Vec<GpuId> = (all.iter().copied())
        .filter(|gpu| copies.iter().all(|copy| copy.gpus().any(|end| end == *gpu)))
        .collect();
    if common.is_empty() { all.into_iter().collect() } else { common }
}

/// The gravest thing that is wrong with a copy.
fn trouble_with(copy: &MeasuredCopy) -> Option<FindingId> {
    match copy.error_kind {
        Some(FailureKind::Corrupt) => Some(FindingId::DataLoss),
        Some(FailureKind::Hung) => Some(FindingId::CopyHangs),
        // A step that a host has no room for is not the host's failure.
        Some(FailureKind::Refused) => None,
        Some(_) => Some(FindingId::CopyFails),
        None if copy.baseline.is_some_and(|change| change.dropped) => {
            Some(FindingId::BelowBaseline)
        }
        None if copy.verdict == Some(Verdict::Slow) => {
            let uses_host = copy.from == Place::Host || copy.to == Place::Host;
            Some(if uses_host { FindingId::HostCopySlow } else { FindingId::PeerCopySlow })
        }
        None => copy.below_siblings.as_ref().map(|_| FindingId::BelowSiblings),
    }
}

pub fn of_copies(copies: &[MeasuredCopy]) -> Vec<HostFinding> {
    let troubled = grouped(copies.iter().filter_map(|copy| Some((trouble_with(copy)?, copy))));
    troubled.iter().map(|group| finding(group.key, &group.members)).collect()
}

fn finding(id: FindingId, copies: &[&MeasuredCopy]) -> HostFinding {
    let gpus = blamed_gpus(copies);
    let (severity, what) = match id {
        FindingId::DataLoss => (Severity::Fault, "delivered the wrong bytes"),
        FindingId::CopyHangs => (Severity::Fault, "never finished"),
        FindingId::CopyFails => (Severity::Fault, "failed"),
        FindingId::BelowBaseline => (Severity::Fault, "dropped below the baseline"),
        FindingId::BelowSiblings => (Severity::Warning, "fell below their like on the same host"),
        _ => (Severity::Warning, "fell below the expected range"),
    };
    let summary = format!("Copies with {} {what}.", names(&gpus));
    let example = format!("{} {}", copies[0].ends(), figures(copies[0]));
    let evidence =
        format!("That holds for {}, such as {example}.", counted(copies.len(), "result"));
    Finding::new(id, severity, gpus, summary).evidence(evidence).next(ASK_THE_DOCTOR).into()
}

fn figures(copy: &MeasuredCopy) -> String {
    let rate = copy.rate.map(|rate| format!("at {rate}"));
    let dropped = copy.baseline.filter(|change| change.dropped);
    let parts = [
        copy.error.as_deref().map(|error| format!("({})", outside_text(error))),
        rate,
        dropped.map(|change| format!("({} of the baseline)", percent(change.ratio))),
        copy.below_siblings
            .as_ref()
            .map(|below| format!("({} below its like)", percent(below.loss))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
