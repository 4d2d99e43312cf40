//! A clock on which waiting takes no real time, and every run of a test is the same.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, Thread, ThreadId};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use parking_lot::{Mutex, MutexGuard};

use crate::runtime::{Clock, Signal};
use crate::units::Moment;

const NEW_YEAR_2026: i64 = 1_767_225_600;

/// Runs its threads one at a time: the one that made it, and those from [`Clock::spawn`].
///
/// When the running thread waits, the turn goes round to the next that has a reason to wake. If
/// none has, time jumps to the earliest deadline. A thread must therefore never block on anything
/// else that another of them holds.
pub struct VirtualClock(Arc<Scheduler>);

struct Scheduler {
    now: AtomicU64,
    started: Mutex<Timestamp>,
    table: Mutex<ThreadTable>,
}

struct ThreadTable {
    /// The creating thread is first, and never leaves.
    members: Vec<ScheduledThread>,
    running: ThreadId,
    stalled: bool,
}

struct ScheduledThread {
    thread: Thread,
    watching: Option<WatchedSignal>,
    deadline: Moment,
}

/// The thread wakes once the signal's count is no longer `seen`.
struct WatchedSignal {
    signal: Signal,
    seen: u64,
}

impl ScheduledThread {
    fn ready(thread: Thread) -> Self {
        Self { thread, watching: None, deadline: Moment::START }
    }

    fn can_wake(&self, now: Moment) -> bool {
        self.deadline <= now
            || self.watching.as_ref().is_some_and(|watched| watched.signal.count() != watched.seen)
    }
}

impl VirtualClock {
    pub fn new() -> Arc<Self> {
        let creator = thread::current();
        let running = creator.id();
        let table =
            ThreadTable { members: vec![ScheduledThread::ready(creator)], running, stalled: false };
        let started = Mutex::new(Timestamp::from_second(NEW_YEAR_2026).unwrap_or_default());
        let (now, table) = (AtomicU64::new(0), Mutex::new(table));
        Arc::new(Self(Arc::new(Scheduler { now, started, table })))
    }

    /// Moves the time of day and not the moment, as setting the clock or a suspend does.
    pub fn step_wall_clock(&self, step: SignedDuration) {
        *self.0.started.lock() += step;
    }

    /// Counts the spawned threads that have not ended.
    pub fn threads(&self) -> usize {
        self.0.table.lock().members.len() - 1
    }
}

impl ThreadTable {
    fn position(&self, id: ThreadId) -> Option<usize> {
        self.members.iter().position(|member| member.thread.id() == id)
    }

    /// Yields every member's index, starting at `first` and wrapping round.
    fn indices_from(&self, first: usize) -> impl Iterator<Item = usize> + use<> {
        let count = self.members.len();
        (first..first + count).map(move |index| index % count)
    }
}

impl Scheduler {
    fn now(&self) -> Moment {
        Moment(self.now.load(Ordering::Acquire))
    }

    /// Hands the turn on, looking at the member at `first` before the others.
    fn pass_turn(&self, mut table: MutexGuard<'_, ThreadTable>, first: usize) {
        let now = self.now();
        let woken = table.indices_from(first).find(|index| table.members[*index].can_wake(now));
        let next = woken.unwrap_or_else(|| self.jump_to_earliest_deadline(&mut table, first));
        let thread = table.members[next].thread.clone();
        let before = std::mem::replace(&mut table.running, thread.id());
        drop(table);
        if before != thread.id() {
            thread.unpark();
        }
    }

    /// Gives the index of the member whose turn it then is.
    fn jump_to_earliest_deadline(&self, table: &mut ThreadTable, first: usize) -> usize {
        let indices = table.indices_from(first);
        let earliest = indices.min_by_key(|index| table.members[*index].deadline).unwrap_or(0);
        let deadline = table.members[earliest].deadline;
        if deadline == Moment::NEVER {
            // Only a panic on the creating thread fails the test.
            table.stalled = true;
            return 0;
        }
        self.now.store(deadline.0, Ordering::Release);
        earliest
    }

    fn await_turn(&self, me: ThreadId) {
        let mut table = self.table.lock();
        while table.running != me {
            MutexGuard::unlocked(&mut table, thread::park);
        }
        if std::mem::take(&mut table.stalled) {
            let names: Vec<_> = table.members.iter().filter_map(|one| one.thread.name()).collect();
            panic!("every thread on the virtual clock waits forever: {}", names.join(", "));
        }
    }

    fn wait(&self, watching: Option<WatchedSignal>, deadline: Moment) {
        let me = thread::current().id();
        let mut table = self.table.lock();
        let Some(index) = table.position(me) else {
            panic!("a thread that the virtual clock did not start waits on it");
        };
        table.members[index].watching = watching;
        table.members[index].deadline = deadline;
        self.pass_turn(table, index + 1);
        self.await_turn(me);
    }
}

/// Passes the turn on when a spawned thread ends, by a panic too.
struct TurnGuard(Arc<Scheduler>);

impl Drop for TurnGuard {
    fn drop(&mut self) {
        let mut table = self.0.table.lock();
        if let Some(index) = table.position(thread::current().id()) {
            table.members.remove(index);
            self.0.pass_turn(table, index);
        }
    }
}

impl Clock for VirtualClock {
    fn now(&self) -> Moment {
        self.0.now()
    }

    fn started(&self) -> Timestamp {
        *self.0.started.lock()
    }

    fn wait(&self, signal: &Signal, seen: u64, deadline: Moment) {
        self.0.wait(Some(WatchedSignal { signal: signal.clone(), seen }), deadline);
    }

    fn spawn(&self, name: &str, work: Box<dyn FnOnce() + Send>) -> std::io::Result<()> {
        let scheduler = Arc::clone(&self.0);
        let handle = thread::Builder::new().name(name.to_owned()).spawn(move || {
            scheduler.await_turn(thread::current().id());
            let _leaving = TurnGuard(scheduler);
            work();
        })?;
        self.0.table.lock().members.push(ScheduledThread::ready(handle.thread().clone()));
        Ok(())
    }

    fn sleep(&self, time: Duration) {
        self.0.wait(None, self.now() + time);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Mailbox;

    #[test]
    fn threads_wake_in_the_order_of_their_deadlines() {
        let clock = VirtualClock::new();
        let woken = Mailbox::new(Signal::default());
        for hours in [3, 1, 2] {
            let (theirs, woken) = (Arc::clone(&clock), woken.clone());
            let work = move || {
                theirs.sleep(Duration::from_hours(hours));
                woken.send(hours);
            };
            clock.spawn("sleeper", Box::new(work)).unwrap();
        }
        for hours in 1..=3 {
            clock.wait(woken.signal(), hours - 1, Moment::NEVER);
            assert_eq!(woken.take(), Some(hours));
            assert_eq!(clock.now(), Moment::START + Duration::from_hours(hours));
        }
    }

    #[test]
    fn a_thread_that_panics_passes_the_turn_on() {
        let clock = VirtualClock::new();
        clock.spawn("doomed", Box::new(|| panic!("on purpose"))).unwrap();
        clock.sleep(Duration::from_secs(1));
        assert_eq!(clock.threads(), 0);
    }

    #[test]
    #[should_panic(expected = "waits forever")]
    fn a_deadlock_fails_the_test() {
        let clock = VirtualClock::new();
        let theirs = Arc::clone(&clock);
        let stuck = move || theirs.wait(&Signal::default(), 0, Moment::NEVER);
        clock.spawn("stuck", Box::new(stuck)).unwrap();
        clock.wait(&Signal::default(), 0, Moment::NEVER);
    }
}
