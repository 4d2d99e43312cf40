//! The doctor's report in one line, as the reason for which a node is drained. A scheduler shows
//! only the start of a reason, so the gravest finding comes first.

use super::doctor_text::title;
use super::heading::Heading;
use crate::doctor::{Finding, Report, Severity, apart_from_ignored};
use crate::sample::{Source, Text};
use crate::units::counted;

/// Any further findings are only counted.
const MOST_FINDINGS_NAMED: usize = 4;
const MOST_SUMMARY_CHARACTERS: usize = 160;

pub fn line(heading: &Heading, report: &Report) -> String {
    let alarms: Vec<&Finding> =
        report.findings.iter().filter(|finding| finding.severity > Severity::Note).collect();
    let outcome = match alarms.split_first() {
        Some((gravest, others)) => format!("{}{}", in_full(gravest), by_title(others)),
        None if heading.was_interrupted => "INTERRUPTED: not everything was checked.".to_owned(),
        None => all_clear(report),
    };
    with_origin(&outcome, heading, !alarms.is_empty())
}

/// An outcome without alarms says by itself that it was interrupted.
pub fn with_origin(outcome: &str, heading: &Heading, has_alarms: bool) -> String {
    let marks = [
        (heading.simulated, "SIMULATED"),
        (heading.source == Source::Replay, "replayed"),
        (heading.was_interrupted && has_alarms, "interrupted"),
    ];
    let mut origin: Vec<String> =
        marks.into_iter().filter(|(applies, _)| *applies).map(|(_, mark)| mark.into()).collect();
    origin.push(heading.stamp());
    // `scontrol` takes a double quote for the end of the reason.
    Text::from(format!("{outcome} [{}]", origin.join(", "))).replace('"', "'")
}

fn in_full(finding: &Finding) -> String {
    let summary: String = finding.summary.chars().take(MOST_SUMMARY_CHARACTERS).collect();
    let cut = if summary.len() < finding.summary.len() { "..." } else { "" };
    format!("{}: {summary}{cut}", title(finding))
}

fn by_title(others: &[&Finding]) -> String {
    if others.is_empty() {
        return String::new();
    }
    let (named, unnamed) = others.split_at(others.len().min(MOST_FINDINGS_NAMED - 1));
    let mut titles: Vec<String> = named.iter().copied().map(title).collect();
    titles.extend((!unnamed.is_empty()).then(|| format!("{} more", unnamed.len())));
    format!(" Also {}.", titles.join("; "))
}

fn all_clear(report: &Report) -> String {
    let alarms = report.ignored.iter().filter(|one| one.severity > Severity::Note);
    let ignored = apart_from_ignored(alarms.count());
    format!("OK: no fault or warning in {}{ignored}.", counted(report.checked.len(), "check"))
}
