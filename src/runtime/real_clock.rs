//! The system's monotonic clock.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::clock::Clock;
use super::signal::Signal;
use crate::units::Moment;

const LONGEST_READING: Duration = Duration::from_millis(10);

pub struct RealClock {
    origin: Instant,
}

impl Default for RealClock {
    fn default() -> Self {
        Self { origin: Instant::now() }
    }
}

impl Clock for RealClock {
    fn now(&self) -> Moment {
        Moment::START + self.origin.elapsed()
    }

    fn started(&self) -> Timestamp {
        loop {
            let before = self.origin.elapsed();
            let time_of_day = Timestamp::now();
            // A thread that was held up between the two readings would see a step where none was.
            if self.origin.elapsed() <= before + LONGEST_READING {
                return time_of_day.checked_sub(before).unwrap_or(time_of_day);
            }
        }
    }

    fn wait(&self, signal: &Signal, seen: u64, deadline: Moment) {
        let deadline = Some(deadline).filter(|deadline| *deadline != Moment::NEVER);
        signal.block(
            seen,
            deadline.and_then(|deadline| self.origin.checked_add(deadline.since(Moment::START))),
        );
    }

    fn spawn(&self, name: &str, work: Box<dyn FnOnce() + Send>) -> std::io::Result<()> {
        std::thread::Builder::new().name(name.to_owned()).spawn(work).map(drop)
    }

    fn sleep(&self, time: Duration) {
        // The kernel overshoots by about 60 us, which would swamp the simulator's shortest costs.
        if time >= Duration::from_micros(100) {
            return std::thread::sleep(time);
        }
        let end = Instant::now() + time;
        while Instant::now() < end {
            std::hint::spin_loop();
        }
    }
}
