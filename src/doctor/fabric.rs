//! Whether the NVSwitch fabric is up, and what the driver says of its health.

use super::advice;
use super::examination::{Examination, by_evidence};
use super::finding::{Finding, FindingId, Severity};
use super::words::{ids, names};
use crate::model::Gpu;
use crate::model::facts::Mounting;
use crate::sample::{Fabric, FabricProblem, Form, GpuInfo, Group, Missing};

/// CUDA's `CUDA_ERROR_SYSTEM_NOT_READY`.
const SYSTEM_NOT_READY: u32 = 802;

/// A lone GH200 has links, but no fabric and so no manager for one.
fn may_have_fabric(gpu: &Gpu) -> bool {
    let is_switched = gpu.info.active_links().any(GpuInfo::is_switched);
    let is_always_linked = gpu.info.card().is_some_and(|card| card.always_linked);
    let may_stand_alone = gpu.info.c2c.is_some() || gpu.info.all_links().is_empty();
    let reports_a_fabric = gpu.frame.fabric != Err(Missing::Unsupported);
    is_switched || (reports_a_fabric && (is_always_linked || !may_stand_alone))
}

fn next_step(gpu: &Gpu) -> &'static str {
    if gpu.info.form() == Some(Form::Superchip) {
        "Check the rack's NVLink switch trays, and the fabric manager that runs on them."
    } else if gpu.mounting == Mounting::Guest {
        "If this guest has the NVSwitches, check `systemctl status nvidia-fabricmanager`. Otherwise \
         send this report to whoever runs the host."
    } else {
        "Check `systemctl status nvidia-fabricmanager` and /var/log/fabricmanager.log. Its version \
         must match the driver's exactly."
    }
}

pub fn ready(exam: &mut Examination<'_>) {
    let cuda_was_refused = (exam.test_results().filter_map(|result| result.flow.failure.as_ref()))
        .any(|failure| failure.cuda_code == Some(SYSTEM_NOT_READY));
    let mut states = exam.gather_where(may_have_fabric, |gpu| Ok(gpu.frame.fabric?));
    states.retain(|state| state.evidence != Fabric::Ready);
    let evidence = match states.first().map(|state| state.evidence) {
        Some(Fabric::Failed(status)) => {
            format!("The fabric's state is \"completed\", but with failure status {status}")
        }
        Some(Fabric::InProgress) => "The fabric's state is \"in progress\"".to_owned(),
        Some(_) => "The fabric's state is \"not started\"".to_owned(),
        None if cuda_was_refused => "The driver reports no fault in the fabric".to_owned(),
        None => return,
    };
    let gpus: Vec<&Gpu> = if states.is_empty() {
        exam.model.gpus.iter().collect()
    } else {
        states.into_iter().map(|state| state.gpu).collect()
    };
    let fails = if cuda_was_refused { "fails" } else { "will fail" };
    let summary =
        format!("The fabric manager has not brought up NVLink for {}.", names(&ids(&gpus)));
    exam.report(
        Finding::new(FindingId::FabricNotReady, Severity::Fault, ids(&gpus), summary)
            .evidence(format!("{evidence}; CUDA {fails} with error 802."))
            .next(gpus.first().map_or(advice::ASK_THE_HOST, |gpu| next_step(gpu)))
            .remembered(),
    );
}

pub fn healthy(exam: &mut Examination<'_>) {
    let reports = exam.gather_where(
        |gpu| gpu.frame.fabric == Ok(Fabric::Ready),
        |gpu| Ok(&gpu.frame.health.fabric.as_ref().map_err(|why| *why)?.problems),
    );
    for Group { key: problems, members: gpus } in by_evidence(reports) {
        let Some(severity) = problems.iter().copied().map(severity_of).max() else { continue };
        let phrases: Vec<&str> = problems.iter().copied().map(phrase_for).collect();
        let summary = format!("The NVLink fabric is not healthy for {}.", names(&ids(&gpus)));
        exam.report(
            Finding::new(FindingId::FabricUnhealthy, severity, ids(&gpus), summary)
                .evidence(format!("The driver says that {}.", phrases.join("; ")))
                .next(next_step(gpus[0]))
                .remembered(),
        );
    }
}

/// A fabric that still carries traffic, if more slowly, is a warning.
fn severity_of(problem: FabricProblem) -> Severity {
    match problem {
        FabricProblem::Unhealthy | FabricProblem::RouteUnhealthy | FabricProblem::Misconfigured => {
            Severity::Fault
        }
        FabricProblem::LimitedCapacity
        | FabricProblem::DegradedBandwidth
        | FabricProblem::RouteRecovery
        | FabricProblem::TimeoutRecovery
        | FabricProblem::Unknown => Severity::Warning,
    }
}

fn phrase_for(problem: FabricProblem) -> &'static str {
    match problem {
        FabricProblem::Unhealthy => "it is unhealthy",
        FabricProblem::RouteUnhealthy => "a route is bad",
        FabricProblem::Misconfigured => "it is wrongly configured",
        FabricProblem::LimitedCapacity => "its capacity is limited",
        FabricProblem::DegradedBandwidth => "its bandwidth is degraded",
        FabricProblem::RouteRecovery => "a route is being recovered",
        FabricProblem::TimeoutRecovery => "it is recovering from an access that timed out",
        FabricProblem::Unknown => "it is in a state that this version has no name for",
    }
}
