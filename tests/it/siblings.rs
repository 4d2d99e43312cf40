//! Results against their like: on the same machine, and in a baseline.

use gpulinktop::bench::SiblingComparison;
use gpulinktop::bench::baseline::Baseline;
use gpulinktop::doctor::Severity::Warning;
use gpulinktop::export::{BenchWriter, Format, Heading};
use gpulinktop::model::Model;
use gpulinktop::record::RecordTarget;
use gpulinktop::sample::{Experiment, Measurement, Verdict};
use gpulinktop::session::Options;
use gpulinktop::units::Rate;

use crate::cli::Home;
use crate::diagnosis::{Look, examine, expect, expect_calm, fault, unchecked};
use crate::exports::{parsed, text};
use crate::side_by_side::side_by_side;
use crate::simulation::{Simulation, quiet};
use crate::synthetic::{Synthetic, at, result};

fn slow_peer(count: u32, gpus: &str, rate: &str) -> String {
    let slow = fault("slow-peer", &format!("gpus = {gpus}; rate = '{rate}'"));
    quiet("hgx-h100", &format!("[gpu]\ncount = {count}\n{slow}"))
}

fn measured(machine: &str, experiments: &[Experiment]) -> Model {
    let mut simulation = Simulation::new(machine);
    for experiment in experiments {
        simulation.experiment(*experiment);
    }
    simulation.model().clone()
}

fn named(model: &Model) -> Vec<String> {
    let comparison = SiblingComparison::for_each_experiment(model);
    comparison.worst_of_each().iter().map(|shortfall| shortfall.in_brief()).collect()
}

fn report(format: Format, model: &Model, baseline: Option<&Baseline>) -> String {
    let comparison = baseline.map(|baseline| baseline.compare(&model.results));
    text(|out| {
        BenchWriter::new(format).finish(out, &Heading::of(model), model, comparison.as_ref())
    })
}

#[test]
fn a_gpu_inside_the_published_range_is_named_with_its_figure() {
    let model = measured(&slow_peer(8, "[6]", "340GB/s"), &[Experiment::Matrix]);
    assert!(model.results.iter().all(|one| one.judgement.verdict == Some(Verdict::Normal)));
    assert_eq!(named(&model), ["gpu6 is 13% below the other seven over NVLink"]);
    assert!(model.conclusions[0].sentence.contains("gpu6 is 13% below the other seven"));
    let document = parsed(&report(Format::Json, &model, None));
    for result in document["results"].as_array().unwrap() {
        let touches_it = result["from"] == "gpu6" || result["to"] == "gpu6";
        assert_eq!(result["below_siblings"]["gpus"][0] == 6, touches_it, "{result}");
    }
}

#[test]
fn the_blame_falls_on_a_gpu_or_a_pair_as_the_evidence_allows() {
    let cases = [
        (slow_peer(3, "[2]", "340GB/s"), "gpu2 is 13% below the other two over NVLink"),
        (slow_peer(4, "[0]", "340GB/s"), "gpu0 is 13% below the other three over NVLink"),
        (
            slow_peer(4, "[1, 2]", "340GB/s"),
            "the pair gpu1-gpu2 is 13% below the other five pairs over NVLink",
        ),
    ];
    side_by_side(cases, |(machine, sentence)| {
        assert_eq!(named(&measured(&machine, &[Experiment::Matrix])), [sentence]);
    });
    assert_eq!(named(&measured(&slow_peer(4, "[0]", "370GB/s"), &[Experiment::Matrix])), [""; 0]);
}

/// Measures three GPUs with the faults that `faults` gives for the time at which a healthy run ends.
fn matrix_with(faults: impl Fn(&str) -> String) -> Model {
    let healthy = measured(&quiet("hgx-h100", "[gpu]\ncount = 3\n"), &[Experiment::Matrix]);
    let end = format!("'{}ms'", healthy.conclusions[0].at.since(at(0)).as_millis());
    let machine = quiet("hgx-h100", &format!("[gpu]\ncount = 3\n{}", faults(&end)));
    let model = measured(&machine, &[Experiment::Matrix]);
    assert_eq!(model.results.len(), healthy.results.len());
    model
}

#[test]
fn a_pair_that_is_slow_only_for_a_moment_is_measured_again_and_cleared() {
    let model = matrix_with(|end| {
        fault("slow-peer", &format!("gpus = [0, 1]; rate = '200GB/s'; until = {end}"))
    });
    assert!(model.results.iter().any(|result| result.is_retake));
    assert!(model.results.iter().all(|one| one.judgement.verdict == Some(Verdict::Normal)));
    assert_eq!(named(&model), [""; 0]);
}

#[test]
fn a_suspect_is_inconclusive_if_its_sibling_is_as_slow_when_both_are_measured_again() {
    let model = matrix_with(|end| {
        fault("slow-peer", "gpus = [0, 1]; rate = '330GB/s'")
            + &fault("slow-peer", &format!("rate = '330GB/s'; after = {end}"))
    });
    assert_eq!(named(&model), [""; 0]);
    assert!(model.conclusions[0].sentence.contains("inconclusive, none slow"));
    assert!(report(Format::Table, &model, None).contains("so was a healthy sibling"));
}

