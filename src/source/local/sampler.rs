//! The thread that takes frames, and what it shares with the source and with experiments.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use crate::bench::Observer;
use crate::collect::{Collector, Freshness, PollDepth, Sampled};
use crate::load::Worker;
use crate::runtime::{Clock, Mailbox, Signal};
use crate::sample::{Frame, GpuFrame, GpuId, Machine, NetworkInfo, NodeMemory, Record};
use crate::source::stream::SourceOptions;
use crate::units::Moment;

/// GPM has no rate until it has refreshed once.
const FIRST_INTERVAL: Duration = Duration::from_millis(150);
/// Frames that follow a change come no closer together than this.
const LEAST_SPACING: Duration = Duration::from_millis(150);
/// A frame waits for a slow GPU for one interval, but for no less than this.
const LEAST_PATIENCE: Duration = Duration::from_millis(500);
/// Smaller shifts of the wall clock are followed once they add up to this.
const LEAST_CLOCK_STEP: Duration = Duration::from_millis(250);
const NODES_EVERY: Duration = Duration::from_secs(5);
/// With this many records unread, frames are skipped. Later totals still cover that time.
const BACKLOG: usize = 1000;

pub struct Sampler {
    pub collector: Collector,
    pub worker: Worker,
    pub records: Mailbox<Record>,
    machine: Mutex<Arc<Machine>>,
    /// A change in a load's state raises this, and so does setting either field below.
    wake: Signal,
    /// A frame of this depth has been asked for.
    asked_restart: Mutex<Option<PollDepth>>,
    is_closed: AtomicBool,
}

impl Sampler {
    /// `wake` is the signal that the worker raises.
    pub fn new(
        collector: Collector,
        worker: Worker,
        machine: Arc<Machine>,
        records: Mailbox<Record>,
        wake: Signal,
    ) -> Self {
        Self {
            collector,
            worker,
            records,
            machine: Mutex::new(machine),
            wake,
            asked_restart: Mutex::new(Some(PollDepth::Usual)),
            is_closed: false.into(),
        }
    }

    pub fn clock(&self) -> &(dyn Clock + 'static) {
        self.worker.clock().as_ref()
    }

    /// Asks for a frame now, and a full interval after it.
    pub fn restart(&self, depth: PollDepth) {
        let mut asked = self.asked_restart.lock();
        *asked = asked.max(Some(depth));
        drop(asked);
        self.wake.raise();
    }

    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
        self.wake.raise();
    }

    pub fn run(&self, options: &SourceOptions) {
        let mut beat = Beat { interval: options.interval, due: self.clock().now() };
        let mut nodes = NodeReadings::default();
        while !self.is_closed.load(Ordering::Relaxed) {
            let wakes_seen = self.wake.count();
            let restart = self.asked_restart.lock().take();
            let began = self.clock().now();
            nodes.refresh_if_due(&self.collector, began);
            let is_incomplete = self.records.waiting() < BACKLOG
                && self.take_frame(began, freshness(options, restart), &nodes.latest);
            let ended = self.clock().now();
            if restart.is_some() {
                beat.start(began, ended);
            } else if is_incomplete {
                // The interval was spent waiting, and a call that hangs must be noticed at once.
                beat.due = ended;
            } else {
                beat.advance(began, ended);
            }
            self.wait_for_next_frame(began, beat.due, options.eager.then_some(wakes_seen));
        }
    }

    /// Returns whether some GPU is still working on its answer.
    fn take_frame(&self, at: Moment, freshness: Freshness, nodes: &[NodeMemory]) -> bool {
        self.report_stepped_clock(at);
        let Sampled { gpus, network, is_incomplete } = self.collector.sample(freshness);
        self.report_changed_machine(network.info);
        let (nodes, loads) = (nodes.to_vec(), self.worker.snapshot());
        let frame = Frame { at, gpus, ports: network.ports, nodes, loads, omitted: Vec::new() };
        self.report(Record::Frame(Arc::new(frame)));
        is_incomplete
    }

    /// Given the count of wakes that the last frame saw, a later one brings the next frame forward.
    fn wait_for_next_frame(&self, last_began: Moment, due: Moment, wakes_seen: Option<u64>) {
        self.clock().wait_for(&self.wake, due, || {
            let load_has_changed = wakes_seen.is_some_and(|seen| self.wake.count() != seen);
            (self.is_called_for() || load_has_changed).then_some(())
        });
        let earliest = due.min(last_began + LEAST_SPACING);
        self.clock().wait_for(&self.wake, earliest, || self.is_called_for().then_some(()));
    }

    fn is_called_for(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed) || self.asked_restart.lock().is_some()
    }

    fn report_stepped_clock(&self, at: Moment) {
        let started = self.clock().started();
        let mut machine = self.machine.lock();
        let step = started.duration_since(machine.started);
        if step.unsigned_abs() >= LEAST_CLOCK_STEP {
            tracing::info!(seconds = step.as_secs_f64(), "the clock stepped, or the machine slept");
            Arc::make_mut(&mut machine).step_clock(at, started);
            self.report(Record::Machine(Arc::clone(&machine)));
        }
    }

    fn report_changed_machine(&self, network: Option<Arc<NetworkInfo>>) {
        let gpus = self.collector.gpus();
        let mut machine = self.machine.lock();
        let mut pairs = gpus.iter().zip(&machine.gpus);
        let has_gpu_changed = pairs.any(|(now, known)| !Arc::ptr_eq(now, known) && now != known);
        let is_same_network =
            network.as_ref().map(Arc::as_ptr) == machine.network.as_ref().map(Arc::as_ptr);
        if has_gpu_changed || !is_same_network {
            *machine = Arc::new(Machine { gpus, network, ..Machine::clone(&machine) });
            self.report(Record::Machine(Arc::clone(&machine)));
        }
    }
}

fn freshness(options: &SourceOptions, restart: Option<PollDepth>) -> Freshness {
    let usual = Freshness::Within(options.interval.max(LEAST_PATIENCE));
    restart
        .max(options.thorough.then_some(PollDepth::Everything))
        .map_or(usual, Freshness::Required)
}

/// When the next frame is due.
struct Beat {
    interval: Duration,
    due: Moment,
}

impl Beat {
    fn start(&mut self, frame_began: Moment, now: Moment) {
        self.due = (frame_began + self.interval).max(now + FIRST_INTERVAL);
    }

    /// A frame that was on time keeps the beat without drift. An early or very late one starts it afresh.
    fn advance(&mut self, frame_began: Moment, now: Moment) {
        let on_the_beat = self.due + self.interval;
        let was_on_time = frame_began >= self.due && on_the_beat > now + self.interval / 2;
        self.due = if was_on_time { on_the_beat } else { now + self.interval };
    }
}

#[derive(Default)]
struct NodeReadings {
    latest: Vec<NodeMemory>,
    due: Moment,
}

impl NodeReadings {
    fn refresh_if_due(&mut self, collector: &Collector, now: Moment) {
        if now >= self.due {
            *self = Self { latest: collector.node_memory(), due: now + NODES_EVERY };
        }
    }
}

impl Observer for Sampler {
    fn machine(&self) -> Arc<Machine> {
        Arc::clone(&self.machine.lock())
    }

    fn read(&self, gpus: &[GpuId]) -> Vec<GpuFrame> {
        self.collector.read(gpus)
    }

    fn report(&self, record: Record) {
        self.records.send(record);
    }

    fn progressed(&self) {
        self.records.signal().raise();
    }
}
