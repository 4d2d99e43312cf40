//! Finds a job's step in its trace.
//!
//! Most jobs copy the same bytes in each step and then leave the link alone, so the bursts can be
//! counted, however uneven the steps are. Where that fails, the trace is compared with itself.

use std::time::Duration;

use super::bursts::{Steps, bursts, counted_steps, evenly_spaced_steps, sizes_repeat};
use super::link_use::QUIET;
use super::point::TracePoint;
use super::repetition::{repeating_period, steepest_rise};
use super::ripple::ripple_period;
use crate::units::Rate;

/// The link rests while it carries less than this share of the rate at which most bytes go.
const RESTING_SHARE: f64 = 0.1;
/// A rest of about one sample falls across two, and so shows only as a dip below this share.
const DIPPING_SHARE: f64 = 0.45;
/// Two periods that are closer than this factor are the same one.
const SAME_PERIOD: f64 = 1.3;
/// A ripple on a slower stream may be that of the pieces in which the driver copies pageable memory.
const LEAST_STREAMING_RATE: Rate = Rate::gb(10.0);
const NEARLY_ALWAYS: f64 = 0.95;

pub fn find_steps(points: &[TracePoint]) -> Option<Steps> {
    let busy_rate = rate_of_most_bytes(points).filter(|rate| *rate > QUIET)?;
    let dipping = bursts(points, QUIET.max(busy_rate * DIPPING_SHARE));
    let bursts = bursts(points, QUIET.max(busy_rate * RESTING_SHARE));
    let repeating = repeating_period(points);
    if let Some(even) = evenly_spaced_steps(&bursts)
        && repeating.is_none_or(|period| !sizes_repeat(&bursts, period, even.period))
    {
        return Some(even);
    }
    match (counted_steps(&bursts).or_else(|| counted_steps(&dipping)), repeating) {
        (Some(counted), Some(period)) if period < counted.period.mul_f64(SAME_PERIOD) => {
            Some(counted)
        }
        (_, Some(period)) => steps_of(points, period),
        (None, None) if is_streaming(points, busy_rate) => steps_of(points, ripple_period(points)?),
        (counted, None) => counted,
    }
}

fn steps_of(points: &[TracePoint], period: Duration) -> Option<Steps> {
    Some(Steps { period, latest_start: steepest_rise(points, period)? })
}

fn is_streaming(points: &[TracePoint], busy_rate: Rate) -> bool {
    let busy = points.iter().filter(|point| point.copies_both_ways() > busy_rate * 0.5);
    busy_rate >= LEAST_STREAMING_RATE && busy.count() as f64 >= points.len() as f64 * NEARLY_ALWAYS
}

/// Half of the bytes crossed at this rate or a higher one.
fn rate_of_most_bytes(points: &[TracePoint]) -> Option<Rate> {
    let mut rates: Vec<f64> = points.iter().map(|point| point.copies_both_ways().0).collect();
    rates.sort_unstable_by(f64::total_cmp);
    let mut left = rates.iter().sum::<f64>() / 2.0;
    let median = rates.into_iter().find(|rate| {
        left -= rate;
        left <= 0.0
    });
    median.map(Rate)
}
