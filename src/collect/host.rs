//! Facts about the host.

use super::pci;
use crate::driver::{Host, numa_nodes, read_kib_field};
use crate::sample::{HostInfo, NodeMemory, NumaNode, Text};

/// The kernel gives the first PID namespace this fixed inode.
const FIRST_PID_NAMESPACE: &str = "pid:[4026531836]";

fn exists(host: &dyn Host, path: &str) -> bool {
    host.read(path).is_some()
}

pub fn host_name(host: &dyn Host) -> Text {
    host.read("/proc/sys/kernel/hostname").unwrap_or_default().into()
}

pub fn describe(host: &dyn Host) -> HostInfo {
    let sees_all_processes =
        host.read_link("/proc/self/ns/pid").as_deref() == Some(FIRST_PID_NAMESPACE);
    HostInfo {
        name: host_name(host),
        virtual_machine: host
            .read("/proc/cpuinfo")
            .is_some_and(|cpus| cpus.contains(" hypervisor")),
        container: !sees_all_processes
            || exists(host, "/.dockerenv")
            || exists(host, "/run/.containerenv"),
        iommu: !host.list("/sys/class/iommu").is_empty(),
        sees_all_processes,
        sees_other_users: exists(host, "/proc/1/stat"),
        nodes: numa_nodes(host),
        laptop: pci::is_laptop(host),
        ..HostInfo::default()
    }
}

pub fn node_memory(host: &dyn Host, nodes: &[NumaNode]) -> Vec<NodeMemory> {
    nodes.iter().filter(|node| node.has_memory).filter_map(|node| memory_of(host, node)).collect()
}

fn memory_of(host: &dyn Host, node: &NumaNode) -> Option<NodeMemory> {
    let text = host.read(&format!("/sys/devices/system/node/node{}/meminfo", node.id))?;
    Some(NodeMemory {
        node: node.id,
        total: read_kib_field(&text, "MemTotal")?,
        free: read_kib_field(&text, "MemFree")?,
    })
}
