//! Tests for real GPUs. They are ignored by default, and fail if asked for without the hardware:
//!
//! ```sh
//! cargo test --test it hardware -- --ignored --test-threads=1
//! ```

use gpulinktop::bench::Job;
use gpulinktop::doctor::{self, Severity};
use gpulinktop::model::{FlowView, topology};
use gpulinktop::runtime::Signal;
use gpulinktop::sample::{Basis, Experiment, Focus, Route, Verdict, Wire};
use gpulinktop::session::{Options, Session};
use gpulinktop::source::LocalMachine;

use crate::simulation::assert_near;

fn open(least_gpus: usize) -> Session {
    let options = Options { eager: false, ..Options::default() };
    let session = Session::open(&LocalMachine::real(), &options, Signal::default())
        .expect("this test needs an NVIDIA GPU");
    assert!(session.model.gpus.len() >= least_gpus, "this test needs {least_gpus} GPUs");
    session
}

/// Starts the loads one after another, and returns their flows once all have run for a while.
fn flows(mut session: Session, specs: &[&str]) -> Vec<FlowView> {
    for spec in specs {
        session.begin(&[spec.parse().expect("valid")], false).expect("it starts");
    }
    session.next_frame();
    session.next_frame();
    let flows = session.model.flows.clone();
    assert!(flows.iter().all(|flow| flow.status.verified == Some(true)), "{flows:#?}");
    session.close().expect("it closes");
    flows
}

fn run(mut session: Session, job: Job) -> Session {
    session.next_frame();
    session.run(job, false).expect("it starts");
    session.wait_until(|session| session.progress().is_none());
    assert_eq!(session.take_job_failure(), None);
    session.resample();
    session
}

fn rate(flow: &FlowView) -> f64 {
    flow.rate.expect("it moves bytes").in_gb()
}

#[test]
#[ignore = "needs a GPU"]
fn one_gpu_the_counters_see_what_was_sent() {
    for flow in flows(open(1), &["host:0,both"]) {
        assert_eq!(flow.proof.basis, Basis::Counters, "{flow:#?}");
        assert_near(flow.proof.seen.unwrap().in_gb(), rate(&flow) * 1.1, 0.15);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn one_gpu_flows_on_one_copy_engine_take_turns() {
    let alone = rate(&flows(open(1), &["host:0"])[0]);
    for flow in flows(open(1), &["host:0", "host:0", "host:0"]) {
        assert_near(rate(&flow), alone / 3.0, 0.3);
    }
    let mixed = flows(open(1), &["0:host", "host:0,streams=2", "0:0", "alloc:0,allocator=pool"]);
    assert!(mixed[..3].iter().all(|flow| rate(flow) > 1.0), "{mixed:#?}");
}

#[test]
#[ignore = "needs two GPUs"]
fn two_gpus_every_pair_delivers_its_bytes_by_the_route_that_topo_names() {
    let session = run(open(2), Job::Experiments(vec![Experiment::Matrix], Focus::default()));
    assert!(!session.model.results.is_empty());
    for result in &session.model.results {
        assert_eq!(result.flow.verified, Some(true), "{result:#?}");
        assert_eq!(
            result.proof.route,
            topology::pair(&session.model.machine, result.from, result.to).route,
            "{result:#?}"
        );
        assert_ne!(result.judgement.verdict, Some(Verdict::Slow), "{result:#?}");
    }
}

#[test]
#[ignore = "needs two GPUs"]
fn two_gpus_a_load_lands_on_the_gpu_that_was_named() {
    assert_eq!(flows(open(2), &["host:1"])[0].proof.basis, Basis::Counters);
}

#[test]
#[ignore = "needs two GPUs"]
fn two_gpus_the_doctor_finds_a_healthy_machine_healthy() {
    let report = doctor::examine(&run(open(2), Job::Doctor).model);
    assert!(
        report.worst() <= Some(Severity::Note) && report.checked.contains(&"speed between GPUs"),
        "{report:#?}"
    );
}

#[test]
#[ignore = "needs two GPUs joined by NVLink"]
fn nvlink_carries_a_direct_copy_and_pcie_a_staged_one() {
    let session = run(open(2), Job::Experiments(vec![Experiment::Route], Focus::default()));
    let [direct, staged] = &session.model.results[..] else {
        panic!("this test needs peer access")
    };
    assert_eq!(
        (direct.proof.route, direct.proof.basis),
        (Route::Nvlink, Basis::Counters),
        "{direct:#?}"
    );
    assert_near(direct.proof.seen.unwrap().0, direct.rate.unwrap().0, 0.15);
    assert_eq!(staged.proof.wire, Some(Wire::Pcie), "{staged:#?}");
    assert!(direct.rate > staged.rate);
}
