//! The verdict on a job, with all that is said about it.

use super::activity::Activity;
use super::causes::{LikelyCause, likely_causes};
use super::evidence::Evidence;
use super::link_use::LinkUse;
use super::sentences;
use super::verdict::{Bound, Decision, decide, possible_speedup};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct JobAnalysis {
    evidence: Evidence,
    decision: Decision,
}

/// Jobs of one kind have the same verdict and the same likeliest cause, so one text serves them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobKind {
    decision: Decision,
    likeliest: Option<LikelyCause>,
    is_shared: bool,
}

impl JobAnalysis {
    pub(super) fn of(evidence: Evidence) -> Self {
        Self { decision: decide(&evidence), evidence }
    }

    pub fn bound(&self) -> Bound {
        self.decision.unwrap_or(Bound::Unclear)
    }

    pub fn kind(&self) -> JobKind {
        let likeliest = self.causes().first().copied();
        JobKind { decision: self.decision, likeliest, is_shared: self.is_shared() }
    }

    pub fn activity(&self) -> &Activity {
        &self.evidence.activity
    }

    pub fn link_use(&self) -> Option<LinkUse> {
        self.evidence.link
    }

    /// With several processes on the GPU, every figure is their sum.
    pub fn is_shared(&self) -> bool {
        self.activity().processes > 1
    }

    /// The likeliest comes first.
    pub fn causes(&self) -> Vec<LikelyCause> {
        likely_causes(&self.evidence, self.bound())
    }

    /// For slow copies this is an estimate, and otherwise the most that could be gained.
    pub fn possible_speedup(&self) -> Option<f64> {
        possible_speedup(&self.evidence, self.bound())
    }

    /// One sentence.
    pub fn waits_for(&self) -> String {
        sentences::waits_for(&self.evidence, self.decision)
    }

    /// One sentence.
    pub fn what_to_do(&self) -> String {
        sentences::what_to_do(
            &self.evidence,
            self.decision,
            self.kind().likeliest,
            self.possible_speedup(),
        )
    }
}
