//! NVML calls made through the raw bindings, because nvml-wrapper's safe layer lacks them, reads
//! link 0 only, or has no fallback for older drivers.
//!
//! The bindings fix each function's signature. The handle of a `Device` is always valid, because it
//! came from NVML and NVML is never shut down.

use std::ffi::{c_int, c_uint};

use nvml_wrapper::{Device, Nvml};
use nvml_wrapper_sys::bindings::{
    nvmlConfComputeSystemState_t, nvmlDevice_t, nvmlEventData_t, nvmlEventSet_st, nvmlFieldValue_t,
    nvmlGpmMetricsGet_t, nvmlGpmSample_st, nvmlGpmSupport_t, nvmlGpuFabricInfo_t,
    nvmlGpuFabricInfo_v2_t, nvmlGpuFabricInfo_v3_t, nvmlMemory_t, nvmlMemory_v2_t,
    nvmlProcessInfo_v1_t, nvmlProcessInfo_v2_t, nvmlProcessUtilizationSample_t,
};

use super::pointer::DriverPointer;
use crate::driver::nvml::{
    FieldQuery, NvmlError, NvmlResult, RawFabric, RawMemory, RawProcess, RawProcessSample,
};
use crate::sample::ProcessKind;
use crate::units::{narrow, whole};

type NvmlDevice = Device<'static>;

fn status(code: c_uint) -> NvmlResult<()> {
    if code == 0 { Ok(()) } else { Err(NvmlError(code)) }
}

/// Takes a function from the library's field: the method of that name panics if it is missing.
macro_rules! function {
    ($nvml:expr, $name:ident) => {
        $nvml.lib().$name.as_ref().copied().map_err(|_| NvmlError::FUNCTION_NOT_FOUND)
    };
}

fn handle(device: &NvmlDevice) -> nvmlDevice_t {
    // SAFETY: the handle is only passed back to the library that it came from.
    unsafe { device.handle() }
}

/// # Safety
///
/// All zeroes is a valid value of the type.
unsafe trait Zeroable: Sized {
    fn zeroed() -> Self {
        // SAFETY: the implementation has promised that this value is valid.
        unsafe { std::mem::zeroed() }
    }
}

// SAFETY: it is a C struct of numbers.
unsafe impl Zeroable for nvmlConfComputeSystemState_t {}
// SAFETY: it is a C struct of numbers and a raw pointer.
unsafe impl Zeroable for nvmlEventData_t {}
// SAFETY: it is a C struct of numbers.
unsafe impl Zeroable for nvmlFieldValue_t {}
// SAFETY: it is a C struct of numbers and raw pointers.
unsafe impl Zeroable for nvmlGpmMetricsGet_t {}
// SAFETY: it is a C struct of numbers.
unsafe impl Zeroable for nvmlGpuFabricInfo_t {}
// SAFETY: it is a C struct of numbers.
unsafe impl Zeroable for nvmlGpuFabricInfo_v3_t {}
// SAFETY: it is a C struct of numbers.
unsafe impl Zeroable for nvmlMemory_t {}
// SAFETY: it is a C struct of numbers.
unsafe impl Zeroable for nvmlMemory_v2_t {}
// SAFETY: it is a C struct of numbers.
unsafe impl Zeroable for nvmlProcessInfo_v1_t {}
// SAFETY: it is a C struct of numbers.
unsafe impl Zeroable for nvmlProcessInfo_v2_t {}
// SAFETY: it is a C struct of numbers.
unsafe impl Zeroable for nvmlProcessUtilizationSample_t {}

/// Gives `call` a place for its answer, and gives back the answer if the call succeeds.
fn answer_of<T: Default>(call: impl FnOnce(*mut T) -> c_uint) -> NvmlResult<T> {
    let mut answer = T::default();
    status(call(&raw mut answer)).map(|()| answer)
}

pub fn mig_enabled(device: &NvmlDevice) -> NvmlResult<u32> {
    let get = function!(device.nvml(), nvmlDeviceGetMigMode)?;
    let mut pending = 0;
    // SAFETY: the handle is valid, and the answers go to locals.
    answer_of(|current| unsafe { get(handle(device), current, &raw mut pending) })
}

pub fn max_mig_devices(device: &NvmlDevice) -> NvmlResult<u32> {
    let get = function!(device.nvml(), nvmlDeviceGetMaxMigDeviceCount)?;
    // SAFETY: the handle is valid, and the answer goes to a local.
    answer_of(|answer| unsafe { get(handle(device), answer) })
}

