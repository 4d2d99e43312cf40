//! What the records mean: rates, history, routes, ceilings and verdicts. No I/O and no clock, so a
//! replay gives the same figures as the run that it recorded.

mod account;
mod expected;
mod flows;
mod growth;
mod history;
mod journal;
mod judge;
mod proof;
mod rates;
pub mod topology;
mod watch;

use std::sync::Arc;
use std::time::Duration;

pub use account::Account;
pub use flows::{FlowView, PairTraffic};
pub use growth::{Growth, ProcessTrack};
pub use history::{History, Series, Summary};
pub use journal::Journal;
pub use judge::{Observation, judge};
pub use proof::{Sent, prove};
pub use rates::Traffic;
pub use watch::Watch;

use crate::sample::{
    Conclusion, Event, Frame, GpuFrame, GpuId, GpuInfo, GpuStatus, Machine, Measurement, Missing,
    Process, Reading, Record,
};
use crate::units::{Moment, Rate};

/// More than `bench all` gives on sixteen GPUs.
const MOST_RESULTS: usize = 20_000;

/// One GPU as of the latest frame.
#[derive(Clone, Debug)]
pub struct Gpu {
    pub info: Arc<GpuInfo>,
    pub frame: GpuFrame,
    pub traffic: Traffic,
    pub history: History,
    pub watch: Watch,
    tracks: growth::Tracks,
}

impl Gpu {
    fn new(info: Arc<GpuInfo>) -> Self {
        let frame = GpuFrame::silent(info.id, GpuStatus::Stale, Moment::START);
        let traffic = Traffic::between(&info, &frame, &frame, None);
        Self {
            info,
            frame,
            traffic,
            history: History::default(),
            watch: Watch::default(),
            tracks: growth::Tracks::default(),
        }
    }

    pub fn id(&self) -> GpuId {
        self.info.id
    }

    /// The ceiling of the link to the host: its best generation, at the width that it has now.
    pub fn host_ceiling(&self) -> Reading<Rate> {
        topology::host_ceiling(&self.info, self.frame.pcie_link)
    }

    /// The sum over the links that are up.
    pub fn nvlink_ceiling(&self) -> Reading<Rate> {
        self.info.links.as_ref().map_err(|why| *why)?;
        let speeds: Vec<Rate> =
            self.info.active_links().map(|link| link.speed).collect::<Reading<_>>()?;
        if speeds.is_empty() { Err(Missing::Inactive) } else { Ok(speeds.into_iter().sum()) }
    }

    pub fn track(&self, process: &Process) -> Option<&ProcessTrack> {
        self.tracks.get(process.pid)
    }

    /// When the GPU will be full, if `process` keeps growing steadily.
    pub fn full_in(&self, process: &Process) -> Option<Duration> {
        Some(self.track(process)?.growth?.rate.time_for(self.frame.memory.ok()?.free()))
    }
}

#[derive(Clone, Debug)]
pub struct Model {
    pub machine: Arc<Machine>,
    /// The latest frame; an empty one until the first arrives.
    pub frame: Arc<Frame>,
    /// The time between the latest frame and the one before. `None` until there are rates.
    pub interval: Option<Duration>,
    pub gpus: Vec<Gpu>,
    pub flows: Vec<FlowView>,
    pub journal: Journal,
    /// The latest run of each experiment, in order of arrival.
    pub results: Vec<Arc<Measurement>>,
    pub conclusions: Vec<Conclusion>,
    has_frame: bool,
}

impl Model {
    pub fn new(machine: Arc<Machine>) -> Self {
        Self {
            gpus: machine.gpus.iter().cloned().map(Gpu::new).collect(),
            machine,
            frame: Arc::default(),
            interval: None,
            flows: Vec::new(),
            journal: Journal::default(),
            results: Vec::new(),
            conclusions: Vec::new(),
            has_frame: false,
        }
    }

    pub fn now(&self) -> Moment {
        self.frame.at
    }

    pub fn has_frame(&self) -> bool {
        self.has_frame
    }

