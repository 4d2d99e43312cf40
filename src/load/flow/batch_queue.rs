//! The batches that a copy flow has queued on the GPU, and their timing by CUDA events.
//!
//! A *round* is one operation on each of the flow's streams, and a *batch* is some rounds that are
//! queued and timed together. An event on each stream marks the end of a batch. A batch that is
//! queued behind another starts where that one ends, so only a batch that finds the queue empty
//! needs an event for its start:
//!
//! ```text
//! start  batch 1  end  batch 2  end   (the queue is empty)   start  batch 3  end
//!   |--working-----|--working----|                             |--working-----|
//!   |--period------|--period-----|-----------------period---------------------|
//! ```

use std::collections::VecDeque;
use std::time::Duration;

use super::buffer_range::BufferRange;
use super::copier::Copier;
use super::early_end::{FlowResult, OrFail};
use super::resources::DeviceStream;
use crate::driver::cuda::Event;
use crate::units::Moment;

/// Several batches are kept in flight, so that a late wake-up does not let the link go idle.
pub(super) const MOST_QUEUED: usize = 3;
/// This covers the ends of a full queue, a start and the previous end, with one left over. The
/// events are made beforehand, so that none has to be made between copies.
const EVENTS_PER_STREAM: usize = MOST_QUEUED + 3;
/// The GPU's clock may run ahead of the host's by this factor and this margin.
const CLOCK_DRIFT_FACTOR: f64 = 1.01;
const CLOCK_DRIFT_MARGIN: Duration = Duration::from_millis(5);

struct QueuedBatch {
    /// Only a batch that found the queue empty has this.
    start: Option<Event>,
    /// There is one of these for each stream.
    ends: Vec<Event>,
    rounds: u64,
    queued_at: Moment,
}

pub(super) struct FinishedBatch {
    pub rounds: u64,
    /// This runs from the batch's start to the end of its slowest stream.
    pub working_time: Duration,
    /// This runs from the end of the previous batch, so it includes any time spent waiting for the
    /// copy engine.
    pub period: Duration,
    pub ended: Moment,
}

/// The moments on the host's clock against which the GPU's times are checked and placed.
#[derive(Clone, Copy)]
pub(super) struct FlowTimeline {
    pub started: Moment,
    pub last_batch_ended: Moment,
}

/// The end of a batch on one stream. These sort by their time, with an unknown time first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct StreamEnd {
    time_from_start: Option<Duration>,
    event: Event,
}

pub(super) struct BatchQueue<'a> {
    copier: &'a Copier<'a>,
    /// The oldest batch is first.
    batches: VecDeque<QueuedBatch>,
    unused_events: Vec<Event>,
    /// This marks the end of the latest finished batch, on its slowest stream.
    previous_end: Option<Event>,
}

impl<'a> BatchQueue<'a> {
    pub fn new(copier: &'a Copier<'a>) -> FlowResult<Self> {
        let events = copier.streams.iter().flat_map(|stream| make_events(copier, *stream));
        let unused_events = events.collect::<FlowResult<_>>()?;
        Ok(Self { copier, batches: VecDeque::new(), unused_events, previous_end: None })
    }

