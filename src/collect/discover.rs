//! Reads what stays the same about a GPU.
//!
//! A description starts empty, and each call of [`fill_in`] asks for whatever it still lacks. A
//! refusal that was only momentary is thus mended later, and cannot spoil an answer already had.

use super::context::Context;
use super::discover_links::{MOST_LINKS, fill_in_links, megabytes_per_second, within};
use super::handle::GpuHandle;
use super::{nameplate, pci};
use crate::driver::nvml::{Label, Quantity, field};
use crate::sample::{
    C2c, Closeness, GpuInfo, Missing, PcieLink, PeerAccess, PeerInfo, Reading, Text,
};
use crate::units::{Rate, narrow};

pub fn describe(context: &Context, gpu: &GpuHandle) -> GpuInfo {
    let mut info = GpuInfo::silent(gpu.id, Missing::Gap);
    if let Some(nameplate) = context.nameplate(gpu.id) {
        info.uuid.clone_from(&nameplate.uuid);
        info.bus_id.clone_from(&nameplate.bus_id);
    }
    // Asking about a silent GPU would make this one silent too.
    info.peers = (context.nameplates.iter())
        .filter(|other| other.id != gpu.id && other.has_answered)
        .filter(|other| context.watched.contains(&other.id))
        .map(|other| PeerInfo::unknown(other.id))
        .collect();
    fill_in_quick_facts(context, gpu, &mut info);
    info
}

pub fn fill_in(context: &Context, gpu: &GpuHandle, info: &mut GpuInfo) {
    fill_in_quick_facts(context, gpu, info);
    fill_in_vram_peak(gpu, info);
}

/// This takes 5 ms, so the first description goes without it and the first frame has it.
pub fn fill_in_vram_peak(gpu: &GpuHandle, info: &mut GpuInfo) {
    info.vram_peak = info.vram_peak.or_else(|_| vram_peak(gpu));
}

fn fill_in_quick_facts(context: &Context, gpu: &GpuHandle, info: &mut GpuInfo) {
    fill_in_identity(gpu, info);
    if context.identify {
        fill_in_serial_and_vbios(gpu, info);
    }
    fill_in_place(context, info);
    info.best_link = info.best_link.or_else(|_| best_link(gpu, info));
    info.c2c = info.c2c.filter(|c2c| c2c.ceiling.is_ok()).or_else(|| c2c(gpu)).or(info.c2c);
    fill_in_links(context, gpu, info);
    for peer in &mut info.peers {
        peer.closeness = peer.closeness.or_else(|_| closeness(gpu, peer));
        peer.access = peer.access.or_else(|_| peer_access(gpu, peer));
    }
}

/// Whether a peer can be reached directly depends on the links that are up.
pub fn reread_peer_access(gpu: &GpuHandle, info: &mut GpuInfo) {
    for peer in &mut info.peers {
        peer.access = peer_access(gpu, peer);
    }
}

fn fill_in_identity(gpu: &GpuHandle, info: &mut GpuInfo) {
    info.uuid = info.uuid.take().or_else(|| nameplate::read_uuid(gpu));
    info.bus_id = info.bus_id.take().or_else(|| nameplate::read_bus_id(gpu));
    info.name = info.name.take().or_else(|| gpu.label(Label::Name).ok().map(Text::from));
    info.device_id = info
        .device_id
        .or_else(|| gpu.bounded(Quantity::PciDeviceId, 0xfffe).ok().filter(|id| *id != 0));
    info.compute_major =
        info.compute_major.or_else(|| gpu.bounded(Quantity::ComputeMajor, 99).ok());
    info.minor_number = info.minor_number.or_else(|| gpu.quantity(Quantity::MinorNumber).ok());
    info.mig |= nameplate::is_mig(gpu);
}

fn fill_in_serial_and_vbios(gpu: &GpuHandle, info: &mut GpuInfo) {
    info.serial = info.serial.take().or_else(|| gpu.label(Label::Serial).ok().map(Text::from));
    info.vbios = info.vbios.take().or_else(|| gpu.label(Label::VbiosVersion).ok().map(Text::from));
}

/// Reads what sysfs says of the GPU's place in the machine.
fn fill_in_place(context: &Context, info: &mut GpuInfo) {
    let Some(bus_id) = info.bus_id.clone().filter(|_| info.hops.is_empty()) else { return };
    let system = context.system.as_ref();
    info.node = pci::node(system, &bus_id);
    info.tunnelled = pci::is_tunnelled(system, &bus_id);
    info.sleeps_when_idle = pci::sleeps_when_idle(system, &bus_id);
    if !info.is_integrated() {
        info.hops = pci::hops(system, &bus_id, context.host.virtual_machine);
    }
}

fn best_link(gpu: &GpuHandle, info: &GpuInfo) -> Reading<PcieLink> {
    if info.is_integrated() {
        // The driver reports a link all the same, but it is a placeholder.
        return Err(Missing::Unsupported);
    }
    let card = PcieLink::checked(
        gpu.quantity(Quantity::MaxLinkGeneration)?,
        gpu.quantity(Quantity::MaxLinkWidth)?,
    )?;
    // NVML may give the card's best link where the slot has fewer lanes.
    let slot = info.hops.last().and_then(|hop| hop.best.ok());
    Ok(slot.map_or(card, |slot| card.common(slot)))
}

fn vram_peak(gpu: &GpuHandle) -> Reading<Rate> {
    const TRANSFERS_PER_CLOCK: f64 = 2.0;
    let bits = within(gpu.quantity(Quantity::MemoryBusBits)?.into(), 1 << 16)?;
    let megahertz = within(gpu.quantity(Quantity::MaxMemoryMegahertz)?.into(), 100_000)?;
    Ok(Rate(f64::from(bits) / 8.0 * f64::from(megahertz) * 1e6 * TRANSFERS_PER_CLOCK))
}

fn c2c(gpu: &GpuHandle) -> Option<C2c> {
    let count = within(gpu.field(field::C2C_COUNT, 0).ok()?, MOST_LINKS).ok()?;
    let active: Vec<u32> =
        (0..count).filter(|link| gpu.field(field::C2C_STATUS, *link) == Ok(1)).collect();
    let ceiling =
        active.iter().map(|link| megabytes_per_second(gpu.field(field::C2C_SPEED, *link)?)).sum();
    (!active.is_empty()).then(|| C2c { links: narrow(active.len()), ceiling })
}

fn closeness(gpu: &GpuHandle, peer: &PeerInfo) -> Reading<Closeness> {
    match gpu.quantity(Quantity::CommonAncestor(peer.gpu))? {
        0 | 10 => Ok(Closeness::Switch),
        20 => Ok(Closeness::Switches),
        30 => Ok(Closeness::HostBridge),
        40 => Ok(Closeness::Node),
        50 => Ok(Closeness::System),
        _ => Err(Missing::Unsupported),
    }
}

fn peer_access(gpu: &GpuHandle, peer: &PeerInfo) -> Reading<PeerAccess> {
    match gpu.quantity(Quantity::PeerStatus(peer.gpu))? {
        0 => Ok(PeerAccess::Allowed),
        1 => Ok(PeerAccess::Chipset),
        2 => Ok(PeerAccess::Gpu),
        3 => Ok(PeerAccess::Topology),
        4 => Ok(PeerAccess::Disabled),
        5 => Ok(PeerAccess::Refused),
        _ => Err(Missing::Unsupported),
    }
}
