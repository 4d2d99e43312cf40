//! Counts the steps of a job that copies in bursts and leaves the link alone between them.

use std::time::Duration;

use super::point::TracePoint;
use super::repetition::LEAST_STEPS;
use crate::units::{Moment, Rate, narrow, whole};

/// The rests between steps are at least this many times as long as those within a step.
const REST_CONTRAST: f64 = 2.0;
/// At least `REGULAR_STEPS` of the steps copy within `BYTES_TOLERANCE` of the usual bytes.
const REGULAR_STEPS: f64 = 0.85;
const BYTES_TOLERANCE: f64 = 0.12;
/// Fewer bursts than this could be evenly spaced by chance.
const LEAST_EVEN_BURSTS: usize = 8;
const SPACING_TOLERANCE: f64 = 0.12;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Steps {
    /// The mean length of a step.
    pub period: Duration,
    /// A burst began here, and others begin about a whole number of periods before it.
    pub latest_start: Moment,
}

pub struct TracedBurst {
    start: Moment,
    rest_before: Duration,
    bytes: f64,
}

/// Leaves out a burst that was under way when the trace began, since its start is unknown.
pub fn bursts(points: &[TracePoint], resting_below: Rate) -> Vec<TracedBurst> {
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
pub fn evenly_spaced_steps(bursts: &[TracedBurst]) -> Option<Steps> {
    let latest_start = bursts.last().filter(|_| bursts.len() >= LEAST_EVEN_BURSTS)?.start;
    let period = latest_start.since(bursts[0].start) / narrow(bursts.len() - 1);
    let mut spacings = bursts.windows(2).map(|pair| pair[1].start.since(pair[0].start));
    let is_even = spacings.all(|time| time.abs_diff(period) <= period.mul_f64(SPACING_TOLERANCE));
    is_even.then_some(Steps { period, latest_start })
}

/// Whether bursts that are `spacing` apart come again in the same sizes after a longer `period`.
pub fn sizes_repeat(bursts: &[TracedBurst], period: Duration, spacing: Duration) -> bool {
    let lag: usize = whole(period.div_duration_f64(spacing));
    let pairs = bursts.iter().zip(bursts.iter().skip(lag));
    let count = pairs.len();
    let alike =
        pairs.filter(|(one, later)| (one.bytes - later.bytes).abs() <= one.bytes * BYTES_TOLERANCE);
    lag > 1 && alike.count() as f64 >= count as f64 * REGULAR_STEPS
}

/// Tries each clear division of the rests into long and short ones, the longest first.
pub fn counted_steps(bursts: &[TracedBurst]) -> Option<Steps> {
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
