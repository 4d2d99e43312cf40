//! Hosts that have less than their like: fewer GPUs, links or ports, or slower ones. A host cannot
//! see this for itself when all of its own devices are short alike.

use super::finding::HostFinding;
use super::profile::{GpuProfile, HostProfile, PortProfile};
use super::subject::{ComparedHost, PlacedFinding, every_gpu, other_hosts, sets_by_key};
use crate::doctor::{Finding, FindingId, Severity, names, outside_text};
use crate::sample::{GpuId, PcieLink, PortSpeed, Text};
use crate::units::{counted, whole};

/// A shortfall is a fault only against this many hosts, which must also be three in four. Otherwise
/// the cluster may simply have two kinds of node.
const LEAST_HOSTS_FOR_A_FAULT: usize = 3;

/// What like hosts have, and how many of them.
#[derive(Clone, Copy)]
struct Norm<V> {
    value: V,
    hosts: usize,
    severity: Severity,
}

impl<V: Ord + Copy> Norm<V> {
    /// The best value that a quarter of the hosts reach. A few better hosts thus accuse nobody, and
    /// a defect that most hosts share still shows.
    fn among(mut values: Vec<V>) -> Option<Self> {
        values.sort_unstable();
        let value = *values.get(values.len().checked_sub(values.len().div_ceil(4))?)?;
        let hosts = values.iter().filter(|other| **other >= value).count();
        let is_sure = hosts >= LEAST_HOSTS_FOR_A_FAULT && hosts * 4 >= values.len() * 3;
        Some(Self {
            value,
            hosts,
            severity: if is_sure { Severity::Fault } else { Severity::Warning },
        })
    }
}

/// One device of one host, or the host as a whole, with its value.
struct HostValue<D, V> {
    host: usize,
    device: D,
    value: V,
}

/// The devices of one host that fall short of a norm in the same way.
struct HostShortfall<D, V> {
    host: usize,
    devices: Vec<D>,
    value: V,
    norm: Norm<V>,
}

impl<D, V> HostShortfall<D, V> {
    /// A third host may lack one of the devices, so the same norm can rest on different numbers of
    /// hosts. The smaller number is true of all the devices.
    fn merged(mut self, other: Self) -> Self {
        self.devices.extend(other.devices);
        self.norm.hosts = self.norm.hosts.min(other.norm.hosts);
        self.norm.severity = self.norm.severity.max(other.norm.severity);
        self
    }
}

/// Values with the same key should be equal. `is_explained` leaves out what a host has reported itself.
fn shortfalls<K: Ord, D, V: Ord + Copy>(
    values: impl Iterator<Item = (K, HostValue<D, V>)>,
    is_explained: impl Fn(usize, &D) -> bool,
) -> Vec<HostShortfall<D, V>> {
    let mut short = Vec::new();
    for like in sets_by_key(values).into_values() {
        let Some(norm) = Norm::among(like.iter().map(|one| one.value).collect()) else { continue };
        let below = like.into_iter().filter(|one| one.value < norm.value);
        let unexplained = below.filter(|one| !is_explained(one.host, &one.device));
        short.extend(unexplained.map(|HostValue { host, device, value }| {
            ((host, value, norm.value), HostShortfall { host, devices: vec![device], value, norm })
        }));
    }
    let alike = sets_by_key(short).into_values();
    alike.filter_map(|alike| alike.into_iter().reduce(HostShortfall::merged)).collect()
}

/// Slots differ by design, so a GPU is held against the same model at the same index elsewhere.
fn gpu_shortfalls<V: Ord + Copy>(
    hosts: &[ComparedHost],
    read: fn(&GpuProfile) -> Option<V>,
    explanations: &[FindingId],
) -> Vec<HostShortfall<GpuId, V>> {
    let values = every_gpu(hosts).filter_map(|placed| {
        let (host, device) = (placed.host, placed.gpu.index);
        Some((
            (placed.gpu.name.as_ref()?, device),
            HostValue { host, device, value: read(placed.gpu)? },
        ))
    });
    shortfalls(values, |host, gpu| hosts[host].has_alarm_on_gpu(explanations, *gpu))
}

fn count_shortfalls(
    hosts: &[ComparedHost],
    count: fn(&HostProfile) -> Option<usize>,
    explanations: &[FindingId],
) -> Vec<HostShortfall<(), usize>> {
    let values = hosts.iter().enumerate().filter_map(|(host, one)| {
        Some((
            one.profile.gpu_model()?,
            HostValue { host, device: (), value: count(&one.profile)? },
        ))
    });
    shortfalls(values, |host, ()| hosts[host].has_alarm(explanations, |_| true))
}

