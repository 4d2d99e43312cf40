//! Runs a copy flow: keeps a few batches queued, counts those that finish, and sleeps in between.
//!
//! A *round* is one operation on each of the flow's streams, and a *batch* is some rounds that are
//! queued and timed together. The time that the last round took decides how many rounds go into the
//! next batch, and how long this thread can sleep.
//!
//! A copy engine stays with one stream for as long as that stream has work queued, and starves every
//! other. So a flow that shares a GPU queues one batch at a time, and the flows take turns. That goes
//! for opposite directions too: on an H200, which has an engine for each, one of two such flows never
//! finished a batch while the other kept its queue full.

use std::time::Duration;

use super::batch_queue::{BatchQueue, FinishedBatch, FlowTimeline, MOST_QUEUED};
use super::buffer_range::BufferRange;
use super::copier::{CHASE_STEPS, COPYING, Copier, CopyMethod};
use super::early_end::FlowResult;
use super::pace::{Pace, PaceDecision, ProposedBatch};
use super::task::FlowTask;
use super::verify;
use crate::load::report::FlowSample;
use crate::units::{Bytes, Moment, Rate, narrow};

/// A batch is long enough that a wake-up for each costs little, and short enough that a stop is
/// prompt.
const LOAD_BATCH_TIME: Duration = Duration::from_millis(20);
/// Each batch of a test is one sample, so a test has shorter ones.
const TEST_BATCH_TIME: Duration = Duration::from_millis(5);
/// A turn is one sample too, and is longer so that the pause after it matters little.
const TEST_TURN: Duration = Duration::from_millis(10);
/// A flow that starts is verified in hundreds of small pieces, each of which waits for a whole turn.
const TURN_WHILE_ANOTHER_STARTS: Duration = Duration::from_millis(1);
/// A pause between batches that is no longer than this cannot have been another flow's turn.
const TOO_SHORT_FOR_A_TURN: Duration = Duration::from_micros(1250);

/// Until a round has been timed, the link is taken to be this fast, so that the first wake-up is
/// early rather than late.
const FIRST_GUESS_OF_RATE: Rate = Rate::gb(1000.0);
/// The first batch has one round. A later one has at most this many times the rounds of the largest
/// that has been timed, which limits the harm of a poor estimate.
const BATCH_GROWTH: u64 = 8;
const MOST_ROUNDS_IN_BATCH: u64 = 4096;

const SHORTEST_SLEEP: Duration = Duration::from_micros(100);
const LONGEST_SLEEP: Duration = Duration::from_millis(40);
/// While other batches are queued, this thread sleeps at least this far past the oldest one's end.
const LEAST_OVERSLEEP: Duration = Duration::from_micros(500);

/// Copies until `end`, or until the load is stopped.
pub(super) fn run(copier: &Copier<'_>, end: Moment) -> FlowResult<()> {
    CopyLoop::new(copier, end)?.run()
}

enum LoopAction {
    Submit {
        rounds: u64,
    },
    /// The loop waits for the oldest batch or for this moment, whichever comes first.
    WaitUntil(Moment),
    Verify,
    Finish,
}

struct QueueLimits {
    most_batches: usize,
    batch_time: Duration,
}

struct CopyLoop<'a> {
    copier: &'a Copier<'a>,
    task: &'a FlowTask,
    queue: BatchQueue<'a>,
    pace: Pace,
    timeline: FlowTimeline,
    end: Moment,
    operations_per_round: u64,
    round_size: Bytes,
    /// A round of the latest batch took this long.
    round_time: Duration,
    /// The next batch may have up to this many rounds.
    most_rounds: u64,
    verifications: u64,
    next_verification: Moment,
}

impl<'a> CopyLoop<'a> {
    fn new(copier: &'a Copier<'a>, end: Moment) -> FlowResult<Self> {
        let task = copier.task;
        // A `host:host` flow has no stream, and its round is one copy by the CPU.
        let operations_per_round = copier.streams.len().max(1) as u64;
        let round_size = task.plan.size * operations_per_round;
        let queue = BatchQueue::new(copier)?;
        let started = task.now();
        Ok(Self {
            copier,
            task,
            queue,
            pace: Pace::new(copier.spec.rate, copier.spec.burst, round_size, started),
            timeline: FlowTimeline { started, last_batch_ended: started },
            end,
            operations_per_round,
            round_size,
            round_time: FIRST_GUESS_OF_RATE.time_for(round_size),
            most_rounds: 1,
            verifications: 0,
            // A test was verified before it started, and a pause would spoil its samples.
            next_verification: if task.is_test() {
                Moment::NEVER
            } else {
                started + verify::INTERVAL
            },
        })
    }

