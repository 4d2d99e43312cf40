//! The doctor's test copies: tiny ones first, each with a deadline, and none after a hang.

use std::sync::Arc;
use std::time::Duration;

use super::case::Case;
use super::confirmation::measure_and_confirm;
use super::measure::unstarted;
use super::planner::nodes_with_cpus;
use super::run::Run;
use super::selection::by_rate;
use super::series::TrialSeries;
use super::trial::{Effort, GpuPair, Trial, both_ways};
use crate::load::SurveyedGpu;
use crate::sample::{
    ExperimentName, Failure, FailureKind, GpuId, Machine, Measurement, NodeId, Route,
};
use crate::spec::{CopySpec, Endpoint, Peer};
use crate::units::{Bytes, counted};

const HOST: Endpoint = Endpoint::HOST;
const PATIENCE: Duration = Duration::from_secs(3);
/// A GPU can have direct access to this many peers at once over PCIe.
const PEER_SLOTS: usize = 8;
const TINY_SIZE: Bytes = Bytes::kib(4);
const SMALL_NVLINK_SIZE: Bytes = Bytes(4_000_000);

pub fn perform(run: &Run<'_>) {
    let machine = run.observer.machine();
    let Some(mut gpus) = testable_gpus(run, &machine) else { return };
    let series = TrialSeries::new(run, trials_expected(gpus.len()));
    let mut test = ActiveTest { series, flows_measured: 0 };

    let host_contact =
        test.measure(gpus.iter().map(|gpu| tiny_trial(Case::Tiny, [both_ways(HOST, *gpu)])));
    gpus.retain(|gpu| !any_failed_among(&host_contact, &[*gpu]));
    test.measure(host_trials(&machine, &gpus));

    let peer_contact = test
        .measure(GpuPair::all_among(&gpus).map(|pair| tiny_trial(Case::Tiny, [pair.both_ways()])));
    let working_pairs = GpuPair::all_among(&gpus)
        .filter(|pair| !any_failed_among(&peer_contact, &[pair.first, pair.second]));
    let pair_results =
        test.measure(working_pairs.map(|pair| trial(Case::Pair, [pair.both_ways()])));
    test.measure(follow_ups(&gpus, &pair_results));

    let flows = counted(test.flows_measured, "flow");
    let gpus = counted(gpus.len(), "GPU");
    let ending = if run.must_stop() { "; it stopped early" } else { "" };
    let sentence = format!("The active test measured {flows} on {gpus}{ending}.");
    run.report_conclusion(&ExperimentName::Doctor, &sentence);
}

struct ActiveTest<'a> {
    series: TrialSeries<'a>,
    flows_measured: usize,
}

impl ActiveTest<'_> {
    fn measure(&mut self, trials: impl IntoIterator<Item = Trial>) -> Vec<Arc<Measurement>> {
        let results = measure_and_confirm(&mut self.series, &ExperimentName::Doctor, trials);
        self.flows_measured += results.len();
        results
    }
}

/// Reports each of the other GPUs as skipped. Gives `None` if the run was cancelled meanwhile.
fn testable_gpus(run: &Run<'_>, machine: &Arc<Machine>) -> Option<Vec<GpuId>> {
    let mut testable = Vec::new();
    match run.worker.survey(machine, || run.control.is_cancelled())? {
        Ok(survey) => {
            for SurveyedGpu { id: gpu, usable } in survey {
                match usable {
                    Ok(()) => testable.push(gpu),
                    Err(why) if run.allow_busy && why.kind == FailureKind::Busy => {
                        testable.push(gpu);
                    }
                    Err(why) => report_untestable(run, gpu, why),
                }
            }
        }
        Err(why) => {
            for gpu in machine.ids() {
                report_untestable(run, gpu, why.clone());
            }
        }
    }
    Some(testable)
}

fn report_untestable(run: &Run<'_>, gpu: GpuId, why: Failure) {
    let spec = CopySpec::new(HOST, gpu).into();
    run.report_results(&[unstarted(run, &ExperimentName::Doctor, Case::Skipped, &spec, why)]);
}

