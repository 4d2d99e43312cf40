//! The totals and verdicts of a span, on the virtual clock, and `summary` on recordings.

use std::time::Duration;

use gpulinktop::collect::SourceChoice;
use gpulinktop::export::{CommandOutcome, Format, Summary, write_summary};
use gpulinktop::model::summary::{Owner, Subject};
use gpulinktop::record::RecordTarget;
use gpulinktop::sample::Process;
use gpulinktop::session::{Options, Summariser};
use serde_json::{Value, json};

use crate::cli::Home;
use crate::diagnosis::fault;
use crate::exports::walk;
use crate::simulation::{Simulation, assert_near, based, quiet};

const PAGEABLE: &str =
    "step = [{ time = '40ms', in = '3.9GB/s' }, { time = '22ms', kernels = 'mixed', busy = 90 }]";
const COMPUTING: &str = "step = [{ time = '20ms', kernels = 'products' }]";
const QUIET: &str = "step = [{ time = '1s' }]";
/// The tests take the processes with this PID and above for the command's.
const COMMAND_PID: u32 = 500;

fn job(details: &str) -> String {
    format!("[[job]]\nmemory = '2GiB'\n{}\n", details.replace("; ", "\n"))
}

fn by_pid(process: &Process) -> Owner {
    if process.pid >= COMMAND_PID { Owner::Command } else { Owner::AnotherJob }
}

fn summarise_with(machine: &str, options: &Options, seconds: u64, subject: Subject) -> Summary {
    let mut simulation = Simulation::with(machine, &Options { eager: false, ..options.clone() });
    let session = &mut simulation.session;
    session.take_full_frame(|_| ());
    let time = Duration::from_secs(seconds);
    let command = matches!(subject, Subject::Command(_)).then(|| CommandOutcome {
        line: "python train.py".into(),
        time,
        exit_status: 0,
        signal: None,
        unwatched: Duration::ZERO,
    });
    let mut summariser = Summariser::begin(session, subject, command.is_some());
    summariser.follow_live(session, session.model.now() + time);
    let (span, findings) = (summariser.totals(session), summariser.findings(session));
    Summary { model: session.model.clone(), span, findings, command, was_interrupted: false }
}

fn summarise(machine: &str, seconds: u64) -> Summary {
    summarise_with(machine, &Options::default(), seconds, Subject::Machine)
}

fn summarise_command(machine: &str, seconds: u64, owner_of: fn(&Process) -> Owner) -> Summary {
    summarise_with(machine, &Options::default(), seconds, Subject::Command(Box::new(owner_of)))
}

fn written(summary: &Summary, format: Format) -> String {
    let mut out = Vec::new();
    write_summary(&mut out, format, summary).expect("it is written");
    String::from_utf8(out).expect("UTF-8")
}

