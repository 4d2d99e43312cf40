//! Runs a copy flow: keeps a few batches queued, times them by device events, and sleeps between.
//!
//! A copy engine stays with one stream for as long as that stream has work queued, and starves every
//! other. So a flow that shares a GPU queues one batch at a time, and the flows take turns.

use std::collections::VecDeque;
use std::time::Duration;

use super::buffer::Window;
use super::copier::{CHASE_STEPS, COPYING, Copier, Work};
use super::pace::{Next, Pace};
use super::{Doing, Step, Task, verify};
use crate::driver::cuda::Event;
use crate::load::cell::Sample;
use crate::units::{Bytes, Moment, Rate, narrow};

/// Long enough that a wake-up for each costs little, short enough that a stop is prompt.
const LOAD_BATCH: Duration = Duration::from_millis(20);
const TEST_BATCH: Duration = Duration::from_millis(5);
/// Batches in flight, so that a late wake-up does not let the link go idle.
const DEPTH: usize = 3;
const MOST_IN_BATCH: u64 = 4096;
const VERIFY_EVERY: Duration = Duration::from_secs(30);

/// The same number of operations on each stream.
struct Batch {
    /// Recorded if nothing was queued before it; else it starts where the last batch ended.
    start: Option<Event>,
    ends: Vec<Event>,
    rounds: u64,
    queued: Moment,
}

struct Pump<'a> {
    copier: &'a Copier<'a>,
    task: &'a Task,
    window: Window,
    /// A round is one operation on every stream.
    round_size: Bytes,
    round_time: Duration,
    most_rounds: u64,
    queue: VecDeque<Batch>,
    spare: Vec<Event>,
    last_end: Option<Event>,
    origin: Moment,
    /// When the latest batch finished.
    finished: Moment,
}

pub(super) fn run(copier: &Copier<'_>, end: Moment) -> Step<()> {
    let task = copier.rig.task;
    let mut pump = Pump::new(copier)?;
    let mut pace = Pace::new(copier.spec.rate, copier.spec.burst, pump.round_size, pump.origin);
    let (mut checks, mut check_at) =
        (0, if task.is_test() { Moment::NEVER } else { pump.origin + VERIFY_EVERY });
    loop {
        let asked = task.now();
        pump.reap()?;
        let now = task.now();
        let ending = task.order.is_stopped() || now >= end;
        let (depth, batch) = pump.queueing();
        let mut wake = Moment::NEVER;
        if ending || now >= check_at {
            if pump.queue.is_empty() && ending {
                return Ok(());
            } else if pump.queue.is_empty() {
                checks += 1;
                verify::part(copier, checks)?;
                check_at = now + VERIFY_EVERY;
                continue;
            }
        } else if pump.queue.len() < depth {
            match pace.next(
                now,
                pump.expected_end(pump.queue.len()).max(now),
                batch,
                pump.round_time,
                pump.most_rounds,
            ) {
                Next::Go(rounds) => {
                    pump.submit(rounds)?;
                    continue;
                }
                Next::Wait(until) => wake = until,
            }
        }
        pump.wait(asked, wake, end.min(check_at))?;
    }
}

impl<'a> Pump<'a> {
    fn new(copier: &'a Copier<'a>) -> Step<Self> {
        let task = copier.rig.task;
        let events = |lane: &super::rig::Lane| {
            (0..DEPTH + 3).map(|_| copier.rig.event(lane.device)).collect::<Vec<_>>()
        };
        let round_size = task.plan.size * copier.lanes.len().max(1) as u64;
        Ok(Self {
            copier,
            task,
            window: Window::first(task.plan.size),
            round_size,
            round_time: Rate::gb(1000.0).time_for(round_size),
            most_rounds: 1,
            queue: VecDeque::new(),
            spare: copier.lanes.iter().flat_map(events).collect::<Step<_>>()?,
            last_end: None,
            origin: task.now(),
            finished: task.now(),
        })
    }

    /// How many batches to keep queued, and how long each should take.
    fn queueing(&self) -> (usize, Duration) {
        let rivals = self.task.flow.lock().rivals;
        let alone = if self.task.is_test() { TEST_BATCH } else { LOAD_BATCH };
        match rivals {
            0 => (if self.copier.spec.memory.is_page_locked() { DEPTH } else { 1 }, alone),
            // Long turns hide the pause between them, but a stop must wait for everyone's.
            _ => (1, (LOAD_BATCH / narrow(rivals.div_ceil(3))).max(TEST_BATCH)),
        }
    }

    /// When the first `batches` in the queue should be done.
    fn expected_end(&self, batches: usize) -> Moment {
        let after = |time: Moment, batch: &Batch| {
            time.max(batch.queued) + self.round_time.mul_f64(batch.rounds as f64)
        };
        self.queue.iter().take(batches).fold(self.finished, after)
    }

    fn mark(&mut self, lane: usize) -> Step<Event> {
        let lane = self.copier.lanes[lane];
        let event = self.spare.pop().map_or_else(|| self.copier.rig.event(lane.device), Ok)?;
        self.copier.rig.cuda().record(event, lane.stream).doing("cannot record an event")?;
        Ok(event)
    }

