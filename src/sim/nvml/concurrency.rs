//! How NVML calls get in each other's way: the driver's one lock, and calls that must not overlap.

use std::time::Duration;

use parking_lot::Mutex;

use crate::units::Moment;

/// Each field counts the calls that began while another of their kind was still in flight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overlaps {
    pub gpm: u32,
    pub fields: u32,
}

#[derive(Default)]
struct InFlight {
    calls: u32,
    overlaps: u32,
}

#[derive(Default)]
pub struct Concurrency {
    lock_is_free_at: Mutex<Moment>,
    gpm: Mutex<InFlight>,
    fields: Mutex<InFlight>,
}

/// This stands for a call that must not overlap with another of its kind. The call is in flight
/// until this is dropped.
pub struct ExclusiveCall<'a>(&'a Mutex<InFlight>);

impl Concurrency {
    /// Queues for the driver's lock, and says when a call that holds it for `time` will return.
    pub fn queue_for_lock(&self, now: Moment, time: Duration) -> Moment {
        let mut free_at = self.lock_is_free_at.lock();
        *free_at = now.max(*free_at) + time;
        *free_at
    }

    /// Notes the start of the C function `name`, if it is one that must not overlap.
    pub fn enter(&self, name: &str) -> Option<ExclusiveCall<'_>> {
        let kind = match name {
            "nvmlDeviceGetFieldValues" => &self.fields,
            _ if name.starts_with("nvmlGpm") => &self.gpm,
            _ => return None,
        };
        let mut in_flight = kind.lock();
        in_flight.overlaps += u32::from(in_flight.calls > 0);
        in_flight.calls += 1;
        Some(ExclusiveCall(kind))
    }

    pub fn overlaps(&self) -> Overlaps {
        Overlaps { gpm: self.gpm.lock().overlaps, fields: self.fields.lock().overlaps }
    }
}

impl Drop for ExclusiveCall<'_> {
    fn drop(&mut self) {
        self.0.lock().calls -= 1;
    }
}
