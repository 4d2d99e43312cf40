//! Files that a release wrote on a real H100. Every later version must read them whole.

use std::path::Path;

use gpulinktop::bench::baseline::Baseline;
use gpulinktop::commands::player::Player;
use gpulinktop::doctor;
use gpulinktop::sample::{Machine, Verdict};

use crate::rig::assert_near;

fn recording() -> Player {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/h100-v1.rec.zst");
    Player::open(&path, &|machine: &Machine| Ok(machine.ids()), false).expect("it opens")
}

#[test]
fn a_version_1_recording_gives_the_figures_of_its_run() {
    let (mut player, mut inbound) = (recording(), Vec::new());
    while player.step() {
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
    while player.step() {}
    let baseline = Baseline::parse(include_str!("../fixtures/h100-v1.baseline.json")).unwrap();
    let changes = baseline.compare(&player.model.results);
    assert_eq!(changes.len(), 5);
    for change in changes {
        assert_near(change.ratio, 1.0, 1e-9);
    }
}
