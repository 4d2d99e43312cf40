//! What one flow's thread publishes about itself.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::sample::{FlowStatus, GpuId};
use crate::units::{Bytes, Moment};

/// Some operations of a test, timed by the device where they ran there.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub ended: Moment,
    pub time: Duration,
    pub operations: u64,
}

/// How much longer a thread may stay silent, and what it is doing.
pub type Allowance = Option<(Duration, &'static str)>;

pub struct FlowCell {
    pub status: FlowStatus,
    pub samples: Vec<Sample>,
    pub allowance: Allowance,
    /// When the work that it is waiting for should be done.
    pub due: Moment,
    /// How many other flows of ours use one of its GPUs.
    pub rivals: usize,
    /// Set while a paced flow rests: the moment at which its running time began.
    pub resting_from: Option<Moment>,
    /// Memory that it holds now, on the host (`None`) and on GPUs.
    pub held: Vec<(Option<GpuId>, Bytes)>,
}

impl FlowCell {
    pub fn held_at(&self, place: Option<GpuId>) -> Bytes {
        self.held.iter().filter(|held| held.0 == place).map(|held| held.1).sum()
    }
}

pub type Flow = Arc<Mutex<FlowCell>>;

pub fn new_flow(status: FlowStatus) -> Flow {
    Arc::new(Mutex::new(FlowCell {
        status,
        samples: Vec::new(),
        allowance: None,
        due: Moment::NEVER,
        rivals: 0,
        resting_from: None,
        held: Vec::new(),
    }))
}
