//! Streams, and the work that is queued on them.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys;
use parking_lot::{Mutex, MutexGuard};

use super::address_space::AddressSpace;
use super::allocation::Allocation;
use super::cuda_context::{self, PrimaryContext};
use super::cuda_in_flight::WorkInFlight;
use super::cuda_kernels::{KernelModule, LaunchPlan};
use super::cuda_pool::MemoryPool;
use super::owned::{Owned, Release, Shared};
use super::pointer::{DriverPointer, pointer_to};
use super::{cuda_api as api, cuda_device};
use crate::driver::AddressRange;
use crate::driver::cuda::{CudaError, CudaResult, Kernel, Location, Transfer};
use crate::units::Bytes;

const THREADS_PER_BLOCK: u32 = 256;

/// This is a `CopyKind` whose contexts have been looked up.
pub enum CopyDirection {
    HostToDevice,
    DeviceToHost,
    OnDevice,
    Peer { to: Shared<PrimaryContext>, from: Shared<PrimaryContext> },
}

pub struct CudaStream {
    raw: DriverPointer<sys::CUstream_st>,
    context: Shared<PrimaryContext>,
    space: Arc<AddressSpace>,
    in_flight: Mutex<WorkInFlight>,
}

impl CudaStream {
    pub fn create(space: Arc<AddressSpace>) -> CudaResult<Shared<Self>> {
        let context = cuda_context::current()?;
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        let mut raw = null_mut();
        // SAFETY: the context is alive, and the answer goes to a local.
        unsafe { api::cuStreamCreate(&raw mut raw, flags) }?;
        let raw = DriverPointer(raw);
        Ok(Owned::share(Self { raw, context, space, in_flight: Mutex::default() }))
    }

    pub fn raw(&self) -> sys::CUstream {
        self.raw.0
    }

    pub fn belongs_to(&self, context: &Shared<PrimaryContext>) -> bool {
        Arc::ptr_eq(&self.context, context)
    }

