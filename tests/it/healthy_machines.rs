//! Unusual machines that are healthy, and advice that has to fit the machine.

use gpulinktop::doctor::Report;
use gpulinktop::doctor::Severity::{Fault, Note, Warning};
use gpulinktop::sample::{Missing, Verdict};
use gpulinktop::units::Bytes;

use crate::diagnosis::{Look, PASSIVE, examine, examine_some, expect, expect_calm, fault};
use crate::simulation::{Simulation, based, quiet};

const LAPTOP: &str = "[host]\nlaptop = true\n[gpu]\nmodel = 'rtx3050-laptop'\n";

fn all_advice(report: &Report) -> String {
    report.findings.iter().map(|finding| finding.next_step.to_lowercase()).collect()
}

#[test]
fn partial_wiring_that_is_the_same_on_every_gpu_is_a_note() {
    let two_of_six =
        "[gpu]\nmodel = 'v100'\ncount = 2\n[nvlink]\nall-pairs = 2\nunused = [1, 3, 4, 5]";
    expect(&examine(two_of_six, PASSIVE), "nvlink-partial", Note, &[0, 1], &["2 of 6"]);
    expect_calm(two_of_six, Look::Active);
}

#[test]
fn a_bridge_that_is_probably_missing_is_a_warning() {
    let one_bridge_short = fault("links-down", "gpus = [0]; links = [0, 1, 2, 3]");
    let report = examine(&based("h100-nvl", &one_bridge_short), PASSIVE);
    expect(&report, "nvlink-partial", Warning, &[0, 1], &["8 of 12", "bridge"]);
    expect_calm(&based("h100-nvl", &fault("links-down", "")), PASSIVE);
}

#[test]
fn a_board_that_must_have_links_and_has_none_is_faulty_except_in_a_guest() {
    let no_links = fault("links-down", "");
    let report = examine_some(&quiet("hgx-h100", &no_links), "0-1", PASSIVE);
    expect(&report, "nvlink-down", Fault, &[0, 1], &["0 of"]);
    let guest = format!("[host]\nvirtual-machine = true\n{no_links}");
    expect_calm(&quiet("hgx-h100", &guest), PASSIVE);
}

#[test]
fn the_links_to_a_gpu_in_mig_mode_are_not_missed() {
    let mig = fault("mig", "gpus = [3]; slices = ['3g.40gb']");
    let machine = quiet("a100-nv4", &format!("{mig}{}", fault("links-down", "gpus = [3]")));
    expect_calm(&machine, PASSIVE);
    let report = examine_some(&machine, "0-2", PASSIVE);
    assert!(report.findings.is_empty(), "{report:#?}");
}

#[test]
fn a_card_is_known_by_its_device_id_and_not_by_its_name() {
    let no_links = fault("links-down", "");
    let renamed = format!("[gpu]\nname = 'NVIDIA Graphics Device'\n{no_links}");
    let report = examine_some(&quiet("hgx-h100", &renamed), "0-1", PASSIVE);
    expect(&report, "nvlink-down", Fault, &[0, 1], &[]);
    let misnamed = format!("[gpu]\nname = 'NVIDIA H100 SXM5 80GB HBM3'\n{no_links}");
    expect_calm(&quiet("h100-nvl", &misnamed), PASSIVE);
}

#[test]
fn a_laptop_wired_with_eight_lanes_is_healthy_and_is_kept_awake() {
    let machine = format!("{LAPTOP}{}", fault("slow-link", "link = 'gen4 x8'"));
    for look in [PASSIVE, Look::Active] {
        let report = expect_calm(&machine, look);
        expect(&report, "kept-awake", Note, &[0], &["battery"]);
        assert!(!all_advice(&report).contains("reseat"), "{report:#?}");
    }
}

#[test]
fn a_usb4_tunnel_has_no_ceiling_below_its_traffic() {
    let dock =
        "[gpu]\nmodel = 'rtx3090'\n[pcie]\ngpus-per-switch = 1\ntunnel = true\nslot = 'gen3 x4'";
    expect_calm(dock, Look::Active);
    let mut simulation = Simulation::new(&format!("background = false\n{dock}"));
    let load = simulation.load("host:gpu0");
    let flow = simulation.flows(load)[0];
    assert!(flow.judgement.ceiling.unwrap() >= flow.rate.unwrap());
}