#[test]
fn bytes_that_go_wrong_in_a_retake_are_reported() {
    let model = matrix_with(|end| {
        fault("slow-peer", "gpus = [0, 1]; rate = '330GB/s'")
            + &fault("lost-data", &format!("gpus = [0, 1]; after = {end}"))
    });
    assert!(model.results.iter().any(|one| one.judgement.verdict == Some(Verdict::Corrupt)));
}

#[test]
fn machines_that_are_uneven_by_design_have_no_gpu_below_its_like() {
    side_by_side(["dgx1-v100", "h100-nvl", "rtx3090-bridge"], |base| {
        let model =
            measured(&quiet(base, ""), &[Experiment::Quick, Experiment::Matrix, Experiment::Numa]);
        let comparison = SiblingComparison::for_each_experiment(&model);
        assert!(
            comparison.results_compared > 0 && named(&model).is_empty(),
            "{base}: {:?}",
            named(&model)
        );
    });
}

#[test]
fn noise_a_job_or_a_hidden_host_excuses_a_low_result() {
    let count_shortfalls = |is_guest: bool, change: fn(&mut [Measurement])| {
        let mut machine = (*Synthetic::new(4, 0).model.machine).clone();
        machine.host.virtual_machine = is_guest;
        let mut results = [0, 1, 2, 3].map(|gpu| result(at(1), "quick", &format!("host:gpu{gpu}")));
        results[3].rate = Some(Rate::gb(42.0));
        change(&mut results);
        SiblingComparison::of(&machine, &results.each_ref()).shortfalls.len()
    };
    assert_eq!(count_shortfalls(false, |_| ()), 1);
    assert_eq!(count_shortfalls(true, |_| ()), 0);
    assert_eq!(count_shortfalls(false, |results| results[3].spread = Some(0.2)), 0);
    assert_eq!(count_shortfalls(false, |results| results[3].proof.contended = true), 0);
    assert_eq!(count_shortfalls(false, |results| results[2].beside_job = true), 0);
}

#[test]
fn the_active_test_names_the_gpu_or_adds_the_figure_to_what_explains_it() {
    let inside = examine(&slow_peer(4, "[2]", "340GB/s"), Look::Active);
    expect(&inside, "below-siblings", Warning, &[2], &["13% below the other three"]);
    let outside = examine(&slow_peer(4, "[2]", "200GB/s"), Look::Active);
    expect(&outside, "peer-copy-slow", Warning, &[2], &["% below the other three"]);
}

#[test]
fn a_job_on_a_neighbour_does_not_make_an_idle_gpu_slow() {
    let job = "[gpu]\ncount = 4\n[[job]]\ngpus = [0]\nstays = true\ntraffic = [{ from = 'host', to = 'gpu0', rate = '50GB/s' }]";
    let report = expect_calm(&quiet("pcie-16", job), Look::Active);
    assert!(unchecked(&report, "speed to the host", "a job on another GPU"), "{report:#?}");
}

#[test]
fn a_result_that_only_the_tolerance_makes_normal_says_so() {
    let model = measured(&slow_peer(2, "[0, 1]", "320GB/s"), &[Experiment::Matrix]);
    let table = report(Format::Table, &model, None);
    assert!(table.contains("normal*") && table.contains("*: below its range"), "{table}");
    assert!(
        model.conclusions[0].sentence.contains("2 results only by the 10% tolerance"),
        "{table}"
    );
    assert_eq!(parsed(&report(Format::Json, &model, None))["results"][0]["only_tolerated"], true);
}

#[test]
fn a_comparison_leads_with_the_drops_by_gpu_and_counts_what_it_could_not_match() {
    let healthy = measured(&slow_peer(5, "[0]", "900GB/s"), &[Experiment::Matrix]);
    let baseline = Baseline::parse(&report(Format::Json, &healthy, None)).unwrap();
    let model = measured(&slow_peer(5, "[3]", "340GB/s"), &[Experiment::Quick, Experiment::Matrix]);
    let table = report(Format::Table, &model, Some(&baseline));
    let first_screen = table.lines().take(20).collect::<Vec<_>>().join("\n");
    for part in [
        "Against the baseline (hgx-h100, 20",
        "16 of 40 results DROPPED",
        "25 results matched nothing in the baseline: 25 of quick.",
        "gpu3: 16 drops",
        "and 10 more",
    ] {
        assert!(first_screen.contains(part), "{part} in {table}");
    }
    assert!(table.lines().count() < 40, "{table}");
    let markdown = report(Format::Markdown, &model, Some(&baseline));
    let (open, folded) = markdown.split_once("<details>").unwrap();
    assert!(open.contains("gpu3: 16 drops") && folded.contains("one way, GB/s"), "{markdown}");
}

#[test]
fn a_gpu_below_its_siblings_fails_a_run_only_when_warnings_do() {
    // The recording is made on the virtual clock, so that a busy host's noise cannot hide the loss.
    let home = Home::new();
    let options =
        Options { record: Some(RecordTarget::at(home.path().join("run"))), ..Options::default() };
    let mut simulation = Simulation::with(&slow_peer(3, "[2]", "340GB/s"), &options);
    simulation.experiment(Experiment::Matrix);
    simulation.session.close().unwrap();
    home.text("--replay run bench", 0);
    home.text("--replay run bench --fail-on warning", 1);
}
