//! The functions of `libnvidia-ml.so.1`.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use gpulinktop::driver::Nvml;
use gpulinktop::driver::nvml::{
    FieldQuery, GpmSample, Label, NvmlError, NvmlResult, Quantity, RawMemory, RawProcess,
};
use gpulinktop::sample::{GpuId, ProcessKind};
use gpulinktop::units::narrow;
use parking_lot::Mutex;

use crate::export::Out;
use crate::machine::DRIVERS;
use crate::nvml_types::{
    ConfidentialState, EventData, FabricInfo, FabricInfoV, FieldValue, GpmSupport, Memory,
    MemoryV2, Metric, MetricsRequest, PciInfo, ProcessSample, ProcessV1, ProcessV2,
};

const INVALID: NvmlError = NvmlError::INVALID_ARGUMENT;
const XID_EVENTS: u64 = 8;
const SM_CLOCK: u32 = 1;
const MEMORY_CLOCK: u32 = 2;
const NO_INSTANCE: u32 = u32::MAX;

static INITIALISED: AtomicBool = AtomicBool::new(false);
static NEXT_HANDLE: AtomicU64 = AtomicU64::new(0x1000);
static SAMPLES: Mutex<BTreeMap<u64, Option<GpmSample>>> = Mutex::new(BTreeMap::new());
static EVENT_SETS: Mutex<BTreeMap<u64, Vec<Device>>> = Mutex::new(BTreeMap::new());

/// A mark, the GPU's index, and one more than the MIG slot in the lowest byte.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Device(u64);

struct DeviceParts {
    gpu: GpuId,
    mig_slot: Option<u32>,
}

impl Device {
    const MARK: u64 = 0x6e76 << 32;

    fn of(gpu: u32) -> Self {
        Self(Self::MARK | u64::from(gpu) << 8)
    }

    fn parts(self) -> NvmlResult<DeviceParts> {
        let rest = u32::try_from(self.0 ^ Self::MARK).map_err(|_| INVALID)?;
        Ok(DeviceParts { gpu: GpuId(rest >> 8), mig_slot: (rest & 0xff).checked_sub(1) })
    }

    fn gpu(self) -> NvmlResult<GpuId> {
        let DeviceParts { gpu, mig_slot } = self.parts()?;
        mig_slot.map_or(Ok(gpu), |_| Err(INVALID))
    }

    fn name(self) -> NvmlResult<String> {
        let DeviceParts { gpu, mig_slot } = self.parts()?;
        let Some(slot) = mig_slot else { return self.label(Label::Name) };
        nvml()?.mig_device(gpu, slot).map(|slice| slice.name)
    }

    fn get(self, which: Quantity) -> NvmlResult<u32> {
        nvml()?.quantity(self.gpu()?, which)
    }

    fn label(self, which: Label) -> NvmlResult<String> {
        nvml()?.label(self.gpu()?, which)
    }

    fn memory(self) -> NvmlResult<RawMemory> {
        let DeviceParts { gpu, mig_slot } = self.parts()?;
        let Some(slot) = mig_slot else { return nvml()?.memory(gpu) };
        nvml()?.mig_device(gpu, slot).and_then(|slice| slice.memory)
    }
}

fn nvml() -> NvmlResult<&'static dyn Nvml> {
    INITIALISED.load(Ordering::Acquire).then(|| &*DRIVERS.nvml).ok_or(NvmlError::UNINITIALIZED)
}

fn init() -> NvmlResult<()> {
    DRIVERS.nvml.init().map(|()| INITIALISED.store(true, Ordering::Release))
}

fn store<T>(out: Out<T>, value: T) -> NvmlResult<()> {
    out.map(|out| *out = value).ok_or(INVALID)
}

fn require(holds: bool, otherwise: NvmlError) -> NvmlResult<()> {
    holds.then_some(()).ok_or(otherwise)
}

fn new_handle<T>(table: &Mutex<BTreeMap<u64, T>>, value: T) -> u64 {
    let handle = NEXT_HANDLE.fetch_add(16, Ordering::Relaxed);
    table.lock().insert(handle, value);
    handle
}

