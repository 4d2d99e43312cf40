//! Which wire carried a flow, going by the counters that moved while it ran.

use super::Traffic;
use crate::sample::{Basis, Duplex, FarEnd, GpuId, Machine, Place, Proof, Route, Wire};
use crate::units::Rate;

/// Counters agree with what was sent when their ratio to it lies in this range. It allows for
/// headers, and for a counter whose span is not quite the flow's.
const AGREES: std::ops::RangeInclusive<f64> = 0.6..=1.6;
/// Read requests and acknowledgements travel against the payload.
const BACKWASH: f64 = 0.15;
/// An idle PCIe link carries about this much.
const IDLE: Rate = Rate::gb(0.02);

/// A flow of ours, with its payload over the same span as the counters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sent {
    pub from: Place,
    pub to: Place,
    /// As configured.
    pub route: Route,
    pub rate: Rate,
}

/// What a wire's counters say of a flow.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Says {
    Less,
    Nothing,
    More,
    Agrees,
}

fn wire_of(route: Route) -> Option<Wire> {
    match route {
        Route::Pcie | Route::PciePeer | Route::ViaHost => Some(Wire::Pcie),
        Route::C2c => Some(Wire::C2c),
        Route::Nvlink => Some(Wire::Nvlink),
        Route::Local => Some(Wire::Vram),
        Route::Unknown => None,
    }
}

struct Counters<'a, 't> {
    machine: &'a Machine,
    traffic: &'a dyn Fn(GpuId) -> Option<&'t Traffic>,
    flow: &'a Sent,
    all: &'a [Sent],
}

impl Counters<'_, '_> {
    /// What `gpu` counted on `wire`, and whether those counters face `other` alone.
    fn seen(&self, gpu: GpuId, other: Place, wire: Wire) -> Option<(Duplex<Rate>, bool)> {
        let traffic = (self.traffic)(gpu)?;
        if wire != Wire::Nvlink {
            return Some((traffic.host.ok()?, false));
        }
        let facing = self
            .machine
            .gpu(gpu)?
            .active_links()
            .filter(|link| other.gpu().map(FarEnd::Gpu) == Some(link.far_end));
        let rates: Vec<Duplex<Rate>> =
            facing.map(|link| traffic.link(link.link).ok()).collect::<Option<_>>()?;
        if rates.is_empty() {
            return traffic
                .nvlink
                .ok()
                .filter(|_| !traffic.nvlink_partial)
                .map(|total| (total, false));
        }
        Some((rates.into_iter().sum(), true))
    }

    /// Compares one end's counter with all that we would have sent past it, had the flow used `wire`.
    fn at_end(&self, gpu: GpuId, outward: bool, wire: Wire) -> (Says, Option<Rate>) {
        let (here, other) = (Place::Gpu(gpu), if outward { self.flow.to } else { self.flow.from });
        let Some((seen, one_peer)) = self.seen(gpu, other, wire) else {
            return (Says::Nothing, None);
        };
        let sent = |outward: bool| -> Rate {
            let passes = |sent: &&Sent| {
                let (near, far) = if outward { (sent.from, sent.to) } else { (sent.to, sent.from) };
                let same_way = sent.route == self.flow.route || wire_of(sent.route) == Some(wire);
                near == here && far != here && same_way && (!one_peer || far == other)
            };
            self.all.iter().filter(passes).map(|sent| sent.rate).sum()
        };
        let (seen, ours) = (if outward { seen.tx } else { seen.rx }, sent(outward));
        let says = if seen / ours < *AGREES.start() {
            Says::Less
        } else if seen > ours * *AGREES.end() + sent(!outward) * BACKWASH + IDLE {
            Says::More
        } else if ours < IDLE * 2.0 {
            Says::Nothing
        } else {
            Says::Agrees
        };
        (says, Some(seen))
    }

    /// Both ends must agree. The rate given is the lower end's, which has less of others' traffic.
    fn on(&self, wire: Wire) -> (Says, Option<Rate>) {
        let ends = [(self.flow.from, true), (self.flow.to, false)];
        let ends: Vec<_> = ends
            .iter()
            .filter_map(|(place, outward)| Some(self.at_end(place.gpu()?, *outward, wire)))
            .collect();
        let says = ends.iter().map(|end| end.0).reduce(|a, b| if a < b { a } else { b });
        (says.unwrap_or(Says::Nothing), ends.iter().filter_map(|end| end.1).reduce(Rate::min))
    }

    /// A copy inside a GPU reads and writes each byte, unless its cache holds them.
    fn in_vram(&self) -> (Says, Option<Rate>) {
        let seen =
            self.flow.from.gpu().and_then(self.traffic).and_then(|traffic| traffic.vram.ok());
        let ours: Rate = self
            .all
            .iter()
            .filter(|sent| sent.from == self.flow.from && sent.from == sent.to)
            .map(|sent| sent.rate)
            .sum();
        let agrees = seen.is_some_and(|seen| AGREES.contains(&(seen / (ours * 2.0))));
        (if agrees { Says::Agrees } else { Says::Nothing }, seen)
    }
}

/// `all` is every flow of ours in that span, `flow` included.
pub fn prove<'t>(
    machine: &Machine,
    flow: &Sent,
    all: &[Sent],
    traffic: &dyn Fn(GpuId) -> Option<&'t Traffic>,
) -> Proof {
    let configured = Proof {
        route: flow.route,
        basis: Basis::Configured,
        wire: None,
        seen: None,
        contended: false,
    };
    let Some(wire) = wire_of(flow.route).filter(|_| flow.rate > Rate::ZERO) else {
        return configured;
    };
    let counters = Counters { machine, traffic, flow, all };
    let (says, seen) = if wire == Wire::Vram { counters.in_vram() } else { counters.on(wire) };
    let between_gpus = flow.from.gpu().is_some() && flow.to.gpu().is_some();
    match says {
        // Counters cannot tell a direct PCIe copy from a staged one.
        Says::Agrees if between_gpus && wire == Wire::Pcie => {
            Proof { wire: Some(wire), seen, ..configured }
        }
        Says::Agrees => Proof { basis: Basis::Counters, wire: Some(wire), seen, ..configured },
        Says::Less if between_gpus => {
            let (other, route) = if wire == Wire::Nvlink {
                (Wire::Pcie, Route::Pcie)
            } else {
                (Wire::Nvlink, Route::Nvlink)
            };
            match counters.on(other) {
                (Says::Agrees, seen) => Proof {
                    route,
                    basis: Basis::Counters,
                    wire: Some(other),
                    seen,
                    contended: false,
                },
                _ => Proof { seen, ..configured },
            }
        }
        _ => {
            // A 20 ms window can land on a burst, so an estimate is no evidence of company.
            let estimated = [flow.from, flow.to]
                .iter()
                .filter_map(|end| traffic(end.gpu()?))
                .any(|traffic| traffic.estimated);
            Proof {
                seen,
                contended: says == Says::More && (wire == Wire::Nvlink || !estimated),
                ..configured
            }
        }
    }
}
