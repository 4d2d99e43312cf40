//! What NVML says about a GPU's identity, state, memory and links.

use super::support::supported;
use crate::driver::nvml::{
    Label, NvmlError, NvmlResult, Quantity, RawFabric, RawMemory, RawMigDevice, RawProcess,
    RawProcessSample,
};
use crate::sample::{Closeness, GpuId, PeerAccess, ProcessKind};
use crate::sim::plan::{Condition, Defect, End, FarEndNames, Fault, Pcie};
use crate::sim::world::{MemoryUser, OWN_HOST_PID, World};
use crate::units::{Bytes, Moment, narrow, whole};

const MIG_SLOTS: u32 = 7;
const VBIOS_VERSION: &str = "96.00.74.00.0D";
const FALLEN_OFF_THE_BUS: u32 = 79;

/// NVML writes a longer domain than sysfs does, and in capitals.
fn nvml_spelling(bus_id: &str) -> String {
    format!("0000{}", bus_id.to_uppercase())
}

/// Returns the Xid that a fault raises, if it raises one.
fn xid_of(fault: &Fault) -> Option<u32> {
    match fault.defect {
        Defect::Xid { code, .. } => Some(code),
        Defect::LostGpu { code: 15 } => Some(FALLEN_OFF_THE_BUS),
        _ => None,
    }
}

/// Counts how often a fault has struck by `now`.
fn occurrences(fault: &Fault, now: Moment) -> u64 {
    let repeats = match fault.defect {
        Defect::Xid { every: Some(every), .. } => fault.period.repeats(every, now),
        _ => 0,
    };
    u64::from(now >= fault.period.after) + repeats
}

fn topology_level(closeness: Closeness) -> u32 {
    match closeness {
        Closeness::Switch => 10,
        Closeness::Switches => 20,
        Closeness::HostBridge => 30,
        Closeness::Node => 40,
        Closeness::System => 50,
    }
}

fn peer_status(access: PeerAccess) -> u32 {
    match access {
        PeerAccess::Allowed => 0,
        PeerAccess::Chipset => 1,
        PeerAccess::Gpu => 2,
        PeerAccess::Topology => 3,
        PeerAccess::Disabled => 4,
        PeerAccess::Refused => 5,
    }
}

impl World {
    pub(super) fn quantity(&self, gpu: usize, which: Quantity) -> NvmlResult<u32> {
        let (plan, card) = (&self.plan, &self.plan.card);
        let mig = !plan.slices(gpu).is_empty();
        Ok(match which {
            Quantity::MinorNumber => supported(!plan.host.wsl).map(|()| narrow(gpu))?,
            Quantity::ComputeMajor => card.compute_major,
            Quantity::PciDeviceId => card.device_id,
            Quantity::ComputeMode => self.compute_mode(gpu),
            Quantity::VirtualizationMode => plan.host.virtual_machine.into(),
            Quantity::SmMegahertz => self.sm_megahertz(gpu),
            Quantity::MaxSmMegahertz => card.max_sm_megahertz,
            Quantity::ClockEventReasons => self.clock_event_reasons(gpu),
            Quantity::PowerLimitMilliwatts => self.power_limit_watts(gpu) * 1000,
            Quantity::DefaultPowerLimitMilliwatts => card.watts * 1000,
            Quantity::LinkGeneration => self.current_link(gpu).generation,
            Quantity::LinkWidth => self.current_link(gpu).width,
            Quantity::MaxLinkGeneration => plan.best_link().generation,
            // Unlike the generation, this takes no account of the slot.
            Quantity::MaxLinkWidth => card.pcie.width,
            Quantity::PcieRxWindow | Quantity::PcieTxWindow => {
                return Err(NvmlError::NOT_SUPPORTED);
            }
            Quantity::MemoryBusBits => self.since_branch(510).map(|()| card.bus_bits)?,
            Quantity::MaxMemoryMegahertz => card.memory_megahertz,
            Quantity::UtilizationPercent => supported(!mig).map(|()| self.utilization(gpu))?,
            Quantity::PowerMilliwatts => whole(1000.0 * self.work_meters[gpu].watts()),
            Quantity::TemperatureCelsius => self.temperature_celsius(gpu),
            Quantity::PerformanceState if self.is_saving_power(gpu) => 8,
            // GeForce cards run CUDA in P2.
            Quantity::PerformanceState => 2 * u32::from(card.geforce),
            Quantity::MigEnabled => supported(card.mig).map(|()| mig.into())?,
            Quantity::MaxMigDevices => MIG_SLOTS * u32::from(card.mig),
            Quantity::GpmSupported => self.since_branch(520).map(|()| plan.has_gpm().into())?,
            Quantity::LinkIsActive(link) => (self.link_state(gpu, link)? == 1).into(),
            Quantity::LinkVersion(link) => self.far_end(gpu, link).map(|_| card.link_version)?,
            Quantity::LinkRemoteType(link) => self.remote_type(gpu, link)?,
            Quantity::CommonAncestor(other) => {
                topology_level(plan.closeness(gpu, self.reachable(other)?))
            }
            Quantity::PeerStatus(other) => {
                peer_status(plan.peer_access(gpu, self.reachable(other)?, self.now))
            }
        })
    }

