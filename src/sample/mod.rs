//! Plain data: what a machine is, what was read from it, and what was asked of it.
//!
//! Recordings store these types as they are, so a field may be added (with a default) but never
//! renamed or removed.

mod cards;
mod digest;
mod event;
mod experiment;
mod experiment_name;
mod failure;
mod flow;
mod flow_ends;
mod frame;
mod gpu;
mod group;
mod health;
mod host;
mod host_trouble;
mod ids;
mod kernels;
mod keyword;
pub mod load_spec;
mod machine;
mod measurement;
mod node_use;
mod nvlink;
mod omission;
mod pcie;
mod peer;
mod port;
mod port_frame;
mod process;
mod progress;
mod reading;
mod recording_time;
mod route;
mod text;
mod trace;
mod traffic;
mod trouble;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::units::Moment;

pub use cards::{Card, Form};
pub use digest::{Digest, Mark, MarkKind, MeanAndPeak};
pub use event::{Event, EventKind};
pub use experiment::{Experiment, Focus};
pub use experiment_name::ExperimentName;
pub use failure::{Failure, FailureKind};
pub use flow::{AllocStats, FlowState, FlowStatus, LoadId, Loads, OwnMemory, PoolUse};
pub use flow_ends::FlowEnds;
pub use frame::{
    Bar1, Fabric, Frame, GpuFrame, GpuStatus, LEAST_ORPHANED, LinkErrors, LinkFrame, LinkState,
    Memory, MigSlice, NodeMemory, PcieErrors, SMALLEST_CONTEXT, Xid,
};
pub use gpu::GpuInfo;
pub use group::{Group, grouped};
pub use health::{
    Clocks, ComputeMode, EccErrors, Elapsed, ErrorCount, FabricHealth, FabricProblem, Health,
    RecoveryAction, RowRemapping, Slowdown, TimeSlowed,
};
pub use host::{HostInfo, NumaNode, UnlistedGpu};
pub use host_trouble::{HostTrouble, HostTroubleKind};
pub use ids::{BusId, GpuId, NodeId};
pub use kernels::{KernelShares, KernelTimes};
pub(crate) use keyword::keywords;
pub use keyword::{Keyword, KeywordError, canonical_word};
pub use machine::{EarlierClock, Machine, Source, UnwatchedGpu};
pub use measurement::{Basis, Conclusion, Expected, Judgement, Measurement, Proof, Verdict, Wire};
pub use node_use::NodeUse;
pub use nvlink::{FarEnd, LinkInfo};
pub use omission::Omission;
pub use pcie::{C2c, Hop, PcieLink};
pub use peer::{Closeness, PeerAccess, PeerInfo};
pub use port::{GpuCloseness, NetworkInfo, Pairing, PortId, PortInfo, PortKind, PortName};
pub use port_frame::{
    Congestion, CongestionSign, PortError, PortErrorCount, PortFrame, PortSpeed, PortState,
};
pub use process::{Identity, LocalProcess, Process, ProcessKind};
pub use progress::Progress;
pub use reading::{Duplex, Missing, Reading};
pub use recording_time::{NotARecordingTime, RecordingTime, WallTime};
pub use route::{Place, PlaceError, Route};
pub use text::Text;
pub use trace::{ScopeRequest, TracePiece, TraceSample};
pub use traffic::{HostTraffic, Totals, TrafficSource};
pub use trouble::{DeviceOnBus, DriverTrouble, TroubleKind};

/// One item of the stream that every view is built from, live or replayed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Record {
    Machine(Arc<Machine>),
    Frame(Arc<Frame>),
    Event(Event),
    Result(Arc<Measurement>),
    Conclusion(Conclusion),
    Trace(Arc<TracePiece>),
    /// Only a recorder is given these. It keeps them apart from the other records.
    Digest(Arc<Digest>),
}

impl Record {
    /// When it happened. A machine's description has no time.
    pub fn at(&self) -> Option<Moment> {
        match self {
            Self::Machine(_) => None,
            Self::Frame(frame) => Some(frame.at),
            Self::Event(event) => Some(event.at),
            Self::Result(result) => Some(result.at),
            Self::Conclusion(conclusion) => Some(conclusion.at),
            Self::Trace(piece) => Some(piece.at),
            Self::Digest(digest) => Some(digest.end),
        }
    }

    pub fn into_machine(self) -> Option<Arc<Machine>> {
        if let Self::Machine(machine) = self { Some(machine) } else { None }
    }
}
