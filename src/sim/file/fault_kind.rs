//! The kinds of `[[fault]]` entry, and the keys that each takes.

use crate::sample::{Keyword, keywords};

keywords! {
    pub enum FaultKind {
        SlowLink = "slow-link",
        NarrowPort = "narrow-port",
        PcieReplays = "pcie-replays",
        AcsRedirect = "acs-redirect",
        SlowPeer = "slow-peer",
        LostData = "lost-data",
        PeerHang = "peer-hang",
        PeerMapFails = "peer-map-fails",
        LinksDown = "links-down",
        LinkErrors = "link-errors",
        FabricStuck = "fabric-stuck",
        FabricFailed = "fabric-failed",
        OrphanMemory = "orphan-memory",
        LostGpu = "lost-gpu",
        UnlistedGpu = "unlisted-gpu",
        FieldsRefused = "fields-refused",
        PowerCap = "power-cap",
        Hot = "hot",
        PowerBrake = "power-brake",
        PowerLimit = "power-limit",
        LockedClock = "locked-clock",
        CorrectableEcc = "correctable-ecc",
        UncorrectableEcc = "uncorrectable-ecc",
        RemappingPending = "remapping-pending",
        RemappingFailed = "remapping-failed",
        RecoveryAction = "recovery-action",
        FabricUnhealthy = "fabric-unhealthy",
        ComputeMode = "compute-mode",
        StuckCalls = "stuck-calls",
        Xid = "xid",
        CounterReset = "counter-reset",
        GpmDenied = "gpm-denied",
        WindowScaled = "window-scaled",
        CudaError = "cuda-error",
        Mig = "mig",
        NoCudaLibrary = "no-cuda-library",
        NoDevice = "no-device",
        NoLibrary = "no-library",
        NotLoaded = "not-loaded",
        VersionMismatch = "version-mismatch",
        NoPermission = "no-permission",
        ContainerBlocked = "container-blocked",
        PortDown = "port-down",
        PortNoManager = "port-no-manager",
        PortGone = "port-gone",
        PortFlaps = "port-flaps",
        PortSlow = "port-slow",
        PortNarrow = "port-narrow",
        PortErrors = "port-errors",
        PortSlowReads = "port-slow-reads",
    }
}

impl FaultKind {
    /// Lists the keys that this kind of fault takes besides `kind`.
    pub fn keys(self) -> Vec<&'static str> {
        let own_keys: &[&str] = match self {
            Self::Mig => return vec!["gpus", "slices"],
            Self::VersionMismatch => return vec!["version"],
            Self::UnlistedGpu => return vec!["owner"],
            Self::NoCudaLibrary
            | Self::NoDevice
            | Self::NoLibrary
            | Self::NotLoaded
            | Self::NoPermission
            | Self::ContainerBlocked => return Vec::new(),
            Self::SlowLink | Self::NarrowPort | Self::PortNarrow => &["link"],
            Self::PcieReplays | Self::PortFlaps | Self::CorrectableEcc | Self::UncorrectableEcc => {
                &["every"]
            }
            Self::PowerLimit => &["watts"],
            Self::LockedClock => &["megahertz"],
            Self::SlowPeer => &["rate"],
            Self::PeerMapFails
            | Self::FabricFailed
            | Self::CudaError
            | Self::LostGpu
            | Self::RecoveryAction
            | Self::ComputeMode => &["code"],
            Self::LinksDown => &["links"],
            Self::LinkErrors => &["links", "counter", "every"],
            Self::OrphanMemory => &["memory"],
            Self::StuckCalls | Self::PortSlowReads => &["delay"],
            Self::Xid => &["code", "every"],
            Self::PortSlow => &["gigabits"],
            Self::PortErrors => &["error", "every"],
            _ => &[],
        };
        let devices = if self.word().starts_with("port-") { "ports" } else { "gpus" };
        [own_keys, &[devices, "after", "until"]].concat()
    }
}