fn answering_gpus(profile: &HostProfile) -> Option<usize> {
    let answering = profile.gpus.iter().filter(|gpu| !gpu.silent).count();
    Some(answering + profile.unwatched_gpus.unwrap_or(0)).filter(|count| *count > 0)
}

pub fn fewer_gpus(hosts: &[ComparedHost]) -> Vec<PlacedFinding> {
    let explanations = [
        FindingId::GpuLost,
        FindingId::GpuNotAnswering,
        FindingId::GpuNotInDriver,
        FindingId::ExpectedGpus,
    ];
    let short = count_shortfalls(hosts, answering_gpus, &explanations).into_iter();
    let findings = short.map(|HostShortfall { host, value, norm, .. }| {
        let may_be_narrowed = hosts[host].profile.unwatched_gpus.is_none();
        let severity = if may_be_narrowed { Severity::Warning } else { norm.severity };
        let summary =
            format!("It has {}, where others have {}.", counted(value, "GPU"), norm.value);
        let finding = Finding::new(FindingId::FewerGpus, severity, [], summary)
            .evidence(format!("That many of the same model answer on {}.", other_hosts(norm.hosts)))
            .next(
                "Hold `lspci -d 10de:` against `nvidia-smi -L` there, and read `dmesg` for NVRM.",
            );
        PlacedFinding { host, finding: finding.into() }
    });
    findings.collect()
}

pub fn fewer_nvlinks(hosts: &[ComparedHost]) -> Vec<PlacedFinding> {
    let explanations = [FindingId::NvlinkDown, FindingId::ExpectedNvlinks];
    let short = gpu_shortfalls(hosts, |gpu| gpu.nvlinks_up, &explanations).into_iter();
    let findings = short.map(|HostShortfall { host, devices, value, norm }| {
        let summary =
            format!("On {}, {value} NVLinks are up instead of {}.", names(&devices), norm.value);
        let finding = Finding::new(FindingId::FewerNvlinks, norm.severity, devices, summary)
            .evidence(format!("The same GPUs have that many up on {}.", other_hosts(norm.hosts)))
            .next("Read `nvidia-smi nvlink -s` there, and the fabric manager's log if it has one.");
        PlacedFinding { host, finding: finding.into() }
    });
    findings.collect()
}

/// A link that sorts by what it can carry.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RankedLink {
    bytes_per_second: u64,
    link: PcieLink,
}

impl RankedLink {
    fn of(gpu: &GpuProfile) -> Option<Self> {
        gpu.pcie.map(|link| Self { bytes_per_second: whole(link.ceiling().0), link })
    }
}

pub fn slower_pcie(hosts: &[ComparedHost]) -> Vec<PlacedFinding> {
    let explanations =
        [FindingId::PcieLinkSlow, FindingId::PcieLinkDiffers, FindingId::ExpectedPcie];
    let short = gpu_shortfalls(hosts, RankedLink::of, &explanations).into_iter();
    let slower = short.filter(|one| one.value.bytes_per_second < one.norm.value.bytes_per_second);
    let findings = slower.map(|HostShortfall { host, devices, value, norm }| {
        let (link, usual) = (value.link, norm.value.link);
        let summary = format!("The PCIe link of {} is {link} instead of {usual}.", names(&devices));
        let finding = Finding::new(FindingId::SlowerPcie, norm.severity, devices, summary)
            .evidence(format!(
                "It carries at most {}, against {} on {}.",
                link.ceiling(),
                usual.ceiling(),
                other_hosts(norm.hosts)
            ))
            .next("Compare the PCIe settings in that host's firmware with another's, and reseat its risers.");
        PlacedFinding { host, finding: finding.into() }
    });
    findings.collect()
}

fn ports_of(host: &ComparedHost) -> impl Iterator<Item = &PortProfile> {
    host.profile.ports.iter().flatten()
}

/// There is no count while the state of some port is unknown.
fn active_ports(profile: &HostProfile) -> Option<usize> {
    profile.ports.as_ref()?.iter().map(|port| port.active.map(usize::from)).sum()
}

fn is_active(host: &ComparedHost, name: &Text) -> bool {
    ports_of(host).any(|port| port.name == *name && port.active == Some(true))
}

/// The ports that are active on a like host with the usual number, and not on this one.
fn missing_ports(hosts: &[ComparedHost], short: &ComparedHost, usual: usize) -> Vec<Text> {
    let whole = hosts.iter().find(|other| {
        other.profile.gpu_model() == short.profile.gpu_model()
            && active_ports(&other.profile) == Some(usual)
    });
    let active = whole.into_iter().flat_map(ports_of).filter(|port| port.active == Some(true));
    active.map(|port| port.name.clone()).filter(|name| !is_active(short, name)).collect()
}

