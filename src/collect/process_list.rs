//! The processes on a GPU, each once, with what procfs can safely add.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::poller::Shared;
use super::procfs;
use crate::driver::nvml::Quantity;
use crate::sample::{
    GpuId, Identity, Keyword, LocalProcess, Missing, Process, ProcessKind, Reading,
};
use crate::units::Bytes;

#[derive(Clone, Default)]
struct Details {
    identity: Option<Arc<Identity>>,
    resident: Option<Bytes>,
}

pub struct ProcessList {
    gpu: GpuId,
    /// The GPU's device node.
    device: Option<String>,
    known: BTreeMap<u32, Details>,
}

impl ProcessList {
    pub fn new(shared: &Shared, gpu: GpuId) -> Self {
        let minor = shared.drivers.nvml.quantity(gpu, Quantity::MinorNumber).ok();
        Self {
            gpu,
            device: minor.map(|minor| format!("/dev/nvidia{minor}")),
            known: BTreeMap::new(),
        }
    }

    /// procfs is read for new processes, and with `refresh` for all.
    pub fn read(&mut self, shared: &Shared, refresh: bool) -> Reading<Vec<Process>> {
        let mut listed: BTreeMap<u32, (ProcessKind, Reading<Bytes>)> = BTreeMap::new();
        for kind in ProcessKind::ALL.iter().copied() {
            let raw = match shared.drivers.nvml.processes(self.gpu, kind).map_err(Missing::from) {
                Err(Missing::Unsupported) if kind != ProcessKind::Compute => continue,
                raw => raw?,
            };
            for process in raw {
                // WSL2 gives all ones for "not available".
                let used = Some(Bytes(process.used))
                    .filter(|used| used.0 < 1 << 48)
                    .ok_or(Missing::Unsupported);
                // Twice in one list is two MIG instances; once in each list is the same memory.
                let add = |(first, sum): &mut (ProcessKind, Reading<Bytes>)| {
                    if *first == kind {
                        *sum = sum.and_then(|sum| Ok(sum + used?));
                    }
                };
                listed.entry(process.pid).and_modify(add).or_insert((kind, used));
            }
        }
        let mut before = std::mem::take(&mut self.known);
        let describe = |(pid, (kind, used))| {
            let details = match before.remove(&pid) {
                Some(details) if !refresh => details,
                earlier => self
                    .look_up(shared, pid, earlier.and_then(|earlier| earlier.identity))
                    .unwrap_or_default(),
            };
            self.known.insert(pid, details.clone());
            Process { pid, kind, used, identity: details.identity, resident: details.resident }
        };
        Ok(listed.into_iter().map(describe).collect())
    }

    fn look_up(&self, shared: &Shared, pid: u32, known: Option<Arc<Identity>>) -> Option<Details> {
        let (host, certain) = (shared.drivers.host.as_ref(), shared.host.sees_all_processes);
        let start_ticks = procfs::start_ticks(host, pid)?;
        let identity = match known.filter(|known| known.start_ticks == start_ticks) {
            Some(known) => known,
            // In a PID namespace the number may be an unrelated local process's. One that has this
            // very GPU open is named, though still not trusted with a signal.
            None if certain || procfs::holds_open(host, pid, self.device.as_ref()?) => {
                Arc::new(procfs::identity(host, pid, start_ticks, certain))
            }
            None => return None,
        };
        Some(Details { identity: Some(identity), resident: procfs::resident(host, pid) })
    }

    /// Processes that have the GPU open without being on the driver's list.
    pub fn holders(&self, shared: &Shared) -> Vec<LocalProcess> {
        let (host, Some(device)) = (shared.drivers.host.as_ref(), &self.device) else {
            return Vec::new();
        };
        let pids = host.list("/proc").into_iter().filter_map(|name| name.parse::<u32>().ok());
        let holders = pids.filter(|pid| {
            *pid != host.own_pid()
                && !self.known.contains_key(pid)
                && procfs::holds_open(host, *pid, device)
        });
        let describe = |pid| {
            Some(LocalProcess {
                pid,
                identity: Arc::new(procfs::identity(
                    host,
                    pid,
                    procfs::start_ticks(host, pid)?,
                    true,
                )),
            })
        };
        holders.filter_map(describe).take(32).collect()
    }
}
