//! Which GPUs NVLink joins best, or why it joins none.

use std::cmp::Reverse;
use std::fmt;

use crate::model::facts::LinksDown;
use crate::sample::{GpuId, GpuInfo, Machine, Missing};

/// Two GPUs with NVLink between them.
pub struct JoinedGpus {
    pub from: GpuId,
    pub to: GpuId,
    links: usize,
}

/// The pair that shows NVLink at its best, preferring one that starts at `first`.
pub fn best_nvlink_pair(machine: &Machine, first: Option<GpuId>) -> Option<JoinedGpus> {
    let ordered =
        machine.gpus.iter().flat_map(|from| machine.gpus.iter().map(move |to| (from, to)));
    ordered
        .filter(|(from, to)| from.id != to.id)
        .map(|(from, to)| JoinedGpus { from: from.id, to: to.id, links: from.links_to(to).len() })
        .filter(|pair| pair.links > 0)
        .min_by_key(|pair| (Some(pair.from) != first, Reverse(pair.links)))
}

/// Why no two GPUs are known to be joined by NVLink.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoNvlink {
    /// This GPU has not said what links it has, so there may well be some.
    Unanswered(GpuId),
    OneGpu,
    NoLinks,
    LinksAreDown,
    NoBridge,
    PeersAreHidden,
}

/// It reads as the start of a sentence, without the full stop.
impl fmt::Display for NoNvlink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = match self {
            Self::Unanswered(gpu) => {
                return write!(f, "Whether there is NVLink is not known ({gpu} has not answered)");
            }
            Self::OneGpu => "there is only one GPU",
            Self::NoLinks => "these GPUs report no NVLink",
            Self::LinksAreDown => "its links are down",
            Self::NoBridge => "no link is up, as when no bridge is fitted",
            Self::PeersAreHidden => "the links that are up lead to GPUs that are not shown",
        };
        write!(f, "There is no NVLink ({reason})")
    }
}

fn is_joined_to_any(machine: &Machine, gpu: &GpuInfo) -> bool {
    gpu.has_active_links()
        && machine.gpus.iter().any(|other| other.id != gpu.id && !gpu.links_to(other).is_empty())
}

/// Gives `None` if some two GPUs are joined by NVLink.
pub fn why_no_nvlink(machine: &Machine) -> Option<NoNvlink> {
    let gpus = &machine.gpus;
    if gpus.iter().any(|gpu| is_joined_to_any(machine, gpu)) {
        return None;
    }
    let unanswered =
        gpus.iter().find(|gpu| !matches!(gpu.links, Ok(_) | Err(Missing::Unsupported)));
    Some(if let Some(gpu) = unanswered {
        NoNvlink::Unanswered(gpu.id)
    } else if gpus.len() < 2 {
        NoNvlink::OneGpu
    } else if gpus.iter().all(|gpu| gpu.all_links().is_empty()) {
        NoNvlink::NoLinks
    } else if !LinksDown::of(machine).culprits.is_empty() {
        NoNvlink::LinksAreDown
    } else if gpus.iter().all(|gpu| !gpu.has_active_links()) {
        NoNvlink::NoBridge
    } else {
        NoNvlink::PeersAreHidden
    })
}
