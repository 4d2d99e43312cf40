//! Single readings, with impossible values refused.

use super::handle::GpuHandle;
use crate::driver::nvml::{NvmlError, NvmlResult, Quantity, RawMemory, field};
use crate::sample::{Bar1, Memory, MigSlice, Missing, PcieErrors, PcieLink, Reading};
use crate::units::{Bytes, Millijoules};

/// This is far beyond any GPU's memory or BAR.
const MOST_BYTES: u64 = 1 << 48;

/// What a counter has gained since it was first read. A healthy card has old errors on it.
#[derive(Clone, Copy, Default)]
pub struct Gain {
    last: Option<u64>,
    gained: u64,
}

impl Gain {
    pub fn observe(&mut self, total: u64) -> u64 {
        let last = self.last.replace(total).unwrap_or(total);
        self.gained = self.gained.saturating_add(total.saturating_sub(last));
        self.gained
    }
}

/// No count comes near this bound, but "not available" is all ones.
pub fn checked_count(answer: Reading<u64>) -> Reading<u64> {
    Some(answer?).filter(|count| *count < 1 << 62).ok_or(Missing::Failed)
}

/// The same for a count that has only 32 bits.
pub fn checked_small_count(answer: Reading<u64>) -> Reading<u64> {
    Some(answer?).filter(|count| *count < u32::MAX.into()).ok_or(Missing::Failed)
}

pub fn checked_memory(answer: NvmlResult<RawMemory>) -> Reading<Memory> {
    let RawMemory { total, used, reserved } = answer?;
    if total == 0 {
        // Shared-memory systems have no total of their own.
        return Err(Missing::Unsupported);
    }
    if total > MOST_BYTES || used > total {
        return Err(Missing::Failed);
    }
    // A quota shim rewrites the total and the use, but leaves the whole card's reserve, which then
    // is no part of that total (Project-HAMi/HAMi-core#200).
    let reserved = reserved.filter(|reserved| *reserved <= total - used);
    Ok(Memory { total: Bytes(total), used: Bytes(used), reserved: reserved.map(Bytes) })
}

pub fn bar1(gpu: &GpuHandle) -> Reading<Bar1> {
    let memory = checked_memory(gpu.call("BAR1", |nvml, gpu| nvml.bar1(gpu)))?;
    Ok(Bar1 { total: memory.total, used: memory.used })
}

pub fn energy(gpu: &GpuHandle) -> Reading<Millijoules> {
    let [energy] = gpu.gpu_fields([field::TOTAL_ENERGY]);
    checked_count(energy).map(Millijoules)
}

pub fn pcie_link(gpu: &GpuHandle) -> Reading<PcieLink> {
    PcieLink::checked(gpu.quantity(Quantity::LinkGeneration)?, gpu.quantity(Quantity::LinkWidth)?)
}

/// GeForce cards run CUDA in P2, so that counts as full performance too.
pub fn full_performance(gpu: &GpuHandle) -> Reading<bool> {
    Ok(gpu.bounded(Quantity::PerformanceState, 15)? <= 2)
}

pub fn mig_slices(gpu: &GpuHandle) -> Vec<MigSlice> {
    let slots = gpu.bounded(Quantity::MaxMigDevices, 64).unwrap_or(0);
    (0..slots)
        .filter_map(|slot| gpu.call("MIG device", |nvml, gpu| nvml.mig_device(gpu, slot)).ok())
        .map(|slice| MigSlice { name: slice.name.into(), memory: checked_memory(slice.memory) })
        .collect()
}

/// Takes the Xids that are waiting, a few at a time so that a storm cannot hold up the poller.
pub fn new_xids(gpu: &GpuHandle) -> Reading<Vec<u64>> {
    let mut codes = Vec::new();
    while codes.len() < 16 {
        match gpu.call("Xid events", |nvml, gpu| nvml.next_xid(gpu)) {
            Ok(code @ 0..1000) => codes.push(code),
            Ok(_) => return Err(Missing::Failed),
            Err(error) if error == NvmlError::TIMEOUT || !codes.is_empty() => break,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(codes)
}

#[derive(Default)]
pub struct PcieErrorMeter {
    replays: Gain,
    correctable: Gain,
    uncorrectable: Gain,
}

impl PcieErrorMeter {
    pub fn read(&mut self, gpu: &GpuHandle) -> Reading<PcieErrors> {
        let ids = [
            field::PCIE_REPLAYS,
            field::PCIE_CORRECTABLE,
            field::PCIE_NON_FATAL,
            field::PCIE_FATAL,
        ];
        let [replays, correctable, non_fatal, fatal] = gpu.gpu_fields(ids).map(checked_small_count);
        let uncorrectable = non_fatal.and_then(|non_fatal| Ok(non_fatal + fatal?));
        Ok(PcieErrors {
            replays: self.replays.observe(replays?),
            correctable: correctable.ok().map(|total| self.correctable.observe(total)),
            uncorrectable: uncorrectable.ok().map(|total| self.uncorrectable.observe(total)),
            driver_total_replays: replays.ok(),
        })
    }
}
