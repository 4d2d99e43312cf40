//! The processes that the driver lists on a GPU, each once.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;

use super::handle::GpuHandle;
use super::schedule::Every;
use crate::driver::nvml::RawProcess;
use crate::sample::{Keyword, Memory, Missing, Process, ProcessKind, Reading};

/// This finds what leaves the GPU's memory as it was, such as one process that takes another's place.
const READ_EVERY: Duration = Duration::from_secs(4);

/// A process that comes, goes or grows changes the GPU's used memory, which is cheaper to read than
/// the three lists are. While that stands still, as it does under most jobs, so does the list.
pub struct ProcessLister {
    gpu: GpuHandle,
    due: Every,
    memory: Reading<Memory>,
    /// The driver lists a process a little after its first memory shows, so a change is read twice.
    is_settled: bool,
    processes: Reading<Vec<Process>>,
}

impl ProcessLister {
    pub fn new(gpu: GpuHandle) -> Self {
        Self {
            due: Every::staggered(READ_EVERY, gpu.id.0),
            gpu,
            memory: Err(Missing::Gap),
            is_settled: false,
            processes: Err(Missing::Gap),
        }
    }

    pub fn latest(&mut self, memory: Reading<Memory>, must_read: bool) -> Reading<Vec<Process>> {
        let stands_still = std::mem::replace(&mut self.memory, memory) == memory && memory.is_ok();
        let is_due = self.due.take_if_due(self.gpu.now());
        if must_read || is_due || !stands_still || !self.is_settled {
            self.processes = read(&self.gpu);
        }
        self.is_settled = stands_still && self.processes.is_ok();
        self.processes.clone()
    }
}

fn read(gpu: &GpuHandle) -> Reading<Vec<Process>> {
    let mut by_pid: BTreeMap<u32, Process> = BTreeMap::new();
    for kind in ProcessKind::ALL.iter().copied() {
        match gpu
            .call(format_args!("{kind} processes"), |nvml, gpu| nvml.processes(gpu, kind))
            .map_err(Missing::from)
        {
            Err(Missing::Unsupported) if kind != ProcessKind::Compute => {}
            listed => listed?.into_iter().for_each(|raw| add(&mut by_pid, raw, kind)),
        }
    }
    Ok(by_pid.into_values().collect())
}

/// A process that is twice in one list has two MIG instances, whose memory adds up. One that is in
/// two lists has the same memory in both.
fn add(by_pid: &mut BTreeMap<u32, Process>, raw: RawProcess, kind: ProcessKind) {
    let process = raw.into_process(kind);
    match by_pid.entry(process.pid) {
        Entry::Vacant(entry) => _ = entry.insert(process),
        Entry::Occupied(entry) => {
            let known = entry.into_mut();
            if known.kind == kind {
                known.used = known.used.and_then(|used| Ok(used + process.used?));
            }
        }
    }
}
