//! Formats of sysfs and procfs that both the collector and the loads read.

use std::ops::RangeInclusive;

use super::host::Host;
use crate::sample::{NodeId, NumaNode};
use crate::units::Bytes;

const NODES: &str = "/sys/devices/system/node";
const MOST_CPUS: usize = 8192;

/// Reads sysfs's `0-3,8` form.
pub fn parse_cpu_list(text: &str) -> Vec<usize> {
    text.trim().split(',').filter_map(parse_cpu_range).flatten().collect()
}

fn parse_cpu_range(text: &str) -> Option<RangeInclusive<usize>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(first.parse().ok()?..=last.parse::<usize>().ok()?.min(MOST_CPUS))
}

/// Reads the value of a line such as `MemTotal:  1024 kB`.
pub fn read_kib_field(text: &str, name: &str) -> Option<Bytes> {
    let (_, rest) = text.split_once(&format!("{name}:"))?;
    rest.split_whitespace().next()?.parse().ok().map(Bytes::kib)
}

pub fn numa_nodes(host: &dyn Host) -> Vec<NumaNode> {
    let mut nodes: Vec<NumaNode> =
        host.list(NODES).iter().filter_map(|entry| read_node(host, entry)).collect();
    nodes.sort_by_key(|node| node.id);
    nodes
}

fn read_node(host: &dyn Host, entry: &str) -> Option<NumaNode> {
    let id = NodeId(entry.strip_prefix("node")?.parse().ok()?);
    let cpus = host.read(&format!("{NODES}/{entry}/cpulist")).unwrap_or_default().into();
    let total = host
        .read(&format!("{NODES}/{entry}/meminfo"))
        .and_then(|text| read_kib_field(&text, "MemTotal"));
    Some(NumaNode { id, cpus, has_memory: total != Some(Bytes::ZERO) })
}
