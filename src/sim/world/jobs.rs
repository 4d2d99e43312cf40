//! The other programs as time passes: who runs, what they hold and what they move.

use std::collections::BTreeSet;
use std::time::Duration;

use super::background::TrainingRank;
use super::batches::next_tick;
use super::network::{Network, RouteDemand, TransferRoute};
use super::work::GpuWork;
use crate::driver::Termination;
use crate::sample::PeerAccess;
use crate::sim::plan::{
    DuplexRate, JobPlan, JobStep, JobTraffic, KernelLoad, MemoryPlace, Plan, PortTraffic, StepPhase,
};
use crate::spec::Burst;
use crate::units::{Bytes, Moment, Rate};

/// The driver knows this process by this PID, even when a PID namespace gives it another.
pub const OWN_HOST_PID: u32 = 924_242;
/// Jobs that give way stay away for this long, so that they do not return between two tests.
const TIME_AWAY: Duration = Duration::from_secs(3);
/// A job that gives only its utilisation does real work, but leaves the VRAM to its `traffic`.
const KERNELS_WITHOUT_A_STEP: KernelLoad =
    KernelLoad { running: 1.0, resident: 0.9, arithmetic: 0.45 };

struct JobEntry {
    job: JobPlan,
    /// Only the jobs of the background have a rank.
    rank: Option<TrainingRank>,
}

pub struct MemoryUser<'a> {
    pub job: &'a JobPlan,
    pub per_process: Bytes,
}

/// The jobs' demands on the links and their work for each GPU hold until `next_change`.
pub(super) struct JobDemands {
    pub demands: Vec<RouteDemand>,
    pub on_ports: Vec<PortTraffic>,
    pub work: Vec<GpuWork>,
    pub next_change: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SentSignal {
    pub pid: u32,
    pub how: Termination,
}

pub struct Jobs {
    pub own_pid: u32,
    pub signals: Vec<SentSignal>,
    /// The file's jobs come before the background's, and so get their memory first.
    all: Vec<JobEntry>,
    /// Each GPU has the positions in `all` of its jobs, so that a call need not search them all.
    by_gpu: Vec<Vec<usize>>,
    ended: BTreeSet<u32>,
    away_until: Moment,
}

impl Jobs {
    pub fn new(plan: &Plan) -> Self {
        let free_gpus = plan
            .gpus()
            .filter(|gpu| plan.background && !plan.jobs.iter().any(|job| job.gpus.contains(gpu)));
        let background = free_gpus
            .map(TrainingRank::new)
            .map(|rank| JobEntry { job: rank.job(plan), rank: Some(rank) });
        let from_file = plan.jobs.iter().map(|job| JobEntry { job: job.clone(), rank: None });
        let all: Vec<JobEntry> = from_file.chain(background).collect();
        Self {
            own_pid: if plan.host.pid_namespace { 57 } else { OWN_HOST_PID },
            signals: Vec::new(),
            by_gpu: plan.gpus().map(|gpu| positions_on(&all, gpu)).collect(),
            all,
            ended: BTreeSet::new(),
            away_until: Moment::START,
        }
    }

    /// Sends jobs away for as long as this process has a context, and a little longer.
    pub fn give_way(&mut self, has_context: bool, now: Moment) {
        self.away_until = if has_context { Moment::NEVER } else { now + TIME_AWAY };
    }

    pub fn end(&mut self, pid: u32, plan: &Plan, now: Moment) {
        self.ended.insert(pid);
        self.rewire(plan, now);
    }

    pub(super) fn rewire(&mut self, plan: &Plan, now: Moment) {
        let ranks = self.all.iter().filter(|entry| self.pids(&entry.job).next().is_some());
        let team: Vec<usize> = ranks
            .filter_map(|entry| Some(entry.rank.as_ref()?.gpu))
            .filter(|gpu| !plan.is_lost(*gpu, now))
            .collect();
        for rank in self.all.iter_mut().filter_map(|entry| entry.rank.as_mut()) {
            rank.choose_partners(&team, plan, now);
        }
    }

    pub fn pids(&self, job: &JobPlan) -> impl Iterator<Item = u32> {
        job.pids.clone().filter(|pid| !self.ended.contains(pid))
    }

    fn is_active(&self, job: &JobPlan, now: Moment) -> bool {
        job.period.contains(now)
            && (job.stays || now >= self.away_until)
            && self.pids(job).next().is_some()
    }

    fn active(&self, now: Moment) -> impl Iterator<Item = &JobEntry> {
        self.all.iter().filter(move |entry| self.is_active(&entry.job, now))
    }

    fn active_on(&self, gpu: usize, now: Moment) -> impl Iterator<Item = &JobEntry> {
        let here = self.by_gpu[gpu].iter().map(|index| &self.all[*index]);
        here.filter(move |entry| self.is_active(&entry.job, now))
    }

    pub fn running(&self, now: Moment) -> impl Iterator<Item = &JobPlan> {
        self.active(now).map(|entry| &entry.job)
    }

    pub fn find(&self, pid: u32, now: Moment) -> Option<&JobPlan> {
        self.running(now).find(|job| job.pids.contains(&pid) && !self.ended.contains(&pid))
    }

