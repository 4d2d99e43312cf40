//! The stream of a remote host's records, and its controls.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use super::link::{AgentLink, Incoming};
use super::protocol::{ControlRequest, ControlState};
use crate::bench::Job;
use crate::driver::Termination;
use crate::runtime::{Clock, Signal};
use crate::sample::{
    Failure, FlowState, FlowStatus, LoadId, Machine, NodeUse, Process, Progress, ScopeRequest, Text,
};
use crate::source::{Delivery, MachineControl, RecordSource, SignalError, SourceError};
use crate::spec::LoadSpec;

/// What becomes of the connection when its source is dropped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LinkTenure {
    /// It was made for this source, and ends with it.
    Owned,
    /// It goes on serving the overview of the cluster.
    Borrowed,
}

/// A load that the agent has not yet been heard to take up.
struct UnansweredLoad {
    request_number: u64,
    status: FlowStatus,
}

/// The loads and the scope that it has started stop when this is dropped.
pub struct RemoteSource {
    link: Arc<AgentLink>,
    tenure: LinkTenure,
    subscription: u64,
    first_machine: Arc<Machine>,
    clock: Arc<dyn Clock>,
    /// This is as of the records that have been delivered, so a job is not over before its results are in.
    delivered: ControlState,
    job_failure: Cell<Option<Failure>>,
    job_request_number: Cell<u64>,
    is_job_cancelled: Cell<bool>,
    unanswered_loads: RefCell<Vec<UnansweredLoad>>,
    has_made_traffic: Cell<bool>,
    asked_placement: Cell<Option<u32>>,
}

impl RemoteSource {
    pub fn subscribe(
        link: Arc<AgentLink>,
        machine: Arc<Machine>,
        tenure: LinkTenure,
        wake: Signal,
    ) -> Self {
        Self {
            subscription: link.subscribe(wake),
            clock: Arc::clone(&link.clock) as Arc<dyn Clock>,
            delivered: link.control_state(),
            link,
            tenure,
            first_machine: machine,
            job_failure: Cell::default(),
            job_request_number: Cell::default(),
            is_job_cancelled: Cell::default(),
            unanswered_loads: RefCell::default(),
            has_made_traffic: Cell::default(),
            asked_placement: Cell::default(),
        }
    }

    fn request_load(&self, spec: LoadSpec, replaces: Option<LoadId>, allow_busy: bool) -> LoadId {
        self.has_made_traffic.set(true);
        let ticket = self.link.start_load(spec.clone(), replaces, allow_busy);
        let status = FlowStatus::starting(ticket, spec, false, self.clock.now());
        let request_number = self.link.controls_sent();
        self.unanswered_loads.borrow_mut().push(UnansweredLoad { request_number, status });
        ticket
    }

    /// Returns whether it came about, which it does not on a host that has gone.
    fn wait_until(&self, patience: Duration, holds: impl Fn() -> bool) -> bool {
        let outcome = self.clock.wait_for(self.link.changed(), self.clock.now() + patience, || {
            holds().then_some(true).or(self.link.ending().map(|_| false))
        });
        outcome == Some(true)
    }
}

impl RecordSource for RemoteSource {
    fn first_machine(&self) -> Arc<Machine> {
        Arc::clone(&self.first_machine)
    }

    fn clock(&self) -> &Arc<dyn Clock> {
        &self.clock
    }

    /// A host that is lost only ends its stream, since what it sent until then is still true. Its
    /// link says why.
    fn poll(&mut self) -> Result<Option<Delivery>, SourceError> {
        Ok(match self.link.take_incoming(self.subscription) {
            Err(_) => Some(Delivery::End),
            Ok(None) => None,
            Ok(Some(Incoming::Record(record))) => Some(Delivery::Record(record)),
            Ok(Some(Incoming::Control(mut state))) => {
                if let Some(failure) = state.job_failure.take() {
                    self.job_failure.set(Some(failure));
                }
                self.delivered = *state;
                Some(Delivery::ControlChanged)
            }
        })
    }

