//! Chooses the size of a load's buffers, and works out how much memory its flows will take.

use std::time::Duration;

use super::budget::Budget;
use super::memory::MemoryUse;
use super::request::LoadRequest;
use crate::sample::{Failure, FlowEnds, Place};
use crate::spec::{AllocSpec, Allocator, Engine, LoadSpec};
use crate::units::{Bytes, Rate};

const DEFAULT_SIZE: Bytes = Bytes::mib(64);
/// A copy within one GPU must be well above the size of any GPU's cache.
const DEFAULT_LOCAL_SIZE: Bytes = Bytes::gib(1);
/// A default size is halved while memory is short, down to this.
const LEAST_DEFAULT_SIZE: Bytes = Bytes::kib(64);
/// The driver hands out GPU memory in these steps.
const GPU_PAGE: Bytes = Bytes::mib(2);
/// A pool takes GPU memory in these larger steps.
const POOL_STEP: Bytes = Bytes::mib(32);
/// While one scratch buffer's bytes cross the link, the CPU works on the other's.
pub const SCRATCH_BUFFERS: usize = 2;

#[derive(Clone, Copy)]
pub struct BufferSizes {
    /// One operation copies or allocates this much.
    pub operation: Bytes,
    /// The budget allows each flow this much for each of its scratch buffers.
    scratch_limit: Bytes,
}

impl BufferSizes {
    /// Takes the size that the spec gives, or else the largest default that fits the budget.
    pub fn choose(
        request: &LoadRequest,
        flows: &[FlowEnds],
        budget: &Budget,
    ) -> Result<Self, Failure> {
        let spec = &request.spec;
        let largest_default = request.largest_default.unwrap_or(DEFAULT_LOCAL_SIZE);
        let mut sizes = Self {
            operation: spec.size().unwrap_or_else(|| default_size(spec).min(largest_default)),
            scratch_limit: if flows.len() > 16 { Bytes::mib(1) } else { Bytes::mib(4) },
        };
        loop {
            let needs: Vec<MemoryUse> =
                flows.iter().flat_map(|ends| sizes.memory_needed(spec, *ends)).collect();
            let can_shrink = spec.size().is_none() && sizes.operation > LEAST_DEFAULT_SIZE;
            match budget.check(&needs) {
                Ok(()) => return Ok(sizes),
                Err(_) if can_shrink => sizes.operation = Bytes(sizes.operation.0 / 2),
                Err(over_budget) => return Err(over_budget),
            }
        }
    }

    /// A scratch buffer has room for at least the one word that a kernel gives as its answer.
    pub fn scratch(self) -> Bytes {
        self.scratch_limit.min(self.operation).max(Bytes(8))
    }

    pub fn memory_needed(self, spec: &LoadSpec, ends: FlowEnds) -> Vec<MemoryUse> {
        let mut needs =
            vec![MemoryUse { place: Place::Host, size: self.scratch_limit }; SCRATCH_BUFFERS];
        match spec {
            LoadSpec::Alloc(alloc) => {
                needs.push(MemoryUse { place: ends.from, size: self.peak_of(alloc) });
            }
            LoadSpec::Copy(copy) if matches!(copy.engine, Engine::Read | Engine::Chase) => {
                let answer = MemoryUse { place: ends.to, size: GPU_PAGE };
                needs.extend([self.buffer_at(ends.from), answer]);
            }
            LoadSpec::Copy(copy) => {
                needs.extend([self.buffer_at(ends.from), self.buffer_at(ends.to)]);
                // Managed memory has to fit on both sides: oversubscribing it can hang the GPU.
                if copy.memory.is_managed() {
                    let place = ends.first_gpu().map_or(Place::Host, Place::Gpu);
                    needs.push(MemoryUse { place, size: self.in_gpu_pages() });
                }
            }
        }
        needs
    }

    fn in_gpu_pages(self) -> Bytes {
        self.operation.rounded_up_to(GPU_PAGE)
    }

    fn buffer_at(self, place: Place) -> MemoryUse {
        let size = if place == Place::Host { self.operation } else { self.in_gpu_pages() };
        MemoryUse { place, size }
    }

    fn peak_of(self, alloc: &AllocSpec) -> Bytes {
        let count = u64::from(alloc.count);
        match alloc.allocator {
            Allocator::Pool => (self.operation * count).rounded_up_to(POOL_STEP) + POOL_STEP,
            Allocator::Plain | Allocator::Vmm => self.in_gpu_pages() * count,
        }
    }
}

fn default_size(spec: &LoadSpec) -> Bytes {
    let Some(copy) = spec.as_copy() else { return AllocSpec::DEFAULT_SIZE };
    let is_local =
        spec.single_pair().is_some_and(|FlowEnds { from, to }| from == to && from != Place::Host);
    let usual = if is_local { DEFAULT_LOCAL_SIZE } else { DEFAULT_SIZE };
    copy.rate.map_or(usual, |rate| largest_smooth_size(rate).min(usual))
}

/// A throttled load looks smooth only if it makes many copies in each sampling interval. So a copy
/// is what the rate allows in 10 ms, rounded down to a power of two.
fn largest_smooth_size(rate: Rate) -> Bytes {
    let allowed = rate.bytes_in(Duration::from_millis(10)).max(Bytes::kib(4));
    Bytes(1 << allowed.0.ilog2())
}
