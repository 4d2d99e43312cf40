//! What is known about the host that the GPUs are in.

use serde::{Deserialize, Serialize};

use super::ids::{BusId, NodeId};
use super::text::Text;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct HostInfo {
    pub name: Text,
    pub driver_version: Option<Text>,
    pub virtual_machine: bool,
    pub container: bool,
    pub iommu: bool,
    /// This is false in a PID namespace, where the driver's PIDs may mean other processes.
    pub sees_all_processes: bool,
    /// This is false where procfs hides other users' processes, so that one missing from it may
    /// still be alive.
    #[serde(default)]
    pub sees_other_users: bool,
    pub nodes: Vec<NumaNode>,
    #[serde(default)]
    pub laptop: bool,
    /// Whether confidential computing is on, where the driver says.
    #[serde(default)]
    pub confidential: Option<bool>,
    /// The GPUs that are on the bus but not in the driver, or `None` if they were not looked for.
    #[serde(default)]
    pub unlisted_gpus: Option<Vec<UnlistedGpu>>,
    /// How many GPUs the driver lists that `--gpus` leaves out.
    #[serde(default)]
    pub unwatched_gpus: usize,
    /// How many GPUs are in MIG mode but not watched. The links to them read as down.
    #[serde(default)]
    pub unwatched_mig_gpus: usize,
}

impl HostInfo {
    /// The first part of the driver's version: 580 for `580.95.05`.
    pub fn driver_branch(&self) -> Option<u32> {
        self.driver_version.as_ref()?.split('.').next()?.parse().ok()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnlistedGpu {
    pub bus_id: BusId,
    pub device_id: Option<u32>,
    /// Whether NVIDIA's kernel driver is bound to it all the same.
    pub has_driver: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NumaNode {
    pub id: NodeId,
    /// The CPUs as sysfs lists them: `0-31,64-95`. It is empty for a node that has only memory.
    pub cpus: Text,
    pub has_memory: bool,
}
