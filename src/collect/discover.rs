//! Reads what stays the same about a GPU.

use super::poller::Shared;
use super::select::Candidate;
use super::{link_meter, pci};
use crate::driver::nvml::{Label, NvmlError, Quantity, field};
use crate::driver::{Host, Nvml};
use crate::sample::{
    BusId, C2c, Closeness, FarEnd, GpuId, GpuInfo, LinkInfo, LinkState, Missing, PcieLink,
    PeerAccess, PeerInfo, Reading, Text,
};
use crate::units::{Rate, narrow};

const MOST_LINKS: u32 = 128;

/// What names a GPU. Read for every GPU, watched or not, since links lead to them.
pub struct Nameplate {
    pub id: GpuId,
    pub uuid: Option<Text>,
    pub bus_id: Option<BusId>,
    pub answered: bool,
}

impl Nameplate {
    pub fn read(nvml: &dyn Nvml, id: GpuId) -> Self {
        let bus_id = nvml.label(id, Label::BusId).ok().and_then(|text| BusId::parse(&text));
        Self { id, uuid: nvml.label(id, Label::Uuid).ok().map(Text::from), bus_id, answered: true }
    }

    pub fn as_candidate(&self) -> Candidate<'_> {
        (self.id, self.uuid.as_deref(), self.bus_id.as_ref())
    }
}

pub fn describe(shared: &Shared, id: GpuId) -> GpuInfo {
    let (nvml, host) = (shared.drivers.nvml.as_ref(), shared.drivers.host.as_ref());
    let Nameplate { uuid, bus_id, .. } = Nameplate::read(nvml, id);
    let hops = bus_id
        .as_ref()
        .map(|bus| pci::hops(host, bus, shared.host.virtual_machine))
        .unwrap_or_default();
    // NVML may give the card's best link where the slot has fewer lanes.
    let slot = hops.last().and_then(|hop| hop.best.ok());
    // Asking about a silent GPU would make this one silent too.
    let peers = shared
        .nameplates
        .iter()
        .filter(|other| other.id != id && other.answered && shared.selected.contains(&other.id));
    GpuInfo {
        id,
        uuid,
        name: nvml.label(id, Label::Name).ok().map(Text::from),
        compute_major: nvml.quantity(id, Quantity::ComputeMajor).ok().filter(|major| *major < 100),
        best_link: best_link(nvml, id).map(|link| slot.map_or(link, |slot| link.common(slot))),
        c2c: c2c(nvml, id),
        vram_peak: vram_peak(nvml, id),
        node: bus_id.as_ref().and_then(|bus| pci::node(host, bus)),
        bus_id,
        hops,
        links: links(nvml, host, id, &shared.nameplates),
        peers: peers.map(|other| peer(nvml, id, other.id)).collect(),
        mig: nvml.quantity(id, Quantity::MigEnabled) == Ok(1),
    }
}

/// Whether a call failed that may well work later.
pub fn is_incomplete(info: &GpuInfo) -> bool {
    let reasons = [info.best_link.err(), info.vram_peak.err(), info.links.as_ref().err().copied()];
    let mut reasons = reasons.into_iter().chain(info.peers.iter().map(|peer| peer.access.err()));
    info.uuid.is_none()
        || info.name.is_none()
        || info.bus_id.is_none()
        || reasons.any(|why| matches!(why, Some(Missing::Failed | Missing::Lost)))
}

fn best_link(nvml: &dyn Nvml, id: GpuId) -> Reading<PcieLink> {
    let link = PcieLink::checked(
        nvml.quantity(id, Quantity::MaxLinkGeneration)?,
        nvml.quantity(id, Quantity::MaxLinkWidth)?,
    )?;
    // GB10 has no PCIe link to its GPU, and reports this placeholder.
    if (link.generation, link.width) == (1, 1) { Err(Missing::Unsupported) } else { Ok(link) }
}

fn within(value: u64, most: u32) -> Reading<u32> {
    u32::try_from(value).ok().filter(|value| (1..=most).contains(value)).ok_or(Missing::Failed)
}

fn megabytes_per_second(value: u64) -> Reading<Rate> {
    Ok(Rate(f64::from(within(value, 1_000_000)?) * 1e6))
}

fn vram_peak(nvml: &dyn Nvml, id: GpuId) -> Reading<Rate> {
    let bits = within(nvml.quantity(id, Quantity::MemoryBusBits)?.into(), 1 << 16)?;
    let megahertz = within(nvml.quantity(id, Quantity::MaxMemoryMegahertz)?.into(), 100_000)?;
    // Two transfers to a clock.
    Ok(Rate(f64::from(bits) / 8.0 * f64::from(megahertz) * 2e6))
}

fn c2c(nvml: &dyn Nvml, id: GpuId) -> Option<C2c> {
    let count = within(nvml.field(id, field::C2C_COUNT, 0).ok()?, MOST_LINKS).ok()?;
    let active: Vec<u32> =
        (0..count).filter(|link| nvml.field(id, field::C2C_STATUS, *link) == Ok(1)).collect();
    let ceiling = active
        .iter()
        .map(|link| megabytes_per_second(nvml.field(id, field::C2C_SPEED, *link)?))
        .sum();
    (!active.is_empty()).then(|| C2c { links: narrow(active.len()), ceiling })
}

