//! One GPU as of the latest frame, with what has been learnt of it over time.

use std::sync::Arc;
use std::time::Duration;

use super::channel::{Channel, ChannelDevice, ChannelId, WireKind};
use super::clocks::ClockWatch;
use super::facts::Mounting;
use super::growth::{ProcessTrack, ProcessTracks};
use super::history::History;
use super::job::JobWatch;
use super::rates::{Traffic, nvlink_totals};
use super::topology;
use super::watch::Watch;
use crate::sample::{
    Duplex, GpuFrame, GpuId, GpuInfo, GpuStatus, HostInfo, HostTraffic, LinkInfo, Missing,
    PcieLink, Process, Reading,
};
use crate::units::{Moment, Rate};

/// A GPU that would be full sooner than this is full.
const AS_GOOD_AS_FULL: Duration = Duration::from_secs(1);

/// A link that saves power runs at this generation or a lower one.
const FASTEST_RESTING_GENERATION: u32 = 2;

/// The PCIe link as it should be shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PresentLink {
    pub link: PcieLink,
    /// It runs below what the card and its slot can do, and was not built that way.
    pub is_degraded: bool,
}

/// Where a steadily growing process leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outlook {
    FullAlready,
    FullIn(Duration),
}

#[derive(Clone, Debug)]
pub struct Gpu {
    pub info: Arc<GpuInfo>,
    pub mounting: Mounting,
    pub frame: GpuFrame,
    pub traffic: Traffic,
    pub history: History,
    pub watch: Watch,
    pub clocks: ClockWatch,
    pub job: JobWatch,
    pub(super) tracks: ProcessTracks,
}

impl Gpu {
    pub(super) fn new(info: Arc<GpuInfo>, host: &HostInfo) -> Self {
        let frame = GpuFrame::silent(info.id, GpuStatus::Stale, Moment::START);
        Self {
            mounting: Mounting::of(&info, host),
            traffic: Traffic::between(&info, &frame, &frame, None),
            info,
            frame,
            history: History::default(),
            watch: Watch::default(),
            clocks: ClockWatch::default(),
            job: JobWatch::default(),
            tracks: ProcessTracks::default(),
        }
    }

    pub(super) fn redescribe(&mut self, info: Arc<GpuInfo>, host: &HostInfo) {
        self.mounting = Mounting::of(&info, host);
        self.info = info;
    }

    pub fn id(&self) -> GpuId {
        self.info.id
    }

    pub fn channels(&self) -> [Channel; 3] {
        [self.host_channel(), self.nvlink_channel(), self.vram_channel()]
    }

    pub fn host_channel(&self) -> Channel {
        Channel {
            id: self.channel_id(WireKind::HostLink),
            totals: self.frame.host_traffic.map(HostTraffic::combined),
            rates: self.traffic.host,
            ceiling: self.present_host_ceiling(),
            is_estimated: self.traffic.estimated,
            is_partial: false,
        }
    }

    pub fn nvlink_channel(&self) -> Channel {
        Channel {
            id: self.channel_id(WireKind::Nvlink),
            totals: nvlink_totals(&self.info, &self.frame),
            rates: self.traffic.nvlink,
            ceiling: self.nvlink_ceiling(),
            is_estimated: false,
            is_partial: self.traffic.nvlink_partial,
        }
    }

    pub fn vram_channel(&self) -> Channel {
        Channel {
            id: self.channel_id(WireKind::Vram),
            totals: self.frame.vram_traffic,
            rates: self.traffic.vram.map(|rx| Duplex { rx, tx: Rate::ZERO }),
            ceiling: self.info.vram_peak,
            is_estimated: false,
            is_partial: false,
        }
    }

    fn channel_id(&self, wire: WireKind) -> ChannelId {
        ChannelId { device: ChannelDevice::Gpu(self.id()), wire }
    }

    /// The ceiling of the link to the host at its best generation, at the width that it has now.
    pub fn host_ceiling(&self) -> Reading<Rate> {
        topology::host_ceiling(&self.info, self.frame.pcie_link)
    }

