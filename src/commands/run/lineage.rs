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

#[derive(Clone, Copy)]
struct KnownProcess {
    /// This tells it from a later process with its PID.
    start_ticks: u64,
    owner: Owner,
}

pub struct Lineage {
    host: Arc<dyn Host>,
    known: HashMap<u32, KnownProcess>,
}

impl Lineage {
    pub fn new(host: Arc<dyn Host>) -> Self {
        Self { host, known: HashMap::new() }
    }

    /// A process has an identity only if the driver's PID can be taken for one of this namespace.
    pub fn owner_of(&mut self, process: &Process) -> Owner {
        let known = self.known.get(&process.pid).copied();
        let Some(identity) = &process.identity else {
            // The driver goes on listing a process for a moment after procfs has dropped it.
            return known.map_or(Owner::Unknown, |known| known.owner);
        };
        if let Some(known) = known.filter(|known| known.start_ticks == identity.start_ticks) {
            return known.owner;
        }
        let owner = self.trace_ancestors(process.pid);
        if self.known.len() >= MOST_REMEMBERED {
            self.known.clear();
        }
        if owner != Owner::Unknown {
            self.known
                .insert(process.pid, KnownProcess { start_ticks: identity.start_ticks, owner });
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

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;
    use crate::driver::real;
    use crate::sample::{Identity, Missing, ProcessKind};

    fn listed(pid: u32, start_ticks: Option<u64>) -> Process {
        let identity = start_ticks.map(|start_ticks| {
            Arc::new(Identity { user: None, command: None, job: None, start_ticks, certain: true })
        });
        let (kind, used) = (ProcessKind::Compute, Err(Missing::Denied));
        Process {
            pid,
            kind,
            used,
            identity,
            resident: None,
            utilization_percent: None,
            cpu_percent: None,
            awaits_lookup: false,
        }
    }

    #[test]
    fn descendants_are_the_commands_even_once_they_have_ended() {
        let mut lineage = Lineage::new(real::drivers().host);
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        assert_eq!(lineage.owner_of(&listed(child.id(), None)), Owner::Unknown);
        assert_eq!(lineage.owner_of(&listed(child.id(), Some(7))), Owner::Command);
        child.wait().unwrap();
        assert_eq!(lineage.owner_of(&listed(child.id(), None)), Owner::Command);
        assert_eq!(lineage.owner_of(&listed(child.id(), Some(8))), Owner::Unknown);
        let parent = std::os::unix::process::parent_id();
        assert_eq!(lineage.owner_of(&listed(parent, Some(1))), Owner::AnotherJob);
    }
}
