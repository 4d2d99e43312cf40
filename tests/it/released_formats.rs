//! Files in the released formats. Every later version must read them whole. The recording and the
//! baseline were written on a real H100.

use std::path::Path;

use gpulinktop::bench::baseline::Baseline;
use gpulinktop::commands::config::Config;
use gpulinktop::doctor;
use gpulinktop::sample::Verdict;
use gpulinktop::session::{Options, Session};

use crate::cli::Home;
use crate::player::{replay, step};
use crate::simulation::{Simulation, assert_near};

fn recording() -> Session {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/h100-v1.rec.zst");
    replay(&path, &Options::default()).expect("it opens")
}

#[test]
fn a_version_1_recording_gives_the_figures_of_its_run() {
    let (mut player, mut inbound) = (recording(), Vec::new());
    while step(&mut player) {
        let model = &player.model;
        inbound.extend(model.interval.map(|_| model.gpus[0].traffic.host.unwrap().rx.in_gb()));
    }
    assert_eq!((player.notices(), inbound.len()), (Vec::new(), 71));
    assert_near(inbound[16], 21.18, 0.001);
    assert_near(inbound[40], 58.83, 0.001);
    let model = &player.model;
    assert_eq!(model.gpus[0].info.full_name(), "NVIDIA H100 80GB HBM3");
    assert_eq!(
        model
            .results
            .iter()
            .filter(|result| result.judgement.verdict == Some(Verdict::Normal))
            .count(),
        5
    );
    assert_eq!(doctor::examine(model).findings, []);
}

#[test]
fn a_schema_1_baseline_matches_the_results_that_it_was_saved_from() {
    let mut player = recording();
    while step(&mut player) {}
    let baseline = Baseline::parse(include_str!("../fixtures/h100-v1.baseline.json")).unwrap();
    let changes = baseline.compare(&player.model.results).changes;
    assert_eq!(changes.len(), 5);
    for change in changes {
        assert_near(change.ratio, 1.0, 1e-9);
    }
}

#[test]
fn a_config_file_with_every_key_still_names_its_load() {
    let config = Config::parse(include_str!("../fixtures/config-v1.toml")).unwrap();
    assert_eq!(config.resolve("feed").unwrap().to_string(), "host:all,rate=10GB/s");
}

#[test]
fn a_machine_file_still_gives_its_wiring_job_and_fault() {
    let mut simulation = Simulation::new(include_str!("../fixtures/machine-v1.toml"));
    simulation.wait(5.0);
    let gpu = simulation.gpu(1);
    assert_eq!(gpu.info.links_to(&simulation.gpu(0).info).len(), 4);
    assert_eq!(gpu.frame.listed_processes()[0].command(), Some("python serve.py"));
    assert!(gpu.frame.links[2].errors.unwrap().crc > 0);
}

/// In this home, the folder `run` is the fixture.
fn home_with_cluster(fixture: &str) -> Home {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(fixture);
    let home = Home::new();
    std::os::unix::fs::symlink(folder, home.path().join("run")).expect("a link");
    home
}

/// Two agents on one real H200 recorded this, beside a job that copies from pageable memory.
#[test]
fn a_version_1_cluster_recording_gives_the_figures_of_each_host() {
    let home = home_with_cluster("h200-cluster-v1");
    let summary = home.json("--replay run summary", 0);
    let hosts = summary["hosts"].as_array().unwrap();
    assert_eq!(hosts.len(), 2);
    let table = home.text("--replay run stat", 0);
    for host in ["redacted-1", "redacted-2"] {
        assert!(table.contains(&format!("07:20:30 {host}    1  40%    3.4    0.2")), "{table}");
    }
    assert!(home.text("--replay run doctor", 0).contains("on 2 hosts"));
}

/// One of three simulated hosts was killed while this was recorded, and another was never reached.
#[test]
fn a_version_1_cluster_recording_keeps_why_each_host_failed() {
    let home = home_with_cluster("lost-hosts-v1");
    let report = home.json("--replay run doctor", 1);
    let kinds = [0, 1, 2].map(|host| report["hosts"][host]["error_kind"].as_str());
    assert_eq!(kinds, [None, Some("lost"), Some("unreachable")]);
    assert_eq!(
        report["hosts"][2]["error"],
        "ssh: connect to host down port 22: Connection refused"
    );
}