fn document(summary: &Summary) -> Value {
    serde_json::from_str(&written(summary, Format::Json)).expect("JSON")
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// A field of each GPU that was reported.
fn of_each_gpu(document: &Value, key: &str) -> Value {
    document["gpus"].as_array().expect("a list").iter().map(|gpu| gpu[key].clone()).collect()
}

#[test]
fn every_source_counts_the_whole_payload_and_only_windows_are_an_estimate() {
    let copying = job("after = '1s'; until = '11s'; step = [{ time = '1s', in = '10GB/s' }]");
    for pcie_source in [SourceChoice::Gpm, SourceChoice::Counter, SourceChoice::Window] {
        let options = Options { pcie_source, ..Options::default() };
        let summary = summarise_with(&quiet("h100-vm", &copying), &options, 12, Subject::Machine);
        let pcie = &document(&summary)["gpus"][0]["pcie"];
        let is_estimate = pcie_source == SourceChoice::Window;
        assert_near(number(&pcie["rx_bytes"]), 107e9, if is_estimate { 0.1 } else { 0.02 });
        assert_near(number(&pcie["rx_peak_bytes_per_s"]), 10.7e9, 0.1);
        assert_eq!((&pcie["estimated"], &pcie["partial"]), (&json!(is_estimate), &json!(false)));
    }
}

#[test]
fn a_pageable_job_is_told_to_pin_its_memory() {
    let summary = summarise_command(
        &quiet("h100-vm", &job(&format!("pid = 500; after = '2s'; until = '19s'; {PAGEABLE}"))),
        20,
        by_pid,
    );
    insta::assert_snapshot!(crate::exports::without_version(&written(&summary, Format::Table)));
}

#[test]
fn a_quiet_start_and_end_are_shown_but_do_not_decide_the_verdict() {
    let phases = |quiet_until: u32| {
        let start = job(&format!("after = '1s'; until = '{quiet_until}s'; {QUIET}"));
        let work = format!("after = '{quiet_until}s'; until = '{}s'; {COMPUTING}", quiet_until + 3);
        let end =
            format!("after = '{}s'; until = '{}s'; {QUIET}", quiet_until + 3, quiet_until + 5);
        quiet("h100-vm", &[start, job(&work), job(&end)].concat())
    };
    let short = &document(&summarise(&phases(6), 12))["gpus"][0];
    assert_eq!(short["bound"], "compute");
    assert_near(number(&short["bound_shares"]["start-and-end"]), 7.0 / 12.0, 0.15);
    let shares = short["bound_shares"].as_object().unwrap().values().map(number);
    assert_near(shares.sum(), 1.0, 1e-6);
    assert_eq!(document(&summarise(&phases(40), 46))["gpus"][0]["bound"], "host");
}

#[test]
fn a_job_that_does_nothing_waits_for_the_host() {
    let machine = quiet("h100-vm", &job(&format!("after = '1s'; until = '6s'; {QUIET}")));
    assert_eq!(document(&summarise(&machine, 8))["gpus"][0]["bound"], "host");
}

#[test]
fn the_sentence_is_about_the_gpu_that_waits() {
    let jobs =
        job(&format!("gpus = [0, 1, 3]; {COMPUTING}")) + &job(&format!("gpus = [2]; {PAGEABLE}"));
    let document = document(&summarise(&quiet("hgx-h100", &jobs), 6));
    assert_eq!(
        of_each_gpu(&document, "bound"),
        json!(["compute", "compute", "slow-copies", "compute"])
    );
    assert_eq!(document["unused_gpus"], json!([4, 5, 6, 7]));
    let sentence = document["sentence"].as_str().unwrap();
    assert!(sentence.contains("on GPU 2, the job waited for slow copies"), "{sentence}");
}

/// GPU 0 has two ranks, GPU 1 a rank and another job, and GPU 2 only another job.
fn crowded_machine() -> String {
    let ranks = job(&format!("pid = 500; count = 2; gpus = [0]; after = '1s'; {COMPUTING}"));
    let rank = job(&format!("pid = 600; gpus = [1, 3]; after = '1s'; {COMPUTING}"));
    let other = job(&format!("pid = 100; user = 'ada'; gpus = [1, 2]; {COMPUTING}"));
    quiet("hgx-h100", &[ranks, rank, other].concat())
}

#[test]
fn a_command_is_told_from_other_jobs() {
    let known = document(&summarise_command(&crowded_machine(), 4, by_pid));
    assert_eq!(of_each_gpu(&known, "index"), json!([0, 1, 3]));
    assert_eq!(of_each_gpu(&known, "shared"), json!([false, true, false]));
    assert_eq!(known["others_gpus"], json!([2]));
}

#[test]
fn foreign_pids_are_another_job_only_if_they_were_there_first() {
    let foreign = document(&summarise_command(&crowded_machine(), 4, |_| Owner::Unknown));
    assert_eq!(of_each_gpu(&foreign, "shared"), json!([null, true, false]));
    assert_eq!(foreign["others_gpus"], json!([2]));
}

#[test]
fn without_a_command_a_gpu_is_shared_by_different_users() {
    let document = document(&summarise(&crowded_machine(), 4));
    assert_eq!(of_each_gpu(&document, "shared"), json!([null, true, false, false]));
}

#[test]
fn a_command_that_uses_no_gpu_is_told_so_in_four_lines() {
    let table = written(&summarise_command(&quiet("hgx-h100", ""), 1, by_pid), Format::Table);
    assert_eq!(table.lines().nth(3), Some("The command was not seen to use a GPU."), "{table}");
}

#[test]
fn a_stall_loses_no_bytes_and_a_lost_gpu_gives_a_partial_total() {
    let step = "step = [{ time = '1s', in = '10GB/s' }]";
    let copying = job(&format!("gpus = [0]; {step}")) + &job(&format!("gpus = [1]; {step}"));
    let faults = fault("stuck-calls", "gpus = [0]; after = '3s'; until = '7s'; delay = '4s'")
        + &fault("lost-gpu", "gpus = [1]; after = '6s'");
    let document = document(&summarise(&quiet("h100-nvl", &(copying + &faults)), 12));
    let (stalled, lost) = (&document["gpus"][0], &document["gpus"][1]);
    assert_near(number(&stalled["pcie"]["rx_bytes"]), 12.0 * 10.7e9, 0.04);
    assert_near(number(&lost["pcie"]["rx_bytes"]), 6.0 * 10.7e9, 0.12);
    assert_eq!(
        (&stalled["pcie"]["partial"], &lost["pcie"]["partial"]),
        (&json!(false), &json!(true))
    );
    assert_eq!((&lost["status"], &lost["energy_partial"]), (&json!("lost"), &json!(true)));
    assert_eq!(document["findings"][0]["id"], "gpu-lost");
    assert!(document["sentence"].as_str().unwrap().ends_with("the fault first (gpu-lost)."));
}

#[test]
fn nvlinks_that_drop_out_and_come_back_add_no_bytes() {
    let nvlink_bytes = |faults: &str| {
        let summary = summarise(&based("h100-nvl", faults), 12);
        number(&document(&summary)["gpus"][0]["nvlink"]["tx_bytes"])
    };
    let flapping = fault("links-down", "gpus = [0]; links = [0, 1]; after = '4s'; until = '8s'");
    let (steady, flapped) = (nvlink_bytes(""), nvlink_bytes(&flapping));
    assert!(flapped > steady * 0.8 && flapped < steady * 1.01, "{flapped} against {steady}");
}

#[test]
fn energy_and_throttling_are_read_at_both_ends() {
    let capped = job(COMPUTING) + &fault("power-cap", "after = '1s'; until = '4s'");
    let summary = summarise(&quiet("h100-vm", &capped), 5);
    let gpu = &document(&summary)["gpus"][0];
    assert_near(number(&gpu["throttled_s"]), 3.0, 0.02);
    assert_eq!(
        (&gpu["time_slowed"]["partial"], &gpu["energy_estimated"]),
        (&json!(false), &json!(false))
    );
    let watts = f64::from(summary.model.gpus[0].frame.power_milliwatts.unwrap()) / 1000.0;
    assert_near(number(&gpu["energy_joules"]), watts * 5.0, 0.1);
}

#[test]
fn plain_watching_never_reads_the_energy() {
    let mut simulation = Simulation::new(&based("h100-vm", ""));
    let readings = simulation.each_frame(21.0, |simulation| simulation.gpu(0).frame.health.energy);
    assert!(readings.iter().all(Option::is_none));
}

#[test]
fn a_finding_about_a_job_outlives_the_job() {
    let leaking = job(&format!("until = '100s'; growth = '200MB/s'; {COMPUTING}"));
    let document = document(&summarise(&quiet("h100-vm", &leaking), 104));
    let finding = &document["findings"][0];
    assert_eq!((&finding["id"], &finding["ongoing"]), (&json!("memory-growth"), &json!(false)));
}

#[test]
fn tables_fit_80_columns_and_every_json_field_is_documented() {
    let manual = include_str!("../../docs/formats.md");
    for base in ["h100-vm", "job-shapes", "pcie-16", "gh200", "mig", "lost-gpu"] {
        let summary = summarise(&based(base, ""), 3);
        let table = written(&summary, Format::Table);
        assert!(table.starts_with("SIMULATED") && table.ends_with(".\n"), "{table}");
        assert!(table.lines().all(|line| line.chars().count() <= 80), "{table}");
        walk(&document(&summary), "", &mut |path, _| {
            let key = path.rsplit('.').next().unwrap();
            let is_named = ["`", "[]"].iter().any(|end| manual.contains(&format!("{key}{end}")));
            assert!(is_named || key.parse::<u32>().is_ok(), "{path} is not in docs/formats.md");
        });
    }
}

#[test]
fn a_recorded_summary_replays_to_the_same_totals_and_its_parts_add_up() {
    let home = Home::new();
    let record = Some(RecordTarget::at(home.path().join("r.zst")));
    let options = Options { record, ..Options::default() };
    let machine = quiet("h100-vm", &job(PAGEABLE));
    let live = &document(&summarise_with(&machine, &options, 10, Subject::Machine))["gpus"][0];
    let replayed =
        |span: &str| home.json(&format!("summary --replay r.zst {span}"), 0)["gpus"][0].take();
    let (whole, early, late) = (replayed(""), replayed("--to 4s"), replayed("--from 4s"));
    for key in ["bound", "energy_estimated", "peak_memory_bytes"] {
        assert_eq!(whole[key], live[key], "{key}");
    }
    let bytes = |gpu: &Value| number(&gpu["pcie"]["rx_bytes"]);
    assert_near(bytes(&whole), bytes(live), 0.001);
    assert_near(bytes(&early) + bytes(&late), bytes(&whole), 0.001);
    assert_eq!(late["energy_estimated"], true);
    assert_near(number(&late["energy_joules"]), number(&whole["energy_joules"]) * 0.6, 0.05);
    assert_near(bytes(&replayed("--from 4s --for 3s")), bytes(&late) / 2.0, 0.05);
}

#[test]
fn a_released_recording_gives_what_it_allows() {
    let home = Home::new().with("r.zst", include_bytes!("../fixtures/h100-v1.rec.zst"));
    let document = home.json("summary --replay r.zst", 0);
    let gpu = &document["gpus"][0];
    assert_eq!(
        (&gpu["energy_estimated"], &gpu["unavailable"]["throttled_s"]),
        (&json!(true), &json!("unsupported"))
    );
    assert_eq!(
        (&gpu["bound_shares"]["slow-copies"], &document["exit_status"]),
        (&json!(0.0), &Value::Null)
    );
    assert_near(number(&gpu["pcie"]["rx_bytes"]), 415e9, 0.01);
    let from_its_start =
        format!("summary --replay r.zst --from {}", document["started"].as_str().unwrap());
    assert_eq!(home.json(&from_its_start, 0), document);
    home.refuses("summary --replay r.zst --from 1h", 2, "no interval of the recording");
    home.refuses("summary --replay r.zst --from 5s --to 2s", 2, "must end after");
    home.refuses("summary --replay r.zst --from noon", 2, "as in 90s");
    home.refuses("summary --demo --from 5s", 2, "part of a recording");
}

#[test]
fn reports_name_their_host_unless_it_is_redacted() {
    let home = Home::new();
    for line in ["summary --for 100ms", "topo", "doctor --for 300ms"] {
        let document = home.json(&format!("--demo=h100-vm {line}"), 0);
        assert_eq!(document["version"], env!("CARGO_PKG_VERSION"));
        assert!(
            document["host"]["name"] == "h100-vm" && document["time"].is_string(),
            "{document}"
        );
    }
    assert_eq!(home.json("--demo=h100-vm --redact topo", 0)["host"]["name"], "redacted");
}
