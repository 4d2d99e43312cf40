//! Finds the period of a trace by comparing it with itself, shifted in time.

use std::ops::Range;
use std::time::Duration;

use super::point::TracePoint;
use crate::units::{Moment, narrow, whole};

/// A period has to fit into the trace this many times.
pub const LEAST_STEPS: usize = 3;
const BINS: usize = 2048;
/// A period of fewer bins than this is looked for again with finer bins.
const WELL_RESOLVED_BINS: f64 = 20.0;
/// On real traces, noise stays under 0.15 and a job's step is above 0.4.
const LEAST_LIKENESS: f64 = 0.3;
/// Multiples of the period match about as well as it does, so the first near the best is taken.
const NEARLY_THE_BEST: f64 = 0.8;
/// Traffic that swings by less than this share of its mean is steady, whatever rhythm the swing has.
const LEAST_SWING: f64 = 0.12;

/// The shift at which the trace is most like itself.
pub fn repeating_period(points: &[TracePoint]) -> Option<Duration> {
    let span = points.last()?.end().since(points.first()?.start);
    // Bins of half a sample still show a period that is no whole number of samples.
    let finest_bin = span / narrow(points.len() * 2);
    let widest_bin = finest_bin.max(span / narrow(BINS));
    let over_all = repeating_period_in_bins(points, widest_bin);
    let is_resolved =
        over_all.is_some_and(|period| period > widest_bin.mul_f64(WELL_RESOLVED_BINS));
    if is_resolved || widest_bin == finest_bin {
        return over_all;
    }
    repeating_period_in_bins(points, finest_bin).or(over_all)
}

fn repeating_period_in_bins(points: &[TracePoint], bin: Duration) -> Option<Duration> {
    let likeness = autocorrelation(&latest_bins(points, bin)?);
    let peak = first_high_peak(&likeness)?;
    // The middle of the peak is nearer to the mean step than its top, which is the commonest one.
    let weight: f64 = likeness[peak.clone()].iter().sum();
    let moment: f64 = peak.map(|shift| likeness[shift] * shift as f64).sum();
    Some(bin.mul_f64(moment / weight))
}

/// The shifts around the first one that matches nearly as well as any, apart from no shift at all.
fn first_high_peak(likeness: &[f64]) -> Option<Range<usize>> {
    let unlike = likeness.iter().position(|value| *value < 0.0)?;
    let best = likeness[unlike..].iter().copied().reduce(f64::max)?;
    let top = (unlike..likeness.len()).find(|shift| likeness[*shift] >= best * NEARLY_THE_BEST)?;
    let start = (unlike..top).rfind(|shift| likeness[*shift] < best / 2.0)? + 1;
    let end = (top..likeness.len()).find(|shift| likeness[*shift] < best / 2.0)?;
    (best >= LEAST_LIKENESS).then_some(start..end)
}

/// The rate in less the rate out, which also swings for a job that copies each way in turn.
fn net_rate(point: &TracePoint) -> f64 {
    point.copies.rx.0 - point.copies.tx.0
}

/// The net rate in even bins that end with the trace.
pub fn latest_bins(points: &[TracePoint], bin: Duration) -> Option<Vec<f64>> {
    let end = points.last()?.end();
    let start = points.first()?.start.max(end - bin * narrow(BINS));
    let mut bins = vec![0.0; whole::<usize>(end.since(start).div_duration_f64(bin)).min(BINS)];
    for point in points.iter().filter(|point| point.end() > start) {
        let from = point.start.since(start).div_duration_f64(bin);
        let to = point.end().since(start).div_duration_f64(bin);
        let touched = bins.iter_mut().enumerate().skip(whole(from.floor()));
        for (index, rate) in touched.take_while(|(index, _)| (*index as f64) < to) {
            let overlap = to.min(index as f64 + 1.0) - from.max(index as f64);
            *rate += net_rate(point) * overlap;
        }
    }
    Some(bins)
}

/// It is empty for values that do not vary, and has no shift that would leave too few steps.
fn autocorrelation(values: &[f64]) -> Vec<f64> {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let swings = without_mean(values);
    let energy = shifted_product(&swings, 0);
    if energy <= values.len() as f64 * (mean * LEAST_SWING).powi(2) {
        return Vec::new();
    }
    (0..values.len() / LEAST_STEPS).map(|shift| shifted_product(&swings, shift) / energy).collect()
}

pub fn without_mean(values: &[f64]) -> Vec<f64> {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    values.iter().map(|value| value - mean).collect()
}

fn shifted_product(values: &[f64], shift: usize) -> f64 {
    values.iter().zip(&values[shift..]).map(|(one, other)| one * other).sum()
}

/// Where in the last period the traffic in most plainly begins, or else the traffic out ends.
pub fn steepest_rise(points: &[TracePoint], period: Duration) -> Option<Moment> {
    let from = points.last()?.end() - period.mul_f64(1.25);
    let recent = &points[points.partition_point(|point| point.start < from)..];
    let reach = (recent.len() / 10).clamp(1, 20);
    let steepest = recent.windows(2 * reach).max_by(|one, other| rise(one).total_cmp(&rise(other)));
    steepest.map(|around| around[reach].start)
}

/// How much higher the net rate is in the second half of some points than in the first.
fn rise(around: &[TracePoint]) -> f64 {
    let (before, after) = around.split_at(around.len() / 2);
    after.iter().map(net_rate).sum::<f64>() - before.iter().map(net_rate).sum::<f64>()
}
