//! The collector's only way to the driver. It times every call, so that a hung one is noticed, and
//! makes the calls that must not overlap take turns.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tracing::Level;

use super::turns::{HUNG_AFTER, Priority, Turn, Turns, WhenHung};
use crate::driver::nvml::{FieldQuery, Label, NvmlError, NvmlResult, Quantity};
use crate::driver::{Drivers, Nvml};
use crate::runtime::{Clock, Signal};
use crate::sample::{GpuId, Missing, Reading};
use crate::units::Moment;

/// How many fields one call asks for. Both sizes are even, so a link's two counters stay together.
const LARGE_BATCH: usize = 36;
/// A poll of the PCIe counters may have to wait for one batch, and has only milliseconds to spare.
const SMALL_BATCH: usize = 8;
/// Batches stay small for this long after any GPU's PCIe counters were polled.
const SMALL_BATCHES_FOR: Duration = Duration::from_secs(2);

/// What the handles of all GPUs share.
pub struct DriverAccess {
    nvml: Arc<dyn Nvml>,
    clock: Arc<dyn Clock>,
    /// Overlapping GPM calls have panicked the driver (DataDog/datadog-agent#54458).
    gpm_turns: Turns,
    /// Overlapping field calls have answered "not supported" for links that exist (#54821 there).
    field_turns: Turns,
    small_batches_until: Mutex<Moment>,
}

impl DriverAccess {
    pub fn new(drivers: &Drivers) -> Arc<Self> {
        Arc::new(Self {
            nvml: Arc::clone(&drivers.nvml),
            clock: Arc::clone(&drivers.clock),
            gpm_turns: Turns::new(Arc::clone(&drivers.clock), WhenHung::GiveUp),
            field_turns: Turns::new(Arc::clone(&drivers.clock), WhenHung::GoOn),
            small_batches_until: Mutex::default(),
        })
    }
}

/// A field's value, and the moments between which the driver read it.
#[derive(Clone, Copy, Debug)]
pub struct FieldAnswer {
    pub value: Reading<u64>,
    pub asked: Moment,
    pub answered: Moment,
}

/// One GPU. Its clones share their record of the calls in flight.
#[derive(Clone)]
pub struct GpuHandle {
    pub id: GpuId,
    access: Arc<DriverAccess>,
    calls_began: Arc<Mutex<Vec<Moment>>>,
    logged: Arc<Mutex<BTreeSet<String>>>,
}

impl GpuHandle {
    pub fn new(id: GpuId, access: Arc<DriverAccess>) -> Self {
        Self { id, access, calls_began: Arc::default(), logged: Arc::default() }
    }

    pub fn clock(&self) -> &Arc<dyn Clock> {
        &self.access.clock
    }

    pub fn now(&self) -> Moment {
        self.access.clock.now()
    }

    /// Makes one driver call, which the log names by `what`. A field call or a GPM call needs its
    /// turn first.
    pub fn call<T>(
        &self,
        what: impl Display,
        call: impl FnOnce(&dyn Nvml, GpuId) -> NvmlResult<T>,
    ) -> NvmlResult<T> {
        self.timed(call).inspect_err(|error| self.log_failure(what, *error))
    }

    /// Most refusals repeat at every poll, so each call is logged only once for each code.
    pub fn log_failure(&self, what: impl Display, error: NvmlError) {
        if tracing::enabled!(Level::WARN) && self.logged.lock().insert(format!("{what} {error}")) {
            tracing::warn!(gpu = self.id.0, call = %what, code = error.0, "an NVML call failed");
        }
    }

    /// Does something that may hang in the driver, and cannot fail.
    pub fn timed<T>(&self, call: impl FnOnce(&dyn Nvml, GpuId) -> T) -> T {
        let began = self.now();
        self.calls_began.lock().push(began);
        let answer = call(self.access.nvml.as_ref(), self.id);
        let mut calls_began = self.calls_began.lock();
        if let Some(position) = calls_began.iter().position(|other| *other == began) {
            calls_began.swap_remove(position);
        }
        answer
    }

