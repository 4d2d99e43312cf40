//! Everything that is decided about a flow before its thread starts.

use std::sync::Arc;

use super::control::LoadControl;
use super::devices::Device;
use super::memory::MemoryUse;
use super::report::SharedReport;
use crate::driver::cuda::Module;
use crate::sample::{Failure, FlowEnds, LoadId, NodeId, NumaNode, Route};
use crate::units::Bytes;

/// The NUMA node from which a flow's thread takes its pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumaPolicy {
    Anywhere,
    Preferred(NodeId),
    Bound(NodeId),
}

#[derive(Clone, Debug)]
pub struct FlowPlan {
    pub ends: FlowEnds,
    /// One operation copies or allocates this much.
    pub size: Bytes,
    /// A GPU's memory is written and checked through pinned buffers of this size.
    pub scratch_size: Bytes,
    pub route: Route,
    /// This is why `peer=auto` has to stage the flow through the host, if it has to.
    pub peer_refusal: Option<Failure>,
    /// This is `None` if the source is the host.
    pub source: Option<Device>,
    /// This is `None` if the destination is the host.
    pub destination: Option<Device>,
    /// This GPU does the work. A `host:host` flow has none.
    pub executor: Option<Device>,
    /// These are loaded on the executor, if the flow needs them.
    pub kernels: Option<Module>,
    /// The host's buffer and the flow's thread belong on this node.
    pub node: Option<NumaNode>,
    pub numa_policy: NumaPolicy,
    pub needs: Vec<MemoryUse>,
    pub flows_in_load: usize,
}

/// A flow whose thread has been started, and has not yet freed what it made.
pub struct RunningFlow {
    pub control: Arc<LoadControl>,
    pub plan: FlowPlan,
    pub report: SharedReport,
}

impl RunningFlow {
    pub fn belongs_to(&self, load: Option<LoadId>) -> bool {
        Some(self.control.id) == load
    }
}
