//! Names each CUDA call and spends its time.

use std::sync::Arc;
use std::time::Duration;

use super::costs;
use super::outcome::{TimedAnswer, valid};
use crate::driver::cuda::{
    Context, CopyKind, CudaError, CudaResult, Event, Kernel, Location, Module, Ordinal, Physical,
    Pool, Stream, Transfer,
};
use crate::driver::{Address, Cuda};
use crate::sample::PoolUse;
use crate::sim::calls::Answer;
use crate::sim::shared::SharedMachine;
use crate::sim::world::{BufferKind, EventEntry, EventState, PoolState, World};
use crate::units::{Bytes, narrow};

const NOT_INITIALIZED: CudaError = CudaError(3);

pub struct SimCuda {
    machine: Arc<SharedMachine>,
}

impl SimCuda {
    pub fn new(machine: Arc<SharedMachine>) -> Self {
        Self { machine }
    }

    /// Makes a call that may block, and so must take the world only for a moment at a time.
    fn call<T: Answer>(
        &self,
        name: &'static str,
        body: impl FnOnce() -> CudaResult<T>,
    ) -> CudaResult<T> {
        self.machine.call(name, |code| self.injected_error(CudaError(code)), body)
    }

    fn injected_error(&self, error: CudaError) -> CudaError {
        if error.is_sticky() {
            self.machine.world().poison(error);
        }
        error
    }

    fn with_world<T>(&self, body: impl FnOnce(&mut World) -> CudaResult<T>) -> CudaResult<T> {
        let mut world = self.machine.world();
        match world.objects.sticky {
            Some(error) => Err(error),
            None if world.objects.initialised => body(&mut world),
            None => Err(NOT_INITIALIZED),
        }
    }

    fn spend(&self, time: Duration) {
        if !time.is_zero() {
            self.machine.clock.sleep(time);
        }
    }

    /// Makes a call that takes no time to speak of.
    fn quick<T: Answer>(
        &self,
        name: &'static str,
        body: impl FnOnce(&mut World) -> CudaResult<T>,
    ) -> CudaResult<T> {
        self.call(name, || self.with_world(body))
    }

    /// Makes a call that takes `time` if it succeeds.
    fn slow<T: Answer>(
        &self,
        name: &'static str,
        time: Duration,
        body: impl FnOnce(&mut World) -> CudaResult<T>,
    ) -> CudaResult<T> {
        self.timed(name, |world| Ok(TimedAnswer { answer: body(world)?, time }))
    }

    /// Makes a call that works out its own time.
    fn timed<T: Answer>(
        &self,
        name: &'static str,
        body: impl FnOnce(&mut World) -> CudaResult<TimedAnswer<T>>,
    ) -> CudaResult<T> {
        self.call(name, || {
            let TimedAnswer { answer, time } = self.with_world(body)?;
            self.spend(time);
            Ok(answer)
        })
    }

    /// Waits for the work that uses a buffer, as CUDA does, and frees it.
    fn free_buffer(
        &self,
        name: &'static str,
        start: Address,
        kinds: &[BufferKind],
    ) -> CudaResult<()> {
        self.call(name, || {
            let size = self.with_world(|world| world.size_of(start, kinds))?;
            self.machine.wait_for_streams(|queue| queue.uses(start, size));
            self.with_world(|world| valid(world.memory.remove(start).is_some()))?;
            self.spend(costs::FREE);
            Ok(())
        })
    }
}

impl Cuda for SimCuda {
    fn init(&self) -> CudaResult<()> {
        self.call("cuInit", || {
            let time = self.machine.world().init_cuda()?;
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
            if let Some(gpu) = self.with_world(|world| world.last_retained(device))? {
                self.machine.wait_for_streams(|queue| queue.gpu == gpu);
                self.spend(costs::DESTROY_CONTEXT);
            }
            self.with_world(|world| world.release(device))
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
        self.quick("cuMemGetInfo", |world| {
            world.current().map(|current| world.free_memory(current.gpu))
        })
    }

    fn alloc(&self, size: Bytes) -> CudaResult<Address> {
        self.slow("cuMemAlloc", costs::ALLOC, |world| world.alloc(BufferKind::Device, size))
    }

    fn alloc_managed(&self, size: Bytes) -> CudaResult<Address> {
        self.slow("cuMemAllocManaged", costs::ALLOC, |world| world.alloc(BufferKind::Managed, size))
    }

    fn free(&self, start: Address) -> CudaResult<()> {
        self.free_buffer("cuMemFree", start, &[BufferKind::Device, BufferKind::Managed])
    }

    fn alloc_pinned(&self, size: Bytes, _write_combined: bool) -> CudaResult<Address> {
        self.slow("cuMemHostAlloc", costs::PINNING.time_for(size), |world| world.alloc_pinned(size))
    }

    fn free_pinned(&self, start: Address) -> CudaResult<()> {
        self.free_buffer("cuMemFreeHost", start, &[BufferKind::Pinned])
    }

    fn register(&self, start: Address, size: Bytes) -> CudaResult<()> {
        self.timed("cuMemHostRegister", |world| world.register(start, size).map(TimedAnswer::from))
    }

    fn unregister(&self, start: Address) -> CudaResult<()> {
        self.slow("cuMemHostUnregister", costs::FREE, |world| world.unregister(start))
    }

    fn device_address(&self, start: Address) -> CudaResult<Address> {
        self.quick("cuMemHostGetDevicePointer", |world| {
            world.current()?;
            let pinned = world.memory.kind_of(start, Bytes(1)) == Some(BufferKind::Pinned);
            valid(pinned || world.memory.is_registered(start, Bytes(1))).map(|()| start)
        })
    }

    fn create_stream(&self) -> CudaResult<Stream> {
        self.quick("cuStreamCreate", |world| {
            world.current().map(|current| world.open_stream(current.gpu, Some(current.context)))
        })
    }

    fn destroy_stream(&self, stream: Stream) -> CudaResult<()> {
        self.quick("cuStreamDestroy", |world| {
            world.owner_of(stream).map(|_| world.close_stream(stream))
        })
    }

    fn synchronize(&self, stream: Stream) -> CudaResult<()> {
        self.call("cuStreamSynchronize", || {
            let gpu = self.with_world(|world| world.owner_of(stream))?.gpu;
            self.machine.wait_for_streams(|queue| queue.id == stream);
            self.with_world(|world| world.trim_to_thresholds(gpu)).map(|time| self.spend(time))
        })
    }

    fn create_event(&self) -> CudaResult<Event> {
        self.quick("cuEventCreate", |world| {
            let context = world.current()?.context;
            let event = Event(world.objects.new_handle());
            world.objects.events.insert(event, EventEntry { context, state: EventState::Fresh });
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
            Ok(!matches!(world.event(event)?.state, EventState::Pending(_)))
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
            if self.with_world(|world| world.copy(transfer, stream))? {
                self.machine.wait_for_streams(|queue| queue.id == stream);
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
            let context = world.current()?.context;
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
        self.timed("cuMemPoolDestroy", |world| world.destroy_pool(pool).map(TimedAnswer::from))
    }

    fn set_release_threshold(&self, pool: Pool, keep: Bytes) -> CudaResult<()> {
        self.quick("cuMemPoolSetAttribute", |world| {
            world.pool(pool).map(|pool| pool.threshold = keep)
        })
    }

    fn trim_pool(&self, pool: Pool) -> CudaResult<()> {
        self.timed("cuMemPoolTrimTo", |world| world.trim(pool, Bytes::ZERO).map(TimedAnswer::from))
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
