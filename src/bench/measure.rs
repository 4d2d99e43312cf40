//! Measures one trial: starts its loads, lets them warm up, samples them until the figures are
//! stable, reads the GPUs' counters while the loads still run, and stops them.

use std::sync::Arc;
use std::time::Duration;

use super::assess::{Assessor, MeasuredSpan, TrialSnapshot};
use super::case::Case;
use super::run::Run;
use super::sampling::{self, is_paced, samples_since};
use super::trial::{Effort, Trial};
use crate::load::{LoadRequest, SampledFlow};
use crate::sample::{ExperimentName, Failure, FlowState, FlowStatus, LoadId, Machine, Measurement};
use crate::spec::LoadSpec;

const WARM_UP: Duration = Duration::from_millis(15);
const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// GPM and the 20 ms PCIe windows need longer to show a flow than its timing does. Until they show
/// it they are read again at this interval, up to the limit that follows.
const PROOF_INTERVAL: Duration = Duration::from_millis(130);
const LONGEST_FOR_PROOF: Duration = Duration::from_millis(400);
/// Someone who has cancelled is kept waiting no longer than this to hear that a copy has hung.
const CANCEL_PATIENCE: Duration = Duration::from_millis(500);
/// Asking for the flows' state lets the worker's watchdog see whether they have hung, so it is
/// asked this often even when nothing changes.
const WATCHDOG_INTERVAL: Duration = Duration::from_millis(250);

/// Gives a result for each flow, or none at all if the run was cancelled meanwhile.
pub fn measure(run: &Run<'_>, experiment: &ExperimentName, trial: &Trial) -> Vec<Arc<Measurement>> {
    let machine = run.observer.machine();
    let mut running = RunningTrial { run, machine: &machine, trial, loads: Vec::new() };
    let mut results = Vec::new();
    for spec in &trial.specs {
        if let Err(failure) = running.start(spec) {
            results.push(unstarted(run, experiment, trial.case, spec, failure));
        }
    }

    let observed = running.observe();
    let ended_flows = running.stop();
    let Ok(span) = observed else { return Vec::new() };

    let assessor = Assessor { run, machine: &machine, experiment, trial, span: &span };
    results.extend(assessor.results(ended_flows).map(Arc::new));
    results
}

/// The result of a load that could not even be tried.
pub fn unstarted(
    run: &Run<'_>,
    experiment: &ExperimentName,
    case: Case,
    spec: &LoadSpec,
    failure: Failure,
) -> Arc<Measurement> {
    let (at, is_test) = (run.now(), true);
    let flow = FlowStatus {
        state: FlowState::Failed,
        failure: Some(failure),
        ..FlowStatus::starting(LoadId(0), spec.clone(), is_test, at)
    };
    Arc::new(Measurement::of(at, experiment.clone(), &case.text(), flow))
}

struct RunCancelled;

struct RunningTrial<'a> {
    run: &'a Run<'a>,
    machine: &'a Arc<Machine>,
    trial: &'a Trial,
    /// Each load has one or more flows, such as one for each direction.
    loads: Vec<LoadId>,
}

impl RunningTrial<'_> {
    fn start(&mut self, spec: &LoadSpec) -> Result<(), Failure> {
        let request = LoadRequest {
            spec: spec.clone(),
            allow_busy: self.run.allow_busy,
            largest_default: self.trial.largest_default,
            test_patience: Some(self.trial.patience),
        };
        self.loads.push(self.run.worker.start(request, self.machine)?);
        Ok(())
    }

    /// The span begins once every flow runs and ends before any is stopped, so each flow is timed
    /// only while all the others are busy.
    fn observe(&self) -> Result<MeasuredSpan, RunCancelled> {
        self.wait_for_each_flow(|flow| flow.status.state == FlowState::Running)?;
        self.warm_up()?;
        let first = self.snapshot();
        self.wait_for_enough_samples(&first)?;
        self.wait_for_proof(&first)
    }

    fn warm_up(&self) -> Result<(), RunCancelled> {
        let time = if self.trial.effort == Effort::OneSample { Duration::ZERO } else { WARM_UP };
        let warm_at = self.run.now() + time;
        // A paced flow's first sample may be a whole period away, so it is not waited for.
        self.wait_for_each_flow(|flow| {
            self.run.now() >= warm_at && (!flow.samples.is_empty() || is_paced(&flow.status))
        })
    }

    fn wait_for_enough_samples(&self, first: &TrialSnapshot) -> Result<(), RunCancelled> {
        self.wait_for_each_flow(|flow| {
            let samples = samples_since(&flow.samples, first.at);
            let elapsed = self.run.now().since(first.at);
            sampling::is_enough(self.trial.effort, &flow.status, samples, elapsed)
        })
    }

    /// Lengthens the span until the counters show which wire carries each flow, or time is up.
    fn wait_for_proof(&self, first: &TrialSnapshot) -> Result<MeasuredSpan, RunCancelled> {
        loop {
            let last = self.snapshot();
            let is_out_of_time = last.at.since(first.at) >= LONGEST_FOR_PROOF;
            let next_try = last.at + PROOF_INTERVAL;
            let span = MeasuredSpan::between(self.machine, first, last);
            if is_out_of_time || !span.awaits_proof(self.machine) {
                return Ok(span);
            }
            self.wait_for_each_flow(|_| self.run.now() >= next_try)?;
        }
    }

    /// Waits until each flow is either ready or over.
    fn wait_for_each_flow(
        &self,
        is_ready: impl Fn(&SampledFlow) -> bool,
    ) -> Result<(), RunCancelled> {
        while !self.run.control.is_cancelled() {
            if self.flows().iter().all(|flow| flow.status.state.is_over() || is_ready(flow)) {
                return Ok(());
            }
            self.run.worker.clock().sleep(POLL_INTERVAL);
        }
        Err(RunCancelled)
    }

    fn flows(&self) -> Vec<SampledFlow> {
        self.loads.iter().flat_map(|id| self.run.worker.samples(*id)).collect()
    }

    fn snapshot(&self) -> TrialSnapshot {
        let flows = self.flows();
        let mut gpus = self.machine.ids();
        gpus.retain(|gpu| flows.iter().any(|flow| flow.status.touches(*gpu)));
        let frames = self.run.observer.read(&gpus);
        // Polling the GPUs takes time, so the flows are read again to match the counters.
        TrialSnapshot { at: self.run.now(), flows: self.flows(), frames }
    }

    /// Stops the flows, and gives them as they ended.
    fn stop(&self) -> Vec<FlowStatus> {
        // A halted load stays on the worker's list, so that its final state can still be read.
        for id in &self.loads {
            self.run.worker.halt(*id);
        }
        self.wait_until_over();
        let ended = self.flows().into_iter().map(|flow| flow.status).collect();
        for id in &self.loads {
            self.run.worker.stop(*id);
        }
        ended
    }

    fn wait_until_over(&self) {
        let (worker, began) = (self.run.worker, self.run.now());
        loop {
            let deadline = self.run.now() + WATCHDOG_INTERVAL;
            let over = worker
                .clock()
                .wait_for(worker.progress(), deadline, || self.is_over().then_some(()));
            let has_given_up =
                self.run.control.is_cancelled() && self.run.now().since(began) >= CANCEL_PATIENCE;
            if over.is_some() || has_given_up {
                return;
            }
        }
    }

    fn is_over(&self) -> bool {
        self.flows().iter().all(|flow| flow.status.state.is_over())
    }
}
