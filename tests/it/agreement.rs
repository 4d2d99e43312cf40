//! `stat`, `bench`, `doctor` and the dashboard give one answer about every built-in machine.

use gpulinktop::bench::Job;
use gpulinktop::dashboard::Settings;
use gpulinktop::doctor::FindingId;
use gpulinktop::sample::{FailureKind, GpuId, Verdict};
use gpulinktop::session::Options;
use gpulinktop::sim::builtin_machines;

use crate::diagnosis::{Look, PASSIVE, examine, examine_some, fault, unchecked};
use crate::screens::desk::{Desk, Setup};
use crate::simulation::{Simulation, quiet, simulate};

/// Nothing can be copied on these, so there is no verdict to agree on.
const CANNOT_COPY: [&str; 2] = ["driver-mismatch", "fabric-stuck"];
const DESKTOP: &str = "[[job]]\nkind = 'graphics'\nmemory = '200MiB'\nstays = true\n";
const JOB: &str = "[[job]]\nmemory = '2GiB'\nutilization = 90\nstays = true\n";

fn machines_that_copy() -> impl Iterator<Item = &'static str> {
    builtin_machines()
        .into_iter()
        .map(|machine| machine.name)
        .filter(|name| !CANNOT_COPY.contains(name))
}

fn verdict_of_stat(machine: &str, spec: &str) -> Option<Verdict> {
    let mut simulation = Simulation::new(machine);
    let load = simulation.load(spec);
    simulation.flows(load)[0].judgement.verdict
}

fn verdict_of_bench(machine: &str, spec: &str) -> Option<Verdict> {
    let mut simulation = Simulation::new(machine);
    simulation
        .run(Job::Loads(vec![spec.parse().expect("a valid spec")]), false)
        .expect("it starts");
    simulation.model().results[0].judgement.verdict
}

fn desk_with_load(machine: &str, spec: &str) -> Desk {
    let loads = vec![spec.parse().expect("a valid spec")];
    let settings = Settings { loads, ..Settings::default() };
    Desk::with(machine, Setup { settings, ..Setup::default() })
}

/// Whether the copy is slow, on which the three views that judge one must agree.
#[track_caller]
fn is_slow_in_every_view(machine: &str, spec: &str) -> bool {
    let verdict = verdict_of_stat(machine, spec);
    assert_eq!(verdict_of_bench(machine, spec), verdict, "{spec} on {machine}");
    let mut desk = desk_with_load(machine, spec);
    assert_eq!(desk.model().flows[0].judgement.verdict, verdict, "{spec} on {machine}");
    if let Some(verdict) = verdict {
        desk.shows(&verdict.to_string());
    }
    verdict == Some(Verdict::Slow)
}

fn gpus_with_links_down(machine: &str) -> Vec<GpuId> {
    let findings = examine(machine, PASSIVE).findings.into_iter();
    findings
        .filter(|found| found.id == FindingId::NvlinkDown)
        .flat_map(|found| found.gpus)
        .collect()
}

#[test]
fn a_peer_copy_is_slow_exactly_where_the_doctor_finds_links_down() {
    let mut slow_copies = 0;
    for name in machines_that_copy().filter(|name| !["lost-gpu", "no-peer-job"].contains(name)) {
        let as_built = quiet(name, "");
        let simulation = Simulation::new(&as_built);
        if simulation.model().gpus.len() < 2
            || simulation.gpu(0).info.links_to(&simulation.gpu(1).info).is_empty()
        {
            continue;
        }
        let link = simulation.gpu(0).info.links_to(&simulation.gpu(1).info)[0].link;
        let dropped = fault("links-down", &format!("gpus = [0]; links = [{link}]"));
        for machine in [as_built, quiet(name, &dropped)] {
            let is_blamed = gpus_with_links_down(&machine).iter().any(|gpu| gpu.0 < 2);
            assert_eq!(is_slow_in_every_view(&machine, "gpu0:gpu1"), is_blamed, "{machine}");
            slow_copies += usize::from(is_blamed);
        }
    }
    assert!(slow_copies >= 5);
}

#[test]
fn an_experiment_does_not_step_around_dead_links() {
    let half = fault("links-down", "gpus = [1]; links = [0, 1, 2, 3, 4, 5, 6, 7, 8]");
    let mut simulation =
        Simulation::new(&quiet("hgx-h100", &format!("[nvlink]\nfar-ends = 'unnamed'\n{half}")));
    let (results, sentence) = simulation.experiment(gpulinktop::sample::Experiment::Route);
    assert_eq!(results[0].judgement.verdict, Some(Verdict::Slow));
    assert!(sentence.contains("down on gpu1"), "{sentence}");
}

#[test]
fn a_desktop_does_not_excuse_a_slow_link_in_any_view() {
    let slow = fault("slow-link", "gpus = [0]; link = 'gen2 x4'");
    for name in ["h100-vm", "rtx3090-bridge"] {
        assert!(is_slow_in_every_view(&quiet(name, &format!("{DESKTOP}{slow}")), "host:gpu0"));
    }
}

fn only_gpu0() -> Options {
    Options { gpus: "0".parse().expect("a valid selection"), ..Options::default() }
}

fn open_gpu0(machine: &str) -> Simulation {
    Simulation::open(simulate(machine), &only_gpu0()).expect("the machine starts")
}

#[test]
fn a_job_is_present_for_every_view_or_for_none() {
    for name in machines_that_copy() {
        for (occupant, is_job) in [(DESKTOP, false), (JOB, true)] {
            let machine = quiet(name, occupant);
            let spec = "host:gpu0";
            let by_stat = open_gpu0(&machine).try_load(spec, false).err();
            let by_bench =
                open_gpu0(&machine).run(Job::Loads(vec![spec.parse().unwrap()]), false).err();
            let is_refused = by_stat.is_some_and(|failure| failure.kind == FailureKind::Busy);
            assert!(is_refused || !is_job, "{machine}");
            assert_eq!(
                by_bench.map(|failure| failure.kind),
                is_refused.then_some(FailureKind::Busy)
            );

            let report = examine_some(&machine, "0", Look::Active);
            assert_eq!(unchecked(&report, "copies arrive intact", "busy"), is_refused, "{machine}");
            let asks = desk_with_load(&machine, spec).screen().contains("The GPU is busy");
            assert_eq!(asks, is_refused, "{machine}");
        }
    }
}
