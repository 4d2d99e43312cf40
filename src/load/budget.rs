//! All loads together stay within half of each GPU's free memory and a quarter of the host's.

use std::collections::BTreeMap;
use std::ops::Range;

use super::devices::Devices;
use super::host_memory;
use super::memory::{MemoryUse, total_at};
use super::plan::RunningFlow;
use crate::driver::nvml::{NvmlError, NvmlResult, RawMemory};
use crate::sample::{Failure, GpuId, LoadId, Place};
use crate::units::Bytes;

/// A context took 555 to 582 MiB on Hopper, and takes less on smaller GPUs.
const ASSUMED_CONTEXT_SIZE: Bytes = Bytes::mib(640);
const PLAUSIBLE_GPU_MEMORY: Range<u64> = 1..1 << 48;

/// The state of the memory in one place.
struct MemoryBalance {
    /// This much would be free if we held nothing.
    free: Bytes,
    /// This much is promised to running loads, or is taken or about to be taken by a context.
    promised: Bytes,
}

pub struct Budget {
    host: MemoryBalance,
    gpus: BTreeMap<GpuId, MemoryBalance>,
    /// These GPUs have no memory of their own, so what they need counts on the host too.
    sharing_host_memory: Vec<GpuId>,
}

impl Budget {
    /// The memory of the `replaced` load counts as free.
    pub fn measure(
        devices: &mut Devices,
        gpus: &[GpuId],
        running: &[RunningFlow],
        replaced: Option<LoadId>,
    ) -> Result<Self, Failure> {
        let available = host_memory::available(devices.drivers.host.as_ref()).ok_or_else(|| {
            Failure::refused("cannot read the host's available memory from /proc/meminfo")
        })?;
        let host = MemoryBalance {
            free: available + held_by_loads(running, replaced, Place::Host),
            promised: promised_to(running, replaced, Place::Host),
        };
        let mut budget = Self { host, gpus: BTreeMap::new(), sharing_host_memory: Vec::new() };
        for gpu in gpus {
            budget.measure_gpu(devices, *gpu, running, replaced)?;
        }
        Ok(budget)
    }

    fn measure_gpu(
        &mut self,
        devices: &mut Devices,
        gpu: GpuId,
        running: &[RunningFlow],
        replaced: Option<LoadId>,
    ) -> Result<(), Failure> {
        let reported = devices.drivers.nvml.memory(gpu);
        let free = match reported {
            Ok(memory) if PLAUSIBLE_GPU_MEMORY.contains(&memory.total) => {
                Bytes(memory.total) - Bytes(memory.used) - Bytes(memory.reserved.unwrap_or(0))
            }
            _ => free_memory_from_cuda(devices, gpu)?,
        };
        let promised = promised_to(running, replaced, Place::Gpu(gpu));
        if has_no_memory_of_its_own(reported) {
            self.sharing_host_memory.push(gpu);
            self.host.promised += promised;
        }
        let held_context =
            devices.context_size(gpu).map(|context| context.size.unwrap_or(ASSUMED_CONTEXT_SIZE));
        let balance = MemoryBalance {
            free: free
                + held_by_loads(running, replaced, Place::Gpu(gpu))
                + held_context.unwrap_or_default(),
            promised: promised + held_context.unwrap_or(ASSUMED_CONTEXT_SIZE),
        };
        self.gpus.insert(gpu, balance);
        Ok(())
    }

    pub fn check(&self, needs: &[MemoryUse]) -> Result<(), Failure> {
        for (gpu, balance) in self.gpus.iter().rev() {
            check_gpu(*gpu, balance, total_at(needs, Place::Gpu(*gpu)))?;
        }
        let on_host = needs.iter().filter(|need| self.is_host_memory(need.place));
        check_host(&self.host, on_host.map(|need| need.size).sum())
    }

    fn is_host_memory(&self, place: Place) -> bool {
        place.gpu().is_none_or(|gpu| self.sharing_host_memory.contains(&gpu))
    }
}

fn check_gpu(gpu: GpuId, balance: &MemoryBalance, needed: Bytes) -> Result<(), Failure> {
    let MemoryBalance { free, promised } = *balance;
    let limit = Bytes(free.0 / 2);
    if needed + promised <= limit {
        return Ok(());
    }
    Err(Failure::refused(format!(
        "over the memory budget: this needs {needed} on {gpu}, beside {promised} for the context \
         and other loads, but loads may use {limit}, half of its {free} free"
    )))
}

fn check_host(balance: &MemoryBalance, needed: Bytes) -> Result<(), Failure> {
    let MemoryBalance { free, promised } = *balance;
    let limit = Bytes(free.0 / 4);
    if needed + promised <= limit {
        return Ok(());
    }
    Err(Failure::refused(format!(
        "over the memory budget: this needs {needed} on the host, beside {promised} for other \
         loads, but loads may use {limit}, a quarter of its {free} available"
    )))
}

fn promised_to(running: &[RunningFlow], replaced: Option<LoadId>, place: Place) -> Bytes {
    let staying = running.iter().filter(|flow| !flow.belongs_to(replaced));
    staying.map(|flow| total_at(&flow.plan.needs, place)).sum()
}

/// An allocation load's buffers come and go, so they are counted back in as free only if the load
/// is about to stop.
fn held_by_loads(running: &[RunningFlow], replaced: Option<LoadId>, place: Place) -> Bytes {
    let counted = (running.iter())
        .filter(|flow| flow.belongs_to(replaced) || flow.control.request.spec.as_copy().is_some());
    counted.map(|flow| flow.report.lock().held_at(place)).sum()
}

/// MIG slices and shared-memory systems tell their free memory only to a context.
fn free_memory_from_cuda(devices: &mut Devices, gpu: GpuId) -> Result<Bytes, Failure> {
    let context = devices.open(gpu)?.context;
    let cuda = &devices.drivers.cuda;
    cuda.set_context(context)
        .and_then(|()| cuda.free_memory())
        .map_err(|error| error.during(&format!("cannot read {gpu}'s free memory")))
}

fn has_no_memory_of_its_own(reported: NvmlResult<RawMemory>) -> bool {
    match reported {
        Ok(memory) => memory.total == 0,
        Err(error) => error == NvmlError::NOT_SUPPORTED,
    }
}
