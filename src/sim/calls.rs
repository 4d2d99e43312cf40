//! Counts calls, and spoils chosen ones so that tests can sweep every failure.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::driver::Address;
use crate::driver::cuda::{Context, Event, Module, Physical, Pool, Stream};
use crate::driver::nvml::{
    GpmSample, RawFabric, RawMemory, RawMigDevice, RawProcess, RawProcessSample,
};
use crate::sample::{NodeId, PoolUse};
use crate::units::Bytes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Injected {
    /// The call fails with this NVML or CUDA code, or `errno`.
    Code(u32),
    /// The call succeeds with all ones, NaN or the like. Handles and addresses stay valid.
    Absurd,
    Hang,
    Panic,
}

struct Injection {
    call: String,
    skip: u64,
    times: u64,
    effect: Injected,
}

#[derive(Default)]
pub struct Calls {
    pub counts: BTreeMap<&'static str, u64>,
    injections: Vec<Injection>,
}

impl Calls {
    pub fn inject(&mut self, call: &str, skip: u64, times: u64, effect: Injected) {
        self.injections.push(Injection { call: call.to_owned(), skip, times, effect });
    }

    /// Counts a call, and says how it is to be spoilt.
    pub fn note(&mut self, call: &'static str) -> Option<Injected> {
        *self.counts.entry(call).or_default() += 1;
        let mut effect = None;
        for injection in self.injections.iter_mut().filter(|injection| injection.call == call) {
            if injection.skip > 0 {
                injection.skip -= 1;
            } else if injection.times > 0 {
                injection.times -= 1;
                effect = Some(injection.effect);
            }
        }
        effect
    }
}

/// Whatever a call returns implements this, so that any call can be given an absurd answer.
pub trait Answer: Sized {
    /// Returns the worst that a broken driver could give in place of this answer.
    fn absurd(self) -> Self {
        self
    }
}

macro_rules! absurd {
    ($($type:ty => $value:expr),* $(,)?) => {
        $(impl Answer for $type { fn absurd(self) -> Self { $value } })*
    };
}

const ALL_ONES: Bytes = Bytes(u64::MAX);

absurd! {
    u32 => u32::MAX,
    u64 => u64::MAX,
    f64 => f64::NAN,
    Bytes => ALL_ONES,
    Duration => Duration::from_secs(u32::MAX.into()),
    String => format!("\u{1b}[2J\u{fffd}\n{}", "9".repeat(300)),
    RawMemory => RawMemory { total: u64::MAX, used: u64::MAX, reserved: Some(u64::MAX) },
    RawFabric => RawFabric { state: 0xff, status: u32::MAX, health_mask: u32::MAX, health_summary: 0xff },
    RawProcess => RawProcess { pid: u32::MAX, used: u64::MAX - 1 },
    RawProcessSample => RawProcessSample { pid: u32::MAX, time: u64::MAX, percent: u32::MAX },
    PoolUse => PoolUse {
        used: ALL_ONES,
        used_peak: ALL_ONES,
        reserved: ALL_ONES,
        reserved_peak: ALL_ONES,
    },
    NodeId => Self(u32::MAX),
}

impl Answer for () {}
impl Answer for bool {}
impl Answer for Address {}
impl Answer for GpmSample {}
impl Answer for Context {}
impl Answer for Stream {}
impl Answer for Event {}
impl Answer for Module {}
impl Answer for Pool {}
impl Answer for Physical {}

impl<T: Answer> Answer for Vec<T> {
    fn absurd(self) -> Self {
        self.into_iter().map(T::absurd).collect()
    }
}

impl<T: Answer, E> Answer for Result<T, E> {
    fn absurd(self) -> Self {
        self.map(T::absurd)
    }
}

impl Answer for RawMigDevice {
    fn absurd(self) -> Self {
        Self { name: self.name.absurd(), memory: self.memory.absurd() }
    }
}