    fn temperature_celsius(&self, gpu: usize) -> u32 {
        if self.is_in(gpu, Condition::Hot) {
            return 92;
        }
        whole(31.0 + (gpu % 5) as f64 + 42.0 * self.effort(gpu))
    }

    /// Gives 0 for a GPU, 2 for a switch and 255 for an unknown device.
    fn remote_type(&self, gpu: usize, link: u32) -> NvmlResult<u32> {
        self.since_branch(495)?;
        Ok(match self.far_end(gpu, link)? {
            End::Gpu { .. } => 0,
            _ if self.plan.nvlink.far_ends == FarEndNames::Unnamed => 255,
            _ => 2,
        })
    }

    pub(super) fn link_index(&self, gpu: usize, link: u32) -> NvmlResult<usize> {
        let count = self.plan.nvlink.ends[gpu].len();
        supported(count > 0)?;
        Some(link as usize).filter(|link| *link < count).ok_or(NvmlError::INVALID_ARGUMENT)
    }

    /// Gives 0 for inactive, 1 for active and 2 for asleep.
    pub(super) fn link_state(&self, gpu: usize, link: u32) -> NvmlResult<u64> {
        let link = self.link_index(gpu, link)?;
        let up = self.plan.link_is_up(gpu, link, self.now);
        Ok(u64::from(up) + u64::from(up && self.link_is_asleep(gpu, link)))
    }

    /// The far end is known only while the link is up.
    pub(super) fn far_end(&self, gpu: usize, link: u32) -> NvmlResult<End> {
        supported(self.link_state(gpu, link)? != 0)?;
        Ok(self.plan.nvlink.ends[gpu][link as usize])
    }

    pub(super) fn label(&self, gpu: usize, which: Label) -> NvmlResult<String> {
        let plan = &self.plan;
        Ok(match which {
            Label::Name => plan.card.name.to_string(),
            Label::Uuid => plan.uuid(gpu),
            Label::Serial => supported(!plan.card.geforce).map(|()| plan.serial(gpu))?,
            Label::VbiosVersion => VBIOS_VERSION.to_owned(),
            Label::BusId => nvml_spelling(&plan.bus_id(gpu)),
            Label::LinkRemoteBusId(link) => {
                match (self.far_end(gpu, link)?, plan.nvlink.far_ends) {
                    (End::Gpu { gpu, .. }, _) => nvml_spelling(&plan.bus_id(gpu)),
                    (End::Switch(switch), FarEndNames::Named) => {
                        nvml_spelling(&Pcie::nvswitch_address(switch))
                    }
                    (_, FarEndNames::AllF) => "FFFFFFFF:FF:FF.0".to_owned(),
                    _ => return Err(NvmlError::NOT_SUPPORTED),
                }
            }
        })
    }

    pub(super) fn memory_info(&self, gpu: usize) -> NvmlResult<RawMemory> {
        let card = &self.plan.card;
        supported(!card.unified)?;
        if !self.plan.slices(gpu).is_empty() {
            return Err(NvmlError::NO_PERMISSION);
        }
        // A quota shim rewrites the total, and leaves the reserve as the card has it.
        let total = self.plan.host.memory_quota.unwrap_or(card.memory);
        Ok(self.in_memory_format(total, self.used_memory(gpu).min(total), card.reserved))
    }

    fn in_memory_format(&self, total: Bytes, used: Bytes, reserved: Bytes) -> RawMemory {
        match self.since_branch(510) {
            Ok(()) => RawMemory { total: total.0, used: used.0, reserved: Some(reserved.0) },
            Err(_) => RawMemory { total: total.0, used: (used + reserved).0, reserved: None },
        }
    }

    pub(super) fn bar1(&self, gpu: usize) -> NvmlResult<RawMemory> {
        supported(!self.plan.card.unified)?;
        let users = self.holders(gpu).len() + usize::from(self.objects.context_on(gpu).is_some());
        let (total, used) = (self.plan.card.bar1, Bytes::mib(1 + 3 * users as u64));
        Ok(RawMemory { total: total.0, used: used.min(total).0, reserved: None })
    }

