//! What sysfs, and the driver's files in procfs, say about PCI devices.

use crate::driver::Host;
use crate::sample::{BusId, Hop, Missing, NodeId, PcieLink, Reading};
use crate::units::Rate;

const DEVICES: &str = "/sys/bus/pci/devices";
const NVIDIA: &str = "0x10de";

fn attribute(host: &dyn Host, device: &BusId, name: &str) -> Option<String> {
    Some(host.read(&format!("{DEVICES}/{device}/{name}"))?.trim().to_owned())
}

/// The last part of where one of the device's symbolic links leads.
pub fn link_target(host: &dyn Host, device: &BusId, name: &str) -> Option<String> {
    let target = host.read_link(&format!("{DEVICES}/{device}/{name}"))?;
    target.rsplit('/').next().map(str::to_owned)
}

/// The value of a line such as `Device Minor: 3`, in one of the driver's files about a GPU.
pub fn driver_says(host: &dyn Host, gpu: &BusId, file: &str, key: &str) -> Option<String> {
    let text = host.read(&format!("/proc/driver/nvidia/gpus/{gpu}/{file}"))?;
    text.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim().to_owned()))
}

/// `which` is `current` or `max`.
fn link(host: &dyn Host, device: &BusId, which: &str) -> Reading<PcieLink> {
    const GIGATRANSFERS: [&str; 7] = ["2.5", "5", "8", "16", "32", "64", "128"];
    let speed = attribute(host, device, &format!("{which}_link_speed"));
    let width = attribute(host, device, &format!("{which}_link_width"));
    let (speed, width) = speed.zip(width).ok_or(Missing::Unsupported)?;
    let transfers = speed.split_whitespace().next().unwrap_or_default().trim_end_matches(".0");
    let generation = (1..).zip(GIGATRANSFERS).find(|(_, known)| *known == transfers);
    PcieLink::checked(
        generation.map_or(0, |(generation, _)| generation),
        width.parse().unwrap_or(0),
    )
}

pub fn current_link(host: &dyn Host, device: &BusId) -> Option<PcieLink> {
    link(host, device, "current").ok()
}

pub fn node(host: &dyn Host, device: &BusId) -> Option<NodeId> {
    attribute(host, device, "numa_node")?.parse().ok().map(NodeId)
}

pub fn device_id(host: &dyn Host, device: &BusId) -> Option<u32> {
    u32::from_str_radix(attribute(host, device, "device")?.trim_start_matches("0x"), 16).ok()
}

pub fn is_gpu(host: &dyn Host, device: &BusId) -> bool {
    attribute(host, device, "class").is_some_and(|class| class.starts_with("0x03"))
}

pub fn is_from_vendor(host: &dyn Host, device: &BusId, vendor: &str) -> bool {
    attribute(host, device, "vendor").as_deref() == Some(vendor)
}

pub fn nvidia_gpus(host: &dyn Host) -> Vec<BusId> {
    (host.list(DEVICES).iter())
        .filter_map(|name| BusId::parse(name))
        .filter(|device| is_from_vendor(host, device, NVIDIA))
        .filter(|device| is_gpu(host, device))
        .collect()
}

/// The kernel marks a device as removable when it is below a Thunderbolt or USB4 port. It does not
/// mark those in a server's hot-plug slots.
pub fn is_tunnelled(host: &dyn Host, gpu: &BusId) -> bool {
    attribute(host, gpu, "removable").as_deref() == Some("removable")
}

/// Whether the GPU would power down if nothing used it, as a laptop's does.
pub fn sleeps_when_idle(host: &dyn Host, gpu: &BusId) -> bool {
    attribute(host, gpu, "power/control").as_deref() == Some("auto")
        && driver_says(host, gpu, "power", "Runtime D3 status")
            .map_or_else(|| is_laptop(host), |status| status.starts_with("Enabled"))
}

pub fn is_laptop(host: &dyn Host) -> bool {
    /// SMBIOS's numbers for portable, laptop, notebook, sub-notebook, tablet, convertible and
    /// detachable.
    const PORTABLE: [&str; 7] = ["8", "9", "10", "14", "30", "31", "32"];
    host.read("/sys/class/dmi/id/chassis_type").is_some_and(|kind| PORTABLE.contains(&kind.trim()))
}

/// The PCI devices that a path in sysfs leads through, the topmost first.
pub fn addresses_in(path: &str) -> Vec<BusId> {
    path.split('/').filter(|part| !part.starts_with("pci")).filter_map(BusId::parse).collect()
}

/// The devices from the root port down to `device` itself.
pub fn chain_down_to(host: &dyn Host, device: &BusId) -> Vec<BusId> {
    addresses_in(&host.read_link(&format!("{DEVICES}/{device}")).unwrap_or_default())
}

/// The links from the root port down to a GPU or a network card.
pub fn hops(host: &dyn Host, card: &BusId, virtual_machine: bool) -> Vec<Hop> {
    let chain = chain_down_to(host, card);
    // Ports and the devices below them alternate, and a switch is one of each.
    let (_, pairs) = chain.as_rchunks();
    let mut hops: Vec<Hop> = pairs.iter().map(|[port, device]| hop(host, port, device)).collect();
    if virtual_machine {
        hops.iter_mut().for_each(Hop::distrust);
    } else if is_tunnelled(host, card) {
        hops.iter_mut().filter(|hop| may_be_nominal(hop)).for_each(Hop::distrust);
    }
    hops
}

fn hop(host: &dyn Host, port: &BusId, device: &BusId) -> Hop {
    let best =
        link(host, port, "max").and_then(|above| Ok(above.common(link(host, device, "max")?)));
    // The generation drops at idle, but the width stays as it trained.
    let trained =
        best.and_then(|best| Ok(PcieLink { width: link(host, port, "current")?.width, ..best }));
    Hop { port: port.clone(), link: trained, best, claimed: None }
}

/// The ports at the ends of a tunnel claim Gen1, whatever the tunnel carries.
fn may_be_nominal(hop: &Hop) -> bool {
    hop.best.is_ok_and(|best| best.generation == 1)
}

/// Whether traffic has shown a hop's speed to be nominal. Older kernels do not mark tunnels.
pub fn is_disproved(hop: &Hop, seen: Rate) -> bool {
    may_be_nominal(hop) && hop.link.is_ok_and(|link| seen > link.ceiling())
}
