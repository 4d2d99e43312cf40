//! What jobs wait for, and jobs that look hung. These are only ever notes, since a user's own code
//! must not drain a node.

use std::time::Duration;

use super::examination::{Examination, GpuEvidence, NoEvidence, by_evidence};
use super::finding::{Finding, FindingId, Severity};
use super::words::{ids, name, names};
use crate::model::Gpu;
use crate::model::job::{Bound, JobAnalysis, Trace};
use crate::sample::{Group, grouped};
use crate::units::{Moment, counted, rough_duration, short_time};

/// An older trace says nothing of what the job does now.
const TRACE_HOLDS_FOR: Duration = Duration::from_mins(1);
/// Ranks also wait for seconds while one of them saves a checkpoint or compiles a kernel.
const HUNG_AFTER: Duration = Duration::from_mins(2);

pub fn bound(exam: &mut Examination<'_>) {
    let model = exam.model;
    let judged = exam.gather_where(
        |gpu| {
            gpu.job.has_job() && !model.frame.loads.flows.iter().any(|flow| flow.touches(gpu.id()))
        },
        |gpu| recent_analysis(gpu, model.now()),
    );
    let judged = judged.into_iter().filter(|one| one.evidence.bound() != Bound::Idle);
    for Group { members, .. } in grouped(judged.map(|one| (one.evidence.kind(), one))) {
        exam.report(verdict(&members));
    }
}

fn recent_analysis(gpu: &Gpu, now: Moment) -> Result<JobAnalysis, NoEvidence> {
    let is_recent = gpu.job.trace().is_some_and(|trace| now.since(trace.end()) <= TRACE_HOLDS_FOR);
    gpu.job.traced().filter(|_| is_recent).ok_or(NoEvidence::Because("needs a scope of the job"))
}

/// The figures are those of the first GPU.
fn verdict(alike: &[GpuEvidence<'_, JobAnalysis>]) -> Finding {
    let GpuEvidence { gpu, evidence: analysis } = alike[0];
    let gpus: Vec<_> = alike.iter().map(|one| one.gpu.id()).collect();
    let resolution = match gpu.job.trace().and_then(Trace::resolution) {
        Some(time) => format!("a trace at {} a sample", short_time(time)),
        None => "the mean rates alone".to_owned(),
    };
    let summary = format!("{}: {}", names(&gpus), analysis.waits_for());
    let finding = Finding::new(FindingId::JobBound, Severity::Note, gpus, summary)
        .evidence(format!(
            "The verdict is `{}`, from {} and {resolution}. `gpulinktop scope` gives the figures.",
            analysis.bound(),
            name(gpu)
        ))
        .next(analysis.what_to_do())
        .about(analysis.bound() as u64);
    if analysis.bound() == Bound::Compute { finding } else { finding.suspected() }
}

pub fn hung(exam: &mut Examination<'_>) {
    let now = exam.model.now();
    let watched = exam.gather_where(|gpu| gpu.job.has_job(), |gpu| is_hung(gpu, now));
    for Group { members, .. } in by_evidence(watched.into_iter().filter(|one| one.evidence)) {
        exam.report(looks_hung(&members, now));
    }
}

fn is_hung(gpu: &Gpu, now: Moment) -> Result<bool, NoEvidence> {
    gpu.frame.utilization_percent?;
    gpu.frame.power_milliwatts?;
    gpu.frame.health.power_limit?;
    match gpu.job.spinning_since() {
        Some(since) if now.since(since) < HUNG_AFTER => {
            Err(NoEvidence::Because("needs a watch of 2 min or more"))
        }
        since => Ok(since.is_some()),
    }
}

fn looks_hung(gpus: &[&Gpu], now: Moment) -> Finding {
    let since = gpus.iter().filter_map(|gpu| gpu.job.spinning_since()).max().unwrap_or(now);
    let most_power = gpus.iter().filter_map(|gpu| gpu.frame.power_milliwatts.ok()).max();
    let summary = format!("The job on {} looks hung.", names(&ids(gpus)));
    Finding::new(FindingId::JobLooksHung, Severity::Note, ids(gpus), summary)
        .evidence(format!(
            "For {}, {} stayed at full utilisation with flat links, and at no more than {} W now. \
             Ranks that wait for each other in NCCL look like this.",
            rough_duration(now.since(since)),
            counted(gpus.len(), "GPU"),
            most_power.unwrap_or(0) / 1000
        ))
        .next(
            "Look for a rank that has died or is stuck, on this node or another: read its log, or \
             its stack with `py-spy dump`.",
        )
        .suspected()
}
