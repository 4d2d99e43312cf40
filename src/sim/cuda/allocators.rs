//! Plain, managed and pinned allocations, pools, and virtual memory management.

use std::time::Duration;

use super::contexts::GpuContext;
use super::costs::{self, GPU_PAGE, POOL_CHUNK};
use super::outcome::{TimedAnswer, valid};
use crate::driver::Address;
use crate::driver::cuda::{CudaError, CudaResult, Ordinal, Physical, Pool};
use crate::sim::plan::MemoryPlace;
use crate::sim::world::{
    BufferKind, GpuCharge, PhysicalState, PoolState, RegisteredRange, SimBuffer, World,
};
use crate::units::Bytes;

const ALREADY_REGISTERED: CudaError = CudaError(712);
const NOT_REGISTERED: CudaError = CudaError(713);

struct VmmMapping {
    base: Address,
    memory: Physical,
}

fn is_whole_pages(size: Bytes) -> bool {
    size.0 > 0 && size.0.is_multiple_of(GPU_PAGE.0)
}

fn for_chunks(size: Bytes, each: Duration) -> Duration {
    each.mul_f64(size.share_of(POOL_CHUNK))
}

impl World {
    pub(super) fn take_memory(&mut self, gpu: usize, size: Bytes) -> CudaResult<()> {
        if size > self.free_memory(gpu) {
            return Err(CudaError::OUT_OF_MEMORY);
        }
        self.memory.held[gpu] += size;
        Ok(())
    }

    /// Managed memory is refused beyond what is free too, where a real GPU might hang.
    pub(super) fn alloc(&mut self, kind: BufferKind, size: Bytes) -> CudaResult<Address> {
        let GpuContext { context, gpu } = self.current()?;
        valid(size.0 > 0)?;
        let charge = size.rounded_up_to(if size < Bytes::mib(1) { Bytes(512) } else { GPU_PAGE });
        self.take_memory(gpu, charge)?;
        let place = (kind == BufferKind::Device).then_some(MemoryPlace::Gpu(gpu));
        let mut buffer = SimBuffer::new(kind, size, place, Some(context));
        buffer.charge = Some(GpuCharge { gpu, size: charge });
        Ok(self.memory.add(buffer))
    }

    pub(super) fn alloc_pinned(&mut self, size: Bytes) -> CudaResult<Address> {
        let context = self.current()?.context;
        valid(size.0 > 0)?;
        if size > self.host_memory_free() {
            return Err(CudaError::OUT_OF_MEMORY);
        }
        let place = MemoryPlace::Host(self.home_node());
        Ok(self.memory.add(SimBuffer::new(BufferKind::Pinned, size, Some(place), Some(context))))
    }

    /// Returns the size of the buffer at `start`, if it is of one of these kinds.
    pub(super) fn size_of(&mut self, start: Address, kinds: &[BufferKind]) -> CudaResult<Bytes> {
        self.current()?;
        let buffer = self.memory.buffers.get(&start).filter(|buffer| kinds.contains(&buffer.kind));
        buffer.map(|buffer| buffer.size).ok_or(CudaError::INVALID_VALUE)
    }

    /// Gives the time that it takes, most of which goes to pages that were never touched.
    pub(super) fn register(&mut self, start: Address, size: Bytes) -> CudaResult<Duration> {
        let context = self.current()?.context;
        valid(size.0 > 0 && self.memory.kind_of(start, size) == Some(BufferKind::Pageable))?;
        let before = self.memory.registered.range(..start + size).next_back();
        if before.is_some_and(|(base, range)| *base + range.size > start) {
            return Err(ALREADY_REGISTERED);
        }
        self.memory.registered.insert(start, RegisteredRange { size, context });
        let untouched = self.touch_pages(start, size);
        Ok(costs::PINNING.time_for(untouched) + costs::PINNING.time_for(size) / 8)
    }

