//! The analysis on traces of real PyTorch jobs, which `scripts/measure` took on an H200.
//!
//! The steps are the jobs' own timings, and the verdicts follow from how `jobs.py` builds each job.

use std::path::{Path, PathBuf};

use gpulinktop::model::Model;
use gpulinktop::model::job::Bound::{self, Compute, Host, Link, SlowCopies};
use gpulinktop::model::job::LikelyCause::{
    self, FreshHostMemory, ManagedMemory, MappedMemory, NoOverlap, PageableMemory, SlowLoader,
    SmallCopies, TinyKernels, TooManyBytes,
};
use gpulinktop::model::job::{JobAnalysis, Trace};
use gpulinktop::session::Options;
use serde_json::Value;

use crate::cli::Home;
use crate::player::replay;
use crate::simulation::assert_near;

struct RealJob {
    name: &'static str,
    bound: Bound,
    likeliest: Option<LikelyCause>,
    /// There is none for a job that copies nothing.
    step_ms: Option<f64>,
}

const fn job(
    name: &'static str,
    bound: Bound,
    likeliest: Option<LikelyCause>,
    step_ms: Option<f64>,
) -> RealJob {
    RealJob { name, bound, likeliest, step_ms }
}

const JOBS: [RealJob; 21] = [
    job("pageable", SlowCopies, Some(PageableMemory), Some(49.74)),
    job("pinned", Compute, None, Some(23.21)),
    job("slow-loader", Host, Some(SlowLoader), Some(123.44)),
    job("streamed-weights", Link, Some(TooManyBytes), Some(3.41)),
    job("fresh-host-memory", SlowCopies, Some(FreshHostMemory), Some(164.05)),
    job("products", Compute, None, None),
    job("small-copies", SlowCopies, Some(SmallCopies), Some(21.12)),
    job("thrashing", SlowCopies, Some(ManagedMemory), Some(127.48)),
    job("hidden-copies", Compute, None, Some(83.81)),
    job("medium-copies", SlowCopies, Some(SmallCopies), Some(18.66)),
    job("pageable-out", SlowCopies, Some(PageableMemory), Some(36.49)),
    job("uneven-loader", Host, Some(SlowLoader), Some(81.27)),
    job("slow-loader-pageable", Host, Some(SlowLoader), Some(301.63)),
    job("short-pageable", SlowCopies, Some(PageableMemory), Some(36.59)),
    job("short-pinned", Link, Some(NoOverlap), Some(8.83)),
    job("long-pageable", Compute, None, Some(355.03)),
    job("barely-computing", Link, Some(NoOverlap), Some(4.54)),
    job("mapped-memory", Link, Some(MappedMemory), Some(10.99)),
    job("launches", Host, Some(TinyKernels), None),
    job("round-trips", Host, Some(TinyKernels), None),
    job("resting", Host, Some(SlowLoader), None),
];

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/h200-jobs/{name}.rec.zst"))
}

fn played(name: &str) -> Model {
    let mut session = replay(&fixture(name), &Options::default()).expect("it opens");
    while session.next_frame() {}
    assert_eq!(session.notices(), Vec::<String>::new());
    session.model.clone()
}

fn trace(model: &Model) -> &Trace {
    model.gpus[0].job.trace().expect("a trace")
}

fn analysis(name: &str) -> JobAnalysis {
    played(name).gpus[0].job.traced().expect("a verdict")
}

fn own_step_ms(name: &str) -> f64 {
    JOBS.iter().find(|job| job.name == name).and_then(|job| job.step_ms).expect("a timed job")
}

#[test]
fn each_job_gets_its_verdict_and_its_likeliest_cause() {
    for RealJob { name, bound, likeliest, .. } in JOBS {
        let analysis = analysis(name);
        let found = analysis.causes().first().copied();
        assert_eq!((analysis.bound(), found), (bound, likeliest), "{name}");
    }
}

#[test]
fn the_period_is_within_a_twentieth_of_the_jobs_own_step_and_none_is_made_up() {
    for RealJob { name, step_ms, .. } in JOBS {
        let found = trace(&played(name)).steps().map(|steps| steps.period.as_secs_f64() * 1e3);
        match (found, step_ms) {
            (Some(found), Some(own)) => assert_near(found, own, 0.05),
            (found, own) => assert_eq!(found, own, "{name}"),
        }
    }
}

