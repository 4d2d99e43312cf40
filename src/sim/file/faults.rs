//! Reads the `[[fault]]` entries.

use std::time::Duration;

use toml::Spanned;

use super::fault_kind::FaultKind;
use super::key::{OptionalKey, distinct_indices, link_with_lanes, period};
use super::mistake::{Checked, FaultRequirement, Mistake, MistakeAtOffset};
use super::ports;
use super::schema::{FaultKeys, KeyTable};
use super::values::driver_branch;
use crate::driver::cuda::CudaError;
use crate::driver::nvml::NvmlError;
use crate::sample::{PcieLink, PortError};
use crate::sim::plan::{
    Condition, Defect, DeviceOwner, Fault, LinkError, Plan, PortDefect, Slice, StartFailure,
};
use crate::units::{Bytes, Rate};

const MOST_FAULTS: usize = 256;
/// A profile's name rounds its memory up, so each "gb" in it stands for only this much.
const MEMORY_PER_PROFILE_GB: Bytes = Bytes::mib(1004);

// These are NVML's numbers.
const FABRIC_IN_PROGRESS: u32 = 2;
const FABRIC_COMPLETED: u32 = 3;
const UNKNOWN_ERROR: u32 = 999;
const RECOVERY_BY_GPU_RESET: u32 = 1;
const EXCLUSIVE_PROCESS_MODE: u32 = 3;

pub fn all(entries: &[Spanned<FaultKeys>], plan: &Plan) -> Checked<Vec<Fault>> {
    if let Some(extra) = entries.get(MOST_FAULTS) {
        return Err(Mistake::TooManyFaults { most: MOST_FAULTS }.at(extra));
    }
    entries.iter().map(|entry| fault(entry, plan)).collect()
}

fn fault(entry: &Spanned<FaultKeys>, plan: &Plan) -> Checked<Fault> {
    let keys = entry.get_ref();
    let kind = keys.kind.value().ok_or_else(|| Mistake::FaultWithoutKind.at(entry))?;
    let reader = FaultReader { kind, keys, plan };
    reader.check_keys_suit_kind()?;
    let gpus = reader.gpus()?;
    let period = period(&keys.after, &keys.until)?;
    keys.every
        .require(keys.every.parsed() != Some(Duration::ZERO), Mistake::RepeatsWithoutPause)?;
    Ok(Fault { gpus, period, defect: reader.defect()? })
}

/// Reads the keys of one entry, and checks them against the machine.
struct FaultReader<'a> {
    kind: FaultKind,
    keys: &'a FaultKeys,
    plan: &'a Plan,
}

