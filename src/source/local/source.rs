//! The stream of a local machine's records, and its controls.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::jobs::JobRunner;
use super::processes::{self, PlacementCache};
use super::sampler::Sampler;
use crate::bench::{Job, Observer};
use crate::collect::{Collector, PollDepth};
use crate::driver::{Drivers, Termination};
use crate::load::{LoadRequest, Worker};
use crate::runtime::{Bug, BugReportingClock, Clock, Mailbox, Signal};
use crate::sample::{
    Failure, FlowState, FlowStatus, LoadId, Machine, NodeUse, Process, Progress, ScopeRequest,
    Source,
};
use crate::source::control::{MachineControl, SignalError};
use crate::source::error::SourceError;
use crate::source::stream::{Delivery, RecordSource, SourceOptions};
use crate::spec::LoadSpec;
use crate::units::Moment;

/// Loads and sampling stop when this is dropped.
pub struct LocalSource {
    first_machine: Arc<Machine>,
    /// This is the caller's own clock. The threads of the source run on the one in `drivers`.
    clock: Arc<dyn Clock>,
    drivers: Drivers,
    bugs: Mailbox<Bug>,
    sampler: Arc<Sampler>,
    jobs: Mutex<JobRunner>,
    placements: PlacementCache,
}

impl LocalSource {
    pub fn open(
        mut drivers: Drivers,
        label: Source,
        options: &SourceOptions,
        wake: Signal,
    ) -> Result<Self, SourceError> {
        let clock = Arc::clone(&drivers.clock);
        let bugs = Mailbox::new(wake.clone());
        drivers.clock =
            Arc::new(BugReportingClock { clock: Arc::clone(&clock), bugs: bugs.clone() });
        let collector = start_collector(&drivers, options, &bugs)?;
        if options.eager {
            // The dashboard stays open all day, so it has to be the cheapest view.
            collector.spare_kernel_readings();
        }
        let first_machine = Arc::new(Machine {
            source: label,
            simulated: label == Source::Demo,
            started: clock.started(),
            earlier_clocks: Vec::new(),
            interval: options.interval,
            host: collector.host().clone(),
            gpus: collector.gpus(),
            network: collector.network(),
        });
        let load_changed = Signal::default();
        let worker = Worker::new(drivers.clone(), load_changed.clone());
        let machine = Arc::clone(&first_machine);
        let sampler =
            Arc::new(Sampler::new(collector, worker, machine, Mailbox::new(wake), load_changed));
        let (running, options) = (Arc::clone(&sampler), options.clone());
        (drivers.clock.spawn("sample", Box::new(move || running.run(&options))))
            .map_err(SourceError::Thread)?;
        let (jobs, placements) = (Mutex::default(), PlacementCache::default());
        Ok(Self { first_machine, clock, drivers, bugs, sampler, jobs, placements })
    }

    fn request(&self, spec: LoadSpec, allow_busy: bool) -> Result<LoadRequest, Failure> {
        if self.jobs.lock().is_measuring() {
            return Err(Failure::refused(
                "a test is running, and a load would spoil it; stop the test first",
            ));
        }
        Ok(LoadRequest { spec, allow_busy, largest_default: None, test_patience: None })
    }
}

/// The collector would take a thread of its own that has died for a driver that does not answer, so
/// it starts in the background while this thread watches for that.
fn start_collector(
    drivers: &Drivers,
    options: &SourceOptions,
    bugs: &Mailbox<Bug>,
) -> Result<Collector, SourceError> {
    let started = Mailbox::new(bugs.signal().clone());
    let (reply, own_drivers, options) = (started.clone(), drivers.clone(), options.clone());
    let work = Box::new(move || {
        let SourceOptions { gpus, pcie_source, identify, .. } = options;
        reply.send(Collector::start(&own_drivers, &gpus, pcie_source, identify));
    });
    drivers.clock.spawn("start", work).map_err(SourceError::Thread)?;
    loop {
        let raises_seen = started.signal().count();
        if let Some(bug) = bugs.take() {
            return Err(bug.into());
        }
        if let Some(collector) = started.take() {
            return Ok(collector?);
        }
        drivers.clock.wait(started.signal(), raises_seen, Moment::NEVER);
    }
}

