//! Keeps loads off the GPUs that someone's job is on.

use super::devices::Devices;
use crate::driver::Nvml;
use crate::driver::nvml::{Quantity, RawMemory};
use crate::model::facts::{JobSign, Occupancy, OwnPresence};
use crate::sample::{Failure, FailureKind, GpuId, Keyword, Machine, Process, ProcessKind};
use crate::units::{Bytes, counted};

/// A broken driver could claim any number of MIG slices.
const MOST_MIG_SLICES: u32 = 64;

/// A survey lists each GPU, unless CUDA could not be started.
pub type Survey = Result<Vec<SurveyedGpu>, Failure>;

pub struct SurveyedGpu {
    pub id: GpuId,
    /// This gives the reason if the GPU is busy or CUDA does not show it.
    pub usable: Result<(), Failure>,
}

/// Starts CUDA without making a context, and finds out which GPUs can be loaded.
pub fn survey(devices: &mut Devices, machine: &Machine) -> Survey {
    devices.start_cuda(machine)?;
    Ok(machine
        .ids()
        .into_iter()
        .map(|id| SurveyedGpu { id, usable: check_usable(devices, id) })
        .collect())
}

fn check_usable(devices: &Devices, gpu: GpuId) -> Result<(), Failure> {
    devices.ordinal(gpu)?;
    refuse_if_busy(devices, &[gpu])
}

fn used_if_plausible(memory: RawMemory) -> Option<Bytes> {
    (memory.total > 0 && memory.used <= memory.total).then_some(Bytes(memory.used))
}

/// Returns the used memory, or that of the fullest MIG slice if the driver does not tell the whole
/// GPU's.
fn used_memory(nvml: &dyn Nvml, gpu: GpuId) -> Option<Bytes> {
    nvml.memory(gpu).ok().and_then(used_if_plausible).or_else(|| {
        let slots = nvml.quantity(gpu, Quantity::MaxMigDevices).ok()?.min(MOST_MIG_SLICES);
        let slices = (0..slots).filter_map(|slot| nvml.mig_device(gpu, slot).ok());
        slices.filter_map(|slice| used_if_plausible(slice.memory.ok()?)).max()
    })
}

/// Returns `None` if the driver will not list the compute processes.
fn processes(nvml: &dyn Nvml, gpu: GpuId) -> Option<Vec<Process>> {
    let mut all = Vec::new();
    for kind in ProcessKind::ALL.iter().copied() {
        match nvml.processes(gpu, kind) {
            Ok(listed) => all.extend(listed.into_iter().map(|raw| raw.into_process(kind))),
            Err(_) if kind == ProcessKind::Compute => return None,
            Err(_) => {}
        }
    }
    Some(all)
}

/// The driver is asked afresh, because the last frame may be an hour old.
fn other_job(devices: &Devices, gpu: GpuId) -> Option<JobSign> {
    let nvml = devices.drivers.nvml.as_ref();
    let processes = processes(nvml, gpu);
    let occupancy = Occupancy {
        processes: processes.as_deref(),
        used_memory: used_memory(nvml, gpu).filter(|_| !devices.shares_memory_with_host(gpu)),
        utilization_percent: nvml
            .quantity(gpu, Quantity::UtilizationPercent)
            .ok()
            .filter(|percent| *percent <= 100),
        own: OwnPresence {
            pid: devices.own_pid(),
            has_context: devices.device(gpu).is_some(),
            may_explain_utilization: devices.may_explain_utilization(gpu),
        },
    };
    occupancy.other_job()
}

pub fn refuse_if_busy(devices: &Devices, gpus: &[GpuId]) -> Result<(), Failure> {
    let mut busy = gpus.iter().filter_map(|gpu| Some((*gpu, other_job(devices, *gpu)?)));
    let Some((gpu, sign)) = busy.next() else { return Ok(()) };
    let others = match busy.count() {
        0 => String::new(),
        1 => ", and so is 1 other GPU".to_owned(),
        more => format!(", and so are {}", counted(more, "other GPU")),
    };
    Err(Failure::new(FailureKind::Busy, format!("{gpu} is busy, with {sign}{others}")))
}
