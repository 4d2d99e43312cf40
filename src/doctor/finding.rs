//! What the doctor reports.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use crate::model::Port;
use crate::sample::{GpuId, PortName, TroubleKind, keywords};
use crate::units::Moment;

keywords! {
    pub enum Severity { Note = "note", Warning = "warning", Fault = "fault" }
}

keywords! {
    /// Whether the cause itself was observed, or only its usual effects.
    pub enum Cause { Seen = "seen", Suspected = "suspected" }
}

keywords! {
    /// These words are stable, and each has an entry in `docs/findings.md`.
    pub enum FindingId {
        NoDevice = "no-device",
        NoLibrary = "no-library",
        DriverNotLoaded = "driver-not-loaded",
        DriverMismatch = "driver-mismatch",
        NoPermission = "no-permission",
        ContainerAccess = "container-access",
        DriverNotAnswering = "driver-not-answering",
        DriverError = "driver-error",
        DriverSlow = "driver-slow",
        GpuLost = "gpu-lost",
        GpuNotAnswering = "gpu-not-answering",
        GpuNotInDriver = "gpu-not-in-driver",
        GpuDenied = "gpu-denied",
        Xid = "xid",
        RecoveryNeeded = "recovery-needed",
        EccErrors = "ecc-errors",
        RowRemapping = "row-remapping",
        SlowedByHeat = "slowed-by-heat",
        SlowedByPowerBrake = "slowed-by-power-brake",
        SlowedByHardware = "slowed-by-hardware",
        PowerLimitDiffers = "power-limit-differs",
        PowerLimitLowered = "power-limit-lowered",
        ClockDiffers = "clock-differs",
        FabricNotReady = "fabric-not-ready",
        FabricUnhealthy = "fabric-unhealthy",
        PcieLinkSlow = "pcie-link-slow",
        PcieLinkDiffers = "pcie-link-differs",
        PcieNarrowHop = "pcie-narrow-hop",
        PcieErrors = "pcie-errors",
        NvlinkDown = "nvlink-down",
        NvlinkPartial = "nvlink-partial",
        NvlinkErrors = "nvlink-errors",
        NvlinkUnused = "nvlink-unused",
        OrphanedMemory = "orphaned-memory",
        MemoryGrowth = "memory-growth",
        JobBound = "job-bound",
        JobLooksHung = "job-looks-hung",
        Mig = "mig",
        ComputeMode = "compute-mode",
        ConfidentialMode = "confidential-mode",
        KeptAwake = "kept-awake",
        PeerAccessRefused = "peer-access-refused",
        DataLoss = "data-loss",
        CopyHangs = "copy-hangs",
        CopyFails = "copy-fails",
        PeerAccessFails = "peer-access-fails",
        PeerCopyCrawls = "peer-copy-crawls",
        AcsRedirect = "acs-redirect",
        PeerCopySlow = "peer-copy-slow",
        HostCopySlow = "host-copy-slow",
        BelowSiblings = "below-siblings",
        NumaPenalty = "numa-penalty",
        SharedUplink = "shared-uplink",
        PeerLimit = "peer-limit",
        SmallCopies = "small-copies",
        CudaOrder = "cuda-order",
        VmHostSpeed = "vm-host-speed",
        PortDown = "port-down",
        PortFlapping = "port-flapping",
        PortSlow = "port-slow",
        PortErrors = "port-errors",
        PortPcieSlow = "port-pcie-slow",
        PortUncounted = "port-uncounted",
        PortsUneven = "ports-uneven",
        TcpFallback = "tcp-fallback",
        ExpectedGpus = "expected-gpus",
        ExpectedPcie = "expected-pcie",
        ExpectedNvlinks = "expected-nvlinks",
        ExpectedNics = "expected-nics",
        HostUnchecked = "host-unchecked",
        FewerGpus = "fewer-gpus",
        FewerNvlinks = "fewer-nvlinks",
        FewerPorts = "fewer-ports",
        SlowerPcie = "slower-pcie",
        SlowerPort = "slower-port",
        SlowerCopy = "slower-copy",
        LowerClock = "lower-clock",
        OtherDriver = "other-driver",
        OtherGpuModel = "other-gpu-model",
        OtherVerdict = "other-verdict",
        BelowBaseline = "below-baseline",
    }
}

