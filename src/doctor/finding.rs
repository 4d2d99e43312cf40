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

impl Finding {
    pub(super) fn new(
        id: &'static str,
        severity: Severity,
        gpus: impl Into<Vec<GpuId>>,
        summary: impl Into<String>,
    ) -> Self {
        Self {
            id,
            severity,
            gpus: gpus.into(),
            summary: summary.into(),
            evidence: String::new(),
            next_step: String::new(),
            cause: Cause::Seen,
        }
    }

    pub(super) fn evidence(self, evidence: impl Into<String>) -> Self {
        Self { evidence: evidence.into(), ..self }
    }

    pub(super) fn next(self, next_step: impl Into<String>) -> Self {
        Self { next_step: next_step.into(), ..self }
    }

    pub(super) fn suspected(self) -> Self {
        Self { cause: Cause::Suspected, ..self }
    }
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
