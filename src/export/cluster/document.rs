//! Chooses the format of a report on several hosts, and gives its JSON.

use std::io::{self, Write};

use super::section::HostSection;
use super::{tables, text};
use crate::cluster::{ClusterFinding, ClusterReport};
use crate::export::field::{Field, object};
use crate::export::format::Format;
use crate::export::heading::Heading;
use crate::export::page::Page;

pub struct ClusterDocument<'a> {
    pub heading: &'a Heading,
    /// `compare` has the findings alone.
    pub hosts: Option<&'a [HostSection]>,
    pub report: &'a ClusterReport,
}

pub fn write_cluster(
    out: &mut dyn Write,
    format: Format,
    document: &ClusterDocument<'_>,
) -> io::Result<()> {
    let ClusterDocument { heading, hosts, report } = *document;
    match format {
        Format::Csv => Err(format.refused_by("compare")),
        Format::Json => heading.fields().and(fields(hosts, report)).write_indented(out),
        Format::Line => writeln!(out, "{}", text::line(heading, report)),
        Format::Table | Format::Markdown => {
            let mut page = Page::new(format);
            heading.introduce(&mut page);
            tables::of_hosts(&mut page, hosts.unwrap_or_default());
            text::findings(&mut page, report);
            page.write(out)
        }
    }
}

fn fields(hosts: Option<&[HostSection]>, report: &ClusterReport) -> Field {
    let findings = object! {
        "worst": report.worst(),
        "sentence": report.conclusion(),
        "findings": Field::list(report.findings.iter().map(|one| finding(report, one))),
        "ignored": Field::list(report.ignored.iter().map(|one| finding(report, one))),
    };
    match hosts {
        Some(hosts) => {
            findings.and(object! { "hosts": Field::list(hosts.iter().map(HostSection::fields)) })
        }
        None => findings,
    }
}

fn finding(
    report: &ClusterReport,
    ClusterFinding { hosts, finding, .. }: &ClusterFinding,
) -> Field {
    object! {
        "id": &finding.id,
        "severity": finding.severity,
        "hosts": Field::list(hosts.iter().map(|host| &report.names[*host])),
        "gpus": Field::list(finding.gpus.iter().copied()),
        "ports": Field::list(&finding.ports),
        "summary": &finding.summary,
        "evidence": &finding.evidence,
        "next_step": &finding.next_step,
        "cause": finding.cause,
        "ongoing": finding.ongoing,
    }
}
