//! One network port as of the latest frame.

use std::sync::Arc;
use std::time::Duration;

use super::port_watch::PortWatch;
use super::uncounted::Uncounted;
use crate::model::channel::{Channel, ChannelDevice, ChannelId, LinkDirection, WireKind};
use crate::model::history::{History, Series};
use crate::model::rates::rates_between;
use crate::sample::{
    CongestionSign, Duplex, Event, EventKind, Missing, PcieLink, PortFrame, PortId, PortInfo,
    PortKind, Reading,
};
use crate::units::{Moment, Rate};

/// A port that has had such traffic stays in view this long, so that panes do not come and go.
const SHOWN_FOR: Duration = Duration::from_mins(10);
/// The two counters are not read at one instant, so a full port can read a little over its ceiling.
const READING_ERROR: f64 = 1.05;
/// A driver that refreshes its counters seldom can exceed the ceiling once, but not this often in a row.
const FRAMES_THAT_DISPROVE: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CongestionRate {
    pub sign: CongestionSign,
    pub per_second: f64,
}

#[derive(Clone, Debug)]
pub struct Port {
    pub info: Arc<PortInfo>,
    pub frame: PortFrame,
    pub rates: Reading<Duplex<Rate>>,
    pub congestion: Reading<CongestionRate>,
    pub history: History,
    pub watch: PortWatch,
    /// The port has had rates for this long without a gap.
    rated_for: Duration,
    last_busy: Option<Moment>,
    frames_over_ceiling: u32,
}

impl Port {
    /// Less than this would be written as 0.0 GB/s.
    pub const WORTH_SHOWING: Rate = Rate::gb(0.05);

    pub(in crate::model) fn new(info: Arc<PortInfo>) -> Self {
        Self {
            frame: PortFrame::silent(info.id, Missing::Gap),
            info,
            rates: Err(Missing::Gap),
            congestion: Err(Missing::Gap),
            history: History::default(),
            watch: PortWatch::default(),
            rated_for: Duration::ZERO,
            last_busy: None,
            frames_over_ceiling: 0,
        }
    }

    pub fn id(&self) -> PortId {
        self.info.id
    }

    pub fn is_rdma(&self) -> bool {
        self.info.kind.is_rdma()
    }

    /// IP over InfiniBand is in its port's counters too, so sums leave it out.
    pub fn is_wire(&self) -> bool {
        self.info.kind != PortKind::Ipoib
    }

    pub fn carries_traffic(&self) -> bool {
        self.rates.is_ok_and(|rates| rates.larger() >= Self::WORTH_SHOWING)
    }

    /// Brings the port up to its `later` frame, and returns the events that this reveals.
    pub(in crate::model) fn advance(
        &mut self,
        at: Moment,
        since_last: Option<Duration>,
        later: PortFrame,
    ) -> Vec<Event> {
        let earlier = std::mem::replace(&mut self.frame, later);
        self.rates = rates_between(earlier.traffic, self.frame.traffic, Some(self.rates));
        self.congestion = self.congestion_since(&earlier);
        if earlier.traffic != self.frame.traffic {
            self.check_ceiling();
        }
        self.last_busy.take_if(|busy| at.since(*busy) > SHOWN_FOR);
        if self.carries_traffic() {
            self.last_busy = Some(at);
        }
        if let Some(interval) = since_last {
            self.rated_for =
                self.rates.map_or(Duration::ZERO, |_| self.rated_for.saturating_add(interval));
            self.history.add(at, interval, &[self.channel()], None);
        }
        let news = self.watch.observe(at, &self.frame).into_iter();
        let texts = news.map(|news| format!("{} {news}", self.info.name).into());
        texts.map(|text| Event { at, kind: EventKind::Health, gpus: Vec::new(), text }).collect()
    }

