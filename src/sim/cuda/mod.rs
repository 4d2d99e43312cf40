//! The CUDA driver. This file names the calls and spends their time; the others change the world.

mod allocators;
mod contexts;
pub mod costs;
mod work;

use std::sync::Arc;
use std::time::Duration;

use super::Simulator;
use super::calls::Answer;
use super::world::{EventState, Kind, PoolState, World};
use crate::driver::cuda::{
    Context, CopyKind, CudaError, CudaResult, Event, Kernel, Location, Module, Ordinal, Physical,
    Pool, Stream, Transfer,
};
use crate::driver::{Address, Cuda};
use crate::sample::PoolUse;
use crate::units::{Bytes, narrow};

const NOT_INITIALIZED: CudaError = CudaError(3);

pub struct SimCuda(pub Arc<Simulator>);

fn valid(holds: bool) -> CudaResult<()> {
    if holds { Ok(()) } else { Err(CudaError::INVALID_VALUE) }
}

impl SimCuda {
    /// A call that may block, and so takes the world only for a moment at a time.
    fn call<T: Answer>(
        &self,
        name: &'static str,
        body: impl FnOnce() -> CudaResult<T>,
    ) -> CudaResult<T> {
        let injected = |code| {
            if CudaError(code).is_sticky() {
                self.0.world().poison(CudaError(code));
            }
            CudaError(code)
        };
        self.0.call(name, injected, body)
    }

    fn with<T>(&self, body: impl FnOnce(&mut World) -> CudaResult<T>) -> CudaResult<T> {
        let mut world = self.0.world();
        match world.objects.sticky {
            Some(error) => Err(error),
            None if world.objects.initialised => body(&mut world),
            None => Err(NOT_INITIALIZED),
        }
    }

    fn spend(&self, time: Duration) {
        if !time.is_zero() {
            self.0.clock.sleep(time);
        }
    }

    /// A call that takes no time to speak of.
    fn quick<T: Answer>(
        &self,
        name: &'static str,
        body: impl FnOnce(&mut World) -> CudaResult<T>,
    ) -> CudaResult<T> {
        self.call(name, || self.with(body))
    }

    /// A call that takes `time` if it succeeds.
    fn slow<T: Answer>(
        &self,
        name: &'static str,
        time: Duration,
        body: impl FnOnce(&mut World) -> CudaResult<T>,
    ) -> CudaResult<T> {
        self.timed(name, |world| Ok((body(world)?, time)))
    }

    /// A call that works out its own time.
    fn timed<T: Answer>(
        &self,
        name: &'static str,
        body: impl FnOnce(&mut World) -> CudaResult<(T, Duration)>,
    ) -> CudaResult<T> {
        self.call(name, || {
            let (answer, time) = self.with(body)?;
            self.spend(time);
            Ok(answer)
        })
    }

    /// Waits for the work that uses a buffer, as CUDA does, and frees it.
    fn free_buffer(&self, name: &'static str, start: Address, kinds: &[Kind]) -> CudaResult<()> {
        self.call(name, || {
            let size = self.with(|world| world.size_of(start, kinds))?;
            self.0.wait_while(|queue| queue.uses(start, size));
            self.with(|world| valid(world.memory.remove(start).is_some()))?;
            self.spend(costs::FREE);
            Ok(())
        })
    }
}

impl Cuda for SimCuda {
    fn init(&self) -> CudaResult<()> {
        self.call("cuInit", || {
            let time = self.0.world().init_cuda()?;
            self.spend(time);
            Ok(())
        })
    }

    fn device_count(&self) -> CudaResult<u32> {
        self.quick("cuDeviceGetCount", |world| Ok(narrow(world.plan.cuda_order.len())))
    }

    fn device_uuid(&self, device: Ordinal) -> CudaResult<String> {
        self.quick("cuDeviceGetUuid", |world| Ok(world.plan.uuid(world.gpu_at(device)?)))
    }

    fn can_access_peer(&self, device: Ordinal, peer: Ordinal) -> CudaResult<bool> {
        self.quick("cuDeviceCanAccessPeer", |world| {
            Ok(world.can_reach(world.gpu_at(device)?, world.gpu_at(peer)?))
        })
    }

    fn retain_context(&self, device: Ordinal) -> CudaResult<Context> {
        self.timed("cuDevicePrimaryCtxRetain", |world| world.retain(device))
    }

    fn release_context(&self, device: Ordinal) -> CudaResult<()> {
        self.call("cuDevicePrimaryCtxRelease", || {
            if let Some(gpu) = self.with(|world| world.last_retained(device))? {
                self.0.wait_while(|queue| queue.gpu == gpu);
                self.spend(costs::DESTROY_CONTEXT);
            }
            self.with(|world| world.release(device))
        })
    }

    fn set_context(&self, context: Context) -> CudaResult<()> {
        self.quick("cuCtxSetCurrent", |world| {
            world.gpu_of(context).map(|_| world.thread().context = Some(context))
        })
    }

