//! Reads the `[[port]]` entries, and the names by which faults and jobs refer to ports.

use toml::Spanned;

use super::key::OptionalKey;
use super::mistake::{Checked, Mistake};
use super::schema::{NetworkKeys, PortKeys};
use super::values::Parsed;
use crate::sample::{Duplex, PortKind};
use crate::sim::plan::{Plan, PortCounters, PortPlan, PortTraffic};
use crate::units::Rate;

const MOST_PORTS: usize = 256;
pub const MOST_GIGABITS: u32 = 6400;
/// A switch has 32 bus numbers, for its own ports, its GPUs and a card beside each.
const MOST_GPUS_ON_A_SWITCH_WITH_CARDS: usize = 14;
const LONGEST_NAME: usize = 32;

pub fn all(entries: &[Spanned<PortKeys>], plan: &Plan) -> Checked<Vec<PortPlan>> {
    let mut ports: Vec<PortPlan> = Vec::new();
    for entry in entries {
        for beside_gpu in places(entry.get_ref(), plan)? {
            let port = port(entry, beside_gpu, &ports)?;
            if ports.len() == MOST_PORTS {
                return Err(Mistake::TooManyPorts { most: MOST_PORTS }.at(entry));
            }
            if beside_gpu.is_some() && ports.iter().any(|other| other.beside_gpu == beside_gpu) {
                return Err(Mistake::NoRoomBesideGpu.at(entry));
            }
            ports.push(port);
        }
    }
    Ok(ports)
}

/// For each port of an entry, this gives the GPU that it lies beside, if any.
fn places(keys: &PortKeys, plan: &Plan) -> Checked<Vec<Option<usize>>> {
    if !keys.beside_each_gpu.value_or(false) {
        return Ok(vec![None; keys.count.within("count", 1..=MOST_PORTS, 1)?]);
    }
    keys.count.require(keys.count.is_none(), Mistake::CountBesideEachGpu)?;
    let has_room = plan.pcie.per_switch.is_none_or(|gpus| gpus <= MOST_GPUS_ON_A_SWITCH_WITH_CARDS);
    // A file may fill the switches of a base whose ports it never mentions, and must still open.
    Ok(plan.gpus().map(|gpu| has_room.then_some(gpu)).collect())
}

fn port(
    entry: &Spanned<PortKeys>,
    beside_gpu: Option<usize>,
    earlier: &[PortPlan],
) -> Checked<PortPlan> {
    let keys = entry.get_ref();
    let kind = keys.kind.value().ok_or_else(|| Mistake::PortWithoutKind.at(entry))?;
    let name = keys.name.value().unwrap_or_else(|| usual_name(kind, earlier));
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let is_possible = (1..=LONGEST_NAME).contains(&name.len()) && name.chars().all(is_plain);
    keys.name.require(is_possible, Mistake::MalformedPortName)?;
    if earlier.iter().any(|port| port.name == name) {
        return Err(Mistake::PortNameTaken(name).at(entry));
    }
    let usual_gigabits = if kind == PortKind::Ethernet { 25 } else { 400 };
    let gigabits = keys.gigabits.within("gigabits", 0..=MOST_GIGABITS, usual_gigabits)?;
    keys.gigabits.require(gigabits > 0 || !kind.is_rdma(), Mistake::RdmaWithoutSpeed)?;
    let carrier = keys.on.value().map(|card| position_of(&card, earlier)).transpose();
    let carrier = carrier.map_err(|mistake| keys.on.refuse(mistake))?;
    let is_carried_by_rdma = carrier.is_some_and(|card| earlier[card].kind.is_rdma());
    keys.on.require(
        carrier.is_none() || (is_carried_by_rdma && !kind.is_rdma()),
        Mistake::WrongCarrier,
    )?;
    keys.kind.require(kind != PortKind::Ipoib || carrier.is_some(), Mistake::WrongCarrier)?;
    Ok(PortPlan {
        name,
        kind,
        gigabits: (gigabits > 0).then_some(gigabits),
        board: keys.board.value().unwrap_or_else(|| format!("SIM_{gigabits:010}")),
        beside_gpu,
        carrier,
        is_cabled: keys.cabled.value_or(true),
        counters: keys.counters.value_or(PortCounters::Working),
    })
}

fn usual_name(kind: PortKind, earlier: &[PortPlan]) -> String {
    let stem = match kind {
        PortKind::Infiniband | PortKind::Roce => "mlx5_",
        PortKind::Efa => "efa_",
        PortKind::OtherRdma => "irdma",
        PortKind::Ethernet => "eth",
        PortKind::Ipoib => "ib",
    };
    format!("{stem}{}", earlier.iter().filter(|port| port.name.starts_with(stem)).count())
}

fn position_of(name: &str, ports: &[PortPlan]) -> Result<usize, Mistake> {
    let position = ports.iter().position(|port| port.name.eq_ignore_ascii_case(name.trim()));
    position.ok_or_else(|| Mistake::NoSuchPort {
        name: name.to_owned(),
        known: ports.iter().map(|port| port.name.clone()).collect(),
    })
}

/// With no names, it gives all the RDMA ports.
pub fn named(names: Option<Vec<String>>, plan: &Plan) -> Result<Vec<usize>, Mistake> {
    let ports: Vec<usize> = match names {
        Some(names) => {
            names.iter().map(|name| position_of(name, &plan.ports)).collect::<Result<_, _>>()?
        }
        None => (0..plan.ports.len()).filter(|port| plan.ports[*port].kind.is_rdma()).collect(),
    };
    if ports.is_empty() { Err(Mistake::NoPorts) } else { Ok(ports) }
}

/// Reads a job's `network`.
pub fn traffic(entries: &[Spanned<NetworkKeys>], plan: &Plan) -> Checked<Vec<PortTraffic>> {
    let mut traffic = Vec::new();
    for entry in entries {
        let NetworkKeys { ports, inward, outward } = entry.get_ref().clone();
        let rates = Duplex { rx: inward, tx: outward }
            .map(|rate| rate.map_or(Rate::ZERO, |Parsed(rate)| rate));
        let ports = named(ports, plan).map_err(|mistake| mistake.at(entry))?;
        traffic.extend(ports.into_iter().map(|port| PortTraffic { port, rates }));
    }
    Ok(traffic)
}
