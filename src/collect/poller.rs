//! One GPU's thread. It reads a frame when asked, in tiers by cost.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::context::Context;
use super::gpm::{self, Gpm};
use super::handle::GpuHandle;
use super::health::{HealthMeter, MOST_MILLIWATTS};
use super::host_meter::HostMeter;
use super::kernel_meter::KernelMeter;
use super::link_health::LinkHealth;
use super::link_meter::LinkMeter;
use super::process_list::ProcessLister;
use super::process_meter::ProcessMeter;
use super::schedule::{Backoff, Every};
use super::sensors::{self, PcieErrorMeter};
use super::slot::{PollDepth, PollerWork, Slot};
use super::{discover, discover_links, nameplate, pci, presence};
use crate::driver::nvml::{NvmlError, Quantity, metric};
use crate::sample::{
    Duplex, GpuFrame, GpuInfo, GpuStatus, Hop, HostTraffic, LinkFrame, LinkInfo, LinkState,
    Missing, Reading, Totals, Xid,
};
use crate::units::{Bytes, Moment};

const KEPT_XIDS: usize = 16;

const VITALS_EVERY: Duration = Duration::from_secs(2);
const BEST_LINK_EVERY: Duration = Duration::from_secs(4);
const CONDITION_EVERY: Duration = Duration::from_secs(5);
/// These readings take three milliseconds together, which is more than all the others do.
const DEAR_READINGS_EVERY: Duration = Duration::from_secs(10);

pub fn run(context: &Context, slot: &Slot) {
    let mut poller = Poller::new(context, slot.gpu.clone());
    slot.publish_description(Arc::clone(&poller.info));
    discover::fill_in_vram_peak(&poller.gpu, Arc::make_mut(&mut poller.info));
    loop {
        match slot.wait_for_work(poller.host.next_windows()) {
            Some(PollerWork::Close) => return,
            Some(PollerWork::Poll { answers, depth }) => {
                let frame = poller.poll(depth);
                slot.publish_frame(answers, Arc::clone(&poller.info), frame);
            }
            None => poller.host.take_windows(),
        }
    }
}

struct Poller<'a> {
    context: &'a Context,
    gpu: GpuHandle,
    info: Arc<GpuInfo>,
    /// The slower tiers' values stand here until they are read again.
    frame: GpuFrame,
    gpm: Gpm,
    host: HostMeter,
    kernels: KernelMeter,
    process_list: ProcessLister,
    processes: ProcessMeter,
    links: LinkMeter,
    link_health: LinkHealth,
    health: HealthMeter,
    pcie_errors: PcieErrorMeter,
    vram: Totals,
    xids: Vec<Xid>,
    vitals_due: Every,
    best_link_due: Every,
    condition_due: Every,
    dear_readings_due: Every,
    rediscovery: Backoff,
}

impl<'a> Poller<'a> {
    fn new(context: &'a Context, gpu: GpuHandle) -> Self {
        let info = Arc::new(discover::describe(context, &gpu));
        let mut rediscovery = Backoff::default();
        rediscovery.postpone(gpu.now());
        let mut link_health = LinkHealth::new(gpu.clone());
        link_health.follow(&info);
        Self {
            context,
            frame: GpuFrame::silent(gpu.id, GpuStatus::Ok, Moment::START),
            gpm: Gpm::new(gpu.clone()),
            host: HostMeter::new(gpu.clone(), &info, context.source),
            kernels: KernelMeter::new(gpu.clone()),
            process_list: ProcessLister::new(gpu.clone()),
            processes: ProcessMeter::new(gpu.clone()),
            links: LinkMeter::new(gpu.clone()),
            link_health,
            health: HealthMeter::new(gpu.clone(), context.host.driver_branch()),
            pcie_errors: PcieErrorMeter::default(),
            vram: Totals::default(),
            xids: Vec::new(),
            vitals_due: Every::new(VITALS_EVERY),
            best_link_due: Every::staggered(BEST_LINK_EVERY, gpu.id.0),
            condition_due: Every::staggered(CONDITION_EVERY, gpu.id.0),
            dear_readings_due: Every::staggered(DEAR_READINGS_EVERY, gpu.id.0),
            rediscovery,
            info,
            gpu,
        }
    }

