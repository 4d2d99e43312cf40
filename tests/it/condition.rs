//! Broken GPUs that must not pass for healthy, and what the driver says of their condition.

use gpulinktop::doctor::Severity::{Fault, Note, Warning};
use gpulinktop::doctor::{Report, examine as examine_now};
use gpulinktop::export::{Format, Metrics};
use gpulinktop::sample::GpuStatus;
use serde_json::json;

use crate::diagnosis::{Look, PASSIVE, examine, expect, expect_calm, fault, unchecked};
use crate::exports::{parsed, series, stat};
use crate::simulation::{Simulation, based, quiet};

const NEW_DRIVER: &str = "[host]\ndriver = '580.95.05'\n";

/// The report on four busy A100s, of which GPU 2 has this fault.
fn with_fault_on_gpu2(kind: &str, details: &str) -> Report {
    let broken = fault(kind, &format!("gpus = [2]; {details}"));
    examine(&based("a100-nv4", &format!("{NEW_DRIVER}{broken}")), PASSIVE)
}

#[test]
fn a_gpu_whose_calls_all_fail_is_lost_whatever_the_code() {
    for code in [2, 15, 16, 999] {
        for after in ["0s", "1s"] {
            let lost = fault("lost-gpu", &format!("gpus = [1]; code = {code}; after = '{after}'"));
            let mut simulation = Simulation::new(&quiet("rtx3090-bridge", &lost));
            simulation.wait(2.0);
            assert_eq!(simulation.gpu(1).frame.status, GpuStatus::Lost, "{lost}");
            let report = simulation.session.findings.report(simulation.model());
            expect(&report, "gpu-lost", Fault, &[1], &[&format!("error {code}")]);
        }
    }
}

fn unlisted_gpu(owner: &str) -> String {
    fault("unlisted-gpu", &format!("owner = '{owner}'"))
}

#[test]
fn a_gpu_on_the_bus_but_not_in_the_driver_is_named_unless_it_is_someone_elses() {
    for (owner, state) in [("none", "No driver is bound"), ("nvidia", "NVML does not list it")] {
        let report = examine(&quiet("a100-nv4", &unlisted_gpu(owner)), PASSIVE);
        expect(&report, "gpu-not-in-driver", Fault, &[], &["The GPU at 00b3:00:00.0", state]);
    }
    expect_calm(&quiet("a100-nv4", &unlisted_gpu("vfio-pci")), PASSIVE);
    expect_calm(&quiet("a100-nv4", &unlisted_gpu("other-job")), PASSIVE);
    let contained = format!("[host]\ncontainer = true\n{}", unlisted_gpu("nvidia"));
    expect_calm(&quiet("a100-nv4", &contained), PASSIVE);
}

#[test]
fn a_request_for_recovery_is_a_fault_even_if_it_is_not_understood() {
    for (code, request) in [(1, "a reset"), (2, "a reboot"), (77, "has no name for")] {
        let report = with_fault_on_gpu2("recovery-action", &format!("code = {code}"));
        expect(&report, "recovery-needed", Fault, &[2], &[request]);
    }
}

#[test]
fn memory_that_is_failing() {
    let report = with_fault_on_gpu2("uncorrectable-ecc", "every = '1s'");
    expect(&report, "ecc-errors", Fault, &[2], &["gained 2 uncorrectable errors"]);
    let report = with_fault_on_gpu2("correctable-ecc", "every = '1s'");
    expect(&report, "ecc-errors", Note, &[2], &["no loss of data"]);
    expect(&with_fault_on_gpu2("remapping-pending", ""), "row-remapping", Fault, &[2], &["reset"]);
    expect(&with_fault_on_gpu2("remapping-failed", ""), "row-remapping", Fault, &[2], &["vendor"]);
}

#[test]
fn heat_and_the_power_brake_are_warnings_and_the_power_cap_is_none() {
    let capped = fault("power-cap", "");
    expect_calm(&based("a100-nv4", &capped), PASSIVE);
    expect_calm(&based("a100-nv4", &fault("power-cap", "gpus = [2]")), PASSIVE);
    for (kind, id) in [("hot", "slowed-by-heat"), ("power-brake", "slowed-by-power-brake")] {
        let machine = based("a100-nv4", &format!("{capped}{}", fault(kind, "gpus = [2]")));
        expect(&examine(&machine, PASSIVE), id, Warning, &[2], &["the clock is at"]);
    }
}

