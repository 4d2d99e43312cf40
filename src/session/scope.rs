//! The three ways of using the scope: held on one GPU, taken once, and taken now and then.

use std::time::Duration;

use super::state::Session;
use crate::model::job::Trace;
use crate::model::{Gpu, Model};
use crate::sample::{GpuId, GpuStatus, ScopeRequest, TrafficSource};
use crate::units::Moment;

/// A rolling scope shows this much, which holds three steps of up to a second and a quarter.
const ROLLING_SPAN: Duration = Duration::from_secs(4);
/// A scope that has not ended this long after its span is stuck in the driver.
const PATIENCE: Duration = Duration::from_secs(3);

/// A short scope has only to tell slow copies from fast ones, which takes no finer samples than this.
const SHORT_SPACING: Duration = Duration::from_millis(3);
const SHORT_SPAN: Duration = Duration::from_millis(800);
/// Short scopes take this share of a core on average, which with the frames stays under 3%.
const SHARE_OF_A_CORE: f64 = 0.016;
/// The same on a GPU whose frames need the counters, which already take half of that 3%.
const SHARE_OF_A_CORE_BESIDE_COUNTERS: f64 = 0.008;

impl Session {
    pub(super) fn set_scope(&mut self, request: ScopeRequest) {
        if let Some(control) = self.control() {
            control.set_scope(&request);
        }
        self.scope = request;
    }

    /// Keeps the scope running on one GPU, or on none. It does nothing if that is already so.
    pub fn hold_scope_on(&mut self, gpu: Option<GpuId>) {
        let request = gpu.map_or_else(ScopeRequest::default, |gpu| ScopeRequest {
            gpus: vec![gpu],
            spacing: ScopeRequest::FINEST_SPACING,
            span: ROLLING_SPAN,
            is_rolling: true,
        });
        if request != self.scope {
            self.set_scope(request);
        }
    }

    /// Starts a scope that ends by itself, and returns when that was.
    pub fn start_scope(&mut self, gpus: Vec<GpuId>, span: Duration) -> Moment {
        let asked = self.clock().now();
        let spacing = ScopeRequest::FINEST_SPACING;
        self.set_scope(ScopeRequest { gpus, spacing, span, is_rolling: false });
        asked
    }

    /// Waits for the scope that was `asked` for to end, and takes a frame that covers its end.
    pub fn finish_scope(&mut self, asked: Moment) {
        let deadline = asked + self.scope.span + PATIENCE;
        self.wait_until(|session| {
            session.is_interrupted()
                || session.clock().now() >= deadline
                || session.has_finished_scope(asked)
        });
        self.set_scope(ScopeRequest::default());
        self.resample();
    }

    fn has_finished_scope(&self, asked: Moment) -> bool {
        let gpus = self.scope.gpus.iter().filter_map(|id| self.model.gpu(*id));
        gpus.filter(|gpu| gpu.frame.status == GpuStatus::Ok).all(|gpu| {
            gpu.job.trace().is_some_and(|trace| trace.began() >= asked && trace.is_finished())
        })
    }
}

/// Takes short scopes of the GPUs whose copies need explaining, as often as its CPU time allows.
#[derive(Default)]
pub struct ShortScopes {
    last_began: Option<Moment>,
}

impl ShortScopes {
    /// This is to be called after each frame. It never waits.
    pub fn take_if_due(&mut self, session: &mut Session) {
        let (model, now) = (&session.model, session.clock().now());
        if self.last_began.is_some_and(|began| now < next_due(model, began)) {
            return;
        }
        let gpus: Vec<GpuId> =
            model.gpus.iter().filter(|gpu| gpu.job.needs_a_trace()).map(Gpu::id).collect();
        if !gpus.is_empty() {
            self.last_began = Some(now);
            let (spacing, span) = (SHORT_SPACING, SHORT_SPAN);
            session.set_scope(ScopeRequest { gpus, spacing, span, is_rolling: false });
        }
    }
}

/// The next scope is due once the last one's cost has been earned back.
fn next_due(model: &Model, last_began: Moment) -> Moment {
    let traces = model.gpus.iter().filter_map(|gpu| gpu.job.trace());
    let cost: Duration = traces.filter(|trace| trace.began() >= last_began).map(Trace::cost).sum();
    let needs_counters = (model.gpus.iter()).any(|gpu| {
        gpu.frame.host_traffic.is_ok_and(|traffic| traffic.source != TrafficSource::Gpm)
    });
    let share = if needs_counters { SHARE_OF_A_CORE_BESIDE_COUNTERS } else { SHARE_OF_A_CORE };
    last_began + cost.div_f64(share).max(SHORT_SPAN + PATIENCE)
}
