//! Whether the rate of a flow is normal.

use super::facts::LinksDown;
use super::proof::OwnTransfer;
use super::{expected, topology};
use crate::sample::{
    Closeness, Expected, FlowEnds, FlowStatus, GpuInfo, Judgement, Machine, Proof, Route, Verdict,
};
use crate::spec::{CopySpec, Engine, Peer};
use crate::units::{Bytes, Rate};

/// A rate is slow below this share of its range's low end.
const SLOW_BELOW: f64 = 1.0 - Judgement::TOLERANCE;
/// A slow verdict may rest on an interquartile range up to this share of the median.
const WIDEST_SPREAD: f64 = 0.15;
/// With the other direction busy, healthy PCIe links have given as little as this share.
const SHARE_BOTH_WAYS: f64 = 0.55;
const SHARE_BOTH_WAYS_ON_NVLINK: f64 = 0.9;
const SHARE_BY_KERNEL_OR_PULL: f64 = 0.85;

/// What was seen of one flow over a span of time.
pub struct Observation<'a> {
    pub flow: &'a FlowStatus,
    pub rate: Option<Rate>,
    pub proof: Proof,
    /// This is the interquartile range of the samples, as a share of their median.
    pub spread: Option<f64>,
    /// These are all the flows of ours that ran at the time, this one included.
    pub concurrent_flows: &'a [OwnTransfer],
    /// Someone else's job was on one of the GPUs.
    pub job_present: bool,
}

pub fn judge(machine: &Machine, seen: &Observation<'_>) -> Judgement {
    let flow = seen.flow;
    let mut judgement = Judgement {
        verdict: (flow.verified == Some(false)).then_some(Verdict::Corrupt),
        ..Judgement::default()
    };
    let Some(FlowEnds { from, to }) = flow.ends else { return judgement };
    let Some(copy) = flow.spec.as_copy().filter(|_| flow.spec.moves_payload()) else {
        return judgement;
    };
    judgement.ceiling = topology::route_ceiling(machine, from, to, flow.route);
    judgement.expected = expected_range(machine, copy, seen, judgement.ceiling);
    if let (None, Some(rate), Some(expected)) = (judgement.verdict, seen.rate, judgement.expected) {
        if is_normal(machine, flow, rate, expected) {
            judgement.verdict = Some(Verdict::Normal);
        } else if let Some(reason) = why_inconclusive(seen) {
            judgement.verdict = Some(Verdict::Inconclusive);
            judgement.reason = Some(reason.into());
        } else {
            judgement.verdict = Some(Verdict::Slow);
        }
    }
    judgement
}

fn is_normal(machine: &Machine, flow: &FlowStatus, rate: Rate, expected: Expected) -> bool {
    let stays_in_the_cache = flow.route == Route::Local && flow.size < full_rate_size(flow.route);
    // However fast a copy is over the links that are left, it would be faster over them all.
    rate >= expected.low * SLOW_BELOW && !lacks_links(machine, flow) && !stays_in_the_cache
}

/// Why a rate that is not normal cannot be called slow either.
fn why_inconclusive(seen: &Observation<'_>) -> Option<String> {
    let least_size = full_rate_size(seen.flow.route);
    if seen.flow.size < least_size {
        let how = seen.flow.route.phrase();
        Some(format!("too small: {how}, only copies of {least_size} or more can be called slow"))
    } else if seen.proof.contended {
        Some("contended: the counters saw other traffic".to_owned())
    } else if seen.job_present {
        Some("contended: another job is on the GPU".to_owned())
    } else {
        let spread = seen.spread.filter(|spread| *spread > WIDEST_SPREAD)?;
        Some(format!("too noisy: samples spread by {:.0}%", spread * 100.0))
    }
}

/// The least size at which a healthy route is near its full rate.
fn full_rate_size(route: Route) -> Bytes {
    match route {
        // Smaller copies stay in the cache.
        Route::Local => Bytes::mib(256),
        Route::Nvlink | Route::C2c => Bytes::mib(64),
        _ => Bytes::mib(8),
    }
}

/// The GPUs at the ends of a copy between two of them, unless it was asked to go through the host.
fn direct_ends<'a>(machine: &'a Machine, flow: &FlowStatus) -> Option<[&'a GpuInfo; 2]> {
    let may_be_direct = match flow.route {
        Route::Nvlink | Route::PciePeer => true,
        Route::ViaHost => flow.spec.as_copy()?.peer != Peer::Off,
        _ => false,
    };
    let FlowEnds { from, to } = flow.ends.filter(|_| may_be_direct)?;
    Some([machine.gpu(from.gpu()?)?, machine.gpu(to.gpu()?)?])
}

/// How many NVLinks a direct copy between GPUs should have, if some of them are down.
fn links_expected(machine: &Machine, flow: &FlowStatus) -> Option<usize> {
    let [from, to] = direct_ends(machine, flow)?;
    LinksDown::of(machine).links_expected_between(from, to)
}

