//! The least that it takes to copy on a simulated machine.

use std::sync::Arc;
use std::time::Duration;

use gpulinktop::driver::cuda::{Context, CopyKind, Event, Ordinal, Stream, Transfer};
use gpulinktop::driver::nvml::Label;
use gpulinktop::driver::{Address, Cuda, Drivers, Host, Nvml};
use gpulinktop::runtime::Clock;
use gpulinktop::sample::GpuId;
use gpulinktop::sim::{MachineFile, Simulator, VirtualClock};
use gpulinktop::units::{Bytes, Rate};

pub const LARGE: Bytes = Bytes::mib(512);

pub struct BareMachine {
    pub simulator: Arc<Simulator>,
    pub nvml: Arc<dyn Nvml>,
    pub cuda: Arc<dyn Cuda>,
    pub host: Arc<dyn Host>,
    pub clock: Arc<dyn Clock>,
}

/// A copy that is ready to be queued.
#[derive(Clone, Copy)]
pub struct Copier {
    pub transfer: Transfer,
    pub context: Context,
    pub stream: Stream,
}

/// The events before and after some queued copies.
pub struct EventSpan {
    pub start: Event,
    pub end: Event,
}

impl BareMachine {
    /// A built-in machine with no background job, and whatever `more` adds.
    pub fn new(base: &str, more: &str) -> Self {
        Self::of(&format!("base = '{base}'\nbackground = false\n{more}"))
    }

    pub fn of(text: &str) -> Self {
        let file = MachineFile::parse(text).expect("a valid machine file");
        let simulator = Simulator::new(&file, VirtualClock::new());
        let Drivers { nvml, cuda, host, clock } = simulator.drivers();
        Self { simulator, nvml, cuda, host, clock }
    }

    pub fn pass(&self, seconds: f64) {
        self.clock.sleep(Duration::from_secs_f64(seconds));
    }

    pub fn ordinal(&self, gpu: u32) -> Ordinal {
        self.cuda.init().expect("CUDA starts");
        let uuid = self.nvml.label(GpuId(gpu), Label::Uuid).expect("a UUID");
        let mut devices = (0..self.cuda.device_count().expect("a count")).map(Ordinal);
        devices.find(|one| self.cuda.device_uuid(*one).as_ref() == Ok(&uuid)).expect("a match")
    }

    /// Makes the GPU's context current.
    pub fn enter(&self, gpu: u32) -> Context {
        let context = self.cuda.retain_context(self.ordinal(gpu)).expect("a context");
        self.cuda.set_context(context).expect("a live context");
        context
    }

    pub fn alloc(&self, size: Bytes) -> Address {
        self.cuda.alloc(size).expect("memory")
    }

    pub fn pinned(&self, size: Bytes) -> Address {
        self.cuda.alloc_pinned(size, false).expect("pinned memory")
    }

    fn copier(&self, gpu: u32, transfer: Transfer) -> Copier {
        let context = self.enter(gpu);
        Copier { transfer, context, stream: self.cuda.create_stream().expect("a stream") }
    }

    pub fn inward(&self, gpu: u32, size: Bytes) -> Copier {
        self.enter(gpu);
        let (to, from) = (self.alloc(size), self.pinned(size));
        self.copier(gpu, Transfer { kind: CopyKind::HostToDevice, to, from, size })
    }

    pub fn outward(&self, gpu: u32, size: Bytes) -> Copier {
        self.enter(gpu);
        let (to, from) = (self.pinned(size), self.alloc(size));
        self.copier(gpu, Transfer { kind: CopyKind::DeviceToHost, to, from, size })
    }

    pub fn local(&self, gpu: u32, size: Bytes) -> Copier {
        self.enter(gpu);
        let (to, from) = (self.alloc(size), self.alloc(size));
        self.copier(gpu, Transfer { kind: CopyKind::OnDevice, to, from, size })
    }

    /// A peer copy, with peer access left as it is.
    pub fn staged(&self, source: u32, target: u32, size: Bytes) -> Copier {
        let (there, to) = (self.enter(target), self.alloc(size));
        let (here, from) = (self.enter(source), self.alloc(size));
        let kind = CopyKind::Peer { to: there, from: here };
        self.copier(source, Transfer { kind, to, from, size })
    }

    pub fn direct(&self, source: u32, target: u32, size: Bytes) -> Copier {
        let (peer, copier) = (self.enter(target), self.staged(source, target, size));
        self.cuda.enable_peer(peer).expect("peer access");
        copier
    }

    /// Queues copies between two events.
    pub fn start(&self, copier: &Copier, times: u64) -> EventSpan {
        self.cuda.set_context(copier.context).expect("a live context");
        let start = self.record_event(copier.stream);
        (0..times).for_each(|_| self.cuda.copy(copier.transfer, copier.stream).expect("a copy"));
        EventSpan { start, end: self.record_event(copier.stream) }
    }

    fn record_event(&self, stream: Stream) -> Event {
        let event = self.cuda.create_event().expect("an event");
        self.cuda.record(event, stream).expect("a record");
        event
    }

    /// Runs the copies at once, and gives each one's GB/s.
    pub fn rates<const N: usize>(&self, copiers: [Copier; N]) -> [f64; N] {
        const TIMES: u64 = 16;
        let started = copiers.map(|copier| (copier, self.start(&copier, TIMES)));
        started.map(|(copier, EventSpan { start, end })| {
            self.cuda.synchronize(copier.stream).expect("the copies end");
            let time = self.cuda.elapsed(start, end).expect("a time");
            Rate::of(copier.transfer.size * TIMES, time).expect("time has passed").in_gb()
        })
    }

    pub fn rate(&self, copier: Copier) -> f64 {
        self.rates([copier])[0]
    }

    /// The GB/s of whatever `work` does with `size` bytes.
    pub fn timed(&self, size: Bytes, work: impl FnOnce()) -> f64 {
        let start = self.clock.now();
        work();
        Rate::of(size, self.clock.now().since(start)).expect("time has passed").in_gb()
    }
}

#[track_caller]
pub fn assert_within(share: f64, found: f64, wanted: f64, what: &str) {
    assert!((found - wanted).abs() <= wanted * share, "{what}: {found}, not {wanted}");
}

#[track_caller]
pub fn assert_near(found: f64, wanted: f64, what: &str) {
    assert_within(0.1, found, wanted, what);
}
