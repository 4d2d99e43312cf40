//! Single readings, with impossible values refused.

use crate::driver::Nvml;
use crate::driver::nvml::{FieldQuery, NvmlError, Quantity, RawMemory, field};
use crate::sample::{
    Bar1, Fabric, GpuId, Memory, MigSlice, Missing, PcieErrors, PcieLink, Reading,
};
use crate::units::Bytes;

/// Far beyond any GPU's memory or BAR.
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

pub fn bounded(nvml: &dyn Nvml, gpu: GpuId, which: Quantity, most: u32) -> Reading<u32> {
    Some(nvml.quantity(gpu, which)?).filter(|value| *value <= most).ok_or(Missing::Failed)
}

pub fn checked_memory(raw: RawMemory) -> Reading<Memory> {
    let held = raw.used.saturating_add(raw.reserved.unwrap_or(0));
    match raw.total {
        // Shared-memory systems have no total of their own.
        0 => Err(Missing::Unsupported),
        total if total > MOST_BYTES || held > total => Err(Missing::Failed),
        total => Ok(Memory {
            total: Bytes(total),
            used: Bytes(raw.used),
            reserved: raw.reserved.map(Bytes),
        }),
    }
}

pub fn bar1(nvml: &dyn Nvml, gpu: GpuId) -> Reading<Bar1> {
    checked_memory(nvml.bar1(gpu)?).map(|memory| Bar1 { total: memory.total, used: memory.used })
}

pub fn pcie_link(nvml: &dyn Nvml, gpu: GpuId) -> Reading<PcieLink> {
    PcieLink::checked(
        nvml.quantity(gpu, Quantity::LinkGeneration)?,
        nvml.quantity(gpu, Quantity::LinkWidth)?,
    )
}

/// GeForce cards run CUDA in P2, so that counts as full performance too.
pub fn full_performance(nvml: &dyn Nvml, gpu: GpuId) -> Reading<bool> {
    Ok(bounded(nvml, gpu, Quantity::PerformanceState, 15)? <= 2)
}

pub fn fabric(nvml: &dyn Nvml, gpu: GpuId) -> Reading<Fabric> {
    match nvml.fabric(gpu)? {
        (0, _) => Err(Missing::Unsupported),
        (1, _) => Ok(Fabric::NotStarted),
        (2, _) => Ok(Fabric::InProgress),
        (3, 0) => Ok(Fabric::Ready),
        (3, status) => Ok(Fabric::Failed(status)),
        _ => Err(Missing::Failed),
    }
}

pub fn mig_slices(nvml: &dyn Nvml, gpu: GpuId) -> Vec<MigSlice> {
    let slots = bounded(nvml, gpu, Quantity::MaxMigDevices, 64).unwrap_or(0);
    let slices = (0..slots).filter_map(|slot| nvml.mig_device(gpu, slot).ok());
    slices
        .map(|(name, memory)| MigSlice {
            name: name.into(),
            memory: memory.map_err(Missing::from).and_then(checked_memory),
        })
        .collect()
}

/// The Xids that are waiting; a few at a time, so that a storm cannot hold up the poller.
pub fn new_xids(nvml: &dyn Nvml, gpu: GpuId) -> Reading<Vec<u64>> {
    let mut codes = Vec::new();
    while codes.len() < 16 {
        match nvml.next_xid(gpu) {
            Ok(code @ 0..1000) => codes.push(code),
            Ok(_) => return Err(Missing::Failed),
            Err(error) if error == NvmlError::TIMEOUT || !codes.is_empty() => break,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(codes)
}

#[derive(Default)]
pub struct PcieErrorMeter([Gain; 3]);

impl PcieErrorMeter {
    pub fn read(&mut self, nvml: &dyn Nvml, gpu: GpuId) -> Reading<PcieErrors> {
        let ids = [
            field::PCIE_REPLAYS,
            field::PCIE_CORRECTABLE,
            field::PCIE_NON_FATAL,
            field::PCIE_FATAL,
        ];
        let answers = nvml.fields(gpu, &ids.map(FieldQuery::of))?;
        let count = |index: usize| -> Reading<u64> {
            Some((*answers.get(index).ok_or(Missing::Failed)?)?)
                .filter(|count| *count < u32::MAX.into())
                .ok_or(Missing::Failed)
        };
        Ok(PcieErrors {
            replays: self.0[0].observe(count(0)?),
            correctable: count(1).ok().map(|total| self.0[1].observe(total)),
            uncorrectable: count(2)
                .ok()
                .zip(count(3).ok())
                .map(|(some, fatal)| self.0[2].observe(some + fatal)),
        })
    }
}