#[test]
fn the_predicted_gain_from_pinning_is_within_a_quarter_of_the_real_one() {
    for (pageable, pinned) in [("pageable", "pinned"), ("short-pageable", "short-pinned")] {
        let predicted = analysis(pageable).possible_speedup().expect("a gain");
        assert_near(predicted, own_step_ms(pageable) / own_step_ms(pinned), 0.25);
    }
}

#[test]
fn read_requests_are_not_traffic_going_out_and_no_sample_is_above_the_ceiling() {
    for name in ["pinned", "streamed-weights", "barely-computing", "mapped-memory", "pageable"] {
        let model = played(name);
        let (trace, ceiling) = (trace(&model), model.gpus[0].present_host_ceiling().unwrap());
        assert_eq!(trace.link_use().unwrap().directions.tx.active_rate, None, "{name}");
        assert!(trace.points().iter().all(|point| point.wire.rx <= ceiling * 1.0001), "{name}");
    }
}

#[test]
fn slow_copies_behind_the_kernels_are_called_harmless() {
    assert!(analysis("hidden-copies").what_to_do().contains("hide behind the kernels"));
}

fn home_with(name: &str) -> Home {
    Home::new().with("job.rec.zst", std::fs::read(fixture(name)).expect("a fixture"))
}

#[test]
fn the_command_prints_a_recorded_trace_in_each_format() {
    let home = home_with("pageable");
    insta::assert_snapshot!(crate::exports::without_version(
        &home.text("scope --replay job.rec.zst", 0)
    ));

    let report = home.json("scope --replay job.rec.zst", 0);
    let gpu = &report["gpus"][0];
    assert_eq!(gpu["bound"], "slow-copies");
    assert_eq!(gpu["out"]["active_bytes_per_s"], Value::Null);
    assert_eq!(gpu["causes"][0]["experiment"], "memory");
    assert_near(gpu["resolution_s"].as_f64().unwrap(), 0.001, 0.02);
    assert!(report["version"].is_string() && report["time"].is_string());
    let manual = include_str!("../../docs/formats.md");
    for key in gpu.as_object().unwrap().keys() {
        assert!(manual.contains(&format!("`{key}`")), "{key} is not in docs/formats.md");
    }

    let samples = home.text("scope --replay job.rec.zst --format csv", 0);
    let (header, rows) = samples.split_once('\n').unwrap();
    assert!(manual.replace(",\n", ",").contains(header), "{header}");
    assert_eq!(rows.lines().count(), trace(&played("pageable")).points().len());
}

#[test]
fn the_doctor_gives_a_recorded_verdict_as_a_note_that_fails_nothing() {
    let report = home_with("pageable").json("doctor --replay job.rec.zst --fail-on warning", 0);
    let finding = &report["findings"][0];
    assert_eq!([&finding["id"], &finding["severity"]], ["job-bound", "note"]);
    assert!(finding["next_step"].as_str().unwrap().contains("pin_memory"));
}

#[test]
fn a_live_trace_replays_to_the_same_figures() {
    let home = Home::new();
    let live = home.json("scope --demo=pageable-job --for 500ms --record job.rec.zst", 0);
    assert!(live["gpus"][0]["resolution_s"].is_number() && live["simulated"] == true, "{live}");
    assert_eq!(home.json("scope --replay job.rec.zst", 0)["gpus"], live["gpus"]);
}

#[test]
fn a_span_out_of_range_and_a_recording_without_a_trace_are_refused_with_the_cause() {
    let untraced = include_bytes!("../fixtures/h100-v1.rec.zst");
    let home = Home::new().with("old.rec.zst", untraced);
    home.refuses("scope --replay old.rec.zst", 2, "holds no trace");
    for span in ["10ms", "2m"] {
        let refused = home.run(&format!("scope --demo --for {span}"));
        assert_eq!(refused.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&refused.stderr).contains("from 500ms to 1m"));
    }
}
