//! A made-up training run that keeps the demo's screens alive.
//!
//! Ten times a second it copies a batch from the host while its kernels run on. Over a round of seven
//! seconds the batches grow and shrink, and it exchanges gradients with the other GPUs. Now and then
//! it writes a checkpoint. Everything is a function of the time, so every run is the same.

use std::f64::consts::PI;

use super::batches::TICK_NANOS;
use super::network::{RouteDemand, TransferRoute};
use super::work::GpuWork;
use crate::sample::{Duplex, PeerAccess};
use crate::sim::plan::{DuplexRate, JobPlan, KernelKind, KernelLoad, Plan, PortTraffic, mix};
use crate::units::{Bytes, Moment, narrow, whole};

const FIRST_PID: u32 = 918_200;
const TICKS_PER_ROUND: u64 = 70;
const ROUNDS_PER_CHECKPOINT: u64 = 4;
/// A batch reaches this share of the full rate, which leaves room for one in the other direction.
const BATCH_SPEED: f64 = 0.92;
/// At the height of an exchange, a rank fills this share of its network port.
const NETWORK_SHARE: f64 = 0.8;

/// A rank is one process of the run, and has one GPU to itself.
pub struct TrainingRank {
    pub gpu: usize,
    /// Its gradients take these routes, and reach these rates at the height of an exchange.
    partners: Vec<RouteDemand>,
}

/// Returns a number from 0 to 1 that depends only on the arguments. Each use of noise has its own
/// `series`, so that no two of them move together.
fn noise(gpu: usize, series: u64, count: u64) -> f64 {
    (mix(mix(count) ^ (gpu as u64) << 8 ^ series) >> 11) as f64 / (1_u64 << 53) as f64
}

/// Rises from 0 to 1 and falls again between two phases of a round, with a broad top.
fn hump(phase: f64, from: f64, to: f64) -> f64 {
    let along = (phase - from) / (to - from);
    if (0.0..1.0).contains(&along) { (along * PI).sin().sqrt() } else { 0.0 }
}

struct TrainingProgress {
    tick: u64,
    round: u64,
    /// The phase runs from 0 to 1 over each round.
    phase: f64,
}

impl TrainingProgress {
    fn at(now: Moment) -> Self {
        // The run starts just before an exchange, while a batch still loads, so the first frame is busy.
        let tick = now.0 / TICK_NANOS + TICKS_PER_ROUND * 4 / 10;
        let phase = (tick % TICKS_PER_ROUND) as f64 / TICKS_PER_ROUND as f64;
        Self { tick, round: tick / TICKS_PER_ROUND, phase }
    }

    fn computing(&self) -> f64 {
        hump(self.phase, 0.0, 0.6)
    }

    fn exchanging(&self) -> f64 {
        hump(self.phase, 0.38, 0.85)
    }
}

impl TrainingRank {
    pub fn new(gpu: usize) -> Self {
        Self { gpu, partners: Vec::new() }
    }

    pub fn job(&self, plan: &Plan) -> JobPlan {
        let gpu = self.gpu;
        JobPlan {
            command: format!("python train.py --config llama-8b.yaml --local-rank {gpu}"),
            cgroup: "/system.slice/slurmstepd.scope/job_48213/step_0/user/task_0".to_owned(),
            ..JobPlan::idle(FIRST_PID + narrow::<u32>(gpu), vec![gpu], plan.pcie.nodes[gpu])
        }
    }

    /// Exchanges with every neighbour on a mesh, and otherwise with the next GPU of a ring.
    pub fn choose_partners(&mut self, team: &[usize], plan: &Plan, now: Moment) {
        let from = self.gpu;
        let later = team.iter().filter(|gpu| **gpu > from);
        let mut others = later.chain(team.iter().filter(|gpu| **gpu < from)).copied();
        let most = if plan.nvlink.switches > 0 { 1 } else { usize::MAX };
        let joined = others.clone().filter(|to| plan.nvlink_joins(from, *to, now)).take(most);
        self.partners = joined
            .map(|to| {
                let links = plan.links_toward(from, to, now).len() as f64;
                RouteDemand {
                    route: TransferRoute::Direct { from, to },
                    rate: plan.card.link_rate * links * 0.88,
                }
            })
            .collect();
        if let Some(to) = others.next().filter(|_| plan.nvlink.ends[from].is_empty()) {
            let direct = plan.peer_access(from, to, now) == PeerAccess::Allowed;
            let route = if direct {
                TransferRoute::Direct { from, to }
            } else {
                TransferRoute::Staged { from, to }
            };
            let rate = plan.best_link().ceiling() * if direct { 0.4 } else { 0.12 };
            self.partners.push(RouteDemand { route, rate });
        }
    }

