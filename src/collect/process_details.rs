//! Adds what procfs knows of each process to the frames.
//!
//! Reading a process's files blocks while it holds its memory map, which can be for minutes. A
//! thread of their own therefore reads them, and a frame waits for it only briefly.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::procfs::{self, ProcessTimes};
use super::schedule::Every;
use crate::driver::{Drivers, Host};
use crate::runtime::{Clock, Signal};
use crate::sample::{GpuFrame, GpuId, GpuInfo, Identity, LEAST_ORPHANED, LocalProcess, Process};
use crate::units::{Bytes, Moment, whole};

const REFRESH_EVERY: Duration = Duration::from_secs(2);
/// A search for holders goes through every process of the machine.
const SEARCH_EVERY: Duration = Duration::from_secs(30);
/// A frame waits this long for the names of new processes, so that they are named from the start.
const PATIENCE: Duration = Duration::from_millis(250);
/// CPU time comes in steps of 10 ms, so its rate over less than this would be mostly rounding.
const LEAST_CPU_PERIOD: Duration = Duration::from_secs(1);
const MOST_HOLDERS: usize = 32;

#[derive(Clone, Default)]
struct Details {
    identity: Option<Arc<Identity>>,
    resident: Option<Bytes>,
    cpu: Option<CpuUse>,
}

/// A process's CPU time at some moment, and its rate since the look before.
#[derive(Clone, Copy)]
struct CpuUse {
    at: Moment,
    total: Duration,
    percent: Option<u32>,
}

impl CpuUse {
    fn after(earlier: Option<Self>, at: Moment, total: Duration) -> Self {
        let Some(earlier) = earlier else { return Self { at, total, percent: None } };
        let period = at.since(earlier.at);
        if period < LEAST_CPU_PERIOD {
            return earlier;
        }
        let cores = total.saturating_sub(earlier.total).div_duration_f64(period);
        Self { at, total, percent: Some(whole(cores * 100.0)) }
    }
}

/// What is to be looked up for one GPU.
struct Lookup {
    gpu: GpuId,
    device_node: Option<String>,
    pids: BTreeSet<u32>,
    search_for_holders: bool,
}

#[derive(Default)]
struct Known {
    by_pid: BTreeMap<u32, Details>,
    holders: Vec<LocalProcess>,
    searches: Option<Every>,
}

#[derive(Default)]
struct LookupState {
    /// These stay here until they are all answered, and no more are asked meanwhile.
    questions: Option<Arc<Vec<Lookup>>>,
    known: BTreeMap<GpuId, Known>,
    is_closed: bool,
}

struct Reader {
    system: Arc<dyn Host>,
    clock: Arc<dyn Clock>,
    sees_all_processes: bool,
    state: Mutex<LookupState>,
    changed: Signal,
}

impl Reader {
    fn run(&self) {
        while let Some(questions) = self.next_questions() {
            for question in questions.iter() {
                self.look_up_listed(question);
            }
            // The searches come last because they are slow, and no frame waits for them.
            self.changed.raise();
            for question in questions.iter().filter(|question| question.search_for_holders) {
                let holders = self.search_for_holders(question);
                self.state.lock().known.entry(question.gpu).or_default().holders = holders;
            }
            self.state.lock().questions = None;
        }
    }

    fn next_questions(&self) -> Option<Arc<Vec<Lookup>>> {
        self.clock.wait_for(&self.changed, Moment::NEVER, || {
            let state = self.state.lock();
            if state.is_closed { Some(None) } else { state.questions.clone().map(Some) }
        })?
    }

    fn look_up_listed(&self, question: &Lookup) {
        let before = self.state.lock().known.entry(question.gpu).or_default().by_pid.clone();
        let mut by_pid = BTreeMap::new();
        for pid in question.pids.iter().copied() {
            let known = before.get(&pid).cloned().unwrap_or_default();
            by_pid.insert(pid, self.look_up(question, pid, known).unwrap_or_default());
        }
        self.state.lock().known.entry(question.gpu).or_default().by_pid = by_pid;
    }

    fn look_up(&self, question: &Lookup, pid: u32, known: Details) -> Option<Details> {
        let (system, certain) = (self.system.as_ref(), self.sees_all_processes);
        let ProcessTimes { start_ticks, on_cpu } = procfs::times(system, pid)?;
        let same_process = known.identity.filter(|known| known.start_ticks == start_ticks);
        let earlier_cpu = known.cpu.filter(|_| same_process.is_some());
        let cpu = Some(CpuUse::after(earlier_cpu, self.clock.now(), on_cpu));
        let identity = match same_process {
            Some(known) => known,
            // In a PID namespace the number may be an unrelated local process's. One that has this
            // very GPU open is named, though it is still not trusted with a signal.
            None if certain || procfs::holds_open(system, pid, question.device_node.as_ref()?) => {
                Arc::new(procfs::identity(system, pid, start_ticks, certain))
            }
            None => return None,
        };
        Some(Details { identity: Some(identity), resident: procfs::resident(system, pid), cpu })
    }

