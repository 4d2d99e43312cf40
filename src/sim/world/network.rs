//! The way that a transfer takes: what limits it, and which counters see it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::meters::Meter;
use crate::sample::{NodeId, PcieLink};
use crate::sim::plan::{Defect, Place, Plan};
use crate::units::{Moment, Rate};

/// Each direction's acknowledgements and read requests take room from the other, so that a link
/// which carries 55 GB/s one way carries 103 both ways.
const DUPLEX_SHARE: f64 = 103.0 / 110.0;
/// What the best kernel gets of the memory's peak.
const VRAM_SHARE: f64 = 0.88;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Leg {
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
    /// A copy within one GPU, which reads and writes each byte.
    Local(usize),
    /// Reads alone, or writes alone.
    Vram(usize),
    /// Crosses none of the GPUs' links.
    Nowhere,
}

impl Leg {
    pub fn between(from: Place, to: Place, direct: bool) -> Self {
        match (from, to) {
            (Place::Host(_), Place::Host(_)) => Self::Nowhere,
            (Place::Host(node), Place::Gpu(gpu)) => Self::In { gpu, node },
            (Place::Gpu(gpu), Place::Host(node)) => Self::Out { gpu, node },
            (Place::Gpu(from), Place::Gpu(to)) if from == to => Self::Local(from),
            (Place::Gpu(from), Place::Gpu(to)) if direct => Self::Direct { from, to },
            (Place::Gpu(from), Place::Gpu(to)) => Self::Staged { from, to },
        }
    }
}

/// Something with a capacity that flows share.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Limit {
    Slot(usize),
    Uplink(usize),
    HostSide(usize),
    Sockets,
    Staging(usize),
    Vram(usize),
    SwitchLinks(usize),
    PairLinks(usize, usize),
    PairFault(usize, usize),
}

/// Seen from the GPU.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Way {
    In,
    Out,
    Both,
}

#[derive(Default)]
pub struct Path {
    /// Indices into the network's capacities, each with the bytes it carries per byte of payload.
    pub limits: Vec<(usize, f64)>,
    /// The GPUs' meters that see it, likewise.
    pub meters: Vec<(usize, Meter, f64)>,
    /// The rate with no other traffic.
    pub alone: Rate,
}

/// The links as they are from one change of the faults to the next.
pub struct Network {
    plan: Arc<Plan>,
    as_of: Moment,
    indices: BTreeMap<(Limit, Way), usize>,
    capacities: Vec<Rate>,
    paths: BTreeMap<Leg, Arc<Path>>,
}

/// What a large pinned copy reaches.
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

    pub fn path(&mut self, leg: Leg) -> Arc<Path> {
        if let Some(path) = self.paths.get(&leg) {
            return Arc::clone(path);
        }
        let plan = Arc::clone(&self.plan);
        let mut builder =
            Builder { plan: &plan, now: self.as_of, network: self, path: Path::default() };
        builder.follow(leg);
        let mut path = builder.path;
        let rates =
            path.limits.iter().map(|(index, weight)| self.capacities[*index] * weight.recip());
        path.alone = rates.fold(Rate(f64::INFINITY), Rate::min);
        Arc::clone(self.paths.entry(leg).or_insert(Arc::new(path)))
    }
}

struct Builder<'a> {
    plan: &'a Plan,
    now: Moment,
    network: &'a mut Network,
    path: Path,
}