    fn enable_peer(&self, peer: Context) -> CudaResult<()> {
        self.slow("cuCtxEnablePeerAccess", costs::MAP_PEER, |world| world.enable_peer(peer))
    }

    fn disable_peer(&self, peer: Context) -> CudaResult<()> {
        self.slow("cuCtxDisablePeerAccess", costs::MAP_PEER, |world| world.disable_peer(peer))
    }

    fn free_memory(&self) -> CudaResult<Bytes> {
        self.quick("cuMemGetInfo", |world| world.current().map(|(_, gpu)| world.free_memory(gpu)))
    }

    fn alloc(&self, size: Bytes) -> CudaResult<Address> {
        self.slow("cuMemAlloc", costs::ALLOC, |world| world.alloc(Kind::Device, size))
    }

    fn alloc_managed(&self, size: Bytes) -> CudaResult<Address> {
        self.slow("cuMemAllocManaged", costs::ALLOC, |world| world.alloc(Kind::Managed, size))
    }

    fn free(&self, start: Address) -> CudaResult<()> {
        self.free_buffer("cuMemFree", start, &[Kind::Device, Kind::Managed])
    }

    fn alloc_pinned(&self, size: Bytes, _write_combined: bool) -> CudaResult<Address> {
        self.slow("cuMemHostAlloc", costs::PINNING.time_for(size), |world| world.alloc_pinned(size))
    }

    fn free_pinned(&self, start: Address) -> CudaResult<()> {
        self.free_buffer("cuMemFreeHost", start, &[Kind::Pinned])
    }

    fn register(&self, start: Address, size: Bytes) -> CudaResult<()> {
        self.timed("cuMemHostRegister", |world| Ok(((), world.register(start, size)?)))
    }

    fn unregister(&self, start: Address) -> CudaResult<()> {
        self.slow("cuMemHostUnregister", costs::FREE, |world| world.unregister(start))
    }

    fn device_address(&self, start: Address) -> CudaResult<Address> {
        self.quick("cuMemHostGetDevicePointer", |world| {
            world.current()?;
            let found = world.memory.find(start, Bytes(1));
            let pinned = found.is_some_and(|(buffer, _)| buffer.kind == Kind::Pinned);
            valid(pinned || world.memory.is_registered(start, Bytes(1))).map(|()| start)
        })
    }

    fn create_stream(&self) -> CudaResult<Stream> {
        self.quick("cuStreamCreate", |world| {
            world.current().map(|(context, gpu)| world.open_stream(gpu, Some(context)))
        })
    }

    fn destroy_stream(&self, stream: Stream) -> CudaResult<()> {
        self.quick("cuStreamDestroy", |world| {
            world.owner_of(stream).map(|_| world.close_stream(stream))
        })
    }

    fn synchronize(&self, stream: Stream) -> CudaResult<()> {
        self.call("cuStreamSynchronize", || {
            let (_, gpu) = self.with(|world| world.owner_of(stream))?;
            self.0.wait_while(|queue| queue.id == stream);
            self.with(|world| world.trim_to_thresholds(gpu)).map(|time| self.spend(time))
        })
    }

    fn create_event(&self) -> CudaResult<Event> {
        self.quick("cuEventCreate", |world| {
            let (context, _) = world.current()?;
            let event = Event(world.objects.new_handle());
            world.objects.events.insert(event, (context, EventState::Fresh));
            Ok(event)
        })
    }

    fn destroy_event(&self, event: Event) -> CudaResult<()> {
        self.quick("cuEventDestroy", |world| {
            world.objects.events.remove(&event).map(drop).ok_or(CudaError::INVALID_HANDLE)
        })
    }

    fn record(&self, event: Event, stream: Stream) -> CudaResult<()> {
        self.quick("cuEventRecord", |world| world.record(event, stream))
    }

    fn is_complete(&self, event: Event) -> CudaResult<bool> {
        self.quick("cuEventQuery", |world| {
            Ok(!matches!(world.event(event)?, EventState::Pending(_)))
        })
    }

    fn elapsed(&self, start: Event, end: Event) -> CudaResult<Duration> {
        self.quick("cuEventElapsedTime", |world| world.elapsed(start, end))
    }

    fn copy(&self, transfer: Transfer, stream: Stream) -> CudaResult<()> {
        let name = match transfer.kind {
            CopyKind::HostToDevice => "cuMemcpyHtoDAsync",
            CopyKind::DeviceToHost => "cuMemcpyDtoHAsync",
            CopyKind::OnDevice => "cuMemcpyDtoDAsync",
            CopyKind::Peer { .. } => "cuMemcpyPeerAsync",
        };
        self.call(name, || {
            if self.with(|world| world.copy(transfer, stream))? {
                self.0.wait_while(|queue| queue.id == stream);
            }
            Ok(())
        })
    }