#[test]
fn a_clock_or_a_limit_unlike_its_siblings() {
    let report = with_fault_on_gpu2("power-limit", "watts = 250");
    expect(&report, "power-limit-differs", Warning, &[2], &["250 W", "400 W on GPUs 0-1, 3"]);
    let report = with_fault_on_gpu2("locked-clock", "megahertz = 705");
    expect(&report, "clock-differs", Warning, &[2], &["705 MHz", "1410 MHz"]);
    let report = examine(&based("a100-nv4", &fault("power-limit", "watts = 250")), PASSIVE);
    expect(&report, "power-limit-lowered", Note, &[0, 1, 2, 3], &["250 W", "default is 400 W"]);
    expect_calm(&based("a100-nv4", &fault("locked-clock", "megahertz = 705")), PASSIVE);
    assert!(unchecked(&expect_calm(&quiet("a100-nv4", ""), PASSIVE), "clocks match", "idle"));
}

#[test]
fn a_fabric_that_calls_itself_unhealthy() {
    let report = examine(&quiet("hgx-b200", &fault("fabric-unhealthy", "gpus = [2]")), PASSIVE);
    expect(&report, "fabric-unhealthy", Fault, &[2], &["The driver says"]);
}

#[test]
fn modes_that_change_what_a_gpu_can_do() {
    expect(&with_fault_on_gpu2("compute-mode", "code = 3"), "compute-mode", Note, &[2], &["one"]);
    let report = with_fault_on_gpu2("compute-mode", "code = 2");
    expect(&report, "compute-mode", Warning, &[2], &["No process"]);
    let confidential = quiet("h100-vm", "[host]\nconfidential = true\ncopy-in = '5GB/s'");
    expect(&examine(&confidential, Look::Active), "confidential-mode", Note, &[0], &["bounce"]);
}

#[test]
fn xids_are_graded_as_nvidias_catalogue_does() {
    let grades = [(13, Note), (63, Note), (92, Note), (48, Fault), (95, Fault), (140, Fault)];
    for (code, severity) in grades.into_iter().chain([(74, Warning), (999, Warning)]) {
        let report = with_fault_on_gpu2("xid", &format!("code = {code}; after = '1s'"));
        expect(&report, "xid", severity, &[2], &[&format!("Xid {code}")]);
    }
}

#[test]
fn what_cannot_be_read_is_not_listed_as_checked() {
    let report = examine(&quiet("a100-nv4", &fault("fields-refused", "")), PASSIVE);
    for check in ["no reset is needed", "ECC errors", "row remapping"] {
        assert!(!report.checked.contains(&check) && unchecked(&report, check, ""), "{check}");
    }
}

#[test]
fn the_condition_appears_in_json_csv_and_metrics() {
    let faults = [fault("power-cap", ""), fault("remapping-pending", "")].concat();
    let mut simulation = Simulation::new(&based("h100-vm", &faults));
    simulation.wait(12.0);
    let gpu = &parsed(&stat(Format::Json, simulation.model()))["gpus"][0];
    assert_eq!(gpu["clocks"]["slowed_by"], json!(["power-cap"]));
    assert_eq!(gpu["clocks"]["max_sm_mhz"], 1980);
    assert_eq!(gpu["power_limit_watts"], 700.0);
    assert_eq!(gpu["row_remapping"]["pending"], true);
    assert!(gpu["time_slowed"]["power_cap_s"].as_f64().unwrap() > 5.0);
    assert!(stat(Format::Csv, simulation.model()).contains(",1980,power-cap,700.0,"));

    let metrics = Metrics::default().text(simulation.model(), &examine_now(simulation.model()));
    let megahertz = gpu["clocks"]["sm_mhz"].as_f64().unwrap();
    assert_eq!(series(&metrics, "gpu_sm_clock_hertz{gpu=\"0\"}"), Some(megahertz * 1e6));
    assert_eq!(series(&metrics, "gpu_slowed{gpu=\"0\",cause=\"power-cap\"}"), Some(1.0));
    assert_eq!(series(&metrics, "gpu_slowed{gpu=\"0\",cause=\"heat\"}"), Some(0.0));
    assert_eq!(series(&metrics, "row_remapping_pending{gpu=\"0\"}"), Some(1.0));
}
