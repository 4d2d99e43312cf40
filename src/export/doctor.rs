//! `doctor`: the findings, alone or as a report for a ticket.

use std::io::{self, Write};

use super::field::{Field, object};
use super::format::Format;
use super::heading::Heading;
use super::page::Page;
use super::ticket::{self, Identities};
use super::{doctor_line, doctor_text, gpu, result};
use crate::cluster::HostProfile;
use crate::doctor::{Finding, Report};
use crate::model::Model;

/// `model` is `None` when the driver is dead.
pub fn write_doctor(
    out: &mut dyn Write,
    format: Format,
    heading: &Heading,
    model: Option<&Model>,
    report: &Report,
    identities: Identities,
) -> io::Result<()> {
    match format {
        Format::Csv => Err(format.refused_by("doctor")),
        Format::Json => heading.fields().and(fields(model, report, identities)).write_indented(out),
        Format::Line => writeln!(out, "{}", doctor_line::line(heading, report)),
        Format::Markdown => ticket::page(heading, model, report, identities).write(out),
        Format::Table => {
            let mut page = Page::new(format);
            heading.introduce(&mut page);
            doctor_text::report(&mut page, model, report);
            if let Some(model) = model.filter(|_| identities == Identities::Shown) {
                ticket::identity_list(&mut page, model);
            }
            page.write(out)
        }
    }
}

fn fields(model: Option<&Model>, report: &Report, identities: Identities) -> Field {
    let results = model.iter().flat_map(|model| &model.results);
    let identified = model.filter(|_| identities == Identities::Shown);
    object! {
        "worst": report.worst(),
        "findings": Field::list(report.findings.iter().map(|one| finding(model, one))),
        "checked": Field::list(report.checked.iter().copied()),
        "not_checked": Field::list(report.not_checked.iter().map(|omitted| {
            object! { "check": omitted.check, "reason": omitted.reason.as_str() }
        })),
        "results": Field::list(results.map(|one| result::fields(one))),
        "ignored": Field::list(report.ignored.iter().map(|one| finding(model, one))),
        "profile": model.map(HostProfile::of).as_ref(),
        "gpus": identified.map(|model| {
            Field::list(model.gpus.iter().map(|one| gpu::identity_for_a_vendor(model, one)))
        }),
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
        "ports": Field::list(finding.ports.iter().map(ToString::to_string)),
    }
}
