//! CUDA through cudarc's raw layer. Its safe layer never enables peer access, allocates from a pool
//! that ignores it, and pins only write-combined memory.

use std::ffi::{CStr, c_int, c_void};
use std::fmt::Write;
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys;

use super::cuda_call::cuda;
use super::regions::{Origin, Regions, as_number, as_pointer};
use crate::driver::cuda::{
    Context, CopyKind, CudaError, CudaResult, Event, Kernel, Location, Module, Ordinal, Physical,
    Pool, Stream, Transfer,
};
use crate::driver::{Address, Cuda};
use crate::sample::PoolUse;
use crate::units::Bytes;

const KERNELS: &str = concat!(include_str!("../../../assets/kernels/kernels.ptx"), "\0");
const PORTABLE_AND_MAPPED: u32 = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;

pub struct RealCuda {
    regions: Arc<Regions>,
}

impl RealCuda {
    pub fn new(regions: Arc<Regions>) -> Self {
        Self { regions }
    }

    fn host_range(&self, start: Address, size: Bytes) -> CudaResult<*mut c_void> {
        self.regions.pointer(start, size).map(<*mut u8>::cast).map_err(|_| CudaError::INVALID_VALUE)
    }
}

/// Runs a call that stores its answer through a pointer.
fn answer<T>(mut value: T, call: impl FnOnce(*mut T) -> CudaResult<()>) -> CudaResult<T> {
    call(&raw mut value).map(|()| value)
}

fn new_handle<T>(call: impl FnOnce(*mut *mut T) -> CudaResult<()>) -> CudaResult<u64> {
    answer(null_mut(), call).map(as_number)
}

fn device_of(device: Ordinal) -> CudaResult<sys::CUdevice> {
    answer(0, |out| cuda!(cuDeviceGet(out, ordinal: device.0.cast_signed())))
}

fn on_device(device: Ordinal) -> sys::CUmemLocation {
    sys::CUmemLocation {
        type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
        id: device.0.cast_signed(),
    }
}

fn physical_on(device: Ordinal) -> sys::CUmemAllocationProp {
    sys::CUmemAllocationProp {
        type_: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
        requestedHandleTypes: sys::CUmemAllocationHandleType_enum(0),
        location: on_device(device),
        win32HandleMetaData: null_mut(),
        allocFlags: sys::CUmemAllocationProp_st__bindgen_ty_1 {
            compressionType: 0,
            gpuDirectRDMACapable: 0,
            usage: 0,
            reserved: [0; 4],
        },
    }
}

/// A kernel's name, its arguments, and the number of threads it needs.
fn launch_plan(kernel: Kernel) -> (&'static CStr, [u64; 3], u64) {
    // Enough loads in flight to fill any link, with few enough warps that their atomics are cheap.
    const READ_THREADS: u64 = 1 << 19;
    match kernel {
        Kernel::Copy { to, from, size } => (c"copy", [to.0, from.0, size.0], size.0.div_ceil(16)),
        Kernel::Read { sum, from, size } => (
            c"read",
            [sum.0, from.0, size.0],
            (size.0 / 16).clamp(32, READ_THREADS).next_multiple_of(32),
        ),
        Kernel::Link { buffer, nodes } => (c"link", [buffer.0, nodes, 0], nodes),
        Kernel::Chase { position, buffer, steps } => (c"chase", [position.0, buffer.0, steps], 1),
    }
}

impl Cuda for RealCuda {
    fn init(&self) -> CudaResult<()> {
        cuda!(cuInit(flags: 0))
    }

    fn device_count(&self) -> CudaResult<u32> {
        answer(0, |count| cuda!(cuDeviceGetCount(count))).map(c_int::unsigned_abs)
    }

    fn device_uuid(&self, device: Ordinal) -> CudaResult<String> {
        let device = device_of(device)?;
        // Version 2 would give a MIG device's own UUID, which matches no GPU of NVML's.
        let uuid =
            answer(sys::CUuuid { bytes: [0; 16] }, |out| cuda!(cuDeviceGetUuid(out, device)))?;
        Ok(uuid.bytes.iter().enumerate().fold("GPU".to_owned(), |mut text, (index, byte)| {
            let dash = if matches!(index, 0 | 4 | 6 | 8 | 10) { "-" } else { "" };
            _ = write!(text, "{dash}{byte:02x}");
            text
        }))
    }

