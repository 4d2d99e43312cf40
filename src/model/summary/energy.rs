//! The energy that a GPU used during a span: from its counter, and otherwise from its power.

use std::time::Duration;

use crate::sample::{GpuFrame, Missing, Reading};
use crate::units::{Millijoules, Milliwatts};

/// A total is marked if more than this share of its time was estimated, or is missing.
const NEGLIGIBLE_SHARE: f64 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EnergyTotal {
    pub energy: Millijoules,
    /// It was worked out from readings of the power, which are seconds apart.
    pub is_estimated: bool,
    pub is_partial: bool,
}

/// The energy of a stretch of time, and how well that time is known.
#[derive(Clone, Copy, Debug, Default)]
struct Stretch {
    energy: Millijoules,
    time: Duration,
    estimated: Duration,
    unread: Duration,
}

impl Stretch {
    fn plus(self, other: Self) -> Self {
        Self {
            energy: self.energy + other.energy,
            time: self.time + other.time,
            estimated: self.estimated + other.estimated,
            unread: self.unread + other.unread,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct EnergyTally {
    last_counter: Option<Millijoules>,
    until_last_counter: Stretch,
    /// The next reading of the counter takes the place of this estimate.
    since_last_counter: Stretch,
    why_unread: Option<Missing>,
}

impl EnergyTally {
    pub fn observe(&mut self, frame: &GpuFrame, time: Duration) {
        let stretch = Stretch { time, ..Stretch::default() };
        self.since_last_counter = self.since_last_counter.plus(match frame.power_milliwatts {
            Ok(power) => {
                Stretch { energy: Milliwatts(power).over(time), estimated: time, ..stretch }
            }
            Err(why) => {
                self.why_unread = Some(why);
                Stretch { unread: time, ..stretch }
            }
        });
        if let Some(counter) = frame.health.energy {
            self.settle(counter);
        }
    }

    fn settle(&mut self, counter: Millijoules) {
        let estimate = std::mem::take(&mut self.since_last_counter);
        let gain = self.last_counter.replace(counter).and_then(|last| counter.gain_since(last));
        let counted =
            gain.map(|energy| Stretch { energy, time: estimate.time, ..Stretch::default() });
        self.until_last_counter = self.until_last_counter.plus(counted.unwrap_or(estimate));
    }

    pub fn total(&self) -> Reading<EnergyTotal> {
        let whole = self.until_last_counter.plus(self.since_last_counter);
        if whole.unread == whole.time {
            return Err(self.why_unread.unwrap_or(Missing::Gap));
        }
        let negligible = whole.time.mul_f64(NEGLIGIBLE_SHARE);
        Ok(EnergyTotal {
            energy: whole.energy,
            is_estimated: whole.estimated > negligible,
            is_partial: whole.unread > negligible,
        })
    }
}