    pub(super) fn mig_device(&self, gpu: usize, slot: u32) -> NvmlResult<RawMigDevice> {
        supported(!self.plan.slices(gpu).is_empty())?;
        let absent =
            if slot < MIG_SLOTS { NvmlError::NOT_FOUND } else { NvmlError::INVALID_ARGUMENT };
        let slice = self.plan.slices(gpu).get(slot as usize).ok_or(absent)?;
        let used = if slot == 0 { self.used_memory(gpu) } else { Bytes::ZERO };
        let name = format!("{} MIG {}", self.plan.card.name, slice.profile);
        let memory = self.in_memory_format(slice.memory, used, Bytes::ZERO);
        Ok(RawMigDevice { name, memory: Ok(memory) })
    }

    pub(super) fn processes(&self, gpu: usize, kind: ProcessKind) -> Vec<RawProcess> {
        let host = &self.plan.host;
        let mut listed = Vec::new();
        for MemoryUser { job, per_process } in self.holders(gpu) {
            if job.listed && job.kind == kind {
                listed.extend(self.jobs.pids(job).map(|pid| self.listed_process(pid, per_process)));
            }
        }
        if kind == ProcessKind::Compute && self.objects.context_on(gpu).is_some() {
            let pid = if host.pid_namespace { OWN_HOST_PID } else { self.jobs.own_pid };
            listed.push(self.listed_process(pid, self.memory.held[gpu]));
        }
        listed
    }

    /// Jobs that state their utilisation have that, and the other busy processes share what is left.
    pub(super) fn process_samples(
        &self,
        gpu: usize,
        since: u64,
    ) -> NvmlResult<Vec<RawProcessSample>> {
        let total = self.quantity(gpu, Quantity::UtilizationPercent)?;
        let time = self.now.0 / 1000;
        let listed = [ProcessKind::Compute, ProcessKind::Mps].map(|kind| self.processes(gpu, kind));
        let mut samples: Vec<RawProcessSample> = (listed.iter().flatten())
            .map(|process| RawProcessSample {
                pid: process.pid,
                time,
                percent: self.stated_percent(process.pid),
            })
            .collect();
        let left = total.saturating_sub(samples.iter().map(|sample| sample.percent).sum());
        let unstated: u32 = narrow(samples.iter().filter(|sample| sample.percent == 0).count());
        for sample in samples.iter_mut().filter(|sample| sample.percent == 0) {
            sample.percent = left / unstated;
        }
        samples.retain(|sample| sample.percent > 0 && sample.time > since);
        if samples.is_empty() { Err(NvmlError::NOT_FOUND) } else { Ok(samples) }
    }

    fn stated_percent(&self, pid: u32) -> u32 {
        let job = self.jobs.find(pid, self.now);
        job.map_or(0, |job| job.utilization / narrow::<u32>(job.pids.len()))
    }

    /// WSL does not tell how much memory a process uses.
    fn listed_process(&self, pid: u32, used: Bytes) -> RawProcess {
        RawProcess { pid, used: if self.plan.host.wsl { u64::MAX } else { used.0 } }
    }

    pub(super) fn fabric(&self, gpu: usize) -> NvmlResult<RawFabric> {
        self.since_branch(525)?;
        supported(
            matches!(self.plan.card.compute_major, 9 | 10) && !self.plan.host.virtual_machine,
        )?;
        let broken = self.plan.defects(gpu, self.now).find_map(|defect| match defect {
            Defect::Fabric { state, status } => Some((*state, *status)),
            _ => None,
        });
        // State 0 says that the GPU is in no fabric.
        let (state, status) =
            broken.unwrap_or((if self.plan.nvlink.switches > 0 { 3 } else { 0 }, 0));
        let (mask, summary) = match (state, self.is_in(gpu, Condition::FabricUnhealthy)) {
            (3, false) => (0x1aa, 1),
            // The bandwidth is degraded and a route is unhealthy.
            (3, true) => (0x199, 2),
            _ => (0, 0),
        };
        Ok(RawFabric {
            state,
            status,
            health_mask: self.since_branch(550).map_or(0, |()| mask),
            health_summary: self.since_branch(580).map_or(0, |()| summary),
        })
    }

    pub(super) fn next_xid(&mut self, id: GpuId) -> NvmlResult<u64> {
        let (gpu, now) = (self.index_of(id)?, self.now);
        let seen = self.xids_seen.entry(gpu).or_insert_with(|| {
            // Whatever came before the first call is missed.
            let before = now.0.checked_sub(1).map(Moment);
            let faults = self.plan.faults_of(gpu);
            faults.map(|fault| before.map_or(0, |before| occurrences(fault, before))).collect()
        });
        for (fault, seen) in self.plan.faults_of(gpu).zip(seen) {
            if let Some(code) = xid_of(fault).filter(|_| *seen < occurrences(fault, now)) {
                *seen += 1;
                return Ok(code.into());
            }
        }
        self.reachable(id).and(Err(NvmlError::TIMEOUT))
    }
}
