//! The real collector, worker and model on a simulated machine and a virtual clock.

use std::sync::Arc;
use std::time::Duration;

use gpulinktop::bench::Job;
use gpulinktop::driver::Drivers;
use gpulinktop::model::{FlowView, Gpu, Model};
use gpulinktop::runtime::Signal;
use gpulinktop::sample::{
    Experiment, Failure, FlowState, Focus, GpuId, LoadId, Measurement, Source,
};
use gpulinktop::session::{Options, Session, SessionError};
use gpulinktop::sim::{MachineFile, RunDown, Simulator, VirtualClock};
use gpulinktop::source::LocalMachine;

pub struct Simulation {
    pub session: Session,
    pub sim: Arc<Simulator>,
    _run_down: RunDown,
}

/// A machine file: the built-in `base`, with `more` added.
pub fn based(base: &str, more: &str) -> String {
    format!("base = \"{base}\"\n{more}")
}

/// The same without its background job.
pub fn quiet(base: &str, more: &str) -> String {
    based(base, &format!("background = false\n{more}"))
}

pub fn simulate(machine: &str) -> Arc<Simulator> {
    let file = MachineFile::parse(machine).unwrap_or_else(|why| panic!("{why} in\n{machine}"));
    Simulator::new(&file, VirtualClock::new())
}

pub fn demo(sim: &Arc<Simulator>) -> LocalMachine {
    LocalMachine { drivers: sim.drivers(), label: Source::Demo }
}

#[track_caller]
pub fn assert_near(value: f64, expected: f64, share: f64) {
    assert!(
        (value - expected).abs() <= expected * share,
        "{value} is not within {share} of {expected}"
    );
}

impl Simulation {
    pub fn open(sim: Arc<Simulator>, options: &Options) -> Result<Self, SessionError> {
        let drivers = sim.drivers();
        Self::on(sim, drivers, options)
    }

    /// Some of `drivers` may be real ones, in place of the simulator's.
    pub fn on(
        sim: Arc<Simulator>,
        drivers: Drivers,
        options: &Options,
    ) -> Result<Self, SessionError> {
        let origin = LocalMachine { drivers, label: Source::Demo };
        let mut session = Session::open(&origin, options, Signal::default())?;
        session.next_frame();
        let run_down = RunDown(sim.drivers().clock);
        Ok(Self { session, sim, _run_down: run_down })
    }

    pub fn with(machine: &str, options: &Options) -> Self {
        Self::open(simulate(machine), options).expect("the machine starts")
    }

    pub fn new(machine: &str) -> Self {
        Self::with(machine, &Options { eager: false, ..Options::default() })
    }

    pub fn model(&self) -> &Model {
        &self.session.model
    }

    pub fn gpu(&self, index: u32) -> &Gpu {
        self.model().gpu(GpuId(index)).expect("the GPU is watched")
    }

    fn next_frame(&mut self) {
        assert!(self.session.next_frame(), "{:?}", self.session.source_failure());
    }

    /// What `read` gives after each frame of the next `seconds`.
    pub fn each_frame<T>(&mut self, seconds: f64, mut read: impl FnMut(&Self) -> T) -> Vec<T> {
        let end = self.session.clock().now() + Duration::from_secs_f64(seconds);
        let mut seen = Vec::new();
        while self.model().now() < end {
            self.next_frame();
            seen.push(read(self));
        }
        seen
    }

    pub fn wait(&mut self, seconds: f64) {
        self.each_frame(seconds, |_| ());
    }

    pub fn flows(&self, id: LoadId) -> Vec<&FlowView> {
        self.model().flows.iter().filter(|flow| flow.status.id == id).collect()
    }

    /// Starts a load, and returns once it has run through a whole interval or has ended.
    pub fn try_load(&mut self, spec: &str, allow_busy: bool) -> Result<LoadId, Failure> {
        let id = self.session.start_load(spec.parse().expect("the spec is valid"), allow_busy)?;
        while self.flows(id).is_empty()
            || self
                .flows(id)
                .iter()
                .any(|flow| matches!(flow.status.state, FlowState::Starting | FlowState::Stopping))
        {
            self.next_frame();
        }
        self.wait(0.9);
        self.flows(id).iter().find_map(|flow| flow.status.failure.clone()).map_or(Ok(id), Err)
    }

    pub fn load(&mut self, spec: &str) -> LoadId {
        self.try_load(spec, false).unwrap_or_else(|why| panic!("{spec}: {why}"))
    }

    pub fn run(&mut self, job: Job, allow_busy: bool) -> Result<(), Failure> {
        self.session.run(job, allow_busy)?;
        self.session.wait_until(|session| session.progress().is_none());
        self.session.resample();
        self.session.take_job_failure().map_or(Ok(()), Err)
    }

    /// An experiment's results and its sentence.
    pub fn experiment(&mut self, experiment: Experiment) -> (Vec<Measurement>, String) {
        self.run(Job::Experiments(vec![experiment], Focus::default()), false).expect("it starts");
        let model = self.model();
        let sentence = model.conclusion_of(experiment).expect("it concludes").sentence.to_string();
        (model.results_of(experiment).cloned().collect(), sentence)
    }

    /// Stops everything, and returns what was left behind in the driver.
    pub fn leaks(&self) -> Vec<String> {
        self.session.stop_all();
        assert!(self.session.wait_idle(Duration::from_secs(10)), "the loads did not stop");
        self.sim.leaks()
    }
}
