//! Lets the reading rest on a machine whose only ports are quiet interfaces, as most workstations'
//! are. Nothing of them is on screen, and reading them would cost a tenth of all our CPU time.

use std::time::Duration;

use crate::sample::{PortFrame, Totals};
use crate::units::{Moment, Rate};

/// This is just under three seconds, so that a frame which comes a little early is not passed over.
const REST: Duration = Duration::from_millis(2950);
const QUIET: Rate = Rate::gb(0.005);
/// Traffic comes in bursts, so the reading stays awake this long after one.
const AWAKE_FOR: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct NetworkRest {
    awake_until: Moment,
    resting_until: Moment,
}

impl NetworkRest {
    pub fn is_resting(&self, now: Moment) -> bool {
        now < self.resting_until
    }

    pub fn stay_awake(&mut self, now: Moment) {
        self.awake_until = now + AWAKE_FOR;
    }

    /// Takes in two readings in a row of one port.
    pub fn observe(&mut self, now: Moment, earlier: &PortFrame, later: &PortFrame) {
        let readings = later.traffic.ok().zip(earlier.traffic.ok());
        let rates = readings.map(|(later, earlier)| later.since(earlier)).and_then(Totals::rates);
        if rates.is_some_and(|rates| rates.larger() >= QUIET) {
            self.stay_awake(now);
        }
    }

    /// `has_rates` says whether every port that can be counted has been read for two frames.
    pub fn end_round(&mut self, began: Moment, has_rates: bool) {
        let may_rest = has_rates && began >= self.awake_until;
        self.resting_until = if may_rest { began + REST } else { Moment::START };
    }
}
