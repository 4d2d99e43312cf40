//! Accepting a node: expectations, idle links, ignored findings and the one-line report.

use std::sync::Arc;

use gpulinktop::commands::config::Config;
use gpulinktop::doctor::Severity::{Fault, Note, Warning};
use gpulinktop::doctor::{self, Expectations, FindingId, Report};
use gpulinktop::model::Model;
use gpulinktop::sample::{GpuId, GpuInfo, Machine, Missing, PcieLink, Record};
use gpulinktop::session::Options;

use crate::cli::Home;
use crate::diagnosis::{Look, PASSIVE, alarms, examine, expect, expect_calm, fault, unchecked};
use crate::side_by_side::side_by_side;
use crate::simulation::{Simulation, based, quiet};
use crate::synthetic::Synthetic;

const HGX: &str = "gpus=8,pcie=5x16,nvlinks=18";
const SEVEN_GPUS: &str = "[gpu]\ncount = 7";

fn judge(model: &Model, expected: &str) -> Report {
    let mut report = Report::default();
    report.hold_to(expected.parse().expect("it is valid"), Some(model));
    report
}

fn hold_some(machine: &str, gpus: &str, expected: &str) -> Report {
    let gpus = gpus.parse().expect("it is valid");
    let options = Options { gpus, thorough: true, eager: false, ..Options::default() };
    let mut simulation = Simulation::with(machine, &options);
    simulation.wait(2.0);
    judge(simulation.model(), expected)
}

fn hold(machine: &str, expected: &str) -> Report {
    hold_some(machine, "all", expected)
}

fn at_gen4(gpus: &str) -> String {
    quiet("hgx-h100", &fault("slow-link", &format!("gpus = {gpus}; link = 'gen4 x16'")))
}

