//! The one sentence that ends a summary: what the job mostly waited for, and what to change.

use super::summary_content::Summary;
use crate::doctor::{Severity, names};
use crate::model::job::{Bound, JobAnalysis};
use crate::model::summary::{GpuSummary, MainVerdict};
use crate::units::percent;

/// A verdict that took more than this share of a job's time is what the job mostly did.
const MOSTLY: f64 = 0.5;

pub fn closing_sentence(summary: &Summary) -> String {
    let gpus = &summary.span.gpus;
    let Some(verdict) = most_telling_verdict(gpus) else { return without_a_verdict(summary) };
    let kind = Some(verdict.analysis.kind());
    let alike: Vec<&GpuSummary> =
        gpus.iter().filter(|gpu| gpu.verdict.map(|other| other.analysis.kind()) == kind).collect();
    let is_shared = alike.iter().any(|gpu| gpu.was_shared == Some(true));
    let who = if is_shared { "the jobs together" } else { "the job" };
    let how_long = if verdict.share_of_job > MOSTLY {
        "most of the time".to_owned()
    } else {
        format!("{} of the time", percent(verdict.share_of_job))
    };
    let place = if alike.len() == gpus.len() {
        String::new()
    } else {
        format!(" on {}", names(&alike.iter().map(|gpu| gpu.id).collect::<Vec<_>>()))
    };
    let waited = what_happened(&verdict.analysis, who);
    format!("For {how_long}{place}, {waited}; {}", advice(summary, &verdict.analysis))
}

/// Tuning a job is no use on a machine that is broken.
fn advice(summary: &Summary, analysis: &JobAnalysis) -> String {
    match summary.findings.iter().find(|finding| finding.severity == Severity::Fault) {
        Some(fault) => format!("see to the fault first ({}).", fault.id),
        None => as_clause(&analysis.what_to_do()),
    }
}

/// One GPU that waits holds up the others, so it matters more than any number that compute.
fn most_telling_verdict(gpus: &[GpuSummary]) -> Option<MainVerdict> {
    let judged = gpus.iter().rev().filter(|gpu| gpu.verdict.is_some());
    let most_telling = judged.max_by_key(|gpu| {
        let bound = gpu.bound();
        (bound.is_waiting(), bound != Bound::Unclear, gpu.time_spent.under(bound))
    });
    most_telling?.verdict
}

fn what_happened(analysis: &JobAnalysis, who: &str) -> String {
    let copies = analysis.link_use().map(|link| format!(" at {}", link.main_rate()));
    let copies = copies.unwrap_or_default();
    match analysis.bound() {
        Bound::Compute => format!("{who} ran kernels"),
        Bound::Link => format!("{who} waited for a full link{copies}"),
        Bound::SlowCopies => format!("{who} waited for slow copies{copies}"),
        Bound::Host => format!("{who} waited for a CPU, a disk or the network"),
        Bound::Idle | Bound::Unclear => format!("it is unclear what {who} waited for"),
    }
}

fn without_a_verdict(summary: &Summary) -> String {
    let span = &summary.span;
    if !span.gpus.is_empty() {
        "The work was too brief to say what it waited for.".to_owned()
    } else if summary.command.is_none() {
        "No job was on any GPU.".to_owned()
    } else if span.others_gpus.is_empty() {
        "The command was not seen to use a GPU.".to_owned()
    } else {
        "The command was not seen to use a GPU; if a daemon or a container runs its work, use \
         `summary` instead."
            .to_owned()
    }
}

/// Lets a sentence follow a semicolon.
fn as_clause(sentence: &str) -> String {
    let mut letters = sentence.chars();
    letters.next().into_iter().flat_map(char::to_lowercase).chain(letters).collect()
}
