//! Whether NVLinks are down.
//!
//! An inactive link is not enough, since healthy boards leave links unwired. There has to be
//! evidence that it should be up.

use super::siblings::sibling_sets;
use crate::sample::{Form, GpuId, GpuInfo, Machine, Missing, grouped};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShortfallEvidence {
    DroppedWhileWatched,
    SiblingHasMore,
    /// No link is up on a kind of board that always wires them.
    BoardIsAlwaysLinked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkShortfall {
    pub gpu: GpuId,
    pub links_up: usize,
    pub links_expected: usize,
    pub evidence: ShortfallEvidence,
    /// Whether the links lead straight to other GPUs, so that a dead one is down at both ends.
    pub is_direct: bool,
}

impl LinkShortfall {
    pub fn links_missing(&self) -> usize {
        self.links_expected - self.links_up
    }
}

/// The GPUs of one kind whose links can be compared.
pub(super) struct Siblings<'a> {
    pub gpus: Vec<&'a GpuInfo>,
    pub most_links_up: usize,
    pub is_switched: bool,
    pub is_in_guest: bool,
    mig_gpus: usize,
}

pub(super) fn links_up(gpu: &GpuInfo) -> usize {
    gpu.active_links().count()
}

/// How many links a GPU of this kind has up when it is fully wired.
pub(super) fn full_set(gpu: &GpuInfo) -> usize {
    gpu.card().and_then(|card| card.nvlinks).unwrap_or(gpu.all_links().len())
}

pub(super) fn is_always_linked(gpu: &GpuInfo) -> bool {
    gpu.card().is_some_and(|card| card.always_linked)
}

impl<'a> Siblings<'a> {
    pub fn all_in(machine: &'a Machine) -> Vec<Self> {
        let mig_gpus = machine
            .host
            .unwatched_mig_gpus
            .saturating_add(machine.gpus.iter().filter(|gpu| gpu.mig).count());
        let mut sets = Vec::new();
        for mut gpus in sibling_sets(machine) {
            gpus.retain(|gpu| !gpu.mig && matches!(gpu.links, Ok(_) | Err(Missing::Unsupported)));
            sets.push(Self {
                most_links_up: gpus.iter().map(|gpu| links_up(gpu)).max().unwrap_or(0),
                is_switched: gpus.iter().any(|gpu| gpu.active_links().any(GpuInfo::is_switched)),
                is_in_guest: machine.host.virtual_machine,
                mig_gpus,
                gpus,
            });
        }
        sets
    }

    pub fn shortfall(&self, gpu: &GpuInfo) -> Option<LinkShortfall> {
        let links_up = links_up(gpu);
        let dropped = gpu.all_links().iter().filter(|link| link.dropped).count();
        let (links_expected, evidence) = if dropped > 0 {
            (self.most_links_up.max(links_up + dropped), ShortfallEvidence::DroppedWhileWatched)
        } else if links_up < self.most_links_up && self.should_match_siblings(gpu) {
            (self.most_links_up, ShortfallEvidence::SiblingHasMore)
        } else if self.must_have_links(gpu) {
            (full_set(gpu), ShortfallEvidence::BoardIsAlwaysLinked)
        } else {
            return None;
        };
        let is_direct = !self.is_switched && self.most_links_up > 0;
        let shortfall =
            LinkShortfall { gpu: gpu.id, links_up, links_expected, evidence, is_direct };
        (!self.mig_peers_explain(shortfall.links_missing())).then_some(shortfall)
    }

    fn should_match_siblings(&self, gpu: &GpuInfo) -> bool {
        // A card with no link up may simply have no bridge, as the odd one of three cannot.
        let may_be_unbridged = gpu.form() == Some(Form::Card) && links_up(gpu) == 0;
        // A guest with part of a mesh gets only the links among its GPUs, which may be uneven.
        let may_be_part_of_a_mesh = self.is_in_guest && self.most_links_up < full_set(gpu);
        self.is_switched || !(may_be_unbridged || may_be_part_of_a_mesh)
    }

