//! What sysfs says about PCI devices.

use crate::driver::Host;
use crate::sample::{BusId, Hop, Missing, NodeId, PcieLink, Reading};

const DEVICES: &str = "/sys/bus/pci/devices";

fn attribute(host: &dyn Host, device: &BusId, name: &str) -> Option<String> {
    Some(host.read(&format!("{DEVICES}/{device}/{name}"))?.trim().to_owned())
}

/// `which` is `current` or `max`.
fn link(host: &dyn Host, device: &BusId, which: &str) -> Reading<PcieLink> {
    let read =
        |name| attribute(host, device, &format!("{which}_link_{name}")).ok_or(Missing::Unsupported);
    let speed = read("speed")?;
    let transfers = speed.split_whitespace().next().unwrap_or_default().trim_end_matches(".0");
    let generation =
        (1..).zip(["2.5", "5", "8", "16", "32", "64", "128"]).find(|known| known.1 == transfers);
    PcieLink::checked(generation.map_or(0, |known| known.0), read("width")?.parse().unwrap_or(0))
}

pub fn node(host: &dyn Host, device: &BusId) -> Option<NodeId> {
    attribute(host, device, "numa_node")?.parse().ok().map(NodeId)
}

pub fn is_gpu(host: &dyn Host, device: &BusId) -> bool {
    attribute(host, device, "class").is_some_and(|class| class.starts_with("0x03"))
}

pub fn nvidia_gpus(host: &dyn Host) -> Vec<(BusId, Option<PcieLink>)> {
    let devices = host.list(DEVICES).into_iter().filter_map(|name| BusId::parse(&name));
    let gpus = devices.filter(|device| {
        attribute(host, device, "vendor").as_deref() == Some("0x10de") && is_gpu(host, device)
    });
    gpus.map(|gpu| (gpu.clone(), link(host, &gpu, "current").ok())).collect()
}

/// The links from the root port down to `gpu`. A VM's bridges are emulated, so what they claim
/// about their links is left out.
pub fn hops(host: &dyn Host, gpu: &BusId, virtual_machine: bool) -> Vec<Hop> {
    let path = host.read_link(&format!("{DEVICES}/{gpu}")).unwrap_or_default();
    let chain: Vec<BusId> =
        path.split('/').filter(|part| !part.starts_with("pci")).filter_map(BusId::parse).collect();
    // Ports and the devices below them alternate; a switch is one of each.
    let hop = |[port, device]: &[BusId; 2]| {
        let best = match (link(host, port, "max"), link(host, device, "max")) {
            _ if virtual_machine => Err(Missing::Unsupported),
            (above, below) => above.and_then(|above| Ok(above.common(below?))),
        };
        // The generation drops at idle; the width stays as it trained.
        let link = best
            .and_then(|best| Ok(PcieLink { width: link(host, port, "current")?.width, ..best }));
        Hop { port: port.clone(), link, best }
    };
    chain.as_rchunks().1.iter().map(hop).collect()
}
