//! Whether another program's job is on a GPU.

use std::fmt;

use crate::sample::{GpuFrame, GpuInfo, Loads, Process, ProcessKind, SMALLEST_CONTEXT};
use crate::units::{Bytes, counted};

/// No desktop or driver reserve explains this much memory without a listed owner.
const UNEXPLAINED: Bytes = Bytes::mib(1536);
/// A GPU is working from this utilisation on. A desktop alone can reach the first.
const WORKING_PERCENT: u32 = 10;
const WORKING_BESIDE_A_DESKTOP_PERCENT: u32 = 60;

/// What this program itself does on a GPU.
#[derive(Clone, Copy, Debug)]
pub struct OwnPresence {
    /// This process as the driver numbers it, if that could be told.
    pub pid: Option<u32>,
    pub has_context: bool,
    pub may_explain_utilization: bool,
}

/// Who is on a GPU, as far as the driver tells.
pub struct Occupancy<'a> {
    /// This is `None` where the driver lists no processes, as under MIG.
    pub processes: Option<&'a [Process]>,
    /// This is `None` where it is unknown, or may be the host's own file cache.
    pub used_memory: Option<Bytes>,
    pub utilization_percent: Option<u32>,
    pub own: OwnPresence,
}

/// Why a job is taken to be there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobSign {
    Processes {
        count: usize,
        first_pid: u32,
    },
    HiddenMemory(Bytes),
    Utilization {
        percent: u32,
    },
    /// Nothing at all can be read, and a load must not gamble on the GPU being free.
    CannotTell,
}

impl fmt::Display for JobSign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Processes { count, first_pid } => {
                write!(f, "{} on it (PID {first_pid})", counted(*count, "compute process"))
            }
            Self::HiddenMemory(size) => {
                write!(f, "{size} in use by something that cannot be seen from here")
            }
            Self::Utilization { percent } => write!(f, "{percent}% utilisation"),
            Self::CannotTell => f.write_str("no way to tell whether a job is on it"),
        }
    }
}

impl<'a> Occupancy<'a> {
    /// A GPU on which one of this program's flows runs, and which therefore holds its context.
    pub fn during_own_flow(info: &GpuInfo, frame: &'a GpuFrame, loads: &Loads) -> Self {
        let used_memory = frame.memory.ok().map(|memory| memory.used);
        Self {
            processes: frame.processes.as_deref().ok(),
            used_memory: used_memory.filter(|_| !info.shares_memory_with_host()),
            utilization_percent: frame.utilization_percent.ok(),
            own: OwnPresence {
                pid: loads.own_pid,
                has_context: true,
                may_explain_utilization: true,
            },
        }
    }

    /// A GPU as a bystander sees it, to whom this program's own loads are a job like any other.
    pub fn of_anyone(info: &GpuInfo, frame: &'a GpuFrame) -> Self {
        let own = OwnPresence { pid: None, has_context: false, may_explain_utilization: false };
        Self { own, ..Self::during_own_flow(info, frame, &Loads::default()) }
    }

    pub fn compute_processes(&self) -> usize {
        self.computing().count()
    }

    /// A desktop is no job: it is always there, and it leaves the links alone.
    pub fn other_job(&self) -> Option<JobSign> {
        self.listed_job().or_else(|| self.hidden_job()).or_else(|| self.unexplained_work())
    }

    fn listed(&self) -> &'a [Process] {
        self.processes.unwrap_or_default()
    }

    fn computing(&self) -> impl Iterator<Item = &'a Process> + use<'a> {
        self.listed().iter().filter(|process| process.kind != ProcessKind::Graphics)
    }

    fn listed_job(&self) -> Option<JobSign> {
        let others: Vec<&Process> =
            self.computing().filter(|process| Some(process.pid) != self.own.pid).collect();
        // If this program could not tell which of them it is, it is still one of them.
        let ourselves = usize::from(self.own.has_context && self.own.pid.is_none());
        let first = others.get(ourselves)?;
        Some(JobSign::Processes { count: others.len() - ourselves, first_pid: first.pid })
    }

    fn unexplained_memory(&self) -> Option<Bytes> {
        let explained: Bytes = self.listed().iter().filter_map(|process| process.used.ok()).sum();
        Some(self.used_memory? - explained)
    }

    fn hidden_job(&self) -> Option<JobSign> {
        let all_sizes_are_known = self.listed().iter().all(|process| process.used.is_ok());
        let own_memory_is_explained =
            !self.own.has_context || (self.computing().next().is_some() && all_sizes_are_known);
        // With no list of processes, a context's worth of memory is the only sign that there is.
        let allowed = if self.processes.is_some() { UNEXPLAINED } else { SMALLEST_CONTEXT };
        self.unexplained_memory()
            .filter(|size| *size > allowed && own_memory_is_explained)
            .map(JobSign::HiddenMemory)
    }

    fn unexplained_work(&self) -> Option<JobSign> {
        if self.own.may_explain_utilization {
            return None;
        }
        let Some(percent) = self.utilization_percent else {
            let is_blind = self.processes.is_none() && self.used_memory.is_none();
            return is_blind.then_some(JobSign::CannotTell);
        };
        let has_desktop = self.listed().iter().any(|process| process.kind == ProcessKind::Graphics);
        let is_working = if has_desktop {
            percent >= WORKING_BESIDE_A_DESKTOP_PERCENT
        } else {
            // Utilisation lags, so without a context's worth of memory it is a finished job's.
            percent >= WORKING_PERCENT
                && self.unexplained_memory().is_none_or(|size| size >= SMALLEST_CONTEXT)
        };
        is_working.then_some(JobSign::Utilization { percent })
    }
}
