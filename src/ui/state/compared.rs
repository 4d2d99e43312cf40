//! What the Traffic tab's strips compare across the GPUs.

use crate::doctor::{Finding, FindingId};
use crate::model::{Channel, Gpu, MemoryHolder, Model, Series};
use crate::sample::Missing;
use crate::ui::layout::cycled;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compared {
    #[default]
    HostLink,
    Nvlink,
    Kernels,
    Vram,
    Memory,
    Clock,
}

impl Compared {
    pub const ALL: [Self; 6] =
        [Self::HostLink, Self::Nvlink, Self::Kernels, Self::Vram, Self::Memory, Self::Clock];

    /// The quantity in which a finding's GPU is likely to differ from the others.
    pub fn showing(finding: &Finding) -> Option<Self> {
        match finding.id {
            FindingId::PcieLinkSlow
            | FindingId::PcieNarrowHop
            | FindingId::PcieErrors
            | FindingId::HostCopySlow => Some(Self::HostLink),
            FindingId::NvlinkDown
            | FindingId::NvlinkPartial
            | FindingId::NvlinkErrors
            | FindingId::FabricNotReady
            | FindingId::FabricUnhealthy => Some(Self::Nvlink),
            FindingId::SlowedByHeat
            | FindingId::SlowedByPowerBrake
            | FindingId::SlowedByHardware
            | FindingId::PowerLimitDiffers
            | FindingId::ClockDiffers => Some(Self::Clock),
            FindingId::OrphanedMemory | FindingId::MemoryGrowth => Some(Self::Memory),
            _ => None,
        }
    }

    /// The next one that any GPU of this machine has.
    pub fn cycled(self, by: isize, model: &Model) -> Self {
        let offered: Vec<Self> = (Self::ALL.into_iter())
            .filter(|other| *other == self || model.gpus.iter().any(|gpu| other.exists_on(gpu)))
            .collect();
        let position = offered.iter().position(|other| *other == self).unwrap_or(0);
        offered[cycled(position, by, offered.len())]
    }

    pub fn exists_on(self, gpu: &Gpu) -> bool {
        match self {
            Self::HostLink | Self::Memory => true,
            Self::Nvlink => gpu.info.has_active_links(),
            Self::Kernels => gpu.frame.utilization_percent != Err(Missing::Unsupported),
            Self::Vram => {
                gpu.info.vram_peak.is_ok() && gpu.traffic.vram != Err(Missing::Unsupported)
            }
            Self::Clock => gpu.frame.health.sm_clock() != Err(Missing::Unsupported),
        }
    }

    pub fn channel(self, gpu: &Gpu) -> Option<Channel> {
        match self {
            Self::HostLink => Some(gpu.host_channel()),
            Self::Nvlink => Some(gpu.nvlink_channel()),
            Self::Vram => Some(gpu.vram_channel()),
            Self::Kernels | Self::Memory | Self::Clock => None,
        }
    }

    /// The series of the GPU's history that add up to it.
    pub fn series(self, gpu: &Gpu) -> Vec<Series> {
        match (self, self.channel(gpu)) {
            (_, Some(Channel { id, .. })) => {
                id.wire.directions().iter().map(|way| Series::Traffic(id, *way)).collect()
            }
            (Self::Kernels, _) => vec![Series::Kernels],
            (Self::Clock, _) => vec![Series::Clock],
            // The driver's reserve does not count as used, here or in nvidia-smi.
            _ => (MemoryHolder::ALL.into_iter())
                .filter(|holder| *holder != MemoryHolder::DriverReserve)
                .map(Series::Memory)
                .collect(),
        }
    }
}