impl From<TroubleKind> for FindingId {
    fn from(kind: TroubleKind) -> Self {
        match kind {
            TroubleKind::NoDevice => Self::NoDevice,
            TroubleKind::NoLibrary => Self::NoLibrary,
            TroubleKind::NotLoaded => Self::DriverNotLoaded,
            TroubleKind::VersionMismatch => Self::DriverMismatch,
            TroubleKind::NoPermission => Self::NoPermission,
            TroubleKind::ContainerAccess => Self::ContainerAccess,
            TroubleKind::NotAnswering => Self::DriverNotAnswering,
            TroubleKind::Other => Self::DriverError,
        }
    }
}

/// The first and the last frame in which a finding stood.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seen {
    pub first: Moment,
    pub last: Moment,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub id: FindingId,
    pub severity: Severity,
    pub gpus: Vec<GpuId>,
    pub ports: Vec<PortName>,
    /// This is one plain sentence.
    pub summary: String,
    /// This gives the figures.
    pub evidence: String,
    pub next_step: String,
    pub cause: Cause,
    pub seen: Seen,
    pub ongoing: bool,
    /// It tells apart findings that have one id and the same GPUs, as an Xid's code does.
    pub(super) subject: u64,
    /// Whether it is still reported after it has ended.
    pub(super) is_remembered: bool,
}

impl Finding {
    pub fn subject(&self) -> u64 {
        self.subject
    }

    pub fn new(
        id: FindingId,
        severity: Severity,
        gpus: impl Into<Vec<GpuId>>,
        summary: impl Into<String>,
    ) -> Self {
        Self {
            id,
            severity,
            gpus: gpus.into(),
            ports: Vec::new(),
            summary: summary.into(),
            evidence: String::new(),
            next_step: String::new(),
            cause: Cause::Seen,
            seen: Seen::default(),
            ongoing: true,
            subject: 0,
            is_remembered: false,
        }
    }

    #[must_use]
    pub fn evidence(self, evidence: impl Into<String>) -> Self {
        Self { evidence: evidence.into(), ..self }
    }

    #[must_use]
    pub fn next(self, next_step: impl Into<String>) -> Self {
        Self { next_step: next_step.into(), ..self }
    }

    pub(super) fn on_ports(self, ports: &[&Port]) -> Self {
        Self { ports: ports.iter().map(|port| port.info.name.clone()).collect(), ..self }
    }

    pub(super) fn suspected(self) -> Self {
        Self { cause: Cause::Suspected, ..self }
    }

    pub(super) fn about(self, subject: u64) -> Self {
        Self { subject, ..self }
    }

    /// Marks something that the hardware did, which matters even once it is over. A guess that later
    /// evidence withdraws is not marked, and a note is never remembered.
    pub(super) fn remembered(self) -> Self {
        Self { is_remembered: self.severity > Severity::Note, ..self }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct NotChecked {
    pub check: &'static str,
    pub reason: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// The gravest come first.
    pub findings: Vec<Finding>,
    pub checked: Vec<&'static str>,
    pub not_checked: Vec<NotChecked>,
    /// The findings that `--ignore` has set aside.
    pub ignored: Vec<Finding>,
}

impl Report {
    /// Findings that have ended count too.
    pub fn worst(&self) -> Option<Severity> {
        self.findings.iter().map(|finding| finding.severity).max()
    }

    /// The gravest warning or fault, which may have ended.
    pub fn first_alarm(&self) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.severity > Severity::Note)
    }

    pub fn worst_now_for(&self, gpu: GpuId) -> Option<Severity> {
        self.findings
            .iter()
            .filter(|finding| finding.ongoing && finding.gpus.contains(&gpu))
            .map(|finding| finding.severity)
            .max()
    }

    pub fn worst_now_for_port(&self, port: &PortName) -> Option<Severity> {
        let about_it =
            self.findings.iter().filter(|finding| finding.ongoing && finding.ports.contains(port));
        about_it.map(|finding| finding.severity).max()
    }

    pub(super) fn append(&mut self, more: Self) {
        self.findings.extend(more.findings);
        self.checked.extend(more.checked);
        self.not_checked.extend(more.not_checked);
    }

    /// Lost data comes before every other fault, since nothing that ran here can be trusted.
    pub(super) fn sort_findings(&mut self) {
        self.findings.sort_by_key(|finding| {
            (finding.id != FindingId::DataLoss, Reverse(finding.severity), !finding.ongoing)
        });
    }
}
