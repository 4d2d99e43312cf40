//! The experiments: their figures, verdicts and sentences.

use gpulinktop::bench::Job;
use gpulinktop::sample::{
    Basis, Experiment, Failure, FailureKind, Focus, GpuId, Keyword, Measurement, NodeId, Route,
    Verdict,
};
use gpulinktop::session::Options;
use gpulinktop::sim::{BuiltinMachine, builtin_machines};

use crate::simulation::{Simulation, assert_near, based, quiet};

fn rates(results: &[Measurement], case: &str) -> Vec<f64> {
    results
        .iter()
        .filter(|result| &*result.case == case)
        .filter_map(|result| Some(result.rate?.in_gb()))
        .collect()
}

/// The two that are left out take long for their many copies, and have tests of their own.
fn quick_experiments() -> impl Iterator<Item = Experiment> {
    Experiment::ALL
        .iter()
        .copied()
        .filter(|experiment| ![Experiment::Sizes, Experiment::Latency].contains(experiment))
}

#[test]
fn every_experiment_runs_clean_on_every_healthy_machine() {
    for BuiltinMachine { name, .. } in builtin_machines().into_iter().take(11) {
        let gpus = if ["gh200", "h100-vm"].contains(&name) { "0" } else { "0-1" }.parse().unwrap();
        let mut simulation = Simulation::with(
            &based(name, ""),
            &Options { gpus, eager: false, ..Options::default() },
        );
        for experiment in quick_experiments() {
            let (results, sentence) = simulation.experiment(experiment);
            assert!(
                !sentence.contains("failed") && !sentence.contains("Stopped"),
                "{name} {experiment}: {sentence}"
            );
            for result in results {
                assert!(
                    result.flow.verified == Some(true)
                        || result
                            .flow
                            .failure
                            .as_ref()
                            .is_some_and(|failure| failure.kind == FailureKind::Refused),
                    "{name}: {result:?}"
                );
                assert!(
                    matches!(result.judgement.verdict, None | Some(Verdict::Normal)),
                    "{name}: {result:?}"
                );
            }
        }
        assert_eq!(simulation.leaks(), Vec::<String>::new(), "{name}");
    }
}

#[test]
fn steps_share_pinned_buffers_and_none_outlives_the_experiment() {
    let mut simulation = Simulation::new(&quiet("h100-vm", ""));
    let (results, _) = simulation.experiment(Experiment::Quick);
    // Five flows, of which two run at once: a buffer and two scratch buffers for each of those.
    assert_eq!(simulation.sim.calls()["cuMemHostAlloc"], 6);
    assert_eq!(results[1].flow.setup, results[0].flow.setup, "a spare keeps its cost");
    assert!(!results[1].flow.setup.is_zero());
    assert_eq!(simulation.leaks(), Vec::<String>::new());
}

fn node_asked_for(result: &Measurement) -> Option<NodeId> {
    result.flow.spec.as_copy().expect("a copy").numa
}

#[test]
fn a_buffer_on_one_node_is_never_reused_for_another() {
    let options = Options { gpus: "0".parse().unwrap(), eager: false, ..Options::default() };
    let (results, _) =
        Simulation::with(&quiet("hgx-h100", ""), &options).experiment(Experiment::Numa);
    assert!(results.iter().any(|result| node_asked_for(result) != node_asked_for(&results[0])));
    assert!(results.iter().all(|result| result.flow.node == node_asked_for(result)), "{results:?}");
}

#[test]
fn route_runs_with_peer_access_on_then_off() {
    let (results, sentence) = Simulation::new(&based("hgx-h100", "")).experiment(Experiment::Route);
    let routes: Vec<_> =
        results.iter().map(|result| (result.proof.route, result.proof.basis)).collect();
    assert_eq!(routes, [(Route::Nvlink, Basis::Counters), (Route::ViaHost, Basis::Configured)]);
    let factor = results[0].rate.unwrap() / results[1].rate.unwrap();
    assert_near(factor, 384.0 / 37.0, 0.1);
    assert!(sentence.contains(&format!("{factor:.1} times")), "{sentence}");

    let (results, sentence) =
        Simulation::new(&based("rtx4090-x8", "")).experiment(Experiment::Route);
    assert_eq!(results.len(), 1);
    assert!(sentence.contains("no NVLink") && sentence.contains("chipset"), "{sentence}");
}

#[test]
fn links_that_are_down_make_a_pair_slow_and_are_named() {
    let options = Options { gpus: "0-2,5".parse().unwrap(), eager: false, ..Options::default() };
    let (results, sentence) =
        Simulation::with(&quiet("links-down", ""), &options).experiment(Experiment::Matrix);
    for result in results.iter().filter(|result| &*result.case == "one way") {
        let broken = [2, 5].iter().any(|gpu| result.flow.touches(GpuId(*gpu)));
        let verdict = if broken { Verdict::Slow } else { Verdict::Normal };
        assert_eq!(result.judgement.verdict, Some(verdict), "{result:?}");
    }
    assert!(sentence.contains("NVLinks are down on gpu2,5"), "{sentence}");
}

#[test]
fn the_matrix_of_sixteen_gpus_is_all_direct() {
    let (results, _) = Simulation::new(&quiet("pcie-16", "")).experiment(Experiment::Matrix);
    assert_eq!(rates(&results, "one way").len(), 240);
    assert!(results.iter().all(|result| result.proof.route == Route::PciePeer));
}

