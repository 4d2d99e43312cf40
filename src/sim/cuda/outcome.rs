//! What the simulated calls give back.

use std::time::Duration;

use crate::driver::cuda::{CudaError, CudaResult};

/// A call returns its time with its answer, since it must not sleep while it holds the world.
pub struct TimedAnswer<T> {
    pub answer: T,
    pub time: Duration,
}

impl From<Duration> for TimedAnswer<()> {
    fn from(time: Duration) -> Self {
        Self { answer: (), time }
    }
}

pub fn valid(holds: bool) -> CudaResult<()> {
    if holds { Ok(()) } else { Err(CudaError::INVALID_VALUE) }
}
