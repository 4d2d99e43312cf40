//! Situations from public reports, each as a change to a simulated machine.

use std::time::Duration;

use gpulinktop::bench::Job;
use gpulinktop::doctor::{self, Cause, Finding, Report, Severity};
use gpulinktop::sample::{GpuId, Keyword};
use gpulinktop::session::{Options, SessionError};
use gpulinktop::source::SourceError;

use crate::simulation::{Simulation, based, quiet, simulate};

use Severity::{Fault, Note, Warning};

#[derive(Clone, Copy, PartialEq)]
pub enum Look {
    Watch(f64),
    Active,
    ActiveOnBusy,
}

pub const PASSIVE: Look = Look::Watch(2.0);

/// The active test keeps each pair busy with 4 KiB copies for some milliseconds, and simulating those
/// is much of its cost. At this latency they are few, and it is lost in the time of a large copy.
fn sixteen_on_pcie(more: &str) -> String {
    quiet("pcie-16", &format!("[gpu]\npeer-latency = '50us'\n{more}"))
}

/// What `gpulinktop doctor` would report on the GPUs `gpus`.
pub fn examine_some(machine: &str, gpus: &str, look: Look) -> Report {
    let seconds = if let Look::Watch(seconds) = look { seconds } else { 2.0 };
    let interval = Duration::from_secs_f64((seconds / 100.0).max(0.5));
    let options = Options {
        interval,
        gpus: gpus.parse().expect("valid"),
        thorough: true,
        eager: false,
        ..Options::default()
    };
    let mut simulation = match Simulation::open(simulate(machine), &options) {
        Err(SessionError::Source(SourceError::Driver(trouble))) => {
            return doctor::dead_driver(&trouble);
        }
        simulation => simulation.expect("the session opens"),
    };
    // The watch ends with the first frame after this, which is the one that is due at `seconds`.
    simulation.wait(seconds - interval.as_secs_f64() / 2.0);
    if let Look::Watch(_) = look {
        assert_eq!(simulation.sim.contexts_created(), 0, "watching makes no context");
    } else {
        simulation.run(Job::Doctor, look == Look::ActiveOnBusy).expect("the test starts");
    }
    simulation.session.findings.report(simulation.model())
}

pub fn examine(machine: &str, look: Look) -> Report {
    examine_some(machine, "all", look)
}

pub fn fault(kind: &str, details: &str) -> String {
    format!("[[fault]]\nkind = \"{kind}\"\n{}\n", details.replace("; ", "\n"))
}

pub fn alarms(report: &Report) -> Vec<&Finding> {
    report.findings.iter().filter(|finding| finding.severity > Note).collect()
}

/// The finding is there, names `gpus`, says each of `phrases`, and no other one raises an alarm.
#[track_caller]
pub fn expect<'a>(
    report: &'a Report,
    id: &str,
    severity: Severity,
    gpus: &[u32],
    phrases: &[&str],
) -> &'a Finding {
    let found: Vec<&Finding> =
        report.findings.iter().filter(|finding| finding.id.word() == id).collect();
    assert_eq!(found.len(), 1, "{id} in {report:#?}");
    let (finding, gpus) = (found[0], gpus.iter().copied().map(GpuId).collect::<Vec<_>>());
    assert_eq!((finding.severity, &finding.gpus), (severity, &gpus), "{finding:#?}");
    let text = format!("{} {} {}", finding.summary, finding.evidence, finding.next_step);
    assert!(phrases.iter().all(|phrase| text.contains(phrase)), "{phrases:?} in {text}");
    assert!(alarms(report).iter().all(|alarm| alarm.id.word() == id), "{report:#?}");
    finding
}

#[track_caller]
pub fn expect_calm(machine: &str, look: Look) -> Report {
    let report = examine(machine, look);
    assert!(alarms(&report).is_empty(), "{machine}\n{report:#?}");
    report
}

pub fn unchecked(report: &Report, check: &str, reason: &str) -> bool {
    report.not_checked.iter().any(|gap| gap.check == check && gap.reason.contains(reason))
}

