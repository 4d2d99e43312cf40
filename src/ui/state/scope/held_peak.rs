//! How far an axis reaches. It follows a higher peak at once, and a lower one only reluctantly.

use std::time::Duration;

use crate::units::{Moment, Rate};

/// The axis leaves this much room, so that a slightly higher peak does not move it again.
const HEADROOM: f64 = 1.1;
/// The axis comes down once the peak has stayed under `LOW_SHARE` of it for `HOLD`.
const LOW_SHARE: f64 = 0.6;
const HOLD: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, Default)]
pub struct HeldPeak {
    reach: Rate,
    low_since: Option<Moment>,
}

impl HeldPeak {
    pub fn reach(self) -> Rate {
        self.reach
    }

    pub fn observe(&mut self, peak: Rate, now: Moment) {
        self.low_since = (peak < self.reach * LOW_SHARE).then(|| self.low_since.unwrap_or(now));
        if peak > self.reach || self.low_since.is_some_and(|since| now.since(since) >= HOLD) {
            *self = Self { reach: peak * HEADROOM, low_since: None };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::whole;

    #[test]
    fn the_reach_rises_at_once_ignores_wandering_and_falls_late() {
        let mut held = HeldPeak::default();
        let mut now = Moment::START;
        let reaches = [10.0, 10.9, 7.0, 20.0, 5.0, 19.0, 5.0, 5.0, 0.0].map(|peak| {
            now = now + Duration::from_secs(1);
            held.observe(Rate::gb(peak), now);
            whole::<u32>(held.reach().in_gb())
        });
        assert_eq!(reaches, [11, 11, 11, 22, 22, 22, 22, 22, 0]);
    }
}
