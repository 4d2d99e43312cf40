//! The findings that the operator wants left out.

use std::str::FromStr;

use super::finding::{FindingId, Report};
use crate::sample::canonical_word;

/// A user's own job can provoke these on a healthy machine. None of them is ever a fault.
pub const CAUSED_BY_JOBS: [FindingId; 10] = [
    FindingId::JobBound,
    FindingId::JobLooksHung,
    FindingId::MemoryGrowth,
    FindingId::OrphanedMemory,
    FindingId::NvlinkUnused,
    FindingId::PortsUneven,
    FindingId::TcpFallback,
    // Two jobs at the power cap settle at different clocks if one of them works its GPU harder.
    FindingId::ClockDiffers,
    FindingId::LowerClock,
    FindingId::OtherVerdict,
];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "no finding has the id `{0}`; give one that `doctor` prints, such as pcie-errors, or `jobs`"
)]
pub struct UnknownFinding(String);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IgnoredFindings(Vec<FindingId>);

impl FromStr for IgnoredFindings {
    type Err = UnknownFinding;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut ids = Vec::new();
        for word in text.split(',').map(canonical_word).filter(|word| !word.is_empty()) {
            if word == "jobs" {
                ids.extend(CAUSED_BY_JOBS);
            } else {
                ids.push(word.parse().map_err(|_| UnknownFinding(word))?);
            }
        }
        Ok(Self(ids))
    }
}

impl IgnoredFindings {
    pub fn contains(&self, id: FindingId) -> bool {
        self.0.contains(&id)
    }
}

impl Report {
    /// Sets the findings aside, so that they are still named but no longer count.
    pub fn ignore(&mut self, IgnoredFindings(ids): &IgnoredFindings) {
        self.ignored.extend(self.findings.extract_if(.., |finding| ids.contains(&finding.id)));
    }
}
