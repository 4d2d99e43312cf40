//! A block of memory of any kind, which knows how it is freed and who is using its bytes.

use std::io;
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys;
use parking_lot::Mutex;

use super::cuda_context::{self, PrimaryContext};
use super::cuda_pool::MemoryPool;
use super::cuda_vmm::{PhysicalMemory, ReservedAddresses};
use super::owned::{Owned, Release, Shared};
use super::pointer::{address_of, pointer_to};
use super::{cuda_api as api, cuda_device};
use crate::driver::cuda::{CudaError, CudaResult, Ordinal};
use crate::driver::{Address, AddressRange};
use crate::units::Bytes;

pub const PORTABLE_AND_MAPPED: u32 = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;

/// Each kind of allocation holds on to whatever must outlive it.
pub enum Backing {
    Pageable,
    Pinned(Shared<PrimaryContext>),
    Managed(Shared<PrimaryContext>),
    Device(Shared<PrimaryContext>),
    Pooled { context: Shared<PrimaryContext>, _pool: Shared<MemoryPool> },
    Vmm { _addresses: Shared<ReservedAddresses> },
}

/// The CPU uses memory through Rust's references, so no GPU and no other thread may use it then.
#[derive(Default)]
struct MemoryUsers {
    is_locked: bool,
    streams: usize,
}

pub struct Allocation {
    range: AddressRange,
    backing: Backing,
    users: Mutex<MemoryUsers>,
}

impl Allocation {
    fn share(start: Address, size: Bytes, backing: Backing) -> Shared<Self> {
        Owned::share(Self { range: AddressRange { start, size }, backing, users: Mutex::default() })
    }