const EIGHT: [u32; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

#[test]
fn a_link_that_stays_slow_under_load() {
    for (gpu, link, lost) in [(3, "gen2 x16", "87%"), (6, "gen5 x8", "50%")] {
        let slow = fault("slow-link", &format!("gpus = [{gpu}]; link = \"{link}\""));
        expect(
            &examine(&based("hgx-h100", &slow), PASSIVE),
            "pcie-link-slow",
            Fault,
            &[gpu],
            &[lost],
        );
        expect(
            &examine_some(&quiet("hgx-h100", &slow), "3,6", Look::Active),
            "pcie-link-slow",
            Fault,
            &[gpu],
            &[lost],
        );
    }
}

#[test]
fn a_narrow_port_above_the_gpus() {
    let machine = quiet("hgx-b200", &fault("narrow-port", "gpus = [4]; link = \"gen5 x4\""));
    for look in [PASSIVE, Look::Active] {
        expect(
            &examine(&machine, look),
            "pcie-narrow-hop",
            Warning,
            &[4, 5],
            &["0000:", "Gen5 x4", "75%"],
        );
    }
}

#[test]
fn neighbours_slower_than_far_pairs_suggest_acs() {
    let report =
        examine_some(&sixteen_on_pcie(&fault("acs-redirect", "")), "0,1,4,8", Look::Active);
    assert_eq!(
        expect(&report, "acs-redirect", Warning, &[0, 1], &["needs root"]).cause,
        Cause::Suspected
    );
}

#[test]
fn direct_copies_slower_than_staged_ones() {
    let report = examine_some(
        &sixteen_on_pcie(&fault("slow-peer", "rate = \"2GB/s\"")),
        "0,1,4",
        Look::Active,
    );
    expect(&report, "peer-copy-crawls", Warning, &[0, 1, 4], &["IOMMU or ACS", "Stage them"]);
}

#[test]
fn copies_that_deliver_zeros_come_first() {
    let faults = fault("lost-data", "gpus = [2]");
    let report = examine_some(&sixteen_on_pcie(&faults), "0-4", Look::Active);
    expect(&report, "data-loss", Fault, &[2], &["read at the destination"]);
    assert_eq!(report.findings[0].id.word(), "data-loss");
}

#[test]
fn a_copy_that_never_finishes_ends_the_test() {
    let report =
        examine_some(&sixteen_on_pcie(&fault("peer-hang", "gpus = [1, 2]")), "0-3", Look::Active);
    expect(&report, "copy-hangs", Fault, &[1, 2], &["4 KiB", "nothing more was tested"]);
    assert!(unchecked(&report, "speed between GPUs", "did not get that far"));
}

#[test]
fn peer_access_that_fails_with_a_small_bar() {
    let more = format!(
        "[gpu]\ncount = 2\nbar1 = \"256MiB\"\n[pcie]\npeer-access = \"allowed\"\n{}",
        fault("peer-map-fails", "")
    );
    expect(
        &examine(&quiet("rtx4090-x8", &more), Look::Active),
        "peer-access-fails",
        Warning,
        &[0, 1],
        &["256 MiB", "Resizable BAR"],
    );
}

#[test]
fn a_job_that_leaves_nvlink_unused() {
    let job = "[[job]]\ngpus = [2, 3]\ntraffic = [{ from = \"gpu2\", to = \"gpu3\", rate = \"20GB/s\", staged = true }]";
    let machine = quiet("hgx-h100", job);
    expect(
        &examine(&machine, PASSIVE),
        "nvlink-unused",
        Warning,
        &[2, 3],
        &["may not have peer access on"],
    );
    let report = examine_some(&format!("{machine}\nstays = true"), "2,3", Look::ActiveOnBusy);
    expect(&report, "nvlink-unused", Warning, &[2, 3], &["link itself is fine"]);
}

fn with_links_down(base: &str, details: &str) -> Report {
    examine(&based(base, &fault("links-down", details)), PASSIVE)
}

#[test]
fn links_that_are_down() {
    expect(
        &with_links_down("hgx-h100", "gpus = [5]"),
        "nvlink-down",
        Fault,
        &[5],
        &["0 of its 18", "all are up on GPUs 0-4, 6-7"],
    );
    expect(
        &with_links_down("dgx1-v100", "gpus = [3]; links = [0, 5]"),
        "nvlink-down",
        Fault,
        &[3],
        &["4 of its 6"],
    );
    // Both cards lack the same link, and nothing shows that it was ever up.
    expect(
        &with_links_down("rtx3090-bridge", "gpus = [0]; links = [1]"),
        "nvlink-partial",
        Warning,
        &[0, 1],
        &["3 of 4", "bridge"],
    );
    expect(
        &with_links_down("rtx3090-bridge", "gpus = [0]; links = [1]; after = '1s'"),
        "nvlink-down",
        Fault,
        &[0, 1],
        &["3 of its 4"],
    );
}

#[test]
fn a_fabric_that_is_not_ready() {
    let stuck = quiet("hgx-h100", &fault("fabric-stuck", ""));
    expect(
        &examine(&stuck, PASSIVE),
        "fabric-not-ready",
        Fault,
        &EIGHT,
        &["in progress", "fabricmanager"],
    );
    expect(
        &examine(&stuck, Look::Active),
        "fabric-not-ready",
        Fault,
        &EIGHT,
        &["CUDA fails with error 802"],
    );
    expect(
        &examine(&quiet("hgx-h100", &fault("fabric-failed", "")), PASSIVE),
        "fabric-not-ready",
        Fault,
        &EIGHT,
        &["completed"],
    );
}

#[test]
fn three_recoveries_in_twenty_one_minutes() {
    let errors =
        fault("link-errors", "gpus = [1]; links = [7]; counter = \"recoveries\"; every = \"7m\"");
    for base in ["a100-nv4", "hgx-b200"] {
        let report = examine_some(&quiet(base, &errors), "1", Look::Watch(1261.0));
        expect(
            &report,
            "nvlink-errors",
            Warning,
            &[1],
            &["Link 7", "3 recoveries", "8.6 an hour", "quiet"],
        );
    }
}

#[test]
fn a_slow_far_numa_node() {
    let report =
        examine_some(&quiet("dgx1-v100", "[host]\nfar-rate = \"3.8GB/s\""), "0,4", Look::Active);
    expect(
        &report,
        "numa-penalty",
        Warning,
        &[0, 4],
        &["3.8 GB/s", "`numactl --cpunodebind=1 --membind=1` for GPU 4"],
    );
}

#[test]
fn gpus_that_share_an_uplink() {
    let report = examine_some(&sixteen_on_pcie(""), "0-4", Look::Active);
    expect(
        &report,
        "shared-uplink",
        Note,
        &[0, 1, 2, 3],
        &["when 4 copy together", "such as GPUs 0, 4"],
    );
}

fn examine_hgx(more: &str) -> Report {
    examine(&based("hgx-h100", more), PASSIVE)
}

#[test]
fn a_driver_that_does_not_start() {
    let mismatch = examine_hgx(&fault("version-mismatch", "version = \"580.126.09\""));
    expect(
        &mismatch,
        "driver-mismatch",
        Fault,
        &[],
        &["580.95.05", "580.126.09", "reboot", "8 NVIDIA GPUs"],
    );
    expect(
        &examine_hgx(&fault("container-blocked", "")),
        "container-access",
        Fault,
        &[],
        &["may not open", "--gpus all"],
    );
    let no_library = format!("[host]\ncontainer = true\n{}", fault("no-library", ""));
    expect(&examine_hgx(&no_library), "container-access", Fault, &[], &["no libnvidia-ml.so.1"]);
    for (kind, id) in [
        ("no-device", "no-device"),
        ("no-library", "no-library"),
        ("no-permission", "no-permission"),
        ("not-loaded", "driver-not-loaded"),
        ("stuck-calls", "driver-not-answering"),
    ] {
        assert!(expect(&examine_hgx(&fault(kind, "")), id, Fault, &[], &[]).next_step.len() > 20);
    }
}

#[test]
fn a_gpu_that_falls_off_the_bus_or_stops_answering() {
    let lost =
        examine(&based("hgx-h100", &fault("lost-gpu", "gpus = [6]; after = \"1s\"")), PASSIVE);
    expect(&lost, "gpu-lost", Fault, &[6], &["fallen off the bus"]);
    let stuck =
        examine(&based("hgx-h100", &fault("stuck-calls", "gpus = [2]; delay = \"100s\"")), PASSIVE);
    expect(&stuck, "gpu-not-answering", Fault, &[2], &[]);
    assert!(stuck.checked.contains(&"PCIe errors") && unchecked(&stuck, "PCIe errors", "GPU 2"));
}

#[test]
fn memory_that_belongs_to_no_living_process() {
    let holder = "[[job]]\ngpus = [1]\npid = 4242\nlisted = false\nmemory = \"9.9GiB\"";
    expect(
        &examine(&quiet("a100-nv4", holder), PASSIVE),
        "orphaned-memory",
        Warning,
        &[1],
        &["9.9 GiB", "PID 4242"],
    );
    let dead = "[[job]]\ngpus = [2]\npid = 4343\nalive = false\nmemory = \"9.9GiB\"";
    expect(
        &examine(&quiet("a100-nv4", dead), PASSIVE),
        "orphaned-memory",
        Warning,
        &[2],
        &["9.9 GiB", "PID 4343"],
    );
}

#[test]
fn geforce_cards_that_refuse_peer_access() {
    let report = examine_some(&quiet("rtx4090-x8", ""), "0,1,4", Look::Active);
    expect(
        &report,
        "peer-access-refused",
        Note,
        &[0, 1, 4],
        &["chipset", "Neighbours", "such as GPUs 0, 4"],
    );
}

#[test]
fn the_ninth_peer() {
    let report = examine_some(&sixteen_on_pcie(""), "0-9", Look::Active);
    expect(
        &report,
        "peer-limit",
        Note,
        &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9],
        &["8 peers", "711", "90 directions"],
    );
}