pub fn mig_device(device: &NvmlDevice, slot: u32) -> NvmlResult<NvmlDevice> {
    let get = function!(device.nvml(), nvmlDeviceGetMigDeviceHandleByIndex)?;
    // SAFETY: the handle is valid, and the answer goes to a local.
    let slice = answer_of(|slice| unsafe { get(handle(device), slot, slice) })?;
    // SAFETY: NVML has just returned this handle.
    Ok(unsafe { Device::new(slice, device.nvml()) })
}

pub fn link_is_active(device: &NvmlDevice, link: u32) -> NvmlResult<u32> {
    let get = function!(device.nvml(), nvmlDeviceGetNvLinkState)?;
    // SAFETY: the handle is valid, and the answer goes to a local.
    answer_of(|answer| unsafe { get(handle(device), link, answer) })
}

pub fn link_version(device: &NvmlDevice, link: u32) -> NvmlResult<u32> {
    let get = function!(device.nvml(), nvmlDeviceGetNvLinkVersion)?;
    // SAFETY: the handle is valid, and the answer goes to a local.
    answer_of(|answer| unsafe { get(handle(device), link, answer) })
}

pub fn link_remote_type(device: &NvmlDevice, link: u32) -> NvmlResult<u32> {
    let get = function!(device.nvml(), nvmlDeviceGetNvLinkRemoteDeviceType)?;
    // SAFETY: the handle is valid, and the answer goes to a local.
    answer_of(|answer| unsafe { get(handle(device), link, answer) })
}

pub fn link_error_counter(device: &NvmlDevice, link: u32, counter: u32) -> NvmlResult<u64> {
    let get = function!(device.nvml(), nvmlDeviceGetNvLinkErrorCounter)?;
    // SAFETY: the handle is valid, and the answer goes to a local.
    answer_of(|answer| unsafe { get(handle(device), link, counter, answer) })
}

pub fn common_ancestor(device: &NvmlDevice, other: &NvmlDevice) -> NvmlResult<u32> {
    let get = function!(device.nvml(), nvmlDeviceGetTopologyCommonAncestor)?;
    // SAFETY: the handles are valid, and the answer goes to a local.
    answer_of(|answer| unsafe { get(handle(device), handle(other), answer) })
}

pub fn peer_status(device: &NvmlDevice, other: &NvmlDevice) -> NvmlResult<u32> {
    const READ: u32 = 0;
    let get = function!(device.nvml(), nvmlDeviceGetP2PStatus)?;
    // SAFETY: the handles are valid, and the answer goes to a local.
    answer_of(|answer| unsafe { get(handle(device), handle(other), READ, answer) })
}

pub fn compute_mode(device: &NvmlDevice) -> NvmlResult<u32> {
    let get = function!(device.nvml(), nvmlDeviceGetComputeMode)?;
    // SAFETY: the handle is valid, and the answer goes to a local.
    answer_of(|answer| unsafe { get(handle(device), answer) })
}

pub fn virtualization_mode(device: &NvmlDevice) -> NvmlResult<u32> {
    let get = function!(device.nvml(), nvmlDeviceGetVirtualizationMode)?;
    // SAFETY: the handle is valid, and the answer goes to a local.
    answer_of(|answer| unsafe { get(handle(device), answer) })
}

/// Drivers before R535 have the call under its older name only.
pub fn clock_event_reasons(device: &NvmlDevice) -> NvmlResult<u32> {
    let get = function!(device.nvml(), nvmlDeviceGetCurrentClocksEventReasons);
    // SAFETY: the handle is valid, and the answer goes to a local.
    let reasons = get.and_then(|get| answer_of(|answer| unsafe { get(handle(device), answer) }));
    let reasons: u64 = match reasons {
        Err(NvmlError::FUNCTION_NOT_FOUND) => {
            let get = function!(device.nvml(), nvmlDeviceGetCurrentClocksThrottleReasons)?;
            // SAFETY: the handle is valid, and the answer goes to a local.
            answer_of(|answer| unsafe { get(handle(device), answer) })
        }
        answer => answer,
    }?;
    u32::try_from(reasons).map_err(|_| NvmlError::UNKNOWN)
}

pub fn is_confidential(nvml: &Nvml) -> NvmlResult<bool> {
    let mut state = nvmlConfComputeSystemState_t::zeroed();
    let get = function!(nvml, nvmlSystemGetConfComputeState)?;
    // SAFETY: the answer goes to a local.
    status(unsafe { get(&raw mut state) })?;
    Ok(state.ccFeature != 0)
}

