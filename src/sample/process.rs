//! The processes that use a GPU.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::keyword::keywords;
use super::reading::Reading;
use super::text::Text;
use crate::units::Bytes;

keywords! {
    pub enum ProcessKind { Compute = "compute", Mps = "mps", Graphics = "graphics" }
}

/// What procfs says about a process, which does not change while it lives.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub user: Option<Text>,
    pub command: Option<Text>,
    /// A container or a Slurm job, where the cgroup tells.
    pub job: Option<Text>,
    /// Clock ticks from boot to its start, which tell it from a later process with its PID.
    pub start_ticks: u64,
    /// This is false when the driver's PID may come from another PID namespace.
    pub certain: bool,
}

/// A process of this machine, as opposed to a bare PID from the driver.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LocalProcess {
    pub pid: u32,
    pub identity: Arc<Identity>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub kind: ProcessKind,
    pub used: Reading<Bytes>,
    pub identity: Option<Arc<Identity>>,
    pub resident: Option<Bytes>,
    /// The driver is asked for this only while the process shares a busy GPU.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub utilization_percent: Option<Reading<u32>>,
    /// One busy core is 100.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_percent: Option<u32>,
    /// Procfs has not been read for it yet, so its lack of an identity says nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_lookup: bool,
}

impl Process {
    pub fn command(&self) -> Option<&str> {
        self.identity.as_ref()?.command.as_deref()
    }
}
