//! The settings and results of the comparison, in which the same copy is made in two ways.

use super::presets::partner;
use crate::model::facts::LinksDown;
use crate::model::{History, Model, topology};
use crate::sample::{
    Experiment, FlowEnds, FlowStatus, Focus, GpuId, Machine, Measurement, PeerAccess, Place,
};
use crate::spec::{HostMemory, Peer};
use crate::ui::command::Work;
use crate::ui::layout::cycled;
use crate::units::{Bytes, Moment};

/// The user can choose among these sizes of a copy. The default comes first.
const SIZES: [Bytes; 6] =
    [Bytes::mib(256), Bytes::gib(1), Bytes::kib(4), Bytes::kib(64), Bytes::mib(1), Bytes::mib(16)];

/// What differs between the two copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// One copy has peer access on, and the other has it off.
    Route,
    /// One copy is from pinned memory, and the other from pageable memory.
    Memory,
}

impl Comparison {
    /// The comparisons that `machine` can run, the most telling first.
    pub fn offered(machine: &Machine) -> Vec<Self> {
        let mut peers = machine.gpus.iter().flat_map(|gpu| &gpu.peers);
        let has_peer_access = peers
            .any(|peer| peer.access == Ok(PeerAccess::Allowed) && machine.gpu(peer.gpu).is_some());
        if has_peer_access { vec![Self::Route, Self::Memory] } else { vec![Self::Memory] }
    }

    pub fn experiment(self) -> Experiment {
        match self {
            Self::Route => Experiment::Route,
            Self::Memory => Experiment::Memory,
        }
    }
}

/// One of the two ways to make the copy, named for how it is expected to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyWay {
    Fast,
    Slow,
}

impl CopyWay {
    pub const BOTH: [Self; 2] = [Self::Fast, Self::Slow];
}

/// The GPU's history as it was when a run ended, so that the run stays on its charts.
pub struct KeptHistory {
    pub history: History,
    pub end: Moment,
}

pub struct Versus {
    pub comparison: Comparison,
    pub gpu: GpuId,
    peer: Option<GpuId>,
    size_index: usize,
    pub repeats: bool,
    /// When the present settings were first run. Earlier results belong to other settings.
    pub first_run: Option<Moment>,
    latest_run: Option<Moment>,
    pub kept_history: Option<KeptHistory>,
    /// The result of each [`CopyWay`] is kept here, because the model forgets it at each repeat.
    results: [Option<Measurement>; 2],
}

impl Versus {
    pub fn new(machine: &Machine, selected: GpuId) -> Self {
        // A GPU that was never wired gives way to one that is, but one whose links died does not.
        let has_dead_links = LinksDown::of(machine).blames(selected);
        let gpu = match topology::best_nvlink_pair(machine, Some(selected)) {
            Some(pair) if !has_dead_links => pair.from,
            _ => selected,
        };
        Self {
            comparison: Comparison::offered(machine)[0],
            gpu,
            peer: partner(machine, gpu),
            size_index: 0,
            repeats: false,
            first_run: None,
            latest_run: None,
            kept_history: None,
            results: [None, None],
        }
    }

    pub fn size(&self) -> Bytes {
        SIZES[self.size_index]
    }

    pub fn source(&self) -> Place {
        if self.receiving_peer().is_some() { Place::Gpu(self.gpu) } else { Place::Host }
    }

    pub fn destination(&self) -> Place {
        Place::Gpu(self.receiving_peer().unwrap_or(self.gpu))
    }

    fn receiving_peer(&self) -> Option<GpuId> {
        self.peer.filter(|_| self.comparison == Comparison::Route)
    }

    pub fn result(&self, way: CopyWay) -> Option<&Measurement> {
        self.results[way as usize].as_ref()
    }

    pub fn start(&mut self, now: Moment) -> Work {
        self.first_run.get_or_insert(now);
        self.latest_run = Some(now);
        self.kept_history = None;
        let focus = Focus { gpu: Some(self.gpu), peer: self.peer, size: Some(self.size()) };
        Work::Experiments(vec![self.comparison.experiment()], focus)
    }

