//! The simulator as its callers see it: its drivers, and what a test may ask of it or do to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::calls::Injected;
use super::cuda::SimCuda;
use super::file::MachineFile;
use super::host::{self, HostFile, HostTree, SimHost};
use super::nvml::{Concurrency, Overlaps, SimNvml};
use super::shared::SharedMachine;
use super::world::{ByteRun, Moved, SentSignal, StreamQueue};
use crate::driver::{Address, Content, Drivers};
use crate::runtime::Clock;
use crate::units::Bytes;

pub struct Simulator {
    machine: Arc<SharedMachine>,
    concurrency: Arc<Concurrency>,
    files: Arc<HostTree>,
}

impl Simulator {
    pub fn new(file: &MachineFile, clock: Arc<dyn Clock>) -> Arc<Self> {
        Arc::new(Self {
            machine: Arc::new(SharedMachine::new(Arc::clone(&file.plan), clock)),
            concurrency: Arc::default(),
            files: Arc::new(host::system_files(&file.plan)),
        })
    }

    pub fn drivers(&self) -> Drivers {
        Drivers {
            nvml: Arc::new(SimNvml::new(Arc::clone(&self.machine), Arc::clone(&self.concurrency))),
            cuda: Arc::new(SimCuda::new(Arc::clone(&self.machine))),
            host: Arc::new(SimHost::new(Arc::clone(&self.machine), Arc::clone(&self.files))),
            clock: Arc::clone(&self.machine.clock),
        }
    }

    /// Lists what was created and not freed by its own call, even if releasing a context has since
    /// swept it away.
    pub fn leaks(&self) -> Vec<String> {
        self.machine.world().leaks()
    }

    pub fn contexts_created(&self) -> usize {
        self.machine.world().objects.contexts_created
    }

    /// Returns the payload that really crossed each GPU's links, in NVML's order, jobs included.
    pub fn payload_moved(&self) -> Vec<Moved> {
        let world = self.machine.world();
        self.machine.plan.gpus().map(|gpu| world.meters.moved(gpu, world.now)).collect()
    }

    /// Returns the most events that any one stream has queued, which is one for each batch of a flow.
    pub fn most_pending_events(&self) -> usize {
        self.machine.world().streams.values().map(StreamQueue::pending_events).max().unwrap_or(0)
    }

    /// Returns how often each C function was called.
    pub fn calls(&self) -> BTreeMap<&'static str, u64> {
        self.machine.calls.lock().counts.clone()
    }

    /// Returns how often NVML calls overlapped that must not.
    pub fn overlaps(&self) -> Overlaps {
        self.concurrency.overlaps()
    }

    /// Lists the signals that reached a process. One that was refused is left out.
    pub fn signals(&self) -> Vec<SentSignal> {
        self.machine.world().jobs.signals.clone()
    }

    /// Lets `skip` more calls of the function pass, then spoils the next `times`.
    pub fn inject(&self, call: &str, skip: u64, times: u64, effect: Injected) {
        self.machine.calls.lock().inject(call, skip, times, effect);
    }

    /// Returns every file of the simulated host by its path, for writing to a real directory.
    pub fn host_files(&self) -> BTreeMap<String, HostFile> {
        self.files.everything(&self.machine.world())
    }

    /// Gives this process a real PID, for callers that pair the simulator with a real host.
    pub fn set_own_pid(&self, pid: u32) {
        self.machine.world().jobs.own_pid = pid;
    }

    /// Sets a range of a buffer at no cost in time. `None` stands for bytes with no pattern.
    pub fn poke(&self, start: Address, size: Bytes, content: Option<Content>) {
        let mut world = self.machine.world();
        world.touch_pages(start, size);
        world.memory.write(start, size, content.into());
    }

    /// Reads the runs that make up a range of a buffer, at no cost in time.
    pub fn peek(&self, start: Address, size: Bytes) -> Vec<ByteRun<Option<Content>>> {
        let runs = self.machine.world().memory.read(start, size);
        runs.into_iter()
            .map(|run| ByteRun { length: run.length, value: run.value.content() })
            .collect()
    }
}
