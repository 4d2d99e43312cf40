//! Lets only a few hosts connect at a time, in the order in which they came.

use parking_lot::{Condvar, Mutex};

/// A jump host with sshd's defaults starts to drop connections at ten that are not yet logged in.
const MOST_AT_ONCE: u64 = 8;

#[derive(Default)]
struct GateCounts {
    arrived: u64,
    left: u64,
    is_shut: bool,
}

#[derive(Default)]
pub struct ConnectionGate {
    counts: Mutex<GateCounts>,
    changed: Condvar,
}

/// Its place goes to the next host when it is dropped.
pub struct GatePass<'a>(&'a ConnectionGate);

impl ConnectionGate {
    /// Waits for a turn. There is none once the gate is shut.
    pub fn enter(&self) -> Option<GatePass<'_>> {
        let mut counts = self.counts.lock();
        let place = counts.arrived;
        counts.arrived += 1;
        self.changed.wait_while(&mut counts, |counts| {
            !counts.is_shut && place >= counts.left + MOST_AT_ONCE
        });
        (!counts.is_shut).then(|| GatePass(self))
    }

    pub fn shut(&self) {
        self.counts.lock().is_shut = true;
        self.changed.notify_all();
    }

    pub fn is_shut(&self) -> bool {
        self.counts.lock().is_shut
    }
}

impl<'a> GatePass<'a> {
    pub fn gate(&self) -> &'a ConnectionGate {
        self.0
    }
}

impl Drop for GatePass<'_> {
    fn drop(&mut self) {
        self.0.counts.lock().left += 1;
        self.0.changed.notify_all();
    }
}
