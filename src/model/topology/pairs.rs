//! The way between each two places.

use super::ceilings::{gpu_at, is_unwatched, route_ceiling};
use crate::sample::{GpuInfo, Keyword, Machine, Missing, PeerAccess, Place, Reading, Route};
use crate::units::Rate;

/// The way from one place to another.
#[derive(Clone, Debug, PartialEq)]
pub struct Pair {
    pub from: Place,
    pub to: Place,
    /// This is as in `nvidia-smi topo -m` (`NV18`, `PIX`, `SYS`), or `PCIe` or `C2C` to the host.
    pub label: String,
    /// A copy takes this route by default.
    pub route: Route,
    pub ceiling: Option<Rate>,
    /// This is `Unsupported` to and from the host.
    pub access: Reading<PeerAccess>,
}

pub fn pair(machine: &Machine, from: Place, to: Place) -> Pair {
    let mut pair = Pair {
        from,
        to,
        label: String::new(),
        route: Route::Unknown,
        ceiling: None,
        access: Err(Missing::Unsupported),
    };
    match (gpu_at(machine, from), gpu_at(machine, to)) {
        _ if is_unwatched(machine, from) || is_unwatched(machine, to) => pair.label.push('?'),
        _ if from == to => {
            pair.label.push('X');
            pair.route = Route::Local;
        }
        (Some(source), Some(target)) => {
            pair.label = label_between(source, target);
            pair.access = source.peer(target.id).map_or(Err(Missing::Stale), |peer| peer.access);
            if let Ok(access) = pair.access {
                pair.route = source.route_to(target, access == PeerAccess::Allowed);
            }
        }
        (Some(gpu), None) | (None, Some(gpu)) => {
            pair.label.push_str(if gpu.c2c.is_some() { "C2C" } else { "PCIe" });
            pair.route = gpu.host_route();
        }
        (None, None) => pair.label.push('?'),
    }
    if pair.route != Route::Unknown {
        pair.ceiling = route_ceiling(machine, from, to, pair.route);
    }
    pair
}

fn label_between(source: &GpuInfo, target: &GpuInfo) -> String {
    let closeness = source.peer(target.id).and_then(|peer| peer.closeness.ok());
    match source.links_to(target).len() {
        0 => closeness.map_or("?".to_owned(), |closeness| closeness.word().to_uppercase()),
        links => format!("NV{links}"),
    }
}

/// Lists the GPUs, and then the host.
pub fn places(machine: &Machine) -> Vec<Place> {
    machine.gpus.iter().map(|gpu| Place::Gpu(gpu.id)).chain([Place::Host]).collect()
}

/// Lists every ordered pair of different places.
pub fn pairs(machine: &Machine) -> Vec<Pair> {
    let places = places(machine);
    let ordered = places.iter().flat_map(|from| places.iter().map(move |to| (*from, *to)));
    ordered.filter(|(from, to)| from != to).map(|(from, to)| pair(machine, from, to)).collect()
}

/// The explanation of the route labels that start with `prefix`.
struct LabelLegend {
    prefix: &'static str,
    text: &'static str,
}

const LEGENDS: [LabelLegend; 6] = [
    LabelLegend { prefix: "NV", text: "NV# = that many NVLinks" },
    LabelLegend { prefix: "PIX", text: "PIX = one PCIe switch" },
    LabelLegend { prefix: "PXB", text: "PXB = several PCIe switches" },
    LabelLegend { prefix: "PHB", text: "PHB = a CPU's host bridge" },
    LabelLegend { prefix: "NODE", text: "NODE = host bridges of one NUMA node" },
    LabelLegend { prefix: "SYS", text: "SYS = across NUMA nodes" },
];

/// Explains those of nvidia-smi's labels that are among `labels`.
pub fn label_legends(labels: &[&str]) -> Vec<&'static str> {
    (LEGENDS.iter())
        .filter(|legend| labels.iter().any(|label| label.starts_with(legend.prefix)))
        .map(|legend| legend.text)
        .collect()
}
