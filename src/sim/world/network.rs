//! The way that a transfer takes: what limits it, and which counters see it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::meter::Meter;
use crate::sample::{NodeId, PcieLink};
use crate::sim::plan::{Defect, DuplexRate, MemoryPlace, Plan};
use crate::units::{Moment, Rate};

/// Each direction's acknowledgements and read requests take room from the other, so that a link
/// which carries 55 GB/s one way carries 103 both ways.
const DUPLEX_SHARE: f64 = 103.0 / 110.0;
/// The best kernel reaches this share of the memory's peak rate.
const VRAM_SHARE: f64 = 0.88;
const UNLIMITED: Rate = Rate(f64::INFINITY);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TransferRoute {
    In {
        gpu: usize,
        node: NodeId,
    },
    Out {
        gpu: usize,
        node: NodeId,
    },
    Direct {
        from: usize,
        to: usize,
    },
    Staged {
        from: usize,
        to: usize,
    },
    /// A copy within one GPU reads and writes each byte, so it loads the memory twice.
    Local(usize),
    /// The work only reads or only writes, so it loads the memory once.
    Vram(usize),
    /// The transfer crosses none of the GPUs' links.
    Nowhere,
}

impl TransferRoute {
    pub fn between(from: MemoryPlace, to: MemoryPlace, direct: bool) -> Self {
        match (from, to) {
            (MemoryPlace::Host(_), MemoryPlace::Host(_)) => Self::Nowhere,
            (MemoryPlace::Host(node), MemoryPlace::Gpu(gpu)) => Self::In { gpu, node },
            (MemoryPlace::Gpu(gpu), MemoryPlace::Host(node)) => Self::Out { gpu, node },
            (MemoryPlace::Gpu(from), MemoryPlace::Gpu(to)) if from == to => Self::Local(from),
            (MemoryPlace::Gpu(from), MemoryPlace::Gpu(to)) if direct => Self::Direct { from, to },
            (MemoryPlace::Gpu(from), MemoryPlace::Gpu(to)) => Self::Staged { from, to },
        }
    }
}

/// A job would use the route at this rate if nothing held it back.
#[derive(Clone, Copy)]
pub struct RouteDemand {
    pub route: TransferRoute,
    pub rate: Rate,
}

/// A bottleneck is anything with a capacity that flows share.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Bottleneck {
    Slot(usize),
    Uplink(usize),
    HostSide(usize),
    Sockets,
    Staging(usize),
    Vram(usize),
    SwitchLinks(usize),
    PairLinks { gpu: usize, other: usize },
    PairFault { from: usize, to: usize },
}

/// The directions are named as the GPU sees them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum WayAtGpu {
    In,
    Out,
    Both,
}

/// Each direction of a bottleneck has a capacity of its own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct CapacityKey {
    limit: Bottleneck,
    way: WayAtGpu,
}

pub struct PathLimit {
    /// The index points into [`Network::capacities`].
    pub index: usize,
    /// The bottleneck carries this many bytes for each byte of payload.
    pub weight: f64,
}

pub struct PathMeter {
    pub gpu: usize,
    pub meter: Meter,
    /// The meter sees this many bytes for each byte of payload.
    pub weight: f64,
}

#[derive(Default)]
pub struct LinkPath {
    pub limits: Vec<PathLimit>,
    pub meters: Vec<PathMeter>,
    /// A flow reaches this rate when there is no other traffic.
    pub alone: Rate,
}

/// A network holds only until the faults next change, so it can keep each path that it works out.
pub struct Network {
    plan: Arc<Plan>,
    as_of: Moment,
    indices: BTreeMap<CapacityKey, usize>,
    capacities: Vec<Rate>,
    paths: BTreeMap<TransferRoute, Arc<LinkPath>>,
}

/// Returns the rate of a large pinned copy, which packet overhead keeps below the link's ceiling.
fn payload_rate(link: PcieLink) -> Rate {
    let efficiency = match link.generation {
        ..=3 => 0.795,
        4 => 0.81,
        _ => 0.875,
    };
    link.ceiling() * efficiency
}

