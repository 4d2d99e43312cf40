//! Who holds a GPU's memory.

use crate::sample::{GpuFrame, Loads, Reading};
use crate::units::Bytes;

/// The parts always add up to `total`, and all but `reserved` and `free` add up to "used".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Account {
    pub total: Bytes,
    /// `None` on drivers that count their reserve as used; it is then part of `unattributed`.
    pub reserved: Option<Bytes>,
    /// Other programs.
    pub processes: Bytes,
    pub own_context: Bytes,
    pub own_buffers: Bytes,
    pub unattributed: Bytes,
    pub free: Bytes,
}

impl Account {
    pub fn of(frame: &GpuFrame, loads: &Loads) -> Reading<Self> {
        let memory = frame.memory?;
        let held_by = |own: bool| -> Bytes {
            let processes = frame
                .listed_processes()
                .iter()
                .filter(|process| (loads.own_pid == Some(process.pid)) == own);
            processes.filter_map(|process| process.used.ok()).sum()
        };
        // The list and the total are separate calls, so the list can briefly exceed the total.
        let processes = held_by(false).min(memory.used);
        let own = held_by(true).min(memory.used - processes);
        let buffers = loads.own.iter().find(|held| held.gpu == frame.id);
        let own_buffers = buffers
            .map(|held| held.buffers.min(own - held.context.unwrap_or_default()))
            .unwrap_or_default();
        Ok(Self {
            total: memory.total,
            reserved: memory.reserved,
            processes,
            own_context: own - own_buffers,
            own_buffers,
            unattributed: memory.used - processes - own,
            free: memory.free(),
        })
    }

    pub fn used(&self) -> Bytes {
        self.processes + self.own_context + self.own_buffers + self.unattributed
    }
}