    pub fn pageable(size: Bytes) -> io::Result<Shared<Self>> {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new anonymous mapping at an address of the kernel's choice aliases nothing.
        let start = unsafe { libc::mmap(null_mut(), size.as_usize(), protection, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self::share(address_of(start), size, Backing::Pageable))
    }

    pub fn pinned(size: Bytes, write_combined: bool) -> CudaResult<Shared<Self>> {
        let context = cuda_context::current()?;
        let caching = if write_combined { sys::CU_MEMHOSTALLOC_WRITECOMBINED } else { 0 };
        let flags = PORTABLE_AND_MAPPED | caching;
        let mut start = null_mut();
        // SAFETY: the context is alive, and the answer goes to a local.
        unsafe { api::cuMemHostAlloc(&raw mut start, size.as_usize(), flags) }?;
        Ok(Self::share(address_of(start), size, Backing::Pinned(context)))
    }

    pub fn managed(size: Bytes) -> CudaResult<Shared<Self>> {
        let context = cuda_context::current()?;
        let flags = sys::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as u32;
        let mut start = 0;
        // SAFETY: the context is alive, and the answer goes to a local.
        unsafe { api::cuMemAllocManaged(&raw mut start, size.as_usize(), flags) }?;
        Ok(Self::share(Address(start), size, Backing::Managed(context)))
    }

    pub fn on_device(size: Bytes) -> CudaResult<Shared<Self>> {
        let context = cuda_context::current()?;
        let mut start = 0;
        // SAFETY: the context is alive, and the answer goes to a local.
        unsafe { api::cuMemAlloc_v2(&raw mut start, size.as_usize()) }?;
        Ok(Self::share(Address(start), size, Backing::Device(context)))
    }

    /// # Safety
    ///
    /// `stream` is a live stream of `context`.
    pub unsafe fn pooled(
        pool: Shared<MemoryPool>,
        size: Bytes,
        stream: sys::CUstream,
        context: Shared<PrimaryContext>,
    ) -> CudaResult<Shared<Self>> {
        let mut start = 0;
        // SAFETY: the pool and the stream are alive, and the answer goes to a local.
        unsafe {
            api::cuMemAllocFromPoolAsync(&raw mut start, size.as_usize(), pool.raw(), stream)
        }?;
        Ok(Self::share(Address(start), size, Backing::Pooled { context, _pool: pool }))
    }

    pub fn mapped(
        range: AddressRange,
        addresses: Shared<ReservedAddresses>,
        memory: &PhysicalMemory,
    ) -> CudaResult<Shared<Self>> {
        if !addresses.range().contains(range) {
            return Err(CudaError::INVALID_VALUE);
        }
        // SAFETY: the addresses are reserved and the memory is alive. The driver refuses a range
        // that is mapped already.
        unsafe { api::cuMemMap(range.start.0, range.size.as_usize(), 0, memory.raw(), 0) }?;
        Ok(Self::share(range.start, range.size, Backing::Vmm { _addresses: addresses }))
    }

    pub fn range(&self) -> AddressRange {
        self.range
    }

    pub fn backing(&self) -> &Backing {
        &self.backing
    }

    pub fn is_pageable(&self) -> bool {
        matches!(self.backing, Backing::Pageable)
    }

    pub fn is_addressable_by_cpu(&self) -> bool {
        matches!(self.backing, Backing::Pageable | Backing::Pinned(_) | Backing::Managed(_))
    }

    pub fn is_mapping_of(&self, range: AddressRange) -> bool {
        matches!(self.backing, Backing::Vmm { .. }) && self.range == range
    }

    pub fn belongs_to(&self, wanted: &Shared<PrimaryContext>) -> bool {
        match &self.backing {
            Backing::Pinned(context)
            | Backing::Managed(context)
            | Backing::Device(context)
            | Backing::Pooled { context, .. } => Arc::ptr_eq(context, wanted),
            Backing::Pageable | Backing::Vmm { .. } => false,
        }
    }

    /// Lets `device` read and write a VMM mapping.
    pub fn allow(&self, device: Ordinal) -> CudaResult<()> {
        let access = sys::CUmemAccessDesc {
            location: cuda_device::location(device),
            flags: sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
        };
        let AddressRange { start, size } = self.range;
        // SAFETY: the range is alive, and the one description is a local.
        unsafe { api::cuMemSetAccess(start.0, size.as_usize(), &raw const access, 1) }
    }
}

impl Release for Allocation {
    unsafe fn release(&mut self) -> CudaResult<()> {
        let AddressRange { start, size } = self.range;
        match &self.backing {
            Backing::Pageable => {
                // SAFETY: `pageable` made exactly this mapping, and nothing uses it any more.
                unsafe { libc::munmap(pointer_to(start), size.as_usize()) };
                Ok(())
            }
            Backing::Pinned(context) => cuda_context::within(context, || {
                // SAFETY: `pinned` made this allocation, and nothing uses it any more.
                unsafe { api::cuMemFreeHost(pointer_to(start)) }
            }),
            Backing::Managed(context)
            | Backing::Device(context)
            | Backing::Pooled { context, .. } => cuda_context::within(context, || {
                // SAFETY: this call frees all three kinds, and nothing uses the memory any more.
                unsafe { api::cuMemFree_v2(start.0) }
            }),
            // SAFETY: `mapped` made exactly this mapping, and nothing uses it any more.
            Backing::Vmm { .. } => unsafe { api::cuMemUnmap(start.0, size.as_usize()) },
        }
    }
}

/// While this lives, no stream has work queued on the allocation and no other thread uses it.
pub struct ExclusiveUse(Shared<Allocation>);

impl ExclusiveUse {
    /// Gives `None` rather than wait, since the other user may be stuck in the driver.
    pub fn of(allocation: Shared<Allocation>) -> Option<Self> {
        let mut users = allocation.users.lock();
        if users.is_locked || users.streams > 0 {
            return None;
        }
        users.is_locked = true;
        drop(users);
        Some(Self(allocation))
    }

    /// Returns the bytes of `range`, if it is a part of the allocation that the CPU can address.
    pub fn bytes(&mut self, range: AddressRange) -> Option<&mut [u8]> {
        let is_valid = self.0.is_addressable_by_cpu() && self.0.range.contains(range);
        // SAFETY: the range is in live host memory, which nothing else uses while `self` lives.
        is_valid.then(|| unsafe {
            std::slice::from_raw_parts_mut(pointer_to(range.start), range.size.as_usize())
        })
    }
}

impl Drop for ExclusiveUse {
    fn drop(&mut self) {
        self.0.users.lock().is_locked = false;
    }
}

/// While this lives, the allocation is not freed and the CPU keeps away from its bytes.
pub struct StreamUse(Shared<Allocation>);

impl StreamUse {
    pub fn of(allocation: Shared<Allocation>) -> Option<Self> {
        let mut users = allocation.users.lock();
        if users.is_locked {
            return None;
        }
        users.streams += 1;
        drop(users);
        Some(Self(allocation))
    }
}

impl Drop for StreamUse {
    fn drop(&mut self) {
        self.0.users.lock().streams -= 1;
    }
}
