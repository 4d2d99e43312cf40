//! A network port's fields.

use super::field::{Field, NamedField, object};
use super::gpu;
use crate::model::{Model, Port, TrafficSum};
use crate::sample::{Keyword, Missing, Pairing, PortInfo, PortKind, Reading};

/// A list with an entry for each port. It is unknown, not empty, where the ports were not read.
pub fn list<T>(model: &Model, ports: &[T], describe: impl Fn(&T) -> Field) -> Field {
    model.machine.network.as_ref().map(|_| Field::list(ports.iter().map(describe))).into()
}

pub fn pairing(model: &Model) -> Option<Pairing> {
    model.machine.network.as_ref().map(|network| network.pairing)
}

/// The fields that name a port and place it.
pub fn identity(info: &PortInfo) -> Field {
    let is_paired = !info.gpus.is_empty();
    object! {
        "name": &info.name.device,
        "port": info.name.number,
        "kind": info.kind,
        "board_id": info.board.as_ref(),
        "virtual_function": info.is_virtual_function,
        "bus_id": info.bus_id.as_ref(),
        "numa_node": info.node.ok_or(Missing::Unsupported),
        "nearest_gpus": is_paired.then(|| Field::list(info.nearest_gpus())).ok_or(Missing::Unsupported),
        "closeness": info.closeness().ok_or(Missing::Unsupported),
    }
}

/// The state of the port and of its card's PCIe link, without the traffic.
fn link(port: &Port) -> Field {
    object! {
        "state": port.frame.state,
        "speed_bits_per_s": port.frame.speed.map(|speed| u64::from(speed.megabits) * 1_000_000),
        "ceiling_bytes_per_s": port.ceiling(),
        "pcie": port.frame.pcie_link.map(|link| {
            gpu::pcie_link(link).and(object! { "degraded": port.has_degraded_link() })
        }),
    }
}

/// For `stat`.
pub fn whole(port: &Port) -> Field {
    let interval = object! {
        "rx_bytes_per_s": port.rates.map(|rates| rates.rx),
        "tx_bytes_per_s": port.rates.map(|rates| rates.tx),
        "remedy": port.why_uncounted().map(|why| format!("{} {}", why.cause, why.remedy)),
        "errors_gained": port.frame.errors_gained(),
        "errors_partial": port.frame.are_errors_partial(),
        "errors": errors(port),
        "congestion": port.congestion.map(|rate| object! { "sign": rate.sign, "per_s": rate.per_second }),
    };
    identity(&port.info).and(link(port)).and(interval).with_reasons()
}

fn errors(port: &Port) -> Field {
    let counters = port.frame.errors.iter().map(|errors| {
        let count = errors
            .count
            .map(|count| object! { "gained": count.gained, "driver_total": count.driver_total });
        NamedField { key: errors.kind.word(), value: count.into() }
    });
    Field::Object(counters.collect())
}

/// For `topo`.
pub fn wiring(port: &Port) -> Field {
    let gpus = port
        .info
        .gpus
        .iter()
        .map(|near| object! { "index": near.gpu, "closeness": near.closeness });
    let place = object! {
        "gpus": Field::list(gpus),
        "hops": Field::list(port.info.hops.iter().map(gpu::hop)),
    };
    identity(&port.info).and(link(port)).and(place).with_reasons()
}

/// The traffic of the whole host, for formats that have no room for a list of ports.
pub fn host_totals(model: &Model) -> Field {
    object! {
        "rdma": sum(model.network_traffic(PortKind::is_rdma)),
        "ethernet": sum(model.network_traffic(|kind| kind == PortKind::Ethernet)),
    }
}

fn sum(traffic: TrafficSum) -> Reading<Field> {
    let rates = traffic.rates?;
    Ok(
        object! { "rx_bytes_per_s": rates.rx, "tx_bytes_per_s": rates.tx, "partial": traffic.is_partial },
    )
}
