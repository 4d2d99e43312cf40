//! The doctor's memory: when each finding began, and the faults that have come and gone.

use super::finding::{Finding, Report};
use super::rules::examine;
use crate::model::Model;

/// Beyond this many, the findings that ended first are forgotten, warnings before faults.
const MOST_ENDED: usize = 200;

#[derive(Clone, Debug, Default)]
pub struct FindingLog {
    findings: Vec<Finding>,
    /// What was and was not checked at the latest frame. Its findings are in `findings`.
    latest: Report,
}

impl FindingLog {
    /// Examines the model. This must follow every frame, or a short fault would be missed.
    pub fn observe(&mut self, model: &Model) {
        let mut report = examine(model);
        self.take_in(std::mem::take(&mut report.findings));
        self.latest = report;
    }

    /// The report on the model as it was last observed.
    pub fn latest_report(&self) -> Report {
        let mut report = Report { findings: self.findings.clone(), ..self.latest.clone() };
        report.sort_findings();
        report
    }

    /// The findings that stand now, with their beginnings, and those that have ended.
    pub fn report(&self, model: &Model) -> Report {
        // Test results may have come since the last frame, so the model is examined afresh.
        let mut log = self.clone();
        log.observe(model);
        log.latest_report()
    }

    /// Takes over a finding that ended before this log began, from a log that was there.
    pub fn remember(&mut self, ended: Finding) {
        self.findings.push(Finding { ongoing: false, ..ended.remembered() });
    }

    /// The findings that stood at the latest frame.
    pub fn standing(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.ongoing)
    }

    fn take_in(&mut self, mut standing: Vec<Finding>) {
        for finding in &mut standing {
            let earlier = self.findings.iter().filter(|old| continues(finding, old));
            let first_seen = earlier.map(|old| old.seen.first).min();
            finding.seen.first = first_seen.unwrap_or(finding.seen.first);
        }
        let mut ended = std::mem::take(&mut self.findings);
        ended.retain(|old| old.is_remembered && !standing.iter().any(|new| replaces(new, old)));
        for finding in &mut ended {
            finding.ongoing = false;
        }
        if ended.len() > MOST_ENDED {
            ended.sort_by_key(|finding| (finding.severity, finding.seen.last));
            ended.drain(..ended.len() - MOST_ENDED);
        }
        self.findings = standing;
        self.findings.append(&mut ended);
    }
}

impl Report {
    /// Adds those of some earlier findings that this report has nothing like, as having ended.
    pub fn add_ended(&mut self, earlier: &[Finding]) {
        let gone =
            earlier.iter().filter(|old| !self.findings.iter().any(|new| continues(new, old)));
        let ended: Vec<Finding> =
            gone.map(|old| Finding { ongoing: false, ..old.clone() }).collect();
        self.findings.extend(ended);
        self.sort_findings();
    }
}

fn is_same_kind(one: &Finding, other: &Finding) -> bool {
    one.id == other.id && one.subject == other.subject
}

/// Whether the new finding says all that the old one did, so that the old one can go.
fn replaces(new: &Finding, old: &Finding) -> bool {
    is_same_kind(new, old)
        && new.severity >= old.severity
        && old.gpus.iter().all(|gpu| new.gpus.contains(gpu))
        && old.ports.iter().all(|port| new.ports.contains(port))
        && (new.is_remembered || !old.is_remembered)
}

/// Whether the new finding began when the old one did: it is the same trouble, on the same devices or
/// on those of them that are left.
fn continues(new: &Finding, old: &Finding) -> bool {
    let shares_a_device = new.gpus.iter().any(|gpu| old.gpus.contains(gpu))
        || new.ports.iter().any(|port| old.ports.contains(port));
    replaces(new, old) || (is_same_kind(new, old) && old.ongoing && shares_a_device)
}
