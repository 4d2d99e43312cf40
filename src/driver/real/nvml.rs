//! NVML through nvml-wrapper's safe layer. `nvml_raw` has the calls where that layer is wrong.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::{Clock, PcieUtilCounter, TemperatureSensor};
use nvml_wrapper::error::NvmlError as WrapperError;
use parking_lot::Mutex;

use super::nvml_raw::{self as raw, XidEventSet};
use crate::driver::Nvml;
use crate::driver::nvml::{
    FieldQuery, GpmSample, Label, NvmlError, NvmlResult, Quantity, RawFabric, RawMemory,
    RawMigDevice, RawProcess, RawProcessSample,
};
use crate::sample::{GpuId, ProcessKind};

/// The library is never shut down, because a poller may still be inside a call when the process ends.
static LIBRARY: OnceLock<NvmlResult<nvml_wrapper::Nvml>> = OnceLock::new();

#[derive(Default)]
pub struct RealNvml {
    devices: Mutex<BTreeMap<GpuId, &'static Device<'static>>>,
    /// Each GPU has a set of its own, since one GPU's refusal must not cost the others their events.
    events: Mutex<BTreeMap<GpuId, Arc<XidEventSet>>>,
}

impl From<WrapperError> for NvmlError {
    fn from(error: WrapperError) -> Self {
        match error {
            WrapperError::LibloadingError(_) => Self::LIBRARY_NOT_FOUND,
            WrapperError::FailedToLoadSymbol(_) => Self::FUNCTION_NOT_FOUND,
            other => Self(other.into()),
        }
    }
}

fn library() -> NvmlResult<&'static nvml_wrapper::Nvml> {
    LIBRARY.get().ok_or(NvmlError::UNINITIALIZED)?.as_ref().map_err(|error| *error)
}

impl RealNvml {
    fn device(&self, gpu: GpuId) -> NvmlResult<&'static Device<'static>> {
        if let Some(device) = self.devices.lock().get(&gpu) {
            return Ok(device);
        }
        // The lookup is outside the lock, so that a stuck GPU does not hold up the others here.
        let device = library()?.device_by_index(gpu.0)?;
        Ok(self.devices.lock().entry(gpu).or_insert_with(|| Box::leak(Box::new(device))))
    }
}

impl Nvml for RealNvml {
    fn init(&self) -> NvmlResult<()> {
        LIBRARY.get_or_init(|| Ok(nvml_wrapper::Nvml::init()?));
        library().map(drop)
    }

    fn driver_version(&self) -> NvmlResult<String> {
        Ok(library()?.sys_driver_version()?)
    }

    fn device_count(&self) -> NvmlResult<u32> {
        Ok(library()?.device_count()?)
    }

    fn is_confidential(&self) -> NvmlResult<bool> {
        raw::is_confidential(library()?)
    }

    fn quantity(&self, gpu: GpuId, which: Quantity) -> NvmlResult<u32> {
        let device = self.device(gpu)?;
        Ok(match which {
            Quantity::MinorNumber => device.minor_number()?,
            Quantity::ComputeMajor => device.cuda_compute_capability()?.major.unsigned_abs(),
            Quantity::PciDeviceId => device.pci_info()?.pci_device_id >> 16,
            Quantity::ComputeMode => raw::compute_mode(device)?,
            Quantity::VirtualizationMode => raw::virtualization_mode(device)?,
            Quantity::SmMegahertz => device.clock_info(Clock::SM)?,
            Quantity::MaxSmMegahertz => device.max_clock_info(Clock::SM)?,
            Quantity::ClockEventReasons => raw::clock_event_reasons(device)?,
            Quantity::PowerLimitMilliwatts => device.enforced_power_limit()?,
            Quantity::DefaultPowerLimitMilliwatts => device.power_management_limit_default()?,
            Quantity::LinkGeneration => device.current_pcie_link_gen()?,
            Quantity::LinkWidth => device.current_pcie_link_width()?,
            Quantity::MaxLinkGeneration => device.max_pcie_link_gen()?,
            Quantity::MaxLinkWidth => device.max_pcie_link_width()?,
            Quantity::PcieRxWindow => device.pcie_throughput(PcieUtilCounter::Receive)?,
            Quantity::PcieTxWindow => device.pcie_throughput(PcieUtilCounter::Send)?,
            Quantity::MemoryBusBits => device.memory_bus_width()?,
            Quantity::MaxMemoryMegahertz => device.max_clock_info(Clock::Memory)?,
            Quantity::UtilizationPercent => device.utilization_rates()?.gpu,
            Quantity::PowerMilliwatts => device.power_usage()?,
            Quantity::TemperatureCelsius => device.temperature(TemperatureSensor::Gpu)?,
            Quantity::PerformanceState => device.performance_state()?.as_c(),
            Quantity::MigEnabled => raw::mig_enabled(device)?,
            Quantity::MaxMigDevices => raw::max_mig_devices(device)?,
            Quantity::GpmSupported => raw::gpm_supported(device)?,
            Quantity::LinkIsActive(link) => raw::link_is_active(device, link)?,
            Quantity::LinkVersion(link) => raw::link_version(device, link)?,
            Quantity::LinkRemoteType(link) => raw::link_remote_type(device, link)?,
            Quantity::CommonAncestor(other) => raw::common_ancestor(device, self.device(other)?)?,
            Quantity::PeerStatus(other) => raw::peer_status(device, self.device(other)?)?,
        })
    }