impl Network {
    pub fn new(plan: Arc<Plan>, as_of: Moment) -> Self {
        Self {
            plan,
            as_of,
            indices: BTreeMap::new(),
            capacities: Vec::new(),
            paths: BTreeMap::new(),
        }
    }

    pub fn capacities(&self) -> &[Rate] {
        &self.capacities
    }

    /// Returns the rates of large pinned copies between a GPU and its own node, with no other traffic.
    pub fn full_copy_rates(&mut self, gpu: usize) -> DuplexRate {
        let node = self.plan.pcie.nodes[gpu];
        DuplexRate {
            inward: self.path(TransferRoute::In { gpu, node }).alone,
            outward: self.path(TransferRoute::Out { gpu, node }).alone,
        }
    }

    pub fn path(&mut self, route: TransferRoute) -> Arc<LinkPath> {
        if let Some(path) = self.paths.get(&route) {
            return Arc::clone(path);
        }
        let plan = Arc::clone(&self.plan);
        let mut builder =
            PathBuilder { plan: &plan, now: self.as_of, network: self, path: LinkPath::default() };
        builder.follow(route);
        let mut path = builder.path;
        let rates =
            path.limits.iter().map(|limit| self.capacities[limit.index] * limit.weight.recip());
        path.alone = rates.fold(UNLIMITED, Rate::min);
        Arc::clone(self.paths.entry(route).or_insert(Arc::new(path)))
    }
}

struct PathBuilder<'a> {
    plan: &'a Plan,
    now: Moment,
    network: &'a mut Network,
    path: LinkPath,
}

