//! The doctor's findings about links, for the screens that show links.

use crate::doctor::{Finding, Report, Severity};
use crate::model::WireKind;
use crate::ui::state::Compared;
use crate::ui::theme::Role;
use crate::ui::widgets::Document;
use crate::ui::words::{self, SeverityMark, phrase};

/// The kind of link that a finding is about, if it is about one.
pub fn wire_of(finding: &Finding) -> Option<WireKind> {
    if !finding.ports.is_empty() {
        return Some(WireKind::Network);
    }
    match Compared::showing(finding)? {
        Compared::HostLink => Some(WireKind::HostLink),
        Compared::Nvlink => Some(WireKind::Nvlink),
        _ => None,
    }
}

/// The warnings and faults that stand now, the gravest first.
pub fn ongoing(report: &Report) -> impl Iterator<Item = &Finding> {
    report.findings.iter().filter(|finding| {
        finding.ongoing && finding.severity > Severity::Note && wire_of(finding).is_some()
    })
}

pub fn describe(page: &mut Document, finding: &Finding) {
    let SeverityMark { sign, role } = words::severity(finding.severity);
    page.hanging(phrase(format!("{sign} "), role.bold()), &phrase(&finding.summary, Role::Text));
}
