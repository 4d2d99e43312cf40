//! A made-up training run that keeps the demo's screens alive.
//!
//! Each step loads a batch over PCIe, computes, and exchanges gradients with the other GPUs. Now
//! and then it writes a checkpoint. Everything is a function of the time, so every run is the same.

use std::f64::consts::PI;

use super::Leg;
use crate::sample::PeerAccess;
use crate::sim::plan::{Job, Plan, mix};
use crate::units::{Bytes, Moment, Rate, narrow, whole};

const FIRST_PID: u32 = 918_200;
const TICK_NANOS: u64 = 100_000_000;
const TICKS_PER_STEP: u64 = 70;
const STEPS_PER_CHECKPOINT: u64 = 4;

/// One process of the run, on one GPU.
pub struct Rank {
    pub gpu: usize,
    /// Where its gradients go, and the rate of the exchange at its height.
    partners: Vec<(Leg, Rate)>,
}

/// From 0 to 1, the same for the same arguments.
fn noise(gpu: usize, kind: u64, count: u64) -> f64 {
    (mix(mix(count) ^ (gpu as u64) << 8 ^ kind) >> 11) as f64 / (1_u64 << 53) as f64
}

/// Rises from 0 to 1 and falls again between two phases of a step, with a broad top.
fn hump(phase: f64, from: f64, to: f64) -> f64 {
    let along = (phase - from) / (to - from);
    if (0.0..1.0).contains(&along) { (along * PI).sin().sqrt() } else { 0.0 }
}

struct Beat {
    tick: u64,
    step: u64,
    /// How far through the step, from 0 to 1.
    phase: f64,
}

impl Beat {
    fn at(now: Moment) -> Self {
        // Starts just before an exchange, while a batch still loads, so the first frame is busy.
        let tick = now.0 / TICK_NANOS + TICKS_PER_STEP * 4 / 10;
        let phase = (tick % TICKS_PER_STEP) as f64 / TICKS_PER_STEP as f64;
        Self { tick, step: tick / TICKS_PER_STEP, phase }
    }

    fn computing(&self) -> f64 {
        hump(self.phase, 0.0, 0.6)
    }

    fn exchanging(&self) -> f64 {
        hump(self.phase, 0.38, 0.85)
    }
}

pub fn next_tick(now: Moment) -> Moment {
    Moment((now.0 / TICK_NANOS + 1).saturating_mul(TICK_NANOS))
}

impl Rank {
    pub fn new(gpu: usize) -> Self {
        Self { gpu, partners: Vec::new() }
    }

    pub fn job(&self, plan: &Plan) -> Job {
        let gpu = self.gpu;
        Job {
            command: format!("python train.py --config llama-8b.yaml --local-rank {gpu}"),
            cgroup: "/system.slice/slurmstepd.scope/job_48213/step_0/user/task_0".to_owned(),
            ..Job::idle(FIRST_PID + narrow::<u32>(gpu), vec![gpu], plan.pcie.nodes[gpu])
        }
    }

    /// Exchanges with every neighbour on a mesh, and otherwise with the next GPU of a ring.
    pub fn choose_partners(&mut self, team: &[usize], plan: &Plan, now: Moment) {
        let from = self.gpu;
        let later = team.iter().filter(|gpu| **gpu > from);
        let mut others = later.chain(team.iter().filter(|gpu| **gpu < from)).copied();
        let most = if plan.nvlink.switches > 0 { 1 } else { usize::MAX };
        let joined = others.clone().filter(|to| plan.nvlink_joins(from, *to, now)).take(most);
        let over_nvlink = |to| {
            let links = plan.links_toward(from, to, now).len() as f64;
            (Leg::Direct { from, to }, plan.card.link_rate * links * 0.88)
        };
        self.partners = joined.map(over_nvlink).collect();
        if let Some(to) = others.next().filter(|_| plan.nvlink.ends[from].is_empty()) {
            let direct = plan.peer_access(from, to, now) == PeerAccess::Allowed;
            let leg = if direct { Leg::Direct { from, to } } else { Leg::Staged { from, to } };
            self.partners.push((leg, plan.best_link().ceiling() * if direct { 0.4 } else { 0.12 }));
        }
    }

    pub fn demands(&self, plan: &Plan, now: Moment, demands: &mut Vec<(Leg, Rate)>) {
        let (gpu, beat) = (self.gpu, Beat::at(now));
        let jitter = |kind| 0.88 + 0.12 * noise(gpu, kind, beat.tick / 2);
        let strength = |kind| 0.6 + 0.4 * noise(gpu, kind, beat.step);
        let node = plan.pcie.nodes[gpu];
        let host_link = plan.card.chip_link.map_or(plan.best_link().ceiling(), |link| link.0);

        // Loaders are not in step with each other.
        let late = 0.3 * noise(gpu, 1, 0);
        let loading = hump(beat.phase, late, late + 0.3)
            + 0.4 * hump(beat.phase, 0.7 + late / 3.0, 0.9 + late / 3.0);
        let inward = 0.02 + 0.62 * loading * strength(2);
        demands.push((Leg::In { gpu, node }, host_link * inward * jitter(3)));

        let saves = beat.step % STEPS_PER_CHECKPOINT == 1;
        let saving = if saves { 0.55 } else { 0.07 } * hump(beat.phase, 0.58, 0.72 + late / 3.0);
        demands.push((Leg::Out { gpu, node }, host_link * (0.004 + saving) * jitter(4)));

        let vram = 0.12 + 0.5 * beat.computing() * strength(5);
        demands.push((Leg::Vram(gpu), plan.card.vram_peak() * vram * jitter(6)));

        let exchange =
            0.07 + 0.12 * beat.computing() + 0.81 * beat.exchanging() * strength(7).sqrt();
        let exchange = exchange.min(1.0) * jitter(8);
        demands.extend(self.partners.iter().map(|(leg, most)| (*leg, *most * exchange)));
    }

    pub fn utilization(&self, now: Moment) -> u32 {
        let beat = Beat::at(now);
        let busy = beat.computing().max(0.7 * beat.exchanging());
        whole(52.0 + 42.0 * busy + 6.0 * noise(self.gpu, 9, beat.tick / 2))
    }

    /// Goes up and down by turns, so that no stretch of it looks like a leak.
    pub fn memory(&self, plan: &Plan, now: Moment) -> Bytes {
        // Changes fall between the round times at which pollers read the total and the processes.
        let turn = (now.0 / 1_000_000 + 537) / 1750;
        let activations = (turn % 2) as f64 * (0.02 + 0.02 * noise(self.gpu, 10, turn));
        let share = 0.42 + 0.26 * noise(self.gpu, 11, 0) + activations;
        Bytes::mib(2) * whole(plan.usable_memory(self.gpu).in_mib() * share / 2.0)
    }
}
