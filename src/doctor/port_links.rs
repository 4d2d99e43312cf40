//! Network ports that are down, that drop, or that run slower than their like.
//!
//! Only RDMA ports are judged. Ethernet interfaces are unplugged and reconfigured in ordinary use,
//! and their changes are only logged as events.

use super::advice::on_the_host;
use super::examination::{Examination, PortEvidence};
use super::finding::{Finding, FindingId, Severity};
use super::words::{count_of, names, port_names};
use crate::model::{Model, Port};
use crate::sample::{Group, Missing, PcieLink, PortError, PortSpeed, PortState, Reading, grouped};
use crate::units::counted;

/// Cards are built with Gen3 x4 for 40 Gb/s, which falls short by under 2%.
const ENOUGH_OF_THE_PORT: f64 = 0.95;
/// A port's difference from fewer like ports than this may be by design, so it is only a warning.
const LEAST_PORTS_FOR_A_FAULT: usize = 3;

fn check_the_cable(ports: &[&Port]) -> String {
    // Only Mellanox's own cards answer to `mlxlink`, and their names are safe in a command.
    let device = ports.first().map(|port| &*port.info.name.device).filter(|device| {
        device.starts_with("mlx")
            && device.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
    });
    let account =
        device.map(|device| format!(" `sudo mlxlink -d {device}` gives the link's own account."));
    format!(
        "Reseat the cable at both ends, and look at the switch's port.{} If it recurs, swap the \
         cable or the transceiver.",
        account.unwrap_or_default()
    )
}

/// A virtual function's state is set by whoever owns the card, and follows the card's own port.
fn is_judged(port: &Port) -> bool {
    port.is_rdma() && !port.info.is_virtual_function
}

fn is_judged_and_active(port: &Port) -> bool {
    is_judged(port) && port.frame.is_active()
}

fn active_like<'a>(model: &'a Model, port: &'a Port) -> impl Iterator<Item = &'a Port> {
    let like = model.ports.iter().filter(|other| other.info.is_like(&port.info));
    like.filter(|other| other.id() != port.id() && other.frame.is_active())
}

fn verb<'a>(ports: &[&Port], singular: &'a str, plural: &'a str) -> &'a str {
    if ports.len() == 1 { singular } else { plural }
}

/// The end of a sentence about one port that says whose it most likely is.
fn beside(ports: &[&Port]) -> String {
    match ports {
        [port] if port.info.shares_a_switch_with_a_gpu() => {
            format!(", beside {},", names(&port.info.nearest_gpus()))
        }
        _ => String::new(),
    }
}

/// Why a port that is not active should be.
#[derive(Clone, Copy, PartialEq)]
enum Outage {
    Gone,
    WentDown,
    NoSubnetManager,
    WasInUse,
    MissingRail,
}

impl Outage {
    /// Healthy hosts have uncabled ports, so being down is not enough.
    fn of(model: &Model, port: &Port, state: Reading<PortState>) -> Option<Self> {
        let has_active_like = active_like(model, port).next().is_some();
        match state {
            Ok(PortState::Active) => None,
            Err(_) => port.watch.has_been_active().then_some(Self::Gone),
            Ok(_) if port.watch.has_been_active() => Some(Self::WentDown),
            Ok(PortState::Initializing) => Some(Self::NoSubnetManager),
            Ok(PortState::Down) if has_active_like && port.frame.has_been_used => {
                Some(Self::WasInUse)
            }
            Ok(PortState::Down) => is_the_missing_rail(model, port).then_some(Self::MissingRail),
        }
    }

    fn severity(self) -> Severity {
        match self {
            Self::Gone | Self::WentDown => Severity::Fault,
            Self::NoSubnetManager | Self::WasInUse | Self::MissingRail => Severity::Warning,
        }
    }