    fn must_have_links(&self, gpu: &GpuInfo) -> bool {
        self.most_links_up == 0
            && gpu.links.is_ok()
            && is_always_linked(gpu)
            && self.gpus.len() > 1
            && !self.is_in_guest
    }

    /// The links that lead straight to a GPU in MIG mode read as down, all of them together.
    pub fn mig_peers_explain(&self, links_missing: usize) -> bool {
        if self.mig_gpus == 0 || self.is_switched {
            return false;
        }
        match self.gpus.iter().flat_map(|gpu| links_per_peer(gpu)).max() {
            Some(each) => {
                links_missing.is_multiple_of(each) && links_missing / each <= self.mig_gpus
            }
            None => self.gpus.len() == 1,
        }
    }
}

fn links_per_peer(gpu: &GpuInfo) -> Vec<usize> {
    let by_peer = grouped(gpu.active_links().map(|link| (&link.far_bus_id, ())));
    by_peer.iter().map(|peer| peer.members.len()).collect()
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LinksDown {
    pub shortfalls: Vec<LinkShortfall>,
    /// The GPUs to blame, in order. It is empty when no links are down.
    pub culprits: Vec<GpuId>,
}

impl LinksDown {
    pub fn of(machine: &Machine) -> Self {
        let mut shortfalls = Vec::new();
        for siblings in Siblings::all_in(machine) {
            shortfalls.extend(siblings.gpus.iter().filter_map(|gpu| siblings.shortfall(gpu)));
        }
        shortfalls.sort_by_key(|shortfall| shortfall.gpu);
        let culprits = match sole_culprit(&shortfalls) {
            Some(gpu) => vec![gpu],
            None => shortfalls.iter().map(|shortfall| shortfall.gpu).collect(),
        };
        Self { shortfalls, culprits }
    }

    pub fn blames(&self, gpu: GpuId) -> bool {
        self.culprits.contains(&gpu)
    }

    pub fn shortfall_of(&self, gpu: GpuId) -> Option<&LinkShortfall> {
        self.shortfalls.iter().find(|shortfall| shortfall.gpu == gpu)
    }

    /// Whether some of the links that join two GPUs are known to be down. Where several links of a
    /// mesh are down, nothing says which GPUs each of them joined.
    pub fn are_down_between(&self, one: &GpuInfo, other: &GpuInfo) -> bool {
        let is_ambiguous =
            self.culprits.len() > 2 && self.shortfalls.iter().any(|shortfall| shortfall.is_direct);
        let expected = self.links_expected_between(one, other);
        !is_ambiguous && expected.is_some_and(|expected| one.links_to(other).len() < expected)
    }

    /// How many links should join two GPUs, if some of those are down.
    pub fn links_expected_between(&self, one: &GpuInfo, other: &GpuInfo) -> Option<usize> {
        let culprit = [one.id, other.id].into_iter().find(|gpu| self.blames(*gpu))?;
        let shortfall = self.shortfall_of(culprit)?;
        if !shortfall.is_direct {
            return Some(shortfall.links_expected);
        }
        let (ours, theirs) = self.shortfall_of(one.id).zip(self.shortfall_of(other.id))?;
        Some(one.links_to(other).len() + ours.links_missing().min(theirs.links_missing()))
    }
}

/// A direct link that is dead is down at both of its ends. If one GPU misses as many links as all
/// the others together, theirs are the far ends of its own.
fn sole_culprit(shortfalls: &[LinkShortfall]) -> Option<GpuId> {
    let worst = shortfalls.iter().max_by_key(|shortfall| shortfall.links_missing())?;
    let missing_in_all: usize = shortfalls.iter().map(LinkShortfall::links_missing).sum();
    let explains_the_others = worst.links_missing() >= missing_in_all - worst.links_missing();
    // With only two GPUs short, nothing tells the broken end from the other.
    (worst.is_direct && shortfalls.len() > 2 && explains_the_others).then_some(worst.gpu)
}