#[test]
fn gpus_behind_one_uplink_divide_it() {
    let options = Options { gpus: "0-3".parse().unwrap(), ..Options::default() };
    let (results, _) =
        Simulation::with(&quiet("pcie-16", ""), &options).experiment(Experiment::Contention);
    assert_eq!(rates(&results, "together").len(), 4);
    for (together, alone) in rates(&results, "together").into_iter().zip(rates(&results, "alone")) {
        assert_near(together, alone / 4.0, 0.03);
    }
}

#[test]
fn sizes_pools_and_latency_show_the_known_effects() {
    let mut simulation = Simulation::new(&quiet("h100-vm", ""));
    let (sizes, sentence) = simulation.experiment(Experiment::Sizes);
    assert!(
        rates(&sizes, "in").is_sorted() && sentence.contains("4 MiB reaches 90%"),
        "{sentence}"
    );
    assert_eq!(sizes[0].judgement.verdict, Some(Verdict::Inconclusive));

    let times: Vec<f64> = simulation
        .experiment(Experiment::Pool)
        .0
        .iter()
        .map(|result| result.seconds_per_op.unwrap())
        .collect();
    assert!(times[0] > times[1] && times[1] > times[2] && times[2] > times[3] * 1.2, "{times:?}");
    assert_near(times[3], times[4], 0.05);

    let (latency, _) = simulation.experiment(Experiment::Latency);
    assert!(
        latency.iter().all(|result| result.rate.is_none() && result.flow.verified == Some(true))
    );
    assert!(
        latency[2].seconds_per_op > latency[3].seconds_per_op,
        "the host is further than own memory"
    );
}

/// The reason is cut at its colon, since the figures after that vary.
fn verdict_and_reason(more: &str, spec: &str) -> (Option<Verdict>, Option<String>) {
    let mut simulation = Simulation::new(&quiet("hgx-h100", more));
    simulation.run(Job::Loads(vec![spec.parse().expect("a spec")]), true).expect("a measurement");
    let judgement = &simulation.model().results[0].judgement;
    (
        judgement.verdict,
        judgement.reason.as_deref().and_then(|reason| Some(reason.split_once(':')?.0.to_owned())),
    )
}

#[test]
fn verdicts_tell_slow_from_contended_from_corrupt() {
    let rival =
        "[[job]]\nstays = true\ntraffic = [{ from = \"host\", to = \"gpu0\", rate = \"40GB/s\" }]";
    assert_eq!(
        verdict_and_reason("[[fault]]\nkind = \"slow-link\"\nlink = \"gen3 x16\"", "host:0"),
        (Some(Verdict::Slow), None)
    );
    assert_eq!(
        verdict_and_reason(rival, "host:0"),
        (Some(Verdict::Inconclusive), Some("contended".into()))
    );
    assert_eq!(
        verdict_and_reason("", "0:1,size=1MiB"),
        (Some(Verdict::Inconclusive), Some("too small".into()))
    );
    assert_eq!(
        verdict_and_reason("[[fault]]\nkind = \"lost-data\"", "0:1"),
        (Some(Verdict::Corrupt), None)
    );
    assert_eq!(verdict_and_reason("", "host:0,mem=pageable"), (None, None));
}

#[test]
fn a_busy_gpu_stops_a_run_before_it_starts() {
    let mut simulation = Simulation::new(&quiet("a100-nv4", "[[job]]\ngpus = [3]\nstays = true"));
    let refusal = simulation
        .run(Job::Experiments(vec![Experiment::Quick], Focus::default()), false)
        .unwrap_err();
    assert_eq!((refusal.kind, simulation.sim.contexts_created()), (FailureKind::Busy, 0));
}

#[test]
fn a_cancelled_run_keeps_its_results() {
    let mut simulation = Simulation::new(&quiet("a100-nv4", ""));
    simulation
        .session
        .run(Job::Experiments(Experiment::ALL.to_vec(), Focus::default()), false)
        .unwrap();
    simulation.session.wait_until(|session| session.model.results.len() >= 2);
    simulation.session.stop_all();
    simulation.session.wait_until(|session| session.progress().is_none());
    assert_eq!(&*simulation.model().conclusions[0].sentence, "Stopped after 2 results.");
    assert_eq!((simulation.model().conclusions.len(), simulation.leaks()), (1, Vec::new()));
}

fn measured_gb(spec: &str) -> Result<f64, Failure> {
    let mut simulation = Simulation::new(&quiet("h100-vm", ""));
    simulation
        .run(Job::Loads(vec![spec.parse().expect("a spec")]), false)
        .map(|()| simulation.model().results[0].rate.expect("a rate").in_gb())
}

#[test]
fn a_paced_load_is_averaged_over_whole_periods_or_refused() {
    assert_near(measured_gb("host:0,rate=1GB/s,size=600M").unwrap(), 1.0, 0.03);
    assert_near(measured_gb("host:0,rate=100MB/s,size=256M").unwrap(), 0.1, 0.03);
    assert_near(measured_gb("host:0,burst=1s/6s").unwrap(), 46.8 / 7.0, 0.03);
    assert!(measured_gb("host:0,burst=10ms/15s").unwrap_err().to_string().contains("too seldom"));
}

#[test]
fn cancelling_does_not_wait_for_a_hung_copy() {
    let mut simulation = Simulation::new(&quiet("h100-nvl", "[[fault]]\nkind = \"peer-hang\""));
    simulation
        .session
        .run(Job::Experiments(vec![Experiment::Matrix], Focus::default()), false)
        .unwrap();
    simulation.wait(2.0);
    let cancelled = simulation.session.clock().now();
    simulation.session.cancel_job();
    simulation.session.wait_until(|session| session.progress().is_none());
    assert!(simulation.session.clock().now().since(cancelled).as_secs_f64() < 1.0);
}
