//! What is wrong with a machine, where, and when.

use std::time::Duration;

use super::port::PortDefect;
use crate::sample::{PcieLink, keywords};
use crate::units::{Bytes, Moment, Rate, whole};

#[derive(Clone, Copy, Debug)]
pub struct Period {
    pub after: Moment,
    pub until: Moment,
}

impl Period {
    pub const ALWAYS: Self = Self { after: Moment::START, until: Moment::NEVER };

    pub fn contains(self, now: Moment) -> bool {
        (self.after..self.until).contains(&now)
    }

    /// Returns the first start or end after `now`, which is when the world must next look at it.
    pub fn next_edge(self, now: Moment) -> Moment {
        [self.after, self.until].into_iter().find(|edge| *edge > now).unwrap_or(Moment::NEVER)
    }

    /// Counts how many whole times `every` has passed within the period.
    pub fn repeats(self, every: Duration, now: Moment) -> u64 {
        whole(now.min(self.until).since(self.after).div_duration_f64(every).floor())
    }
}

#[derive(Debug)]
pub struct Fault {
    /// The list is empty for a fault of the whole machine.
    pub gpus: Vec<usize>,
    pub period: Period,
    pub defect: Defect,
}

keywords! {
    pub enum LinkError { Replays = "replays", Recoveries = "recoveries", Crc = "crc" }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StartFailure {
    NoDevice,
    NoLibrary,
    NotLoaded,
    /// The text is the library's version.
    VersionMismatch(String),
    NoPermission,
    ContainerBlocked,
}

#[derive(Debug, PartialEq)]
pub struct Slice {
    pub profile: String,
    pub memory: Bytes,
}

keywords! {
    /// A GPU can be on the bus but not in NVML's list, and its owner decides whether that is a
    /// fault.
    pub enum DeviceOwner { Nobody = "none", Nvidia = "nvidia", Guest = "vfio-pci", OtherJob = "other-job" }
}

/// A condition is something that the driver reports of the GPU itself, rather than of its links.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Condition {
    PowerCap,
    Hot,
    PowerBrake,
    PowerLimit { watts: u32 },
    LockedClock { megahertz: u32 },
    CorrectableEcc { every: Duration },
    UncorrectableEcc { every: Duration },
    RemappingPending,
    RemappingFailed,
    RecoveryAction { code: u32 },
    FabricUnhealthy,
    ComputeMode { code: u32 },
}

#[derive(Debug, PartialEq)]
pub enum Defect {
    SlowLink(PcieLink),
    NarrowPort(PcieLink),
    PcieReplays { every: Duration },
    AcsRedirect,
    SlowPeer(Rate),
    LostData,
    PeerHang,
    PeerMapFails(u32),
    LinksDown(Vec<usize>),
    LinkErrors { links: Vec<usize>, counter: LinkError, every: Duration },
    Fabric { state: u32, status: u32 },
    OrphanMemory(Bytes),
    LostGpu { code: u32 },
    UnlistedGpu(DeviceOwner),
    FieldsRefused,
    Condition(Condition),
    StuckCalls(Option<Duration>),
    Xid { code: u32, every: Option<Duration> },
    CounterReset,
    GpmDenied,
    WindowScaled,
    CudaError(u32),
    NoCudaLibrary,
    Mig(Vec<Slice>),
    Start(StartFailure),
    OnPorts { ports: Vec<usize>, defect: PortDefect },
}

impl Fault {
    pub fn covers(&self, gpu: usize) -> bool {
        self.gpus.is_empty() || self.gpus.contains(&gpu)
    }

    /// A fault that names one GPU covers every pair that the GPU is in. A fault that names several
    /// covers only the pairs among them.
    pub(super) fn covers_pair(&self, one: usize, other: usize) -> bool {
        match self.gpus[..] {
            [gpu] => gpu == one || gpu == other,
            _ => self.covers(one) && self.covers(other),
        }
    }
}
