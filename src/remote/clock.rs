//! A host's clock, as far as its heartbeats tell it.

use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::runtime::{Clock, RealClock, Signal};
use crate::units::Moment;

/// Two clocks drift apart by less than this from one heartbeat to the next.
const MOST_DRIFT: Duration = Duration::from_millis(1);

/// One moment by both clocks.
#[derive(Clone, Copy, Default)]
struct Fix {
    here: Moment,
    there: Moment,
}

impl Fix {
    fn there_at(self, here: Moment) -> Moment {
        self.there + here.since(self.here)
    }
}

/// It counts the host's moments, but gives times of day by this machine's wall clock. Hosts whose
/// own wall clocks disagree thus still share one time.
#[derive(Default)]
pub struct HostClock {
    local: RealClock,
    fix: Mutex<Option<Fix>>,
}

impl HostClock {
    /// A heartbeat that was held up on its way would set the clock back, so only drift may do that.
    pub fn note_heartbeat(&self, there: Moment) {
        let (here, mut fix) = (self.local.now(), self.fix.lock());
        let expected = fix.map_or(there, |fix| fix.there_at(here) - MOST_DRIFT);
        *fix = Some(Fix { here, there: there.max(expected) });
    }

    fn fix(&self) -> Fix {
        self.fix.lock().unwrap_or_default()
    }
}

impl Clock for HostClock {
    fn now(&self) -> Moment {
        self.fix().there_at(self.local.now())
    }

    fn started(&self) -> Timestamp {
        let Fix { here, there } = self.fix();
        let fixed_at = self.local.started().checked_add(here.since(Moment::START));
        let started = fixed_at.and_then(|time| time.checked_sub(there.since(Moment::START)));
        started.unwrap_or(Timestamp::UNIX_EPOCH)
    }

    fn wait(&self, signal: &Signal, seen: u64, deadline: Moment) {
        let local_deadline = match deadline {
            Moment::NEVER => Moment::NEVER,
            deadline => self.local.now() + deadline.since(self.now()),
        };
        self.local.wait(signal, seen, local_deadline);
    }

    fn spawn(&self, name: &str, work: Box<dyn FnOnce() + Send>) -> std::io::Result<()> {
        self.local.spawn(name, work)
    }
}
