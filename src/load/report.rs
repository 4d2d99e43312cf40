//! What one flow's thread publishes about itself.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::countdown::Countdown;
use super::memory::{MemoryUse, total_at};
use crate::runtime::Clock;
use crate::sample::{FlowStatus, Place};
use crate::units::{Bytes, Moment};

/// Some operations of a test, and the time that they took. The GPU times those that run on it.
#[derive(Clone, Copy, Debug)]
pub struct FlowSample {
    pub ended: Moment,
    pub time: Duration,
    pub operations: u64,
}

/// The other flows of ours that use one of a flow's GPUs.
#[derive(Clone, Copy, Default)]
pub struct Competitors {
    pub count: usize,
    pub is_any_starting: bool,
}

pub struct FlowReport {
    pub status: FlowStatus,
    pub samples: Vec<FlowSample>,
    pub countdown: Option<Countdown>,
    /// The work that the flow is waiting for should be done by this moment.
    pub work_due: Moment,
    /// The worker thread keeps this up to date.
    pub competitors: Competitors,
    /// A resting flow publishes nothing, though its running time goes on. So while it rests, it
    /// leaves here the moment at which that time began.
    pub resting_with_start: Option<Moment>,
    pub held_memory: Vec<MemoryUse>,
}

/// This lock is never held across a driver call. A thread that needs the registry's lock too takes
/// that one first.
pub type SharedReport = Arc<Mutex<FlowReport>>;

impl FlowReport {
    pub fn shared(status: FlowStatus) -> SharedReport {
        Arc::new(Mutex::new(Self {
            status,
            samples: Vec::new(),
            countdown: None,
            work_due: Moment::NEVER,
            competitors: Competitors::default(),
            resting_with_start: None,
            held_memory: Vec::new(),
        }))
    }

    pub fn is_over(&self) -> bool {
        self.status.state.is_over()
    }

    /// Only planning gives a flow its size.
    pub fn is_planned(&self) -> bool {
        self.status.size != Bytes::ZERO
    }

    pub fn held_at(&self, place: Place) -> Bytes {
        total_at(&self.held_memory, place)
    }

    /// Returns the status, with the running time of a resting flow brought up to date.
    pub fn current_status(&self, clock: &dyn Clock) -> FlowStatus {
        let covered =
            self.resting_with_start.map_or(self.status.covered, |start| clock.now().since(start));
        FlowStatus { covered, ..self.status.clone() }
    }
}

/// A flow's state, with its samples if it is part of a test.
pub struct SampledFlow {
    pub status: FlowStatus,
    pub samples: Vec<FlowSample>,
}
