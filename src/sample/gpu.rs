//! What one GPU is, and how it is wired to the host and to the others.

use serde::{Deserialize, Serialize};

use super::cards::{Card, Form};
use super::ids::{BusId, GpuId, NodeId};
use super::nvlink::{FarEnd, LinkInfo};
use super::pcie::{C2c, Hop, PcieLink};
use super::peer::PeerInfo;
use super::reading::{Missing, Reading};
use super::route::Route;
use super::text::Text;
use crate::units::Rate;

/// These words in a name mark a different card of the same model number.
const VARIANTS: [&str; 10] =
    ["PRO", "Ti", "SUPER", "D", "NVL", "NVL16", "PCIe", "Ada", "3e", "Laptop"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuInfo {
    pub id: GpuId,
    pub uuid: Option<Text>,
    pub name: Option<Text>,
    pub bus_id: Option<BusId>,
    /// The major CUDA compute capability: 9 for Hopper.
    pub compute_major: Option<u32>,
    /// The best link that both the card and its slot can train to.
    pub best_link: Reading<PcieLink>,
    pub c2c: Option<C2c>,
    /// The memory's peak rate, for reads and writes together.
    pub vram_peak: Reading<Rate>,
    pub node: Option<NodeId>,
    /// The links from the root port down, of which the last is the GPU's own. The list is empty
    /// where sysfs shows none.
    pub hops: Vec<Hop>,
    /// Every NVLink that the GPU has, up or not. It is an error where the driver would not say.
    pub links: Reading<Vec<LinkInfo>>,
    pub peers: Vec<PeerInfo>,
    pub mig: bool,
    /// The PCI device id, which says what card it is.
    #[serde(default)]
    pub device_id: Option<u32>,
    /// The number in the name of its device node, such as `/dev/nvidia3`.
    #[serde(default)]
    pub minor_number: Option<u32>,
    /// Whether it is reached through a Thunderbolt or USB4 tunnel.
    #[serde(default)]
    pub tunnelled: bool,
    /// Whether it would power down if nothing used or watched it.
    #[serde(default)]
    pub sleeps_when_idle: bool,
    /// This and the VBIOS version are read only for `doctor --identify`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub serial: Option<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vbios: Option<Text>,
}

impl GpuInfo {
    /// A GPU that has not answered.
    pub fn silent(id: GpuId, why: Missing) -> Self {
        Self {
            id,
            uuid: None,
            name: None,
            bus_id: None,
            compute_major: None,
            best_link: Err(why),
            c2c: None,
            vram_peak: Err(why),
            node: None,
            hops: Vec::new(),
            links: Err(why),
            peers: Vec::new(),
            mig: false,
            device_id: None,
            minor_number: None,
            tunnelled: false,
            sleeps_when_idle: false,
            serial: None,
            vbios: None,
        }
    }

    /// What card this is, if the table knows. The name serves only where there is no device id, as
    /// in a recording of version 0.1.
    pub fn card(&self) -> Option<&'static Card> {
        match self.device_id {
            Some(device_id) => Card::with_device_id(device_id),
            None => Card::named(self.name.as_deref()?),
        }
    }

    pub fn form(&self) -> Option<Form> {
        self.card().map(|card| card.form)
    }

    pub fn is_integrated(&self) -> bool {
        self.form() == Some(Form::Integrated)
    }

    /// Whether it may drop its link to Gen1 or Gen2 while idle. Modules, and the data-centre cards
    /// of Hopper and Blackwell, have no state in which they save power that way.
    pub fn may_rest_its_link(&self) -> bool {
        self.form() != Some(Form::Module) && !matches!(self.compute_major, Some(9 | 10))
    }

    /// The best link, unless the GPU is integrated. In a recording of version 0.1, `best_link` may
    /// hold a placeholder for such a GPU.
    pub fn best_pcie_link(&self) -> Reading<PcieLink> {
        if self.is_integrated() { Err(Missing::Unsupported) } else { self.best_link }
    }

    /// The narrowest link that a port above a guest's GPU claims, if it is narrower than the GPU's
    /// own. Emulated ports claim Gen1 or one lane, but clouds also pass a real uplink through.
    pub fn narrower_claimed_uplink(&self) -> Option<PcieLink> {
        let own_ceiling = self.best_link.ok()?.ceiling();
        (self.hops.iter().filter_map(|hop| hop.claimed))
            .filter(|link| link.generation >= 3 && link.width >= 4 && link.ceiling() < own_ceiling)
            .min_by(|one, other| one.ceiling().0.total_cmp(&other.ceiling().0))
    }

    /// Whether the host's kernel can put its own pages, such as its file cache, in this GPU's memory.
    pub fn shares_memory_with_host(&self) -> bool {
        self.c2c.is_some() || matches!(self.form(), Some(Form::Superchip | Form::Integrated))
    }

    /// Whether the two are the same part, so that each is a reference for the other.
    pub fn is_sibling_of(&self, other: &Self) -> bool {
        match (self.device_id, other.device_id) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => self.name.is_some() && self.name == other.name,
        }
    }

    pub fn replace_link(&mut self, link: LinkInfo) {
        if let Some(known) = self.links.iter_mut().flatten().find(|known| known.link == link.link) {
            *known = link;
        }
    }

    /// Marks the links that are down now but were up in, or before, an earlier description.
    pub fn note_dropped_links(&mut self, earlier: &Self) {
        for (link, before) in self.links.iter_mut().flatten().zip(earlier.all_links()) {
            link.dropped = !link.active && (link.dropped || before.active || before.dropped);
        }
    }

    pub fn full_name(&self) -> &str {
        self.name.as_deref().unwrap_or("unknown")
    }

    /// The model alone: `H100` for `NVIDIA H100 80GB HBM3`.
    pub fn model_number(&self) -> &str {
        let mut words = self.full_name().split([' ', '-']);
        words.find(|word| word.contains(|c: char| c.is_ascii_digit())).unwrap_or(self.full_name())
    }

    /// The model with the words that tell it from its kin, as in `2080 Ti` and `H100 NVL`.
    pub fn short_name(&self) -> String {
        let model = self.model_number();
        if model == self.full_name() {
            return model.trim_start_matches("NVIDIA ").to_owned();
        }
        let kept: Vec<&str> = (self.full_name().split([' ', '-']))
            .filter(|word| {
                *word == model || VARIANTS.iter().any(|known| known.eq_ignore_ascii_case(word))
            })
            .collect();
        kept.join(" ")
    }

    pub fn all_links(&self) -> &[LinkInfo] {
        self.links.as_deref().unwrap_or_default()
    }

    pub fn active_links(&self) -> impl Iterator<Item = &LinkInfo> {
        self.all_links().iter().filter(|link| link.active)
    }

    pub fn peer(&self, other: GpuId) -> Option<&PeerInfo> {
        self.peers.iter().find(|peer| peer.gpu == other)
    }

    /// Whether the link leads to a switch. Blackwell and VMs do not name the far end, but a
    /// bridge always names its GPU, so an unnamed end is taken for a switch.
    pub fn is_switched(link: &LinkInfo) -> bool {
        matches!(link.far_end, FarEnd::Switch | FarEnd::Unknown)
    }

    pub fn has_active_links(&self) -> bool {
        self.active_links().next().is_some()
    }

    pub fn host_route(&self) -> Route {
        if self.c2c.is_some() { Route::C2c } else { Route::Pcie }
    }

    /// The route to another GPU, with peer access on (`direct`) or off.
    pub fn route_to(&self, other: &Self, direct: bool) -> Route {
        if !direct {
            Route::ViaHost
        } else if self.links_to(other).is_empty() {
            Route::PciePeer
        } else {
            Route::Nvlink
        }
    }

    /// The active links that carry traffic to `other`.
    pub fn links_to<'a>(&'a self, other: &Self) -> Vec<&'a LinkInfo> {
        let direct: Vec<_> =
            self.active_links().filter(|link| link.far_end == FarEnd::Gpu(other.id)).collect();
        if !direct.is_empty() {
            return direct;
        }
        // Through a switch, the GPU that has fewer links sets the limit.
        self.active_links_to_switches().take(other.active_links_to_switches().count()).collect()
    }

    fn active_links_to_switches(&self) -> impl Iterator<Item = &LinkInfo> {
        self.active_links().filter(|link| Self::is_switched(link))
    }
}