impl RecordSource for LocalSource {
    fn first_machine(&self) -> Arc<Machine> {
        Arc::clone(&self.first_machine)
    }

    fn clock(&self) -> &Arc<dyn Clock> {
        &self.clock
    }

    fn poll(&mut self) -> Result<Option<Delivery>, SourceError> {
        // A dead poller makes its GPU look stale, so no record may be delivered after a bug.
        if let Some(bug) = self.bugs.take() {
            return Err(bug.into());
        }
        // This is looked at first, so that a job is never seen as over before its last result is in.
        let job_has_ended = self.jobs.lock().has_ended();
        if let Some(record) = self.sampler.records.take() {
            return Ok(Some(Delivery::Record(record)));
        }
        if job_has_ended {
            self.jobs.lock().retire();
        }
        Ok(job_has_ended.then_some(Delivery::ControlChanged))
    }

    fn control(&self) -> Option<&dyn MachineControl> {
        Some(self)
    }
}

impl MachineControl for LocalSource {
    fn start_load(&self, spec: LoadSpec, allow_busy: bool) -> Result<LoadId, Failure> {
        self.sampler.worker.start(self.request(spec, allow_busy)?, &self.sampler.machine())
    }

    fn change_load(&self, id: LoadId, spec: LoadSpec, allow_busy: bool) -> Result<LoadId, Failure> {
        self.sampler.worker.change(id, self.request(spec, allow_busy)?, &self.sampler.machine())
    }

    fn stop_load(&self, id: LoadId) {
        self.sampler.worker.stop(id);
    }

    fn trim_pool(&self, id: LoadId) {
        self.sampler.worker.trim_pool(id);
    }

    fn stop_all(&self) {
        self.cancel_job();
        self.sampler.worker.stop_all();
    }

    fn flows(&self) -> Vec<FlowStatus> {
        self.sampler.worker.snapshot().flows
    }

    fn first_load_failure(&self) -> Option<Failure> {
        self.sampler.worker.first_failure()
    }

    fn wait_for_starts(&self, patience: Duration) {
        self.clock.wait_for(self.sampler.worker.progress(), self.clock.now() + patience, || {
            self.flows().iter().all(|flow| flow.state != FlowState::Starting).then_some(())
        });
    }

    fn wait_idle(&self, patience: Duration) -> bool {
        self.sampler.worker.wait_idle(patience)
    }

    fn start_job(&self, job: Job, allow_busy: bool) -> Result<(), Failure> {
        self.stop_all();
        self.jobs.lock().start(&self.sampler, job, allow_busy)
    }

    fn cancel_job(&self) {
        self.jobs.lock().cancel();
    }

    fn job_progress(&self) -> Option<Progress> {
        self.jobs.lock().progress()
    }

    fn take_job_failure(&self) -> Option<Failure> {
        self.jobs.lock().failure.take()
    }

    fn sample_now(&self) {
        self.sampler.restart(PollDepth::Usual);
    }

    fn sample_fully_now(&self) {
        self.sampler.restart(PollDepth::EverythingAndEnergy);
    }

    fn set_scope(&self, request: &ScopeRequest) {
        self.sampler.collector.set_scope(request, &self.sampler.records);
    }

    fn terminate(&self, process: &Process, how: Termination) -> Result<(), SignalError> {
        processes::terminate(self.drivers.host.as_ref(), process, how)
    }

    fn placement(&self, process: &Process) -> Option<Vec<NodeUse>> {
        process.identity.as_ref()?;
        self.placements.get(&self.drivers, process.pid, self.sampler.records.signal())
    }
}

impl Drop for LocalSource {
    fn drop(&mut self) {
        self.stop_all();
        self.set_scope(&ScopeRequest::default());
        self.sampler.close();
    }
}