    fn label(&self, gpu: GpuId, which: Label) -> NvmlResult<String> {
        let device = self.device(gpu)?;
        Ok(match which {
            Label::Name => device.name()?,
            Label::Uuid => device.uuid()?,
            Label::Serial => device.serial()?,
            Label::VbiosVersion => device.vbios_version()?,
            Label::BusId => device.pci_info()?.bus_id,
            Label::LinkRemoteBusId(link) => device.link_wrapper_for(link).remote_pci_info()?.bus_id,
        })
    }

    fn memory(&self, gpu: GpuId) -> NvmlResult<RawMemory> {
        raw::memory(self.device(gpu)?)
    }

    fn bar1(&self, gpu: GpuId) -> NvmlResult<RawMemory> {
        let bar1 = self.device(gpu)?.bar1_memory_info()?;
        Ok(RawMemory { total: bar1.total, used: bar1.used, reserved: None })
    }

    fn processes(&self, gpu: GpuId, kind: ProcessKind) -> NvmlResult<Vec<RawProcess>> {
        raw::processes(self.device(gpu)?, kind)
    }

    fn process_samples(&self, gpu: GpuId, since: u64) -> NvmlResult<Vec<RawProcessSample>> {
        raw::process_samples(self.device(gpu)?, since)
    }

    fn fields(&self, gpu: GpuId, queries: &[FieldQuery]) -> NvmlResult<Vec<NvmlResult<u64>>> {
        raw::fields(self.device(gpu)?, queries)
    }

    fn link_error_counter(&self, gpu: GpuId, link: u32, counter: u32) -> NvmlResult<u64> {
        raw::link_error_counter(self.device(gpu)?, link, counter)
    }

    fn gpm_sample(&self, gpu: GpuId) -> NvmlResult<GpmSample> {
        Ok(Box::new(raw::OwnedGpmSample::take(self.device(gpu)?)?))
    }

    fn gpm_metrics(
        &self,
        earlier: &GpmSample,
        later: &GpmSample,
        ids: &[u32],
    ) -> NvmlResult<Vec<NvmlResult<f64>>> {
        let (earlier, later) = earlier
            .downcast_ref::<raw::OwnedGpmSample>()
            .zip(later.downcast_ref())
            .ok_or(NvmlError::INVALID_ARGUMENT)?;
        earlier.metrics_until(later, ids)
    }

    fn fabric(&self, gpu: GpuId) -> NvmlResult<RawFabric> {
        raw::fabric(self.device(gpu)?)
    }

    fn mig_device(&self, gpu: GpuId, slot: u32) -> NvmlResult<RawMigDevice> {
        let slice = raw::mig_device(self.device(gpu)?, slot)?;
        Ok(RawMigDevice { name: slice.name()?, memory: raw::memory(&slice) })
    }

    fn next_xid(&self, gpu: GpuId) -> NvmlResult<u64> {
        let device = self.device(gpu)?;
        let known = self.events.lock().get(&gpu).cloned();
        let events = known.map_or_else(|| XidEventSet::create(device).map(Arc::new), Ok)?;
        self.events.lock().insert(gpu, Arc::clone(&events));
        events.next()
    }
}