    pub(super) fn unregister(&mut self, start: Address) -> CudaResult<()> {
        self.current()?;
        self.memory.registered.remove(&start).map(drop).ok_or(NOT_REGISTERED)
    }

    pub(super) fn pool(&mut self, pool: Pool) -> CudaResult<&mut PoolState> {
        self.objects.pools.get_mut(&pool).ok_or(CudaError::INVALID_VALUE)
    }

    pub(super) fn alloc_from_pool(
        &mut self,
        pool: Pool,
        size: Bytes,
    ) -> CudaResult<TimedAnswer<Address>> {
        valid(size.0 > 0)?;
        let PoolState { gpu, usage, .. } = *self.pool(pool)?;
        let growth = (usage.used + size - usage.reserved).rounded_up_to(POOL_CHUNK);
        if growth.0 > 0 {
            self.take_memory(gpu, growth)?;
        }
        let usage = &mut self.pool(pool)?.usage;
        usage.used += size;
        usage.reserved += growth;
        usage.used_peak = usage.used_peak.max(usage.used);
        usage.reserved_peak = usage.reserved_peak.max(usage.reserved);
        let start = self.memory.add(SimBuffer::new(
            BufferKind::Pooled(pool),
            size,
            Some(MemoryPlace::Gpu(gpu)),
            None,
        ));
        Ok(TimedAnswer {
            answer: start,
            time: costs::POOL_ALLOC + for_chunks(growth, costs::TAKE_CHUNK),
        })
    }

    pub(super) fn free_to_pool(&mut self, start: Address) -> CudaResult<()> {
        let Some(&SimBuffer { kind: BufferKind::Pooled(pool), size, .. }) =
            self.memory.buffers.get(&start)
        else {
            return Err(CudaError::INVALID_VALUE);
        };
        self.memory.remove(start);
        let usage = &mut self.pool(pool)?.usage;
        usage.used = usage.used - size;
        Ok(())
    }

    /// Releases unused chunks until the pool holds no more than `keep`. Gives the time that takes.
    pub(super) fn trim(&mut self, pool: Pool, keep: Bytes) -> CudaResult<Duration> {
        let PoolState { gpu, usage, .. } = self.pool(pool)?;
        let keep = Bytes(keep.0 - keep.0 % POOL_CHUNK.0).max(usage.used.rounded_up_to(POOL_CHUNK));
        let (gpu, released) = (*gpu, usage.reserved - keep);
        usage.reserved = usage.reserved - released;
        self.memory.give_back(gpu, released);
        Ok(for_chunks(released, costs::RELEASE_CHUNK))
    }

    /// CUDA trims a GPU's pools to their thresholds at each synchronisation.
    pub(super) fn trim_to_thresholds(&mut self, gpu: usize) -> CudaResult<Duration> {
        let pools = self.objects.pools.iter().filter(|(_, state)| state.gpu == gpu);
        let pools: Vec<_> = pools.map(|(pool, state)| (*pool, state.threshold)).collect();
        pools.into_iter().map(|(pool, keep)| self.trim(pool, keep)).sum()
    }

    /// This is stricter than CUDA, which would keep a pool with live allocations until they are freed.
    pub(super) fn destroy_pool(&mut self, pool: Pool) -> CudaResult<Duration> {
        valid(self.pool(pool)?.usage.used == Bytes::ZERO)?;
        let time = self.trim(pool, Bytes::ZERO)?;
        self.objects.pools.remove(&pool);
        Ok(time)
    }

    pub(super) fn vmm_reserve(&mut self, size: Bytes) -> CudaResult<Address> {
        valid(is_whole_pages(size))?;
        if size > Bytes::gib(1 << 16) {
            return Err(CudaError::OUT_OF_MEMORY);
        }
        let start = self.memory.reserve(size);
        self.objects.reservations.insert(start, size);
        Ok(start)
    }

