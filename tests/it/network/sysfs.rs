//! The real host adapter on a tree of files, beside a simulated GPU and on a virtual clock.

use gpulinktop::doctor::{self, Severity};
use gpulinktop::driver::{Drivers, real};
use gpulinktop::export::Format;
use gpulinktop::sample::{Duplex, Missing, PortKind, PortState, Reading};
use gpulinktop::session::Options;
use gpulinktop::units::{Bytes, Rate};

use super::sysfs_tree::SysfsTree;
use super::{port, port_names};
use crate::diagnosis::{expect, unchecked};
use crate::exports::{parsed, stat};
use crate::simulation::{Simulation, quiet, simulate};

const LOOPBACK: u32 = 772;
/// In this time the slowest of the ports' readings, that of their errors, is taken again.
const WHOLE_ROUND: f64 = 11.0;

fn watch(tree: &SysfsTree) -> Simulation {
    let simulator = simulate(&quiet("h100-vm", ""));
    let drivers = Drivers { host: real::host_below(tree.root().to_owned()), ..simulator.drivers() };
    let options = Options { eager: false, ..Options::default() };
    let mut simulation = Simulation::on(simulator, drivers, &options).expect("it starts");
    simulation.wait(1.0);
    simulation
}

fn bytes(simulation: &Simulation, name: &str) -> Reading<Duplex<Bytes>> {
    port(simulation.model(), name).frame.traffic.map(gpulinktop::sample::Totals::bytes)
}

#[test]
fn each_vendors_counters_are_read_in_their_own_unit() {
    let mut tree = SysfsTree::new();
    let (infiniband, ethernet) = (tree.infiniband("mlx5_0"), tree.ethernet("eth0"));
    let efa = tree.bare_rdma("rdmap79s0", "0x1d0f", "Unknown");
    let broadcom = tree.bare_rdma("bnxt_re0", "0x14e4", "Ethernet");
    let intel = tree.bare_rdma("irdma0", "0x8086", "Ethernet");
    let set_counters = |bytes_in: u64, bytes_out: u64| {
        infiniband.set("counters/port_rcv_data", bytes_in / 4);
        infiniband.set("counters/port_xmit_data", bytes_out / 4);
        ethernet.set("statistics/rx_bytes", bytes_in).set("statistics/tx_bytes", bytes_out);
        for port in [&efa, &broadcom] {
            port.set("hw_counters/rx_bytes", bytes_in).set("hw_counters/tx_bytes", bytes_out);
        }
        for version in [4, 6] {
            intel.set(&format!("hw_counters/ip{version}InOctets"), bytes_in / 2);
            intel.set(&format!("hw_counters/ip{version}OutOctets"), bytes_out / 2);
        }
    };
    set_counters(8_000, 8_000);
    let mut simulation = watch(&tree);
    set_counters(1_000_008_000, 40_008_000);
    simulation.session.next_frame();

    let kinds = [
        ("mlx5_0", PortKind::Infiniband),
        ("rdmap79s0", PortKind::Efa),
        ("bnxt_re0", PortKind::Roce),
        ("irdma0", PortKind::Roce),
        ("eth0", PortKind::Ethernet),
    ];
    let expected = Duplex { rx: Bytes(1_000_000_000), tx: Bytes(40_000_000) };
    for (name, kind) in kinds {
        let port = port(simulation.model(), name);
        assert_eq!((port.info.kind, bytes(&simulation, name)), (kind, Ok(expected)), "{name}");
        let per_frame = Options::default().interval.as_secs_f64();
        assert!((port.rates.unwrap().rx.0 * per_frame / 1e9 - 1.0).abs() < 0.02, "{name}");
    }
    assert_eq!(port(simulation.model(), "mlx5_0").ceiling(), Ok(Rate::gb(50.0)));
    assert_eq!(port(simulation.model(), "eth0").ceiling(), Ok(Rate::gb(3.125)));
}

#[test]
fn a_counter_that_is_stuck_or_missing_is_unknown_with_a_remedy() {
    let mut tree = SysfsTree::new();
    tree.infiniband("mlx4_0").set("counters/port_xmit_data", u32::MAX);
    let old_kernel = tree.infiniband("mlx4_1");
    old_kernel.set("counters/port_rcv_data", "N/A (no PMA)");
    tree.infiniband("mlx4_2").set("counters/symbol_error", 65_535);
    let simulation = watch(&tree);
    assert_eq!(bytes(&simulation, "mlx4_0"), Err(Missing::Stuck));
    assert_eq!(bytes(&simulation, "mlx4_1"), Err(Missing::Unsupported));
    let remedy = port(simulation.model(), "mlx4_0").why_uncounted().unwrap().remedy;
    assert!(remedy.contains("64-bit"), "{remedy}");
    let report = doctor::examine(simulation.model());
    assert_eq!(report.worst(), Some(Severity::Note));
    assert!(unchecked(&report, "network errors", "mlx4_2: the symbol error counter is stuck"));
    let exported = parsed(&stat(Format::Json, simulation.model()));
    let is_partial = [0, 2].map(|port| exported["network"][port]["errors_partial"].as_bool());
    assert_eq!(is_partial, [Some(false), Some(true)], "{exported}");
}

