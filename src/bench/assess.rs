//! Turns two snapshots of a running trial into results: each flow's rate, the route that the
//! counters prove, and a verdict.

use std::collections::BTreeMap;

use super::run::Run;
use super::sampling::{LONGEST_AVERAGING, is_paced, is_too_slow_to_average, samples_since};
use super::stats::{self, OperationTiming};
use super::trial::Trial;
use crate::load::{FlowSample, SampledFlow};
use crate::model::facts::Occupancy;
use crate::model::{Observation, OwnTransfer, Traffic, judge, prove};
use crate::sample::{
    ExperimentName, Failure, FlowEnds, FlowState, FlowStatus, GpuFrame, GpuId, Judgement, Machine,
    Measurement, PcieLink, Proof, Route,
};
use crate::units::{Bytes, Moment, Rate};

/// The counters are not waited for to show copies that are smaller than this.
const SMALLEST_PROVABLE: Bytes = Bytes::mib(1);

/// A trial's flows, and the GPUs that they touch, at one moment.
pub struct TrialSnapshot {
    pub at: Moment,
    pub flows: Vec<SampledFlow>,
    pub frames: Vec<GpuFrame>,
}

/// What happened between two snapshots.
pub struct MeasuredSpan {
    start: Moment,
    last: TrialSnapshot,
    /// What each of `last.flows` sent, in the same order.
    sent: Vec<OwnTransfer>,
    /// What each GPU's counters saw, from all senders together.
    traffic: BTreeMap<GpuId, Traffic>,
}

impl MeasuredSpan {
    pub fn between(machine: &Machine, first: &TrialSnapshot, last: TrialSnapshot) -> Self {
        let sent = (first.flows.iter().zip(&last.flows))
            .map(|(earlier, later)| sent_between(&earlier.status, &later.status))
            .collect();
        let mut traffic = BTreeMap::new();
        for (earlier, later) in first.frames.iter().zip(&last.frames) {
            if let Some(gpu) = machine.gpu(later.id) {
                traffic.insert(gpu.id, Traffic::between(gpu, earlier, later, None));
            }
        }
        Self { start: first.at, last, sent, traffic }
    }

    /// Whether the counters should be able to show some flow's wire, and have not yet. More time
    /// does not help where they are swamped by someone else's traffic.
    pub fn awaits_proof(&self, machine: &Machine) -> bool {
        (self.last.flows.iter().zip(&self.sent))
            .filter(|(flow, _)| is_provable(&flow.status))
            .map(|(_, sent)| self.proof(machine, sent))
            .any(|proof| proof.wire.is_none() && !proof.contended)
    }

    fn proof(&self, machine: &Machine, sent: &OwnTransfer) -> Proof {
        prove(machine, sent, &self.sent, &|gpu| self.traffic.get(&gpu))
    }

    /// A load that `for=` ended early may have no samples in the span, and is judged on all it has.
    fn samples_of<'a>(&self, flow: &'a SampledFlow) -> &'a [FlowSample] {
        match samples_since(&flow.samples, self.start) {
            [] => &flow.samples,
            in_span => in_span,
        }
    }

    fn frames_of(&self, flow: &FlowStatus) -> impl Iterator<Item = &GpuFrame> {
        self.last.frames.iter().filter(|frame| flow.touches(frame.id))
    }

    /// A GPU that is saving power slows its link on purpose, so such a reading is left out.
    fn pcie_link_of(&self, flow: &FlowStatus) -> Option<PcieLink> {
        if flow.route != Route::Pcie {
            return None;
        }
        self.frames_of(flow).find(|frame| frame.full_performance != Ok(false))?.pcie_link.ok()
    }
}

fn sent_between(earlier: &FlowStatus, later: &FlowStatus) -> OwnTransfer {
    let FlowEnds { from, to } = later.ends.unwrap_or(FlowEnds::WITHIN_HOST);
    let in_span =
        Rate::of(later.moved - earlier.moved, later.covered.saturating_sub(earlier.covered));
    let since_start = Rate::of(later.moved, later.covered);
    OwnTransfer { from, to, route: later.route, rate: in_span.or(since_start).unwrap_or_default() }
}