/// An array of the caller's, which by NVML's contract has room for `count` entries.
fn array<'a, T>(start: *mut T, count: usize) -> NvmlResult<&'a mut [T]> {
    require(!start.is_null(), INVALID)?;
    // SAFETY: the C caller vouches for the length, and leaves the array alone during the call.
    Ok(unsafe { std::slice::from_raw_parts_mut(start, count) })
}

fn store_text(buffer: *mut u8, room: u32, text: &str) -> NvmlResult<()> {
    let buffer = array(buffer, room as usize)?;
    let part = buffer.get_mut(..=text.len()).ok_or(NvmlError::INSUFFICIENT_SIZE)?;
    part.copy_from_slice(&[text.as_bytes(), &[0]].concat());
    Ok(())
}

fn store_memory(out: Out<Memory>, memory: RawMemory) -> NvmlResult<()> {
    let (total, used) = (memory.total, memory.used + memory.reserved.unwrap_or(0));
    store(out, Memory { total, free: total.saturating_sub(used), used })
}

fn list_processes<T>(
    device: Device,
    kind: ProcessKind,
    count: Out<u32>,
    entries: *mut T,
    entry: fn(RawProcess) -> T,
) -> NvmlResult<()> {
    let processes = nvml()?.processes(device.gpu()?, kind)?;
    let room = std::mem::replace(count.ok_or(INVALID)?, narrow(processes.len())) as usize;
    require(processes.len() <= room, NvmlError::INSUFFICIENT_SIZE)?;
    if !processes.is_empty() {
        for (slot, process) in array(entries, room)?.iter_mut().zip(processes) {
            *slot = entry(process);
        }
    }
    Ok(())
}

fn process_v1(RawProcess { pid, used }: RawProcess) -> ProcessV1 {
    ProcessV1 { pid, used }
}

fn process_v2(RawProcess { pid, used }: RawProcess) -> ProcessV2 {
    ProcessV2 { pid, used, gpu_instance: NO_INSTANCE, compute_instance: NO_INSTANCE }
}

fn taken_sample(samples: &BTreeMap<u64, Option<GpmSample>>, handle: u64) -> NvmlResult<&GpmSample> {
    samples.get(&handle).and_then(Option::as_ref).ok_or(INVALID)
}

macro_rules! process_lists {
    ($($old:ident, $new:ident: $kind:ident;)*) => { exports! { NvmlError; $(
        fn $old(device: Device, count: Out<u32>, entries: *mut ProcessV1) {
            list_processes(device, ProcessKind::$kind, count, entries, process_v1)
        }
        fn $new(device: Device, count: Out<u32>, entries: *mut ProcessV2) {
            list_processes(device, ProcessKind::$kind, count, entries, process_v2)
        }
    )* } };
}

process_lists! {
    nvmlDeviceGetComputeRunningProcesses, nvmlDeviceGetComputeRunningProcesses_v2: Compute;
    nvmlDeviceGetGraphicsRunningProcesses, nvmlDeviceGetGraphicsRunningProcesses_v2: Graphics;
    nvmlDeviceGetMPSComputeRunningProcesses, nvmlDeviceGetMPSComputeRunningProcesses_v2: Mps;
}

exports! { NvmlError;
    fn nvmlDeviceGetProcessUtilization(
        device: Device, entries: *mut ProcessSample, count: Out<u32>, since: u64,
    ) {
        let samples = nvml()?.process_samples(device.gpu()?, since)?;
        let room = std::mem::replace(count.ok_or(INVALID)?, narrow(samples.len())) as usize;
        require(samples.len() <= room, NvmlError::INSUFFICIENT_SIZE)?;
        for (slot, sample) in array(entries, room)?.iter_mut().zip(samples) {
            *slot = ProcessSample {
                pid: sample.pid,
                time: sample.time,
                kernels: sample.percent,
                memory_encoder_and_decoder: [0; 3],
            };
        }
        Ok(())
    }
}

macro_rules! quantities {
    ($($name:ident($($link:ident)?): $which:ident;)*) => { exports! { NvmlError; $(
        fn $name(device: Device, $($link: u32,)? out: Out<u32>) {
            store(out, device.get(Quantity::$which$(($link))?)?)
        }
    )* } };
}

