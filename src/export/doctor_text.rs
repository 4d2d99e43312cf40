//! The doctor's findings, and what it checked, as parts of a page.

use super::page::Page;
use crate::doctor::{Cause, Finding, Report, Seen, Severity};
use crate::model::Model;
use crate::sample::{Group, Keyword, grouped};
use crate::units::{counted, ranges};

pub fn report(page: &mut Page, model: Option<&Model>, report: &Report) {
    page.paragraph(&count_by_severity(report));
    for one in &report.findings {
        finding(page, model, one);
    }
    ignored(page, report);
    coverage(page, report);
}

pub fn count_by_severity(report: &Report) -> String {
    count_severities(report.findings.iter().map(|finding| finding.severity))
}

pub fn count_severities(severities: impl Iterator<Item = Severity>) -> String {
    let severities: Vec<Severity> = severities.collect();
    let mut counts = Vec::new();
    for severity in Severity::ALL.iter().rev() {
        let count = severities.iter().filter(|one| *one == severity).count();
        if count > 0 {
            counts.push(counted(count, severity.word()));
        }
    }
    if counts.is_empty() {
        "No findings.".to_owned()
    } else {
        format!("Found {}.", counts.join(", "))
    }
}

pub fn finding(page: &mut Page, model: Option<&Model>, finding: &Finding) {
    page.heading(3, &title(finding));
    page.own_item("What", &finding.summary);
    if let Some(model) = model.filter(|_| !finding.ongoing) {
        page.item("When", &time_span(model, finding.seen));
    }
    page.own_item("Evidence", &finding.evidence);
    page.item("Cause", if finding.cause == Cause::Seen { "seen" } else { "suspected, not seen" });
    page.own_item("Next step", &finding.next_step);
}

pub fn title(finding: &Finding) -> String {
    let severity = finding.severity.word().to_uppercase();
    let devices = match (&finding.gpus[..], &finding.ports[..]) {
        ([], []) => String::new(),
        ([], [port]) => format!(" on {port}"),
        ([], ports) => format!(" on {}", counted(ports.len(), "port")),
        (gpus, _) => format!(" on GPU {}", ranges(gpus.iter().map(|gpu| gpu.0))),
    };
    let ended = if finding.ongoing { "" } else { " (ended)" };
    format!("{severity} {}{devices}{ended}", finding.id)
}

/// When a finding that has ended was seen. The date is given once, unless it spans two days.
fn time_span(model: &Model, seen: Seen) -> String {
    let [first, last] = [seen.first, seen.last].map(|moment| model.machine.time_of(moment));
    let is_one_day = first.strftime("%F").to_string() == last.strftime("%F").to_string();
    let last = last.strftime(if is_one_day { "%T" } else { "%F %T" });
    format!("from {} to {last} UTC; it has ended", first.strftime("%F %T"))
}

pub fn ignored(page: &mut Page, report: &Report) {
    if !report.ignored.is_empty() {
        let titles: Vec<String> = report.ignored.iter().map(title).collect();
        page.gap();
        page.paragraph(&format!("Ignored: {}.", titles.join("; ")));
    }
}

/// Lists what was checked and what was not. Checks that have the same excuse share an entry.
pub fn coverage(page: &mut Page, report: &Report) {
    if !report.checked.is_empty() {
        page.gap();
        page.paragraph(&format!("Checked: {}.", report.checked.join(", ")));
    }
    if !report.not_checked.is_empty() {
        page.gap();
        page.paragraph("Not checked:");
    }
    let omissions = report.not_checked.iter().map(|omitted| (&omitted.reason, omitted.check));
    for Group { key: reason, members: checks } in grouped(omissions) {
        match checks[..] {
            [only] => page.own_item(only, reason),
            _ => page.item(
                &counted(checks.len(), "check"),
                &format!("{reason} ({})", checks.join(", ")),
            ),
        }
    }
}