    fn can_access_peer(&self, device: Ordinal, peer: Ordinal) -> CudaResult<bool> {
        let (device, peer) = (device_of(device)?, device_of(peer)?);
        Ok(answer(0, |out| cuda!(cuDeviceCanAccessPeer(out, device, peer)))? != 0)
    }

    fn retain_context(&self, device: Ordinal) -> CudaResult<Context> {
        let device = device_of(device)?;
        // Waits sleep rather than spin. Failing to set this costs only CPU time.
        _ = cuda!(cuDevicePrimaryCtxSetFlags_v2(device, flags: sys::CUctx_flags::CU_CTX_SCHED_BLOCKING_SYNC as u32));
        new_handle(|out| cuda!(cuDevicePrimaryCtxRetain(out, device))).map(Context)
    }

    fn release_context(&self, device: Ordinal) -> CudaResult<()> {
        cuda!(cuDevicePrimaryCtxRelease_v2(device: device_of(device)?))
    }

    fn set_context(&self, context: Context) -> CudaResult<()> {
        cuda!(cuCtxSetCurrent(context: as_pointer(context.0)))
    }

    fn enable_peer(&self, peer: Context) -> CudaResult<()> {
        cuda!(cuCtxEnablePeerAccess(peer: as_pointer(peer.0), flags: 0))
    }

    fn disable_peer(&self, peer: Context) -> CudaResult<()> {
        cuda!(cuCtxDisablePeerAccess(peer: as_pointer(peer.0)))
    }

    fn free_memory(&self) -> CudaResult<Bytes> {
        let mut total = 0;
        answer(0, |free| cuda!(cuMemGetInfo_v2(free, total: &raw mut total)))
            .map(|free| Bytes(free as u64))
    }

    fn alloc(&self, size: Bytes) -> CudaResult<Address> {
        answer(0, |out| cuda!(cuMemAlloc_v2(out, size: size.as_usize()))).map(Address)
    }

    fn alloc_managed(&self, size: Bytes) -> CudaResult<Address> {
        let flags = sys::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as u32;
        let start = answer(0, |out| cuda!(cuMemAllocManaged(out, size: size.as_usize(), flags)))?;
        Ok(self.regions.add(Address(start), size, Origin::Cuda))
    }

    fn free(&self, start: Address) -> CudaResult<()> {
        self.regions.remove(start, Origin::Cuda);
        cuda!(cuMemFree_v2(start: start.0))
    }

    fn alloc_pinned(&self, size: Bytes, write_combined: bool) -> CudaResult<Address> {
        let flags = PORTABLE_AND_MAPPED
            | if write_combined { sys::CU_MEMHOSTALLOC_WRITECOMBINED } else { 0 };
        let start = new_handle(|out| cuda!(cuMemHostAlloc(out, size: size.as_usize(), flags)))?;
        Ok(self.regions.add(Address(start), size, Origin::Cuda))
    }

    fn free_pinned(&self, start: Address) -> CudaResult<()> {
        self.regions.remove(start, Origin::Cuda).ok_or(CudaError::INVALID_VALUE)?;
        cuda!(cuMemFreeHost(start: as_pointer(start.0)))
    }

    fn register(&self, start: Address, size: Bytes) -> CudaResult<()> {
        cuda!(cuMemHostRegister_v2(start: self.host_range(start, size)?, size: size.as_usize(), flags: PORTABLE_AND_MAPPED))
    }

    fn unregister(&self, start: Address) -> CudaResult<()> {
        cuda!(cuMemHostUnregister(start: as_pointer(start.0)))
    }

    fn device_address(&self, start: Address) -> CudaResult<Address> {
        answer(
            0,
            |out| cuda!(cuMemHostGetDevicePointer_v2(out, start: as_pointer(start.0), flags: 0)),
        )
        .map(Address)
    }

