//! Finds the step of a job that keeps the link busy all the time.
//!
//! Such a job pauses for far less than a sample between its steps. That is lost in the noise of the
//! trace, but stands out in its spectrum.

use std::f64::consts::{PI, TAU};
use std::time::Duration;

use super::point::TracePoint;
use super::repetition::{latest_bins, without_mean};
use crate::units::{narrow, whole};

/// The spectrum is the mean of those of overlapping stretches, of this many samples each.
const STRETCH: usize = 128;
/// With fewer stretches than this, noise alone makes lines.
const LEAST_STRETCHES: usize = 8;
/// A line is compared with the frequencies that lie this near to it, in cycles a stretch.
const NEIGHBOURHOOD: usize = 10;
/// The step of a real job of streamed weights stood 4 to 20 times above its neighbourhood.
const PROMINENCE: f64 = 3.0;
const MOST_OVERTONES: u32 = 6;
/// A ripple of less than about this share of the rate is only the rounding of the samples.
const LEAST_RIPPLE: f64 = 0.005;

pub fn ripple_period(points: &[TracePoint]) -> Option<Duration> {
    let bin = points.last()?.end().since(points.first()?.start) / narrow(points.len());
    let power = spectrum(&latest_bins(points, bin)?)?;
    let lines: Vec<f64> = (NEIGHBOURHOOD..power.len() - 1)
        .filter(|cycles| is_line(&power, *cycles))
        .map(|cycles| middle_of_line(&power, cycles))
        .collect();
    let strongest = lines
        .iter()
        .copied()
        .max_by(|one, other| power_of(&power, *one).total_cmp(&power_of(&power, *other)))?;
    // Any other line would make the strongest an overtone of a longer step, which is not known.
    let is_one_series = lines.iter().all(|line| is_overtone(*line, strongest));
    is_one_series.then(|| bin.mul_f64(STRETCH as f64 / strongest))
}

fn power_of(power: &[f64], line: f64) -> f64 {
    power[whole::<usize>(line)]
}

/// An overtone that is too fast for the samples shows folded back, at a lower frequency.
fn is_overtone(line: f64, base: f64) -> bool {
    (1..=MOST_OVERTONES).any(|multiple| {
        let cycles = base * f64::from(multiple) % STRETCH as f64;
        (cycles.min(STRETCH as f64 - cycles) - line).abs() < 2.0
    })
}

/// The power at each whole number of cycles a stretch, in squared shares of the mean rate.
fn spectrum(rates: &[f64]) -> Option<Vec<f64>> {
    let mean = rates.iter().sum::<f64>() / rates.len() as f64;
    let stretches: Vec<Vec<f64>> =
        rates.windows(STRETCH).step_by(STRETCH / 2).map(tapered).collect();
    let scale = stretches.len() as f64 * (mean * STRETCH as f64 / 4.0).powi(2);
    let total_power = (0..STRETCH / 2)
        .map(|cycles| stretches.iter().map(|stretch| power_at(stretch, cycles)).sum::<f64>());
    (stretches.len() >= LEAST_STRETCHES).then(|| total_power.map(|power| power / scale).collect())
}

/// Fading both ends keeps the slow drift of the rate from spilling over the whole spectrum.
fn tapered(stretch: &[f64]) -> Vec<f64> {
    let swings = without_mean(stretch).into_iter().enumerate();
    swings
        .map(|(index, swing)| swing * (PI * index as f64 / STRETCH as f64).sin().powi(2))
        .collect()
}

/// This is Goertzel's recurrence, which gives one frequency without a whole transform.
fn power_at(stretch: &[f64], cycles: usize) -> f64 {
    let factor = 2.0 * (TAU * cycles as f64 / STRETCH as f64).cos();
    let (mut last, mut before_last) = (0.0, 0.0);
    for value in stretch {
        (last, before_last) = (value + factor * last - before_last, last);
    }
    last * last + before_last * before_last - factor * last * before_last
}

fn is_line(power: &[f64], cycles: usize) -> bool {
    let mut around =
        power[cycles - NEIGHBOURHOOD..power.len().min(cycles + NEIGHBOURHOOD + 1)].to_vec();
    around.sort_unstable_by(f64::total_cmp);
    let (usual, highest) = (around[around.len() / 2], around[around.len() - 1]);
    power[cycles] >= highest && highest > (usual * PROMINENCE).max(LEAST_RIPPLE * LEAST_RIPPLE)
}

fn middle_of_line(power: &[f64], cycles: usize) -> f64 {
    let (below, at, above) = (power[cycles - 1], power[cycles], power[cycles + 1]);
    cycles as f64 + (above - below) / (below + at + above)
}