    /// Starts the next run of a repeating comparison. A run that gave no figures ends the repeats,
    /// because it would only fail again, as fast as it could be started.
    pub fn next_repeat(&mut self, model: &Model) -> Option<Work> {
        self.repeats = self.repeats && self.last_run_gave_figures(model);
        self.repeats.then(|| self.start(model.now()))
    }

    fn last_run_gave_figures(&self, model: &Model) -> bool {
        let conclusion = model.conclusion_of(self.comparison.experiment());
        conclusion.is_some_and(|conclusion| !conclusion.skipped)
            && CopyWay::BOTH
                .into_iter()
                .all(|way| self.result(way).is_some_and(|result| result.rate.is_some()))
    }

    pub fn has_run(&self) -> bool {
        self.first_run.is_some()
    }

    pub fn forget_results(&mut self) {
        self.results = [None, None];
        self.first_run = None;
        self.latest_run = None;
        self.kept_history = None;
    }

    /// Keeps the history once the latest run has ended and a frame has followed it.
    pub fn keep_history_at_end(&mut self, model: &Model) {
        let conclusion = model.conclusion_of(self.comparison.experiment());
        let has_ended = conclusion.zip(self.latest_run).is_some_and(|(conclusion, started)| {
            !conclusion.skipped && started < conclusion.at && conclusion.at < model.now()
        });
        if has_ended && !self.repeats && self.kept_history.is_none() {
            self.kept_history = (model.gpu(self.gpu))
                .map(|gpu| KeptHistory { history: gpu.history.clone(), end: model.now() });
        }
    }

    pub fn next_size(&mut self) {
        self.size_index = cycled(self.size_index, 1, SIZES.len());
    }

    pub fn next_comparison(&mut self, machine: &Machine) {
        let other =
            Comparison::offered(machine).into_iter().find(|other| *other != self.comparison);
        self.comparison = other.unwrap_or(self.comparison);
    }

    pub fn next_source(&mut self, by: isize, machine: &Machine) {
        self.gpu = neighbour(&machine.ids(), Some(self.gpu), by).unwrap_or(self.gpu);
        if self.peer == Some(self.gpu) {
            self.peer = partner(machine, self.gpu);
        }
    }

    pub fn next_peer(&mut self, by: isize, machine: &Machine) {
        if self.comparison == Comparison::Memory {
            return self.next_source(by, machine);
        }
        let others: Vec<GpuId> = machine.ids().into_iter().filter(|id| *id != self.gpu).collect();
        self.peer = neighbour(&others, self.peer, by);
    }

    /// Which of the two ways a flow is, if it belongs to this comparison.
    pub fn way_of(&self, flow: &FlowStatus) -> Option<CopyWay> {
        let ends = FlowEnds { from: self.source(), to: self.destination() };
        if !flow.test || flow.ends != Some(ends) {
            return None;
        }
        let copy = flow.spec.as_copy()?;
        match (self.comparison, copy.memory) {
            (Comparison::Route, _) if copy.peer == Peer::Off => Some(CopyWay::Slow),
            (Comparison::Route, _) | (Comparison::Memory, HostMemory::Pinned) => {
                Some(CopyWay::Fast)
            }
            (Comparison::Memory, HostMemory::Pageable) => Some(CopyWay::Slow),
            (Comparison::Memory, _) => None,
        }
    }

    /// Keeps those of the model's results that were measured with the present settings.
    pub fn collect_results(&mut self, model: &Model) {
        let Some(first_run) = self.first_run else { return };
        for result in model.results_of(self.comparison.experiment()) {
            let has_chosen_size = self.comparison == Comparison::Memory
                || result.flow.spec.size() == Some(self.size());
            if has_chosen_size
                && result.at > first_run
                && let Some(way) = self.way_of(&result.flow)
            {
                self.results[way as usize] = Some(result.clone());
            }
        }
    }
}

fn neighbour(gpus: &[GpuId], of: Option<GpuId>, by: isize) -> Option<GpuId> {
    let index = gpus.iter().position(|gpu| Some(*gpu) == of).unwrap_or(0);
    gpus.get(cycled(index, by, gpus.len())).copied()
}