    fn poll(&mut self, depth: PollDepth) -> GpuFrame {
        let (now, everything) = (self.gpu.now(), depth >= PollDepth::Everything);
        if let Err(error) = self.read_use(everything) {
            return self.lost_frame(error, now);
        }
        self.rediscover_if_due(now);
        self.link_health.read(now, everything);
        self.follow_link_states();
        self.read_traffic();
        if self.vitals_due.take_if_due(now) || everything {
            self.read_vitals(now);
        }
        if self.condition_due.take_if_due(now) || everything {
            self.health.read_condition(&mut self.frame);
        }
        if self.dear_readings_due.take_if_due(now) || everything {
            self.frame.bar1 = sensors::bar1(&self.gpu);
            self.frame.pcie_errors = self.pcie_errors.read(&self.gpu);
            self.frame.health.time_slowed = self.health.read_time_slowed();
        }
        self.frame.health.energy = if depth == PollDepth::EverythingAndEnergy {
            sensors::energy(&self.gpu).ok()
        } else {
            None
        };
        self.frame.at = self.gpu.now();
        self.frame.clone()
    }

    /// Reads who uses the GPU and how hard. It fails if the GPU is lost.
    fn read_use(&mut self, everything: bool) -> Result<(), NvmlError> {
        let gpu = &self.gpu;
        let memory = gpu.call("memory", |nvml, gpu| nvml.memory(gpu));
        let utilization = gpu.call("UtilizationPercent", |nvml, gpu| {
            nvml.quantity(gpu, Quantity::UtilizationPercent)
        });
        let outcomes = [memory.map(drop), utilization.map(drop)];
        presence::loss(gpu, outcomes, self.info.uuid.is_some()).map_or(Ok(()), Err)?;
        self.frame.memory = sensors::checked_memory(memory);
        self.frame.utilization_percent = match utilization {
            Ok(101..) => Err(Missing::Failed),
            answer => answer.map_err(Missing::from),
        };
        // With MIG on, the memory of the instances is not the parent's to report.
        self.frame.processes =
            self.process_list.latest(self.frame.memory, everything || self.info.mig);
        self.processes.annotate(&mut self.frame);
        self.frame.full_performance = sensors::full_performance(gpu);
        self.read_pcie_link(everything);
        Ok(())
    }

    /// A link below its best is read at every poll, so that it is never taken for slow after it has
    /// woken up. One at its best seldom changes.
    fn read_pcie_link(&mut self, everything: bool) {
        let is_at_best =
            self.frame.pcie_link.is_ok() && self.frame.pcie_link == self.info.best_link;
        if self.best_link_due.take_if_due(self.gpu.now()) || everything || !is_at_best {
            self.frame.pcie_link = self.info.best_link.and_then(|_| sensors::pcie_link(&self.gpu));
        }
    }

    fn lost_frame(&mut self, error: NvmlError, now: Moment) -> GpuFrame {
        // The Xid that says why may still be waiting.
        let xids = self.read_xids(now).map_err(|_| Missing::Lost);
        let silent = GpuFrame::silent(self.gpu.id, GpuStatus::Lost, self.frame.at);
        GpuFrame { xids, lost_with_error: Some(error.0), ..silent }
    }

    fn read_vitals(&mut self, now: Moment) {
        self.frame.power_milliwatts = self.gpu.bounded(Quantity::PowerMilliwatts, MOST_MILLIWATTS);
        self.frame.temperature_celsius = self.gpu.bounded(Quantity::TemperatureCelsius, 200);
        self.frame.health.clocks = Ok(self.health.read_clocks());
        self.frame.xids = self.read_xids(now);
        self.frame.mig_slices =
            if self.info.mig { sensors::mig_slices(&self.gpu) } else { Vec::new() };
    }

    fn read_xids(&mut self, at: Moment) -> Reading<Vec<Xid>> {
        match sensors::new_xids(&self.gpu) {
            Ok(codes) => self.xids.extend(codes.into_iter().map(|code| Xid { at, code })),
            Err(why) if self.xids.is_empty() => return Err(why),
            Err(_) => {}
        }
        self.xids.drain(..self.xids.len().saturating_sub(KEPT_XIDS));
        Ok(self.xids.clone())
    }

