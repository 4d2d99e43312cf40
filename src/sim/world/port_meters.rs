//! The bytes that have crossed each network port.
//!
//! A port's traffic is limited by its own wire and by its card's link. It is not charged to the PCIe
//! links that the GPUs use.

use crate::sample::{Duplex, PortKind};
use crate::sim::plan::{Plan, PortTraffic};
use crate::units::{Bytes, Moment, Rate};

#[derive(Clone, Copy, Default)]
struct PortFlow {
    /// This had crossed when the rates last changed.
    bytes: Duplex<Bytes>,
    rates: Duplex<Rate>,
}

pub struct PortMeters {
    flows: Vec<PortFlow>,
    settled: Moment,
}

impl PortMeters {
    pub fn new(plan: &Plan) -> Self {
        Self { flows: vec![PortFlow::default(); plan.ports.len()], settled: Moment::START }
    }

    pub fn bytes(&self, port: usize, now: Moment) -> Duplex<Bytes> {
        let PortFlow { bytes, rates } = self.flows[port];
        bytes.zip(rates, |bytes, rate| bytes + rate.bytes_in(now.since(self.settled)))
    }

    pub(super) fn set_rates(&mut self, wanted: &[PortTraffic], plan: &Plan, now: Moment) {
        for port in 0..self.flows.len() {
            let on_it = wanted.iter().filter(|traffic| is_counted_on(port, traffic.port, plan));
            let asked: Duplex<Rate> = on_it.map(|traffic| traffic.rates).sum();
            let capacity = plan.port_capacity(port, now);
            self.flows[port] = PortFlow {
                bytes: self.bytes(port, now),
                rates: asked.map(|rate| rate.min(capacity)),
            };
        }
        self.settled = now;
    }
}

/// An InfiniBand port counts the IP that it carries. A RoCE port and its interface count apart.
fn is_counted_on(counting: usize, used: usize, plan: &Plan) -> bool {
    let used_port = &plan.ports[used];
    counting == used || (used_port.kind == PortKind::Ipoib && used_port.carrier == Some(counting))
}