    /// Lists the jobs on a GPU, each with the memory of one of its processes. All get their
    /// starting memory before any grows, and growth stops when `room` is used up.
    pub fn holders(
        &self,
        gpu: usize,
        mut room: Bytes,
        plan: &Plan,
        now: Moment,
    ) -> Vec<MemoryUser<'_>> {
        let mut holders = Vec::new();
        for JobEntry { job, rank } in self.active_on(gpu, now) {
            let wanted = rank.as_ref().map_or(job.memory, |rank| rank.memory(plan, now));
            holders.push(MemoryUser { job, per_process: take_per_process(job, wanted, &mut room) });
        }
        for MemoryUser { job, per_process } in &mut holders {
            let grown = job.growth.bytes_in(now.since(job.period.after));
            *per_process +=
                take_per_process(job, grown.min(job.memory_cap - *per_process), &mut room);
        }
        holders
    }

    pub(super) fn demands(&self, plan: &Plan, network: &mut Network, now: Moment) -> JobDemands {
        let edges = self.all.iter().map(|entry| entry.job.period.next_edge(now));
        let back = Some(self.away_until).filter(|back| *back > now);
        let mut all = JobDemands {
            demands: Vec::new(),
            on_ports: Vec::new(),
            work: vec![GpuWork::default(); plan.count],
            next_change: edges.chain(back).min().unwrap_or(Moment::NEVER),
        };
        for entry in self.active(now) {
            all.add_work(entry, network, now);
            if !entry.job.gpus.iter().any(|gpu| plan.is_lost(*gpu, now)) {
                all.add_traffic(entry, plan, now);
            }
        }
        all
    }
}

impl JobDemands {
    fn hold_until(&mut self, change: Moment) {
        self.next_change = self.next_change.min(change);
    }

    fn add_work(&mut self, JobEntry { job, rank }: &JobEntry, network: &mut Network, now: Moment) {
        for &gpu in &job.gpus {
            let work = if let Some(rank) = rank {
                self.hold_until(next_tick(now));
                rank.work(network.full_copy_rates(gpu), now)
            } else if let Some(step) = &job.step {
                let current = step.phase_at(job.period.after, now);
                self.hold_until(current.until);
                work_in_phase(step, current.phase, network.full_copy_rates(gpu))
            } else {
                let share = f64::from(job.utilization) / 100.0;
                GpuWork::steady(KERNELS_WITHOUT_A_STEP * share, share)
            };
            self.work[gpu] = self.work[gpu].beside(work);
        }
    }

    fn add_traffic(&mut self, JobEntry { job, rank }: &JobEntry, plan: &Plan, now: Moment) {
        if let Some(rank) = rank {
            rank.demands(plan, now, &mut self.demands);
            self.on_ports.extend(rank.network_traffic(plan, now));
        }
        self.on_ports.extend(&job.network);
        if let Some(step) = &job.step {
            let phase = step.phase_at(job.period.after, now).phase;
            self.demands
                .extend(job.gpus.iter().flat_map(|gpu| demands_in_phase(step, phase, *gpu, plan)));
        }
        for traffic in &job.traffic {
            let burst = burst_state(traffic, job.period.after, now);
            if burst.is_on {
                self.demands
                    .push(RouteDemand { route: route_of(traffic, plan, now), rate: traffic.rate });
            }
            self.hold_until(burst.until);
        }
    }
}

fn work_in_phase(step: &JobStep, phase: &StepPhase, full: DuplexRate) -> GpuWork {
    GpuWork {
        kernels: phase.kernels,
        utilization: step.mean(|phase| phase.utilization(full)),
        mean_arithmetic: step.mean(|phase| phase.kernels.arithmetic),
        batch_rates: None,
    }
}

/// The power follows the memory's traffic, so that is spread over the step like the other readings.
fn demands_in_phase(
    step: &JobStep,
    phase: &StepPhase,
    gpu: usize,
    plan: &Plan,
) -> impl Iterator<Item = RouteDemand> {
    let node = step.node.unwrap_or(plan.pcie.nodes[gpu]);
    let vram = plan.card.vram_peak() * step.mean(|phase| phase.vram_share);
    let demands = [
        RouteDemand { route: TransferRoute::In { gpu, node }, rate: phase.copies.inward },
        RouteDemand { route: TransferRoute::Out { gpu, node }, rate: phase.copies.outward },
        RouteDemand { route: TransferRoute::Vram(gpu), rate: vram },
    ];
    demands.into_iter().filter(|demand| demand.rate > Rate::ZERO)
}

fn positions_on(all: &[JobEntry], gpu: usize) -> Vec<usize> {
    (0..all.len()).filter(|index| all[*index].job.gpus.contains(&gpu)).collect()
}

/// Takes up to `wanted` out of `room` for each of the job's processes, and says how much each got.
fn take_per_process(job: &JobPlan, wanted: Bytes, room: &mut Bytes) -> Bytes {
    let count = job.pids.len() as u64;
    let granted = wanted.min(Bytes(room.0 / count));
    *room = *room - granted * count;
    granted
}

struct BurstState {
    is_on: bool,
    until: Moment,
}

fn burst_state(traffic: &JobTraffic, start: Moment, now: Moment) -> BurstState {
    let Some(Burst { on, off }) = traffic.burst else {
        return BurstState { is_on: true, until: Moment::NEVER };
    };
    let cycle = Moment::START + on + off;
    let along = Duration::from_nanos((now.0 - start.0) % cycle.0);
    let is_on = along < on;
    BurstState { is_on, until: if is_on { now - along + on } else { now - along + on + off } }
}

fn route_of(traffic: &JobTraffic, plan: &Plan, now: Moment) -> TransferRoute {
    let allowed = match (traffic.from, traffic.to) {
        (MemoryPlace::Gpu(from), MemoryPlace::Gpu(to)) => {
            plan.peer_access(from, to, now) == PeerAccess::Allowed
        }
        _ => false,
    };
    TransferRoute::between(traffic.from, traffic.to, allowed && !traffic.staged)
}