/// Only a steady stream of large copies over a link is sure to show on the counters.
fn is_provable(flow: &FlowStatus) -> bool {
    flow.spec.as_copy().is_some_and(|copy| copy.memory.is_page_locked())
        && flow.spec.moves_payload()
        && flow.state == FlowState::Running
        && flow.route != Route::Local
        && flow.size >= SMALLEST_PROVABLE
}

pub struct Assessor<'a> {
    pub run: &'a Run<'a>,
    pub machine: &'a Machine,
    pub experiment: &'a ExperimentName,
    pub trial: &'a Trial,
    pub span: &'a MeasuredSpan,
}

impl Assessor<'_> {
    /// `ended_flows` are the span's flows after they were stopped, in the same order. Only they can
    /// say whether the bytes arrived intact, or whether a copy hung.
    pub fn results(&self, ended_flows: Vec<FlowStatus>) -> impl Iterator<Item = Measurement> {
        let samples = self.span.last.flows.iter().map(|flow| self.span.samples_of(flow));
        (ended_flows.into_iter().zip(samples).zip(&self.span.sent))
            .map(|((flow, samples), sent)| self.result(flow, samples, sent))
    }

    fn result(
        &self,
        mut flow: FlowStatus,
        samples: &[FlowSample],
        sent: &OwnTransfer,
    ) -> Measurement {
        if flow.failure.is_none() && is_too_slow_to_average(&flow) {
            flow.failure = Some(too_seldom(&flow));
        }
        let timing = stats::timing(samples).filter(|_| flow.failure.is_none());
        let rate = timing.and_then(|timing| self.rate(&flow, timing, sent));
        let spread = timing.map(|timing| timing.spread);
        let proof = self.span.proof(self.machine, sent);
        let job_present = self.span.frames_of(&flow).any(|frame| self.has_other_job(frame));
        let judgement = self.judge(&Observation {
            flow: &flow,
            rate,
            proof,
            spread,
            concurrent_flows: &self.span.sent,
            job_present,
        });
        let link = self.span.pcie_link_of(&flow);
        Measurement {
            concurrent: self.span.sent.len(),
            rate,
            seconds_per_op: timing.map(|timing| timing.seconds_per_op),
            spread,
            samples: samples.len(),
            proof,
            judgement,
            link,
            beside_job: job_present,
            ..Measurement::of(
                self.run.now(),
                self.experiment.clone(),
                &self.trial.case.text(),
                flow,
            )
        }
    }

    fn rate(&self, flow: &FlowStatus, timing: OperationTiming, sent: &OwnTransfer) -> Option<Rate> {
        if self.trial.measures_latency || !flow.spec.moves_payload() {
            None
        } else if is_paced(flow) {
            // The time of one copy would leave out the pauses, so the mean over the span is used.
            Some(sent.rate)
        } else {
            Some(Rate(flow.size.as_f64() / timing.seconds_per_op))
        }
    }

    fn judge(&self, observation: &Observation<'_>) -> Judgement {
        let judgement = judge(self.machine, observation);
        if self.trial.measures_latency {
            // The ceiling and the expected range are rates, which say nothing about a time.
            Judgement { ceiling: None, expected: None, ..judgement }
        } else {
            judgement
        }
    }

    fn has_other_job(&self, frame: &GpuFrame) -> bool {
        let loads = self.run.worker.snapshot();
        let gpu = self.machine.gpu(frame.id);
        gpu.is_some_and(|gpu| Occupancy::during_own_flow(gpu, frame, &loads).other_job().is_some())
    }
}

fn too_seldom(flow: &FlowStatus) -> Failure {
    Failure::refused(format!(
        "{} repeats less often than every {LONGEST_AVERAGING:?}, too seldom to measure; watch it \
         with `stat`",
        flow.spec
    ))
}