    fn evidence(self) -> &'static str {
        match self {
            Self::Gone => {
                "The device was active, and then left /sys/class/infiniband while watched."
            }
            Self::WentDown => "It was active, and went down while watched.",
            Self::NoSubnetManager => {
                "The cable has a link, but no subnet manager has put the port into service."
            }
            Self::WasInUse => {
                "It has carried much data since its driver was loaded, and ports like it are active."
            }
            Self::MissingRail => {
                "It is the only port of its kind beside the GPUs that is not active. It has carried \
                 no data, so it may never have had a cable."
            }
        }
    }

    fn next_step(self, ports: &[&Port]) -> String {
        match self {
            Self::Gone => "Read `dmesg` for the card's driver, then power-cycle the node.".into(),
            Self::NoSubnetManager => {
                "Check with `sudo sminfo` that the fabric has a subnet manager.".into()
            }
            Self::WentDown | Self::WasInUse | Self::MissingRail => check_the_cable(ports),
        }
    }
}

/// Many hosts cable every other port, but hardly any cable all but one.
fn is_the_missing_rail(model: &Model, port: &Port) -> bool {
    let like = model.ports.iter().filter(|other| other.info.is_like(&port.info)).count();
    let active = active_like(model, port).count();
    port.info.shares_a_switch_with_a_gpu()
        && active >= LEAST_PORTS_FOR_A_FAULT
        && active + 1 == like
}

/// A device that has gone is evidence, where any other failure to read its state is none.
fn state_unless_unread(port: &Port) -> Reading<Reading<PortState>> {
    match port.frame.state {
        Err(why) if why != Missing::Lost => Err(why),
        state => Ok(state),
    }
}

pub fn up(exam: &mut Examination<'_>) {
    let model = exam.model;
    match &model.machine.network {
        None => exam.skip(None, "the network ports were not read"),
        Some(network) if network.unwatched_ports > 0 => {
            let left_out = counted(network.unwatched_ports, "port");
            exam.skip(None, &format!("the machine has {left_out} more than can be watched"));
        }
        Some(_) => {}
    }
    let states = exam.gather_ports(is_judged, state_unless_unread).into_iter();
    let outages = states.filter_map(|it| Some((Outage::of(model, it.port, it.evidence)?, it.port)));
    for Group { key: outage, members: ports } in grouped(outages) {
        let what = if outage == Outage::Gone { "gone" } else { "down" };
        let (subject, is) = (port_names(&ports) + &beside(&ports), verb(&ports, "is", "are"));
        let summary =
            format!("The network {} {subject} {is} {what}.", verb(&ports, "port", "ports"));
        let finding = Finding::new(FindingId::PortDown, outage.severity(), [], summary)
            .on_ports(&ports)
            .evidence(outage.evidence())
            .next(on_the_host(&model.machine.host, &outage.next_step(&ports)));
        exam.report(match outage {
            Outage::Gone | Outage::WentDown => finding.remembered(),
            Outage::MissingRail => finding.suspected(),
            Outage::NoSubnetManager | Outage::WasInUse => finding,
        });
    }
}

/// The drops that no frame saw. Those that one did are reported, and remembered, as `port-down`.
fn unseen_drops(port: &Port) -> Reading<u64> {
    let counter = port.frame.errors.iter().find(|errors| errors.kind == PortError::LinkDowned);
    let counted = counter.ok_or(Missing::Unsupported)?.count?.gained;
    Ok(counted.saturating_sub(port.watch.drops_seen()))
}

pub fn steady(exam: &mut Examination<'_>) {
    let model = exam.model;
    for PortEvidence { port, evidence: unseen } in
        exam.gather_ports(is_judged_and_active, unseen_drops)
    {
        let drops = unseen.saturating_add(port.watch.drops_seen());
        if unseen == 0 && drops < 2 {
            continue;
        }
        let subject = port_names(&[port]) + &beside(&[port]);
        let summary = format!("The network port {subject} is flapping.");
        exam.report(
            Finding::new(FindingId::PortFlapping, Severity::Fault, [], summary)
                .on_ports(&[port])
                .evidence(format!(
                    "It is up now, but had {} while watched. One is enough to end a job.",
                    count_of(drops, PortError::LinkDowned.noun())
                ))
                .next(on_the_host(&model.machine.host, &check_the_cable(&[port])))
                .remembered(),
        );
    }
}

