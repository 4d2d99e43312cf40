//! The PCIe tree and its addresses.

use crate::sample::{NodeId, PcieLink, PeerAccess};

#[derive(Debug)]
pub struct Pcie {
    pub slot: PcieLink,
    pub uplink: PcieLink,
    /// This is `None` where each GPU has a root port to itself.
    pub per_switch: Option<usize>,
    /// The list gives the nearest node of each GPU.
    pub nodes: Vec<NodeId>,
    pub shared_host_bridge: bool,
    /// A VM's emulated root port claims this link, whatever the real one is.
    pub emulated_bridge: Option<PcieLink>,
    /// The uplink may be a USB4 tunnel, whose port claims Gen1 x1 whatever it carries.
    pub tunnel: bool,
    /// This holds for the pairs that NVLink does not join.
    pub peer_access: PeerAccess,
    pub peer_slots: usize,
}

/// Each root port gets 32 bus numbers, so a PCI domain holds eight.
const PORTS_PER_DOMAIN: usize = 8;

impl Pcie {
    /// Returns the number of the root port above a GPU, which the GPUs on one switch share.
    pub fn group(&self, gpu: usize) -> usize {
        gpu / self.per_switch.unwrap_or(1)
    }

    pub(super) fn address(group: usize, bus: usize, device: usize) -> String {
        let bus = group % PORTS_PER_DOMAIN * 32 + 8 + bus;
        format!("{:04x}:{bus:02x}:{device:02x}.0", group / PORTS_PER_DOMAIN)
    }

    /// Identifies the host bridge that a GPU is under by the number of its first root port.
    pub(super) fn host_bridge(&self, gpu: usize) -> usize {
        let first = (0..gpu).find(|other| self.share_a_host_bridge(gpu, *other));
        self.group(first.unwrap_or(gpu))
    }

    fn share_a_host_bridge(&self, one: usize, other: usize) -> bool {
        self.shared_host_bridge
            && self.nodes[one] == self.nodes[other]
            && self.group(one) / PORTS_PER_DOMAIN == self.group(other) / PORTS_PER_DOMAIN
    }

    pub fn nvswitch_address(switch: usize) -> String {
        format!("0000:{:02x}:{:02x}.0", 1 + switch % 6, switch / 6)
    }
}
