//! What an agent and its viewer say to each other.
//!
//! The agent sends a greeting and then one zstd stream of JSON lines, each either a record as in a
//! recording or a message. The viewer sends plain JSON lines.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::bench::Job;
use crate::cluster::HostBrief;
use crate::sample::{
    DriverTrouble, Failure, FlowStatus, LoadId, NodeUse, Progress, ScopeRequest, Text,
};
use crate::spec::LoadSpec;
use crate::units::{Moment, nanos};

/// This rises with any change to the messages below, or to the words that they may hold. Records
/// need no rise, since they are read as tolerantly as a recording's.
pub const PROTOCOL: u32 = 1;
pub const PROGRAM_VERSION: &str = env!("CARGO_PKG_VERSION");
/// Start-up files print before the agent does, so the viewer skips all that comes before this.
pub const GREETING_START: &str = "\ngpulinktop-agent ";
/// A line that starts with this is a message, and any other is a record.
pub const MESSAGE_START: &str = "{\"agent\":";
/// The window reaches back to the frame before on a machine of sixteen GPUs. Each host costs its
/// viewer about three times as much memory.
pub const WINDOW_LOG: u32 = 17;

pub const HEARTBEAT_EVERY: Duration = Duration::from_secs(1);
/// An agent that hears nothing for this long stops its loads and ends.
pub const AGENT_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Greeting {
    pub protocol: u32,
    pub version: Text,
}

/// How the agent is to watch. It is the viewer's first request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "independent switches")]
pub struct Assignment {
    /// These four are as in a session's options.
    #[serde(with = "nanos")]
    pub interval: Duration,
    pub eager: bool,
    pub thorough: bool,
    pub identify: bool,
    pub sends_briefs: bool,
    /// Every record is sent from the start, with the digests that a recording needs.
    pub is_recorded: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    Heartbeat,
    Begin(Assignment),
    /// Asks for the recent past, and then for every record as it comes.
    Subscribe,
    Unsubscribe,
    Control(ControlRequest),
}

/// The viewer cannot wait for a load's id, so it chooses one itself, which is called a ticket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ControlRequest {
    StartLoad { ticket: LoadId, replaces: Option<LoadId>, spec: LoadSpec, allow_busy: bool },
    StopLoad(LoadId),
    TrimPool(LoadId),
    StopAll,
    StartJob { job: Job, allow_busy: bool },
    CancelJob,
    SampleNow,
    SampleFullyNow,
    SetScope(ScopeRequest),
    FindPlacement { pid: u32 },
}

/// The state of the host's controls, which is sent whenever it changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ControlState {
    /// This many control requests have been carried out.
    pub requests_handled: u64,
    pub flows: Vec<FlowStatus>,
    pub first_load_failure: Option<Failure>,
    pub job_progress: Option<Progress>,
    /// It is in one message only.
    pub job_failure: Option<Failure>,
    pub is_idle: bool,
    pub placement: Option<ProcessPlacement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessPlacement {
    pub pid: u32,
    pub nodes: Vec<NodeUse>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AgentMessage {
    /// It has the time by the host's own clock, once the driver has started.
    Heartbeat(Option<Moment>),
    Brief(Arc<HostBrief>),
    Control(Box<ControlState>),
    /// The records between these two answer a subscription, and may have been sent before.
    PastBegins,
    PastEnds,
    /// Nothing follows either of these.
    DriverFailed(DriverTrouble),
    Failed(Text),
}

/// A message as it stands on its line.
#[derive(Serialize, Deserialize)]
pub struct MessageLine {
    pub agent: AgentMessage,
}
