//! Pointers that the drivers give out, and their conversion to and from addresses.

use crate::driver::Address;

/// Only the driver that made this pointer looks behind it, so it may pass between threads.
pub struct DriverPointer<T>(pub *mut T);

// SAFETY: Rust never reads through the pointer, and CUDA and NVML accept calls from any thread.
unsafe impl<T> Send for DriverPointer<T> {}
// SAFETY: a shared reference gives nothing but a copy of the pointer.
unsafe impl<T> Sync for DriverPointer<T> {}

pub fn pointer_to<T>(address: Address) -> *mut T {
    std::ptr::with_exposed_provenance_mut(usize::try_from(address.0).unwrap_or(0))
}

pub fn address_of<T>(pointer: *mut T) -> Address {
    Address(pointer.expose_provenance() as u64)
}
