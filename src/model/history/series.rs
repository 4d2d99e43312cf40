//! The keys of the history.

use crate::model::account::MemoryHolder;
use crate::model::channel::{ChannelDevice, ChannelId, LinkDirection, WireKind};
use crate::sample::{GpuId, PortId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Series {
    /// Its values are in bytes per second.
    Traffic(ChannelId, LinkDirection),
    /// Its values are in bytes.
    Memory(MemoryHolder),
    /// The share of the time in which kernels run, from 0 to 1. Without GPM it is the utilisation.
    Kernels,
    /// Its values are in MHz.
    Clock,
}

impl Series {
    pub fn of_wire(gpu: GpuId, wire: WireKind) -> impl Iterator<Item = Self> {
        let channel = ChannelId { device: ChannelDevice::Gpu(gpu), wire };
        wire.directions().iter().map(move |direction| Self::Traffic(channel, *direction))
    }

    pub fn of_port(port: PortId) -> impl Iterator<Item = Self> {
        let channel = ChannelId { device: ChannelDevice::Port(port), wire: WireKind::Network };
        channel.wire.directions().iter().map(move |direction| Self::Traffic(channel, *direction))
    }

    /// Every series that a GPU's history can have.
    pub fn all_of(gpu: GpuId) -> impl Iterator<Item = Self> {
        let wires = [WireKind::HostLink, WireKind::Nvlink, WireKind::Vram].into_iter();
        let traffic = wires.flat_map(move |wire| Self::of_wire(gpu, wire));
        traffic.chain(MemoryHolder::ALL.map(Self::Memory)).chain([Self::Kernels, Self::Clock])
    }

    /// Recordings store series under these names, so none may change.
    pub fn name(self) -> &'static str {
        match self {
            Self::Traffic(channel, direction) => match (channel.wire, direction) {
                (WireKind::HostLink, LinkDirection::In) => "host-in",
                (WireKind::HostLink, LinkDirection::Out) => "host-out",
                (WireKind::Nvlink, LinkDirection::In) => "nvlink-in",
                (WireKind::Nvlink, LinkDirection::Out) => "nvlink-out",
                (WireKind::Vram, _) => "vram",
                (WireKind::Network, LinkDirection::In) => "network-in",
                (WireKind::Network, LinkDirection::Out) => "network-out",
            },
            Self::Memory(MemoryHolder::DriverReserve) => "memory-reserved",
            Self::Memory(MemoryHolder::OtherProcesses) => "memory-processes",
            Self::Memory(MemoryHolder::ThisProgram) => "memory-own",
            Self::Memory(MemoryHolder::Unattributed) => "memory-unattributed",
            Self::Kernels => "kernels",
            Self::Clock => "clock",
        }
    }
}
