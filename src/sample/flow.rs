//! The state of the traffic that this program makes.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::failure::Failure;
use super::flow_ends::FlowEnds;
use super::ids::{GpuId, NodeId};
use super::keyword::keywords;
use super::load_spec::LoadSpec;
use super::route::Route;
use super::text::Text;
use crate::units::{Bytes, Moment, Rate, nanos};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LoadId(pub u64);

keywords! {
    pub enum FlowState {
        Starting = "starting",
        Running = "running",
        Stopping = "stopping",
        Done = "done",
        Failed = "failed",
    }
}

impl FlowState {
    pub fn is_over(self) -> bool {
        matches!(self, Self::Done | Self::Failed)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PoolUse {
    pub used: Bytes,
    pub used_peak: Bytes,
    pub reserved: Bytes,
    pub reserved_peak: Bytes,
}

/// Figures of an allocation load. An operation is one allocation and its free.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AllocStats {
    #[serde(with = "nanos")]
    pub median: Duration,
    #[serde(with = "nanos")]
    pub p99: Duration,
    /// How fast the new buffers were written.
    pub access: Rate,
    pub pool: Option<PoolUse>,
}

/// One direction between one pair of places.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FlowStatus {
    pub id: LoadId,
    pub spec: LoadSpec,
    /// They are `None` until the load is planned, since `all` names no single place.
    pub ends: Option<FlowEnds>,
    /// Whether it is part of an experiment rather than a load of the user's.
    pub test: bool,
    pub state: FlowState,
    pub failure: Option<Failure>,
    /// The route that was set up. Only counters can confirm it.
    pub route: Route,
    /// Why the route differs from what was asked for, if it does.
    pub note: Option<Text>,
    /// The CUDA error for which `peer=auto` had to stage it.
    pub peer_error: Option<u32>,
    pub size: Bytes,
    pub started: Moment,
    pub moved: Bytes,
    pub operations: u64,
    /// The running time that `moved` and `operations` cover.
    #[serde(with = "nanos")]
    pub covered: Duration,
    pub verified: Option<bool>,
    /// Where the host buffer's pages were found.
    pub node: Option<NodeId>,
    /// The time it took to allocate and pin the host buffer.
    #[serde(with = "nanos")]
    pub setup: Duration,
    pub alloc: Option<AllocStats>,
}

impl FlowStatus {
    pub fn starting(id: LoadId, spec: LoadSpec, test: bool, started: Moment) -> Self {
        Self {
            id,
            ends: spec.single_pair(),
            spec,
            test,
            state: FlowState::Starting,
            failure: None,
            route: Route::Unknown,
            note: None,
            peer_error: None,
            size: Bytes::ZERO,
            started,
            moved: Bytes::ZERO,
            operations: 0,
            covered: Duration::ZERO,
            verified: None,
            node: None,
            setup: Duration::ZERO,
            alloc: None,
        }
    }

    pub fn touches(&self, gpu: GpuId) -> bool {
        self.ends.is_some_and(|ends| ends.include(gpu))
    }

    /// A short name such as `gpu0:gpu1`, or the whole spec where no single pair is meant.
    pub fn label(&self) -> String {
        match (&self.spec, self.ends) {
            (LoadSpec::Copy(_), Some(FlowEnds { from, to })) => format!("{from}:{to}"),
            (LoadSpec::Alloc(_), Some(FlowEnds { from: gpu, .. })) => format!("alloc:{gpu}"),
            (spec, None) => spec.to_string(),
        }
    }
}

/// GPU memory held by this program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnMemory {
    pub gpu: GpuId,
    /// What the context took when it was made, where the driver tells.
    pub context: Option<Bytes>,
    /// What the buffers take at their fullest, since an allocation load's buffers come and go.
    pub buffers: Bytes,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Loads {
    pub flows: Vec<FlowStatus>,
    /// An entry for each GPU on which a context is held.
    pub own: Vec<OwnMemory>,
    /// This process, as the driver numbers it.
    pub own_pid: Option<u32>,
    /// The GPUs in CUDA's order, once CUDA is in use. `None` is a device that is not watched.
    pub cuda_order: Vec<Option<GpuId>>,
    /// Why no more loads can start, if none can.
    pub disabled: Option<Failure>,
}

impl Loads {
    pub fn cuda_index(&self, gpu: GpuId) -> Option<usize> {
        self.cuda_order.iter().position(|id| *id == Some(gpu))
    }
}