impl PathBuilder<'_> {
    fn follow(&mut self, route: TransferRoute) {
        let nodes = &self.plan.pcie.nodes;
        match route {
            TransferRoute::In { gpu, node } => self.add_host_link(gpu, node, WayAtGpu::In),
            TransferRoute::Out { gpu, node } => self.add_host_link(gpu, node, WayAtGpu::Out),
            TransferRoute::Staged { from, to } => {
                let card = &self.plan.card;
                let link =
                    card.chip_link.map_or(payload_rate(self.plan.best_link()), |link| link.outward);
                self.add_limit(Bottleneck::Staging(from), WayAtGpu::Out, link * card.staged_share);
                self.add_host_link(from, nodes[from], WayAtGpu::Out);
                self.add_host_link(to, nodes[from], WayAtGpu::In);
            }
            TransferRoute::Direct { from, to } => self.add_direct(from, to),
            TransferRoute::Local(gpu) => (0..2).for_each(|_| self.add_vram(gpu)),
            TransferRoute::Vram(gpu) => self.add_vram(gpu),
            TransferRoute::Nowhere => {}
        }
    }

    fn add_limit(&mut self, limit: Bottleneck, way: WayAtGpu, capacity: Rate) {
        let Network { indices, capacities, .. } = &mut *self.network;
        let index = *indices.entry(CapacityKey { limit, way }).or_insert_with(|| {
            capacities.push(capacity);
            capacities.len() - 1
        });
        match self.path.limits.iter_mut().find(|known| known.index == index) {
            Some(known) => known.weight += 1.0,
            None => self.path.limits.push(PathLimit { index, weight: 1.0 }),
        }
    }

    fn add_duplex(
        &mut self,
        limit: Bottleneck,
        way: WayAtGpu,
        DuplexRate { inward, outward }: DuplexRate,
    ) {
        self.add_limit(limit, way, if way == WayAtGpu::In { inward } else { outward });
        self.add_limit(limit, WayAtGpu::Both, (inward + outward) * DUPLEX_SHARE);
    }

    fn add_vram(&mut self, gpu: usize) {
        self.add_limit(
            Bottleneck::Vram(gpu),
            WayAtGpu::Both,
            self.plan.card.vram_peak() * VRAM_SHARE,
        );
        self.path.meters.push(PathMeter { gpu, meter: Meter::Vram, weight: 1.0 });
    }

    /// Adds the GPU's own link toward the host, and the memory that the bytes come from or go to.
    fn add_slot(&mut self, gpu: usize, way: WayAtGpu) {
        let pcie = payload_rate(self.plan.trained_link(gpu, self.now));
        self.add_duplex(
            Bottleneck::Slot(gpu),
            way,
            self.plan.card.chip_link.unwrap_or(DuplexRate::symmetric(pcie)),
        );
        let meter = if way == WayAtGpu::In { Meter::HostIn } else { Meter::HostOut };
        self.path.meters.push(PathMeter { gpu, meter, weight: 1.0 });
        self.add_vram(gpu);
    }

    fn add_uplink(&mut self, gpu: usize, way: WayAtGpu) {
        if self.plan.pcie.per_switch.is_some() {
            let rate = payload_rate(self.plan.trained_uplink(gpu, self.now));
            self.add_duplex(
                Bottleneck::Uplink(self.plan.pcie.group(gpu)),
                way,
                DuplexRate::symmetric(rate),
            );
        }
    }

    fn add_sockets(&mut self, from: NodeId, to: NodeId) {
        if let Some(rate) = self.plan.host.far_rate.filter(|_| from != to) {
            self.add_duplex(
                Bottleneck::Sockets,
                if from < to { WayAtGpu::In } else { WayAtGpu::Out },
                DuplexRate::symmetric(rate),
            );
        }
    }

    fn add_host_link(&mut self, gpu: usize, node: NodeId, way: WayAtGpu) {
        self.add_slot(gpu, way);
        self.add_uplink(gpu, way);
        let (host, near) = (&self.plan.host, self.plan.pcie.nodes[gpu]);
        if host.copy_in.or(host.copy_out).is_some() {
            let inward = host.copy_in.unwrap_or(UNLIMITED);
            let outward = host.copy_out.unwrap_or(UNLIMITED);
            self.add_duplex(Bottleneck::HostSide(gpu), way, DuplexRate { inward, outward });
        }
        if way == WayAtGpu::In {
            self.add_sockets(node, near);
        } else {
            self.add_sockets(near, node);
        }
    }

    fn add_direct(&mut self, from: usize, to: usize) {
        let plan = self.plan;
        let mut redirected = false;
        let mut most = UNLIMITED;
        for defect in plan.pair_defects(from, to, self.now) {
            match defect {
                Defect::AcsRedirect => redirected = true,
                Defect::SlowPeer(rate) => most = most.min(*rate),
                Defect::PeerHang => most = Rate::ZERO,
                _ => {}
            }
        }
        if most.0.is_finite() {
            self.add_limit(Bottleneck::PairFault { from, to }, WayAtGpu::Out, most);
        }
        if plan.nvlink_joins(from, to, self.now) {
            self.add_nvlink(from, to, WayAtGpu::Out);
            return self.add_nvlink(to, from, WayAtGpu::In);
        }
        self.add_slot(from, WayAtGpu::Out);
        self.add_slot(to, WayAtGpu::In);
        // ACS sends even a neighbour's traffic up to the root complex and down again.
        if redirected || plan.pcie.group(from) != plan.pcie.group(to) {
            self.add_uplink(from, WayAtGpu::Out);
            self.add_uplink(to, WayAtGpu::In);
            self.add_sockets(plan.pcie.nodes[from], plan.pcie.nodes[to]);
        }
    }

    fn add_nvlink(&mut self, gpu: usize, other: usize, way: WayAtGpu) {
        let links = self.plan.links_toward(gpu, other, self.now);
        let count = links.len() as f64;
        let switched = self.plan.nvlink.switches > 0;
        let limit = if switched {
            Bottleneck::SwitchLinks(gpu)
        } else {
            Bottleneck::PairLinks { gpu, other }
        };
        self.add_limit(limit, way, self.plan.card.link_rate * count);
        let meter = if way == WayAtGpu::In { Meter::LinkIn } else { Meter::LinkOut };
        self.path.meters.extend(links.into_iter().map(|link| PathMeter {
            gpu,
            meter: meter(link),
            weight: count.recip(),
        }));
        self.add_vram(gpu);
    }
}
