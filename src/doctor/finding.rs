//! What the doctor reports.

use serde::Serialize;

use crate::sample::{GpuId, keywords};

keywords! {
    pub enum Severity { Note = "note", Warning = "warning", Fault = "fault" }
}

keywords! {
    /// Whether the cause itself was observed, or only its usual effects.
    pub enum Cause { Seen = "seen", Suspected = "suspected" }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    /// Stable, and a heading in `docs/findings.md`.
    pub id: &'static str,
    pub severity: Severity,
    pub gpus: Vec<GpuId>,
    /// One plain sentence.
    pub summary: String,
    /// With figures.
    pub evidence: String,
    pub next_step: String,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NotChecked {
    pub check: &'static str,
    pub reason: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Report {
    /// The gravest first.
    pub findings: Vec<Finding>,
    pub checked: Vec<&'static str>,
    pub not_checked: Vec<NotChecked>,
}

impl Report {
    pub fn worst(&self) -> Option<Severity> {
        self.findings.iter().map(|finding| finding.severity).max()
    }

    pub fn worst_for(&self, gpu: GpuId) -> Option<Severity> {
        self.findings
            .iter()
            .filter(|finding| finding.gpus.contains(&gpu))
            .map(|finding| finding.severity)
            .max()
    }
}