    /// The earliest moment at which a call of this GPU's can count as hung. Waiting for a turn is
    /// not a call, so one GPU's hang does not make the others stale.
    fn earliest_hang(&self) -> Moment {
        let oldest_call = self.calls_began.lock().iter().copied().min();
        oldest_call.unwrap_or_else(|| self.now()) + HUNG_AFTER
    }

    pub fn has_hung(&self) -> bool {
        self.earliest_hang() <= self.now()
    }

    /// Waits until `is_done` holds, a call of this GPU's has hung, or the deadline has passed.
    pub fn wait_unless_hung(&self, signal: &Signal, deadline: Moment, is_done: impl Fn() -> bool) {
        loop {
            let raises_seen = signal.count();
            let give_up_at = deadline.min(self.earliest_hang());
            if is_done() || self.now() >= give_up_at {
                return;
            }
            self.clock().wait(signal, raises_seen, give_up_at);
        }
    }

    pub fn quantity(&self, which: Quantity) -> Reading<u32> {
        Ok(self.call(format_args!("{which:?}"), |nvml, gpu| nvml.quantity(gpu, which))?)
    }

    /// Like [`Self::quantity`], but a value above `most` is refused as impossible.
    pub fn bounded(&self, which: Quantity, most: u32) -> Reading<u32> {
        Some(self.quantity(which)?).filter(|value| *value <= most).ok_or(Missing::Failed)
    }

    pub fn label(&self, which: Label) -> Reading<String> {
        Ok(self.call(format_args!("{which:?}"), |nvml, gpu| nvml.label(gpu, which))?)
    }

    /// Waits for the right to make GPM calls. `Stale` means that another GPU's has hung.
    pub fn gpm_turn(&self) -> Reading<Turn<'_>> {
        self.access.gpm_turns.take(Priority::Normal).ok_or(Missing::Stale)
    }

    /// Gives one answer for each query, from as many calls as it takes.
    pub fn fields(&self, queries: &[FieldQuery]) -> Vec<FieldAnswer> {
        let counters_are_polled = self.now() < *self.access.small_batches_until.lock();
        let batch_size = if counters_are_polled { SMALL_BATCH } else { LARGE_BATCH };
        let batches = queries.chunks(batch_size);
        batches.flat_map(|batch| self.one_field_call(batch, Priority::Normal)).collect()
    }

    pub fn field(&self, id: u32, scope: u32) -> Reading<u64> {
        self.fields(&[FieldQuery { id, scope }])[0].value
    }

    /// Reads fields that concern the whole GPU rather than one link.
    pub fn gpu_fields<const N: usize>(&self, ids: [u32; N]) -> [Reading<u64>; N] {
        let answers = self.fields(&ids.map(FieldQuery::of));
        std::array::from_fn(|position| answers[position].value)
    }

    /// Reads counters that wrap within milliseconds, and keeps the other field calls short for them.
    pub fn wrapping_fields<const N: usize>(
        &self,
        ids: [u32; N],
        priority: Priority,
    ) -> [FieldAnswer; N] {
        *self.access.small_batches_until.lock() = self.now() + SMALL_BATCHES_FOR;
        let answers = self.one_field_call(&ids.map(FieldQuery::of), priority);
        std::array::from_fn(|position| answers[position])
    }

    /// A failure of the whole call is given as each field's own.
    fn one_field_call(&self, queries: &[FieldQuery], priority: Priority) -> Vec<FieldAnswer> {
        let _turn = self.access.field_turns.take(priority);
        let asked = self.now();
        let mut values = self
            .timed(|nvml, gpu| nvml.fields(gpu, queries))
            .unwrap_or_else(|error| vec![Err(error); queries.len()])
            .into_iter();
        let answered = self.now();
        let values = queries.iter().map(|query| {
            let value = values.next().ok_or(Missing::Failed)?;
            let FieldQuery { id, scope } = query;
            Ok(value.inspect_err(|error| {
                self.log_failure(format_args!("field {id} of scope {scope}"), *error);
            })?)
        });
        values.map(|value| FieldAnswer { value, asked, answered }).collect()
    }
}
