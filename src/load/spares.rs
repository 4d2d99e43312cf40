//! Pinned buffers that one step of an experiment leaves to the next, since pinning and unpinning
//! 64 MiB takes as long as timing it.

use std::time::Duration;

use parking_lot::Mutex;

use super::devices::Device;
use super::plan::FlowPlan;
use crate::driver::{Address, Cuda};
use crate::sample::NodeId;
use crate::units::Bytes;

/// Spares are outside the memory budget, so only small buffers become ones.
const LARGEST: Bytes = Bytes::mib(64);

/// Where a flow's thread was told to take its pages from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    Anywhere,
    Preferred(NodeId),
    Bound(NodeId),
}

#[derive(Clone, Copy)]
pub struct Pinned {
    pub start: Address,
    pub size: Bytes,
    /// Whose context it goes with.
    pub device: Device,
    pub placement: Placement,
    /// How long pinning it took.
    pub cost: Duration,
}

impl Pinned {
    /// Whether it is as good as the buffer of `size` that the flow would make.
    fn serves(&self, plan: &FlowPlan, size: Bytes) -> bool {
        plan.worker.is_some_and(|device| device.id == self.device.id)
            && (self.size, self.placement) == (size, plan.placement)
    }

    pub fn could_serve(&self, plan: &FlowPlan) -> bool {
        let on_host = |need: &&(Option<_>, Bytes)| need.0.is_none();
        plan.needs.iter().filter(on_host).any(|need| self.serves(plan, need.1))
    }

    /// Nothing more can be done about a failure; the context's release frees the rest.
    pub fn free(self, cuda: &dyn Cuda) {
        _ = cuda.set_context(self.device.context);
        _ = cuda.free_pinned(self.start);
    }
}

#[derive(Default)]
pub struct Spares(Mutex<Vec<Pinned>>);

impl Spares {
    pub fn take(&self, plan: &FlowPlan, size: Bytes) -> Option<Pinned> {
        let mut spares = self.0.lock();
        let position = spares.iter().position(|spare| spare.serves(plan, size))?;
        Some(spares.swap_remove(position))
    }

    /// No copy may still be using `buffer`.
    pub fn keep_or_free(&self, buffer: Pinned, cuda: &dyn Cuda) {
        if buffer.size <= LARGEST { self.0.lock().push(buffer) } else { buffer.free(cuda) }
    }

    pub fn free_unless(&self, cuda: &dyn Cuda, wanted: impl Fn(&Pinned) -> bool) {
        // Collected first, so that the lock is not held across a driver call.
        let unwanted: Vec<Pinned> = self.0.lock().extract_if(.., |spare| !wanted(spare)).collect();
        for spare in unwanted {
            spare.free(cuda);
        }
    }
}
