//! What the traffic of all the ports together says about a job.

use std::time::Duration;

use super::port::Port;
use crate::sample::{Duplex, GpuId, Missing, PortKind, Reading};
use crate::units::{Moment, Rate};

/// Traffic is judged on its mean over this much time, or over no less than the shorter one.
const JUDGED_OVER: Duration = Duration::from_secs(20);
const LEAST_JUDGED: Duration = Duration::from_secs(1);
/// A port is busy from this share of its ceiling on, and whatever its ceiling from the rate below.
const BUSY_SHARE: f64 = 0.1;
const BUSY_RATE: Rate = Rate::gb(1.0);
/// A full gigabit port carries just over this.
const LEAST_BUSY: Rate = Rate::gb(0.1);
/// A port is idle below this share of what a busy one carries.
const IDLE_SHARE: f64 = 0.05;
/// Ranks send about as much as they receive. Loading data and saving it go one way.
const LEAST_SHARE_BACK: f64 = 0.4;
/// A port counts the headers of IP over InfiniBand too, which its interface does not.
const IPOIB_OVERHEAD: f64 = 1.05;

fn is_busy(port: &Port, rate: Rate) -> bool {
    let least = port.ceiling().map_or(LEAST_BUSY, |ceiling| ceiling * BUSY_SHARE);
    rate >= least.max(LEAST_BUSY).min(BUSY_RATE)
}

fn goes_both_ways(rates: Duplex<Rate>) -> bool {
    rates.rx.min(rates.tx) >= rates.larger() * LEAST_SHARE_BACK
}

fn recent_rates(port: &Port, now: Moment) -> Reading<Duplex<Rate>> {
    port.mean_rates(now, LEAST_JUDGED, JUDGED_OVER)
}

/// What the busy ports carried in the latest frame, each in its busier direction.
pub fn busy_rate(ports: &[Port]) -> Rate {
    let wires = ports.iter().filter(|port| port.is_wire());
    wires
        .filter_map(|port| port.rates.ok().map(Duplex::larger).filter(|rate| is_busy(port, *rate)))
        .sum()
}

/// The RDMA ports, in sets of those that are like each other.
pub fn like_sets(ports: &[Port]) -> Vec<Vec<&Port>> {
    let mut sets: Vec<Vec<&Port>> = Vec::new();
    for port in ports.iter().filter(|port| port.is_rdma()) {
        match sets.iter_mut().find(|set| set[0].info.is_like(&port.info)) {
            Some(set) => set.push(port),
            None => sets.push(vec![port]),
        }
    }
    sets
}

pub struct UnevenPorts<'a> {
    pub busiest: &'a Port,
    pub busiest_rate: Rate,
    pub idle: Vec<&'a Port>,
    pub most_on_an_idle_port: Rate,
}

/// Whether a job should be using this port. That cannot be said while a GPU near it has no job, or,
/// where the pairing is unknown, while any GPU has none.
fn is_needed(port: &Port, working: &[GpuId], are_all_working: bool) -> bool {
    let nearest = port.info.nearest_gpus();
    if nearest.is_empty() {
        are_all_working
    } else {
        nearest.iter().all(|gpu| working.contains(gpu))
    }
}

/// Finds the ports of one like set that idle while another exchanges much data.
pub fn uneven_ports<'a>(
    like: &[&'a Port],
    working: &[GpuId],
    are_all_working: bool,
    now: Moment,
) -> Reading<Option<UnevenPorts<'a>>> {
    let needed = like
        .iter()
        .filter(|port| port.frame.is_active() && is_needed(port, working, are_all_working));
    let rated: Vec<RatedPort<'a>> =
        needed.map(|port| RatedPort::of(port, now)).collect::<Reading<_>>()?;
    let exchanging = rated.iter().filter(|rated| rated.is_exchanging());
    let Some(busiest) = exchanging.max_by(|one, other| one.rate().0.total_cmp(&other.rate().0))
    else {
        return Ok(None);
    };
    let idle = rated.iter().filter(|rated| rated.rate() < busiest.rate() * IDLE_SHARE);
    let uneven = UnevenPorts {
        busiest: busiest.port,
        busiest_rate: busiest.rate(),
        most_on_an_idle_port: idle.clone().map(RatedPort::rate).fold(Rate::ZERO, Rate::max),
        idle: idle.map(|rated| rated.port).collect(),
    };
    Ok((!uneven.idle.is_empty()).then_some(uneven))
}

/// A port with its recent mean rates.
struct RatedPort<'a> {
    port: &'a Port,
    rates: Duplex<Rate>,
}

impl<'a> RatedPort<'a> {
    fn of(port: &'a Port, now: Moment) -> Reading<Self> {
        Ok(Self { port, rates: recent_rates(port, now)? })
    }

    fn rate(&self) -> Rate {
        self.rates.larger()
    }

    fn is_exchanging(&self) -> bool {
        is_busy(self.port, self.rate()) && goes_both_ways(self.rates)
    }
}

pub struct TcpFallback<'a> {
    pub interfaces: Vec<&'a Port>,
    pub over_tcp: Duplex<Rate>,
    /// This is what all the RDMA ports carry apart from IP, in the busier direction.
    pub over_rdma: Rate,
}

/// Finds interfaces that exchange much data while the RDMA ports that are up carry next to none.
pub fn tcp_fallback(ports: &[Port], now: Moment) -> Reading<Option<TcpFallback<'_>>> {
    let active = ports.iter().filter(|port| port.frame.is_active());
    let rdma: Vec<RatedPort<'_>> = (active.clone().filter(|port| port.is_rdma()))
        .map(|port| RatedPort::of(port, now))
        .collect::<Reading<_>>()?;
    let interfaces: Vec<RatedPort<'_>> =
        active.filter(|port| !port.is_rdma()).flat_map(|port| RatedPort::of(port, now)).collect();
    if interfaces.is_empty() {
        return Err(Missing::Gap);
    }
    // IP over InfiniBand is in its port's counters too, and is where NCCL's sockets go by choice.
    let ipoib = interfaces.iter().filter(|rated| rated.port.info.kind == PortKind::Ipoib);
    let ip_in_rdma: Rate = ipoib.map(RatedPort::rate).sum();
    let all_rdma: Rate = rdma.iter().map(RatedPort::rate).sum();
    let over_rdma = Rate((all_rdma.0 - ip_in_rdma.0 * IPOIB_OVERHEAD).max(0.0));
    let exchanging = interfaces.iter().filter(|rated| rated.is_exchanging());
    let over_tcp: Duplex<Rate> = exchanging.clone().map(|rated| rated.rates).sum();
    Ok((over_rdma < over_tcp.larger() * IDLE_SHARE).then(|| TcpFallback {
        interfaces: exchanging.map(|rated| rated.port).collect(),
        over_tcp,
        over_rdma,
    }))
}