/// Each GPU has three trials with the host, each pair has two, and one loads all GPUs together.
/// The few trials that depend on the machine or on results are left out of this estimate.
fn trials_expected(gpus: usize) -> usize {
    let pairs = gpus * gpus.saturating_sub(1) / 2;
    3 * gpus + 2 * pairs + 1
}

/// Whether a flow that touches every one of `gpus` has failed.
fn any_failed_among(results: &[Arc<Measurement>], gpus: &[GpuId]) -> bool {
    let mut failed = results.iter().filter(|result| result.flow.failure.is_some());
    failed.any(|result| gpus.iter().all(|gpu| result.flow.touches(*gpu)))
}

fn trial(case: Case, copies: impl IntoIterator<Item = CopySpec>) -> Trial {
    let specs = copies.into_iter().map(Into::into).collect();
    Trial { patience: PATIENCE, ..Trial::together(case, specs) }
}

fn tiny_trial(case: Case, copies: impl IntoIterator<Item = CopySpec>) -> Trial {
    let copies = copies.into_iter().map(|copy| CopySpec { size: Some(TINY_SIZE), ..copy });
    Trial { effort: Effort::OneSample, measures_latency: true, ..trial(case, copies) }
}

fn host_trials(machine: &Machine, gpus: &[GpuId]) -> Vec<Trial> {
    let alone = gpus.iter().flat_map(|gpu| [CopySpec::new(HOST, *gpu), CopySpec::new(*gpu, HOST)]);
    let mut trials: Vec<Trial> = alone.map(|copy| trial(Case::Alone, [copy])).collect();
    if gpus.len() > 1 {
        trials.push(trial(Case::Together, gpus.iter().map(|gpu| CopySpec::new(HOST, *gpu))));
    }
    trials.extend(nodes_with_cpus(machine).filter_map(|node| far_node_trial(machine, gpus, node)));
    trials
}

/// One GPU stands for all those of the node `near`.
fn far_node_trial(machine: &Machine, gpus: &[GpuId], near: NodeId) -> Option<Trial> {
    let gpu = gpus.iter().find(|id| machine.gpu(**id).is_some_and(|gpu| gpu.node == Some(near)))?;
    // The node that is furthest in number is usually on another socket.
    let far = nodes_with_cpus(machine)
        .filter(|node| *node != near)
        .max_by_key(|node| node.0.abs_diff(near.0))?;
    Some(trial(Case::FarNode, [CopySpec { numa: Some(far), ..CopySpec::new(HOST, *gpu) }]))
}

/// The further trials that the pairs' results call for.
fn follow_ups(gpus: &[GpuId], pair_results: &[Arc<Measurement>]) -> Vec<Trial> {
    let mut trials = Vec::new();
    if let Some(slowest) = slowest_first(pair_results, &[Route::PciePeer, Route::Nvlink]).first() {
        let staged = CopySpec { peer: Peer::Off, both: true, ..same_ends(slowest) };
        trials.push(trial(Case::Staged, [staged]));
    }
    if let Some(fastest) = slowest_first(pair_results, &[Route::Nvlink]).last() {
        let small = CopySpec { size: Some(SMALL_NVLINK_SIZE), ..same_ends(fastest) };
        trials.push(trial(Case::SmallOverNvlink, [small]));
        trials.push(trial(Case::LargeOverNvlink, [same_ends(fastest)]));
    }
    let has_pcie_peers = !slowest_first(pair_results, &[Route::PciePeer]).is_empty();
    if let Some((first, others)) = gpus.split_first()
        && others.len() > PEER_SLOTS
        && has_pcie_peers
    {
        let to_each = others.iter().map(|other| CopySpec::new(*first, *other));
        trials.push(tiny_trial(Case::ManyPeers, to_each));
    }
    trials
}

/// The results that have a rate and took one of these routes.
fn slowest_first<'a>(results: &'a [Arc<Measurement>], routes: &[Route]) -> Vec<&'a Measurement> {
    let mut results: Vec<&Measurement> = results.iter().map(Arc::as_ref).collect();
    results.retain(|result| result.rate.is_some() && routes.contains(&result.flow.route));
    results.sort_by(|one, other| by_rate(one, other));
    results
}

fn same_ends(result: &Measurement) -> CopySpec {
    CopySpec::new(Endpoint::One(result.from), Endpoint::One(result.to))
}
