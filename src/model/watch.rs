//! What takes more than one frame to see: a link's state under load, and errors gained lately.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::error_counter::ErrorCounterWatch;
use super::rates::Traffic;
use crate::sample::{Duplex, Event, EventKind, GpuFrame, GpuStatus, LinkState, PcieLink};
use crate::units::{Bytes, Moment, Rate};

/// A stretched interval is still reported for this long, so that the notice does not flicker.
const STRETCH_SHOWN_FOR: Duration = Duration::from_secs(10);
/// A busy machine can hold up any thread for this long, which says nothing of the driver.
const LEAST_STRETCH: Duration = Duration::from_millis(400);
/// A link is under load with this much traffic, or with the GPU this busy.
const LOADED_RATE: Rate = Rate::gb(0.5);
const LOADED_PERCENT: u32 = 30;
/// A GPU can become full again only after this share of its memory has been free, so that one
/// which hovers at the limit makes one event.
const FREE_SHARE_AFTER_FULL: f64 = 0.05;
const OTHERS_FRAMES_KEPT: usize = 10;
const OTHERS_FRAMES_NEEDED: usize = 3;

/// A state of the PCIe link, and in how many of the frames that count it was seen in a row.
#[derive(Clone, Copy, Debug)]
struct RepeatedLink {
    link: PcieLink,
    frames: u32,
}

impl RepeatedLink {
    fn after(earlier: Option<Self>, link: PcieLink) -> Self {
        let frames = earlier.filter(|earlier| earlier.link == link).map_or(0, |same| same.frames);
        Self { link, frames: frames.saturating_add(1) }
    }

    /// The link, once it has been seen twice: one look may catch it still waking up.
    fn settled(self) -> Option<PcieLink> {
        (self.frames >= 2).then_some(self.link)
    }
}

/// Traffic of which none is this program's own.
#[derive(Clone, Copy, Debug)]
pub struct OthersTraffic {
    pub host: Duplex<Rate>,
    pub nvlink: Duplex<Rate>,
}

/// How far apart a slow driver's answers were, and when that was last seen.
#[derive(Clone, Copy, Debug)]
struct StretchedInterval {
    spacing: Duration,
    seen: Moment,
}

#[derive(Clone, Debug, Default)]
pub struct Watch {
    loaded_link: Option<RepeatedLink>,
    /// This is forgotten whenever the GPU leaves full performance.
    awake_link: Option<RepeatedLink>,
    best_loaded_link: Option<PcieLink>,
    /// At least this much memory had no owner, both in this frame and in the one before.
    pub lasting_unattributed: Bytes,
    /// The newest entry comes first.
    others: VecDeque<OthersTraffic>,
    pcie_replays: ErrorCounterWatch,
    link_errors: BTreeMap<u32, ErrorCounterWatch>,
    stretch: Option<StretchedInterval>,
    has_been_full: bool,
}

impl Watch {
    /// The link as it settled when it was last under load.
    pub fn link_under_load(&self) -> Option<PcieLink> {
        self.loaded_link?.settled()
    }

    /// The link as it has settled, while the GPU is at full performance with or without work.
    pub(super) fn link_while_awake(&self) -> Option<PcieLink> {
        self.awake_link?.settled()
    }

    /// The fastest that the link has been under load in this watch.
    pub fn best_link_under_load(&self) -> Option<PcieLink> {
        self.best_loaded_link
    }

    /// How far apart the GPU's readings come, while the driver is too slow for the interval.
    pub fn stretched_interval(&self) -> Option<Duration> {
        self.stretch.map(|stretch| stretch.spacing)
    }

    /// The mean of other programs' recent traffic, on a GPU that has NVLink.
    pub fn others_traffic(&self) -> Option<OthersTraffic> {
        let weight = 1.0 / self.others.len() as f64;
        let host: Duplex<Rate> = self.others.iter().map(|traffic| traffic.host).sum();
        let nvlink: Duplex<Rate> = self.others.iter().map(|traffic| traffic.nvlink).sum();
        (self.others.len() >= OTHERS_FRAMES_NEEDED).then(|| OthersTraffic {
            host: host.map(|sum| sum * weight),
            nvlink: nvlink.map(|sum| sum * weight),
        })
    }

    /// How many replays there were in the last minute.
    pub fn pcie_replays_lately(&self) -> u64 {
        self.pcie_replays.lately()
    }

    /// How many errors of all kinds an NVLink had in the last minute.
    pub fn link_errors_lately(&self, link: u32) -> u64 {
        self.link_errors.get(&link).map_or(0, ErrorCounterWatch::lately)
    }

    /// Notes the traffic of a frame in which none of our loads ran.
    pub(super) fn observe_others(&mut self, traffic: &Traffic) {
        if let (Ok(host), Ok(nvlink), false) =
            (traffic.host, traffic.nvlink, traffic.nvlink_partial)
        {
            self.others.push_front(OthersTraffic { host, nvlink });
            self.others.truncate(OTHERS_FRAMES_KEPT);
        }
    }

