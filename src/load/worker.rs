//! The handle through which the rest of the program starts, stops and reads loads. No method here
//! calls the driver, so none can get stuck in it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::busy::Survey;
use super::registry::LoadRegistry;
use super::report::SampledFlow;
use super::request::LoadRequest;
use super::supervisor::{PendingLoad, Supervisor, WorkerCommand};
use crate::driver::Drivers;
use crate::runtime::{Clock, Mailbox, Signal};
use crate::sample::{Failure, FlowStatus, LoadId, Loads, Machine};
use crate::spec::{AllocSpec, LoadSpec};

/// A caller that waits for a survey checks this often for a hang, and whether to give up.
const SURVEY_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// A handle on the worker thread, which starts with the first load or survey.
pub struct Worker {
    drivers: Drivers,
    registry: Arc<LoadRegistry>,
    commands: Mailbox<WorkerCommand>,
    has_thread: AtomicBool,
}

impl Worker {
    /// `changed` is raised whenever a flow's state changes.
    pub fn new(drivers: Drivers, changed: Signal) -> Self {
        let registry = Arc::new(LoadRegistry::new(Arc::clone(&drivers.clock), changed));
        let commands = Mailbox::new(Signal::default());
        Self { drivers, registry, commands, has_thread: false.into() }
    }

    pub fn clock(&self) -> &Arc<dyn Clock> {
        &self.drivers.clock
    }

    /// Returns the signal that is raised at every change of state and every sample of a test.
    pub fn progress(&self) -> &Signal {
        &self.registry.progress
    }

    fn ensure_thread(&self) -> Result<(), Failure> {
        if self.has_thread.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        let supervisor = Supervisor::new(
            self.drivers.clone(),
            Arc::clone(&self.registry),
            self.commands.clone(),
        );
        if let Err(error) = self.clock().spawn("loads", Box::new(move || supervisor.run())) {
            self.has_thread.store(false, Ordering::Relaxed);
            return Err(Failure::no_thread(&error));
        }
        Ok(())
    }

    /// Starts CUDA without making a context, and waits to hear which GPUs can be loaded. Returns
    /// `None` if `give_up` came true first.
    pub fn survey(&self, machine: &Arc<Machine>, give_up: impl Fn() -> bool) -> Option<Survey> {
        if let Err(failure) = self.ensure_thread() {
            return Some(Err(failure));
        }
        let reply = Mailbox::new(self.progress().clone());
        self.commands
            .send(WorkerCommand::Survey { machine: Arc::clone(machine), reply: reply.clone() });
        while !give_up() {
            self.registry.check_for_hangs();
            let next_check = self.clock().now() + SURVEY_CHECK_INTERVAL;
            let survey = self.clock().wait_for(self.progress(), next_check, || {
                self.registry.disabled().map(Err).or_else(|| reply.take())
            });
            if survey.is_some() {
                return survey;
            }
        }
        None
    }

    /// Whatever goes wrong after this returns shows in the flows' status.
    pub fn start(&self, request: LoadRequest, machine: &Arc<Machine>) -> Result<LoadId, Failure> {
        self.submit(request, machine, None)
    }

    fn submit(
        &self,
        request: LoadRequest,
        machine: &Arc<Machine>,
        replaces: Option<LoadId>,
    ) -> Result<LoadId, Failure> {
        self.ensure_thread()?;
        let control = self.registry.add(request)?;
        let id = control.id;
        let load = PendingLoad { control, machine: Arc::clone(machine), replaces };
        self.commands.send(WorkerCommand::Start(load));
        Ok(id)
    }

    /// Replaces a load, which runs on if its replacement is refused. A pool whose release threshold
    /// alone changes keeps running.
    pub fn change(
        &self,
        id: LoadId,
        request: LoadRequest,
        machine: &Arc<Machine>,
    ) -> Result<LoadId, Failure> {
        if let Some(flow) = self.flows(id).first()
            && !flow.state.is_over()
            && differ_only_in_threshold(&flow.spec, &request.spec)
        {
            self.registry.set_spec(id, &request.spec);
            return Ok(id);
        }
        self.registry.dismiss(|load| load.id == id);
        self.submit(request, machine, Some(id))
    }

    /// Stops a load, or takes one that is over off the list.
    pub fn stop(&self, id: LoadId) {
        self.registry.dismiss(|load| load.id == id);
        self.halt(id);
    }

    /// Stops a load and leaves it listed.
    pub fn halt(&self, id: LoadId) {
        self.registry.stop(|load| load == id);
    }

    /// Stops every load, and takes those of the user's that are over off the list.
    pub fn stop_all(&self) {
        self.registry.dismiss(|load| !load.request.is_test());
        self.registry.stop(|_| true);
    }

    pub fn trim_pool(&self, id: LoadId) {
        self.registry.request_trim(id);
    }

    /// While they are held, contexts and the tests' pinned buffers outlive the loads that made them.
    /// That saves time, since a context takes 130 ms to make.
    pub fn hold_contexts(&self, hold: bool) {
        self.commands.send(WorkerCommand::HoldContexts(hold));
    }

    pub fn is_disabled(&self) -> bool {
        self.registry.disabled().is_some()
    }

    pub fn snapshot(&self) -> Loads {
        self.registry.snapshot()
    }

    pub fn flows(&self, id: LoadId) -> Vec<FlowStatus> {
        self.registry.read_flows(id, |report| report.current_status(self.clock().as_ref()))
    }

    /// Like [`Self::flows`], with each flow's samples.
    pub fn samples(&self, id: LoadId) -> Vec<SampledFlow> {
        self.registry.read_flows(id, |report| SampledFlow {
            status: report.current_status(self.clock().as_ref()),
            samples: report.samples.clone(),
        })
    }

    /// Returns the first failure of any load of the user's, even one that is no longer listed.
    pub fn first_failure(&self) -> Option<Failure> {
        self.registry.first_failure()
    }

    /// Waits until no flow runs and every context is released, or until nothing more can be done.
    /// Returns `false` if `patience` ran out first.
    pub fn wait_idle(&self, patience: Duration) -> bool {
        let deadline = self.clock().now() + patience;
        self.clock()
            .wait_for(self.progress(), deadline, || self.registry.is_idle().then_some(()))
            .is_some()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop_all();
        self.commands.send(WorkerCommand::Close);
    }
}

fn differ_only_in_threshold(old: &LoadSpec, new: &LoadSpec) -> bool {
    let (LoadSpec::Alloc(old), LoadSpec::Alloc(new)) = (old, new) else { return false };
    old.keep != new.keep && *new == AllocSpec { keep: new.keep, ..old.clone() }
}