    /// Finds the processes that have the GPU open without being on the driver's list.
    fn search_for_holders(&self, question: &Lookup) -> Vec<LocalProcess> {
        let system = self.system.as_ref();
        let Some(device_node) = &question.device_node else { return Vec::new() };
        (system.list("/proc").iter())
            .filter_map(|name| name.parse::<u32>().ok())
            .filter(|pid| *pid != system.own_pid() && !question.pids.contains(pid))
            .filter(|pid| procfs::holds_open(system, *pid, device_node))
            .filter_map(|pid| {
                let start_ticks = procfs::start_ticks(system, pid)?;
                let identity = Arc::new(procfs::identity(system, pid, start_ticks, true));
                Some(LocalProcess { pid, identity })
            })
            .take(MOST_HOLDERS)
            .collect()
    }
}

impl Known {
    fn knows_all_in(&self, frame: &GpuFrame) -> bool {
        frame.listed_processes().iter().all(|process| self.by_pid.contains_key(&process.pid))
    }

    fn question(&mut self, info: &GpuInfo, frame: &GpuFrame, now: Moment) -> Lookup {
        let searches = self.searches.get_or_insert_with(|| Every::new(SEARCH_EVERY));
        Lookup {
            gpu: frame.id,
            device_node: info.minor_number.map(|minor| format!("/dev/nvidia{minor}")),
            pids: frame.listed_processes().iter().map(|process| process.pid).collect(),
            search_for_holders: has_orphaned_memory(frame) && searches.take_if_due(now),
        }
    }

    fn annotate(&self, process: &mut Process) {
        let details = self.by_pid.get(&process.pid).cloned();
        process.awaits_lookup = details.is_none();
        let Details { identity, resident, cpu } = details.unwrap_or_default();
        (process.identity, process.resident) = (identity, resident);
        process.cpu_percent = cpu.and_then(|cpu| cpu.percent);
    }
}

fn has_orphaned_memory(frame: &GpuFrame) -> bool {
    frame.unattributed().is_ok_and(|memory| memory >= LEAST_ORPHANED)
}

/// The reading thread stops when this is dropped.
pub struct ProcessDetails {
    reader: Arc<Reader>,
    refreshes: Mutex<Every>,
}

impl ProcessDetails {
    pub fn start(drivers: &Drivers, sees_all_processes: bool) -> std::io::Result<Self> {
        let reader = Arc::new(Reader {
            system: Arc::clone(&drivers.host),
            clock: Arc::clone(&drivers.clock),
            sees_all_processes,
            state: Mutex::default(),
            changed: Signal::default(),
        });
        let running = Arc::clone(&reader);
        drivers.clock.spawn("procfs", Box::new(move || running.run()))?;
        Ok(Self { reader, refreshes: Mutex::new(Every::new(REFRESH_EVERY)) })
    }

    /// `gpus` and `frames` are in the same order.
    pub fn annotate(&self, gpus: &[Arc<GpuInfo>], frames: &mut [GpuFrame]) {
        let Reader { clock, changed, state, .. } = self.reader.as_ref();
        if self.ask_if_needed(gpus, frames) {
            clock.wait_for(changed, clock.now() + PATIENCE, || {
                state.lock().knows_all_in(frames).then_some(())
            });
        }
        let mut state = state.lock();
        for frame in frames {
            let known = state.known.entry(frame.id).or_default();
            frame.processes.iter_mut().flatten().for_each(|process| known.annotate(process));
            if has_orphaned_memory(frame) {
                frame.holders.clone_from(&known.holders);
            }
        }
    }

    /// Returns whether it asked. It does not while the thread is still busy, or has hung.
    fn ask_if_needed(&self, gpus: &[Arc<GpuInfo>], frames: &[GpuFrame]) -> bool {
        let now = self.reader.clock.now();
        let mut state = self.reader.state.lock();
        let has_work =
            frames.iter().any(|gpu| !gpu.listed_processes().is_empty() || has_orphaned_memory(gpu));
        if state.questions.is_some() || !has_work {
            return false;
        }
        if !self.refreshes.lock().take_if_due(now) && state.knows_all_in(frames) {
            return false;
        }
        let questions = gpus
            .iter()
            .zip(frames)
            .map(|(info, frame)| {
                state.known.entry(frame.id).or_default().question(info, frame, now)
            })
            .collect();
        state.questions = Some(Arc::new(questions));
        self.reader.changed.raise();
        true
    }
}

impl LookupState {
    fn knows_all_in(&mut self, frames: &[GpuFrame]) -> bool {
        frames.iter().all(|frame| self.known.entry(frame.id).or_default().knows_all_in(frame))
    }
}

impl Drop for ProcessDetails {
    fn drop(&mut self) {
        self.reader.state.lock().is_closed = true;
        self.reader.changed.raise();
    }
}
