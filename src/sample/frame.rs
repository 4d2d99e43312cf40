//! One reading of the whole machine. Traffic is carried as running totals, never as rates.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::flow::Loads;
use super::health::Health;
use super::ids::{GpuId, NodeId};
use super::kernels::KernelTimes;
use super::keyword::keywords;
use super::omission::Omission;
use super::pcie::PcieLink;
use super::port_frame::PortFrame;
use super::process::{LocalProcess, Process, ProcessKind};
use super::reading::{Missing, Reading};
use super::text::Text;
use super::traffic::{HostTraffic, Totals};
use crate::units::{Bytes, Moment, nanos};

/// Every CUDA context takes at least this much of a GPU's memory.
pub const SMALLEST_CONTEXT: Bytes = Bytes::mib(200);
/// Less memory than this without an owner may be the reserve of a driver that does not report one.
pub const LEAST_ORPHANED: Bytes = Bytes::gib(1);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub at: Moment,
    pub gpus: Vec<GpuFrame>,
    /// These are in the order of the machine's ports.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<PortFrame>,
    pub nodes: Vec<NodeMemory>,
    pub loads: Loads,
    /// What a recording left out of this frame, or since the one before it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub omitted: Vec<Omission>,
}

keywords! {
    pub enum GpuStatus { Ok = "ok", Stale = "stale", Lost = "lost" }
}

impl GpuStatus {
    /// Why nothing can be read from a GPU in this state.
    pub fn missing(self) -> Option<Missing> {
        match self {
            Self::Ok => None,
            Self::Stale => Some(Missing::Stale),
            Self::Lost => Some(Missing::Lost),
        }
    }
}

keywords! {
    pub enum LinkState { Active = "active", Asleep = "asleep", Inactive = "inactive" }
}

/// NVLink errors gained since watching began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkErrors {
    /// This is `None` on Blackwell, which has no such count.
    pub replays: Option<u64>,
    pub recoveries: u64,
    /// Damaged packets and symbols.
    pub crc: u64,
    /// The driver's own total of all kinds, which includes errors from before watching began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub driver_total: Option<u64>,
}

impl LinkErrors {
    pub fn total(self) -> u64 {
        self.replays.unwrap_or(0).saturating_add(self.recoveries).saturating_add(self.crc)
    }
}