/// What a slow port is measured against.
#[derive(Clone, Copy, PartialEq)]
enum SpeedReference {
    Earlier(PortSpeed),
    LikePorts { speed: PortSpeed, count: usize, is_majority: bool },
}

impl SpeedReference {
    fn for_port(model: &Model, port: &Port, speed: PortSpeed) -> Option<Self> {
        if let Some(earlier) = port.watch.highest_speed().filter(|it| it.megabits > speed.megabits)
        {
            return Some(Self::Earlier(earlier));
        }
        // Finding a port's like looks at every GPU for every other port, so it is done only if needed.
        let mut speeds = model.ports.iter().filter_map(|other| other.frame.speed.ok());
        if !speeds.any(|other| other.megabits > speed.megabits) {
            return None;
        }
        let others = active_like(model, port).filter_map(|other| other.frame.speed.ok());
        let others: Vec<PortSpeed> = others.collect();
        let fastest = *others.iter().max_by_key(|other| other.megabits)?;
        let count = others.iter().filter(|other| **other == fastest).count();
        let is_majority = count * 2 > others.len() + 1;
        (fastest.megabits > speed.megabits).then_some(Self::LikePorts {
            speed: fastest,
            count,
            is_majority,
        })
    }
}

/// Where the pairing is unknown, one card of the same model may well serve storage at half the speed.
fn severity_beside_like(port: &Port, better_count: usize) -> Severity {
    let is_sure = port.info.shares_a_switch_with_a_gpu() && better_count >= LEAST_PORTS_FOR_A_FAULT;
    if is_sure { Severity::Fault } else { Severity::Warning }
}

pub fn speed(exam: &mut Examination<'_>) {
    let model = exam.model;
    let speeds = exam.gather_ports(is_judged_and_active, |port| port.frame.speed).into_iter();
    let slow = speeds.filter_map(|PortEvidence { port, evidence: speed }| {
        Some(((speed, SpeedReference::for_port(model, port, speed)?), port))
    });
    for Group { key: (speed, reference), members: ports } in grouped(slow) {
        let finding = slower_than(reference, speed, &ports).on_ports(&ports);
        exam.report(finding.next(on_the_host(&model.machine.host, &check_the_cable(&ports))));
    }
}

fn slower_than(reference: SpeedReference, speed: PortSpeed, ports: &[&Port]) -> Finding {
    let (SpeedReference::Earlier(better) | SpeedReference::LikePorts { speed: better, .. }) =
        reference;
    let summary = format!(
        "The network {} {}{} {} at {speed} instead of {better}.",
        verb(ports, "port", "ports"),
        port_names(ports),
        beside(ports),
        verb(ports, "runs", "run")
    );
    let SpeedReference::LikePorts { count, is_majority, .. } = reference else {
        return Finding::new(FindingId::PortSlow, Severity::Fault, [], summary)
            .evidence(format!("It ran at {better} earlier in this watch."))
            .remembered();
    };
    let severity = severity_beside_like(ports[0], if is_majority { count } else { 0 });
    Finding::new(FindingId::PortSlow, severity, [], summary).evidence(format!(
        "{} of the same card and kind {} at {better}. A job goes at the pace of its slowest port.",
        counted(count, "port"),
        if count == 1 { "runs" } else { "run" }
    ))
}

/// A card's PCIe link, and the speed of the port that depends on it.
#[derive(Clone, Copy, PartialEq)]
struct NarrowCard {
    link: PcieLink,
    speed: PortSpeed,
    best: Option<PcieLink>,
    better_like_ports: usize,
}

