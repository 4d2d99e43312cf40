//! Tells the command's processes on a GPU from those of other jobs.

use std::collections::HashMap;
use std::sync::Arc;

use crate::collect::procfs;
use crate::driver::Host;
use crate::model::summary::Owner;
use crate::sample::Process;

/// No real chain of parents is this long, but one that is read while PIDs are reused could loop.
const MOST_GENERATIONS: usize = 256;
const MOST_REMEMBERED: usize = 4096;

/// With its start time, a PID names one process for good.
#[derive(PartialEq, Eq, Hash)]
struct ProcessKey {
    pid: u32,
    start_ticks: u64,
}

pub struct Lineage {
    host: Arc<dyn Host>,
    known: HashMap<ProcessKey, Owner>,
}

impl Lineage {
    pub fn new(host: Arc<dyn Host>) -> Self {
        Self { host, known: HashMap::new() }
    }

    /// A process has an identity only if the driver's PID can be taken for one of this namespace.
    pub fn owner_of(&mut self, process: &Process) -> Owner {
        let Some(identity) = &process.identity else { return Owner::Unknown };
        let key = ProcessKey { pid: process.pid, start_ticks: identity.start_ticks };
        if let Some(owner) = self.known.get(&key) {
            return *owner;
        }
        let owner = self.trace_ancestors(process.pid);
        if self.known.len() >= MOST_REMEMBERED {
            self.known.clear();
        }
        if owner != Owner::Unknown {
            self.known.insert(key, owner);
        }
        owner
    }

    /// This process adopts the command's orphans, so all that the command started descends from it.
    fn trace_ancestors(&self, mut pid: u32) -> Owner {
        for _ in 0..MOST_GENERATIONS {
            if pid == self.host.own_pid() {
                return Owner::Command;
            }
            match procfs::parent(self.host.as_ref(), pid) {
                Some(0) => return Owner::AnotherJob,
                Some(parent) => pid = parent,
                None => break,
            }
        }
        Owner::Unknown
    }
}