    /// The counter is read less often than frames come, and its last rate stands in between.
    fn congestion_since(&self, earlier: &PortFrame) -> Reading<CongestionRate> {
        let (later, earlier) = (self.frame.congestion?, earlier.congestion.or(Err(Missing::Gap))?);
        let time = later.covered.saturating_sub(earlier.covered);
        if time.is_zero() {
            return self.congestion.or(Err(Missing::Gap));
        }
        let gained = later.gained.checked_sub(earlier.gained).ok_or(Missing::Gap)?;
        Ok(CongestionRate { sign: later.sign, per_second: gained as f64 / time.as_secs_f64() })
    }

    fn check_ceiling(&mut self) {
        let (Ok(rates), Ok(speed)) = (self.rates, self.frame.speed) else { return };
        if rates.larger() > speed.ceiling * READING_ERROR {
            self.frames_over_ceiling = self.frames_over_ceiling.saturating_add(1);
        } else if self.frames_over_ceiling < FRAMES_THAT_DISPROVE {
            self.frames_over_ceiling = 0;
        }
    }

    /// There is none for a port that carries more than it claims to, as EFA does under old drivers.
    pub fn ceiling(&self) -> Reading<Rate> {
        let claimed = self.frame.speed?.ceiling;
        if self.frames_over_ceiling > 0 { Err(Missing::Failed) } else { Ok(claimed) }
    }

    /// The best PCIe link that the card and its slot can agree on.
    pub fn best_link(&self) -> Reading<PcieLink> {
        self.info.hops.last().ok_or(Missing::Unsupported)?.best
    }

    /// Unlike a GPU, a network card does not slow its link down while it is idle.
    pub fn has_degraded_link(&self) -> bool {
        let links = self.frame.pcie_link.ok().zip(self.best_link().ok());
        self.frame.is_active() && links.is_some_and(|(now, best)| now.ceiling() < best.ceiling())
    }

    pub(in crate::model) fn info_as_trained(&self) -> Arc<PortInfo> {
        let mut info = Arc::clone(&self.info);
        if let Ok(link) = self.frame.pcie_link
            && info.hops.last().is_some_and(|hop| hop.link.is_ok_and(|known| known != link))
            && let Some(own_hop) = Arc::make_mut(&mut info).hops.last_mut()
        {
            own_hop.link = Ok(link);
        }
        info
    }

    pub fn channel(&self) -> Channel {
        Channel {
            id: self.channel_id(),
            totals: self.frame.traffic,
            rates: self.rates,
            ceiling: self.ceiling(),
            is_estimated: false,
            is_partial: false,
        }
    }

    fn channel_id(&self) -> ChannelId {
        ChannelId { device: ChannelDevice::Port(self.id()), wire: WireKind::Network }
    }

    pub fn series(&self, direction: LinkDirection) -> Series {
        Series::Traffic(self.channel_id(), direction)
    }

    /// The mean rates of the latest `longest`, if there have been rates for at least `shortest`.
    pub fn mean_rates(
        &self,
        now: Moment,
        shortest: Duration,
        longest: Duration,
    ) -> Reading<Duplex<Rate>> {
        self.rates?;
        let span = Some(self.rated_for.min(longest)).filter(|span| *span >= shortest);
        Duplex { rx: LinkDirection::In, tx: LinkDirection::Out }.try_map(|direction| {
            let summary =
                span.and_then(|span| self.history.summary(self.series(direction), now, span));
            summary.map(|summary| Rate(summary.mean)).ok_or(Missing::Gap)
        })
    }

    /// The ports that GPU jobs are meant to use are always worth a line, once they have been up.
    /// Any other earns its line by carrying traffic.
    pub fn is_worth_showing(&self) -> bool {
        let is_for_gpus =
            matches!(self.info.kind, PortKind::Infiniband | PortKind::Roce | PortKind::Efa);
        let was_in_service = self.watch.has_been_active() || self.frame.has_been_used;
        (is_for_gpus && was_in_service) || self.last_busy.is_some()
    }

    /// Why the traffic of a port that may be up cannot be counted.
    pub fn why_uncounted(&self) -> Option<Uncounted> {
        Uncounted::because(self.frame.traffic.err()?)
    }
}