#[test]
fn cuda_counts_the_gpus_differently() {
    expect(
        &examine(&quiet("h100-nvl", ""), Look::Active),
        "cuda-order",
        Note,
        &[0, 1],
        &["CUDA's GPU 0 is nvidia-smi's GPU 1"],
    );
}

#[test]
fn a_small_copy_still_goes_over_nvlink() {
    expect(
        &examine(&quiet("rtx3090-bridge", "[gpu]\npeer-latency = \"40us\""), Look::Active),
        "small-copies",
        Note,
        &[0, 1],
        &["counters saw", "to reach 90%"],
    );
}

#[test]
fn a_mig_slice() {
    let machine = quiet("h100-vm", &fault("mig", "slices = [\"3g.40gb\"]"));
    for look in [PASSIVE, Look::Active] {
        expect(
            &examine(&machine, look),
            "mig",
            Note,
            &[0],
            &["3g.40gb", "GiB", "peer copies are unavailable"],
        );
    }
}

#[test]
fn a_vm_below_bare_metal() {
    let report = examine(&quiet("h100-vm", "[host]\ncopy-in = \"41GB/s\""), Look::Active);
    expect(&report, "vm-host-speed", Note, &[0], &["bare metal", "full Gen5 x16", "hidden"]);
}

fn watch_h100_nvl(more: &str, seconds: f64) -> Report {
    examine(&quiet("h100-nvl", more), Look::Watch(seconds))
}