    fn run(mut self) -> FlowResult<()> {
        loop {
            let polled_at = self.task.now();
            self.count_finished_batches()?;
            let now = self.task.now();
            match self.next_action(now) {
                LoopAction::Submit { rounds } => self.submit(rounds)?,
                LoopAction::WaitUntil(wake) if self.queue.is_empty() => self.rest_until(wake),
                LoopAction::WaitUntil(wake) => self.wait_for_oldest_batch(polled_at, wake)?,
                LoopAction::Verify => self.verify(now)?,
                LoopAction::Finish => return Ok(()),
            }
        }
    }

    fn next_action(&mut self, now: Moment) -> LoopAction {
        let must_end = self.task.control.is_stopped() || now >= self.end;
        let limits = self.queue_limits();
        // Ending and verifying both need the buffers to be idle, so the queue runs empty first.
        let must_drain = must_end || now >= self.next_verification;
        if must_drain && self.queue.is_empty() {
            return if must_end { LoopAction::Finish } else { LoopAction::Verify };
        }
        if must_drain || self.queue.len() >= limits.most_batches {
            return LoopAction::WaitUntil(Moment::NEVER);
        }
        let batch = ProposedBatch {
            start: self.expected_end_of(self.queue.len()).max(now),
            target_time: limits.batch_time,
            round_time: self.round_time,
            most_rounds: self.most_rounds,
        };
        match self.pace.decide(now, batch) {
            PaceDecision::Submit { rounds } => LoopAction::Submit { rounds },
            PaceDecision::WaitUntil(wake) => LoopAction::WaitUntil(wake),
        }
    }

    fn queue_limits(&self) -> QueueLimits {
        let competitors = self.task.competitors();
        if competitors.is_any_starting {
            return QueueLimits { most_batches: 1, batch_time: TURN_WHILE_ANOTHER_STARTS };
        }
        if competitors.count > 0 {
            // Long turns hide the pause between them, but a stop must wait for every flow's turn.
            // So the turns get shorter with each three flows that compete.
            let turn = LOAD_BATCH_TIME / narrow(competitors.count.div_ceil(3));
            let longest = if self.task.is_test() { TEST_TURN } else { LOAD_BATCH_TIME };
            return QueueLimits {
                most_batches: 1,
                batch_time: turn.clamp(TEST_BATCH_TIME, longest),
            };
        }
        QueueLimits {
            // Other memory makes the copy call block, or needs its pages reset between copies.
            most_batches: if self.copier.spec.memory.is_page_locked() { MOST_QUEUED } else { 1 },
            batch_time: if self.task.is_test() { TEST_BATCH_TIME } else { LOAD_BATCH_TIME },
        }
    }

    fn expected_end_of(&self, oldest_batches: usize) -> Moment {
        self.queue.expected_end(oldest_batches, self.timeline, self.round_time)
    }

    fn submit(&mut self, rounds: u64) -> FlowResult<()> {
        let whole_buffer = BufferRange::first(self.task.plan.size);
        self.copier.reset_pages(whole_buffer)?;
        let now = self.task.now();
        if self.copier.method.runs_on_cpu() {
            return self.run_on_cpu(whole_buffer, rounds, now);
        }
        if self.queue.is_empty() {
            self.task.expect_work(COPYING, self.round_size * rounds);
        }
        self.queue.push(whole_buffer, rounds, now)?;
        // The time that queueing took is this thread's and not the GPU's, so the deadline starts over.
        self.expect_oldest_batch();
        Ok(())
    }

    /// The CPU has no queue, so its batch is done and counted by the time that this returns.
    fn run_on_cpu(&mut self, range: BufferRange, rounds: u64, began: Moment) -> FlowResult<()> {
        for _ in 0..rounds {
            self.copier.perform(range)?;
        }
        let time = self.task.now().since(began);
        let batch = FinishedBatch { rounds, working_time: time, period: time, ended: began + time };
        self.update_estimates(&batch);
        self.publish(&batch, time);
        Ok(())
    }