    pub fn demands(&self, plan: &Plan, now: Moment, demands: &mut Vec<RouteDemand>) {
        let (gpu, progress) = (self.gpu, TrainingProgress::at(now));
        let node = plan.pcie.nodes[gpu];
        let host_link = plan.card.chip_link.map_or(plan.best_link().ceiling(), |link| link.inward);

        let rate = host_link * self.loading_share(&progress) * self.jitter(3, &progress);
        demands.push(RouteDemand { route: TransferRoute::In { gpu, node }, rate });

        let rate = host_link * self.saving_share(&progress) * self.jitter(4, &progress);
        demands.push(RouteDemand { route: TransferRoute::Out { gpu, node }, rate });

        let vram_share = 0.12 + 0.5 * progress.computing() * self.strength(5, &progress);
        let rate = plan.card.vram_peak() * vram_share * self.jitter(6, &progress);
        demands.push(RouteDemand { route: TransferRoute::Vram(gpu), rate });

        let exchange = self.exchange_share(&progress) * self.jitter(8, &progress);
        demands.extend(
            self.partners.iter().map(|most| RouteDemand { rate: most.rate * exchange, ..*most }),
        );
    }

    /// It exchanges gradients with other nodes too, through the RDMA port beside its GPU.
    pub fn network_traffic(&self, plan: &Plan, now: Moment) -> Option<PortTraffic> {
        let port = plan
            .ports
            .iter()
            .position(|port| port.beside_gpu == Some(self.gpu) && port.kind.is_rdma())?;
        let progress = TrainingProgress::at(now);
        let share = NETWORK_SHARE * self.exchange_share(&progress);
        let rate = plan.port_capacity(port, now) * share;
        let rates = Duplex { rx: 12, tx: 13 }.map(|series| rate * self.jitter(series, &progress));
        Some(PortTraffic { port, rates })
    }

    /// Returns a factor near 1 that changes every other tick, so that no chart is flat.
    fn jitter(&self, series: u64, progress: &TrainingProgress) -> f64 {
        0.88 + 0.12 * noise(self.gpu, series, progress.tick / 2)
    }

    /// Returns a factor that changes with each round, so that the rounds differ in height.
    fn strength(&self, series: u64, progress: &TrainingProgress) -> f64 {
        0.6 + 0.4 * noise(self.gpu, series, progress.round)
    }

    /// The loaders are not in round with each other, so each lags by its own part of a round.
    fn loader_lag(&self) -> f64 {
        0.3 * noise(self.gpu, 1, 0)
    }

    fn loading_share(&self, progress: &TrainingProgress) -> f64 {
        let lag = self.loader_lag();
        let loading = hump(progress.phase, lag, lag + 0.3)
            + 0.4 * hump(progress.phase, 0.7 + lag / 3.0, 0.9 + lag / 3.0);
        0.02 + 0.62 * loading * self.strength(2, progress)
    }

    fn saving_share(&self, progress: &TrainingProgress) -> f64 {
        let height = if progress.round % ROUNDS_PER_CHECKPOINT == 1 { 0.55 } else { 0.07 };
        0.004 + height * hump(progress.phase, 0.58, 0.72 + self.loader_lag() / 3.0)
    }

    fn exchange_share(&self, progress: &TrainingProgress) -> f64 {
        let strength = self.strength(7, progress).sqrt();
        (0.07 + 0.12 * progress.computing() + 0.81 * progress.exchanging() * strength).min(1.0)
    }

    /// `full` holds the rates that its copies could reach.
    pub fn work(&self, full: DuplexRate, now: Moment) -> GpuWork {
        let progress = TrainingProgress::at(now);
        let busy = progress.computing().max(0.7 * progress.exchanging());
        let running = 0.82 + 0.12 * busy + 0.04 * noise(self.gpu, 9, progress.tick / 2);
        let arithmetic = 0.08 + 0.1 * progress.computing();
        let kernels = KernelLoad { arithmetic, ..KernelKind::Mixed.load() * running };
        let batch_rates =
            DuplexRate { inward: full.inward * BATCH_SPEED, outward: full.outward * BATCH_SPEED };
        // Its copies and exchanges fill about half of the gaps between the kernels.
        GpuWork {
            batch_rates: Some(batch_rates),
            ..GpuWork::steady(kernels, running.midpoint(1.0))
        }
    }

    /// The memory goes up and down by turns, so that no stretch of it looks like a leak.
    pub fn memory(&self, plan: &Plan, now: Moment) -> Bytes {
        // Changes fall between the round times at which pollers read the total and the processes.
        let turn = (now.0 / 1_000_000 + 537) / 1750;
        let activations = (turn % 2) as f64 * (0.02 + 0.02 * noise(self.gpu, 10, turn));
        let share = 0.42 + 0.26 * noise(self.gpu, 11, 0) + activations;
        Bytes::mib(2) * whole(plan.usable_memory(self.gpu).in_mib() * share / 2.0)
    }
}