    /// Notes whether the driver took longer to answer than `interval` allows.
    pub(super) fn observe_pace(
        &mut self,
        at: Moment,
        earlier: &GpuFrame,
        later: &GpuFrame,
        interval: Duration,
    ) {
        self.stretch.take_if(|stretch| at.since(stretch.seen) > STRETCH_SHOWN_FOR);
        if later.delay <= interval.max(LEAST_STRETCH) {
            return;
        }
        let is_new_answer = earlier.status == GpuStatus::Ok && later.at > earlier.at;
        let last_spacing = if is_new_answer {
            later.at.since(earlier.at)
        } else {
            self.stretched_interval().unwrap_or_default()
        };
        self.stretch = Some(StretchedInterval { spacing: last_spacing.max(later.delay), seen: at });
    }

    /// Takes in a new answer from the GPU, and returns the health events that it reveals.
    pub(super) fn observe(
        &mut self,
        at: Moment,
        earlier: Option<&GpuFrame>,
        later: &GpuFrame,
        traffic: &Traffic,
    ) -> Vec<Event> {
        let unattributed_before = earlier.and_then(|earlier| earlier.unattributed().ok());
        self.lasting_unattributed =
            unattributed_before.min(later.unattributed().ok()).unwrap_or_default();

        let awake_link = later.pcie_link.ok().filter(|_| later.full_performance == Ok(true));
        self.awake_link = awake_link.map(|link| RepeatedLink::after(self.awake_link, link));

        let mut news = Vec::from_iter(self.observe_link(later, traffic));
        news.extend(self.observe_errors(at, later));
        news.extend(self.observe_memory(later).filter(|_| earlier.is_some()));
        news.extend(earlier.into_iter().flat_map(|earlier| state_changes(earlier, later)));

        let mut events = new_xids(earlier, later);
        events.extend(news.iter().map(|text| health_event(at, later, text)));
        events
    }

    fn observe_memory(&mut self, frame: &GpuFrame) -> Option<String> {
        let memory = frame.memory.ok()?;
        if memory.free().share_of(memory.total) >= FREE_SHARE_AFTER_FULL {
            self.has_been_full = false;
        }
        let is_news = memory.is_full() && !std::mem::replace(&mut self.has_been_full, true);
        is_news.then(|| format!("memory is full, with {} free", memory.free()))
    }

    fn observe_errors(&mut self, at: Moment, frame: &GpuFrame) -> Vec<String> {
        let mut news = Vec::new();
        if let Ok(errors) = frame.pcie_errors {
            let gained = self.pcie_replays.observe(at, errors.replays);
            news.extend(gained.map(|gained| format!("PCIe replays rose by {gained}")));
        }
        for link in &frame.links {
            let Ok(errors) = link.errors else { continue };
            let gained = self.link_errors.entry(link.link).or_default().observe(at, errors.total());
            news.extend(
                gained.map(|gained| format!("NVLink {} errors rose by {gained}", link.link)),
            );
        }
        news
    }

    fn observe_link(&mut self, frame: &GpuFrame, traffic: &Traffic) -> Option<String> {
        let link = frame.pcie_link.ok().filter(|_| is_under_load(frame, traffic))?;
        let settled = self.link_under_load();
        self.loaded_link = Some(RepeatedLink::after(self.loaded_link, link));
        if self.best_loaded_link.is_none_or(|best| link.ceiling() > best.ceiling()) {
            self.best_loaded_link = Some(link);
        }
        settled
            .filter(|was| *was != link)
            .map(|was| format!("the PCIe link went from {was} to {link} under load"))
    }
}

fn is_under_load(frame: &GpuFrame, traffic: &Traffic) -> bool {
    let is_moving = traffic.host.is_ok_and(|host| host.larger() > LOADED_RATE);
    let is_working = frame.utilization_percent.is_ok_and(|percent| percent >= LOADED_PERCENT);
    frame.full_performance == Ok(true) && (is_moving || is_working)
}

fn new_xids(earlier: Option<&GpuFrame>, later: &GpuFrame) -> Vec<Event> {
    let known = earlier.and_then(|earlier| earlier.xids.as_deref().ok()).unwrap_or_default();
    let new = later.xids.iter().flatten().filter(|xid| !known.contains(xid));
    new.map(|xid| health_event(xid.at, later, &format!("Xid {}", xid.code))).collect()
}

fn health_event(at: Moment, gpu: &GpuFrame, text: &str) -> Event {
    Event { at, kind: EventKind::Health, gpus: vec![gpu.id], text: text.into() }
}

fn state_changes(earlier: &GpuFrame, later: &GpuFrame) -> Vec<String> {
    let mut news = Vec::new();
    if earlier.status != later.status {
        news.push(match later.status {
            GpuStatus::Ok => "answering again".to_owned(),
            GpuStatus::Stale => "stopped answering".to_owned(),
            GpuStatus::Lost => "fell off the bus".to_owned(),
        });
    }
    for (was, is) in earlier.links.iter().zip(&later.links) {
        match (was.state, is.state) {
            (Ok(LinkState::Active | LinkState::Asleep), Ok(LinkState::Inactive)) => {
                news.push(format!("NVLink {} went down", is.link));
            }
            (Ok(LinkState::Inactive), Ok(LinkState::Active)) => {
                news.push(format!("NVLink {} came up", is.link));
            }
            _ => {}
        }
    }
    news
}