    /// The link as it trained, where that shows without a load: the GPU is at full performance, and
    /// the link holds still at a speed that saving power does not explain. Some workstation cards
    /// cycle through Gen1 and Gen2 all the time that they are idle.
    pub fn link_at_rest(&self) -> Option<PcieLink> {
        self.watch.link_while_awake().filter(|link| {
            link.generation > FASTEST_RESTING_GENERATION || !self.info.may_rest_its_link()
        })
    }

    /// The link at the width that it has now and the generation that it reaches under load. An idle
    /// link slows down to save power, which is not shown.
    pub fn present_link(&self) -> Reading<PresentLink> {
        let best = self.info.best_pcie_link()?;
        let now = self.frame.pcie_link.ok();
        let trained = self.watch.link_under_load().or_else(|| self.link_at_rest());
        let generation = trained.map_or(best.generation, |trained| {
            trained.generation.max(now.map_or(0, |now| now.generation))
        });
        let link =
            PcieLink { generation, width: now.map_or(best.width, |now| now.width) }.common(best);
        Ok(PresentLink {
            link,
            is_degraded: link != best && !self.mounting.may_be_narrow_by_design(),
        })
    }

    /// Whether the GPU answers and yet gives no share of its kernels, as one without GPM does.
    pub fn has_only_utilization(&self) -> bool {
        matches!(
            self.traffic.kernels,
            Err(Missing::Unsupported | Missing::Denied | Missing::Failed)
        )
    }

    /// The share of the time in which kernels run, or the utilisation where that is all there is.
    pub fn kernel_share_or_utilization(&self) -> Reading<f64> {
        if self.has_only_utilization() {
            self.frame.utilization_percent.map(|percent| f64::from(percent) / 100.0)
        } else {
            self.traffic.kernels.map(|kernels| kernels.running)
        }
    }

    pub fn has_degraded_link(&self) -> bool {
        self.info.c2c.is_none() && self.present_link().is_ok_and(|present| present.is_degraded)
    }

    /// What the link to the host can carry as it is. Meters are full at this rate.
    pub fn present_host_ceiling(&self) -> Reading<Rate> {
        match self.info.c2c {
            Some(c2c) => c2c.ceiling,
            None => Ok(self.present_link()?.link.ceiling()),
        }
    }

    /// The GPU's NVLinks. `Unsupported` means that it has none, which is never said of a GPU that
    /// does not answer.
    pub fn nvlinks(&self) -> Reading<&[LinkInfo]> {
        match &self.info.links {
            Ok(links) if !links.is_empty() => Ok(links),
            Ok(_) | Err(Missing::Unsupported) => {
                Err(self.frame.status.missing().unwrap_or(Missing::Unsupported))
            }
            Err(why) => Err(*why),
        }
    }

    /// The sum of the ceilings of the NVLinks that are up.
    pub fn nvlink_ceiling(&self) -> Reading<Rate> {
        self.info.links.as_ref().map_err(|why| *why)?;
        if !self.info.has_active_links() {
            return Err(Missing::Inactive);
        }
        self.info.active_links().map(|link| link.speed).sum()
    }

    /// A process that is alone on the GPU has all of its utilisation, and on an idle GPU none has any.
    pub fn utilization_percent_of(&self, process: &Process) -> Reading<u32> {
        process.utilization_percent.unwrap_or_else(|| {
            let percent = self.frame.utilization_percent?;
            let is_alone = self.frame.listed_processes().len() == 1;
            if is_alone || percent == 0 { Ok(percent) } else { Err(Missing::Unsupported) }
        })
    }

    pub fn track(&self, process: &Process) -> Option<&ProcessTrack> {
        self.tracks.get(process.pid)
    }

    /// When the GPU will be full, if `process` keeps growing steadily.
    pub fn full_in(&self, process: &Process) -> Option<Duration> {
        Some(self.track(process)?.growth?.rate.time_for(self.frame.memory.ok()?.free()))
    }

    pub fn outlook(&self, process: &Process) -> Option<Outlook> {
        let time = self.full_in(process)?;
        Some(if time < AS_GOOD_AS_FULL { Outlook::FullAlready } else { Outlook::FullIn(time) })
    }
}