#[test]
fn xids_replays_and_leaks() {
    expect(
        &watch_h100_nvl(&fault("xid", "gpus = [1]; code = 48; after = \"1s\""), 2.0),
        "xid",
        Fault,
        &[1],
        &["Xid 48"],
    );
    expect(
        &watch_h100_nvl(&fault("pcie-replays", "gpus = [0]; every = \"1s\""), 30.0),
        "pcie-errors",
        Warning,
        &[0],
        &["under 31"],
    );
    assert_eq!(watch_h100_nvl(&fault("pcie-replays", "every = \"5s\""), 60.0).worst(), None);
    expect(
        &watch_h100_nvl("[[job]]\ngpus = [1]\ngrowth = \"50MiB/s\"", 25.0),
        "memory-growth",
        Warning,
        &[1],
        &["will fill it"],
    );
}

#[test]
fn an_idle_gen1_link_in_an_x8_slot_is_fine_but_not_called_healthy() {
    let idle = expect_calm(&quiet("rtx3090-bridge", ""), PASSIVE);
    assert!(
        !idle.checked.contains(&"PCIe link under load")
            && unchecked(&idle, "PCIe link under load", "idle")
    );
    assert!(
        expect_calm(&quiet("rtx3090-bridge", ""), Look::Active)
            .checked
            .contains(&"PCIe link under load")
    );
}

