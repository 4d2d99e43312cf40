//! Pageable memory that is registered with CUDA, and the address at which a GPU sees host memory.

use std::sync::Arc;

use super::allocation::{Allocation, PORTABLE_AND_MAPPED};
use super::cuda_api as api;
use super::cuda_context::{self, PrimaryContext};
use super::owned::{Owned, Release, Shared};
use super::pointer::pointer_to;
use crate::driver::cuda::CudaResult;
use crate::driver::{Address, AddressRange};

/// A lock covers a whole allocation, and keeps it mapped for as long as it is registered.
pub struct PageLock {
    allocation: Shared<Allocation>,
    context: Shared<PrimaryContext>,
}

impl PageLock {
    pub fn register(allocation: Shared<Allocation>) -> CudaResult<Shared<Self>> {
        let context = cuda_context::current()?;
        let AddressRange { start, size } = allocation.range();
        // SAFETY: the context and the memory are alive, and both are held until the release.
        unsafe {
            api::cuMemHostRegister_v2(pointer_to(start), size.as_usize(), PORTABLE_AND_MAPPED)
        }?;
        Ok(Owned::share(Self { allocation, context }))
    }

    pub fn allocation(&self) -> &Allocation {
        &self.allocation
    }

    pub fn belongs_to(&self, context: &Shared<PrimaryContext>) -> bool {
        Arc::ptr_eq(&self.context, context)
    }
}

impl Release for PageLock {
    unsafe fn release(&mut self) -> CudaResult<()> {
        let start = pointer_to(self.allocation.range().start);
        // SAFETY: `register` registered this address, and the memory is still mapped.
        cuda_context::within(&self.context, || unsafe { api::cuMemHostUnregister(start) })
    }
}

pub fn device_address(allocation: &Allocation) -> CudaResult<Address> {
    let _current = cuda_context::current()?;
    let start = pointer_to(allocation.range().start);
    let mut on_device = 0;
    // SAFETY: the context and the memory are alive, and the answer goes to a local.
    unsafe { api::cuMemHostGetDevicePointer_v2(&raw mut on_device, start, 0) }?;
    Ok(Address(on_device))
}