    fn read_traffic(&mut self) {
        let link_metrics = self.links.prepare(&self.info);
        let metrics = [
            &[metric::VRAM_BANDWIDTH, KernelMeter::FRAME_METRIC][..],
            &self.host.gpm_metrics(),
            &link_metrics,
        ];
        let update = self.gpm.update(&metrics.concat());
        let prefer_counters = self.context.prefer_counters.load(Ordering::Relaxed);
        let host_traffic = self.host.report(&update, prefer_counters);
        if let (Ok(earlier), Ok(later)) = (self.frame.host_traffic, host_traffic) {
            self.distrust_disproved_hops(earlier, later);
        }
        self.frame.host_traffic = host_traffic;
        self.frame.vram_traffic = self.count_vram(&update);
        self.frame.kernels = self.kernels.count(&update, self.context.kernel_pace(self.gpu.id));
        let link_traffic = self.links.count(&self.info, &update);
        self.frame.links = (self.info.all_links().iter().map(|link| link.link))
            .map(|link| LinkFrame {
                link,
                state: self.link_health.state(link),
                traffic: link_traffic.get(&link).copied().unwrap_or(Err(Missing::Inactive)),
                errors: self.link_health.errors(link),
            })
            .collect();
    }

    fn count_vram(&mut self, update: &gpm::Update) -> Reading<Totals> {
        let (means, peak) = (update.as_ref().map_err(|why| *why)?, self.info.vram_peak?);
        if let Some(means) = means {
            let bytes = (peak * means.share(metric::VRAM_BANDWIDTH)?).bytes_in(means.time);
            self.vram = self.vram.plus(Duplex { rx: bytes, tx: Bytes::ZERO }, means.time);
        }
        Ok(self.vram)
    }

    /// No ceiling may be below the traffic that was seen.
    fn distrust_disproved_hops(&mut self, earlier: HostTraffic, later: HostTraffic) {
        let Some(rates) = later.combined().since(earlier.combined()).rates() else { return };
        let seen = rates.rx.max(rates.tx);
        if self.info.hops.iter().any(|hop| pci::is_disproved(hop, seen)) {
            let info = Arc::make_mut(&mut self.info);
            info.tunnelled = true;
            info.hops.iter_mut().filter(|hop| pci::is_disproved(hop, seen)).for_each(Hop::distrust);
        }
    }

    /// Asks again for whatever the driver has so far refused to say about the GPU.
    fn rediscover_if_due(&mut self, now: Moment) {
        if self.rediscovery.is_due(now) {
            self.rediscovery.postpone(now);
            let mut info = GpuInfo::clone(&self.info);
            discover::fill_in(self.context, &self.gpu, &mut info);
            self.adopt(info);
        }
    }

    /// Describes afresh the links that have come up or gone down.
    fn follow_link_states(&mut self) {
        let changed: Vec<LinkInfo> =
            self.info.all_links().iter().filter_map(|link| self.link_if_changed(link)).collect();
        if changed.is_empty() {
            return;
        }
        let mut info = GpuInfo::clone(&self.info);
        for link in changed {
            info.replace_link(link);
        }
        info.note_dropped_links(&self.info);
        // Turning MIG on takes a GPU's links down, which is no fault.
        info.mig = nameplate::is_mig(&self.gpu);
        discover::reread_peer_access(&self.gpu, &mut info);
        self.rediscovery = Backoff::default();
        self.adopt(info);
    }

    fn link_if_changed(&self, link: &LinkInfo) -> Option<LinkInfo> {
        let is_up = self.link_health.state(link.link).ok()? != LinkState::Inactive;
        match (link.active, is_up) {
            (true, false) => Some(LinkInfo::inactive(link.link)),
            (false, true) => {
                Some(discover_links::describe_active_link(self.context, &self.gpu, link.link, None))
            }
            _ => None,
        }
    }

    fn adopt(&mut self, info: GpuInfo) {
        if info != *self.info {
            self.host.follow(&info);
            self.link_health.follow(&info);
            self.info = Arc::new(info);
        }
    }
}
