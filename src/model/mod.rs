//! What the records mean: rates, history, routes, ceilings and verdicts. No I/O and no clock, so a
//! replay gives the same figures as the run that it recorded.

mod account;
mod channel;
mod clocks;
mod error_counter;
mod events;
mod expected;
pub mod facts;
mod flows;
mod frame_step;
mod gpu;
mod growth;
mod history;
pub mod job;
mod job_readings;
mod journal;
mod judge;
pub mod network;
mod overview;
mod proof;
mod rates;
mod repeats;
pub mod summary;
mod sums;
pub mod topology;
mod watch;

use std::sync::Arc;
use std::time::Duration;

pub use account::{Account, MemoryHolder};
pub use channel::{Channel, ChannelDevice, ChannelId, LinkDirection, WireKind};
pub use clocks::WorkingClock;
pub use flows::FlowView;
pub use gpu::{Gpu, Outlook, PresentLink};
pub use growth::{Growth, ProcessTrack};
pub use history::{History, HistoryGrid, HistoryPeriod, RecordedDevice, Series, SeriesSummary};
pub use journal::Journal;
pub use judge::{Observation, judge};
pub use network::Port;
pub use overview::{Overview, keep_gravest};
pub use proof::{OwnTransfer, prove};
pub use rates::Traffic;
pub use repeats::RepeatedEvent;
pub use sums::{PairTraffic, TrafficSum};
pub use watch::{OthersTraffic, Watch};

use self::frame_step::FrameStep;
use self::topology::Branch;
use crate::sample::{
    Conclusion, Event, ExperimentName, Frame, GpuId, Machine, Measurement, Missing, PortFrame,
    PortId, PortKind, Process, Reading, Record,
};
use crate::units::Moment;

/// This is more than `bench all` gives on sixteen GPUs.
const MOST_RESULTS: usize = 20_000;

#[derive(Clone, Debug)]
pub struct Model {
    pub machine: Arc<Machine>,
    /// This is the latest frame, or an empty one until the first arrives.
    pub frame: Arc<Frame>,
    /// This is the time between the last two frames. It is `None` until there are rates.
    pub interval: Option<Duration>,
    pub gpus: Vec<Gpu>,
    pub ports: Vec<Port>,
    pub flows: Vec<FlowView>,
    pub journal: Journal,
    /// These are from the latest run of each experiment, in order of arrival.
    pub results: Vec<Arc<Measurement>>,
    pub conclusions: Vec<Conclusion>,
    has_frame: bool,
}