    fn submit(&mut self, rounds: u64) -> Step<()> {
        let copier = self.copier;
        copier.prepare(self.window)?;
        let queued = self.task.now();
        if copier.runs_on_cpu() {
            (0..rounds).try_for_each(|_| copier.perform(self.window))?;
            let time = self.task.now().since(queued);
            self.count(rounds, time, time, queued + time);
            return Ok(());
        }
        let start = if self.queue.is_empty() {
            self.task.expect(COPYING, self.round_size * rounds);
            copier.rig.enter(copier.lanes[0].device)?;
            Some(self.mark(0)?)
        } else {
            None
        };
        for lane in copier
            .lanes
            .iter()
            .cycle()
            .take(copier.lanes.len() * usize::try_from(rounds).unwrap_or(1))
        {
            copier.enqueue(self.window, lane.stream)?;
        }
        let ends = (0..copier.lanes.len()).map(|lane| self.mark(lane)).collect::<Step<_>>()?;
        self.queue.push_back(Batch { start, ends, rounds, queued });
        // The time that queueing took is this thread's, not the GPU's.
        self.task.expect(COPYING, self.round_size * self.queue[0].rounds);
        Ok(())
    }

    fn oldest_is_done(&self) -> Step<bool> {
        let Some(batch) = self.queue.front() else { return Ok(false) };
        for end in &batch.ends {
            if !self.copier.rig.cuda().is_complete(*end).doing("a copy failed")? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn reap(&mut self) -> Step<()> {
        while self.oldest_is_done()?
            && let Some(batch) = self.queue.pop_front()
        {
            let (now, earlier) = (self.task.now(), self.last_end);
            let Some(start) = batch.start.or(earlier) else { continue };
            let elapsed = |from, to| {
                let time = self.copier.rig.cuda().elapsed(from, to).doing("cannot time a copy")?;
                // It cannot have taken longer than the flow has run, give or take the clocks' drift.
                Step::Ok(Some(time).filter(|time| {
                    !time.is_zero() && *time <= now.since(self.origin).mul_f64(1.01) + TEST_BATCH
                }))
            };
            let ends: Vec<_> = batch
                .ends
                .iter()
                .map(|end| Ok((elapsed(start, *end)?, *end)))
                .collect::<Step<_>>()?;
            let (worked, last) = ends.into_iter().max().unwrap_or((None, start));
            let worked = worked.unwrap_or(now.since(batch.queued.max(self.finished)));
            // From the end of the batch before, so with any wait for its turn.
            let period = match earlier.filter(|_| batch.start.is_some()) {
                Some(earlier) => elapsed(earlier, last)?.unwrap_or(now.since(self.finished)),
                None => worked,
            };
            self.spare.extend(
                batch.ends.iter().filter(|end| **end != last).chain(&batch.start).chain(&earlier),
            );
            self.last_end = Some(last);
            // Going by the device's time keeps this thread's late wake-ups out of the rate.
            let ended = (self.finished + period).max(batch.queued + worked).min(now);
            // A pause too short for another flow's turn is this thread's own, and not the link's.
            let waited = period.saturating_sub(worked) > TEST_BATCH / 4;
            let takes_turns =
                waited && self.task.flow.lock().rivals > 0 && !self.copier.needs_preparing();
            self.count(batch.rounds, worked, if takes_turns { period } else { worked }, ended);
            self.task.expect(
                COPYING,
                self.round_size * self.queue.front().map_or(1, |next| next.rounds),
            );
        }
        Ok(())
    }

    /// `worked` is the engine's time, and `time` what the sample is charged.
    fn count(&mut self, rounds: u64, worked: Duration, time: Duration, ended: Moment) {
        self.finished = ended;
        self.round_time = worked.div_f64(rounds as f64);
        self.most_rounds = if self.copier.needs_preparing() {
            1
        } else {
            (rounds * 8).clamp(self.most_rounds, MOST_IN_BATCH)
        };
        let (operations, moved) = match self.copier.work {
            Work::Chase(_) => (rounds * CHASE_STEPS, Bytes::ZERO),
            _ => (rounds * self.copier.lanes.len().max(1) as u64, self.round_size * rounds),
        };
        self.task.count(Sample { ended, time, operations }, moved, ended.since(self.origin));
    }

    /// Sleeps until the oldest batch should be done, or until `wake`. An idle flow sleeps no later
    /// than `limit`.
    fn wait(&self, asked: Moment, wake: Moment, limit: Moment) -> Step<()> {
        let (task, now) = (self.task, self.task.now());
        if self.queue.is_empty() {
            task.flow.lock().resting_from = Some(self.origin);
            task.rest(wake.min(limit));
            let mut cell = task.flow.lock();
            (cell.resting_from, cell.status.covered) = (None, task.now().since(self.origin));
            return Ok(());
        }
        task.keep_waiting(asked)?;
        let (expected, least) = (self.expected_end(1), Duration::from_micros(100));
        let (ahead, overdue) = (expected.since(now).min(LOAD_BATCH * 2), now.since(expected) / 8);
        // With more queued behind it there is no hurry. Else the link idles until this thread
        // notices, so it closes in on the end.
        let pause = if self.queue.len() > 1 {
            ahead + overdue.max(least * 5)
        } else {
            ahead * 3 / 4 + overdue
        };
        task.drivers.clock.sleep(pause.min(wake.since(now)).clamp(least, LOAD_BATCH * 2));
        Ok(())
    }
}
