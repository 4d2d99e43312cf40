//! The background's steps, as the counters of the link to the host see them.
//!
//! The background changes its rates once a tick, and a tick is also one of its steps. The bytes of a
//! step cross the link in one fast batch at its start. An event for the end of each batch would make
//! every simulated hour many times dearer, so the batches are worked out when a counter is read.

use crate::units::{Moment, Rate};

pub const TICK_NANOS: u64 = 100_000_000;
const TICK_SECONDS: f64 = TICK_NANOS as f64 / 1e9;

pub fn next_tick(now: Moment) -> Moment {
    Moment((now.0 / TICK_NANOS + 1).saturating_mul(TICK_NANOS))
}

/// Returns by how many bytes batches that go at `batch_rate` are ahead of a steady flow with the
/// same `mean` rate. That is none at the start of each tick.
pub fn lead_of_batches(mean: Rate, batch_rate: Rate, now: Moment) -> f64 {
    let seconds = (now.0 % TICK_NANOS) as f64 / 1e9;
    let batched = (batch_rate.max(mean).0 * seconds).min(mean.0 * TICK_SECONDS);
    batched - mean.0 * seconds
}
