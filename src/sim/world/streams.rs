//! Streams: queues of work that run in order, at the rate that the links allow.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::network::{Leg, Network};
use super::objects::EventState;
use super::sharing::Flow;
use super::{Tag, World};
use crate::driver::Address;
use crate::driver::cuda::{Context, CudaError, Event, Stream};
use crate::sim::plan::Defect;
use crate::units::{Bytes, Moment, Rate, whole};

/// What one copy or kernel asks of the links.
#[derive(Clone, Copy, PartialEq)]
pub struct Work {
    pub leg: Leg,
    pub size: Bytes,
    /// Spent whatever the size.
    pub fixed: Duration,
    /// The part of the path's rate that this kind of work can reach.
    pub share: f64,
    /// A limit that is not the links', such as the CPU's copying.
    pub most: Rate,
}

impl Work {
    pub fn new(leg: Leg, size: Bytes, fixed: Duration) -> Self {
        Self { leg, size: size.max(Bytes(1)), fixed, share: 1.0, most: Rate::gb(1e5) }
    }

    /// The fixed cost becomes a lower rate, so that a run of small copies is a single flow.
    fn flow(&self, network: &mut Network) -> Flow {
        let path = network.path(self.leg);
        let (size, peak) = (self.size.as_f64(), (path.alone * self.share).min(self.most));
        Flow::new(path, Rate(size / (self.fixed.as_secs_f64() + size / peak.0)))
    }
}

/// What a step does when it ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Nothing,
    Copy {
        to: Address,
        from: Address,
        size: Bytes,
    },
    Write {
        to: Address,
        size: Bytes,
        tag: Tag,
    },
    Sum {
        sum: Address,
        from: Address,
        size: Bytes,
    },
    Chase {
        position: Address,
        buffer: Address,
        steps: u64,
    },
    /// The number tells this record of the event from later ones.
    Record(Event, u64),
    Fail(CudaError),
}

struct Step {
    work: Option<Work>,
    effect: Effect,
    /// Identical steps in a row are kept as one.
    times: u64,
}

struct Running {
    flow: Flow,
    /// The bytes that were left at `since`.
    left: f64,
    since: Moment,
}

impl Running {
    fn end_at(&self, rate: Rate) -> Moment {
        if rate.0 > 0.0 {
            self.since + Duration::from_nanos(whole(self.left / rate.0 * 1e9))
        } else {
            Moment::NEVER
        }
    }
}

pub struct Queue {
    pub id: Stream,
    pub gpu: usize,
    /// `None` once it is destroyed, or if the driver made it for itself; it goes when it is empty.
    pub context: Option<Context>,
    steps: VecDeque<Step>,
    running: Option<Running>,
    due: Moment,
}

impl Queue {
    pub fn is_busy(&self) -> bool {
        !self.steps.is_empty()
    }

    /// Whether queued work reads or writes the range.
    pub fn uses(&self, start: Address, size: Bytes) -> bool {
        let inside = |address| (start..start + size).contains(&address);
        self.steps.iter().any(|step| match step.effect {
            Effect::Copy { to: one, from: other, .. }
            | Effect::Sum { sum: one, from: other, .. }
            | Effect::Chase { position: one, buffer: other, .. } => inside(one) || inside(other),
            Effect::Write { to, .. } => inside(to),
            Effect::Nothing | Effect::Record(..) | Effect::Fail(_) => false,
        })
    }

    pub(super) fn flow(&mut self) -> Option<&mut Flow> {
        self.running.as_mut().map(|running| &mut running.flow)
    }

    /// Books the progress so far, before the rate changes.
    pub(super) fn settle(&mut self, now: Moment) {
        if let Some(running) = &mut self.running {
            let done = running.flow.gets.0 * now.since(running.since).as_secs_f64();
            (running.left, running.since) = ((running.left - done).max(0.0), now);
        }
    }

    fn reckon_due(&mut self) {
        let end = |running: &Running| running.end_at(running.flow.gets);
        self.due = self.running.as_ref().map_or(Moment::NEVER, end);
    }
}

impl World {
    pub fn open_stream(&mut self, gpu: usize, context: Option<Context>) -> Stream {
        let id = Stream(self.objects.new_handle());
        let (steps, due) = (VecDeque::new(), Moment::NEVER);
        self.streams.insert(id, Queue { id, gpu, context, steps, running: None, due });
        id
    }

    pub fn close_stream(&mut self, stream: Stream) {
        match self.streams.get_mut(&stream) {
            Some(queue) if queue.is_busy() => queue.context = None,
            _ => _ = self.streams.remove(&stream),
        }
    }