/// PCIe errors gained since watching began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PcieErrors {
    pub replays: u64,
    pub correctable: Option<u64>,
    pub uncorrectable: Option<u64>,
    /// The driver's own total, which includes replays from before watching began.
    #[serde(default)]
    pub driver_total_replays: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkFrame {
    pub link: u32,
    pub state: Reading<LinkState>,
    pub traffic: Reading<Totals>,
    pub errors: Reading<LinkErrors>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Memory {
    pub total: Bytes,
    /// This leaves out the driver's reserve, except on drivers that do not report one.
    pub used: Bytes,
    pub reserved: Option<Bytes>,
}

impl Memory {
    pub fn free(self) -> Bytes {
        self.total - self.used - self.reserved.unwrap_or_default()
    }

    /// Whether so little is free that an ordinary allocation is likely to fail.
    pub fn is_full(self) -> bool {
        const LEAST_FREE_SHARE: f64 = 0.02;
        self.total > Bytes::ZERO && self.free().share_of(self.total) < LEAST_FREE_SHARE
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bar1 {
    pub total: Bytes,
    pub used: Bytes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MigSlice {
    pub name: Text,
    pub memory: Reading<Memory>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeMemory {
    pub node: NodeId,
    pub total: Bytes,
    pub free: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fabric {
    NotStarted,
    InProgress,
    Ready,
    /// The fabric's setup ended with this NVML error.
    Failed(u32),
}

impl Fabric {
    pub fn word(self) -> &'static str {
        match self {
            Self::NotStarted => "not-started",
            Self::InProgress => "in-progress",
            Self::Ready => "ready",
            Self::Failed(_) => "failed",
        }
    }
}

/// An error that the kernel driver reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Xid {
    pub at: Moment,
    pub code: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuFrame {
    pub id: GpuId,
    pub status: GpuStatus,
    /// When the GPU last answered.
    pub at: Moment,
    /// How long the GPU took over that answer, or has so far taken over the next.
    #[serde(default, with = "nanos")]
    pub delay: Duration,
    /// The NVML error with which the calls of a lost GPU fail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost_with_error: Option<u32>,
    pub host_traffic: Reading<HostTraffic>,
    /// Reads and writes are counted together, in `rx`.
    pub vram_traffic: Reading<Totals>,
    #[serde(default = "not_recorded")]
    pub kernels: Reading<KernelTimes>,
    pub links: Vec<LinkFrame>,
    pub pcie_link: Reading<PcieLink>,
    /// Links slow down to save power, so they are only judged while this is true.
    pub full_performance: Reading<bool>,
    pub utilization_percent: Reading<u32>,
    pub power_milliwatts: Reading<u32>,
    pub temperature_celsius: Reading<u32>,
    pub memory: Reading<Memory>,
    pub bar1: Reading<Bar1>,
    pub mig_slices: Vec<MigSlice>,
    pub processes: Reading<Vec<Process>>,
    /// Unlisted processes with the device open. They are looked for only when memory has no owner.
    pub holders: Vec<LocalProcess>,
    pub pcie_errors: Reading<PcieErrors>,
    pub fabric: Reading<Fabric>,
    /// The latest few Xids, oldest first.
    pub xids: Reading<Vec<Xid>>,
    #[serde(default)]
    pub health: Health,
}

/// A recording that was made without a reading knows nothing of it.
fn not_recorded<T>() -> Reading<T> {
    Err(Missing::Unsupported)
}

impl GpuFrame {
    /// A frame for a GPU that is not answering.
    pub fn silent(id: GpuId, status: GpuStatus, at: Moment) -> Self {
        let why = status.missing().unwrap_or(Missing::Gap);
        Self {
            id,
            status,
            at,
            delay: Duration::ZERO,
            lost_with_error: None,
            host_traffic: Err(why),
            vram_traffic: Err(why),
            kernels: Err(why),
            links: Vec::new(),
            pcie_link: Err(why),
            full_performance: Err(why),
            utilization_percent: Err(why),
            power_milliwatts: Err(why),
            temperature_celsius: Err(why),
            memory: Err(why),
            bar1: Err(why),
            mig_slices: Vec::new(),
            processes: Err(why),
            holders: Vec::new(),
            pcie_errors: Err(why),
            fabric: Err(why),
            xids: Err(why),
            health: Health::unknown(why),
        }
    }

    pub fn listed_processes(&self) -> &[Process] {
        self.processes.as_deref().unwrap_or_default()
    }

    /// Those that only draw, such as a display server, are left out.
    pub fn computing_processes(&self) -> impl Iterator<Item = &Process> {
        self.listed_processes().iter().filter(|process| process.kind != ProcessKind::Graphics)
    }

    /// The computing process that holds the most memory is taken for the GPU's job.
    pub fn main_process(&self) -> Option<&Process> {
        self.computing_processes().max_by_key(|process| process.used.ok())
    }

    /// The errors that all the NVLinks together have gained since watching began.
    pub fn nvlink_errors(&self) -> Reading<u64> {
        let counts = self.links.iter().filter_map(|link| link.errors.ok());
        let total = counts.map(LinkErrors::total).reduce(u64::saturating_add);
        total.ok_or(self.status.missing().unwrap_or(Missing::Unsupported))
    }

    /// Used memory that no listed process accounts for.
    pub fn unattributed(&self) -> Reading<Bytes> {
        let processes = self.processes.as_ref().map_err(|why| *why)?;
        Ok(self.memory?.used - processes.iter().filter_map(|process| process.used.ok()).sum())
    }
}
