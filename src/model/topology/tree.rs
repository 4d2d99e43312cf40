//! The PCIe tree as a list of lines, and the guides that join them when it is drawn.

use super::ceilings::narrowest_hop;
use crate::sample::{
    BusId, GpuId, GpuInfo, Hop, Machine, NodeId, PcieLink, PortId, PortInfo, PortKind,
};
use crate::units::counted;

/// A line of the PCIe tree. Lines come in depth-first order.
#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    pub depth: usize,
    pub kind: BranchKind,
    /// This link leads down to the switch, the GPU or the network card.
    pub link: Option<PcieLink>,
    /// That link is the bottleneck for a GPU below it.
    pub narrowest: bool,
    /// These GPUs are at or below this line.
    pub gpus: Vec<GpuId>,
    pub ports: Vec<PortId>,
}

impl Branch {
    pub fn is_shared_uplink(&self) -> bool {
        matches!(self.kind, BranchKind::Uplink(_)) && self.gpus.len() + self.ports.len() > 1
    }

    /// With GPUDirect, bytes pass between a GPU and a port without going up any further. They are
    /// then in the sum of both devices' traffic, but not on the link above them.
    pub fn may_keep_traffic_below(&self) -> bool {
        !self.gpus.is_empty() && !self.ports.is_empty()
    }

    /// Who is below this line: `2 GPUs and 1 port`.
    pub fn devices(&self) -> String {
        let gpus = (!self.gpus.is_empty()).then(|| counted(self.gpus.len(), "GPU"));
        let ports = (!self.ports.is_empty()).then(|| counted(self.ports.len(), "port"));
        gpus.into_iter().chain(ports).collect::<Vec<_>>().join(" and ")
    }

    /// The GPU that this line stands for, if it is not a node or a switch.
    pub fn gpu(&self) -> Option<GpuId> {
        match self.kind {
            BranchKind::Gpu(id) => Some(id),
            BranchKind::Node(_) | BranchKind::Uplink(_) | BranchKind::Port(_) => None,
        }
    }

    pub fn port(&self) -> Option<PortId> {
        if let BranchKind::Port(id) = self.kind { Some(id) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum BranchKind {
    /// It holds `None` where the system names no node.
    Node(Option<NodeId>),
    /// A switch is named by the port above it.
    Uplink(BusId),
    Gpu(GpuId),
    Port(PortId),
}

/// A GPU or a network port, at the end of a path through the tree.
struct Leaf<'a> {
    kind: BranchKind,
    node: Option<NodeId>,
    hops: &'a [Hop],
    narrowest_hop: Option<&'a Hop>,
    /// This stands in where the last hop tells nothing.
    best_link: Option<PcieLink>,
}

impl<'a> Leaf<'a> {
    fn of_gpu(gpu: &'a GpuInfo) -> Self {
        Self {
            kind: BranchKind::Gpu(gpu.id),
            node: gpu.node,
            hops: &gpu.hops,
            narrowest_hop: narrowest_hop(gpu),
            best_link: gpu.best_link.ok(),
        }
    }

    /// IP over InfiniBand is no card of its own, and a software interface is none at all.
    fn of_port(port: &'a PortInfo) -> Option<Self> {
        (port.bus_id.is_some() && port.kind != PortKind::Ipoib).then(|| Self {
            kind: BranchKind::Port(port.id),
            node: port.node,
            hops: &port.hops,
            narrowest_hop: None,
            best_link: None,
        })
    }

    fn ports_above(&self) -> Vec<&'a BusId> {
        self.hops.iter().map(|hop| &hop.port).collect()
    }

    /// The lines that the tree would have if this were the only device.
    fn path(&self) -> Vec<Branch> {
        let uplinks = self.hops.split_last().map(|(_, uplinks)| uplinks).unwrap_or_default();
        let mut path = vec![self.branch(0, BranchKind::Node(self.node), None)];
        for hop in uplinks {
            path.push(self.branch(path.len(), BranchKind::Uplink(hop.port.clone()), Some(hop)));
        }
        let own = self.branch(path.len(), self.kind.clone(), self.hops.last());
        path.push(Branch { link: own.link.or(self.best_link), ..own });
        path
    }

    fn branch(&self, depth: usize, kind: BranchKind, hop: Option<&Hop>) -> Branch {
        Branch {
            depth,
            kind,
            link: hop.and_then(|hop| hop.link.ok()),
            narrowest: hop.is_some() && hop == self.narrowest_hop,
            gpus: if let BranchKind::Gpu(id) = self.kind { vec![id] } else { Vec::new() },
            ports: if let BranchKind::Port(id) = self.kind { vec![id] } else { Vec::new() },
        }
    }
}

pub fn tree(machine: &Machine) -> Vec<Branch> {
    let gpus = machine.gpus.iter().map(|gpu| Leaf::of_gpu(gpu));
    let ports = machine.ports().iter().filter_map(|port| Leaf::of_port(port));
    let mut leaves: Vec<Leaf<'_>> = gpus.chain(ports).collect();
    // This order keeps the devices below one switch together, so that the lines come out depth first.
    leaves.sort_by_cached_key(|leaf| (leaf.node, leaf.ports_above()));
    let mut lines: Vec<Branch> = Vec::new();
    for branch in leaves.iter().flat_map(Leaf::path) {
        match lines.iter_mut().rfind(|line| line.kind == branch.kind) {
            Some(line) => {
                line.gpus.extend(branch.gpus);
                line.ports.extend(branch.ports);
                line.narrowest |= branch.narrowest;
            }
            None => lines.push(branch),
        }
    }
    lines
}

/// The pieces from which the guides of a tree are drawn. They should all be of one width.
pub struct GuideGlyphs {
    /// This leads to a line that has a later sibling.
    pub fork: &'static str,
    /// This leads to the last of its siblings.
    pub last: &'static str,
    /// This passes by on the way to a later sibling of an ancestor.
    pub trunk: &'static str,
    pub blank: &'static str,
}

/// The guides that stand before the line at `index`, and join it to the lines above and below.
pub fn guides(branches: &[Branch], index: usize, glyphs: &GuideGlyphs) -> String {
    let (own_depth, later) = (branches[index].depth, &branches[index + 1..]);
    (1..=own_depth)
        .map(|depth| match (depth == own_depth, continues_at(depth, later)) {
            (true, true) => glyphs.fork,
            (true, false) => glyphs.last,
            (false, true) => glyphs.trunk,
            (false, false) => glyphs.blank,
        })
        .collect()
}

/// Whether another line at `depth` comes before the tree goes back up above that depth.
fn continues_at(depth: usize, later: &[Branch]) -> bool {
    later.iter().find(|line| line.depth <= depth).is_some_and(|line| line.depth == depth)
}
