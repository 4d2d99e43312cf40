//! What takes more than one frame to see: a link's state under load, and errors gained lately.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::Traffic;
use crate::sample::{Duplex, Event, EventKind, GpuFrame, GpuStatus, LinkState, PcieLink};
use crate::units::{Bytes, Moment, Rate};

/// How far back "lately" goes.
const LATELY: Duration = Duration::from_mins(1);
/// Errors that keep rising are logged this often.
const REPEAT_AFTER: Duration = Duration::from_secs(30);

/// A counter's recent increases.
#[derive(Clone, Debug, Default)]
struct Rises {
    gains: VecDeque<(Moment, u64)>,
    total: Option<u64>,
    logged: Option<(Moment, u64)>,
}

impl Rises {
    /// Returns the errors to log, if it is time to.
    fn observe(&mut self, at: Moment, total: u64) -> Option<u64> {
        let before = self.total.replace(total).unwrap_or(total);
        while self.gains.pop_front_if(|gain| at.since(gain.0) > LATELY).is_some() {}
        if total <= before {
            return None;
        }
        self.gains.push_back((at, total - before));
        let unlogged = match self.logged {
            Some((when, _)) if at.since(when) < REPEAT_AFTER => return None,
            Some((_, logged)) => total.saturating_sub(logged),
            None => total - before,
        };
        self.logged = Some((at, total));
        Some(unlogged)
    }

    fn lately(&self) -> u64 {
        self.gains.iter().fold(0, |sum, gain| sum.saturating_add(gain.1))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Watch {
    /// The PCIe link when last under load, and for how many loaded frames it has been so.
    loaded_link: Option<(PcieLink, u32)>,
    /// The least memory without an owner, in this frame and the one before.
    pub lasting_unattributed: Bytes,
    /// The latest frames in which none of the traffic was ours: to the host, and over NVLink.
    others: VecDeque<[Duplex<Rate>; 2]>,
    pcie_replays: Rises,
    link_errors: BTreeMap<u32, Rises>,
}

impl Watch {
    /// The link under load, once seen twice: one look may catch it still waking up.
    pub fn link_under_load(&self) -> Option<PcieLink> {
        self.loaded_link.filter(|(_, looks)| *looks >= 2).map(|(link, _)| link)
    }

    /// Other programs' recent mean traffic to the host and over NVLink, on a GPU that has NVLink.
    pub fn others_traffic(&self) -> Option<[Duplex<Rate>; 2]> {
        let mean = |wire: usize| {
            self.others
                .iter()
                .map(|frame| frame[wire])
                .sum::<Duplex<Rate>>()
                .map(|sum| sum * (1.0 / self.others.len() as f64))
        };
        (self.others.len() >= 3).then(|| [mean(0), mean(1)])
    }

    pub(super) fn observe_others(&mut self, traffic: &Traffic) {
        if let (Ok(host), Ok(nvlink), false) =
            (traffic.host, traffic.nvlink, traffic.nvlink_partial)
        {
            self.others.push_back([host, nvlink]);
            self.others.drain(..self.others.len().saturating_sub(10));
        }
    }

    /// In the last minute.
    pub fn pcie_replays_lately(&self) -> u64 {
        self.pcie_replays.lately()
    }

    /// Of all kinds, in the last minute.
    pub fn link_errors_lately(&self, link: u32) -> u64 {
        self.link_errors.get(&link).map_or(0, Rises::lately)
    }

    pub(super) fn observe(
        &mut self,
        at: Moment,
        earlier: Option<&GpuFrame>,
        later: &GpuFrame,
        traffic: &Traffic,
    ) -> Vec<Event> {
        let mut news: Vec<String> = self.observe_link(later, traffic).into_iter().collect();
        let unattributed = |frame: &GpuFrame| frame.unattributed().unwrap_or_default();
        self.lasting_unattributed =
            earlier.map(unattributed).unwrap_or_default().min(unattributed(later));

        if let Some(new) =
            later.pcie_errors.ok().and_then(|errors| self.pcie_replays.observe(at, errors.replays))
        {
            news.push(format!("PCIe replays rose by {new}"));
        }
        for (link, errors) in
            later.links.iter().filter_map(|link| Some((link.link, link.errors.ok()?)))
        {
            let new = self.link_errors.entry(link).or_default().observe(at, errors.total());
            news.extend(new.map(|new| format!("NVLink {link} errors rose by {new}")));
        }
        news.extend(earlier.into_iter().flat_map(|earlier| state_changes(earlier, later)));

        let event = |at, text: String| Event {
            at,
            kind: EventKind::Health,
            gpus: vec![later.id],
            text: text.into(),
        };
        let known = earlier.and_then(|earlier| earlier.xids.as_deref().ok()).unwrap_or_default();
        let xids = later.xids.iter().flatten().filter(|xid| !known.contains(xid));
        xids.map(|xid| event(xid.at, format!("Xid {}", xid.code)))
            .chain(news.into_iter().map(|text| event(at, text)))
            .collect()
    }

    fn observe_link(&mut self, frame: &GpuFrame, traffic: &Traffic) -> Option<String> {
        let moving = traffic.host.is_ok_and(|host| host.rx.max(host.tx) > Rate::gb(0.5));
        let working = frame.utilization_percent.is_ok_and(|percent| percent >= 30);
        let link = frame
            .pcie_link
            .ok()
            .filter(|_| frame.full_performance == Ok(true) && (moving || working))?;
        let settled = self.link_under_load();
        let looks =
            self.loaded_link.filter(|(known, _)| *known == link).map_or(0, |(_, looks)| looks);
        self.loaded_link = Some((link, looks.saturating_add(1)));
        settled
            .filter(|was| *was != link)
            .map(|was| format!("the PCIe link went from {was} to {link} under load"))
    }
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
