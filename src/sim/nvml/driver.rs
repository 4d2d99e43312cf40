//! Names each NVML call, and applies the faults that spoil any of them.

use std::sync::Arc;
use std::time::Duration;

use super::concurrency::Concurrency;
use super::support::supported;
use super::{counters, gpm};
use crate::driver::Nvml;
use crate::driver::nvml::{
    FieldQuery, GpmSample, Label, NvmlError, NvmlResult, Quantity, RawFabric, RawMemory,
    RawMigDevice, RawProcess, RawProcessSample,
};
use crate::sample::{GpuId, ProcessKind};
use crate::sim::calls::Answer;
use crate::sim::plan::{Defect, StartFailure};
use crate::sim::shared::SharedMachine;
use crate::sim::world::{Meter, World};
use crate::units::{Moment, narrow, whole};

pub struct SimNvml {
    machine: Arc<SharedMachine>,
    concurrency: Arc<Concurrency>,
}

/// An edge is the reading of the PCIe counter at one end of a window.
struct WindowEdge {
    at: Moment,
    bytes: f64,
    /// The driver's answer counts this many bytes a second as one.
    unit: f64,
}

impl SimNvml {
    pub fn new(machine: Arc<SharedMachine>, concurrency: Arc<Concurrency>) -> Self {
        Self { machine, concurrency }
    }

    fn call<T: Answer>(
        &self,
        name: &'static str,
        gpu: Option<GpuId>,
        body: impl FnOnce() -> NvmlResult<T>,
    ) -> NvmlResult<T> {
        let _in_flight = self.concurrency.enter(name);
        self.machine.call(name, NvmlError, || {
            if let Some(failure) = self.machine.plan.start_failure() {
                return Err(start_error(failure));
            }
            self.stall(gpu);
            self.hold_lock(self.machine.plan.host.call_time);
            body()
        })
    }

    /// Spends `time` inside the lock that the driver has for all GPUs.
    fn hold_lock(&self, time: Duration) {
        if !time.is_zero() {
            self.machine
                .sleep_until(self.concurrency.queue_for_lock(self.machine.clock.now(), time));
        }
    }

    fn stall(&self, gpu: Option<GpuId>) {
        let now = self.machine.clock.now();
        let end = self.machine.plan.faults_now(now).find_map(|fault| {
            let applies = gpu.map_or(fault.gpus.is_empty(), |gpu| fault.covers(gpu.0 as usize));
            match fault.defect {
                Defect::StuckCalls(delay) if applies => {
                    Some(fault.period.until.min(now + delay.unwrap_or(Duration::MAX)))
                }
                _ => None,
            }
        });
        if let Some(end) = end {
            self.machine.sleep_until(end);
        }
    }

    fn call_on_gpu<T: Answer>(
        &self,
        name: &'static str,
        gpu: GpuId,
        body: impl FnOnce(&World, usize) -> NvmlResult<T>,
    ) -> NvmlResult<T> {
        self.call(name, Some(gpu), || {
            let world = self.machine.world();
            body(&world, world.reachable(gpu)?)
        })
    }

    /// Watches the counter for 20 ms, and answers in units of 1000 bytes/s.
    fn window(&self, gpu: GpuId, meter: Meter) -> NvmlResult<u32> {
        let start = self.window_edge(gpu, meter)?;
        self.machine.clock.sleep(Duration::from_millis(20));
        let end = self.window_edge(gpu, meter)?;
        self.machine.clock.sleep(Duration::from_millis(1));
        Ok(whole((end.bytes - start.bytes) / end.at.since(start.at).as_secs_f64() / end.unit))
    }

    fn window_edge(&self, gpu: GpuId, meter: Meter) -> NvmlResult<WindowEdge> {
        let world = self.machine.world();
        let gpu = world.reachable(gpu)?;
        supported(!world.plan.card.unified)?;
        let scaled = world.plan.suffers(gpu, &Defect::WindowScaled, world.now);
        let bytes = counters::wire_bytes(&world.plan, meter, counters::READ_REQUESTS, |meter| {
            world.meters.total(gpu, meter, world.now)
        });
        Ok(WindowEdge { at: world.now, bytes, unit: if scaled { 1.0 } else { 1000.0 } })
    }
}