impl NarrowCard {
    fn of(model: &Model, port: &Port) -> Reading<Option<Self>> {
        let (link, speed) = (port.frame.pcie_link?, port.frame.speed?);
        let like_links = active_like(model, port).filter_map(|other| other.frame.pcie_link.ok());
        Ok((link.ceiling() < speed.ceiling * ENOUGH_OF_THE_PORT).then(|| Self {
            link,
            speed,
            best: port.best_link().ok().filter(|_| port.has_degraded_link()),
            better_like_ports: like_links.filter(|other| other.ceiling() > link.ceiling()).count(),
        }))
    }

    fn finding(self, ports: &[&Port]) -> Finding {
        let Self { link, speed, best, better_like_ports } = self;
        let (severity, why) = match (best, better_like_ports) {
            (_, 1..) => (
                severity_beside_like(ports[0], better_like_ports),
                format!("It is slower than that of {}.", counted(better_like_ports, "like port")),
            ),
            (Some(best), 0) => (Severity::Warning, format!("The card and its slot can do {best}.")),
            (None, 0) => (Severity::Note, "The machine may be built that way.".to_owned()),
        };
        let summary =
            format!("The PCIe link of {} is {link}, too slow for its {speed}.", port_names(ports));
        Finding::new(FindingId::PortPcieSlow, severity, [], summary).on_ports(ports).evidence(
            format!(
                "The link carries at most {}, and the port {}. {why}",
                link.ceiling(),
                speed.ceiling
            ),
        )
    }
}

pub fn pcie(exam: &mut Examination<'_>) {
    let model = exam.model;
    let cards = exam.gather_ports(is_judged_and_active, |port| NarrowCard::of(model, port));
    for Group { key: card, members: ports } in
        grouped(cards.into_iter().filter_map(|it| Some((it.evidence?, it.port))))
    {
        let device =
            ports[0].info.bus_id.as_ref().map(|bus| format!(" -s {bus}")).unwrap_or_default();
        let advice = format!(
            "Reseat the card, and check its slot's width and speed in the firmware. \
             `sudo lspci -vv{device}` shows LnkCap and LnkSta."
        );
        exam.report(card.finding(&ports).next(on_the_host(&model.machine.host, &advice)));
    }
}

/// For `--expect nics=`. Virtual functions count only where they are all that there is, as in a
/// guest, or eight of them on one card would stand in for eight cards.
pub fn expected_count(exam: &mut Examination<'_>, least: usize) {
    let model = exam.model;
    let has_cards = model.ports.iter().any(is_judged);
    let rdma =
        model.ports.iter().filter(|port| if has_cards { is_judged(port) } else { port.is_rdma() });
    let (active, others): (Vec<&Port>, Vec<&Port>) = rdma.partition(|port| port.frame.is_active());
    if model.machine.network.is_some() {
        exam.mark_checked();
    }
    if active.len() >= least {
        return;
    }
    let evidence = match (&model.machine.network, active.is_empty(), others.is_empty()) {
        (None, ..) => "The ports could not be read, and what is not read is not met.".to_owned(),
        (_, true, true) => "/sys/class/infiniband lists no port.".to_owned(),
        (_, false, true) => format!("The only ones there are {}.", port_names(&active)),
        (_, _, false) => format!("Not active: {}.", port_names(&others)),
    };
    let next_step = if model.machine.host.container {
        "Check that this container was given the RDMA devices, and run the doctor on the node itself."
    } else if others.is_empty() {
        "Compare `lspci` and `ibstat` with a healthy node's, and read `dmesg` for the cards' driver."
    } else {
        &check_the_cable(&others)
    };
    let found = counted(active.len(), "active RDMA port");
    let summary = format!("The node has {found} instead of the {least} expected.");
    exam.report(
        Finding::new(FindingId::ExpectedNics, Severity::Fault, [], summary)
            .on_ports(&others)
            .evidence(evidence)
            .next(on_the_host(&model.machine.host, next_step)),
    );
}