pub fn fewer_ports(hosts: &[ComparedHost]) -> Vec<PlacedFinding> {
    let explanations = [FindingId::PortDown, FindingId::ExpectedNics];
    let short = count_shortfalls(hosts, active_ports, &explanations).into_iter();
    let findings = short.map(|HostShortfall { host, value, norm, .. }| {
        let count = counted(value, "active RDMA port");
        let summary = format!("It has {count}, where others have {}.", norm.value);
        let finding = Finding::new(FindingId::FewerPorts, norm.severity, [], summary)
            .evidence(format!("That many are active on {} with the same GPUs.", other_hosts(norm.hosts)))
            .next("Read `gpulinktop stat --ports --count 1` there, and check the cables of the ports that are down.");
        let missing = missing_ports(hosts, &hosts[host], norm.value);
        PlacedFinding { host, finding: HostFinding::from(finding).on_ports(missing) }
    });
    findings.collect()
}

pub fn slower_ports(hosts: &[ComparedHost]) -> Vec<PlacedFinding> {
    let speeds = hosts.iter().enumerate().flat_map(|(host, one)| {
        ports_of(one).filter_map(move |port| {
            let value = HostValue { host, device: port.name.clone(), value: port.megabits? };
            Some(((one.profile.gpu_model()?, &port.name), value))
        })
    });
    let short = shortfalls(speeds, |host, port| {
        hosts[host].has_alarm(&[FindingId::PortSlow], |finding| finding.ports.contains(port))
    });
    let findings = short.into_iter().map(|HostShortfall { host, devices, value, norm }| {
        let which = match &devices[..] {
            [port] => format!("The port {} runs", outside_text(port)),
            ports => format!("{} run", counted(ports.len(), "port")),
        };
        let (speed, usual) = (PortSpeed::nominal(value), PortSpeed::nominal(norm.value));
        let summary = format!("{which} at {speed} instead of {usual}.");
        // A port's name need not mean the same card on every host, so this is never a fault.
        let finding = Finding::new(FindingId::SlowerPort, Severity::Warning, [], summary)
            .evidence(format!(
                "Ports of the same name have that speed on {}.",
                other_hosts(norm.hosts)
            ))
            .next("Check the cables, and the speed that is set on the switch's ports.");
        PlacedFinding { host, finding: HostFinding::from(finding).on_ports(devices) }
    });
    findings.collect()
}

/// A host whose text differs from the commonest, which `sharing` hosts have.
struct Dissenter<'a> {
    host: usize,
    own: &'a Text,
    usual: &'a Text,
    sharing: usize,
}

fn dissenters(
    hosts: &[ComparedHost],
    read: fn(&HostProfile) -> Option<&Text>,
) -> Vec<Dissenter<'_>> {
    let known =
        hosts.iter().enumerate().filter_map(|(host, one)| Some((read(&one.profile)?, host)));
    let sets = sets_by_key(known);
    let Some((&usual, most)) = sets.iter().max_by_key(|(_, hosts)| hosts.len()) else {
        return Vec::new();
    };
    let (others, sharing) = (sets.iter().filter(|(own, _)| **own != usual), most.len());
    others
        .flat_map(|(own, hosts)| {
            hosts.iter().map(move |&host| Dissenter { host, own, usual, sharing })
        })
        .collect()
}

impl Dissenter<'_> {
    fn finding(
        &self,
        id: FindingId,
        severity: Severity,
        what: &str,
        next_step: &str,
    ) -> PlacedFinding {
        let (own, usual) = (outside_text(self.own), outside_text(self.usual));
        let finding =
            Finding::new(id, severity, [], format!("Its {what} is {own} instead of {usual}."))
                .evidence(format!("{usual} is on {}.", other_hosts(self.sharing)))
                .next(next_step);
        PlacedFinding { host: self.host, finding: finding.into() }
    }
}

pub fn other_drivers(hosts: &[ComparedHost]) -> Vec<PlacedFinding> {
    let next_step = "Install the same driver on all the hosts of a job.";
    (dissenters(hosts, |profile| profile.driver_version.as_ref()).iter())
        .map(|odd| odd.finding(FindingId::OtherDriver, Severity::Warning, "driver", next_step))
        .collect()
}

pub fn other_models(hosts: &[ComparedHost]) -> Vec<PlacedFinding> {
    let next_step = "Hosts are compared only with those that have the same GPUs. A job on both \
                     kinds goes at the pace of the slower.";
    (dissenters(hosts, HostProfile::gpu_model).iter())
        .map(|odd| odd.finding(FindingId::OtherGpuModel, Severity::Note, "kind of GPU", next_step))
        .collect()
}