    /// A call keeps this until it returns, so that the account has the same order as the stream. A
    /// second thread is refused rather than made to wait, since the first may be stuck.
    pub fn in_flight(&self) -> CudaResult<MutexGuard<'_, WorkInFlight>> {
        self.in_flight.try_lock().ok_or(CudaError::INVALID_HANDLE)
    }

    pub fn synchronize(&self) -> CudaResult<()> {
        let mut in_flight = self.in_flight()?;
        // SAFETY: the stream is alive.
        let result = unsafe { api::cuStreamSynchronize(self.raw()) };
        // A sticky error has ended all the work of the process.
        if result.err().is_none_or(CudaError::is_sticky) {
            in_flight.finish_all();
        }
        result
    }

    pub fn copy(&self, transfer: Transfer, direction: &CopyDirection) -> CudaResult<()> {
        let Transfer { to, from, size, .. } = transfer;
        let _current = cuda_context::current()?;
        let mut in_flight = self.in_flight()?;
        in_flight.hold_memory(AddressRange { start: to, size }, &self.space)?;
        in_flight.hold_memory(AddressRange { start: from, size }, &self.space)?;
        let (size, stream) = (size.as_usize(), self.raw());
        // SAFETY: the stream and the contexts are alive. Both ranges are in allocations that are
        // held until the copy has ended, and the driver tells host from GPU memory by its address.
        unsafe {
            match direction {
                CopyDirection::HostToDevice => {
                    api::cuMemcpyHtoDAsync_v2(to.0, pointer_to::<c_void>(from), size, stream)
                }
                CopyDirection::DeviceToHost => {
                    api::cuMemcpyDtoHAsync_v2(pointer_to(to), from.0, size, stream)
                }
                CopyDirection::OnDevice => api::cuMemcpyDtoDAsync_v2(to.0, from.0, size, stream),
                CopyDirection::Peer { to: there, from: here } => {
                    api::cuMemcpyPeerAsync(to.0, there.raw(), from.0, here.raw(), size, stream)
                }
            }
        }
    }

    pub fn fill(&self, range: AddressRange, byte: u8) -> CudaResult<()> {
        let _current = cuda_context::current()?;
        let mut in_flight = self.in_flight()?;
        in_flight.hold_memory(range, &self.space)?;
        // SAFETY: the stream is alive, and the memory is held until the work has ended.
        unsafe { api::cuMemsetD8Async(range.start.0, byte, range.size.as_usize(), self.raw()) }
    }

    pub fn prefetch(&self, range: AddressRange, to: Location) -> CudaResult<()> {
        const CPU: sys::CUdevice = -1;
        let _current = cuda_context::current()?;
        let mut in_flight = self.in_flight()?;
        in_flight.hold_memory(range, &self.space)?;
        let (start, size) = (range.start.0, range.size.as_usize());
        let device = match to {
            Location::Device(device) => cuda_device::handle(device)?,
            Location::Host => CPU,
            Location::Node(node) => {
                let node = sys::CUmemLocation {
                    type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_HOST_NUMA,
                    id: node.0.cast_signed(),
                };
                // SAFETY: the stream is alive, and the memory is held until the work has ended.
                return unsafe { api::cuMemPrefetchAsync_v2(start, size, node, 0, self.raw()) };
            }
        };
        // SAFETY: the stream is alive, and the memory is held until the work has ended.
        unsafe { api::cuMemPrefetchAsync(start, size, device, self.raw()) }
    }

    pub fn launch(&self, module: &Shared<KernelModule>, kernel: Kernel) -> CudaResult<()> {
        let LaunchPlan { name, mut arguments, threads, writes, reads } = LaunchPlan::of(kernel);
        let _current = cuda_context::current()?;
        let mut in_flight = self.in_flight()?;
        for range in reads.into_iter().chain([writes]) {
            in_flight.hold_memory(range, &self.space)?;
        }
        in_flight.hold_module(module);
        let function = module.function(name)?;
        let block = u32::try_from(threads).unwrap_or(u32::MAX).min(THREADS_PER_BLOCK);
        let grid = u32::try_from(threads.div_ceil(THREADS_PER_BLOCK.into()))
            .map_err(|_| CudaError::INVALID_VALUE)?;
        let mut pointers =
            arguments.each_mut().map(|argument| std::ptr::from_mut(argument).cast::<c_void>());
        let (parameters, stream) = (pointers.as_mut_ptr(), self.raw());
        // SAFETY: there is a pointer to a local for each of the kernel's parameters. The module and
        // the memory that the kernel uses are held until it has ended.
        unsafe {
            api::cuLaunchKernel(
                function,
                grid,
                1,
                1,
                block,
                1,
                1,
                0,
                stream,
                parameters,
                null_mut(),
            )
        }
    }

    pub fn allocate(
        &self,
        pool: Shared<MemoryPool>,
        size: Bytes,
    ) -> CudaResult<Shared<Allocation>> {
        // SAFETY: the stream is alive, and this is its context.
        unsafe { Allocation::pooled(pool, size, self.raw(), Arc::clone(&self.context)) }
    }

    pub fn free(&self, allocation: Shared<Allocation>) -> CudaResult<()> {
        allocation.release_with(|allocation| {
            // SAFETY: the stream is alive, and nothing uses the allocation any more.
            unsafe { api::cuMemFreeAsync(allocation.range().start.0, self.raw()) }
        })
    }
}

impl Release for CudaStream {
    unsafe fn release(&mut self) -> CudaResult<()> {
        // The driver lets the work of a destroyed stream run on, so that work is waited for first.
        if !self.in_flight.get_mut().is_empty() {
            _ = self.synchronize();
        }
        // Work that may still be running keeps its memory for good.
        if !self.in_flight.get_mut().is_empty() {
            std::mem::forget(std::mem::take(self.in_flight.get_mut()));
        }
        // SAFETY: the stream is alive until now.
        unsafe { api::cuStreamDestroy_v2(self.raw()) }
    }
}