#[test]
fn gb10_has_no_pcie_link_to_judge() {
    let machine = "[gpu]\nmodel = 'gb10'";
    expect_calm(machine, PASSIVE);
    assert_eq!(Simulation::new(machine).gpu(0).host_ceiling(), Err(Missing::Unsupported));
}

#[test]
fn a_pod_near_its_memory_quota_still_shows_its_memory() {
    let pod = "[host]\ncontainer = true\nmemory-quota = '4GiB'\n[[job]]\nmemory = '3800MiB'";
    let memory = Simulation::new(&quiet("h100-vm", pod)).gpu(0).frame.memory.unwrap();
    assert_eq!(memory.total, Bytes::mib(4096));
    assert!(memory.used >= Bytes::mib(3800));
    expect_calm(&quiet("h100-vm", pod), PASSIVE);
}

#[test]
fn the_page_cache_in_a_grace_gpus_memory_is_neither_orphaned_nor_a_job() {
    let machine = quiet("gh200", &fault("orphan-memory", "memory = '20GiB'"));
    expect_calm(&machine, PASSIVE);
    assert!(Simulation::new(&machine).try_load("host:gpu0", false).is_ok());
}

#[test]
fn a_guest_behind_a_narrower_uplink_is_not_slow() {
    let guest =
        "[host]\ncopy-in = '13GB/s'\ncopy-out = '13GB/s'\n[pcie]\nemulated-bridge = 'gen4 x8'";
    expect_calm(&quiet("h100-vm", guest), Look::Active);
    let mut simulation = Simulation::new(&quiet("h100-vm", guest));
    let load = simulation.load("host:gpu0");
    assert_eq!(simulation.flows(load)[0].judgement.verdict, Some(Verdict::Normal));
}

#[test]
fn only_a_card_in_a_slot_is_to_be_reseated() {
    let slow = fault("slow-link", "gpus = [0]; link = 'gen2 x4'");
    for (base, is_reseated) in [("h100-nvl", true), ("a100-nv4", false), ("h100-vm", false)] {
        let report = examine(&based(base, &slow), PASSIVE);
        expect(&report, "pcie-link-slow", Fault, &[0], &[]);
        assert_eq!(all_advice(&report).contains("reseat"), is_reseated, "{report:#?}");
    }
}

#[test]
fn a_guest_is_not_told_to_change_the_iommu() {
    let crawl = fault("slow-peer", "rate = '1GB/s'");
    for (is_guest, advice) in [(false, "iommu"), (true, "whoever runs the host")] {
        let machine = quiet("h100-nvl", &format!("[host]\nvirtual-machine = {is_guest}\n{crawl}"));
        let report = examine(&machine, Look::Active);
        let finding = expect(&report, "peer-copy-crawls", Warning, &[0, 1], &[]);
        assert!(finding.next_step.to_lowercase().contains(advice), "{finding:#?}");
        assert_eq!(finding.next_step.contains("iommu=pt"), !is_guest, "{finding:#?}");
    }
}

#[test]
fn an_idle_gpu_is_not_said_to_be_under_load() {
    let narrow = fault("slow-link", "gpus = [0]; link = 'gen5 x4'");
    let report = examine(&quiet("h100-nvl", &narrow), PASSIVE);
    let finding = expect(&report, "pcie-link-slow", Fault, &[0], &["4 of its 16 lanes"]);
    assert!(!format!("{finding:?}").to_lowercase().contains("under load"), "{finding:#?}");
}

#[test]
fn a_full_gpu_is_not_said_to_fill_in_no_time() {
    let leak = "[[job]]\nmemory = '50GiB'\ngrowth = '1GB/s'";
    let mut simulation = Simulation::new(&quiet("h100-vm", leak));
    let sentences = simulation.each_frame(40.0, |simulation| {
        format!("{:?}", simulation.session.findings.report(simulation.model()).findings)
    });
    assert!(sentences.iter().any(|sentence| sentence.contains("will fill")));
    assert!(sentences.iter().all(|sentence| !sentence.contains("about 0 s")));
}
