//! The ranges that healthy hardware reaches, from `assets/expected.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::sample::{Expected, GpuInfo, PcieLink};
use crate::units::Rate;

/// Shares of the ceiling, for hardware with no published figure.
const PCIE_SHARE: (f64, f64) = (0.7, 0.9);
const PCIE_SHARE_IN_VM: (f64, f64) = (0.62, 0.9);
const NVLINK_SHARE: (f64, f64) = (0.75, 0.97);
const C2C_SHARE: (f64, f64) = (0.4, 0.9);
const VRAM_SHARE: (f64, f64) = (0.72, 0.95);

#[derive(Default, Deserialize)]
struct Table {
    host: Vec<Entry>,
    c2c: Vec<Entry>,
    nvlink: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Entry {
    gpus: Vec<String>,
    generation: Option<u32>,
    links: Option<u32>,
    range: (f64, f64),
    virtual_machine_low: Option<f64>,
}

impl Entry {
    /// By whole words, so that an A1000 is not taken for an A100.
    fn names(&self, gpu: &GpuInfo) -> bool {
        let name = format!("{} ", gpu.full_name().replace('-', " "));
        self.gpus.iter().any(|model| name.contains(&format!("{model} ")))
    }
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../assets/expected.toml")).unwrap_or_default()
});

fn published((low, high): (f64, f64), scale: f64) -> Expected {
    Expected { low: Rate::gb(low * scale), high: Rate::gb(high * scale), from_link: false }
}

fn share_of(ceiling: Rate, (low, high): (f64, f64)) -> Expected {
    Expected { low: ceiling * low, high: ceiling * high, from_link: true }
}

/// For a pinned copy over the best link that the GPU and every port above it could train to.
pub fn host(gpu: &GpuInfo, virtual_machine: bool) -> Option<Expected> {
    if let Some(c2c) = gpu.c2c {
        let entry = TABLE.c2c.iter().find(|entry| entry.names(gpu));
        return entry
            .map(|entry| published(entry.range, 1.0))
            .or(c2c.ceiling.ok().map(|ceiling| share_of(ceiling, C2C_SHARE)));
    }
    let link =
        gpu.hops.iter().filter_map(|hop| hop.best.ok()).fold(gpu.best_link.ok()?, PcieLink::common);
    let entry = TABLE
        .host
        .iter()
        .find(|entry| entry.names(gpu) && entry.generation == Some(link.generation));
    Some(match entry {
        Some(entry) => {
            let low =
                entry.virtual_machine_low.filter(|_| virtual_machine).unwrap_or(entry.range.0);
            published((low, entry.range.1), f64::from(link.width) / 16.0)
        }
        None => {
            share_of(link.ceiling(), if virtual_machine { PCIE_SHARE_IN_VM } else { PCIE_SHARE })
        }
    })
}

pub fn nvlink(gpu: &GpuInfo, links: usize, ceiling: Option<Rate>) -> Option<Expected> {
    let entry = TABLE.nvlink.iter().find(|entry| entry.names(gpu));
    let scaled = entry
        .and_then(|entry| Some(published(entry.range, links as f64 / f64::from(entry.links?))));
    scaled.or(ceiling.map(|ceiling| share_of(ceiling, NVLINK_SHARE)))
}

/// For a direct copy through a PCIe switch.
pub fn pcie_peer(ceiling: Rate) -> Expected {
    share_of(ceiling, PCIE_SHARE)
}

pub fn local(ceiling: Rate) -> Expected {
    share_of(ceiling, VRAM_SHARE)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::{GpuId, Missing};

    fn gpu(name: &str, width: u32) -> GpuInfo {
        GpuInfo {
            name: Some(name.into()),
            best_link: Ok(PcieLink { generation: 4, width }),
            ..GpuInfo::silent(GpuId(0), Missing::Unsupported)
        }
    }

    #[test]
    fn known_gpus_get_published_ranges_and_others_a_marked_share() {
        assert_eq!(
            host(&gpu("NVIDIA A100-SXM4-80GB", 8), false),
            Some(published((12.0, 13.5), 1.0))
        );
        assert!(host(&gpu("NVIDIA RTX A1000", 16), false).unwrap().from_link);
        assert_eq!(nvlink(&gpu("NVIDIA H100 NVL", 16), 12, None).unwrap().high, Rate::gb(265.0));
    }
}
