//! Channels: the traffic of one device on one kind of wire, in the same shape for every device.
//!
//! The history and the charts work from channels, so they need not know what kind of device it is.

use crate::sample::{Duplex, GpuId, PortId, Reading, Totals};
use crate::units::Rate;

/// A device that has traffic counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChannelDevice {
    Gpu(GpuId),
    Port(PortId),
    /// All of a host's devices on one kind of wire, as a cluster shows them.
    Host,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WireKind {
    /// This is PCIe, or C2C on Grace systems.
    HostLink,
    /// All of a GPU's NVLinks are taken together.
    Nvlink,
    /// Its counter gives reads and writes together, as inbound traffic.
    Vram,
    Network,
}

impl WireKind {
    /// The directions that this wire's counters tell apart.
    pub fn directions(self) -> &'static [LinkDirection] {
        match self {
            Self::HostLink | Self::Nvlink | Self::Network => {
                &[LinkDirection::In, LinkDirection::Out]
            }
            Self::Vram => &[LinkDirection::In],
        }
    }
}

/// Which way traffic goes, as the device sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LinkDirection {
    In,
    Out,
}

impl LinkDirection {
    pub fn of<T>(self, both: Duplex<T>) -> T {
        match self {
            Self::In => both.rx,
            Self::Out => both.tx,
        }
    }

    pub fn opposite(self) -> Self {
        match self {
            Self::In => Self::Out,
            Self::Out => Self::In,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChannelId {
    pub device: ChannelDevice,
    pub wire: WireKind,
}

/// A channel as of the latest frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Channel {
    pub id: ChannelId,
    /// These are counted from when watching began.
    pub totals: Reading<Totals>,
    /// These are taken since the frame before.
    pub rates: Reading<Duplex<Rate>>,
    /// The wire can carry at most this much in each of its directions, as it is now.
    pub ceiling: Reading<Rate>,
    /// Some of the traffic was extrapolated from short windows.
    pub is_estimated: bool,
    /// A link that is up could not be read, so the true rates may be higher.
    pub is_partial: bool,
}

impl Channel {
    pub fn rate(&self, direction: LinkDirection) -> Reading<Rate> {
        self.rates.map(|rates| direction.of(rates))
    }
}
