//! Runs the streams' work in order, at the rate that the links allow.

use std::sync::Arc;

use super::contents::ByteRun;
use super::network::TransferRoute;
use super::objects::EventState;
use super::queue::{LinkWork, QueuedStep, RunningStep, StepEffect, StreamQueue};
use super::state::World;
use crate::driver::cuda::{Context, CudaError, Event, Stream};
use crate::sim::plan::Defect;
use crate::units::Moment;

impl World {
    pub fn open_stream(&mut self, gpu: usize, context: Option<Context>) -> Stream {
        let id = Stream(self.objects.new_handle());
        self.streams.insert(id, StreamQueue::new(id, gpu, context));
        id
    }

    pub fn close_stream(&mut self, stream: Stream) {
        match self.streams.get_mut(&stream) {
            Some(queue) if queue.is_busy() => queue.context = None,
            _ => _ = self.streams.remove(&stream),
        }
    }

    pub fn enqueue(&mut self, stream: Stream, work: Option<LinkWork>, effect: StepEffect) {
        let Some(queue) = self.streams.get_mut(&stream) else { return };
        let (gpu, was_busy) = (queue.gpu, queue.is_busy());
        // If this lengthens the running step, `next_finish` is early, which costs one idle look.
        queue.push(work, effect);
        if !was_busy {
            self.start_next(stream);
        }
        if let Some(LinkWork {
            route: TransferRoute::Direct { from, to } | TransferRoute::Staged { from, to },
            ..
        }) = work
        {
            self.fail_if_broken(from);
            self.fail_if_broken(to);
        }
        self.fail_if_broken(gpu);
    }

    /// Runs the steps that take no time, and starts the first that does.
    fn start_next(&mut self, stream: Stream) {
        while let Some(queue) = self.streams.get_mut(&stream) {
            let Some(step) = queue.steps.front() else {
                self.needs_sharing_out |= queue.running.take().is_some();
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
            let left = work.size.as_f64() * step.times as f64;
            self.needs_sharing_out |=
                queue.running.as_ref().is_some_and(|old| old.kernel != work.kernel);
            match queue.flow() {
                // A flow with the same path and demand as the last changes nobody's share.
                Some(old) if Arc::ptr_eq(&old.path, &flow.path) && old.wants == flow.wants => {
                    flow.gets = old.gets;
                }
                _ => self.needs_sharing_out = true,
            }
            queue.running = Some(RunningStep { flow, kernel: work.kernel, left, since: self.now });
            return queue.update_due();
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
            queue.update_due();
            self.next_finish = self.next_finish.min(queue.due);
        }
    }

    pub(super) fn reroute_streams(&mut self) {
        for queue in self.streams.values_mut() {
            queue.book_progress(self.now);
            let work = queue.steps.front().and_then(|step| step.work);
            if let Some((flow, work)) = queue.flow().zip(work) {
                *flow = work.flow(&mut self.network);
            }
        }
        self.needs_sharing_out = true;
    }

    fn end_step(&mut self, stream: Stream) {
        let Some(queue) = self.streams.get_mut(&stream) else { return };
        let Some(QueuedStep { work, effect, times }) = queue.steps.pop_front() else { return };
        let lossy_from =
            Some(queue.gpu).filter(|_| work.is_some_and(|work| self.loses_data(work.route)));
        match effect {
            StepEffect::Nothing => {}
            StepEffect::Copy { to, from, size } => self.memory.copy(to, from, size, lossy_from),
            StepEffect::Write { to, size, tag } => {
                self.memory.put(to, vec![ByteRun { length: size, value: tag }], lossy_from);
            }
            StepEffect::Sum { sum, from, size } => {
                self.memory.sum(sum, from, size, times, lossy_from);
            }
            StepEffect::Chase { position, buffer, steps } => {
                if !self.memory.chase(position, buffer, steps.saturating_mul(times), lossy_from) {
                    self.poison(CudaError::ILLEGAL_ADDRESS);
                }
            }
            StepEffect::Record { event, number } => self.complete_event(event, number),
            StepEffect::Fail(error) => self.poison(error),
        }
    }

    fn loses_data(&self, route: TransferRoute) -> bool {
        let TransferRoute::Direct { from, to } = route else { return false };
        self.plan.pair_defects(from, to, self.now).any(|defect| *defect == Defect::LostData)
    }

    /// An event that has been recorded again since stays pending.
    fn complete_event(&mut self, event: Event, number: u64) {
        let entry = self.objects.events.get_mut(&event);
        if let Some(entry) = entry.filter(|entry| entry.state == EventState::Pending(number)) {
            entry.state = EventState::Done(self.now);
        }
    }

    /// Drops all queued work, and makes every later CUDA call fail.
    pub fn poison(&mut self, error: CudaError) {
        self.objects.sticky.get_or_insert(error);
        for queue in self.streams.values_mut() {
            queue.steps.clear();
            (queue.running, queue.due) = (None, Moment::NEVER);
        }
        self.needs_sharing_out = true;
    }

    /// Returns when to look again at the busy streams that `pending` picks, or `None` if there are
    /// none.
    pub fn next_check(&self, pending: impl Fn(&StreamQueue) -> bool) -> Option<Moment> {
        let queue = self.streams.values().find(|queue| queue.is_busy() && pending(queue))?;
        let running = queue.running.as_ref()?;
        if queue.due == Moment::NEVER {
            return Some(self.next_fault_edge);
        }
        // The step ends sooner if other flows end, but never sooner than it would alone.
        let soonest = running.end_at(running.flow.wants).max(self.next_event());
        Some(soonest.min(queue.due).min(self.next_fault_edge))
    }
}
