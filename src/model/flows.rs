//! This program's own flows: their payload rates beside what the counters saw.

use super::facts::Occupancy;
use super::gpu::Gpu;
use super::judge::{Observation, judge};
use super::proof::{OwnTransfer, prove};
use super::rates::Traffic;
use crate::sample::{FlowEnds, FlowState, FlowStatus, GpuId, Judgement, Loads, Machine, Proof};
use crate::units::Rate;

#[derive(Clone, Debug, PartialEq)]
pub struct FlowView {
    pub status: FlowStatus,
    /// This is the payload since the frame before. It is `None` unless the flow is a running copy.
    pub rate: Option<Rate>,
    pub operations_per_second: Option<f64>,
    pub proof: Proof,
    pub judgement: Judgement,
}

/// Builds a view of each flow in `loads`. `earlier` holds the views of the frame before.
pub(super) fn views(
    machine: &Machine,
    gpus: &[Gpu],
    loads: &Loads,
    earlier: &[FlowView],
) -> Vec<FlowView> {
    let steps: Vec<FlowStep<'_>> =
        loads.flows.iter().map(|status| FlowStep::new(status, earlier)).collect();
    let running = steps.iter().filter(|step| step.is_running()).map(FlowStep::sent).collect();
    let surroundings = FlowSurroundings { machine, gpus, loads, running };
    steps.iter().map(|step| surroundings.view(step)).collect()
}

/// How fast a flow went since the frame before.
#[derive(Clone, Copy, Default)]
struct FlowSpeed {
    rate: Option<Rate>,
    operations_per_second: Option<f64>,
}

impl FlowSpeed {
    fn since(before: Option<&FlowView>, status: &FlowStatus) -> Self {
        if status.state != FlowState::Running {
            return Self::default();
        }
        let earlier = before.map(|before| &before.status);
        let covered_earlier = earlier.map(|earlier| earlier.covered).unwrap_or_default();
        let time = status.covered.saturating_sub(covered_earlier);
        if time.is_zero() {
            // A copy that is longer than the interval is still under way, so its last speed stands.
            return Self {
                rate: before.and_then(|before| before.rate),
                operations_per_second: before.and_then(|before| before.operations_per_second),
            };
        }
        let moved = status.moved - earlier.map(|earlier| earlier.moved).unwrap_or_default();
        let operations =
            status.operations.saturating_sub(earlier.map_or(0, |earlier| earlier.operations));
        Self {
            rate: Rate::of(moved, time).filter(|_| status.spec.moves_payload()),
            operations_per_second: Some(operations as f64 / time.as_secs_f64()),
        }
    }
}

/// One flow in this frame and the one before.
struct FlowStep<'a> {
    status: &'a FlowStatus,
    before: Option<&'a FlowView>,
    speed: FlowSpeed,
}

impl<'a> FlowStep<'a> {
    fn new(status: &'a FlowStatus, earlier: &'a [FlowView]) -> Self {
        let before = earlier
            .iter()
            .find(|view| view.status.id == status.id && view.status.ends == status.ends);
        Self { status, before, speed: FlowSpeed::since(before, status) }
    }

    fn is_running(&self) -> bool {
        self.status.state == FlowState::Running
    }

    /// The counters cover the same span as the flow only if it was running when the interval began.
    fn was_running(&self) -> bool {
        self.before.is_some_and(|before| before.status.state == FlowState::Running)
    }

    fn sent(&self) -> OwnTransfer {
        let FlowEnds { from, to } = self.status.ends.unwrap_or(FlowEnds::WITHIN_HOST);
        OwnTransfer {
            from,
            to,
            route: self.status.route,
            rate: self.speed.rate.unwrap_or_default(),
        }
    }
}

/// Everything besides a flow itself that its proof and its verdict depend on.
struct FlowSurroundings<'a> {
    machine: &'a Machine,
    gpus: &'a [Gpu],
    loads: &'a Loads,
    running: Vec<OwnTransfer>,
}

impl FlowSurroundings<'_> {
    fn view(&self, step: &FlowStep<'_>) -> FlowView {
        let proof = self.proof(step);
        let observation = Observation {
            flow: step.status,
            rate: step.speed.rate.filter(|_| step.was_running()),
            proof,
            spread: None,
            concurrent_flows: &self.running,
            job_present: self.shares_a_gpu_with_a_job(step.status),
        };
        FlowView {
            status: step.status.clone(),
            rate: step.speed.rate,
            operations_per_second: step.speed.operations_per_second,
            proof,
            judgement: judge(self.machine, &observation),
        }
    }

    fn proof(&self, step: &FlowStep<'_>) -> Proof {
        if let Some(before) = step.before
            && !step.is_running()
            && before.status.state != FlowState::Starting
        {
            // What the counters showed while the flow ran stays true.
            return Proof { seen: None, contended: false, ..before.proof };
        }
        let proof = prove(self.machine, &step.sent(), &self.running, &|id| self.traffic_of(id));
        Proof { contended: proof.contended && step.was_running(), ..proof }
    }

    fn traffic_of(&self, id: GpuId) -> Option<&Traffic> {
        self.gpus.iter().find(|gpu| gpu.id() == id).map(|gpu| &gpu.traffic)
    }

    fn shares_a_gpu_with_a_job(&self, flow: &FlowStatus) -> bool {
        self.gpus.iter().filter(|gpu| flow.touches(gpu.id())).any(|gpu| {
            Occupancy::during_own_flow(&gpu.info, &gpu.frame, self.loads).other_job().is_some()
        })
    }
}
