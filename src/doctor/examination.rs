//! What a rule works with: the model, the findings so far, and a record of what it could not check.

use super::finding::{Finding, FindingId, NotChecked, Report, Seen};
use super::words::{names, port_names};
use crate::bench::Case;
use crate::model::{Gpu, Model, Port};
use crate::sample::{
    ExperimentName, GpuId, GpuStatus, Group, Measurement, Missing, Reading, grouped,
};

/// Why a rule cannot judge a GPU.
pub enum NoEvidence {
    Reading(Missing),
    Because(&'static str),
}

impl From<Missing> for NoEvidence {
    fn from(why: Missing) -> Self {
        Self::Reading(why)
    }
}

/// A GPU, and what a rule needs to judge it.
#[derive(Clone, Copy)]
pub struct GpuEvidence<'a, T> {
    pub gpu: &'a Gpu,
    pub evidence: T,
}

/// A network port, and what a rule needs to judge it.
#[derive(Clone, Copy)]
pub struct PortEvidence<'a, T> {
    pub port: &'a Port,
    pub evidence: T,
}

/// Groups the GPUs that have the same evidence, so that one finding can name them all.
pub fn by_evidence<'a, T: PartialEq>(
    gathered: impl IntoIterator<Item = GpuEvidence<'a, T>>,
) -> Vec<Group<T, &'a Gpu>> {
    grouped(gathered.into_iter().map(|GpuEvidence { gpu, evidence }| (evidence, gpu)))
}

struct Skipped {
    reason: String,
    /// It is empty if the reason holds for the whole machine.
    gpus: Vec<GpuId>,
}

pub struct Examination<'a> {
    pub model: &'a Model,
    report: Report,
    /// These two concern the rule that is being applied.
    skipped: Vec<Skipped>,
    has_checked: bool,
}

impl<'a> Examination<'a> {
    pub fn new(model: &'a Model) -> Self {
        Self { model, report: Report::default(), skipped: Vec::new(), has_checked: false }
    }

    pub fn report(&mut self, finding: Finding) {
        let now = self.model.now();
        self.report.findings.push(Finding { seen: Seen { first: now, last: now }, ..finding });
    }

    /// Whether one of these findings already names the GPU.
    pub fn is_explained(&self, gpu: GpuId, ids: &[FindingId]) -> bool {
        let mut findings = self.report.findings.iter();
        findings.any(|finding| ids.contains(&finding.id) && finding.gpus.contains(&gpu))
    }

    /// Adds a sentence to the evidence of the first of these findings that names one of the GPUs.
    /// Returns whether there was such a finding.
    pub fn add_evidence(&mut self, gpus: &[GpuId], ids: &[FindingId], sentence: &str) -> bool {
        let explanation = self.report.findings.iter_mut().find(|finding| {
            ids.contains(&finding.id) && gpus.iter().any(|gpu| finding.gpus.contains(gpu))
        });
        let Some(finding) = explanation else { return false };
        finding.evidence = format!("{} {sentence}", finding.evidence);
        true
    }

    /// Lists the rule as checked. Gathering any evidence does the same.
    pub fn mark_checked(&mut self) {
        self.has_checked = true;
    }

    /// Lists the rule as not checked, for one GPU or for the whole machine.
    pub fn skip(&mut self, gpu: Option<GpuId>, reason: &str) {
        match self.skipped.iter_mut().find(|skipped| skipped.reason == reason) {
            Some(skipped) => skipped.gpus.extend(gpu.filter(|gpu| !skipped.gpus.contains(gpu))),
            None => {
                self.skipped.push(Skipped { reason: reason.to_owned(), gpus: Vec::from_iter(gpu) });
            }
        }
    }

    /// Gives each GPU that answers and has the evidence, and lists the others as not checked.
    pub fn gather<T>(
        &mut self,
        evidence: impl Fn(&'a Gpu) -> Result<T, NoEvidence>,
    ) -> Vec<GpuEvidence<'a, T>> {
        self.gather_where(|_| true, evidence)
    }

    /// Like [`Self::gather`], for a rule that concerns only some GPUs.
    pub fn gather_where<T>(
        &mut self,
        concerns: impl Fn(&Gpu) -> bool,
        evidence: impl Fn(&'a Gpu) -> Result<T, NoEvidence>,
    ) -> Vec<GpuEvidence<'a, T>> {
        let mut gathered = Vec::new();
        for gpu in self.model.gpus.iter().filter(|gpu| concerns(gpu)) {
            if gpu.frame.status != GpuStatus::Ok {
                self.skip(Some(gpu.id()), "the GPU does not answer");
                continue;
            }
            match evidence(gpu) {
                Ok(evidence) => gathered.push(GpuEvidence { gpu, evidence }),
                Err(NoEvidence::Because(reason)) => self.skip(Some(gpu.id()), reason),
                Err(NoEvidence::Reading(why)) => {
                    self.skip(Some(gpu.id()), &format!("the driver gives no reading ({why})"));
                }
            }
        }
        self.has_checked |= !gathered.is_empty();
        gathered
    }

    /// Gives each port that `concerns` picks and that has the evidence, and lists the others as not
    /// checked. A machine without such ports has nothing to check.
    pub fn gather_ports<T>(
        &mut self,
        concerns: impl Fn(&Port) -> bool,
        evidence: impl Fn(&'a Port) -> Reading<T>,
    ) -> Vec<PortEvidence<'a, T>> {
        let (mut gathered, mut unread) = (Vec::new(), Vec::new());
        for port in self.model.ports.iter().filter(|port| concerns(port)) {
            match evidence(port) {
                Ok(evidence) => gathered.push(PortEvidence { port, evidence }),
                Err(why) => unread.push((why, port)),
            }
        }
        for Group { key: why, members: ports } in grouped(unread) {
            self.skip(None, &format!("{}: there is no reading ({why})", port_names(&ports)));
        }
        self.has_checked |= !gathered.is_empty();
        gathered
    }

    /// Every result of the active test.
    pub fn test_results(&self) -> impl Iterator<Item = &'a Measurement> + use<'a> {
        self.model.results_of(ExperimentName::Doctor)
    }

    pub fn results_of(&self, case: Case) -> Vec<&'a Measurement> {
        self.test_results().filter(|result| case.describes(result)).collect()
    }

    /// Gives the results of one case that have a rate. With none, the rule is not checked.
    pub fn gather_measured(&mut self, case: Case) -> Vec<&'a Measurement> {
        let mut results = self.results_of(case);
        results.retain(|result| result.rate.is_some());
        if results.is_empty() {
            self.skip_for_want_of_a_test();
        } else {
            self.mark_checked();
        }
        results
    }

    pub fn skip_for_want_of_a_test(&mut self) {
        let was_tested = self.test_results().next().is_some();
        let reason = if was_tested {
            "the active test did not get that far"
        } else {
            "needs the active test"
        };
        self.skip(None, reason);
    }

    /// Enters what the rule did and did not check into the report, under the rule's name.
    pub fn finish_rule(&mut self, check: &'static str) {
        if std::mem::take(&mut self.has_checked) {
            self.report.checked.push(check);
        }
        for Skipped { reason, gpus } in self.skipped.drain(..) {
            let is_everywhere = gpus.is_empty() || gpus.len() == self.model.gpus.len();
            let reason = if is_everywhere { reason } else { format!("{}: {reason}", names(&gpus)) };
            self.report.not_checked.push(NotChecked { check, reason });
        }
    }

    pub fn into_report(mut self) -> Report {
        self.report.sort_findings();
        self.report
    }
}