    fn has_events(&self) -> bool {
        true
    }

    fn control(&self) -> Option<&dyn MachineControl> {
        Some(self)
    }
}

impl MachineControl for RemoteSource {
    fn start_load(&self, spec: LoadSpec, allow_busy: bool) -> Result<LoadId, Failure> {
        Ok(self.request_load(spec, None, allow_busy))
    }

    fn change_load(&self, id: LoadId, spec: LoadSpec, allow_busy: bool) -> Result<LoadId, Failure> {
        Ok(self.request_load(spec, Some(id), allow_busy))
    }

    fn stop_load(&self, id: LoadId) {
        self.link.control(ControlRequest::StopLoad(id));
    }

    fn trim_pool(&self, id: LoadId) {
        self.link.control(ControlRequest::TrimPool(id));
    }

    fn stop_all(&self) {
        self.link.control(ControlRequest::StopAll);
    }

    fn flows(&self) -> Vec<FlowStatus> {
        if self.link.ending().is_some() {
            return Vec::new();
        }
        let ControlState { requests_handled, mut flows, .. } = self.link.control_state();
        let mut unanswered = self.unanswered_loads.borrow_mut();
        unanswered.retain(|load| load.request_number > requests_handled);
        flows.extend(unanswered.iter().map(|load| load.status.clone()));
        flows
    }

    fn first_load_failure(&self) -> Option<Failure> {
        self.link.control_state().first_load_failure
    }

    fn wait_for_starts(&self, patience: Duration) {
        self.wait_until(patience, || {
            self.flows().iter().all(|flow| flow.state != FlowState::Starting)
        });
    }

    fn wait_idle(&self, patience: Duration) -> bool {
        self.wait_until(patience, || {
            let state = self.link.control_state();
            state.is_idle && state.requests_handled >= self.link.controls_sent()
        })
    }

    fn start_job(&self, job: Job, allow_busy: bool) -> Result<(), Failure> {
        self.has_made_traffic.set(true);
        self.job_failure.set(None);
        self.is_job_cancelled.set(false);
        self.job_request_number
            .set(self.link.control(ControlRequest::StartJob { job, allow_busy }));
        Ok(())
    }

    fn cancel_job(&self) {
        // A command that is winding up asks for this at every wake, and each answer is a wake.
        if !self.is_job_cancelled.replace(true) {
            self.link.control(ControlRequest::CancelJob);
        }
    }

    fn job_progress(&self) -> Option<Progress> {
        if self.delivered.requests_handled < self.job_request_number.get() {
            return Some(Progress::starting());
        }
        let progress = self.delivered.job_progress.clone()?;
        let total = progress.total.max(1);
        let step = Text::from(&progress.step).to_string();
        Some(Progress { step, total, done: progress.done.min(total), ..progress })
    }

    fn take_job_failure(&self) -> Option<Failure> {
        self.job_failure.take()
    }

    fn sample_now(&self) {
        self.link.control(ControlRequest::SampleNow);
    }

    fn sample_fully_now(&self) {
        self.link.control(ControlRequest::SampleFullyNow);
    }

    fn set_scope(&self, request: &ScopeRequest) {
        self.link.control(ControlRequest::SetScope(request.clone()));
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn terminate(&self, _: &Process, _: Termination) -> Result<(), SignalError> {
        Err(SignalError::Remote)
    }

    fn placement(&self, process: &Process) -> Option<Vec<NodeUse>> {
        let pid = process.pid;
        if self.asked_placement.replace(Some(pid)) != Some(pid) {
            self.link.control(ControlRequest::FindPlacement { pid });
        }
        let known = self.delivered.placement.as_ref().filter(|known| known.pid == pid);
        known.map(|known| known.nodes.clone())
    }
}

impl Drop for RemoteSource {
    fn drop(&mut self) {
        if self.tenure == LinkTenure::Owned {
            return self.link.close();
        }
        if self.has_made_traffic.get() {
            self.stop_all();
        }
        self.set_scope(&ScopeRequest::default());
        self.link.unsubscribe(self.subscription);
    }
}
