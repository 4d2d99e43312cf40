//! Finds the start of a step to hold a trace on, as an oscilloscope's trigger does.
//!
//! Real steps are uneven, so counting whole periods back from the latest would let the picture
//! shake. The trigger looks for the rising edge itself.

use std::time::Duration;

use crate::model::job::{LinkUse, Steps, Trace, TracePoint};
use crate::units::{Moment, Rate};

/// An edge is where the traffic rises through this share of its rate while active.
const LEVEL: f64 = 0.3;
/// Copies in mark the steps, unless they carry less than this share of the bytes going out.
const LEAST_SHARE_IN: f64 = 0.25;
/// This many periods are searched, so that they hold a start even if a step is late.
const PERIODS_SEARCHED: f64 = 1.5;

/// The start of a late step from which the trace still fills `span`, as far as one is to be had.
pub fn step_start(trace: &Trace, steps: Steps, span: Duration) -> Moment {
    let latest = (trace.end() - span).max(trace.start() + steps.period);
    let earliest = latest - steps.period.mul_f64(PERIODS_SEARCHED);
    let trigger = Trigger::for_use(trace.link_use().unwrap_or_default());
    let edges = trigger.edges(trace.points());
    let in_reach = edges.iter().filter(|edge| (earliest..=latest).contains(&edge.at));
    // The link may rest within a step too, but it rests longest between two.
    let clearest = in_reach.max_by_key(|edge| edge.rest_before);
    clearest.map_or_else(|| whole_periods_back(steps, latest), |edge| edge.at)
}

/// Traffic that swells and ebbs without a rest has no edges.
fn whole_periods_back(steps: Steps, latest: Moment) -> Moment {
    let period = steps.period.max(Duration::from_micros(1));
    let periods = steps.latest_start.since(latest).div_duration_f64(period).ceil();
    steps.latest_start - period.mul_f64(periods)
}

struct RisingEdge {
    at: Moment,
    rest_before: Duration,
}

struct Trigger {
    watches_out: bool,
    level: Rate,
}

impl Trigger {
    fn for_use(LinkUse { directions, .. }: LinkUse) -> Self {
        let watches_out = directions.rx.mean_rate() < directions.tx.mean_rate() * LEAST_SHARE_IN;
        let watched = if watches_out { directions.tx } else { directions.rx };
        Self { watches_out, level: watched.active_rate.unwrap_or_default() * LEVEL }
    }

    fn edges(&self, points: &[TracePoint]) -> Vec<RisingEdge> {
        let mut edges = Vec::new();
        let mut rest = Duration::ZERO;
        for point in points {
            let rate = if self.watches_out { point.copies.tx } else { point.copies.rx };
            if rate < self.level {
                rest += point.time;
            } else if !rest.is_zero() {
                edges.push(RisingEdge { at: point.start, rest_before: std::mem::take(&mut rest) });
            }
        }
        edges
    }
}
