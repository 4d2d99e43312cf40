//! Why the driver could not be used.

use super::{BusId, PcieLink, keywords};

keywords! {
    /// Each word is also the id of the doctor's finding.
    pub enum TroubleKind {
        NoDevice = "no-device",
        NoLibrary = "no-library",
        NotLoaded = "driver-not-loaded",
        VersionMismatch = "driver-mismatch",
        NoPermission = "no-permission",
        ContainerAccess = "container-access",
        NotAnswering = "driver-not-answering",
        Other = "driver-error",
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{cause}\n{remedy}")]
pub struct DriverTrouble {
    pub kind: TroubleKind,
    pub cause: String,
    pub remedy: String,
    /// The NVIDIA GPUs that sysfs shows all the same.
    pub devices: Vec<(BusId, Option<PcieLink>)>,
}