fn lacks_links(machine: &Machine, flow: &FlowStatus) -> bool {
    direct_ends(machine, flow)
        .is_some_and(|[from, to]| LinksDown::of(machine).are_down_between(from, to))
}

/// The range that this copy reaches on healthy hardware, if one is known.
fn expected_range(
    machine: &Machine,
    copy: &CopySpec,
    seen: &Observation<'_>,
    ceiling: Option<Rate>,
) -> Option<Expected> {
    let route = seen.flow.route;
    if !can_reach_full_rate(machine, copy, route) {
        return None;
    }
    let share_kept = match OwnContention::of(seen)? {
        OwnContention::None => 1.0,
        OwnContention::OppositeDirection if route == Route::Nvlink => SHARE_BOTH_WAYS_ON_NVLINK,
        OwnContention::OppositeDirection => SHARE_BOTH_WAYS,
        OwnContention::Unpredictable => return None,
    };
    let mut range = range_of_route(machine, copy, seen.flow, ceiling)?;
    range.low = range.low * share_kept;
    if copy.engine == Engine::Kernel || copy.pulls() {
        range.low = range.low * SHARE_BY_KERNEL_OR_PULL;
    }
    Some(range)
}

fn can_reach_full_rate(machine: &Machine, copy: &CopySpec, route: Route) -> bool {
    let is_held_back = copy.rate.is_some() || copy.burst.is_some();
    // In confidential mode every copy that leaves a GPU is encrypted, at a cost that is not published.
    let is_encrypted = machine.host.confidential == Some(true) && route != Route::Local;
    !is_held_back && !is_encrypted && copy.memory.is_page_locked() && copy.engine != Engine::Read
}

/// The range of a copy that has its route to itself.
fn range_of_route(
    machine: &Machine,
    copy: &CopySpec,
    flow: &FlowStatus,
    ceiling: Option<Rate>,
) -> Option<Expected> {
    let ends = flow.ends?;
    let gpu = machine.gpu(ends.first_gpu()?)?;
    let target = ends.to.gpu().and_then(|id| machine.gpu(id));
    // Links that are down must not lower what is expected.
    if let Some(full_set) = links_expected(machine, flow) {
        return range_with_all_links_up(gpu, target?, full_set);
    }
    match (flow.route, target) {
        // Nothing is published for a buffer on the far node.
        (Route::Pcie | Route::C2c, _) if is_on_far_node(copy, gpu) => None,
        (Route::Pcie | Route::C2c, _) => expected::host(gpu, &machine.host),
        (Route::Nvlink, Some(target)) => expected::nvlink(gpu, gpu.links_to(target).len(), ceiling),
        // Across a CPU, healthy machines differ too much.
        (Route::PciePeer, Some(target)) if are_joined_by_switches(gpu, target) => {
            ceiling.map(expected::pcie_peer)
        }
        (Route::Local, _) if !gpu.mig => ceiling.map(expected::local),
        _ => None,
    }
}

fn range_with_all_links_up(gpu: &GpuInfo, target: &GpuInfo, full_set: usize) -> Option<Expected> {
    let speed = gpu.active_links().chain(target.active_links()).find_map(|link| link.speed.ok());
    expected::nvlink(gpu, full_set, speed.map(|speed| speed * full_set as f64))
}

fn is_on_far_node(copy: &CopySpec, gpu: &GpuInfo) -> bool {
    copy.numa.is_some() && gpu.node.is_some() && copy.numa != gpu.node
}

fn are_joined_by_switches(gpu: &GpuInfo, other: &GpuInfo) -> bool {
    let closeness = gpu.peer(other.id).and_then(|peer| peer.closeness.ok());
    closeness.is_some_and(|closeness| closeness <= Closeness::Switches)
}

/// How the other flows of ours compete with the one that is judged.
enum OwnContention {
    None,
    /// The only competitor is the same copy in reverse.
    OppositeDirection,
    Unpredictable,
}

impl OwnContention {
    fn of(seen: &Observation<'_>) -> Option<Self> {
        let ends = seen.flow.ends?;
        // The flow that is judged is itself among these.
        let competing: Vec<&OwnTransfer> = (seen.concurrent_flows.iter())
            .filter(|other| may_compete(other, seen.flow.route, ends))
            .collect();
        Some(match competing.as_slice() {
            [] | [_] => Self::None,
            [one, other]
                if ends.from != ends.to && one.from == other.to && one.to == other.from =>
            {
                Self::OppositeDirection
            }
            _ => Self::Unpredictable,
        })
    }
}

fn may_compete(other: &OwnTransfer, route: Route, ends: FlowEnds) -> bool {
    match (avoids_the_host(route), avoids_the_host(other.route)) {
        (true, true) => ends.share_a_gpu(FlowEnds { from: other.from, to: other.to }),
        // Uplinks and the host's memory are shared in ways that cannot all be seen.
        (false, false) => true,
        _ => false,
    }
}

fn avoids_the_host(route: Route) -> bool {
    matches!(route, Route::Nvlink | Route::Local)
}
