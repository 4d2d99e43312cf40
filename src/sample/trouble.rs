//! Why the driver could not be used.

use serde::{Deserialize, Serialize};

use super::ids::BusId;
use super::pcie::PcieLink;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TroubleKind {
    NoDevice,
    NoLibrary,
    NotLoaded,
    VersionMismatch,
    NoPermission,
    ContainerAccess,
    NotAnswering,
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceOnBus {
    pub bus_id: BusId,
    pub link: Option<PcieLink>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{cause}\n{remedy}")]
pub struct DriverTrouble {
    pub kind: TroubleKind,
    pub cause: String,
    pub remedy: String,
    /// The NVIDIA GPUs that sysfs shows all the same.
    pub devices: Vec<DeviceOnBus>,
}