    fn fill(&self, start: Address, size: Bytes, byte: u8, stream: Stream) -> CudaResult<()> {
        self.quick("cuMemsetD8Async", |world| world.fill(start, size, byte, stream))
    }

    fn prefetch(
        &self,
        start: Address,
        size: Bytes,
        to: Location,
        stream: Stream,
    ) -> CudaResult<()> {
        self.quick("cuMemPrefetchAsync", |world| world.prefetch(start, size, to, stream))
    }

    fn load_kernels(&self) -> CudaResult<Module> {
        self.slow("cuModuleLoadData", costs::LOAD_KERNELS, |world| {
            let (context, _) = world.current()?;
            if !world.plan.host.jit {
                return Err(CudaError::NO_JIT_COMPILER);
            }
            let module = Module(world.objects.new_handle());
            world.objects.modules.insert(module, context);
            Ok(module)
        })
    }

    fn unload_kernels(&self, module: Module) -> CudaResult<()> {
        self.quick("cuModuleUnload", |world| {
            world.current()?;
            world.objects.modules.remove(&module).map(drop).ok_or(CudaError::INVALID_HANDLE)
        })
    }

    fn launch(&self, module: Module, kernel: Kernel, stream: Stream) -> CudaResult<()> {
        self.quick("cuLaunchKernel", |world| world.launch(module, kernel, stream))
    }

    fn create_pool(&self, device: Ordinal) -> CudaResult<Pool> {
        self.quick("cuMemPoolCreate", |world| {
            let state = PoolState {
                gpu: world.gpu_at(device)?,
                threshold: Bytes::ZERO,
                usage: PoolUse::default(),
            };
            let pool = Pool(world.objects.new_handle());
            world.objects.pools.insert(pool, state);
            Ok(pool)
        })
    }

    fn destroy_pool(&self, pool: Pool) -> CudaResult<()> {
        self.timed("cuMemPoolDestroy", |world| Ok(((), world.destroy_pool(pool)?)))
    }

    fn set_release_threshold(&self, pool: Pool, keep: Bytes) -> CudaResult<()> {
        self.quick("cuMemPoolSetAttribute", |world| {
            world.pool(pool).map(|pool| pool.threshold = keep)
        })
    }

    fn trim_pool(&self, pool: Pool) -> CudaResult<()> {
        self.timed("cuMemPoolTrimTo", |world| Ok(((), world.trim(pool, Bytes::ZERO)?)))
    }

    fn pool_use(&self, pool: Pool) -> CudaResult<PoolUse> {
        self.quick("cuMemPoolGetAttribute", |world| Ok(world.pool(pool)?.usage))
    }

    fn alloc_from_pool(&self, pool: Pool, size: Bytes, stream: Stream) -> CudaResult<Address> {
        self.timed("cuMemAllocFromPoolAsync", |world| {
            world.owner_of(stream).and_then(|_| world.alloc_from_pool(pool, size))
        })
    }

    fn free_to_pool(&self, start: Address, stream: Stream) -> CudaResult<()> {
        self.slow("cuMemFreeAsync", costs::POOL_FREE, |world| {
            world.owner_of(stream).and_then(|_| world.free_to_pool(start))
        })
    }

    fn vmm_granularity(&self, device: Ordinal) -> CudaResult<Bytes> {
        self.quick("cuMemGetAllocationGranularity", |world| {
            world.gpu_at(device).map(|_| costs::GPU_PAGE)
        })
    }

    fn vmm_reserve(&self, size: Bytes) -> CudaResult<Address> {
        self.slow("cuMemAddressReserve", costs::VMM_ADDRESSES, |world| world.vmm_reserve(size))
    }

    fn vmm_unreserve(&self, start: Address, size: Bytes) -> CudaResult<()> {
        self.slow("cuMemAddressFree", costs::VMM_ADDRESSES, |world| {
            world.vmm_unreserve(start, size)
        })
    }

    fn vmm_create(&self, device: Ordinal, size: Bytes) -> CudaResult<Physical> {
        self.slow("cuMemCreate", costs::VMM_MEMORY, |world| world.vmm_create(device, size))
    }

    fn vmm_release(&self, memory: Physical) -> CudaResult<()> {
        self.slow("cuMemRelease", costs::VMM_MEMORY, |world| world.vmm_release(memory))
    }

    fn vmm_map(&self, start: Address, size: Bytes, memory: Physical) -> CudaResult<()> {
        self.slow("cuMemMap", costs::VMM_ADDRESSES, |world| world.vmm_map(start, size, memory))
    }

    fn vmm_allow(&self, start: Address, size: Bytes, device: Ordinal) -> CudaResult<()> {
        self.slow("cuMemSetAccess", costs::VMM_PAGE_TABLES, |world| {
            world.vmm_allow(start, size, device)
        })
    }

    fn vmm_unmap(&self, start: Address, size: Bytes) -> CudaResult<()> {
        self.slow("cuMemUnmap", costs::VMM_PAGE_TABLES, |world| world.vmm_unmap(start, size))
    }
}
