//! Time and waiting. Every wait goes through a [`Clock`], so that tests can run on a virtual one.

use std::time::Duration;

use jiff::Timestamp;

use super::signal::Signal;
use crate::units::Moment;

pub trait Clock: Send + Sync {
    fn now(&self) -> Moment;
    /// The time of day at `Moment::START`, counted back from the present one. It shifts when the
    /// wall clock steps, and when the machine sleeps, during which moments stand still.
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
