//! Questions that several rules ask of the active test's results.

use std::collections::BTreeSet;

use super::examination::Examination;
use crate::bench::{may_be_slowed_by_neighbours, median};
use crate::sample::{Closeness, GpuId, Machine, Measurement, Verdict};
use crate::units::Rate;

/// Every GPU that takes part in any of the results, in order.
pub fn involved(results: &[&Measurement]) -> Vec<GpuId> {
    let ends = results.iter().flat_map(|result| [result.from.gpu(), result.to.gpu()]);
    ends.flatten().collect::<BTreeSet<GpuId>>().into_iter().collect()
}

/// The GPUs to blame for some results: those in every one of them, or else all that take part.
pub fn culprits(results: &[&Measurement]) -> Vec<GpuId> {
    let all = involved(results);
    let mut common = all.clone();
    common.retain(|gpu| results.iter().all(|result| result.flow.touches(*gpu)));
    if common.is_empty() { all } else { common }
}

pub fn typical_rate(results: &[&Measurement]) -> Option<Rate> {
    median(results.iter().filter_map(|result| Some(result.rate?.0))).map(Rate)
}

pub struct Slowest<'a> {
    pub result: &'a Measurement,
    pub rate: Rate,
}

pub fn slowest<'a>(results: &[&'a Measurement]) -> Option<Slowest<'a>> {
    (results.iter().filter_map(|result| Some(Slowest { result, rate: result.rate? })))
        .min_by(|one, other| one.rate.0.total_cmp(&other.rate.0))
}

pub fn normal_range(result: &Measurement) -> String {
    let range = result.judgement.expected;
    range.map(|range| format!("{} to {}", range.low.figure(), range.high)).unwrap_or_default()
}

/// Gives the slow results, and lists the inconclusive ones as not checked.
pub fn slow_among<'a>(
    exam: &mut Examination<'_>,
    results: &[&'a Measurement],
) -> Vec<&'a Measurement> {
    let mut slow = Vec::new();
    for result in results.iter().copied() {
        match result.judgement.verdict {
            Some(Verdict::Slow) if may_be_slowed_by_neighbours(result, exam.test_results()) => {
                for gpu in involved(&[result]) {
                    exam.skip(Some(gpu), "inconclusive, a job on another GPU may share the way");
                }
            }
            Some(Verdict::Slow) => slow.push(result),
            Some(Verdict::Inconclusive) => {
                let why = result.judgement.reason.as_deref().unwrap_or_default();
                for gpu in involved(&[result]) {
                    exam.skip(Some(gpu), &format!("inconclusive, {why}"));
                }
            }
            _ => {}
        }
    }
    slow
}

/// Results between two GPUs, by whether they are under one PCIe switch.
pub struct ByDistance<'a> {
    pub neighbours: Vec<&'a Measurement>,
    pub far_pairs: Vec<&'a Measurement>,
}

impl<'a> ByDistance<'a> {
    pub fn of(machine: &Machine, results: &[&'a Measurement]) -> Self {
        let (neighbours, far_pairs) = results.iter().partition(|result| {
            closeness(machine, result).is_some_and(|closeness| closeness <= Closeness::Switches)
        });
        Self { neighbours, far_pairs }
    }
}

fn closeness(machine: &Machine, result: &Measurement) -> Option<Closeness> {
    machine.gpu(result.from.gpu()?)?.peer(result.to.gpu()?)?.closeness.ok()
}
