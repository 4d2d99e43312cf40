//! The doctor remembers faults that came and went, and a load that never starts is a failure.

use gpulinktop::doctor::Severity::Fault;
use gpulinktop::doctor::examine as examine_now;
use serde_json::Value;

use crate::cli::Home;
use crate::diagnosis::{Look, examine, expect, fault};
use crate::simulation::{Simulation, based, quiet};

#[test]
fn each_kind_of_fault_is_reported_with_its_times_after_it_has_ended() {
    for (kind, details, id) in [
        ("links-down", "", "nvlink-down"),
        ("slow-link", "link = 'gen2 x16'", "pcie-link-slow"),
        ("recovery-action", "", "recovery-needed"),
        ("fabric-unhealthy", "", "fabric-unhealthy"),
    ] {
        let passing = fault(kind, &format!("gpus = [1]; after = '1s'; until = '4s'; {details}"));
        let report = examine(&based("hgx-h100", &passing), Look::Watch(7.0));
        let finding = expect(&report, id, Fault, &[1], &[]);
        let (first, last) = (finding.seen.first.seconds(), finding.seen.last.seconds());
        assert!(!finding.ongoing, "{finding:#?}");
        assert!((1.0..=2.5).contains(&first) && (3.0..=4.5).contains(&last), "{finding:#?}");
        assert_eq!(report.worst(), Some(Fault));
    }
}

#[test]
fn the_findings_of_now_leave_out_a_fault_that_has_ended() {
    let flap = fault("links-down", "gpus = [1]; after = '1s'; until = '4s'");
    let mut simulation = Simulation::new(&quiet("hgx-h100", &flap));
    let worst_now =
        simulation.each_frame(8.0, |simulation| examine_now(simulation.model()).worst());
    assert!(worst_now.contains(&Some(Fault)));
    assert_eq!(worst_now.last(), Some(&None));
    assert_eq!(simulation.session.findings.report(simulation.model()).worst(), Some(Fault));
}

#[test]
fn a_fault_in_the_middle_of_a_recording_decides_the_exit_status() {
    let passing = fault("slow-link", "gpus = [1]; link = 'gen2 x16'; until = '2s'");
    let home = Home::new().with("m.toml", based("h100-nvl", &passing));
    home.text("--demo=m.toml stat --interval 100ms --count 35 --record night.zst", 0);
    let report = home.json("doctor --replay night.zst", 1);
    let finding: &Value = &report["findings"][0];
    assert_eq!(finding["id"], "pcie-link-slow");
    assert_eq!(finding["ongoing"], false);
    assert!(finding["first_seen"].as_str().unwrap() < finding["last_seen"].as_str().unwrap());
    assert!(home.text("doctor --replay night.zst", 1).contains("(ended)"));
}

#[test]
fn a_load_that_never_starts_is_a_failure() {
    let line = "--demo=peer-hang stat --interval 100ms --count 2 --load gpu1:gpu2";
    let output = Home::new().run(line);
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("gpu1:gpu2"), "{output:?}");
}
