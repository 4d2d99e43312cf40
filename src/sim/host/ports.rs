//! The files of network ports, under `/sys/class/infiniband` and `/sys/class/net`.

use super::file::HostFile;
use super::pci::{BRIDGE, BROADCOM, INTEL, add_device, add_link};
use super::tree::{HostTree, INTERFACES, RDMA_DEVICES};
use crate::sample::{Duplex, NodeId, PortError, PortKind, PortState};
use crate::sim::plan::{Plan, PortCounters};
use crate::sim::world::World;
use crate::units::Bytes;

const MELLANOX: &str = "0x15b3";
const AMAZON: &str = "0x1d0f";
const NETWORK_CLASS: &str = "0x020000";
/// A cabled port has been in use since long before the simulation starts, and has some old errors.
const OLD_BYTES: Bytes = Bytes::gib(40_000);
const OLD_ERRORS: u64 = 3;
/// The port waits for one tick, or is told once to slow down, for each so many bytes that it sends.
const BYTES_PER_CONGESTION_COUNT: u64 = 20_000_000;

struct ErrorFile {
    kind: PortError,
    name: &'static str,
    highest: u64,
}

const RDMA_ERRORS: [ErrorFile; 7] = [
    ErrorFile { kind: PortError::LinkDowned, name: "link_downed", highest: 255 },
    ErrorFile { kind: PortError::Recoveries, name: "link_error_recovery", highest: 255 },
    ErrorFile { kind: PortError::Symbols, name: "symbol_error", highest: 65_535 },
    ErrorFile { kind: PortError::Integrity, name: "local_link_integrity_errors", highest: 15 },
    ErrorFile { kind: PortError::Overruns, name: "excessive_buffer_overrun_errors", highest: 15 },
    ErrorFile { kind: PortError::Receive, name: "port_rcv_errors", highest: 65_535 },
    ErrorFile { kind: PortError::Discards, name: "port_xmit_discards", highest: 65_535 },
];

pub fn add_ports(tree: &mut HostTree, plan: &Plan) {
    add_software_interfaces(tree);
    for port in 0..plan.ports.len() {
        let card = add_card(tree, plan, port);
        if plan.ports[port].kind.is_rdma() {
            add_rdma_port(tree, plan, port, &card);
        } else {
            add_interface(tree, plan, port, &card);
        }
    }
    if plan.host.nccl_topology {
        tree.text("/var/run/nvidia-topologyd/virtualTopology.xml", nccl_topology(plan));
    }
}

fn add_software_interfaces(tree: &mut HostTree) {
    for (name, hardware_type, state) in [("lo", 772, "unknown"), ("docker0", 1, "down")] {
        let place = format!("devices/virtual/net/{name}");
        tree.add(format!("{INTERFACES}/{name}"), HostFile::Link(format!("../../{place}")));
        tree.text(format!("/sys/{place}/type"), hardware_type);
        tree.text(format!("/sys/{place}/operstate"), state);
        tree.text(format!("/sys/{place}/statistics/rx_bytes"), 0);
        tree.text(format!("/sys/{place}/statistics/tx_bytes"), 0);
    }
}

/// Adds a port's card and the PCIe port above it, and gives the card's directory.
fn add_card(tree: &mut HostTree, plan: &Plan, port: usize) -> String {
    let card = plan.ports[port].carrier.unwrap_or(port);
    let (chain, best) = (plan.card_chain(card), plan.best_card_link());
    let node = plan.ports[card].beside_gpu.map_or(NodeId(0), |gpu| plan.pcie.nodes[gpu]);
    let node = (!plan.host.virtual_machine).then_some(node);
    let link_now = move |world: &World| world.plan.card_link(card, world.now);
    if let [above @ .., _] = &chain[..]
        && !above.is_empty()
    {
        let vendor = if above.len() == 1 { INTEL } else { BROADCOM };
        let directory = add_device(tree, above, vendor, BRIDGE, node);
        add_link(tree, &directory, best, link_now);
    }
    let vendor = if plan.ports[card].kind == PortKind::Efa { AMAZON } else { MELLANOX };
    let directory = add_device(tree, &chain, vendor, NETWORK_CLASS, node);
    add_link(tree, &directory, best, link_now);
    directory
}

