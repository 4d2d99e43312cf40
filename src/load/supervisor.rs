//! The worker thread, which admits loads, launches their flows, and releases what they leave.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::busy::{self, Survey};
use super::control::LoadControl;
use super::countdown::Countdown;
use super::devices::Devices;
use super::flow::{self, FlowNews, FlowTask};
use super::panics::catch_panic;
use super::peers::Peers;
use super::pinned_cache::PinnedCache;
use super::plan::{FlowPlan, RunningFlow};
use super::planner::Planner;
use super::registry::LoadRegistry;
use super::report::{Competitors, FlowReport, SharedReport};
use crate::driver::Drivers;
use crate::runtime::Mailbox;
use crate::sample::{Failure, FlowState, FlowStatus, GpuId, LoadId, Machine};
use crate::units::Moment;

/// Starting CUDA and making contexts on a large machine can take most of a minute.
const STEP_COUNTDOWN: Countdown =
    Countdown { time_left: Duration::from_mins(2), activity: "a call to the CUDA driver" };
/// While flows run, the thread wakes this often, so that the watchdog runs even if nobody reads them.
const WATCHDOG_INTERVAL: Duration = Duration::from_millis(500);

pub enum WorkerCommand {
    Start(PendingLoad),
    Flow(FlowNews),
    Survey { machine: Arc<Machine>, reply: Mailbox<Survey> },
    HoldContexts(bool),
    Close,
}

/// A load that is listed, and not yet planned.
pub struct PendingLoad {
    pub control: Arc<LoadControl>,
    pub machine: Arc<Machine>,
    /// This load is stopped, but only once the new one is known to be allowed.
    pub replaces: Option<LoadId>,
}

pub struct Supervisor {
    drivers: Drivers,
    registry: Arc<LoadRegistry>,
    commands: Mailbox<WorkerCommand>,
    devices: Devices,
    peers: Peers,
    pinned_cache: Arc<PinnedCache>,
    pending: VecDeque<PendingLoad>,
    running: Vec<RunningFlow>,
    holds_contexts: bool,
    is_closing: bool,
}

impl Supervisor {
    pub fn new(
        drivers: Drivers,
        registry: Arc<LoadRegistry>,
        commands: Mailbox<WorkerCommand>,
    ) -> Self {
        let devices = Devices::new(drivers.clone());
        Self {
            drivers,
            registry,
            commands,
            devices,
            peers: Peers::default(),
            pinned_cache: Arc::default(),
            pending: VecDeque::new(),
            running: Vec::new(),
            holds_contexts: false,
            is_closing: false,
        }
    }

    pub fn run(mut self) {
        while !self.is_finished() {
            let command = self.wait_for_command();
            self.registry.set_worker_countdown(Some(STEP_COUNTDOWN));
            if let Err(bug) = catch_panic(|| self.step(command)) {
                self.registry.report_worker_panic(&bug);
                // This causes one more step, which releases whatever the interrupted one had made.
                self.commands.send(WorkerCommand::HoldContexts(false));
            }
            self.registry.set_worker_countdown(None);
        }
    }

    fn is_finished(&self) -> bool {
        self.is_closing && self.running.is_empty() && self.pending.is_empty()
    }

    fn wait_for_command(&self) -> Option<WorkerCommand> {
        let clock = &self.drivers.clock;
        let deadline =
            if self.running.is_empty() { Moment::NEVER } else { clock.now() + WATCHDOG_INTERVAL };
        clock.wait_for(self.commands.signal(), deadline, || self.commands.take())
    }

    fn step(&mut self, command: Option<WorkerCommand>) {
        if let Some(command) = command {
            self.apply(command);
        }
        self.launch_pending_loads();
        self.publish_competitors();
        self.release_unused_peers();
        if !self.holds_contexts && self.pending.is_empty() {
            self.free_pinned_cache();
            self.devices.release_unless(|gpu| is_in_use(&self.running, gpu));
        }
        if self.devices.take_changed() {
            self.registry.publish_devices(self.devices.summary());
        }
    }

    fn apply(&mut self, command: WorkerCommand) {
        match command {
            WorkerCommand::Start(load) => self.pending.push_back(load),
            // The step that follows tells the flow's competitors.
            WorkerCommand::Flow(FlowNews::Running) => {}
            WorkerCommand::Flow(FlowNews::Ended(report)) => {
                self.running.retain(|flow| !Arc::ptr_eq(&flow.report, &report));
            }
            WorkerCommand::Survey { machine, reply } => {
                reply.send(busy::survey(&mut self.devices, &machine));
            }
            WorkerCommand::HoldContexts(hold) => self.holds_contexts = hold,
            WorkerCommand::Close => {
                self.is_closing = true;
                self.holds_contexts = false;
            }
        }
    }

    fn launch_pending_loads(&mut self) {
        while !self.must_wait_for_stopping_flows()
            && let Some(load) = self.pending.pop_front()
        {
            self.release_unused_peers();
            self.launch(load);
        }
    }

