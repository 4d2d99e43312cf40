//! Network ports, and what can be wrong with them.

use std::time::Duration;

use crate::sample::{Duplex, PcieLink, PortError, PortKind, keywords};
use crate::units::Rate;

#[derive(Clone, Debug)]
pub struct PortPlan {
    pub name: String,
    pub kind: PortKind,
    /// A virtual card may not know its speed.
    pub gigabits: Option<u32>,
    pub board: String,
    /// The card shares a PCIe switch with this GPU, or at least its NUMA node.
    pub beside_gpu: Option<usize>,
    /// An interface may belong to the card of this port, as IP over InfiniBand does.
    pub carrier: Option<usize>,
    pub is_cabled: bool,
    pub counters: PortCounters,
}

keywords! {
    pub enum PortCounters {
        Working = "working",
        /// They have 32 bits, and have long been full.
        Stuck = "stuck",
        /// Their files are missing, as in a container's own network namespace.
        Hidden = "hidden",
        /// Each read fails with EINVAL, as on the devices that manage an NVSwitch.
        Refused = "refused",
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PortDefect {
    Down,
    NoSubnetManager,
    Gone,
    Slow {
        gigabits: u32,
    },
    NarrowCard(PcieLink),
    Errors {
        counter: PortError,
        every: Duration,
    },
    /// Each read of the port takes this long, or never returns.
    SlowReads(Option<Duration>),
}

/// What a job receives and sends on one port.
#[derive(Clone, Copy, Debug)]
pub struct PortTraffic {
    pub port: usize,
    pub rates: Duplex<Rate>,
}