    pub fn len(&self) -> usize {
        self.batches.len()
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub fn rounds_in_oldest(&self) -> Option<u64> {
        self.batches.front().map(|batch| batch.rounds)
    }

    /// Predicts when the oldest `count` batches will be done, if each round takes `round_time`.
    pub fn expected_end(
        &self,
        count: usize,
        timeline: FlowTimeline,
        round_time: Duration,
    ) -> Moment {
        let mut end = timeline.last_batch_ended;
        for batch in self.batches.iter().take(count) {
            end = end.max(batch.queued_at) + round_time.mul_f64(batch.rounds as f64);
        }
        end
    }

    pub fn push(&mut self, range: BufferRange, rounds: u64, queued_at: Moment) -> FlowResult<()> {
        let copier = self.copier;
        let start = if self.is_empty() {
            copier.resources.use_context(copier.streams[0].device)?;
            Some(self.record_event(copier.streams[0])?)
        } else {
            None
        };
        for _ in 0..rounds {
            for stream in &copier.streams {
                copier.enqueue(range, stream.handle)?;
            }
        }
        let ends = copier.streams.iter().map(|stream| self.record_event(*stream));
        let ends = ends.collect::<FlowResult<_>>()?;
        self.batches.push_back(QueuedBatch { start, ends, rounds, queued_at });
        Ok(())
    }

    fn record_event(&mut self, stream: DeviceStream) -> FlowResult<Event> {
        let resources = self.copier.resources;
        let event = match self.unused_events.pop() {
            Some(event) => event,
            None => resources.new_event(stream.device)?,
        };
        resources.cuda().record(event, stream.handle).or_fail("cannot record an event")?;
        Ok(event)
    }

    /// Takes the oldest batch off the queue and times it, if the GPU has finished it.
    pub fn pop_finished(&mut self, timeline: FlowTimeline) -> FlowResult<Option<FinishedBatch>> {
        while self.oldest_is_done()?
            && let Some(batch) = self.batches.pop_front()
        {
            if let Some(start) = batch.start.or(self.previous_end) {
                return self.time_batch(&batch, start, timeline).map(Some);
            }
        }
        Ok(None)
    }

    fn oldest_is_done(&self) -> FlowResult<bool> {
        let Some(batch) = self.batches.front() else { return Ok(false) };
        for end in &batch.ends {
            if !self.copier.resources.cuda().is_complete(*end).or_fail("a copy failed")? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Wherever the GPU gives a time that cannot be true, the host's clock stands in for it.
    fn time_batch(
        &mut self,
        batch: &QueuedBatch,
        start: Event,
        FlowTimeline { started, last_batch_ended }: FlowTimeline,
    ) -> FlowResult<FinishedBatch> {
        let now = self.copier.task.now();
        // Nothing can have taken longer than the flow has run, give or take the clocks' drift.
        let longest = now.since(started).mul_f64(CLOCK_DRIFT_FACTOR) + CLOCK_DRIFT_MARGIN;

        let slowest = self.slowest_stream(batch, start, longest)?;
        let working_time =
            slowest.time_from_start.unwrap_or(now.since(batch.queued_at.max(last_batch_ended)));
        let follows_a_gap = batch.start.is_some();
        let period = match self.previous_end {
            Some(previous_end) if follows_a_gap => self
                .time_between(previous_end, slowest.event, longest)?
                .unwrap_or(now.since(last_batch_ended)),
            _ => working_time,
        };
        self.recycle_events(batch, slowest.event);

        // Going by the GPU's time keeps this thread's late wake-ups out of the rate.
        let ended = (last_batch_ended + period).max(batch.queued_at + working_time).min(now);
        Ok(FinishedBatch { rounds: batch.rounds, working_time, period, ended })
    }

    fn slowest_stream(
        &self,
        batch: &QueuedBatch,
        start: Event,
        longest: Duration,
    ) -> FlowResult<StreamEnd> {
        let mut slowest = None;
        for &event in &batch.ends {
            let time_from_start = self.time_between(start, event, longest)?;
            slowest = slowest.max(Some(StreamEnd { time_from_start, event }));
        }
        Ok(slowest.unwrap_or(StreamEnd { time_from_start: None, event: start }))
    }

    /// Returns `None` if the GPU's answer is zero or above `longest`.
    fn time_between(
        &self,
        from: Event,
        to: Event,
        longest: Duration,
    ) -> FlowResult<Option<Duration>> {
        let time = self.copier.resources.cuda().elapsed(from, to).or_fail("cannot time a copy")?;
        Ok((!time.is_zero() && time <= longest).then_some(time))
    }

    /// The next batch is timed from `slowest_end`, so that is the one event that stays in use.
    fn recycle_events(&mut self, batch: &QueuedBatch, slowest_end: Event) {
        self.unused_events.extend(batch.ends.iter().filter(|end| **end != slowest_end));
        self.unused_events.extend(batch.start);
        self.unused_events.extend(self.previous_end.replace(slowest_end));
    }
}

fn make_events(copier: &Copier<'_>, stream: DeviceStream) -> Vec<FlowResult<Event>> {
    (0..EVENTS_PER_STREAM).map(|_| copier.resources.new_event(stream.device)).collect()
}
