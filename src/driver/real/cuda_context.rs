//! Primary contexts. Whatever is made in a context holds it, so the context is the last to go.

use std::cell::RefCell;
use std::ptr::null_mut;
use std::sync::{Arc, Weak};

use cudarc::driver::sys;

use super::owned::{Owned, Release, Shared};
use super::pointer::DriverPointer;
use super::{cuda_api as api, cuda_device};
use crate::driver::cuda::{CudaError, CudaResult, Ordinal};
use crate::units::Bytes;

thread_local! {
    /// This mirrors the driver's current context, without keeping it from being released.
    static CURRENT: RefCell<Weak<Owned<PrimaryContext>>> = const { RefCell::new(Weak::new()) };
}

/// The driver counts the references to a device's primary context, and this owns one of them.
pub struct PrimaryContext {
    pub ordinal: Ordinal,
    device: sys::CUdevice,
    raw: DriverPointer<sys::CUctx_st>,
}

impl PrimaryContext {
    pub fn retain(ordinal: Ordinal) -> CudaResult<Shared<Self>> {
        let device = cuda_device::handle(ordinal)?;
        // This flag makes waits sleep rather than spin. Failing to set it costs only CPU time.
        let flags = sys::CUctx_flags::CU_CTX_SCHED_BLOCKING_SYNC as u32;
        // SAFETY: the call takes no pointers.
        _ = unsafe { api::cuDevicePrimaryCtxSetFlags_v2(device, flags) };
        let mut raw = null_mut();
        // SAFETY: the answer goes to a local.
        unsafe { api::cuDevicePrimaryCtxRetain(&raw mut raw, device) }?;
        Ok(Owned::share(Self { ordinal, device, raw: DriverPointer(raw) }))
    }

    pub fn raw(&self) -> sys::CUcontext {
        self.raw.0
    }
}

impl Release for PrimaryContext {
    unsafe fn release(&mut self) -> CudaResult<()> {
        // SAFETY: this gives up the reference that `retain` took, and nothing is left in it.
        unsafe { api::cuDevicePrimaryCtxRelease_v2(self.device) }
    }
}

pub fn make_current(context: &Shared<PrimaryContext>) -> CudaResult<()> {
    // SAFETY: the context is alive.
    unsafe { api::cuCtxSetCurrent(context.raw()) }?;
    CURRENT.set(Arc::downgrade(context));
    Ok(())
}

/// Runs `call` with `context` current, and then returns to the context that was current before.
pub fn within(
    context: &Shared<PrimaryContext>,
    call: impl FnOnce() -> CudaResult<()>,
) -> CudaResult<()> {
    let before = current().ok();
    if before.as_ref().is_some_and(|before| Arc::ptr_eq(before, context)) {
        return call();
    }
    make_current(context)?;
    let result = call();
    result.and(before.map_or(Ok(()), |before| make_current(&before)))
}

/// Returns the calling thread's context. A call that acts on it holds this until it returns.
pub fn current() -> CudaResult<Shared<PrimaryContext>> {
    CURRENT.with_borrow(Weak::upgrade).ok_or(CudaError::INVALID_CONTEXT)
}

pub fn enable_peer(peer: &PrimaryContext) -> CudaResult<()> {
    let _current = current()?;
    // SAFETY: both contexts are alive.
    unsafe { api::cuCtxEnablePeerAccess(peer.raw(), 0) }
}

pub fn disable_peer(peer: &PrimaryContext) -> CudaResult<()> {
    let _current = current()?;
    // SAFETY: both contexts are alive.
    unsafe { api::cuCtxDisablePeerAccess(peer.raw()) }
}

pub fn free_memory() -> CudaResult<Bytes> {
    let _current = current()?;
    let (mut free, mut total) = (0, 0);
    // SAFETY: the context is alive, and the answers go to locals.
    unsafe { api::cuMemGetInfo_v2(&raw mut free, &raw mut total) }?;
    Ok(Bytes(free as u64))
}
