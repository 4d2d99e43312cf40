//! Whether someone's job is on a GPU.

use super::devices::Devices;
use crate::driver::Nvml;
use crate::driver::nvml::{Quantity, RawMemory, RawProcess};
use crate::sample::{Failure, FailureKind, GpuId, ProcessKind};
use crate::units::{Bytes, counted};

/// Memory without a listed owner that no desktop or driver reserve explains.
const UNEXPLAINED: Bytes = Bytes::mib(1536);
/// The least that a CUDA context takes. Without that much in use, utilisation is a finished job's.
const A_CONTEXT: Bytes = Bytes::mib(200);

/// Used memory, or that of the fullest MIG slice where the whole GPU's is not told.
fn used_memory(nvml: &dyn Nvml, gpu: GpuId) -> Option<Bytes> {
    let used = |memory: RawMemory| {
        (memory.total > 0 && memory.used <= memory.total).then_some(Bytes(memory.used))
    };
    nvml.memory(gpu).ok().and_then(used).or_else(|| {
        let slots = nvml.quantity(gpu, Quantity::MaxMigDevices).ok()?.min(64);
        (0..slots).filter_map(|slot| used(nvml.mig_device(gpu, slot).ok()?.1.ok()?)).max()
    })
}

fn sign_of_job(devices: &Devices, gpu: GpuId) -> Option<String> {
    let nvml = devices.drivers.nvml.as_ref();
    let list = |kind| nvml.processes(gpu, kind).unwrap_or_default();
    let listed = nvml.processes(gpu, ProcessKind::Compute);
    let is_blind = listed.is_err();
    let (compute, graphics) = (
        [listed.unwrap_or_default(), list(ProcessKind::Mps)].concat(),
        list(ProcessKind::Graphics),
    );
    let has_context = devices.device(gpu).is_some();
    let others: Vec<&RawProcess> =
        compute.iter().filter(|process| Some(process.pid) != devices.own_pid()).collect();
    // If we could not tell which of them we are, one of them is us.
    let ourselves = usize::from(has_context && devices.own_pid().is_none());
    if let Some(first) = others.get(ourselves) {
        return Some(format!(
            "{} on it (PID {})",
            counted(others.len() - ourselves, "compute process"),
            first.pid
        ));
    }

    let sizes = compute.iter().chain(&graphics).map(|process| Bytes(process.used));
    let explained: Bytes = sizes.clone().filter(|size| size.0 != u64::MAX).sum();
    let ours_is_listed =
        !has_context || (!compute.is_empty() && sizes.clone().all(|size| size.0 != u64::MAX));
    let unexplained = used_memory(nvml, gpu).map(|used| used - explained);
    // With no list of processes, as under MIG, a context's worth is the only sign there is.
    let allowed = if is_blind { A_CONTEXT } else { UNEXPLAINED };
    if let Some(unexplained) =
        unexplained.filter(|unexplained| *unexplained > allowed && ours_is_listed)
    {
        return Some(format!("{unexplained} in use by something that cannot be seen from here"));
    }

    if devices.may_explain_utilization(gpu) {
        return None;
    }
    let Some(percent) =
        nvml.quantity(gpu, Quantity::UtilizationPercent).ok().filter(|percent| *percent <= 100)
    else {
        return (is_blind && unexplained.is_none())
            .then(|| "no way to tell whether a job is on it".to_owned());
    };
    let working = if graphics.is_empty() {
        percent >= 10 && unexplained.is_none_or(|size| size >= A_CONTEXT)
    } else {
        percent >= 60
    };
    working.then(|| format!("{percent}% utilisation"))
}

pub fn refuse_if_busy(devices: &Devices, gpus: &[GpuId]) -> Result<(), Failure> {
    let busy: Vec<(GpuId, String)> =
        gpus.iter().filter_map(|gpu| Some((*gpu, sign_of_job(devices, *gpu)?))).collect();
    let Some((gpu, sign)) = busy.first() else { return Ok(()) };
    let more = if busy.len() > 1 {
        format!(
            ", and so {} {}",
            if busy.len() > 2 { "are" } else { "is" },
            counted(busy.len() - 1, "other GPU")
        )
    } else {
        String::new()
    };
    Err(Failure::new(FailureKind::Busy, format!("{gpu} is busy, with {sign}{more}")))
}
