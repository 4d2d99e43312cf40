//! Events, which time a stream's work and show how much of it has ended.

use std::ptr::null_mut;
use std::sync::{Arc, Weak};
use std::time::Duration;

use cudarc::driver::sys;
use parking_lot::{Mutex, MutexGuard};

use super::cuda_api as api;
use super::cuda_context::{self, PrimaryContext};
use super::cuda_in_flight::StreamPosition;
use super::cuda_stream::CudaStream;
use super::owned::{Owned, Release, Shared};
use super::pointer::DriverPointer;
use crate::driver::cuda::{CudaError, CudaResult};

/// An event remembers where it was last recorded, since its completion shows that the work before
/// that point has ended.
#[derive(Default)]
struct EventPlace {
    stream: Weak<Owned<CudaStream>>,
    position: StreamPosition,
}

pub struct CudaEvent {
    raw: DriverPointer<sys::CUevent_st>,
    context: Shared<PrimaryContext>,
    place: Mutex<EventPlace>,
}

impl CudaEvent {
    pub fn create() -> CudaResult<Shared<Self>> {
        let context = cuda_context::current()?;
        let mut raw = null_mut();
        // The default flags keep timing on.
        // SAFETY: the context is alive, and the answer goes to a local.
        unsafe { api::cuEventCreate(&raw mut raw, 0) }?;
        Ok(Owned::share(Self { raw: DriverPointer(raw), context, place: Mutex::default() }))
    }

    pub fn belongs_to(&self, context: &Shared<PrimaryContext>) -> bool {
        Arc::ptr_eq(&self.context, context)
    }

    /// A second thread is refused rather than made to wait, since the first may be stuck.
    fn place(&self) -> CudaResult<MutexGuard<'_, EventPlace>> {
        self.place.try_lock().ok_or(CudaError::INVALID_HANDLE)
    }

    pub fn record(&self, stream: &Shared<CudaStream>) -> CudaResult<()> {
        let mut place = self.place()?;
        let in_flight = stream.in_flight()?;
        // SAFETY: the event and the stream are alive.
        unsafe { api::cuEventRecord(self.raw.0, stream.raw()) }?;
        *place = EventPlace { stream: Arc::downgrade(stream), position: in_flight.end() };
        Ok(())
    }

    pub fn is_complete(&self) -> CudaResult<bool> {
        let place = self.place()?;
        // SAFETY: the event is alive.
        match unsafe { api::cuEventQuery(self.raw.0) } {
            Err(CudaError::NOT_READY) => return Ok(false),
            result => result?,
        }
        if let Some(stream) = place.stream.upgrade()
            && let Ok(mut in_flight) = stream.in_flight()
        {
            in_flight.finish_up_to(place.position);
        }
        Ok(true)
    }

    pub fn time_until(&self, end: &Self) -> CudaResult<Duration> {
        let mut milliseconds = 0.0;
        // SAFETY: both events are alive, and the answer goes to a local.
        unsafe { api::cuEventElapsedTime(&raw mut milliseconds, self.raw.0, end.raw.0) }?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

impl Release for CudaEvent {
    unsafe fn release(&mut self) -> CudaResult<()> {
        // SAFETY: the event is alive until now. The driver allows this while it is pending.
        unsafe { api::cuEventDestroy_v2(self.raw.0) }
    }
}
