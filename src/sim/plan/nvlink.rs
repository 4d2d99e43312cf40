//! How the NVLinks are wired, and what the driver tells of them.

use crate::sample::keywords;

/// An end is what one NVLink leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Unused,
    Switch(usize),
    Gpu { gpu: usize, link: usize },
}

impl End {
    /// A switch may lead anywhere, so this rules out only a link that is wired to some other GPU.
    pub fn may_lead_to(self, wanted: usize) -> bool {
        !matches!(self, Self::Gpu { gpu, .. } if gpu != wanted)
    }
}

keywords! {
    /// Drivers differ in how they name a switch at the far end of a link.
    pub enum FarEndNames { Named = "named", AllF = "all-f", Unnamed = "unnamed" }
}

keywords! {
    /// Drivers differ in their NVLink traffic counters, and this names the best that one has.
    pub enum LinkCounters { Kib = "kib", Bytes = "bytes", Gpm = "gpm", Absent = "none" }
}

#[derive(Debug)]
pub struct Nvlink {
    /// The ends are indexed by GPU, then by link. A GPU has no entries if the driver denies having
    /// NVLink.
    pub ends: Vec<Vec<End>>,
    pub switches: usize,
    pub far_ends: FarEndNames,
    pub counters: LinkCounters,
    pub sleep: bool,
    /// Slow traffic counters are refreshed only once a second.
    pub slow_counters: bool,
}