/// This mirrors `NVML_STRUCT_VERSION`, which is the struct's size with its version in the top byte.
fn struct_version<T>(version: u32) -> u32 {
    narrow::<u32>(size_of::<T>()) | version << 24
}

/// Takes the newest version of the call that the driver has. The second added the health mask, and
/// the third the summary.
pub fn fabric(device: &NvmlDevice) -> NvmlResult<RawFabric> {
    let versions =
        [struct_version::<nvmlGpuFabricInfo_v3_t>(3), struct_version::<nvmlGpuFabricInfo_v2_t>(2)];
    for version in versions {
        match versioned_fabric(device, version) {
            Err(
                NvmlError::FUNCTION_NOT_FOUND
                | NvmlError::ARGUMENT_VERSION_MISMATCH
                | NvmlError::INVALID_ARGUMENT,
            ) => {}
            answer => return answer,
        }
    }
    fabric_without_health(device)
}

fn versioned_fabric(device: &NvmlDevice, version: u32) -> NvmlResult<RawFabric> {
    let get = function!(device.nvml(), nvmlDeviceGetGpuFabricInfoV)?;
    let mut info = nvmlGpuFabricInfo_v3_t { version, ..Zeroable::zeroed() };
    // SAFETY: the handle is valid. The second version is the start of the third, so the local has
    // room for either.
    status(unsafe { get(handle(device), &raw mut info) })?;
    Ok(RawFabric {
        state: info.state.into(),
        status: info.status,
        health_mask: info.healthMask,
        health_summary: info.healthSummary.into(),
    })
}

fn fabric_without_health(device: &NvmlDevice) -> NvmlResult<RawFabric> {
    let get = function!(device.nvml(), nvmlDeviceGetGpuFabricInfo)?;
    let mut info = nvmlGpuFabricInfo_t::zeroed();
    // SAFETY: the handle is valid, and the answer goes to a local.
    status(unsafe { get(handle(device), &raw mut info) })?;
    Ok(RawFabric {
        state: info.state.into(),
        status: info.status,
        health_mask: 0,
        health_summary: 0,
    })
}

pub fn memory(device: &NvmlDevice) -> NvmlResult<RawMemory> {
    match memory_with_reserve(device) {
        Err(NvmlError::FUNCTION_NOT_FOUND | NvmlError::ARGUMENT_VERSION_MISMATCH) => {
            memory_without_reserve(device)
        }
        answer => answer,
    }
}

fn memory_with_reserve(device: &NvmlDevice) -> NvmlResult<RawMemory> {
    let get = function!(device.nvml(), nvmlDeviceGetMemoryInfo_v2)?;
    let version = struct_version::<nvmlMemory_v2_t>(2);
    let mut memory = nvmlMemory_v2_t { version, ..Zeroable::zeroed() };
    // SAFETY: the handle is valid, and the answer goes to a local.
    status(unsafe { get(handle(device), &raw mut memory) })?;
    Ok(RawMemory { total: memory.total, used: memory.used, reserved: Some(memory.reserved) })
}

fn memory_without_reserve(device: &NvmlDevice) -> NvmlResult<RawMemory> {
    let get = function!(device.nvml(), nvmlDeviceGetMemoryInfo)?;
    let mut memory = nvmlMemory_t::zeroed();
    // SAFETY: the handle is valid, and the answer goes to a local.
    status(unsafe { get(handle(device), &raw mut memory) })?;
    Ok(RawMemory { total: memory.total, used: memory.used, reserved: None })
}

type ListCall<T> = unsafe extern "C" fn(nvmlDevice_t, *mut c_uint, *mut T) -> c_uint;

/// Calls `list` with ever more room, since processes can start between two calls.
///
/// # Safety
///
/// `list` is one of NVML's functions that list the processes of a device.
unsafe fn list_processes<T: Zeroable + Clone>(
    device: &NvmlDevice,
    list: ListCall<T>,
) -> NvmlResult<Vec<T>> {
    const MOST: u32 = 1 << 16;
    let mut room = 32;
    while room <= MOST {
        let mut entries = vec![T::zeroed(); room as usize];
        let mut count = room;
        // SAFETY: `entries` has room for the `count` records that the call is allowed to write.
        match status(unsafe { list(handle(device), &raw mut count, entries.as_mut_ptr()) }) {
            Err(NvmlError::INSUFFICIENT_SIZE) => room = count.max(room).saturating_mul(2),
            result => {
                entries.truncate(count as usize);
                return result.map(|()| entries);
            }
        }
    }
    Err(NvmlError::INSUFFICIENT_SIZE)
}