fn link_count(nvml: &dyn Nvml, id: GpuId) -> Reading<u32> {
    match nvml.field(id, field::NVLINK_COUNT, 0).map_err(Missing::from) {
        Ok(0) => Err(Missing::Unsupported),
        // No GPU that a driver without the field supports has more than 18.
        Err(Missing::Unsupported) => (0..18)
            .rev()
            .find(|link| nvml.quantity(id, Quantity::LinkIsActive(*link)).is_ok())
            .map(|last| last + 1)
            .ok_or(Missing::Unsupported),
        count => within(count?, MOST_LINKS),
    }
}

fn links(
    nvml: &dyn Nvml,
    host: &dyn Host,
    id: GpuId,
    gpus: &[Nameplate],
) -> Reading<Vec<LinkInfo>> {
    let describe = |(link, state): (u32, Reading<LinkState>)| {
        if state? == LinkState::Inactive {
            return Ok(LinkInfo {
                link,
                active: false,
                version: Err(Missing::Inactive),
                speed: Err(Missing::Inactive),
                far_end: FarEnd::Unknown,
                far_bus_id: None,
            });
        }
        let version =
            nvml.quantity(id, Quantity::LinkVersion(link)).map_err(Missing::from).and_then(version);
        let reported = nvml
            .field(id, field::NVLINK_SPEED, link)
            .or_else(|_| nvml.field(id, field::NVLINK_COMMON_SPEED, 0));
        let speed =
            reported.map_err(Missing::from).and_then(megabytes_per_second).map(without_line_coding);
        let far_bus_id =
            nvml.label(id, Label::LinkRemoteBusId(link)).ok().and_then(|text| BusId::parse(&text));
        let known = gpus.iter().find(|gpu| gpu.bus_id.is_some() && gpu.bus_id == far_bus_id);
        let far_end = match (known, nvml.quantity(id, Quantity::LinkRemoteType(link)), &far_bus_id)
        {
            (Some(gpu), ..) => FarEnd::Gpu(gpu.id),
            (_, Ok(1), _) => FarEnd::Cpu,
            (_, Ok(2), _) => FarEnd::Switch,
            (_, kind, Some(bus)) if kind == Ok(0) || pci::is_gpu(host, bus) => FarEnd::HiddenGpu,
            _ => FarEnd::Unknown,
        };
        let speed = speed.or_else(|why| version.map(|version| version.1).map_err(|_| why));
        Ok(LinkInfo {
            link,
            active: true,
            version: version.map(|version| version.0.into()),
            speed,
            far_end,
            far_bus_id,
        })
    };
    (0..).zip(link_meter::states(nvml, id, link_count(nvml, id)?)).map(describe).collect()
}

/// A version's name, and its usual speed for drivers that give none.
fn version(code: u32) -> Reading<(&'static str, Rate)> {
    let versions = [
        ("1.0", 20.0),
        ("2.0", 25.0),
        ("2.2", 25.0),
        ("3.0", 25.0),
        ("3.1", 14.0625),
        ("4.0", 25.0),
        ("5.0", 50.0),
        ("6.0", 50.0),
    ];
    let known = (1..).zip(versions).find(|version| version.0 == code);
    known.map(|(_, (name, speed))| (name, Rate::gb(speed))).ok_or(Missing::Unsupported)
}

/// Volta reports its signalling rate (66 bits for 64), and so do Hopper and Blackwell (17 for 16).
fn without_line_coding(reported: Rate) -> Rate {
    let known = [(25.781, 25.0), (26.562, 25.0), (53.125, 50.0), (106.25, 100.0)];
    known
        .iter()
        .find(|(signalling, _)| (reported.in_gb() - signalling).abs() < 0.01)
        .map_or(reported, |known| Rate::gb(known.1))
}

fn peer(nvml: &dyn Nvml, id: GpuId, gpu: GpuId) -> PeerInfo {
    let closeness =
        nvml.quantity(id, Quantity::CommonAncestor(gpu)).and_then(|level| match level {
            0 | 10 => Ok(Closeness::Switch),
            20 => Ok(Closeness::Switches),
            30 => Ok(Closeness::HostBridge),
            40 => Ok(Closeness::Node),
            50 => Ok(Closeness::System),
            _ => Err(NvmlError::NOT_SUPPORTED),
        });
    let access = nvml.quantity(id, Quantity::PeerStatus(gpu)).and_then(|status| match status {
        0 => Ok(PeerAccess::Allowed),
        1 => Ok(PeerAccess::Chipset),
        2 => Ok(PeerAccess::Gpu),
        3 => Ok(PeerAccess::Topology),
        4 => Ok(PeerAccess::Disabled),
        5 => Ok(PeerAccess::Refused),
        _ => Err(NvmlError::NOT_SUPPORTED),
    });
    PeerInfo {
        gpu,
        closeness: closeness.map_err(Missing::from),
        access: access.map_err(Missing::from),
    }
}
