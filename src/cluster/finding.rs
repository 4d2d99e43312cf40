//! A finding about one host, as it is read from an agent or from a saved report.

use serde::{Deserialize, Serialize};

use crate::doctor::{CAUSED_BY_JOBS, Cause, Finding, FindingId, Seen, Severity};
use crate::sample::{GpuId, Keyword, Text};
use crate::units::{counted, ranges};

/// The fields are named as in `doctor`'s JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostFinding {
    /// A later version may have ids that this one does not know, and they still count.
    pub id: Text,
    pub severity: Severity,
    pub gpus: Vec<GpuId>,
    #[serde(default)]
    pub ports: Vec<Text>,
    pub summary: Text,
    pub evidence: Text,
    pub next_step: Text,
    pub cause: Cause,
    /// The first release reported only findings that stood.
    #[serde(default = "is_ongoing")]
    pub ongoing: bool,
    /// Only an agent gives this, by its own clock.
    #[serde(default)]
    pub seen: Seen,
}

fn is_ongoing() -> bool {
    true
}

impl HostFinding {
    pub fn known_id(&self) -> Option<FindingId> {
        self.id.parse().ok()
    }

    pub fn is(&self, id: FindingId) -> bool {
        *self.id == *id.word()
    }

    pub fn is_about_the_same_as(&self, other: &Self) -> bool {
        self.id == other.id && self.gpus == other.gpus && self.ports == other.ports
    }

    pub fn is_fault(&self) -> bool {
        self.severity == Severity::Fault
    }

    pub fn is_alarm(&self) -> bool {
        self.severity > Severity::Note
    }

    /// Whether it says that something is wrong with a machine, rather than with a job, with the
    /// software or with the way to the host.
    pub fn blames_hardware(&self) -> bool {
        let others = [FindingId::HostUnchecked, FindingId::OtherDriver];
        // A low clock may be the job's doing, but it is still the first thing to look into.
        let is_clock = self.is(FindingId::LowerClock) || self.is(FindingId::ClockDiffers);
        self.is_alarm()
            && (is_clock || !CAUSED_BY_JOBS.iter().chain(&others).any(|id| self.is(*id)))
    }

    /// Gives `gpu0-3`, `mlx5_3` or `2 ports`, and nothing for a finding about the whole host.
    pub fn devices(&self) -> String {
        match (&self.gpus[..], &self.ports[..]) {
            ([], []) => String::new(),
            ([], [port]) => port.to_string(),
            ([], ports) => counted(ports.len(), "port"),
            (gpus, _) => format!("gpu{}", ranges(gpus.iter().map(|gpu| gpu.0))),
        }
    }

    /// The same as the doctor's own kind of finding, but without its ports.
    pub fn for_the_doctor(&self) -> Option<Finding> {
        let mut finding =
            Finding::new(self.known_id()?, self.severity, self.gpus.clone(), &*self.summary)
                .evidence(&*self.evidence)
                .next(&*self.next_step);
        (finding.cause, finding.seen) = (self.cause, self.seen);
        Some(finding)
    }

    pub(super) fn on_ports(self, ports: Vec<Text>) -> Self {
        Self { ports, ..self }
    }

    pub(super) fn suspected(self) -> Self {
        Self { cause: Cause::Suspected, ..self }
    }
}

impl From<&Finding> for HostFinding {
    fn from(finding: &Finding) -> Self {
        Self {
            id: finding.id.word().into(),
            severity: finding.severity,
            gpus: finding.gpus.clone(),
            ports: finding.ports.iter().map(|port| port.to_string().into()).collect(),
            summary: finding.summary.as_str().into(),
            evidence: finding.evidence.as_str().into(),
            next_step: finding.next_step.as_str().into(),
            cause: finding.cause,
            ongoing: finding.ongoing,
            seen: finding.seen,
        }
    }
}

impl From<Finding> for HostFinding {
    fn from(finding: Finding) -> Self {
        Self::from(&finding)
    }
}
