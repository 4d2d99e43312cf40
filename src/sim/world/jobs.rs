//! The other programs as time passes: who runs, what they hold and what they move.

use std::collections::BTreeSet;
use std::time::Duration;

use super::background::{TrainingRank, next_tick};
use super::network::{RouteDemand, TransferRoute};
use crate::driver::Termination;
use crate::sample::PeerAccess;
use crate::sim::plan::{JobPlan, JobTraffic, MemoryPlace, Plan};
use crate::spec::Burst;
use crate::units::{Bytes, Moment};

/// The driver knows this process by this PID, even when a PID namespace gives it another.
pub const OWN_HOST_PID: u32 = 924_242;
/// Jobs that give way stay away for this long, so that they do not return between two tests.
const TIME_AWAY: Duration = Duration::from_secs(3);

struct JobEntry {
    job: JobPlan,
    /// Only the jobs of the background have a rank.
    rank: Option<TrainingRank>,
}

pub struct MemoryUser<'a> {
    pub job: &'a JobPlan,
    pub per_process: Bytes,
}

/// The jobs' demands on the links hold until `next_change`.
pub(super) struct JobDemands {
    pub demands: Vec<RouteDemand>,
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

    pub fn utilization(&self, gpu: usize, now: Moment) -> u32 {
        let here = self.active_on(gpu, now);
        here.map(|JobEntry { job, rank }| {
            rank.as_ref().map_or(job.utilization, |rank| rank.utilization(now))
        })
        .sum::<u32>()
        .min(100)
    }

    pub(super) fn demands(&self, plan: &Plan, now: Moment) -> JobDemands {
        let edges = self.all.iter().map(|entry| entry.job.period.next_edge(now));
        let back = Some(self.away_until).filter(|back| *back > now);
        let mut next = edges.chain(back).min().unwrap_or(Moment::NEVER);
        let mut demands = Vec::new();
        for JobEntry { job, rank } in self.active(now) {
            if job.gpus.iter().any(|gpu| plan.is_lost(*gpu, now)) {
                continue;
            }
            if let Some(rank) = rank {
                rank.demands(plan, now, &mut demands);
                next = next.min(next_tick(now));
            }
            for traffic in &job.traffic {
                let burst = burst_state(traffic, job.period.after, now);
                if burst.is_on {
                    demands.push(RouteDemand {
                        route: route_of(traffic, plan, now),
                        rate: traffic.rate,
                    });
                }
                next = next.min(burst.until);
            }
        }
        JobDemands { demands, next_change: next }
    }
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
