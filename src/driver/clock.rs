//! Time and waiting. Every wait goes through a [`Clock`], so that tests can run on a virtual one.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::{Condvar, Mutex};

use crate::units::Moment;

pub trait Clock: Send + Sync {
    fn now(&self) -> Moment;
    /// The time of day at `Moment::START`.
    fn started(&self) -> Timestamp;
    /// Blocks until `signal`'s count differs from `seen`, or until `deadline`.
    fn wait(&self, signal: &Signal, seen: u64, deadline: Moment);
    /// Starts a detached thread. Nothing is ever joined, since a driver call may never return.
    fn spawn(&self, name: &str, work: Box<dyn FnOnce() + Send>) -> std::io::Result<()>;
    /// Lets `time` pass on this thread, accurately even when it is a few microseconds.
    fn sleep(&self, time: Duration) {
        self.wait(&Signal::default(), 0, self.now() + time);
    }
}

impl dyn Clock {
    /// Calls `check` at every raise of `signal` until it gives a value. `None` at the deadline.
    pub fn wait_for<T>(
        &self,
        signal: &Signal,
        deadline: Moment,
        mut check: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        loop {
            let seen = signal.count();
            let found = check();
            if found.is_some() || self.now() >= deadline {
                return found;
            }
            self.wait(signal, seen, deadline);
        }
    }
}

/// Tells waiting threads that something they watch may have changed.
#[derive(Clone, Default)]
pub struct Signal(Arc<(Mutex<u64>, Condvar)>);

impl Signal {
    pub fn count(&self) -> u64 {
        *self.0.0.lock()
    }

    pub fn raise(&self) {
        *self.0.0.lock() += 1;
        self.0.1.notify_all();
    }

    /// Waits in real time; for the real clock.
    pub(super) fn block(&self, seen: u64, deadline: Option<Instant>) {
        let (count, changed) = &*self.0;
        let unchanged = |count: &mut u64| *count == seen;
        match deadline {
            Some(deadline) => _ = changed.wait_while_until(&mut count.lock(), unchanged, deadline),
            None => changed.wait_while(&mut count.lock(), unchanged),
        }
    }
}

/// A queue between threads. Several mailboxes may share a signal, to be waited on together.
pub struct Mailbox<T> {
    queue: Arc<Mutex<VecDeque<T>>>,
    signal: Signal,
}

impl<T> Mailbox<T> {
    pub fn new(signal: Signal) -> Self {
        Self { queue: Arc::default(), signal }
    }

    pub fn signal(&self) -> &Signal {
        &self.signal
    }

    pub fn send(&self, message: T) {
        self.queue.lock().push_back(message);
        self.signal.raise();
    }

    pub fn take(&self) -> Option<T> {
        self.queue.lock().pop_front()
    }

    pub fn waiting(&self) -> usize {
        self.queue.lock().len()
    }
}

impl<T> Clone for Mailbox<T> {
    fn clone(&self) -> Self {
        Self { queue: Arc::clone(&self.queue), signal: self.signal.clone() }
    }
}
