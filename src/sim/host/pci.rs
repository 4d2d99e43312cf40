//! The files that every PCI device has.

use super::file::HostFile;
use super::tree::{HostTree, PCI_DEVICES};
use crate::sample::{NodeId, PcieLink};
use crate::sim::world::World;

pub const INTEL: &str = "0x8086";
pub const BROADCOM: &str = "0x1000";
pub const BRIDGE: &str = "0x060400";

/// Adds the last device of `chain`, and gives its directory.
pub fn add_device(
    tree: &mut HostTree,
    chain: &[String],
    vendor: &str,
    class: &str,
    node: Option<NodeId>,
) -> String {
    let root_bus = chain[0].rsplit_once(':').map_or("", |(bus, _)| bus);
    let place = format!("devices/pci{root_bus}/{}", chain.join("/"));
    tree.add(
        format!("{PCI_DEVICES}/{}", chain[chain.len() - 1]),
        HostFile::Link(format!("../../../{place}")),
    );
    tree.text(format!("/sys/{place}/vendor"), vendor);
    tree.text(format!("/sys/{place}/class"), class);
    tree.text(format!("/sys/{place}/numa_node"), node.map_or(-1, |node| i64::from(node.0)));
    format!("/sys/{place}")
}

fn link_speed(link: PcieLink) -> String {
    let transfers = match link.generation {
        0 | 1 => 2.5,
        2 => 5.0,
        generation => f64::from(1_u32 << generation),
    };
    format!("{transfers:.1} GT/s PCIe")
}

pub fn add_link(
    tree: &mut HostTree,
    directory: &str,
    best: PcieLink,
    now: impl Fn(&World) -> PcieLink + Copy + Send + Sync + 'static,
) {
    tree.text(format!("{directory}/max_link_speed"), link_speed(best));
    tree.text(format!("{directory}/max_link_width"), best.width);
    tree.live(format!("{directory}/current_link_speed"), move |world| link_speed(now(world)));
    tree.live(format!("{directory}/current_link_width"), move |world| now(world).width.to_string());
}