    pub fn enqueue(&mut self, stream: Stream, work: Option<Work>, effect: Effect) {
        let Some(queue) = self.streams.get_mut(&stream) else { return };
        let (gpu, waiting) = (queue.gpu, queue.steps.len());
        match (queue.steps.back_mut(), work) {
            (Some(last), Some(work)) if last.work == Some(work) && last.effect == effect => {
                last.times += 1;
                if let Some(running) = queue.running.as_mut().filter(|_| waiting == 1) {
                    // `next_finish` may now be early, which costs one idle look.
                    running.left += work.size.as_f64();
                    queue.reckon_due();
                }
            }
            _ => queue.steps.push_back(Step { work, effect, times: 1 }),
        }
        if waiting == 0 {
            self.start_next(stream);
        }
        if let Some(Work { leg: Leg::Direct { from, to } | Leg::Staged { from, to }, .. }) = work {
            self.fail_if_broken(from);
            self.fail_if_broken(to);
        }
        self.fail_if_broken(gpu);
    }

    /// Runs the steps that take no time, and starts the first that does.
    fn start_next(&mut self, stream: Stream) {
        while let Some(queue) = self.streams.get_mut(&stream) {
            let Some(step) = queue.steps.front() else {
                self.unshared |= queue.running.take().is_some();
                queue.due = Moment::NEVER;
                if queue.context.is_none() {
                    self.streams.remove(&stream);
                }
                return;
            };
            let Some(work) = step.work else {
                self.end_step(stream);
                continue;
            };
            let mut flow = work.flow(&mut self.network);
            // More of the same changes nobody's share.
            let same =
                |old: &&mut Flow| Arc::ptr_eq(&old.path, &flow.path) && old.wants == flow.wants;
            let left = work.size.as_f64() * step.times as f64;
            match queue.flow().filter(same) {
                Some(old) => flow.gets = old.gets,
                None => self.unshared = true,
            }
            queue.running = Some(Running { flow, left, since: self.now });
            return queue.reckon_due();
        }
    }

    pub(super) fn finish_steps(&mut self) {
        let due = self.streams.values().filter(|queue| queue.due <= self.now);
        for stream in due.map(|queue| queue.id).collect::<Vec<_>>() {
            self.end_step(stream);
            self.start_next(stream);
        }
        let dues = self.streams.values().map(|queue| queue.due);
        self.next_finish = dues.min().unwrap_or(Moment::NEVER);
    }

    pub(super) fn find_next_finish(&mut self) {
        self.next_finish = Moment::NEVER;
        for queue in self.streams.values_mut() {
            queue.reckon_due();
            self.next_finish = self.next_finish.min(queue.due);
        }
    }

    pub(super) fn reroute_streams(&mut self) {
        for queue in self.streams.values_mut() {
            queue.settle(self.now);
            let work = queue.steps.front().and_then(|step| step.work);
            if let Some((flow, work)) = queue.flow().zip(work) {
                *flow = work.flow(&mut self.network);
            }
        }
        self.unshared = true;
    }

    fn end_step(&mut self, stream: Stream) {
        let Some(queue) = self.streams.get_mut(&stream) else { return };
        let Some(Step { work, effect, times }) = queue.steps.pop_front() else { return };
        let gpu = queue.gpu;
        let lossy = work.is_some_and(|work| match work.leg {
            Leg::Direct { from, to } => {
                self.plan.pair_defects(from, to, self.now).any(|defect| *defect == Defect::LostData)
            }
            _ => false,
        });
        let lossy_from = lossy.then_some(gpu);
        match effect {
            Effect::Nothing => {}
            Effect::Copy { to, from, size } => self.memory.copy(to, from, size, lossy_from),
            Effect::Write { to, size, tag } => self.memory.put(to, vec![(size, tag)], lossy_from),
            Effect::Sum { sum, from, size } => self.memory.sum(sum, from, size, times, lossy_from),
            Effect::Chase { position, buffer, steps } => {
                if !self.memory.chase(position, buffer, steps.saturating_mul(times), lossy_from) {
                    self.poison(CudaError::ILLEGAL_ADDRESS);
                }
            }
            Effect::Record(event, number) => {
                let state = self.objects.events.get_mut(&event).map(|(_, state)| state);
                if let Some(state) = state.filter(|state| **state == EventState::Pending(number)) {
                    *state = EventState::Done(self.now);
                }
            }
            Effect::Fail(error) => self.poison(error),
        }
    }

    /// Drops all queued work, and makes every later CUDA call fail.
    pub fn poison(&mut self, error: CudaError) {
        self.objects.sticky.get_or_insert(error);
        for queue in self.streams.values_mut() {
            queue.steps.clear();
            (queue.running, queue.due) = (None, Moment::NEVER);
        }
        self.unshared = true;
    }

    /// When to look again at the busy streams that `pending` picks. `None` if there are none.
    pub fn next_look(&self, pending: impl Fn(&Queue) -> bool) -> Option<Moment> {
        let queue = self.streams.values().find(|queue| queue.is_busy() && pending(queue))?;
        let running = queue.running.as_ref()?;
        if queue.due == Moment::NEVER {
            return Some(self.next_fault_edge);
        }
        // It ends sooner if other flows end, but never sooner than it would alone.
        let soonest = running.end_at(running.flow.wants).max(self.next_event());
        Some(soonest.min(queue.due).min(self.next_fault_edge))
    }
}
