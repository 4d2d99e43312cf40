//! What the driver says of each GPU's fitness: its memory's errors, and whether it needs a reset.

use super::examination::{Examination, GpuEvidence, by_evidence};
use super::finding::{Finding, FindingId, Severity};
use super::words::{count_of, driver_total, ids, name, names};
use crate::model::Gpu;
use crate::sample::{EccErrors, Group, RecoveryAction, RowRemapping};

const RESET: &str = "Drain the GPU and reset it with `sudo nvidia-smi --gpu-reset`, or reboot.";

pub fn recovery(exam: &mut Examination<'_>) {
    let actions = exam.gather(|gpu| Ok(gpu.frame.health.recovery_action?));
    for Group { key: action, members: gpus } in by_evidence(actions) {
        let (request, next_step) = match action {
            RecoveryAction::None => continue,
            RecoveryAction::ResetGpu | RecoveryAction::DrainAndReset => ("a reset", RESET),
            RecoveryAction::Reboot => ("a reboot", "Drain the node and reboot it."),
            RecoveryAction::ResetBus => {
                ("a reset of the PCIe bus", "Drain the node and power-cycle it.")
            }
            RecoveryAction::DrainPeers => (
                "an end to all peer traffic",
                "Stop the jobs that use peer access, and then run the doctor again.",
            ),
            RecoveryAction::RecoverImexDomain => (
                "a recovery of the IMEX domain",
                "Stop the jobs in the NVLink domain, and restart nvidia-imex on its nodes.",
            ),
            RecoveryAction::Unknown => (
                "a recovery that this version has no name for",
                "`nvidia-smi -q` names it under \"GPU Recovery Action\".",
            ),
        };
        let summary = format!("The driver asks for {request} for {}.", names(&ids(&gpus)));
        exam.report(
            Finding::new(FindingId::RecoveryNeeded, Severity::Fault, ids(&gpus), summary)
                .evidence(format!(
                    "Its recovery action is `{action}`, where a healthy GPU's is `none`."
                ))
                .next(next_step)
                .remembered(),
        );
    }
}

pub fn ecc(exam: &mut Examination<'_>) {
    for GpuEvidence { gpu, evidence: errors } in exam.gather(|gpu| Ok(gpu.frame.health.ecc?)) {
        if let Some(finding) = uncorrectable(gpu, errors).or_else(|| correctable(gpu, errors)) {
            exam.report(finding.remembered());
        }
    }
}

fn uncorrectable(gpu: &Gpu, errors: EccErrors) -> Option<Finding> {
    let count = errors.uncorrectable;
    let (severity, summary, next_step) = if count.gained > 0 {
        let summary = format!("{} has had an uncorrectable memory error.", name(gpu));
        (Severity::Fault, summary, RESET)
    } else if count.driver_total > 0 {
        // An old total is only evidence. The driver asks for a reset itself if one is needed.
        let summary = format!("{} had an uncorrectable memory error before this watch.", name(gpu));
        (Severity::Note, summary, "`dmesg` says when. A reset clears the count.")
    } else {
        return None;
    };
    let finding = Finding::new(FindingId::EccErrors, severity, [gpu.id()], summary)
        .evidence(format!(
            "It gained {} while watched.{}",
            count_of(count.gained, "uncorrectable error"),
            driver_total(Some(count.driver_total))
        ))
        .next(next_step);
    Some(finding)
}

fn correctable(gpu: &Gpu, errors: EccErrors) -> Option<Finding> {
    let count = errors.correctable.ok().filter(|count| count.gained > 0)?;
    let summary = format!("{} is correcting memory errors, with no loss of data.", name(gpu));
    let finding = Finding::new(FindingId::EccErrors, Severity::Note, [gpu.id()], summary)
        .evidence(format!(
            "It gained {} while watched.{}",
            count_of(count.gained, "correctable error"),
            driver_total(Some(count.driver_total))
        ))
        .next("Nothing is needed. The driver replaces a row of memory that keeps failing.");
    Some(finding)
}

pub fn row_remapping(exam: &mut Examination<'_>) {
    for GpuEvidence { gpu, evidence: rows } in
        exam.gather(|gpu| Ok(gpu.frame.health.row_remapping?))
    {
        let (summary, next_step) = if rows.failed == Ok(true) {
            (
                format!("{} has bad memory that it could not replace.", name(gpu)),
                "Drain the GPU, and send the vendor the output of `nvidia-bug-report.sh`.",
            )
        } else if rows.pending {
            (format!("{} has bad memory that is only replaced at a reset.", name(gpu)), RESET)
        } else {
            continue;
        };
        exam.report(
            Finding::new(FindingId::RowRemapping, Severity::Fault, [gpu.id()], summary)
                .evidence(remapping_evidence(rows))
                .next(next_step)
                .remembered(),
        );
    }
}

fn remapping_evidence(rows: RowRemapping) -> String {
    let state = if rows.failed == Ok(true) { "has failed" } else { "is pending" };
    let totals = rows.uncorrectable.ok().zip(rows.correctable.ok()).map(|(uncorrectable, correctable)| {
        format!(" It has replaced {uncorrectable} after uncorrectable errors and {correctable} after correctable ones.")
    });
    format!("The driver says that a remapping {state}.{}", totals.unwrap_or_default())
}