#[test]
fn links_that_are_inactive_asleep_or_unnamed_by_design() {
    expect_calm(&based("h100-nvl", ""), Look::Active);
    expect_calm(&based("rtx3090-bridge", "[nvlink]\nbridges = 0"), Look::Active);
    expect_calm(&quiet("hgx-b200", "[nvlink]\nsleep = true"), PASSIVE);
    expect_calm(&based("hgx-b200", ""), PASSIVE);
}

#[test]
fn a_link_sold_as_900_that_gives_376_one_way() {
    let report = expect_calm(
        &quiet("hgx-h100", "[gpu]\ncount = 2\n[nvlink]\nrate = \"20.9GB/s\""),
        Look::Active,
    );
    assert!(report.checked.contains(&"speed between GPUs"));
}

#[test]
fn emulated_bridges_and_placeholder_links() {
    for link in ["gen1 x1", "gen1 x0"] {
        expect_calm(
            &based("h100-vm", &format!("[pcie]\nemulated-bridge = \"{link}\"")),
            Look::Active,
        );
    }
    expect_calm("[gpu]\nmodel = \"gb10\"", Look::Active);
}

#[test]
fn a_standalone_grace_system_with_cpuless_nodes() {
    let report = expect_calm(&based("gh200", ""), Look::Active);
    assert!(report.findings.is_empty(), "{report:#?}");
}

#[test]
fn an_iommu_a_small_bar_old_errors_and_an_even_numa_layout() {
    let report = expect_calm(
        &quiet("a100-nv4", "[gpu]\nbar1 = \"256MiB\"\n[host]\niommu = true"),
        Look::Active,
    );
    assert!(
        ["PCIe errors", "NVLink errors", "NUMA placement"]
            .iter()
            .all(|check| report.checked.contains(check))
    );
}

#[test]
fn a_steady_pool_a_blind_container_and_wsl() {
    expect_calm(
        &quiet("h100-vm", "[[job]]\ngrowth = \"2GiB/s\"\nmemory-cap = \"30GiB\""),
        Look::Watch(40.0),
    );
    let hidden = "[host]\ncontainer = true\n[[job]]\nlisted = false\nmemory = \"30GiB\"";
    assert!(unchecked(
        &expect_calm(&quiet("h100-vm", hidden), PASSIVE),
        "memory has an owner",
        "container"
    ));
    let wsl = expect_calm(&based("h100-vm", "[host]\nwsl = true"), PASSIVE);
    assert!(unchecked(&wsl, "memory has an owner", "each process"));
}

#[test]
fn busy_gpus_are_skipped_and_contended_copies_are_inconclusive() {
    let job = "[[job]]\ngpus = [0]\nstays = true\ntraffic = [{ from = \"host\", to = \"gpu0\", rate = \"40GB/s\" }]";
    let machine = quiet("h100-nvl", job);
    assert!(unchecked(&expect_calm(&machine, Look::Active), "copies arrive intact", "GPU 0: busy"));
    assert!(unchecked(
        &expect_calm(&machine, Look::ActiveOnBusy),
        "speed to the host",
        "inconclusive, contended"
    ));
}