    pub(super) fn vmm_unreserve(&mut self, start: Address, size: Bytes) -> CudaResult<()> {
        let unmapped = self.memory.buffers.range(start..start + size).next().is_none();
        valid(unmapped && self.objects.reservations.get(&start) == Some(&size))?;
        self.objects.reservations.remove(&start);
        Ok(())
    }

    pub(super) fn vmm_create(&mut self, device: Ordinal, size: Bytes) -> CudaResult<Physical> {
        let gpu = self.gpu_at(device)?;
        valid(is_whole_pages(size))?;
        self.take_memory(gpu, size)?;
        let memory = Physical(self.objects.new_handle());
        self.objects.physical.insert(memory, PhysicalState { gpu, size, released: false });
        Ok(memory)
    }

    fn physical(&mut self, memory: Physical) -> CudaResult<&mut PhysicalState> {
        let state = self.objects.physical.get_mut(&memory);
        state.filter(|state| !state.released).ok_or(CudaError::INVALID_VALUE)
    }

    pub(super) fn vmm_release(&mut self, memory: Physical) -> CudaResult<()> {
        self.physical(memory)?.released = true;
        self.drop_if_unused(memory);
        Ok(())
    }

    fn drop_if_unused(&mut self, memory: Physical) {
        if let Some(&PhysicalState { gpu, size, released: true }) =
            self.objects.physical.get(&memory)
            && !self.memory.buffers.values().any(|buffer| buffer.kind == BufferKind::Vmm(memory))
        {
            self.objects.physical.remove(&memory);
            self.memory.give_back(gpu, size);
        }
    }

    pub(super) fn vmm_map(
        &mut self,
        start: Address,
        size: Bytes,
        memory: Physical,
    ) -> CudaResult<()> {
        let PhysicalState { gpu, size: whole, .. } = *self.physical(memory)?;
        let range = self.objects.reservations.range(..=start).next_back();
        let reserved = range.is_some_and(|(base, length)| start + size <= *base + *length);
        let before = self.memory.buffers.range(..start + size).next_back();
        let vacant = before.is_none_or(|(base, buffer)| *base + buffer.size <= start);
        valid(reserved && vacant && size == whole && start.0.is_multiple_of(GPU_PAGE.0))?;
        let buffer =
            SimBuffer::new(BufferKind::Vmm(memory), size, Some(MemoryPlace::Gpu(gpu)), None);
        self.memory.buffers.insert(start, buffer);
        Ok(())
    }

    /// Finds the mappings that make up exactly this range.
    fn mappings(&self, start: Address, size: Bytes) -> CudaResult<Vec<VmmMapping>> {
        let mut covered = Bytes::ZERO;
        let mut mappings = Vec::new();
        for (base, buffer) in self.memory.buffers.range(start..start + size) {
            let BufferKind::Vmm(memory) = buffer.kind else { break };
            valid(*base == start + covered)?;
            covered += buffer.size;
            mappings.push(VmmMapping { base: *base, memory });
        }
        valid(size.0 > 0 && covered == size).map(|()| mappings)
    }

    pub(super) fn vmm_allow(
        &mut self,
        start: Address,
        size: Bytes,
        device: Ordinal,
    ) -> CudaResult<()> {
        let gpu = self.gpu_at(device)?;
        for VmmMapping { base, memory } in self.mappings(start, size)? {
            let home = self.objects.physical.get(&memory).map_or(gpu, |state| state.gpu);
            if home != gpu && !self.can_reach(gpu, home) {
                return Err(CudaError::INVALID_DEVICE);
            }
            self.memory.buffers.entry(base).and_modify(|buffer| buffer.allowed.push(gpu));
        }
        Ok(())
    }

    pub(super) fn vmm_unmap(&mut self, start: Address, size: Bytes) -> CudaResult<()> {
        for VmmMapping { base, memory } in self.mappings(start, size)? {
            self.memory.remove(base);
            self.drop_if_unused(memory);
        }
        Ok(())
    }
}