    pub fn gpu(&self, id: GpuId) -> Option<&Gpu> {
        self.gpus.iter().find(|gpu| gpu.id() == id)
    }

    pub fn account(&self, gpu: &Gpu) -> Reading<Account> {
        Account::of(&gpu.frame, &self.frame.loads)
    }

    pub fn is_own(&self, process: &Process) -> bool {
        self.frame.loads.own_pid == Some(process.pid)
    }

    pub fn results_of<'a>(&'a self, experiment: &'a str) -> impl Iterator<Item = &'a Measurement> {
        self.results.iter().map(Arc::as_ref).filter(move |result| &*result.experiment == experiment)
    }

    pub fn conclusion_of(&self, experiment: &str) -> Option<&Conclusion> {
        self.conclusions.iter().find(|conclusion| &*conclusion.experiment == experiment)
    }

    /// Takes in a record, and returns the events that a frame revealed.
    pub fn apply(&mut self, record: &Record) -> Vec<Event> {
        match record {
            Record::Machine(machine) => self.apply_machine(machine),
            Record::Frame(frame) => return self.apply_frame(frame),
            Record::Event(event) => self.journal.add(event.clone()),
            Record::Result(result) => {
                self.forget_finished_run(&result.experiment);
                if self.results.len() < MOST_RESULTS {
                    self.results.push(Arc::clone(result));
                }
            }
            Record::Conclusion(conclusion) => {
                self.forget_finished_run(&conclusion.experiment);
                if self.conclusions.len() < MOST_RESULTS {
                    self.conclusions.push(conclusion.clone());
                }
            }
        }
        Vec::new()
    }

    /// News of an experiment that has concluded belongs to a new run of it.
    fn forget_finished_run(&mut self, experiment: &str) {
        if self.conclusion_of(experiment).is_some() {
            self.conclusions.retain(|conclusion| &*conclusion.experiment != experiment);
            self.results.retain(|result| &*result.experiment != experiment);
        }
    }

    fn apply_machine(&mut self, machine: &Arc<Machine>) {
        let mut known = std::mem::take(&mut self.gpus);
        let carry_over =
            |info: &Arc<GpuInfo>| match known.iter().position(|gpu| gpu.id() == info.id) {
                Some(index) => Gpu { info: Arc::clone(info), ..known.swap_remove(index) },
                None => Gpu::new(Arc::clone(info)),
            };
        self.gpus = machine.gpus.iter().map(carry_over).collect();
        self.machine = Arc::clone(machine);
    }

    fn apply_frame(&mut self, frame: &Arc<Frame>) -> Vec<Event> {
        let earlier = std::mem::replace(&mut self.frame, Arc::clone(frame));
        self.interval = self.has_frame.then(|| frame.at.since(earlier.at));
        let mut events = journal::load_events(&earlier.loads, frame);
        for (gpu, later) in
            self.gpus.iter_mut().zip(&frame.gpus).filter(|(gpu, later)| gpu.id() == later.id)
        {
            let before = std::mem::replace(&mut gpu.frame, later.clone());
            gpu.traffic = Traffic::between(&gpu.info, &before, later, Some(&gpu.traffic));
            if let Some(interval) = self.interval {
                gpu.history.add(
                    frame.at,
                    interval,
                    &gpu.traffic,
                    Account::of(later, &frame.loads).ok(),
                );
                events.extend(journal::process_events(frame, &before, later));
            }
            events.extend(gpu.watch.observe(
                frame.at,
                self.has_frame.then_some(&before),
                later,
                &gpu.traffic,
            ));
            if earlier.loads.own.is_empty() && frame.loads.own.is_empty() {
                gpu.watch.observe_others(&gpu.traffic);
            }
            gpu.tracks.observe(frame.at, later);
        }
        self.flows = flows::views(&self.machine, &self.gpus, &frame.loads.flows, &self.flows);
        self.has_frame = true;
        for event in &events {
            self.journal.add(event.clone());
        }
        events
    }
}