#[test]
fn a_container_that_is_shown_no_counters_is_told_to_use_the_hosts_network() {
    let mut tree = SysfsTree::new();
    tree.bare_rdma("mlx5_0", "0x15b3", "InfiniBand");
    tree.folder("").set(".dockerenv", "");
    let simulation = watch(&tree);
    assert_eq!(bytes(&simulation, "mlx5_0"), Err(Missing::Hidden));
    let report = doctor::examine(simulation.model());
    expect(&report, "port-uncounted", Severity::Note, &[], &["mlx5_0", "the host's network"]);
}

#[test]
fn a_counter_that_is_reset_leaves_a_gap_and_no_burst() {
    let mut tree = SysfsTree::new();
    let card = tree.infiniband("mlx5_0");
    card.set("counters/port_rcv_data", 1_u64 << 50);
    let mut simulation = watch(&tree);
    card.set("counters/port_rcv_data", 100);
    simulation.session.next_frame();
    assert_eq!(port(simulation.model(), "mlx5_0").rates, Err(Missing::Gap));
    card.set("counters/port_rcv_data", 350);
    simulation.wait(1.0);
    assert_eq!(bytes(&simulation, "mlx5_0").unwrap().rx, Bytes(1000));
}

#[test]
fn software_interfaces_are_left_out_unless_they_are_all_there_is() {
    let mut tree = SysfsTree::new();
    tree.software_interface("lo", LOOPBACK);
    assert_eq!(port_names(watch(&tree).model()), ["lo"]);
    tree.software_interface("veth0", 1);
    tree.software_interface("docker0", 1).set("operstate", "down");
    assert_eq!(port_names(watch(&tree).model()), ["veth0"]);
    tree.ethernet("ens1").set("speed", -1);
    tree.ethernet("wlan0").link("phy80211", "../../ieee80211/phy0");
    tree.ethernet("enP1s1").link("master", "../../../../../ens1");
    let simulation = watch(&tree);
    assert_eq!(port_names(simulation.model()), ["ens1"]);
    assert_eq!(port(simulation.model(), "ens1").ceiling(), Err(Missing::Unsupported));
}

#[test]
fn a_bond_has_the_speed_of_all_its_members() {
    let mut tree = SysfsTree::new();
    let bond = tree.bare_rdma("mlx5_bond_0", "0x15b3", "Ethernet");
    bond.set("rate", "25 Gb/sec (1X EDR)").set("gid_attrs/ndevs/0", "bond0");
    tree.software_interface("bond0", 1).set("speed", 50_000);
    assert_eq!(port(watch(&tree).model(), "mlx5_bond_0").ceiling(), Ok(Rate::gb(6.25)));
}

#[test]
fn ports_come_and_go_while_they_are_watched() {
    let mut tree = SysfsTree::new();
    tree.infiniband("mlx5_10");
    let mut simulation = watch(&tree);
    tree.infiniband("mlx5_2");
    simulation.wait(WHOLE_ROUND);
    assert_eq!(port_names(simulation.model()), ["mlx5_2", "mlx5_10"]);
    assert_eq!(port(simulation.model(), "mlx5_2").frame.state, Ok(PortState::Active));
    assert!(doctor::examine(simulation.model()).first_alarm().is_none());

    tree.folder("sys/class/infiniband").remove("mlx5_10");
    simulation.wait(WHOLE_ROUND);
    assert_eq!(bytes(&simulation, "mlx5_10"), Err(Missing::Lost));
    let report = doctor::examine(simulation.model());
    expect(&report, "port-down", Severity::Fault, &[], &["mlx5_10 is gone"]);
}

#[test]
fn old_errors_are_no_alarm_and_new_ones_are() {
    let mut tree = SysfsTree::new();
    let card = tree.infiniband("mlx5_0");
    card.set("counters/symbol_error", 9_000).set("counters/link_downed", 40);
    let mut simulation = watch(&tree);
    simulation.wait(WHOLE_ROUND);
    assert!(doctor::examine(simulation.model()).first_alarm().is_none());
    card.set("counters/symbol_error", 9_500);
    simulation.wait(WHOLE_ROUND);
    let report = doctor::examine(simulation.model());
    expect(&report, "port-errors", Severity::Fault, &[], &["500 symbol errors"]);
}

#[test]
fn a_port_that_carries_more_than_it_claims_has_no_ceiling() {
    let mut tree = SysfsTree::new();
    let efa = tree.bare_rdma("efa_0", "0x1d0f", "Unknown");
    efa.set("rate", "100 Gb/sec (4X EDR)").set("hw_counters/rx_bytes", 0);
    efa.set("hw_counters/tx_bytes", 0);
    let mut simulation = watch(&tree);
    efa.set("hw_counters/rx_bytes", 40_000_000_000_u64);
    simulation.session.next_frame();
    assert!(port(simulation.model(), "efa_0").ceiling().is_err());
}