impl FaultReader<'_> {
    fn check_keys_suit_kind(&self) -> Checked<()> {
        let allowed = self.kind.keys();
        let given = self.keys.given_keys();
        match given.iter().find(|key| key.name != "kind" && !allowed.contains(&key.name)) {
            Some(key) => {
                Err(Mistake::KeyOfAnotherFault { kind: self.kind, key: key.name }
                    .at_offset(key.offset))
            }
            None => Ok(()),
        }
    }

    /// In a plan, a fault with no GPUs applies to all of them.
    fn gpus(&self) -> Checked<Vec<usize>> {
        match distinct_indices(&self.keys.gpus, "GPU", self.plan.count)? {
            Some(gpus) if gpus.is_empty() => Err(self.keys.gpus.refuse(Mistake::FaultWithoutGpus)),
            gpus => Ok(gpus.unwrap_or_default()),
        }
    }

    fn defect(&self) -> Checked<Defect> {
        let keys = self.keys;
        Ok(match self.kind {
            FaultKind::SlowLink => Defect::SlowLink(self.pcie_link()?),
            FaultKind::NarrowPort => {
                self.require_pcie_switch()?;
                Defect::NarrowPort(self.pcie_link()?)
            }
            FaultKind::PcieReplays => Defect::PcieReplays { every: self.every()? },
            FaultKind::AcsRedirect => {
                self.require_pcie_switch()?;
                Defect::AcsRedirect
            }
            FaultKind::SlowPeer => Defect::SlowPeer(self.rate()?),
            FaultKind::LostData => Defect::LostData,
            FaultKind::PeerHang => Defect::PeerHang,
            FaultKind::PeerMapFails => Defect::PeerMapFails(self.code_or(CudaError::MAP_FAILED.0)?),
            FaultKind::LinksDown => Defect::LinksDown(self.nvlinks()?),
            FaultKind::LinkErrors => Defect::LinkErrors {
                links: self.nvlinks()?,
                counter: keys.counter.value_or(LinkError::Crc),
                every: self.every()?,
            },
            FaultKind::FabricStuck => {
                self.require_nvlink_switch()?;
                Defect::Fabric { state: FABRIC_IN_PROGRESS, status: 0 }
            }
            FaultKind::FabricFailed => {
                self.require_nvlink_switch()?;
                Defect::Fabric { state: FABRIC_COMPLETED, status: self.code_or(UNKNOWN_ERROR)? }
            }
            FaultKind::OrphanMemory => Defect::OrphanMemory(self.orphan_memory()?),
            FaultKind::LostGpu => Defect::LostGpu { code: self.code_or(NvmlError::GPU_IS_LOST.0)? },
            FaultKind::UnlistedGpu => Defect::UnlistedGpu(keys.owner.value_or(DeviceOwner::Nobody)),
            FaultKind::FieldsRefused => Defect::FieldsRefused,
            FaultKind::PowerCap => Defect::Condition(Condition::PowerCap),
            FaultKind::Hot => Defect::Condition(Condition::Hot),
            FaultKind::PowerBrake => Defect::Condition(Condition::PowerBrake),
            FaultKind::PowerLimit => {
                Defect::Condition(Condition::PowerLimit { watts: self.watts()? })
            }
            FaultKind::LockedClock => {
                Defect::Condition(Condition::LockedClock { megahertz: self.megahertz()? })
            }
            FaultKind::CorrectableEcc => {
                Defect::Condition(Condition::CorrectableEcc { every: self.every()? })
            }
            FaultKind::UncorrectableEcc => {
                Defect::Condition(Condition::UncorrectableEcc { every: self.every()? })
            }
            FaultKind::RemappingPending => Defect::Condition(Condition::RemappingPending),
            FaultKind::RemappingFailed => Defect::Condition(Condition::RemappingFailed),
            FaultKind::RecoveryAction => {
                let code = self.code_or(RECOVERY_BY_GPU_RESET)?;
                Defect::Condition(Condition::RecoveryAction { code })
            }
            FaultKind::FabricUnhealthy => {
                self.require_nvlink_switch()?;
                Defect::Condition(Condition::FabricUnhealthy)
            }
            FaultKind::ComputeMode => {
                let code = self.code_or(EXCLUSIVE_PROCESS_MODE)?;
                Defect::Condition(Condition::ComputeMode { code })
            }
            FaultKind::StuckCalls => Defect::StuckCalls(keys.delay.parsed()),
            FaultKind::Xid => {
                Defect::Xid { code: self.required_code()?, every: keys.every.parsed() }
            }
            FaultKind::CounterReset => Defect::CounterReset,
            FaultKind::GpmDenied => Defect::GpmDenied,
            FaultKind::WindowScaled => Defect::WindowScaled,
            FaultKind::CudaError => Defect::CudaError(self.code_or(CudaError::ILLEGAL_ADDRESS.0)?),
            FaultKind::Mig => Defect::Mig(self.mig_slices()?),
            FaultKind::NoCudaLibrary => Defect::NoCudaLibrary,
            FaultKind::NoDevice => Defect::Start(StartFailure::NoDevice),
            FaultKind::NoLibrary => Defect::Start(StartFailure::NoLibrary),
            FaultKind::NotLoaded => Defect::Start(StartFailure::NotLoaded),
            FaultKind::VersionMismatch => {
                Defect::Start(StartFailure::VersionMismatch(self.library_version()?))
            }
            FaultKind::NoPermission => Defect::Start(StartFailure::NoPermission),
            FaultKind::ContainerBlocked => Defect::Start(StartFailure::ContainerBlocked),
            FaultKind::PortDown => self.on_ports(PortDefect::Down)?,
            FaultKind::PortNoManager => self.on_ports(PortDefect::NoSubnetManager)?,
            FaultKind::PortGone => self.on_ports(PortDefect::Gone)?,
            FaultKind::PortFlaps => self.port_errors(PortError::LinkDowned)?,
            FaultKind::PortSlow => {
                self.on_ports(PortDefect::Slow { gigabits: self.gigabits()? })?
            }
            FaultKind::PortNarrow => self.on_ports(PortDefect::NarrowCard(self.pcie_link()?))?,
            FaultKind::PortErrors => self.port_errors(keys.error.value_or(PortError::Symbols))?,
            FaultKind::PortSlowReads => {
                self.on_ports(PortDefect::SlowReads(keys.delay.parsed()))?
            }
        })
    }

    fn on_ports(&self, defect: PortDefect) -> Checked<Defect> {
        let key = &self.keys.ports;
        let ports = ports::named(key.value(), self.plan).map_err(|mistake| {
            if key.is_some() { key.refuse(mistake) } else { self.keys.kind.refuse(mistake) }
        })?;
        Ok(Defect::OnPorts { ports, defect })
    }

    fn port_errors(&self, counter: PortError) -> Checked<Defect> {
        self.on_ports(PortDefect::Errors { counter, every: self.every()? })
    }

    fn gigabits(&self) -> Checked<u32> {
        let key = &self.keys.gigabits;
        let gigabits = key.value().ok_or_else(|| self.lacks(FaultRequirement::Gigabits))?;
        key.within("gigabits", 1..=ports::MOST_GIGABITS, gigabits)
    }

    fn lacks(&self, requirement: FaultRequirement) -> MistakeAtOffset {
        self.keys.kind.refuse(Mistake::FaultNeeds { kind: self.kind, requirement })
    }

    fn require(&self, is_met: bool, requirement: FaultRequirement) -> Checked<()> {
        if is_met { Ok(()) } else { Err(self.lacks(requirement)) }
    }

    fn require_pcie_switch(&self) -> Checked<()> {
        self.require(self.plan.pcie.per_switch.is_some(), FaultRequirement::PcieSwitch)
    }

    fn require_nvlink_switch(&self) -> Checked<()> {
        self.require(self.plan.nvlink.switches > 0, FaultRequirement::NvlinkSwitch)
    }

    fn pcie_link(&self) -> Checked<PcieLink> {
        link_with_lanes(&self.keys.link)?.ok_or_else(|| self.lacks(FaultRequirement::Link))
    }

    /// Returns the links that the entry lists, or else all of them.
    fn nvlinks(&self) -> Checked<Vec<usize>> {
        let count = self.plan.nvlink.ends[0].len();
        self.require(count > 0, FaultRequirement::Nvlink)?;
        let listed = distinct_indices(&self.keys.links, "link", count)?;
        Ok(listed.unwrap_or_else(|| (0..count).collect()))
    }

    fn every(&self) -> Checked<Duration> {
        self.keys.every.parsed().ok_or_else(|| self.lacks(FaultRequirement::Every))
    }

    fn rate(&self) -> Checked<Rate> {
        self.keys.rate.parsed().ok_or_else(|| self.lacks(FaultRequirement::Rate))
    }

    fn code_or(&self, default: u32) -> Checked<u32> {
        self.keys.code.within("code", 1..=999, default)
    }

    fn required_code(&self) -> Checked<u32> {
        let code = self.keys.code.value().ok_or_else(|| self.lacks(FaultRequirement::Code))?;
        self.code_or(code)
    }

    fn watts(&self) -> Checked<u32> {
        let watts = self.keys.watts.value().ok_or_else(|| self.lacks(FaultRequirement::Watts))?;
        self.keys.watts.within("watts", 1..=5000, watts)
    }

    fn megahertz(&self) -> Checked<u32> {
        let key = &self.keys.megahertz;
        let megahertz = key.value().ok_or_else(|| self.lacks(FaultRequirement::Megahertz))?;
        key.within("megahertz", 1..=self.plan.card.max_sm_megahertz, megahertz)
    }

    fn orphan_memory(&self) -> Checked<Bytes> {
        let key = &self.keys.memory;
        let memory = key.parsed().ok_or_else(|| self.lacks(FaultRequirement::Memory))?;
        key.require(memory <= self.plan.card.memory, Mistake::TooMuchOrphanMemory)?;
        Ok(memory)
    }

    fn library_version(&self) -> Checked<String> {
        (self.keys.version.value())
            .filter(|version| driver_branch(version).is_some() && *version != self.plan.host.driver)
            .ok_or_else(|| self.lacks(FaultRequirement::Version))
    }

    fn mig_slices(&self) -> Checked<Vec<Slice>> {
        let key = &self.keys.slices;
        self.require(self.plan.card.mig, FaultRequirement::MigSupport)?;
        let profiles = key.value().ok_or_else(|| self.lacks(FaultRequirement::Slices))?;
        let slices = (profiles.iter())
            .map(|profile| mig_slice(profile).map_err(|mistake| key.refuse(mistake)))
            .collect::<Checked<Vec<Slice>>>()?;
        key.require((1..=7).contains(&slices.len()), Mistake::ImpossibleSliceCount)?;
        let memory: Bytes = slices.iter().map(|slice| slice.memory).sum();
        key.require(memory <= self.plan.card.memory, Mistake::SlicesTooLarge)?;
        Ok(slices)
    }
}

/// Reads a profile such as `3g.40gb`.
fn mig_slice(profile: &str) -> Result<Slice, Mistake> {
    let profile = profile.to_lowercase();
    let size = profile.split_once("g.").and_then(|(_, size)| size.strip_suffix("gb"));
    match size.and_then(|size| size.parse::<u64>().ok()) {
        Some(gb @ 1..) => Ok(Slice { profile, memory: MEMORY_PER_PROFILE_GB * gb }),
        _ => Err(Mistake::MalformedMigProfile(profile)),
    }
}
