//! `doctor`: the findings, alone or as a report for a ticket.

use std::io::{self, Write};

use super::field::{Field, object};
use super::format::Format;
use super::heading::Heading;
use super::page::{Page, provenance};
use super::{doctor_text, result};
use crate::doctor::{Finding, Report};
use crate::model::Model;

/// `model` is `None` when the driver is dead.
pub fn write_doctor(
    out: &mut dyn Write,
    format: Format,
    heading: &Heading,
    model: Option<&Model>,
    report: &Report,
) -> io::Result<()> {
    match format {
        Format::Csv => Err(format.refused_by("doctor")),
        Format::Json => heading.fields().and(fields(model, report)).write_indented(out),
        Format::Table | Format::Markdown => {
            let mut page = Page::new(format);
            if page.is_markdown() {
                page.heading(1, "gpulinktop doctor");
            }
            if let Some(words) = provenance(heading.source, heading.simulated) {
                page.paragraph(words);
            }
            match model {
                Some(model) if page.is_markdown() => doctor_text::ticket(&mut page, model, report),
                _ => doctor_text::findings(&mut page, model, report),
            }
            page.write(out)
        }
    }
}

fn fields(model: Option<&Model>, report: &Report) -> Field {
    let results = model.iter().flat_map(|model| &model.results);
    object! {
        "worst": report.worst(),
        "findings": Field::list(report.findings.iter().map(|one| finding(model, one))),
        "checked": Field::list(report.checked.iter().copied()),
        "not_checked": Field::list(report.not_checked.iter().map(|omitted| {
            object! { "check": omitted.check, "reason": omitted.reason.as_str() }
        })),
        "results": Field::list(results.map(|one| result::fields(one))),
    }
}

pub(super) fn finding(model: Option<&Model>, finding: &Finding) -> Field {
    object! {
        "id": finding.id,
        "severity": finding.severity,
        "gpus": Field::list(finding.gpus.iter().copied()),
        "summary": finding.summary.as_str(),
        "evidence": finding.evidence.as_str(),
        "next_step": finding.next_step.as_str(),
        "cause": finding.cause,
        "first_seen": model.map(|model| model.machine.time_of(finding.seen.first)),
        "last_seen": model.map(|model| model.machine.time_of(finding.seen.last)),
        "ongoing": finding.ongoing,
    }
}