/// Adds a device to its class, and gives its directory.
fn add_to_class(tree: &mut HostTree, class: &str, plan: &Plan, port: usize, card: &str) -> String {
    let name = &plan.ports[port].name;
    let directory = format!("{card}/{}/{name}", class.rsplit('/').next().unwrap_or_default());
    let entry = format!("{class}/{name}");
    tree.add(&entry, HostFile::Link(directory.replacen("/sys", "../..", 1)));
    tree.belongs_to_port(entry, port);
    tree.belongs_to_port(directory.clone(), port);
    directory
}

fn state(world: &World, port: usize) -> PortState {
    world.plan.port_state(port, world.now).unwrap_or(PortState::Down)
}

fn bytes(world: &World, port: usize) -> Duplex<Bytes> {
    let old = if world.plan.ports[port].is_cabled { OLD_BYTES } else { Bytes::ZERO };
    world.port_meters.bytes(port, world.now).map(|bytes| bytes + old)
}

fn errors(world: &World, port: usize, kind: PortError) -> u64 {
    OLD_ERRORS + world.plan.port_errors(port, kind, world.now)
}

fn add_byte_counters(tree: &mut HostTree, port: usize, paths: Duplex<String>, unit: u64) {
    tree.live(paths.rx, move |world| (bytes(world, port).rx.0 / unit).to_string());
    tree.live(paths.tx, move |world| (bytes(world, port).tx.0 / unit).to_string());
}

fn add_rdma_port(tree: &mut HostTree, plan: &Plan, port: usize, card: &str) {
    let device = add_to_class(tree, RDMA_DEVICES, plan, port, card);
    let (directory, kind) = (format!("{device}/ports/1"), plan.ports[port].kind);
    tree.text(format!("{device}/board_id"), &plan.ports[port].board);
    tree.text(
        format!("{device}/node_type"),
        if kind == PortKind::OtherRdma { "4: RNIC" } else { "1: CA" },
    );
    let link_layer = match kind {
        PortKind::Infiniband => "InfiniBand",
        PortKind::Efa => "Unknown",
        _ => "Ethernet",
    };
    tree.text(format!("{directory}/link_layer"), link_layer);
    tree.live(format!("{directory}/state"), move |world| {
        match state(world, port) {
            PortState::Down => "1: DOWN",
            PortState::Initializing => "2: INIT",
            PortState::Active => "4: ACTIVE",
        }
        .to_owned()
    });
    tree.live(format!("{directory}/rate"), move |world| rate_text(world, port));
    add_rdma_counters(tree, plan, port, &directory);
}

fn rate_text(world: &World, port: usize) -> String {
    match world
        .plan
        .port_gigabits(port, world.now)
        .filter(|_| state(world, port) != PortState::Down)
    {
        None => "10 Gb/sec (4X SDR)".to_owned(),
        Some(gigabits @ ..=100) => format!("{gigabits} Gb/sec (4X EDR)"),
        Some(gigabits @ ..=200) => format!("{gigabits} Gb/sec (4X HDR)"),
        Some(gigabits) => format!("{gigabits} Gb/sec (4X NDR)"),
    }
}

