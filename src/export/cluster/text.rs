//! The findings of several hosts, for people.

use crate::cluster::{ClusterFinding, ClusterReport};
use crate::doctor::Cause;
use crate::export::doctor_line::with_origin;
use crate::export::doctor_text::count_severities;
use crate::export::heading::Heading;
use crate::export::page::Page;
use crate::sample::Keyword;
use crate::units::counted;

fn title(report: &ClusterReport, one: &ClusterFinding) -> String {
    let severity = one.finding.severity.word().to_uppercase();
    let ended = if one.finding.ongoing { "" } else { " (ended)" };
    format!("{severity} {} on {}{ended}", one.finding.id, report.place_of(one))
}

pub fn findings(page: &mut Page, report: &ClusterReport) {
    page.gap();
    page.paragraph(&count_severities(report.findings.iter().map(|one| one.finding.severity)));
    for one in report.findings.iter().filter(|one| one.finding.is_alarm()) {
        alarm(page, report, one);
    }
    for one in report.findings.iter().filter(|one| !one.finding.is_alarm()) {
        page.heading(3, &title(report, one));
        page.item("What", &one.finding.summary);
    }
    if !report.ignored.is_empty() {
        let titles: Vec<String> = report.ignored.iter().map(|one| title(report, one)).collect();
        page.gap();
        page.paragraph(&format!("Ignored: {}.", titles.join("; ")));
    }
    page.gap();
    page.paragraph(&report.conclusion());
}

/// These words may have come from a file or a host, so none of them is set as code.
fn alarm(page: &mut Page, report: &ClusterReport, one: &ClusterFinding) {
    let finding = &one.finding;
    page.heading(3, &title(report, one));
    page.item("What", &finding.summary);
    let label = if one.do_figures_differ {
        format!("Evidence from {}", report.names[one.hosts[0]])
    } else {
        "Evidence".to_owned()
    };
    page.item(&label, &finding.evidence);
    if finding.cause == Cause::Suspected {
        page.item("Cause", "suspected, not seen");
    }
    page.item("Next step", &finding.next_step);
}

pub fn line(heading: &Heading, report: &ClusterReport) -> String {
    let alarms: Vec<&ClusterFinding> = report.alarms().collect();
    let outcome = match alarms.split_first() {
        Some((gravest, [])) => format!("{}: {}", title(report, gravest), gravest.finding.summary),
        Some((gravest, others)) => {
            format!(
                "{}: {} Also {} more.",
                title(report, gravest),
                gravest.finding.summary,
                others.len()
            )
        }
        None if heading.was_interrupted => "INTERRUPTED: not everything was checked.".to_owned(),
        None => format!(
            "OK: no fault or warning on {}{}.",
            counted(report.names.len(), "host"),
            report.apart_from_ignored()
        ),
    };
    with_origin(&outcome, heading, !alarms.is_empty())
}