fn start_error(failure: &StartFailure) -> NvmlError {
    match failure {
        StartFailure::NoDevice | StartFailure::NoLibrary => NvmlError::LIBRARY_NOT_FOUND,
        StartFailure::NotLoaded => NvmlError::DRIVER_NOT_LOADED,
        StartFailure::VersionMismatch(_) => NvmlError::VERSION_MISMATCH,
        StartFailure::NoPermission => NvmlError::NO_PERMISSION,
        StartFailure::ContainerBlocked => NvmlError::UNKNOWN,
    }
}

fn function_of(quantity: Quantity) -> &'static str {
    match quantity {
        Quantity::MinorNumber => "nvmlDeviceGetMinorNumber",
        Quantity::ComputeMajor => "nvmlDeviceGetCudaComputeCapability",
        Quantity::PciDeviceId => "nvmlDeviceGetPciInfo",
        Quantity::ComputeMode => "nvmlDeviceGetComputeMode",
        Quantity::VirtualizationMode => "nvmlDeviceGetVirtualizationMode",
        Quantity::SmMegahertz => "nvmlDeviceGetClockInfo",
        Quantity::ClockEventReasons => "nvmlDeviceGetCurrentClocksEventReasons",
        Quantity::PowerLimitMilliwatts => "nvmlDeviceGetEnforcedPowerLimit",
        Quantity::DefaultPowerLimitMilliwatts => "nvmlDeviceGetPowerManagementDefaultLimit",
        Quantity::LinkGeneration => "nvmlDeviceGetCurrPcieLinkGeneration",
        Quantity::LinkWidth => "nvmlDeviceGetCurrPcieLinkWidth",
        Quantity::MaxLinkGeneration => "nvmlDeviceGetMaxPcieLinkGeneration",
        Quantity::MaxLinkWidth => "nvmlDeviceGetMaxPcieLinkWidth",
        Quantity::PcieRxWindow | Quantity::PcieTxWindow => "nvmlDeviceGetPcieThroughput",
        Quantity::MemoryBusBits => "nvmlDeviceGetMemoryBusWidth",
        Quantity::MaxMemoryMegahertz | Quantity::MaxSmMegahertz => "nvmlDeviceGetMaxClockInfo",
        Quantity::UtilizationPercent => "nvmlDeviceGetUtilizationRates",
        Quantity::PowerMilliwatts => "nvmlDeviceGetPowerUsage",
        Quantity::TemperatureCelsius => "nvmlDeviceGetTemperature",
        Quantity::PerformanceState => "nvmlDeviceGetPerformanceState",
        Quantity::MigEnabled => "nvmlDeviceGetMigMode",
        Quantity::MaxMigDevices => "nvmlDeviceGetMaxMigDeviceCount",
        Quantity::GpmSupported => "nvmlGpmQueryDeviceSupport",
        Quantity::LinkIsActive(_) => "nvmlDeviceGetNvLinkState",
        Quantity::LinkVersion(_) => "nvmlDeviceGetNvLinkVersion",
        Quantity::LinkRemoteType(_) => "nvmlDeviceGetNvLinkRemoteDeviceType",
        Quantity::CommonAncestor(_) => "nvmlDeviceGetTopologyCommonAncestor",
        Quantity::PeerStatus(_) => "nvmlDeviceGetP2PStatus",
    }
}

impl Nvml for SimNvml {
    fn init(&self) -> NvmlResult<()> {
        self.call("nvmlInit", None, || Ok(()))
    }

    fn driver_version(&self) -> NvmlResult<String> {
        self.call("nvmlSystemGetDriverVersion", None, || Ok(self.machine.plan.host.driver.clone()))
    }

    fn device_count(&self) -> NvmlResult<u32> {
        self.call("nvmlDeviceGetCount", None, || Ok(narrow(self.machine.plan.count)))
    }

    fn is_confidential(&self) -> NvmlResult<bool> {
        self.call("nvmlSystemGetConfComputeState", None, || {
            self.machine.world().since_branch(525).map(|()| self.machine.plan.host.confidential)
        })
    }

    fn quantity(&self, gpu: GpuId, which: Quantity) -> NvmlResult<u32> {
        let name = function_of(which);
        match which {
            Quantity::PcieRxWindow => {
                self.call(name, Some(gpu), || self.window(gpu, Meter::HostIn))
            }
            Quantity::PcieTxWindow => {
                self.call(name, Some(gpu), || self.window(gpu, Meter::HostOut))
            }
            _ => self.call_on_gpu(name, gpu, |world, gpu| world.quantity(gpu, which)),
        }
    }