/// Uses version 2, because early R535 drivers overrun version 3's records.
pub fn processes(device: &NvmlDevice, kind: ProcessKind) -> NvmlResult<Vec<RawProcess>> {
    let nvml = device.nvml();
    let (new, old) = match kind {
        ProcessKind::Compute => (
            function!(nvml, nvmlDeviceGetComputeRunningProcesses_v2),
            function!(nvml, nvmlDeviceGetComputeRunningProcesses),
        ),
        ProcessKind::Graphics => (
            function!(nvml, nvmlDeviceGetGraphicsRunningProcesses_v2),
            function!(nvml, nvmlDeviceGetGraphicsRunningProcesses),
        ),
        ProcessKind::Mps => (
            function!(nvml, nvmlDeviceGetMPSComputeRunningProcesses_v2),
            function!(nvml, nvmlDeviceGetMPSComputeRunningProcesses),
        ),
    };
    if let Ok(new) = new {
        // SAFETY: each of the functions above lists processes.
        let entries = unsafe { list_processes(device, new) }?.into_iter();
        return Ok(entries
            .map(|entry| RawProcess { pid: entry.pid, used: entry.usedGpuMemory })
            .collect());
    }
    // SAFETY: each of the functions above lists processes.
    let entries = unsafe { list_processes(device, old?) }?.into_iter();
    Ok(entries.map(|entry| RawProcess { pid: entry.pid, used: entry.usedGpuMemory }).collect())
}

/// nvml-wrapper makes this costly call twice, the first time only to learn the count.
pub fn process_samples(device: &NvmlDevice, since: u64) -> NvmlResult<Vec<RawProcessSample>> {
    const ROOMS: [u32; 3] = [128, 1024, 1 << 16];
    let get = function!(device.nvml(), nvmlDeviceGetProcessUtilization)?;
    for room in ROOMS {
        let mut samples = vec![nvmlProcessUtilizationSample_t::zeroed(); room as usize];
        let mut count = room;
        // SAFETY: `samples` has room for the `count` records that the call is allowed to write.
        match status(unsafe { get(handle(device), samples.as_mut_ptr(), &raw mut count, since) }) {
            Err(NvmlError::INSUFFICIENT_SIZE) => continue,
            outcome => outcome?,
        }
        let written = samples.iter().take(count as usize);
        return Ok(written
            .map(|one| RawProcessSample { pid: one.pid, time: one.timeStamp, percent: one.smUtil })
            .collect());
    }
    Err(NvmlError::INSUFFICIENT_SIZE)
}

pub fn fields(device: &NvmlDevice, queries: &[FieldQuery]) -> NvmlResult<Vec<NvmlResult<u64>>> {
    let get = function!(device.nvml(), nvmlDeviceGetFieldValues)?;
    let mut values: Vec<nvmlFieldValue_t> = queries.iter().copied().map(unanswered_field).collect();
    let count = c_int::try_from(values.len()).map_err(|_| NvmlError::INVALID_ARGUMENT)?;
    // SAFETY: the handle is valid, and `values` has `count` entries.
    status(unsafe { get(handle(device), count, values.as_mut_ptr()) })?;
    Ok(values.iter().map(field_value).collect())
}

/// A field that an old driver leaves untouched must not read as a successful zero.
fn unanswered_field(query: FieldQuery) -> nvmlFieldValue_t {
    nvmlFieldValue_t {
        fieldId: query.id,
        scopeId: query.scope,
        nvmlReturn: NvmlError::NOT_SUPPORTED.0,
        ..Zeroable::zeroed()
    }
}

fn field_value(field: &nvmlFieldValue_t) -> NvmlResult<u64> {
    status(field.nvmlReturn)?;
    // SAFETY: the union started as zeroes, and every member is a number, valid for any bits.
    let value = unsafe {
        match field.valueType {
            0 => Some(field.value.dVal).filter(|value| *value >= 0.0).map(whole),
            1 => Some(field.value.uiVal.into()),
            // `unsigned long` has 64 bits on every Linux that NVIDIA's driver supports.
            2 | 3 => Some(field.value.ullVal),
            4 => field.value.sllVal.try_into().ok(),
            5 => field.value.siVal.try_into().ok(),
            6 => Some(field.value.usVal.into()),
            _ => None,
        }
    };
    value.ok_or(NvmlError::UNKNOWN)
}