    /// A flow that is stopping may hold the memory or the peer mapping that the next load needs.
    /// Once loads are disabled, the next load fails anyway.
    fn must_wait_for_stopping_flows(&self) -> bool {
        self.registry.disabled().is_none()
            && self.running.iter().any(|flow| flow.control.is_stopped())
    }

    fn launch(&mut self, load: PendingLoad) {
        let PendingLoad { control, machine, replaces } = &load;
        if let Some(why) = self.registry.disabled() {
            return self.registry.end_unstarted(control.id, Some(&why));
        }
        if control.is_stopped() {
            return self.registry.end_unstarted(control.id, None);
        }
        let mut planner = Planner {
            request: &control.request,
            machine,
            devices: &mut self.devices,
            peers: &mut self.peers,
            running: &self.running,
            replaces: *replaces,
        };
        let id = control.id;
        let launched = match *replaces {
            Some(old) => planner.admit().map(|_| self.make_way_for(load, old)),
            None => planner.plan().map(|plans| self.start_flows(control, plans)),
        };
        if let Err(failure) = launched {
            self.registry.end_unstarted(id, Some(&failure));
        }
    }

    /// The new load is planned afresh once the old one has freed its memory and its peer mappings.
    fn make_way_for(&mut self, new: PendingLoad, old: LoadId) {
        self.registry.stop(|load| load == old);
        self.pending.push_front(PendingLoad { replaces: None, ..new });
    }

    fn start_flows(&mut self, control: &Arc<LoadControl>, plans: Vec<FlowPlan>) {
        self.registry.publish_devices(self.devices.summary());
        self.pinned_cache.free_unless(self.drivers.cuda.as_ref(), |buffer| {
            plans.iter().any(|plan| buffer.could_serve(plan))
        });
        let reports: Vec<SharedReport> =
            plans.iter().map(|plan| self.first_report(control, plan)).collect();
        self.registry.set_flows(control.id, &reports);
        control.set_flow_count(reports.len());
        for (plan, report) in plans.into_iter().zip(reports) {
            self.spawn_flow(RunningFlow { control: Arc::clone(control), plan, report });
        }
    }

    fn first_report(&self, control: &LoadControl, plan: &FlowPlan) -> SharedReport {
        FlowReport::shared(FlowStatus {
            ends: Some(plan.ends),
            route: plan.route,
            note: plan.peer_refusal.as_ref().map(|why| format!("staged: {why}").into()),
            peer_error: plan.peer_refusal.as_ref().and_then(|why| why.cuda_code),
            size: plan.size,
            ..control.request.starting_status(control.id, self.drivers.clock.now())
        })
    }

    fn spawn_flow(&mut self, flow: RunningFlow) {
        let commands = self.commands.clone();
        let task = FlowTask {
            drivers: self.drivers.clone(),
            registry: Arc::clone(&self.registry),
            control: Arc::clone(&flow.control),
            report: Arc::clone(&flow.report),
            plan: flow.plan.clone(),
            pinned_cache: Arc::clone(&self.pinned_cache),
            tell_worker: Box::new(move |news| commands.send(WorkerCommand::Flow(news))),
        };
        match self.drivers.clock.spawn("flow", Box::new(move || flow::run(&task))) {
            Ok(()) => self.running.push(flow),
            Err(error) => {
                flow.control.skip_flow();
                self.registry.end_flow(&flow.report, Some(Failure::no_thread(&error)));
            }
        }
    }

    fn publish_competitors(&self) {
        let starting: Vec<&RunningFlow> = (self.running.iter())
            .filter(|flow| flow.report.lock().status.state == FlowState::Starting)
            .collect();
        for flow in &self.running {
            flow.report.lock().competitors = Competitors {
                count: self.running.iter().filter(|other| are_competing(flow, other)).count(),
                is_any_starting: starting.iter().any(|other| are_competing(flow, other)),
            };
        }
    }

    fn release_unused_peers(&mut self) {
        self.peers.release_unless(&self.devices, |pair| {
            let mut ends = self.running.iter().map(|flow| flow.plan.ends);
            ends.any(|ends| ends.include(pair.lower) && ends.include(pair.higher))
        });
    }

    /// Freeing waits for the GPU, which after a hang would be for ever. So once loads are disabled,
    /// the buffers of a GPU that still has a flow on it stay.
    fn free_pinned_cache(&self) {
        self.pinned_cache.free_unless(self.drivers.cuda.as_ref(), |buffer| {
            self.registry.disabled().is_some() && is_in_use(&self.running, buffer.device.id)
        });
    }
}

fn are_competing(one: &RunningFlow, other: &RunningFlow) -> bool {
    !Arc::ptr_eq(&one.report, &other.report) && one.plan.ends.share_a_gpu(other.plan.ends)
}

fn is_in_use(running: &[RunningFlow], gpu: GpuId) -> bool {
    running.iter().any(|flow| flow.plan.ends.include(gpu))
}
