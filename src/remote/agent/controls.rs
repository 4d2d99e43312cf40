//! Carries out the viewer's control requests, under this host's own rules, and says how the
//! controls stand.

use std::time::Duration;

use super::tickets::Tickets;
use crate::remote::protocol::{ControlRequest, ControlState, ProcessPlacement};
use crate::sample::{Failure, FlowState, FlowStatus, LoadId};
use crate::session::Session;
use crate::source::MachineControl;
use crate::spec::LoadSpec;

#[derive(Default)]
pub struct AgentControls {
    pub tickets: Tickets,
    requests_handled: u64,
    job_refusal: Option<Failure>,
    wanted_placement: Option<u32>,
    placement: Option<ProcessPlacement>,
    last_sent: Option<ControlState>,
}

impl AgentControls {
    pub fn carry_out(&mut self, request: ControlRequest, session: &Session) {
        self.requests_handled += 1;
        let Some(control) = session.control() else { return };
        match request {
            ControlRequest::StartLoad { ticket, replaces, spec, allow_busy } => {
                self.start_load(session, ticket, replaces, spec, allow_busy);
            }
            ControlRequest::StopLoad(ticket) => {
                self.tickets.dismiss_refusals(|refused| refused == ticket);
                self.tickets.id_of(ticket).into_iter().for_each(|id| control.stop_load(id));
            }
            ControlRequest::TrimPool(ticket) => {
                self.tickets.id_of(ticket).into_iter().for_each(|id| control.trim_pool(id));
            }
            ControlRequest::StopAll => {
                self.tickets.dismiss_refusals(|_| true);
                control.stop_all();
            }
            ControlRequest::StartJob { job, allow_busy } => {
                self.job_refusal = session.run(job, allow_busy).err();
            }
            ControlRequest::CancelJob => control.cancel_job(),
            ControlRequest::SampleNow => control.sample_now(),
            ControlRequest::SampleFullyNow => control.sample_fully_now(),
            ControlRequest::SetScope(scope) => control.set_scope(&scope),
            ControlRequest::FindPlacement { pid } => self.wanted_placement = Some(pid),
        }
    }

    fn start_load(
        &mut self,
        session: &Session,
        ticket: LoadId,
        replaces: Option<LoadId>,
        spec: LoadSpec,
        allow_busy: bool,
    ) {
        let started = match replaces.and_then(|old| self.tickets.id_of(old)) {
            Some(old) => session.change_load(old, spec.clone(), allow_busy),
            None => session.start_load(spec.clone(), allow_busy),
        };
        match started {
            Ok(id) => self.tickets.issue(ticket, id),
            Err(failure) => {
                let load = FlowStatus::starting(ticket, spec, false, session.clock().now());
                self.tickets.refuse(load, failure);
                session.control().into_iter().for_each(MachineControl::sample_now);
            }
        }
    }

    pub fn first_load_failure(&self, session: &Session) -> Option<Failure> {
        self.tickets.first_refusal().cloned().or_else(|| session.control()?.first_load_failure())
    }

    /// Whether the state may change without the session being woken.
    pub fn is_unsettled(&self) -> bool {
        self.last_sent.as_ref().is_some_and(|state| {
            let is_changing =
                |flow: &FlowStatus| matches!(flow.state, FlowState::Starting | FlowState::Stopping);
            let is_winding_down =
                !state.is_idle && state.flows.iter().all(|flow| flow.state.is_over());
            is_winding_down || state.flows.iter().any(is_changing)
        })
    }

    /// Gives the state if the viewer has not been told of it yet.
    pub fn news(&mut self, session: &Session) -> Option<ControlState> {
        let control = session.control()?;
        self.tickets.forget_old_refusals(session.clock().now());
        self.find_placement(session, control);
        let mut flows = control.flows();
        flows.retain(|flow| !flow.test);
        self.tickets.translate_flows(&mut flows);
        let state = ControlState {
            requests_handled: self.requests_handled,
            flows: flows.into_iter().map(without_figures).collect(),
            first_load_failure: self.first_load_failure(session),
            job_progress: control.job_progress(),
            job_failure: self.job_refusal.take().or_else(|| control.take_job_failure()),
            is_idle: control.wait_idle(Duration::ZERO),
            placement: self.placement.clone(),
        };
        (self.last_sent.as_ref() != Some(&state)).then(|| self.last_sent.insert(state).clone())
    }

    fn find_placement(&mut self, session: &Session, control: &dyn MachineControl) {
        let Some(pid) = self.wanted_placement else { return };
        let mut processes = session.model.gpus.iter().flat_map(|gpu| gpu.frame.listed_processes());
        let process = processes.find(|process| process.pid == pid);
        if let Some(nodes) = process.and_then(|process| control.placement(process)) {
            (self.placement, self.wanted_placement) = (Some(ProcessPlacement { pid, nodes }), None);
        }
    }
}

/// The figures change all the time, and the frames have them.
fn without_figures(flow: FlowStatus) -> FlowStatus {
    let FlowStatus { id, spec, ends, test, state, failure, started, .. } = flow;
    FlowStatus { ends, state, failure, ..FlowStatus::starting(id, spec, test, started) }
}
