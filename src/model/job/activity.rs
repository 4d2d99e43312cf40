//! How hard a GPU worked over some time, as the frames tell it.

use std::time::Duration;

use super::link_use::{QUIET, QUIET_ON_AVERAGE};
use crate::sample::{Duplex, KernelShares, Reading};
use crate::units::Rate;

const FULLY_UTILIZED: f64 = 0.98;
/// A GPU that only waits draws a fifth of its limit on an H200, and up to half on small cards.
const LOW_POWER: f64 = 0.5;
/// NVLink and the VRAM are flat below this share of their ceilings.
const FLAT: f64 = 0.002;
/// The slowest port that counts as busy reaches this mean by being so for half of the time.
const BUSY_NETWORK: Rate = Rate::gb(0.05);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Activity {
    pub time: Duration,
    pub kernels: Reading<KernelShares>,
    /// This is a share from 0 to 1, and counts copies as well as kernels.
    pub utilization: Reading<f64>,
    pub host: Reading<Duplex<Rate>>,
    /// These two are shares of their ceilings. NVLink's is that of its busier direction.
    pub nvlink_share: Reading<f64>,
    pub vram_share: Reading<f64>,
    /// The busy ports of the whole machine carried this much, whichever job it was for.
    pub busy_network: Rate,
    /// The power drawn, as a share of the limit.
    pub power_share: Reading<f64>,
    /// It is an error if the GPU did not answer, or says nothing of who is on it.
    pub has_job: Reading<bool>,
    /// The most compute processes that were on the GPU at once.
    pub processes: usize,
}

impl Activity {
    /// The mean of both, weighted by their times. What only one of them knows stands for both.
    pub fn merged(self, other: Self) -> Self {
        let time = self.time + other.time;
        let blend = Blend(if time.is_zero() { 0.5 } else { other.time.div_duration_f64(time) });
        Self {
            time,
            kernels: either(self.kernels, other.kernels, |one, two| blend.kernels(one, two)),
            utilization: blend.shares(self.utilization, other.utilization),
            host: either(self.host, other.host, |one, two| blend.rates(one, two)),
            nvlink_share: blend.shares(self.nvlink_share, other.nvlink_share),
            vram_share: blend.shares(self.vram_share, other.vram_share),
            busy_network: Rate(blend.of(self.busy_network.0, other.busy_network.0)),
            power_share: blend.shares(self.power_share, other.power_share),
            has_job: either(self.has_job, other.has_job, |one, two| one || two),
            processes: self.processes.max(other.processes),
        }
    }

    pub(super) fn is_copying(&self) -> bool {
        self.has_job == Ok(true) && self.host.is_ok_and(|rates| rates.larger() >= QUIET_ON_AVERAGE)
    }

    /// Whether kernels run all the time and get nothing done, as they do while they wait in a loop.
    pub(super) fn is_spinning(&self) -> bool {
        let is_flat = !self.is_network_busy()
            && self.host.is_ok_and(|rates| rates.larger() < QUIET)
            && [self.nvlink_share, self.vram_share].iter().flatten().all(|share| *share < FLAT);
        is_flat
            && self.utilization.is_ok_and(|share| share >= FULLY_UTILIZED)
            && self.power_share.is_ok_and(|share| share < LOW_POWER)
    }

    pub(super) fn is_network_busy(&self) -> bool {
        self.busy_network >= BUSY_NETWORK
    }

    pub fn kernel_share(&self) -> Reading<f64> {
        self.kernels.map(|kernels| kernels.running)
    }

    /// Kernels ran for no more than this share of the time.
    pub fn most_kernel_share(&self) -> Reading<f64> {
        self.kernel_share().or(self.utilization)
    }
}

/// The weight of the second of two values.
#[derive(Clone, Copy)]
struct Blend(f64);

impl Blend {
    fn of(self, one: f64, other: f64) -> f64 {
        one + (other - one) * self.0
    }

    fn shares(self, one: Reading<f64>, other: Reading<f64>) -> Reading<f64> {
        either(one, other, |one, other| self.of(one, other))
    }

    fn rates(self, one: Duplex<Rate>, other: Duplex<Rate>) -> Duplex<Rate> {
        one.zip(other, |one, other| Rate(self.of(one.0, other.0)))
    }

    fn kernels(self, one: KernelShares, other: KernelShares) -> KernelShares {
        KernelShares {
            running: self.of(one.running, other.running),
            resident: self.of(one.resident, other.resident),
            calculating: self.of(one.calculating, other.calculating),
        }
    }
}

fn either<T>(one: Reading<T>, other: Reading<T>, join: impl Fn(T, T) -> T) -> Reading<T> {
    match (one, other) {
        (Ok(one), Ok(other)) => Ok(join(one, other)),
        (one, other) => one.or(other),
    }
}