pub fn gpm_supported(device: &NvmlDevice) -> NvmlResult<u32> {
    let mut support = nvmlGpmSupport_t { version: 1, isSupportedDevice: 0 };
    let query = function!(device.nvml(), nvmlGpmQueryDeviceSupport)?;
    // SAFETY: the handle is valid, and the answer goes to a local.
    status(unsafe { query(handle(device), &raw mut support) })?;
    Ok(support.isSupportedDevice)
}

/// The driver allocates the sample, so dropping this hands it back.
pub struct OwnedGpmSample {
    nvml: &'static Nvml,
    raw: DriverPointer<nvmlGpmSample_st>,
}

impl OwnedGpmSample {
    pub fn take(device: &NvmlDevice) -> NvmlResult<Self> {
        let nvml = device.nvml();
        let allocate = function!(nvml, nvmlGpmSampleAlloc)?;
        // SAFETY: the answer goes to a local.
        let raw = DriverPointer(answer_of(|sample| unsafe { allocate(sample) })?);
        let sample = Self { nvml, raw };
        let fill = function!(nvml, nvmlGpmSampleGet)?;
        // SAFETY: the handle is valid, and the sample has just been allocated.
        status(unsafe { fill(handle(device), sample.raw.0) })?;
        Ok(sample)
    }

    pub fn metrics_until(&self, later: &Self, ids: &[u32]) -> NvmlResult<Vec<NvmlResult<f64>>> {
        // The first drivers with GPM take no more in one call.
        const MOST: usize = 96;
        let mut answers = Vec::with_capacity(ids.len());
        for ids in ids.chunks(MOST) {
            let get = function!(self.nvml, nvmlGpmMetricsGet)?;
            let mut request = nvmlGpmMetricsGet_t {
                version: 1,
                numMetrics: narrow(ids.len()),
                sample1: self.raw.0,
                sample2: later.raw.0,
                ..Zeroable::zeroed()
            };
            for (metric, id) in request.metrics.iter_mut().zip(ids) {
                metric.metricId = *id;
            }
            // SAFETY: both samples are alive, and the request has room for `numMetrics` answers.
            status(unsafe { get(&raw mut request) })?;
            let metrics = request.metrics[..ids.len()].iter();
            answers.extend(metrics.map(|metric| status(metric.nvmlReturn).map(|()| metric.value)));
        }
        Ok(answers)
    }
}

impl Drop for OwnedGpmSample {
    fn drop(&mut self) {
        if let Ok(free) = function!(self.nvml, nvmlGpmSampleFree) {
            // SAFETY: `take` allocated the sample, and nothing uses it after this.
            unsafe { free(self.raw.0) };
        }
    }
}

/// A set receives the Xid events of one GPU. Once it is registered, it lives as long as the
/// process.
pub struct XidEventSet {
    nvml: &'static Nvml,
    raw: DriverPointer<nvmlEventSet_st>,
}

impl XidEventSet {
    pub fn create(device: &NvmlDevice) -> NvmlResult<Self> {
        const XID_CRITICAL_ERROR: u64 = 8;
        let nvml = device.nvml();
        let create = function!(nvml, nvmlEventSetCreate)?;
        let register = function!(nvml, nvmlDeviceRegisterEvents)?;
        // SAFETY: the answer goes to a local.
        let set = answer_of(|set| unsafe { create(set) })?;
        // SAFETY: the handle is valid, and the set has just been made.
        let registered = status(unsafe { register(handle(device), XID_CRITICAL_ERROR, set) });
        if let (Err(_), Ok(free)) = (registered, function!(nvml, nvmlEventSetFree)) {
            // SAFETY: the set has just been made, and it is not kept.
            unsafe { free(set) };
        }
        registered.map(|()| Self { nvml, raw: DriverPointer(set) })
    }

    pub fn next(&self) -> NvmlResult<u64> {
        let wait = function!(self.nvml, nvmlEventSetWait_v2)?;
        let mut event = nvmlEventData_t::zeroed();
        // SAFETY: the set is never freed, and the answer goes to a local.
        status(unsafe { wait(self.raw.0, &raw mut event, 0) })?;
        Ok(event.eventData)
    }
}