impl Model {
    pub fn new(machine: Arc<Machine>) -> Self {
        Self {
            gpus: machine
                .gpus
                .iter()
                .map(|info| Gpu::new(Arc::clone(info), &machine.host))
                .collect(),
            ports: machine.ports().iter().cloned().map(Port::new).collect(),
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

    pub fn port(&self, id: PortId) -> Option<&Port> {
        self.ports.iter().find(|port| port.id() == id)
    }

    pub fn ports_worth_showing(&self) -> Vec<&Port> {
        self.ports.iter().filter(|port| port.is_worth_showing()).collect()
    }

    pub fn gpus_with_jobs(&self) -> Vec<GpuId> {
        self.gpus.iter().filter(|gpu| gpu.job.has_job()).map(Gpu::id).collect()
    }

    /// How far apart the slowest GPU's readings come, while the driver cannot keep to the interval.
    pub fn stretched_interval(&self) -> Option<Duration> {
        self.gpus.iter().filter_map(|gpu| gpu.watch.stretched_interval()).max()
    }

    /// The machine with each GPU's and each port's own link as it is now, for showing routes and ceilings.
    pub fn machine_as_trained(&self) -> Machine {
        let mut machine = Machine::clone(&self.machine);
        for (info, gpu) in machine.gpus.iter_mut().zip(&self.gpus) {
            let Ok(PresentLink { link, .. }) = gpu.present_link() else { continue };
            if info.best_link != Ok(link) {
                let info = Arc::make_mut(info);
                info.best_link = Ok(link);
                if let Some(own_hop) = info.hops.last_mut() {
                    own_hop.link = own_hop.link.and(Ok(link));
                }
            }
        }
        if let Some(network) = &mut machine.network {
            Arc::make_mut(network).ports = self.ports.iter().map(Port::info_as_trained).collect();
        }
        machine
    }

    /// Whether a line of the PCIe tree is a GPU or a network card whose link runs below its best.
    pub fn is_degraded(&self, branch: &Branch) -> bool {
        branch.gpu().and_then(|id| self.gpu(id)).is_some_and(Gpu::has_degraded_link)
            || branch.port().and_then(|id| self.port(id)).is_some_and(Port::has_degraded_link)
    }

    pub fn account(&self, gpu: &Gpu) -> Reading<Account> {
        Account::of(&gpu.frame, &self.frame.loads)
    }

    pub fn pair_traffic(&self, from: &Gpu, to: GpuId) -> PairTraffic {
        PairTraffic::between(from, to, &self.flows)
    }

    /// The traffic on the PCIe links of the GPUs and the ports at or below a line of the tree.
    pub fn traffic_below(&self, branch: &Branch) -> TrafficSum {
        let gpus = branch.gpus.iter().filter_map(|id| self.gpu(*id)).map(Gpu::host_channel);
        let ports = branch.ports.iter().filter_map(|id| self.port(*id)).map(sums::on_pcie);
        TrafficSum::of(gpus.chain(ports))
    }

    /// The traffic of all the ports of the kinds that `is_wanted` picks.
    pub fn network_traffic(&self, is_wanted: fn(PortKind) -> bool) -> TrafficSum {
        TrafficSum::of(
            self.ports.iter().filter(|port| is_wanted(port.info.kind)).map(Port::channel),
        )
    }

    pub fn is_own(&self, process: &Process) -> bool {
        self.frame.loads.own_pid == Some(process.pid)
    }

    pub fn results_of(
        &self,
        experiment: impl Into<ExperimentName>,
    ) -> impl Iterator<Item = &Measurement> {
        let experiment = experiment.into();
        self.results.iter().map(Arc::as_ref).filter(move |result| result.experiment == experiment)
    }

    pub fn conclusion_of(&self, experiment: impl Into<ExperimentName>) -> Option<&Conclusion> {
        let experiment = experiment.into();
        self.conclusions.iter().find(|conclusion| conclusion.experiment == experiment)
    }

    /// Takes in a record, and returns the events that a frame revealed.
    pub fn apply(&mut self, record: &Record) -> Vec<Event> {
        match record {
            Record::Machine(machine) => self.apply_machine(machine),
            Record::Frame(frame) => return self.apply_frame(frame),
            Record::Event(event) => self.journal.add(event.clone()),
            Record::Result(result) => self.apply_result(result),
            Record::Conclusion(conclusion) => self.apply_conclusion(conclusion),
            Record::Digest(_) => {}
            Record::Trace(piece) => {
                if let Some(gpu) = self.gpus.iter_mut().find(|gpu| gpu.id() == piece.gpu) {
                    gpu.job.add_piece(piece);
                }
            }
        }
        Vec::new()
    }

    fn apply_result(&mut self, result: &Arc<Measurement>) {
        self.forget_finished_run(&result.experiment);
        if result.is_retake
            && let Some(earlier) = self.results.iter_mut().find(|one| one.is_same_copy_as(result))
        {
            *earlier = Arc::clone(result);
        } else if self.results.len() < MOST_RESULTS {
            self.results.push(Arc::clone(result));
        }
    }

    fn apply_conclusion(&mut self, conclusion: &Conclusion) {
        self.forget_finished_run(&conclusion.experiment);
        if self.conclusions.len() < MOST_RESULTS {
            self.conclusions.push(conclusion.clone());
        }
    }

    /// News of an experiment that has concluded belongs to a new run of it.
    fn forget_finished_run(&mut self, experiment: &ExperimentName) {
        if self.conclusion_of(experiment.clone()).is_some() {
            self.conclusions.retain(|conclusion| conclusion.experiment != *experiment);
            self.results.retain(|result| result.experiment != *experiment);
        }
    }

    /// Takes in a new description of the machine. A GPU that is still in it keeps its past.
    fn apply_machine(&mut self, machine: &Arc<Machine>) {
        let mut machine = Machine::clone(machine);
        let mut known = std::mem::take(&mut self.gpus);
        for info in &mut machine.gpus {
            let Some(position) = known.iter().position(|gpu| gpu.id() == info.id) else {
                self.gpus.push(Gpu::new(Arc::clone(info), &machine.host));
                continue;
            };
            let mut gpu = known.swap_remove(position);
            if *info != gpu.info {
                // A recording of version 0.1 does not mark the links that dropped.
                Arc::make_mut(info).note_dropped_links(&gpu.info);
            }
            gpu.redescribe(Arc::clone(info), &machine.host);
            self.gpus.push(gpu);
        }
        self.apply_ports(&machine);
        self.machine = Arc::new(machine);
    }

    /// Each run in a folder of recordings numbers its ports afresh, so the name must match too.
    fn apply_ports(&mut self, machine: &Machine) {
        let mut known = std::mem::take(&mut self.ports);
        for info in machine.ports() {
            let same =
                known.iter().position(|port| port.id() == info.id && port.info.name == info.name);
            let mut port =
                same.map_or_else(|| Port::new(Arc::clone(info)), |at| known.swap_remove(at));
            port.info = Arc::clone(info);
            self.ports.push(port);
        }
    }

    fn advance_ports(&mut self, frame: &Frame) -> Vec<Event> {
        let mut events = Vec::new();
        for port in &mut self.ports {
            let later = frame.ports.iter().find(|later| later.id == port.id()).cloned();
            let later = later.unwrap_or_else(|| PortFrame::silent(port.id(), Missing::Gap));
            events.extend(port.advance(frame.at, self.interval, later));
        }
        events
    }

    fn apply_frame(&mut self, frame: &Arc<Frame>) -> Vec<Event> {
        let earlier = std::mem::replace(&mut self.frame, Arc::clone(frame));
        self.interval = self.has_frame.then(|| frame.at.since(earlier.at));
        let mut events = events::of_loads(&earlier.loads, frame);
        events.extend(self.advance_ports(frame));
        let step = FrameStep {
            busy_network: network::busy_rate(&self.ports),
            frame,
            since_last: self.interval,
            set_interval: self.machine.interval,
            is_without_own_loads: earlier.loads.own.is_empty() && frame.loads.own.is_empty(),
        };
        for (gpu, later) in self.gpus.iter_mut().zip(&frame.gpus) {
            if gpu.id() == later.id {
                events.extend(step.advance_gpu(gpu, later));
            }
        }
        self.flows = flows::views(&self.machine, &self.gpus, &frame.loads, &self.flows);
        self.has_frame = true;
        for event in &events {
            self.journal.add(event.clone());
        }
        events
    }
}