    /// Tells the watchdog how much work must finish before this flow next reports.
    fn expect_oldest_batch(&self) {
        let rounds = self.queue.rounds_in_oldest().unwrap_or(1);
        self.task.expect_work(COPYING, self.round_size * rounds);
    }

    fn count_finished_batches(&mut self) -> FlowResult<()> {
        while let Some(batch) = self.queue.pop_finished(self.timeline)? {
            self.update_estimates(&batch);
            self.publish(&batch, self.time_to_charge(&batch));
            self.expect_oldest_batch();
        }
        Ok(())
    }

    fn update_estimates(&mut self, batch: &FinishedBatch) {
        self.timeline.last_batch_ended = batch.ended;
        self.round_time = batch.working_time.div_f64(batch.rounds as f64);
        // Pages are reset between batches only, so a flow that needs that has one round in each.
        self.most_rounds = if self.copier.needs_page_reset() {
            1
        } else {
            (batch.rounds * BATCH_GROWTH).clamp(self.most_rounds, MOST_ROUNDS_IN_BATCH)
        };
    }

    /// Waiting for another flow's turn is part of what sharing a link costs, so it counts against
    /// the rate. Any other pause before a batch is this thread's own, and does not.
    fn time_to_charge(&self, batch: &FinishedBatch) -> Duration {
        let pause = batch.period.saturating_sub(batch.working_time);
        let waited_for_its_turn = pause > TOO_SHORT_FOR_A_TURN
            && self.task.competitors().count > 0
            && !self.copier.needs_page_reset();
        if waited_for_its_turn { batch.period } else { batch.working_time }
    }

    fn publish(&self, batch: &FinishedBatch, time: Duration) {
        let (operations, moved) = match self.copier.method {
            // A chase measures latency: each step is an operation, and no payload moves.
            CopyMethod::ChaseKernel(_) => (batch.rounds * CHASE_STEPS, Bytes::ZERO),
            _ => (batch.rounds * self.operations_per_round, self.round_size * batch.rounds),
        };
        let sample = FlowSample { ended: batch.ended, time, operations };
        self.task.record_sample(sample, moved, batch.ended.since(self.timeline.started));
    }

    fn verify(&mut self, now: Moment) -> FlowResult<()> {
        self.verifications += 1;
        verify::one_part(self.copier, self.verifications)?;
        self.next_verification = now + verify::INTERVAL;
        Ok(())
    }

    /// Waits with nothing queued, because the pace says so. A rest counts as running time, so that
    /// the rate shown is the paced one.
    fn rest_until(&self, wake: Moment) {
        let started = self.timeline.started;
        self.task.report.lock().resting_with_start = Some(started);
        self.task.rest(wake.min(self.end).min(self.next_verification));
        let mut report = self.task.report.lock();
        report.resting_with_start = None;
        report.status.covered = self.task.now().since(started);
    }

    /// Sleeps until the oldest batch should be done, or until `wake`. That batch was not done at
    /// `polled_at`.
    fn wait_for_oldest_batch(&self, polled_at: Moment, wake: Moment) -> FlowResult<()> {
        let now = self.task.now();
        self.task.check_overdue(polled_at)?;
        let sleep = self.time_until_next_poll(now).min(wake.since(now));
        self.task.drivers.clock.sleep(sleep.clamp(SHORTEST_SLEEP, LONGEST_SLEEP));
        Ok(())
    }

    fn time_until_next_poll(&self, now: Moment) -> Duration {
        let expected_end = self.expected_end_of(1);
        let time_left = expected_end.since(now).min(LONGEST_SLEEP);
        // The later a batch is, the less often it is polled.
        let backoff = now.since(expected_end) / 8;
        if self.queue.len() > 1 {
            // The next batch keeps the link busy, so there is no hurry.
            time_left + backoff.max(LEAST_OVERSLEEP)
        } else {
            // The link idles from the batch's end until this thread notices, so the thread wakes
            // early and closes in on that end.
            time_left * 3 / 4 + backoff
        }
    }
}
