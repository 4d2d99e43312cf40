//! Finds the ports that are worth watching. Nothing here makes a device's firmware do any work.

use super::link_state::{INTERFACES, interface_state};
use crate::collect::pci;
use crate::driver::Host;
use crate::sample::{BusId, PortKind, PortName, PortState, Text};

const RDMA_DEVICES: &str = "/sys/class/infiniband";
/// On HGX B200 and B300, these boards manage the NVSwitch. They look like active ports, and each
/// read of their counters writes an error to the kernel's log.
const MANAGEMENT_BOARDS: [&str; 2] = ["MT_0000001121", "NVD0000000079"];
const AMAZON: &str = "0x1d0f";

// These are the kernel's numbers for the types of interface.
const ETHERNET: &str = "1";
const IPOIB: &str = "32";
const LOOPBACK: &str = "772";

#[derive(Clone, Debug, PartialEq)]
pub struct FoundPort {
    pub name: PortName,
    pub kind: PortKind,
    pub directory: String,
    pub board: Option<Text>,
    pub bus_id: Option<BusId>,
    pub is_virtual_function: bool,
}

#[derive(Default)]
pub struct FoundPorts {
    /// RDMA ports come first.
    pub ports: Vec<FoundPort>,
    pub management_devices: Vec<Option<BusId>>,
}

/// The names in the two directories. The ports need finding again only when these change.
#[derive(PartialEq, Eq)]
pub struct DeviceNames {
    rdma: Vec<String>,
    interfaces: Vec<String>,
}

impl DeviceNames {
    pub fn read(host: &dyn Host) -> Self {
        let mut names = Self { rdma: host.list(RDMA_DEVICES), interfaces: host.list(INTERFACES) };
        // This puts `mlx5_2` before `mlx5_10`.
        names.rdma.sort_by_key(String::len);
        names
    }
}

pub fn find_ports(host: &dyn Host, names: &DeviceNames) -> FoundPorts {
    let mut found = FoundPorts::default();
    for device in &names.rdma {
        add_rdma_device(host, device, &mut found);
    }
    found.ports.sort_by_key(|port| port.is_virtual_function);
    let mut interfaces = chosen_interfaces(host, &names.interfaces);
    interfaces
        .retain(|port| port.bus_id.is_none() || !found.management_devices.contains(&port.bus_id));
    found.ports.extend(interfaces);
    found
}

fn attribute(host: &dyn Host, directory: &str, name: &str) -> Option<String> {
    Some(host.read(&format!("{directory}/{name}"))?.trim().to_owned())
}

/// An entry of a class is a link into the tree of devices, and its card is the last address there.
fn card_in(link_target: &str) -> Option<BusId> {
    pci::addresses_in(link_target).pop()
}

fn is_virtual_function(host: &dyn Host, card: Option<&BusId>) -> bool {
    card.is_some_and(|card| pci::link_target(host, card, "physfn").is_some())
}

fn add_rdma_device(host: &dyn Host, device: &str, found: &mut FoundPorts) {
    let directory = format!("{RDMA_DEVICES}/{device}");
    let bus_id = host.read_link(&directory).and_then(|target| card_in(&target));
    let board = attribute(host, &directory, "board_id").filter(|board| !board.is_empty());
    if board.as_deref().is_some_and(|board| MANAGEMENT_BOARDS.contains(&board)) {
        return found.management_devices.push(bus_id);
    }
    let listed = host.list(&format!("{directory}/ports"));
    for number in listed.iter().filter_map(|number| number.parse().ok()) {
        let port_directory = format!("{directory}/ports/{number}");
        found.ports.push(FoundPort {
            name: PortName { device: device.into(), number: Some(number) },
            kind: rdma_kind(host, &directory, &port_directory, bus_id.as_ref()),
            directory: port_directory,
            board: board.as_ref().map(Text::from),
            is_virtual_function: is_virtual_function(host, bus_id.as_ref()),
            bus_id: bus_id.clone(),
        });
    }
}

fn rdma_kind(host: &dyn Host, device: &str, port: &str, card: Option<&BusId>) -> PortKind {
    let is_iwarp = attribute(host, device, "node_type").is_some_and(|kind| kind.ends_with("RNIC"));
    match attribute(host, port, "link_layer").as_deref() {
        _ if card.is_some_and(|card| pci::is_from_vendor(host, card, AMAZON)) => PortKind::Efa,
        _ if is_iwarp => PortKind::OtherRdma,
        Some("InfiniBand") => PortKind::Infiniband,
        Some("Ethernet") => PortKind::Roce,
        _ => PortKind::OtherRdma,
    }
}

/// Of the interfaces, only those of the first of these ranks that has any are watched.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum InterfaceRank {
    Physical,
    /// A container has only these, and a laptop may have only a wireless one.
    OtherWorking,
    Loopback,
}

struct Interface {
    port: FoundPort,
    rank: InterfaceRank,
}

fn chosen_interfaces(host: &dyn Host, names: &[String]) -> Vec<FoundPort> {
    let all: Vec<Interface> = names.iter().filter_map(|name| interface(host, name)).collect();
    let best_rank = all.iter().map(|interface| interface.rank).min();
    let chosen = all.into_iter().filter(|interface| Some(interface.rank) == best_rank);
    chosen.map(|interface| interface.port).collect()
}

fn interface(host: &dyn Host, name: &str) -> Option<Interface> {
    let directory = format!("{INTERFACES}/{name}");
    let target = host.read_link(&directory)?;
    let hardware_type = attribute(host, &directory, "type")?;
    let rank = if hardware_type == LOOPBACK {
        InterfaceRank::Loopback
    } else if !is_software(&target) && is_wired_port(host, &directory, &hardware_type) {
        InterfaceRank::Physical
    } else if interface_state(&attribute(host, &directory, "operstate")?) == PortState::Active {
        InterfaceRank::OtherWorking
    } else {
        return None;
    };
    let bus_id = card_in(&target);
    let port = FoundPort {
        name: PortName { device: name.into(), number: None },
        kind: if hardware_type == IPOIB { PortKind::Ipoib } else { PortKind::Ethernet },
        directory,
        board: None,
        is_virtual_function: is_virtual_function(host, bus_id.as_ref()),
        bus_id,
    };
    Some(Interface { port, rank })
}

fn is_software(link_target: &str) -> bool {
    link_target.contains("/devices/virtual/")
}

fn is_wired_port(host: &dyn Host, directory: &str, hardware_type: &str) -> bool {
    let is_wireless = host.read_link(&format!("{directory}/phy80211")).is_some();
    [ETHERNET, IPOIB].contains(&hardware_type)
        && !is_wireless
        && !is_counted_by_its_master(host, directory)
}

/// Azure pairs a fast virtual function with a synthetic card, whose counters include its bytes.
/// A bond or a bridge is no such master, since it is software and so is left out itself.
fn is_counted_by_its_master(host: &dyn Host, directory: &str) -> bool {
    let Some(master) = host.read_link(&format!("{directory}/master")) else { return false };
    let name = master.rsplit('/').next().unwrap_or_default();
    host.read_link(&format!("{INTERFACES}/{name}")).is_some_and(|target| !is_software(&target))
}
