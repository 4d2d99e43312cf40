//! Finds a job's step in its trace.
//!
//! Most jobs copy the same bytes in each step and then leave the link alone, so the bursts can be
//! counted, however uneven the steps are. Where that fails, the trace is compared with itself.

use std::time::Duration;

use super::link_use::QUIET;
use super::point::TracePoint;
use super::repetition::{LEAST_STEPS, repeating_period, steepest_rise};
use super::ripple::ripple_period;
use crate::units::{Moment, Rate, narrow, whole};

/// The link rests while it carries less than this share of the rate at which most bytes go.
const RESTING_SHARE: f64 = 0.1;
/// The rests between steps are at least this many times as long as those within a step.
const REST_CONTRAST: f64 = 2.0;
/// At least `REGULAR_STEPS` of the steps copy within `BYTES_TOLERANCE` of the usual bytes.
const REGULAR_STEPS: f64 = 0.85;
const BYTES_TOLERANCE: f64 = 0.12;
/// Two periods that are closer than this factor are the same one.
const SAME_PERIOD: f64 = 1.3;
/// Fewer bursts than this could be evenly spaced by chance.
const LEAST_EVEN_BURSTS: usize = 8;
const SPACING_TOLERANCE: f64 = 0.12;
/// A ripple on a slower stream may be that of the pieces in which the driver copies pageable memory.
const LEAST_STREAMING_RATE: Rate = Rate::gb(10.0);
const NEARLY_ALWAYS: f64 = 0.95;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Steps {
    /// The mean length of a step.
    pub period: Duration,
    /// A burst began here, and others begin about a whole number of periods before it.
    pub latest_start: Moment,
}

pub fn find_steps(points: &[TracePoint]) -> Option<Steps> {
    let busy_rate = rate_of_most_bytes(points).filter(|rate| *rate > QUIET)?;
    let bursts = bursts(points, QUIET.max(busy_rate * RESTING_SHARE));
    let repeating = repeating_period(points);
    if let Some(even) = evenly_spaced_steps(&bursts)
        && repeating.is_none_or(|period| !sizes_repeat(&bursts, period, even.period))
    {
        return Some(even);
    }
    match (counted_steps(&bursts), repeating) {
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

struct TracedBurst {
    start: Moment,
    rest_before: Duration,
    bytes: f64,
}

/// Leaves out a burst that was under way when the trace began, since its start is unknown.
fn bursts(points: &[TracePoint], resting_below: Rate) -> Vec<TracedBurst> {
    let mut bursts: Vec<TracedBurst> = Vec::new();
    let mut rest = Duration::ZERO;
    for point in points {
        let rate = point.copies_both_ways();
        if rate < resting_below {
            rest += point.time;
            continue;
        }
        if !rest.is_zero() {
            let rest_before = std::mem::take(&mut rest);
            bursts.push(TracedBurst { start: point.start, rest_before, bytes: 0.0 });
        }
        if let Some(burst) = bursts.last_mut() {
            burst.bytes += rate.0 * point.seconds();
        }
    }
    bursts
}

/// Batches that differ in size are still steps, if every one of them begins on the same beat.
fn evenly_spaced_steps(bursts: &[TracedBurst]) -> Option<Steps> {
    let latest_start = bursts.last().filter(|_| bursts.len() >= LEAST_EVEN_BURSTS)?.start;
    let period = latest_start.since(bursts[0].start) / narrow(bursts.len() - 1);
    let mut spacings = bursts.windows(2).map(|pair| pair[1].start.since(pair[0].start));
    let is_even = spacings.all(|time| time.abs_diff(period) <= period.mul_f64(SPACING_TOLERANCE));
    is_even.then_some(Steps { period, latest_start })
}

/// Whether bursts that are `spacing` apart come again in the same sizes after a longer `period`.
fn sizes_repeat(bursts: &[TracedBurst], period: Duration, spacing: Duration) -> bool {
    let lag: usize = whole(period.div_duration_f64(spacing));
    let pairs = bursts.iter().zip(bursts.iter().skip(lag));
    let count = pairs.len();
    let alike =
        pairs.filter(|(one, later)| (one.bytes - later.bytes).abs() <= one.bytes * BYTES_TOLERANCE);
    lag > 1 && alike.count() as f64 >= count as f64 * REGULAR_STEPS
}

/// Tries each clear division of the rests into long and short ones, the longest first.
fn counted_steps(bursts: &[TracedBurst]) -> Option<Steps> {
    // The rest before the first burst may have been cut short by the start of the trace.
    let mut rests: Vec<Duration> = bursts.iter().skip(1).map(|burst| burst.rest_before).collect();
    rests.push(Duration::ZERO);
    rests.sort_unstable();
    let divisions = rests.windows(2).rev().filter(|pair| pair[1] > pair[0].mul_f64(REST_CONTRAST));
    divisions
        .map(|pair| pair[0].mul_f64(REST_CONTRAST))
        .find_map(|long| steps_between(bursts, long))
}

/// Takes every rest that is longer than `long` for the end of a step, and checks that they agree.
fn steps_between(bursts: &[TracedBurst], long: Duration) -> Option<Steps> {
    let first = bursts.iter().position(|burst| burst.rest_before > long)?;
    let mut steps: Vec<&[TracedBurst]> =
        bursts[first..].chunk_by(|_, next| next.rest_before <= long).collect();
    let latest_start = steps.pop()?[0].start;
    let sizes = steps.iter().map(|step| step.iter().map(|burst| burst.bytes).sum());
    (steps.len() >= LEAST_STEPS && are_alike(sizes.collect())).then(|| Steps {
        period: latest_start.since(bursts[first].start) / narrow(steps.len()),
        latest_start,
    })
}

fn are_alike(mut sizes: Vec<f64>) -> bool {
    sizes.sort_unstable_by(f64::total_cmp);
    let usual = sizes[sizes.len() / 2];
    let regular = sizes.iter().filter(|size| (*size - usual).abs() <= usual * BYTES_TOLERANCE);
    regular.count() as f64 >= sizes.len() as f64 * REGULAR_STEPS
}
