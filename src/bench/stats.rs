//! Medians and spreads.

use crate::load::FlowSample;
use crate::units::whole;

/// Samples are pooled into at most this many runs of neighbours. Flows that share an engine take
/// turns, so a single batch can be much faster or slower than its flow.
const GROUPS: usize = 9;
const LEAST_SAMPLES_PER_HALF: usize = 3;
/// Runs differ by more than the samples within one do, so this much is always taken for noise.
pub const LEAST_NOISE_IN_RATES: f64 = 0.1;
/// No spread excuses a larger loss than this.
pub const MOST_NOISE: f64 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OperationTiming {
    /// The median.
    pub seconds_per_op: f64,
    /// The interquartile range as a share of the median.
    pub spread: f64,
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    quantile(&sorted(values), 0.5)
}

/// This is always one of the values, so that of two it is the higher.
pub fn upper_quartile(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let values = sorted(values);
    let position = 0.75 * values.len().checked_sub(1)? as f64;
    values.get(whole::<usize>(position.round())).copied()
}

pub fn timing(samples: &[FlowSample]) -> Option<OperationTiming> {
    let group_size = samples.len().div_ceil(GROUPS).max(1);
    let times = sorted(samples.chunks(group_size).map(mean_seconds_per_op));
    let seconds_per_op = quantile(&times, 0.5).filter(|time| *time > 0.0)?;
    let interquartile_range = quantile(&times, 0.75)? - quantile(&times, 0.25)?;
    Some(OperationTiming { seconds_per_op, spread: interquartile_range / seconds_per_op })
}

/// How far the later half's median is from the earlier half's, as a share of it. Gives `None` if
/// there are too few samples to tell.
pub fn drift(samples: &[FlowSample]) -> Option<f64> {
    let (earlier, later) = samples.split_at(samples.len() / 2);
    if earlier.len() < LEAST_SAMPLES_PER_HALF {
        return None;
    }
    Some((timing(later)?.seconds_per_op / timing(earlier)?.seconds_per_op - 1.0).abs())
}

fn mean_seconds_per_op(samples: &[FlowSample]) -> f64 {
    let seconds: f64 = samples.iter().map(|sample| sample.time.as_secs_f64()).sum();
    let operations: u64 = samples.iter().map(|sample| sample.operations).sum();
    seconds / operations.max(1) as f64
}

fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values
}

/// Interpolates between the two values that are nearest to `share` of the way along.
fn quantile(sorted: &[f64], share: f64) -> Option<f64> {
    let position = share * sorted.len().checked_sub(1)? as f64;
    let below = sorted.get(whole::<usize>(position.floor()))?;
    let above = sorted.get(whole::<usize>(position.ceil()))?;
    Some(below + (above - below) * position.fract())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::units::Moment;

    fn timed<const N: usize>(seconds: [u64; N]) -> [FlowSample; N] {
        seconds.map(|seconds| FlowSample {
            ended: Moment::START,
            time: Duration::from_secs(seconds),
            operations: 4,
        })
    }

    #[test]
    fn scatter_is_no_drift_but_a_trend_is() {
        assert_eq!(drift(&timed([6, 8, 10, 10, 6, 8])), Some(0.0));
        assert_eq!(drift(&timed([6, 8, 8, 10, 10, 12])), Some(0.25));
        assert_eq!(drift(&timed([8; 5])), None);
    }

    #[test]
    fn one_stall_moves_neither_the_median_nor_the_spread() {
        let samples = timed([8, 8, 800, 8, 8]);
        assert_eq!(timing(&samples), Some(OperationTiming { seconds_per_op: 2.0, spread: 0.0 }));
        assert_eq!(timing(&[]), None);
        assert_eq!(median([4.0, 1.0, 2.0, 3.0]), Some(2.5));
    }
}