#[test]
fn expectations_are_read_as_people_type_them() {
    let plain: Expectations = HGX.parse().unwrap();
    for text in [
        " GPUs = 8, PCIe = Gen5 x16, NVLinks = 18,",
        "nvlink=18,pcie=5.0X16,gpu=8",
        "gpus=8,pcie=gen 5×16,nvlinks=18",
    ] {
        assert_eq!(text.parse(), Ok(plain), "{text}");
    }
    for config in
        [format!("expect = '{HGX}'"), "[Expect]\ngpus = 8\npcie = '5x16'\nnvlinks = 18".into()]
    {
        assert_eq!(Config::parse(&config).unwrap().expectations, plain, "{config}");
    }
    let mistakes = [
        ("", "KEY=VALUE"),
        ("8", "KEY=VALUE"),
        ("gpus=8 pcie=5x16", "commas"),
        ("gpus=-1", "whole number"),
        ("gpus=8,gpus=4", "twice"),
        ("pcie=16x5", "as in 5x16"),
        ("pcie=16", "as in 5x16"),
        ("pcie=5x", "as in 5x16"),
        ("pcie=", "as in 5x16"),
        ("nics=all", "whole number"),
        ("cpus=2", "the keys are"),
    ];
    for (text, cause) in mistakes {
        let error = text.parse::<Expectations>().unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
    let error = Config::parse("\nignore = ['xid', 'exid']").err().unwrap().to_string();
    assert!(error.contains("line 2: ignore: no finding has the id `exid`"), "{error}");
}

#[test]
fn healthy_machines_meet_what_they_have_busy_or_idle() {
    let machines = [
        ("hgx-h100", HGX),
        ("hgx-b200", HGX),
        ("dgx1-v100", "gpus=8,pcie=3x16,nvlinks=6"),
        ("h100-nvl", "gpus=2,pcie=5x16,nvlinks=12"),
        ("h100-vm", "gpus=1,pcie=gen5,nvlinks=0"),
        ("rtx3090-bridge", "gpus=2,pcie=4x8,nvlinks=4"),
        ("rtx4090-x8", "gpus=4,pcie=x8"),
    ];
    for (base, expected) in machines {
        for machine in [based(base, ""), quiet(base, "")] {
            let report = hold(&machine, expected);
            assert!(report.findings.is_empty() && report.checked.len() > 1, "{base}: {report:#?}");
        }
    }
}

#[test]
fn each_shortfall_is_a_fault() {
    let seven = hold(&quiet("hgx-h100", SEVEN_GPUS), HGX);
    expect(&seven, "expected-gpus", Fault, &[], &["7 working GPUs instead of the 8", "0000:"]);
    expect(
        &hold(&at_gen4("[5]"), HGX),
        "expected-pcie",
        Fault,
        &[5],
        &["Gen4 x16", "can train to Gen5"],
    );
    let slow_slots = hold(&quiet("hgx-h100", "[pcie]\nslot = 'gen4 x16'"), HGX);
    expect(
        &slow_slots,
        "expected-pcie",
        Fault,
        &[0, 1, 2, 3, 4, 5, 6, 7],
        &["no more than Gen4 x16"],
    );
    let narrow =
        hold(&quiet("h100-nvl", &fault("slow-link", "gpus = [1]; link = 'gen5 x8'")), "pcie=4x16");
    expect(&narrow, "expected-pcie", Fault, &[1], &["Gen5 x8"]);
    let down = hold(&quiet("hgx-h100", &fault("links-down", "gpus = [2]; links = [3]")), HGX);
    expect(&down, "expected-nvlinks", Fault, &[2], &["17 of the 18"]);
    expect(&hold(&quiet("h100-vm", ""), "nvlinks=18"), "expected-nvlinks", Fault, &[0], &["0 of"]);
}

#[test]
fn gpus_that_are_not_watched_are_still_counted() {
    assert_eq!(hold_some(&quiet("hgx-h100", ""), "0-1", HGX).worst(), None);
    let report = hold_some(&quiet("hgx-h100", SEVEN_GPUS), "0-1", HGX);
    expect(&report, "expected-gpus", Fault, &[], &["5 that --gpus leaves out"]);
}

#[test]
fn what_cannot_be_read_does_not_pass() {
    for silence in [fault("lost-gpu", "gpus = [1]; after = '1s'"), fault("lost-gpu", "gpus = [1]")]
    {
        for (expected, id) in [
            ("gpus=2", "expected-gpus"),
            ("pcie=5x16", "expected-pcie"),
            ("nvlinks=12", "expected-nvlinks"),
        ] {
            let report = hold(&quiet("h100-nvl", &silence), expected);
            let blames_it = |finding: &&doctor::Finding| finding.gpus.contains(&GpuId(1));
            let finding = report.findings.iter().find(blames_it).expect(expected);
            assert_eq!((finding.id.to_string().as_str(), finding.severity), (id, Fault));
        }
    }
    expect(
        &hold(&quiet("gh200", ""), "pcie=5x16"),
        "expected-pcie",
        Fault,
        &[0],
        &["cannot be confirmed"],
    );
    let mut denied = Synthetic::new(2, 0);
    denied.second(|frame| frame.gpus[0].pcie_link = Err(Missing::Denied));
    expect(&judge(&denied.model, "pcie=5x16"), "expected-pcie", Fault, &[0], &["denied"]);
}

#[test]
fn a_card_that_saves_power_is_judged_by_what_it_can_train_to_and_by_its_siblings() {
    let asleep = quiet("rtx3090-bridge", "");
    assert!(unchecked(&hold(&asleep, "pcie=4x8"), "the expected PCIe link", "saving power"));
    expect(&hold(&asleep, "pcie=4x16"), "expected-pcie", Fault, &[0, 1], &["no more than Gen4 x8"]);
    let narrow = |gpus| {
        quiet("rtx3090-bridge", &fault("slow-link", &format!("gpus = {gpus}; link = 'gen4 x2'")))
    };
    expect(&hold(&narrow("[1]"), "pcie=4x8"), "expected-pcie", Fault, &[1], &["Gen4 x2"]);
    // Cards that all shed lanes while they sleep look like this.
    assert_eq!(hold(&narrow("[0, 1]"), "pcie=4x8").worst(), None);
}

#[test]
fn an_idle_link_that_trained_down_is_a_fault_if_a_sibling_did_not() {
    expect(
        &examine(&at_gen4("[5]"), PASSIVE),
        "pcie-link-slow",
        Fault,
        &[5],
        &["50%", "GPUs 0-4, 6-7", "-s 0000:"],
    );
    let all = [0, 1, 2, 3, 4, 5, 6, 7];
    expect(
        &examine(&at_gen4(&format!("{all:?}")), PASSIVE),
        "pcie-link-slow",
        Warning,
        &all,
        &["--active"],
    );
    let healthy = expect_calm(&quiet("hgx-h100", "[pcie]\nslot = 'gen4 x16'"), PASSIVE);
    assert!(healthy.checked.contains(&"PCIe link at rest"));
}

/// Two idle GPUs of one kind at full performance, whose description `change` may alter.
fn idle_pair(name: &str, change: impl Fn(&mut GpuInfo), links: &[u32]) -> Report {
    let mut source = Synthetic::new(2, 18);
    let mut machine = Machine::clone(&source.model.machine);
    for gpu in machine.gpus.iter_mut().map(Arc::make_mut) {
        gpu.name = Some(name.into());
        change(gpu);
    }
    source.model.apply(&Record::Machine(Arc::new(machine)));
    let traffic = Err(Missing::Unsupported);
    for generation in links.iter().copied() {
        source.second(|frame| {
            for gpu in &mut frame.gpus {
                (gpu.host_traffic, gpu.utilization_percent) = (traffic, Ok(0));
                gpu.full_performance = Ok(true);
            }
            frame.gpus[1].pcie_link = Ok(PcieLink { generation, width: 16 });
        });
    }
    doctor::examine(&source.model)
}

#[test]
fn a_workstation_card_that_cycles_through_slow_generations_at_rest_raises_no_alarm() {
    let card = "NVIDIA RTX PRO 6000 Blackwell Workstation Edition";
    for links in [[5, 2, 1, 1], [1, 5, 2, 2], [2, 1, 5, 4]] {
        let report = idle_pair(card, |_| (), &links);
        assert!(alarms(&report).is_empty(), "{links:?}: {report:#?}");
    }
    expect(&idle_pair(card, |_| (), &[4, 4]), "pcie-link-slow", Fault, &[1], &[]);
}

#[test]
fn a_link_that_cannot_train_as_high_as_its_siblings_is_a_fault_only_on_a_baseboard() {
    for (name, severity) in [("NVIDIA H100 80GB HBM3", Fault), ("NVIDIA H100 PCIe", Note)] {
        let limit = |gpu: &mut GpuInfo| {
            gpu.best_link = Ok(PcieLink { generation: 5 - gpu.id.0, width: 16 });
        };
        expect(
            &idle_pair(name, limit, &[4, 4]),
            "pcie-link-differs",
            severity,
            &[1],
            &["Gen4 x16"],
        );
    }
}

#[test]
fn nothing_that_a_job_does_raises_an_alarm_once_jobs_are_ignored() {
    let application_xids: String = [13, 31, 43, 45]
        .map(|code| fault("xid", &format!("gpus = [0]; code = {code}; after = '1s'")))
        .concat();
    let machines = [
        (based("memory-leak", ""), FindingId::MemoryGrowth),
        (based("orphan-memory", ""), FindingId::OrphanedMemory),
        (based("no-peer-job", ""), FindingId::NvlinkUnused),
        (based("hung-job", ""), FindingId::JobLooksHung),
        (based("h100-vm", &application_xids), FindingId::Xid),
    ];
    side_by_side(machines, |(machine, provoked)| {
        let seconds = if provoked == FindingId::JobLooksHung { 150.0 } else { 30.0 };
        let mut report = examine(&machine, Look::Watch(seconds));
        assert!(report.findings.iter().any(|finding| finding.id == provoked), "{report:#?}");
        assert!(report.worst() < Some(Fault), "{report:#?}");
        report.ignore(&"jobs".parse().expect("it is valid"));
        assert!(alarms(&report).is_empty(), "{report:#?}");
    });
}

#[test]
fn the_command_combines_the_config_with_its_flags_and_gives_one_line() {
    let home = Home::new()
        .with("gpulinktop/config.toml", "expect = { gpus = 3, nvlinks = 18 }")
        .with("dead.toml", quiet("h100-nvl", &fault("no-device", "")));
    let doctor = "--demo=h100-nvl doctor --for 400ms";
    let cases = [
        (
            "",
            1,
            "FAULT expected-gpus: The node has 2 working GPUs instead of the 3 expected. Also FAULT expected-nvlinks on GPU 0-1. [SIMULATED, h100-nvl, 20",
        ),
        ("--expect gpus=2 --expect nvlinks=12", 0, "OK: no fault or warning in "),
        ("--expect gpus=2 --ignore EXPECTED_NVLINKS,xid", 0, "OK: "),
        ("--demo=dead.toml --ignore no-device", 1, "FAULT expected-gpus: GPUs are expected"),
    ];
    side_by_side(cases, |(flags, status, start)| {
        let line = home.text(&format!("{doctor} --format line {flags}"), status);
        assert!(line.starts_with(start) && line.lines().count() == 1, "{flags}: {line}");
    });
    let report = home.json(&format!("{doctor} --ignore expected-gpus,expected-nvlinks"), 0);
    assert_eq!(report["ignored"][0]["id"], "expected-gpus");
    home.refuses("--demo doctor --expect nics=all", 2, "whole number");
    home.refuses("--demo doctor --ignore nvlink", 2, "no finding has the id");
}

#[test]
fn every_report_says_where_when_and_with_which_version_it_was_made() {
    let home = Home::new();
    let commands = [
        "doctor --for 400ms",
        "topo",
        "scope --for 500ms",
        "summary --for 200ms",
        "summary --for 200ms --format markdown",
        "bench --load host:0",
        "bench --load host:0 --format markdown",
    ];
    side_by_side(commands, |command| {
        let report = home.text(&format!("--demo=h100-vm {command}"), 0);
        let ending = concat!(" UTC, gpulinktop ", env!("CARGO_PKG_VERSION"));
        let mut first_lines = report.lines().take(5);
        assert!(
            first_lines.any(|line| line.starts_with("h100-vm, 20") && line.ends_with(ending)),
            "{report}"
        );
        assert!(!report.contains("INTERRUPTED"), "{report}");
    });
}
