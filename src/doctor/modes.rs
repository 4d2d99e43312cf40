//! Modes that change what a GPU can do, or what its figures mean.

use super::examination::{Examination, by_evidence};
use super::finding::{Finding, FindingId, Severity};
use super::words::{ids, names, outside_text};
use crate::model::Gpu;
use crate::sample::{ComputeMode, Group, MigSlice};

pub fn mig(exam: &mut Examination<'_>) {
    let divided = exam.gather_where(|gpu| gpu.info.mig, |gpu| Ok(&gpu.frame.mig_slices));
    if divided.is_empty() {
        return;
    }
    let gpus: Vec<&Gpu> = divided.iter().map(|found| found.gpu).collect();
    let slices: Vec<String> =
        divided.iter().flat_map(|found| found.evidence.iter().map(describe_slice)).collect();
    let evidence = if slices.is_empty() {
        "No slice is visible from here.".to_owned()
    } else {
        format!("{}.", slices.join("; "))
    };
    let summary = format!(
        "MIG is on for {}, so memory is counted for each slice and peer copies are unavailable.",
        names(&ids(&gpus))
    );
    exam.report(
        Finding::new(FindingId::Mig, Severity::Note, ids(&gpus), summary)
            .evidence(evidence)
            .next("Use whole GPUs for jobs that copy between GPUs."),
    );
}

fn describe_slice(slice: &MigSlice) -> String {
    let name = outside_text(&slice.name);
    match slice.memory {
        Ok(memory) => format!("{name} uses {} of {}", memory.used, memory.total),
        Err(why) => format!("{name} ({why})"),
    }
}

pub fn compute_mode(exam: &mut Examination<'_>) {
    let modes = exam.gather(|gpu| Ok(gpu.frame.health.compute_mode?));
    for Group { key: mode, members: gpus } in by_evidence(modes) {
        let (severity, effect) = match mode {
            ComputeMode::Default => continue,
            ComputeMode::Exclusive => (Severity::Note, "Only one process at a time may compute on"),
            ComputeMode::Prohibited => (Severity::Warning, "No process may compute on"),
        };
        let summary = format!("{effect} {}.", names(&ids(&gpus)));
        exam.report(
            Finding::new(FindingId::ComputeMode, severity, ids(&gpus), summary)
                .evidence(format!("The compute mode is `{mode}`."))
                .next("If that is not intended, `sudo nvidia-smi -c DEFAULT` undoes it."),
        );
    }
}

pub fn confidential(exam: &mut Examination<'_>) {
    let machine = &exam.model.machine;
    let Some(is_confidential) = machine.host.confidential else {
        return exam.skip(None, "the driver does not say");
    };
    exam.mark_checked();
    if is_confidential {
        let summary =
            "Confidential computing is on, so copies to and from the host are much slower.";
        exam.report(
            Finding::new(FindingId::ConfidentialMode, Severity::Note, machine.ids(), summary)
                .evidence(
                    "Each copy is encrypted and passes through a bounce buffer, which gives about \
                     5 GB/s. No copy is called slow in this mode.",
                )
                .next("Keep the data on the GPU, and copy it seldom and in large pieces."),
        );
    }
}

/// This is a remark on the watching itself, so it is not listed among the checks.
pub fn kept_awake(exam: &mut Examination<'_>) {
    let sleepers: Vec<&Gpu> =
        exam.model.gpus.iter().filter(|gpu| gpu.info.sleeps_when_idle).collect();
    if !sleepers.is_empty() {
        let summary =
            format!("Watching keeps {} awake, which drains a battery.", names(&ids(&sleepers)));
        exam.report(
            Finding::new(FindingId::KeptAwake, Severity::Note, ids(&sleepers), summary)
                .evidence(
                    "Runtime power management is on, so it would power down when nothing uses it.",
                )
                .next("Quit when you are done. The GPU sleeps again a few seconds later."),
        );
    }
}