    fn create_stream(&self) -> CudaResult<Stream> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        new_handle(|out| cuda!(cuStreamCreate(out, flags))).map(Stream)
    }

    fn destroy_stream(&self, stream: Stream) -> CudaResult<()> {
        cuda!(cuStreamDestroy_v2(stream: as_pointer(stream.0)))
    }

    fn synchronize(&self, stream: Stream) -> CudaResult<()> {
        cuda!(cuStreamSynchronize(stream: as_pointer(stream.0)))
    }

    fn create_event(&self) -> CudaResult<Event> {
        // The default flags keep timing on.
        new_handle(|out| cuda!(cuEventCreate(out, flags: 0))).map(Event)
    }

    fn destroy_event(&self, event: Event) -> CudaResult<()> {
        cuda!(cuEventDestroy_v2(event: as_pointer(event.0)))
    }

    fn record(&self, event: Event, stream: Stream) -> CudaResult<()> {
        cuda!(cuEventRecord(event: as_pointer(event.0), stream: as_pointer(stream.0)))
    }

    fn is_complete(&self, event: Event) -> CudaResult<bool> {
        match cuda!(cuEventQuery(event: as_pointer(event.0))) {
            Err(CudaError::NOT_READY) => Ok(false),
            result => result.map(|()| true),
        }
    }

    fn elapsed(&self, start: Event, end: Event) -> CudaResult<Duration> {
        let milliseconds = answer(
            0.0,
            |out| cuda!(cuEventElapsedTime(out, start: as_pointer(start.0), end: as_pointer(end.0))),
        )?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }

    fn copy(&self, transfer: Transfer, stream: Stream) -> CudaResult<()> {
        let Transfer { kind, to, from, size: bytes } = transfer;
        let (size, stream) = (bytes.as_usize(), as_pointer(stream.0));
        match kind {
            CopyKind::HostToDevice => {
                cuda!(cuMemcpyHtoDAsync_v2(to: to.0, from: self.host_range(from, bytes)?.cast_const(), size, stream))
            }
            CopyKind::DeviceToHost => {
                cuda!(cuMemcpyDtoHAsync_v2(to: self.host_range(to, bytes)?, from: from.0, size, stream))
            }
            CopyKind::OnDevice => cuda!(cuMemcpyDtoDAsync_v2(to: to.0, from: from.0, size, stream)),
            CopyKind::Peer { to: there, from: here } => {
                cuda!(cuMemcpyPeerAsync(to: to.0, there: as_pointer(there.0), from: from.0, here: as_pointer(here.0), size, stream))
            }
        }
    }

    fn fill(&self, start: Address, size: Bytes, byte: u8, stream: Stream) -> CudaResult<()> {
        cuda!(cuMemsetD8Async(start: start.0, byte, size: size.as_usize(), stream: as_pointer(stream.0)))
    }

    fn prefetch(
        &self,
        start: Address,
        size: Bytes,
        to: Location,
        stream: Stream,
    ) -> CudaResult<()> {
        const CPU: sys::CUdevice = -1;
        let (start, size, stream) = (start.0, size.as_usize(), as_pointer(stream.0));
        match to {
            Location::Device(device) => {
                cuda!(cuMemPrefetchAsync(start, size, device: device_of(device)?, stream))
            }
            Location::Host => cuda!(cuMemPrefetchAsync(start, size, device: CPU, stream)),
            Location::Node(node) => {
                let location = sys::CUmemLocation {
                    type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_HOST_NUMA,
                    id: node.0.cast_signed(),
                };
                cuda!(cuMemPrefetchAsync_v2(start, size, location, flags: 0, stream))
            }
        }
    }

    fn load_kernels(&self) -> CudaResult<Module> {
        new_handle(|out| cuda!(cuModuleLoadData(out, image: KERNELS.as_ptr().cast()))).map(Module)
    }

    fn unload_kernels(&self, module: Module) -> CudaResult<()> {
        cuda!(cuModuleUnload(module: as_pointer(module.0)))
    }

    fn launch(&self, module: Module, kernel: Kernel, stream: Stream) -> CudaResult<()> {
        let (name, mut arguments, threads) = launch_plan(kernel);
        let function = answer(
            null_mut(),
            |out| cuda!(cuModuleGetFunction(out, module: as_pointer(module.0), name: name.as_ptr())),
        )?;
        let block = u32::try_from(threads).unwrap_or(u32::MAX).min(256);
        let grid = u32::try_from(threads.div_ceil(256)).map_err(|_| CudaError::INVALID_VALUE)?;
        let mut pointers =
            arguments.each_mut().map(|argument| std::ptr::from_mut(argument).cast::<c_void>());
        cuda!(cuLaunchKernel(
            function, grid, grid_y: 1, grid_z: 1, block, block_y: 1, block_z: 1, shared: 0,
            stream: as_pointer(stream.0), parameters: pointers.as_mut_ptr(), extra: null_mut()
        ))
    }

    fn create_pool(&self, device: Ordinal) -> CudaResult<Pool> {
        let properties = sys::CUmemPoolProps {
            allocType: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            handleTypes: sys::CUmemAllocationHandleType_enum(0),
            location: on_device(device),
            win32SecurityAttributes: null_mut(),
            maxSize: 0,
            reserved: [0; 56],
        };
        new_handle(|out| cuda!(cuMemPoolCreate(out, properties: &raw const properties))).map(Pool)
    }

    fn destroy_pool(&self, pool: Pool) -> CudaResult<()> {
        cuda!(cuMemPoolDestroy(pool: as_pointer(pool.0)))
    }

    fn set_release_threshold(&self, pool: Pool, mut keep: Bytes) -> CudaResult<()> {
        let attribute = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        cuda!(cuMemPoolSetAttribute(pool: as_pointer(pool.0), attribute, value: (&raw mut keep.0).cast()))
    }

    fn trim_pool(&self, pool: Pool) -> CudaResult<()> {
        cuda!(cuMemPoolTrimTo(pool: as_pointer(pool.0), keep: 0))
    }

    fn pool_use(&self, pool: Pool) -> CudaResult<PoolUse> {
        use sys::CUmemPool_attribute as Attribute;
        let read = |attribute| {
            answer(0_u64, |out| cuda!(cuMemPoolGetAttribute(pool: as_pointer(pool.0), attribute, out: out.cast()))).map(Bytes)
        };
        Ok(PoolUse {
            used: read(Attribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT)?,
            used_peak: read(Attribute::CU_MEMPOOL_ATTR_USED_MEM_HIGH)?,
            reserved: read(Attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)?,
            reserved_peak: read(Attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH)?,
        })
    }

    fn alloc_from_pool(&self, pool: Pool, size: Bytes, stream: Stream) -> CudaResult<Address> {
        answer(0, |out| cuda!(cuMemAllocFromPoolAsync(out, size: size.as_usize(), pool: as_pointer(pool.0), stream: as_pointer(stream.0)))).map(Address)
    }

    fn free_to_pool(&self, start: Address, stream: Stream) -> CudaResult<()> {
        cuda!(cuMemFreeAsync(start: start.0, stream: as_pointer(stream.0)))
    }

    fn vmm_granularity(&self, device: Ordinal) -> CudaResult<Bytes> {
        let (properties, option) = (
            physical_on(device),
            sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM,
        );
        answer(0, |out| cuda!(cuMemGetAllocationGranularity(out, properties: &raw const properties, option))).map(|size| Bytes(size as u64))
    }

    fn vmm_reserve(&self, size: Bytes) -> CudaResult<Address> {
        answer(0, |out| cuda!(cuMemAddressReserve(out, size: size.as_usize(), alignment: 0, wanted: 0, flags: 0))).map(Address)
    }

    fn vmm_unreserve(&self, start: Address, size: Bytes) -> CudaResult<()> {
        cuda!(cuMemAddressFree(start: start.0, size: size.as_usize()))
    }

    fn vmm_create(&self, device: Ordinal, size: Bytes) -> CudaResult<Physical> {
        let properties = physical_on(device);
        answer(0, |out| cuda!(cuMemCreate(out, size: size.as_usize(), properties: &raw const properties, flags: 0))).map(Physical)
    }

    fn vmm_release(&self, memory: Physical) -> CudaResult<()> {
        cuda!(cuMemRelease(memory: memory.0))
    }

    fn vmm_map(&self, start: Address, size: Bytes, memory: Physical) -> CudaResult<()> {
        cuda!(cuMemMap(start: start.0, size: size.as_usize(), offset: 0, memory: memory.0, flags: 0))
    }

    fn vmm_allow(&self, start: Address, size: Bytes, device: Ordinal) -> CudaResult<()> {
        let access = sys::CUmemAccessDesc {
            location: on_device(device),
            flags: sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
        };
        cuda!(cuMemSetAccess(start: start.0, size: size.as_usize(), access: &raw const access, count: 1))
    }

    fn vmm_unmap(&self, start: Address, size: Bytes) -> CudaResult<()> {
        cuda!(cuMemUnmap(start: start.0, size: size.as_usize()))
    }
}