quantities! {
    nvmlDeviceGetMinorNumber(): MinorNumber;
    nvmlDeviceGetComputeMode(): ComputeMode;
    nvmlDeviceGetVirtualizationMode(): VirtualizationMode;
    nvmlDeviceGetEnforcedPowerLimit(): PowerLimitMilliwatts;
    nvmlDeviceGetPowerManagementDefaultLimit(): DefaultPowerLimitMilliwatts;
    nvmlDeviceGetCurrPcieLinkGeneration(): LinkGeneration;
    nvmlDeviceGetCurrPcieLinkWidth(): LinkWidth;
    nvmlDeviceGetMaxPcieLinkGeneration(): MaxLinkGeneration;
    nvmlDeviceGetMaxPcieLinkWidth(): MaxLinkWidth;
    nvmlDeviceGetMemoryBusWidth(): MemoryBusBits;
    nvmlDeviceGetPowerUsage(): PowerMilliwatts;
    nvmlDeviceGetPerformanceState(): PerformanceState;
    nvmlDeviceGetMaxMigDeviceCount(): MaxMigDevices;
    nvmlDeviceGetNvLinkState(link): LinkIsActive;
    nvmlDeviceGetNvLinkVersion(link): LinkVersion;
    nvmlDeviceGetNvLinkRemoteDeviceType(link): LinkRemoteType;
}