    fn label(&self, gpu: GpuId, which: Label) -> NvmlResult<String> {
        let name = match which {
            Label::Name => "nvmlDeviceGetName",
            Label::Uuid => "nvmlDeviceGetUUID",
            Label::Serial => "nvmlDeviceGetSerial",
            Label::VbiosVersion => "nvmlDeviceGetVbiosVersion",
            Label::BusId => "nvmlDeviceGetPciInfo",
            Label::LinkRemoteBusId(_) => "nvmlDeviceGetNvLinkRemotePciInfo",
        };
        self.call_on_gpu(name, gpu, |world, gpu| world.label(gpu, which))
    }

    fn memory(&self, gpu: GpuId) -> NvmlResult<RawMemory> {
        self.call_on_gpu("nvmlDeviceGetMemoryInfo", gpu, World::memory_info)
    }

    fn bar1(&self, gpu: GpuId) -> NvmlResult<RawMemory> {
        self.call_on_gpu("nvmlDeviceGetBAR1MemoryInfo", gpu, World::bar1)
    }

    fn processes(&self, gpu: GpuId, kind: ProcessKind) -> NvmlResult<Vec<RawProcess>> {
        let name = match kind {
            ProcessKind::Compute => "nvmlDeviceGetComputeRunningProcesses",
            ProcessKind::Mps => "nvmlDeviceGetMPSComputeRunningProcesses",
            ProcessKind::Graphics => "nvmlDeviceGetGraphicsRunningProcesses",
        };
        self.call_on_gpu(name, gpu, |world, gpu| Ok(world.processes(gpu, kind)))
    }

    fn process_samples(&self, gpu: GpuId, since: u64) -> NvmlResult<Vec<RawProcessSample>> {
        self.call_on_gpu("nvmlDeviceGetProcessUtilization", gpu, |world, gpu| {
            world.process_samples(gpu, since)
        })
    }

    fn fields(&self, gpu: GpuId, queries: &[FieldQuery]) -> NvmlResult<Vec<NvmlResult<u64>>> {
        self.call("nvmlDeviceGetFieldValues", Some(gpu), || {
            let times =
                queries.iter().map(|query| counters::time_to_read(*query, &self.machine.plan));
            self.hold_lock(times.fold(Duration::ZERO, Duration::saturating_add));
            let world = self.machine.world();
            let gpu = world.reachable(gpu)?;
            Ok(queries.iter().map(|query| world.field(gpu, *query)).collect())
        })
    }

    fn link_error_counter(&self, gpu: GpuId, link: u32, counter: u32) -> NvmlResult<u64> {
        self.call_on_gpu("nvmlDeviceGetNvLinkErrorCounter", gpu, |world, gpu| {
            world.legacy_errors(gpu, link, counter)
        })
    }

    fn gpm_sample(&self, gpu: GpuId) -> NvmlResult<GpmSample> {
        self.call_on_gpu("nvmlGpmSampleGet", gpu, |world, gpu| {
            Ok(Box::new(gpm::SimGpmSample::take(world, gpu)?) as GpmSample)
        })
    }

    fn gpm_metrics(
        &self,
        earlier: &GpmSample,
        later: &GpmSample,
        ids: &[u32],
    ) -> NvmlResult<Vec<NvmlResult<f64>>> {
        self.call("nvmlGpmMetricsGet", None, || {
            let samples = earlier.downcast_ref::<gpm::SimGpmSample>().zip(later.downcast_ref());
            let (earlier, later) = samples.ok_or(NvmlError::INVALID_ARGUMENT)?;
            earlier.metrics_until(later, ids, &self.machine.plan)
        })
    }

    fn fabric(&self, gpu: GpuId) -> NvmlResult<RawFabric> {
        self.call_on_gpu("nvmlDeviceGetGpuFabricInfo", gpu, World::fabric)
    }

    fn mig_device(&self, gpu: GpuId, slot: u32) -> NvmlResult<RawMigDevice> {
        self.call_on_gpu("nvmlDeviceGetMigDeviceHandleByIndex", gpu, |world, gpu| {
            world.mig_device(gpu, slot)
        })
    }

    fn next_xid(&self, gpu: GpuId) -> NvmlResult<u64> {
        self.call("nvmlEventSetWait", Some(gpu), || self.machine.world().next_xid(gpu))
    }
}