impl Builder<'_> {
    fn follow(&mut self, leg: Leg) {
        let nodes = &self.plan.pcie.nodes;
        match leg {
            Leg::In { gpu, node } => self.host_link(gpu, node, Way::In),
            Leg::Out { gpu, node } => self.host_link(gpu, node, Way::Out),
            Leg::Staged { from, to } => {
                let card = &self.plan.card;
                let link =
                    card.chip_link.map_or(payload_rate(self.plan.best_link()), |link| link.1);
                self.limit(Limit::Staging(from), Way::Out, link * card.staged_share);
                self.host_link(from, nodes[from], Way::Out);
                self.host_link(to, nodes[from], Way::In);
            }
            Leg::Direct { from, to } => self.direct(from, to),
            Leg::Local(gpu) => (0..2).for_each(|_| self.vram(gpu)),
            Leg::Vram(gpu) => self.vram(gpu),
            Leg::Nowhere => {}
        }
    }

    fn limit(&mut self, limit: Limit, way: Way, capacity: Rate) {
        let Network { indices, capacities, .. } = &mut *self.network;
        let index = *indices.entry((limit, way)).or_insert_with(|| {
            capacities.push(capacity);
            capacities.len() - 1
        });
        match self.path.limits.iter_mut().find(|(known, _)| *known == index) {
            Some((_, weight)) => *weight += 1.0,
            None => self.path.limits.push((index, 1.0)),
        }
    }

    fn duplex(&mut self, limit: Limit, way: Way, (inward, outward): (Rate, Rate)) {
        self.limit(limit, way, if way == Way::In { inward } else { outward });
        self.limit(limit, Way::Both, (inward + outward) * DUPLEX_SHARE);
    }

    fn vram(&mut self, gpu: usize) {
        self.limit(Limit::Vram(gpu), Way::Both, self.plan.card.vram_peak() * VRAM_SHARE);
        self.path.meters.push((gpu, Meter::Vram, 1.0));
    }

    /// The GPU's own link toward the host, and its memory.
    fn slot(&mut self, gpu: usize, way: Way) {
        let pcie = payload_rate(self.plan.trained_link(gpu, self.now));
        self.duplex(Limit::Slot(gpu), way, self.plan.card.chip_link.unwrap_or((pcie, pcie)));
        let meter = if way == Way::In { Meter::HostIn } else { Meter::HostOut };
        self.path.meters.push((gpu, meter, 1.0));
        self.vram(gpu);
    }

    fn uplink(&mut self, gpu: usize, way: Way) {
        if self.plan.pcie.per_switch.is_some() {
            let rate = payload_rate(self.plan.trained_uplink(gpu, self.now));
            self.duplex(Limit::Uplink(self.plan.pcie.group(gpu)), way, (rate, rate));
        }
    }

    fn sockets(&mut self, from: NodeId, to: NodeId) {
        if let Some(rate) = self.plan.host.far_rate.filter(|_| from != to) {
            self.duplex(Limit::Sockets, if from < to { Way::In } else { Way::Out }, (rate, rate));
        }
    }

    fn host_link(&mut self, gpu: usize, node: NodeId, way: Way) {
        self.slot(gpu, way);
        self.uplink(gpu, way);
        let (host, near) = (&self.plan.host, self.plan.pcie.nodes[gpu]);
        if host.copy_in.or(host.copy_out).is_some() {
            let rate = |limit: Option<Rate>| limit.unwrap_or(Rate(f64::INFINITY));
            self.duplex(Limit::HostSide(gpu), way, (rate(host.copy_in), rate(host.copy_out)));
        }
        if way == Way::In { self.sockets(node, near) } else { self.sockets(near, node) }
    }

    fn direct(&mut self, from: usize, to: usize) {
        let plan = self.plan;
        let mut redirected = false;
        let mut most = Rate(f64::INFINITY);
        for defect in plan.pair_defects(from, to, self.now) {
            match defect {
                Defect::AcsRedirect => redirected = true,
                Defect::SlowPeer(rate) => most = most.min(*rate),
                Defect::PeerHang => most = Rate::ZERO,
                _ => {}
            }
        }
        if most.0.is_finite() {
            self.limit(Limit::PairFault(from, to), Way::Out, most);
        }
        if plan.nvlink_joins(from, to, self.now) {
            self.nvlink(from, to, Way::Out);
            return self.nvlink(to, from, Way::In);
        }
        self.slot(from, Way::Out);
        self.slot(to, Way::In);
        // ACS sends even a neighbour's traffic up to the root complex and down again.
        if redirected || plan.pcie.group(from) != plan.pcie.group(to) {
            self.uplink(from, Way::Out);
            self.uplink(to, Way::In);
            self.sockets(plan.pcie.nodes[from], plan.pcie.nodes[to]);
        }
    }

    fn nvlink(&mut self, gpu: usize, other: usize, way: Way) {
        let links = self.plan.links_toward(gpu, other, self.now);
        let count = links.len() as f64;
        let switched = self.plan.nvlink.switches > 0;
        let limit = if switched { Limit::SwitchLinks(gpu) } else { Limit::PairLinks(gpu, other) };
        self.limit(limit, way, self.plan.card.link_rate * count);
        let meter = if way == Way::In { Meter::LinkIn } else { Meter::LinkOut };
        self.path.meters.extend(links.into_iter().map(|link| (gpu, meter(link), count.recip())));
        self.vram(gpu);
    }
}