fn add_rdma_counters(tree: &mut HostTree, plan: &Plan, port: usize, directory: &str) {
    let within = |name: &str| format!("{directory}/{name}");
    let standard =
        Duplex { rx: "counters/port_rcv_data", tx: "counters/port_xmit_data" }.map(within);
    let congestion = move |world: &World| {
        (world.port_meters.bytes(port, world.now).tx.0 / BYTES_PER_CONGESTION_COUNT).to_string()
    };
    match (plan.ports[port].counters, plan.ports[port].kind) {
        (PortCounters::Hidden, _) => return,
        (PortCounters::Refused, _) => {
            let errors = RDMA_ERRORS.iter().map(|file| within(&format!("counters/{}", file.name)));
            return errors
                .chain([standard.rx, standard.tx])
                .for_each(|path| tree.add(path, HostFile::Refusing));
        }
        (PortCounters::Stuck, _) => {
            tree.text(standard.rx, u32::MAX);
            tree.text(standard.tx, u32::MAX);
        }
        (PortCounters::Working, PortKind::Efa) => {
            let paths = Duplex { rx: "hw_counters/rx_bytes", tx: "hw_counters/tx_bytes" };
            add_byte_counters(tree, port, paths.map(within), 1);
            return tree.live(within("hw_counters/retrans_pkts"), congestion);
        }
        (PortCounters::Working, PortKind::OtherRdma) => {
            let paths = Duplex { rx: "hw_counters/ip4InOctets", tx: "hw_counters/ip4OutOctets" };
            add_byte_counters(tree, port, paths.map(within), 1);
            tree.text(within("hw_counters/ip6InOctets"), 0);
            return tree.text(within("hw_counters/ip6OutOctets"), 0);
        }
        (PortCounters::Working, _) => add_byte_counters(tree, port, standard, 4),
    }
    for ErrorFile { kind, name, highest } in RDMA_ERRORS {
        tree.live(within(&format!("counters/{name}")), move |world| {
            errors(world, port, kind).min(highest).to_string()
        });
    }
    let is_infiniband = plan.ports[port].kind == PortKind::Infiniband;
    tree.live(
        within(if is_infiniband {
            "counters/port_xmit_wait"
        } else {
            "hw_counters/rp_cnp_handled"
        }),
        congestion,
    );
}

fn add_interface(tree: &mut HostTree, plan: &Plan, port: usize, card: &str) {
    let directory = add_to_class(tree, INTERFACES, plan, port, card);
    let within = |name: &str| format!("{directory}/{name}");
    tree.text(within("type"), if plan.ports[port].kind == PortKind::Ipoib { 32 } else { 1 });
    tree.live(within("operstate"), move |world| {
        if state(world, port) == PortState::Active { "up" } else { "down" }.to_owned()
    });
    tree.live(within("speed"), move |world| {
        let gigabits = world.plan.port_gigabits(port, world.now);
        gigabits.map_or(-1, |gigabits| i64::from(gigabits) * 1000).to_string()
    });
    let paths = Duplex { rx: "statistics/rx_bytes", tx: "statistics/tx_bytes" };
    add_byte_counters(tree, port, paths.map(within), 1);
    for (name, kind) in [
        ("carrier_down_count", PortError::LinkDowned),
        ("statistics/rx_crc_errors", PortError::Receive),
    ] {
        tree.live(within(name), move |world| errors(world, port, kind).to_string());
    }
}

/// The file puts each GPU on a switch of its own, with the card that is beside it.
fn nccl_topology(plan: &Plan) -> String {
    let mut lines = vec!["<system version=\"1\">".to_owned()];
    for gpu in plan.gpus() {
        let ports = (0..plan.ports.len()).filter(|port| plan.ports[*port].beside_gpu == Some(gpu));
        let devices =
            ports.filter_map(|port| plan.card_chain(port).pop()).chain([plan.bus_id(gpu)]);
        lines.push(format!(
            "<cpu numaid=\"{}\"><pci busid=\"ffff:{gpu:02x}:01.0\">",
            plan.pcie.nodes[gpu]
        ));
        lines.extend(devices.map(|device| format!("  <pci busid=\"{device}\"/>")));
        lines.push("</pci></cpu>".to_owned());
    }
    lines.join("\n") + "\n</system>"
}