exports! { NvmlError;
    fn nvmlInit_v2() { init() }
    fn nvmlInitWithFlags(_flags: u32) { init() }
    fn nvmlShutdown() { nvml().map(|_| INITIALISED.store(false, Ordering::Release)) }
    fn nvmlSystemGetDriverVersion(buffer: *mut u8, room: u32) {
        store_text(buffer, room, &nvml()?.driver_version()?)
    }
    fn nvmlDeviceGetCount_v2(out: Out<u32>) { store(out, nvml()?.device_count()?) }
    fn nvmlDeviceGetHandleByIndex_v2(index: u32, out: Out<Device>) {
        Device::of(index).label(Label::Uuid)?;
        store(out, Device::of(index))
    }

    fn nvmlDeviceGetName(device: Device, buffer: *mut u8, room: u32) {
        store_text(buffer, room, &device.name()?)
    }
    fn nvmlDeviceGetUUID(device: Device, buffer: *mut u8, room: u32) {
        store_text(buffer, room, &device.label(Label::Uuid)?)
    }
    fn nvmlDeviceGetSerial(device: Device, buffer: *mut u8, room: u32) {
        store_text(buffer, room, &device.label(Label::Serial)?)
    }
    fn nvmlDeviceGetVbiosVersion(device: Device, buffer: *mut u8, room: u32) {
        store_text(buffer, room, &device.label(Label::VbiosVersion)?)
    }
    fn nvmlDeviceGetPciInfo_v3(device: Device, out: Out<PciInfo>) {
        store(out, PciInfo::of(&device.label(Label::BusId)?, device.get(Quantity::PciDeviceId)?))
    }
    fn nvmlDeviceGetNvLinkRemotePciInfo_v2(device: Device, link: u32, out: Out<PciInfo>) {
        store(out, PciInfo::of(&device.label(Label::LinkRemoteBusId(link))?, 0))
    }
    fn nvmlDeviceGetCudaComputeCapability(device: Device, major: Out<u32>, minor: Out<u32>) {
        store(major, device.get(Quantity::ComputeMajor)?).and(store(minor, 0))
    }
    fn nvmlDeviceGetPcieThroughput(device: Device, counter: u32, out: Out<u32>) {
        let which = [Quantity::PcieTxWindow, Quantity::PcieRxWindow];
        store(out, device.get(*which.get(counter as usize).ok_or(INVALID)?)?)
    }
    fn nvmlDeviceGetMaxClockInfo(device: Device, clock: u32, out: Out<u32>) {
        store(out, device.get(match clock {
            SM_CLOCK => Quantity::MaxSmMegahertz,
            MEMORY_CLOCK => Quantity::MaxMemoryMegahertz,
            _ => return Err(NvmlError::NOT_SUPPORTED),
        })?)
    }
    fn nvmlDeviceGetClockInfo(device: Device, clock: u32, out: Out<u32>) {
        require(clock == SM_CLOCK, NvmlError::NOT_SUPPORTED)?;
        store(out, device.get(Quantity::SmMegahertz)?)
    }
    fn nvmlDeviceGetCurrentClocksEventReasons(device: Device, out: Out<u64>) {
        store(out, device.get(Quantity::ClockEventReasons)?.into())
    }
    fn nvmlDeviceGetCurrentClocksThrottleReasons(device: Device, out: Out<u64>) {
        store(out, device.get(Quantity::ClockEventReasons)?.into())
    }
    fn nvmlSystemGetConfComputeState(out: Out<ConfidentialState>) {
        let feature = nvml()?.is_confidential()?.into();
        store(out, ConfidentialState { environment: 2, feature, developer_tools: 0 })
    }
    fn nvmlDeviceGetUtilizationRates(device: Device, out: Out<[u32; 2]>) {
        let busy = device.get(Quantity::UtilizationPercent)?;
        store(out, [busy, busy / 2])
    }
    fn nvmlDeviceGetTemperature(device: Device, sensor: u32, out: Out<u32>) {
        require(sensor == 0, INVALID)?;
        store(out, device.get(Quantity::TemperatureCelsius)?)
    }
    fn nvmlDeviceGetTopologyCommonAncestor(device: Device, other: Device, out: Out<u32>) {
        store(out, device.get(Quantity::CommonAncestor(other.gpu()?))?)
    }
    fn nvmlDeviceGetP2PStatus(device: Device, other: Device, ability: u32, out: Out<u32>) {
        const WRITE: u32 = 1;
        require(ability <= WRITE, NvmlError::NOT_SUPPORTED)?;
        store(out, device.get(Quantity::PeerStatus(other.gpu()?))?)
    }
    fn nvmlDeviceGetGpuFabricInfo(device: Device, out: Out<FabricInfo>) {
        store(out, FabricInfo::of(nvml()?.fabric(device.gpu()?)?))
    }
    fn nvmlDeviceGetGpuFabricInfoV(device: Device, out: Out<FabricInfoV>) {
        let out = out.ok_or(INVALID)?;
        let has_third_version = nvml()?.driver_version()?.as_str() >= "580";
        let is_third = has_third_version && out.version == FabricInfoV::THIRD_VERSION;
        let is_known = is_third || out.version == FabricInfoV::SECOND_VERSION;
        require(is_known, NvmlError::ARGUMENT_VERSION_MISMATCH)?;
        let fabric = nvml()?.fabric(device.gpu()?)?;
        out.first_version = FabricInfo::of(fabric);
        out.health_mask = fabric.health_mask;
        if is_third {
            out.health_summary = narrow(fabric.health_summary as usize);
        }
        Ok(())
    }

    fn nvmlDeviceGetMemoryInfo(device: Device, out: Out<Memory>) {
        store_memory(out, device.memory()?)
    }
    fn nvmlDeviceGetMemoryInfo_v2(device: Device, out: Out<MemoryV2>) {
        let out = out.ok_or(INVALID)?;
        require(out.version == MemoryV2::VERSION, NvmlError::ARGUMENT_VERSION_MISMATCH)?;
        let RawMemory { total, used, reserved } = device.memory()?;
        let reserved = reserved.expect("an old driver's library must not have this function");
        *out = MemoryV2 { total, reserved, free: (total - used).saturating_sub(reserved), used, ..*out };
        Ok(())
    }
    fn nvmlDeviceGetBAR1MemoryInfo(device: Device, out: Out<Memory>) {
        store_memory(out, nvml()?.bar1(device.gpu()?)?)
    }
    fn nvmlDeviceGetMigMode(device: Device, current: Out<u32>, pending: Out<u32>) {
        let mode = device.get(Quantity::MigEnabled)?;
        store(current, mode).and(store(pending, mode))
    }
    fn nvmlDeviceGetMigDeviceHandleByIndex(device: Device, slot: u32, out: Out<Device>) {
        _ = nvml()?.mig_device(device.gpu()?, slot)?;
        store(out, Device(device.0 + u64::from(slot) + 1))
    }

    fn nvmlDeviceGetFieldValues(device: Device, count: i32, values: *mut FieldValue) {
        let values = array(values, count.try_into().map_err(|_| INVALID)?)?;
        let queries: Vec<FieldQuery> =
            values.iter().map(|value| FieldQuery { id: value.id, scope: value.scope }).collect();
        let answers = nvml()?.fields(device.gpu()?, &queries)?;
        for (value, answer) in values.iter_mut().zip(answers) {
            match answer {
                Ok(number) => value.set(number),
                Err(error) => value.code = error.0,
            }
        }
        Ok(())
    }
    fn nvmlDeviceGetNvLinkErrorCounter(device: Device, link: u32, counter: u32, out: Out<u64>) {
        store(out, nvml()?.link_error_counter(device.gpu()?, link, counter)?)
    }

    fn nvmlGpmQueryDeviceSupport(device: Device, out: Out<GpmSupport>) {
        let out = out.ok_or(INVALID)?;
        require(out.version == 1, NvmlError::ARGUMENT_VERSION_MISMATCH)?;
        store(Some(&mut out.supported), device.get(Quantity::GpmSupported)?)
    }
    fn nvmlGpmSampleAlloc(out: Out<u64>) { store(out, new_handle(&SAMPLES, None)) }
    fn nvmlGpmSampleFree(sample: u64) { SAMPLES.lock().remove(&sample).map(drop).ok_or(INVALID) }
    fn nvmlGpmSampleGet(device: Device, sample: u64) {
        let taken = nvml()?.gpm_sample(device.gpu()?)?;
        store(SAMPLES.lock().get_mut(&sample), Some(taken))
    }
    fn nvmlGpmMetricsGet(request: *mut MetricsRequest) {
        let MetricsRequest { version, count, earlier, later, .. } = array(request, 1)?[0];
        require(version == 1, NvmlError::ARGUMENT_VERSION_MISMATCH)?;
        // The array had 98 entries in the first drivers with GPM.
        require((1..=98).contains(&count), INVALID)?;
        // SAFETY: the request is live, and its array follows its other fields.
        let first = unsafe { (&raw mut (*request).metrics).cast::<Metric>() };
        let metrics = array(first, count as usize)?;
        let ids: Vec<u32> = metrics.iter().map(|metric| metric.id).collect();
        let samples = SAMPLES.lock();
        let (earlier, later) = (taken_sample(&samples, earlier)?, taken_sample(&samples, later)?);
        let answers = nvml()?.gpm_metrics(earlier, later, &ids)?;
        for (metric, answer) in metrics.iter_mut().zip(answers) {
            (metric.code, metric.value) = answer.map_or_else(|error| (error.0, 0.0), |ok| (0, ok));
        }
        Ok(())
    }

    fn nvmlEventSetCreate(out: Out<u64>) { store(out, new_handle(&EVENT_SETS, Vec::new())) }
    fn nvmlEventSetFree(set: u64) { EVENT_SETS.lock().remove(&set).map(drop).ok_or(INVALID) }
    fn nvmlDeviceRegisterEvents(device: Device, kinds: u64, set: u64) {
        require(kinds == XID_EVENTS, NvmlError::NOT_SUPPORTED)?;
        // The simulator starts to listen at the first call.
        match nvml()?.next_xid(device.gpu()?) {
            Ok(_) | Err(NvmlError::TIMEOUT) => {}
            Err(error) => return Err(error),
        }
        EVENT_SETS.lock().get_mut(&set).map(|devices| devices.push(device)).ok_or(INVALID)
    }
    fn nvmlEventSetWait_v2(set: u64, out: Out<EventData>, milliseconds: u32) {
        let devices = EVENT_SETS.lock().get(&set).cloned().ok_or(INVALID)?;
        DRIVERS.clock.sleep(Duration::from_millis(milliseconds.into()));
        for device in devices {
            let data = match nvml()?.next_xid(device.gpu()?) {
                Err(NvmlError::TIMEOUT) => continue,
                answer => answer?,
            };
            let (device, kind) = (device.0, XID_EVENTS);
            let (gpu_instance, compute_instance) = (NO_INSTANCE, NO_INSTANCE);
            return store(out, EventData { device, kind, data, gpu_instance, compute_instance });
        }
        Err(NvmlError::TIMEOUT)
    }
}
