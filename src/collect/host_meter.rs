//! Traffic on the link to the host, from the best of three sources, as 64-bit totals.

use std::collections::BTreeMap;
use std::time::Duration;

use super::gpm;
use super::handle::GpuHandle;
use super::pcie_counters::{CounterPoller, HEADROOM};
use super::pcie_windows::WindowSampler;
use super::schedule::Backoff;
use crate::driver::nvml::metric;
use crate::sample::{
    Duplex, GpuInfo, HostTraffic, Missing, PcieLink, Reading, Totals, TrafficSource, keywords,
};
use crate::units::{Moment, Rate};

keywords! {
    #[derive(Default)]
    pub enum SourceChoice { #[default] Auto = "auto", Gpm = "gpm", Counter = "counter", Window = "window" }
}

/// A driver that is too slow for the counters stays so for a while, and each trial costs a gap.
const RETRY_LATE_COUNTERS_AFTER: Duration = Duration::from_mins(1);

/// What the meter needs to know of the link that it watches.
#[derive(Clone, Copy, PartialEq)]
pub struct MeteredLink {
    pub is_c2c: bool,
    pub ceiling: Rate,
}

impl MeteredLink {
    pub fn of(info: &GpuInfo) -> Self {
        const FASTEST_PCIE: PcieLink = PcieLink { generation: 6, width: 16 };
        const FASTEST_C2C: Rate = Rate::gb(1000.0);
        let ceiling = match info.c2c {
            Some(c2c) => c2c.ceiling.unwrap_or(FASTEST_C2C),
            None => info.best_link.unwrap_or(FASTEST_PCIE).ceiling(),
        };
        Self { is_c2c: info.c2c.is_some(), ceiling }
    }

    fn gpm_metrics(self) -> Duplex<u32> {
        if self.is_c2c {
            Duplex { rx: metric::C2C_DATA_RX, tx: metric::C2C_DATA_TX }
        } else {
            Duplex { rx: metric::PCIE_RX, tx: metric::PCIE_TX }
        }
    }

    pub fn highest_true_rate(self) -> Rate {
        self.ceiling * HEADROOM
    }
}

enum Method {
    Gpm,
    Counter(CounterPoller),
    Window(WindowSampler),
    None(Missing),
}

struct Refusal {
    why: Missing,
    retry: Backoff,
}

pub struct HostMeter {
    gpu: GpuHandle,
    choice: SourceChoice,
    link: MeteredLink,
    method: Method,
    refusals: BTreeMap<TrafficSource, Refusal>,
    counted: Totals,
    estimated: Totals,
    covered_at_last_report: Duration,
    /// Whether some time has been left out since the last report.
    has_gap: bool,
    logged_source: Option<Reading<TrafficSource>>,
}

impl HostMeter {
    pub fn new(gpu: GpuHandle, info: &GpuInfo, choice: SourceChoice) -> Self {
        Self {
            gpu,
            choice,
            link: MeteredLink::of(info),
            method: Method::None(Missing::Gap),
            refusals: BTreeMap::new(),
            counted: Totals::default(),
            estimated: Totals::default(),
            covered_at_last_report: Duration::ZERO,
            has_gap: false,
            logged_source: None,
        }
    }

    /// Takes in a new description of the GPU, keeping the totals.
    pub fn follow(&mut self, info: &GpuInfo) {
        let link = MeteredLink::of(info);
        if link != self.link {
            self.link = link;
            self.method = Method::None(Missing::Gap);
            self.refusals.clear();
        }
    }

    pub fn gpm_metrics(&self) -> [u32; 2] {
        let Duplex { rx, tx } = self.link.gpm_metrics();
        [rx, tx]
    }

    /// When [`Self::take_windows`] must be called next.
    pub fn next_windows(&self) -> Moment {
        if let Method::Window(sampler) = &self.method { sampler.due } else { Moment::NEVER }
    }

    pub fn take_windows(&mut self) {
        let Method::Window(sampler) = &mut self.method else { return };
        match sampler.sample(&self.gpu, self.link.highest_true_rate()) {
            Ok(Some(totals)) => {
                self.estimated = self.estimated.plus(totals.bytes(), totals.covered);
            }
            Ok(None) => self.has_gap = true,
            Err(why) => self.give_up(why, Duration::ZERO),
        }
    }

    /// Brings the totals up to now, then changes source if a better one can be had.
    pub fn report(&mut self, gpm: &gpm::Update, prefer_counters: bool) -> Reading<HostTraffic> {
        match self.method {
            Method::Gpm => self.count_from_gpm(gpm),
            Method::Counter(_) => self.collect_counters(),
            Method::Window(_) | Method::None(_) => {}
        }
        self.choose_source(gpm, prefer_counters);
        self.log_change_of_source();
        // On a slow driver one poll can follow another with no time for windows between them.
        if self.gpu.now() >= self.next_windows() {
            self.take_windows();
        }
        let traffic = HostTraffic {
            source: self.source()?,
            counted: self.counted,
            estimated: self.estimated,
        };
        let covered = traffic.combined().covered;
        let stood_still = std::mem::replace(&mut self.covered_at_last_report, covered) == covered;
        // Unchanged totals mean "nothing new yet", so a gap has to be told apart from that.
        if std::mem::take(&mut self.has_gap) && stood_still {
            Err(Missing::Gap)
        } else {
            Ok(traffic)
        }
    }

    fn log_change_of_source(&mut self) {
        let (gpu, source) = (self.gpu.id.0, self.source());
        match source {
            _ if self.logged_source.replace(source) == Some(source) => {}
            Ok(source) => tracing::info!(gpu, %source, "host traffic has a new source"),
            Err(why) => tracing::warn!(gpu, %why, "host traffic has no source"),
        }
    }

    fn count_from_gpm(&mut self, gpm: &gpm::Update) {
        match gpm {
            Ok(Some(means)) => {
                match means.bytes(self.link.gpm_metrics(), self.link.highest_true_rate()) {
                    Ok(bytes) => self.counted = self.counted.plus(bytes, means.time),
                    Err(why) => self.give_up(why, Duration::ZERO),
                }
            }
            Ok(None) => {}
            Err(why) => self.give_up(*why, Duration::ZERO),
        }
    }

    fn collect_counters(&mut self) {
        let Method::Counter(poller) = &self.method else { return };
        let counted = match poller.collect() {
            Ok(counted) => counted,
            Err(why) => return self.give_up(why, Duration::ZERO),
        };
        self.counted = self.counted.plus(counted.totals.bytes(), counted.totals.covered);
        self.has_gap |= counted.has_gap;
        if counted.is_hopeless && self.choice == SourceChoice::Auto {
            self.give_up(Missing::Gap, RETRY_LATE_COUNTERS_AFTER);
        }
    }

    fn source(&self) -> Reading<TrafficSource> {
        match self.method {
            Method::Gpm => Ok(TrafficSource::Gpm),
            Method::Counter(_) => Ok(TrafficSource::Counter),
            Method::Window(_) => Ok(TrafficSource::Window),
            Method::None(why) => Err(why),
        }
    }

    fn give_up(&mut self, why: Missing, least_wait: Duration) {
        if let Ok(source) = self.source() {
            self.note_refusal(source, why, least_wait);
        }
        self.method = Method::None(why);
        self.has_gap = true;
    }

    fn note_refusal(&mut self, source: TrafficSource, why: Missing, least_wait: Duration) {
        let mut retry = self.refusals.get(&source).map(|known| known.retry).unwrap_or_default();
        retry.postpone_at_least(self.gpu.now(), least_wait);
        self.refusals.insert(source, Refusal { why, retry });
    }

    /// The sources that may be used, best first.
    fn candidates(&self, prefer_counters: bool) -> &'static [TrafficSource] {
        use TrafficSource::{Counter, Gpm, Window};
        match self.choice {
            // The other two sources watch a PCIe link that carries none of this GPU's data.
            _ if self.link.is_c2c => &[Gpm],
            SourceChoice::Auto if prefer_counters => &[Counter, Gpm, Window],
            SourceChoice::Auto => &[Gpm, Counter, Window],
            SourceChoice::Gpm => &[Gpm],
            SourceChoice::Counter => &[Counter],
            SourceChoice::Window => &[Window],
        }
    }

    fn choose_source(&mut self, gpm: &gpm::Update, prefer_counters: bool) {
        let mut reason = Missing::Unsupported;
        for source in self.candidates(prefer_counters).iter().copied() {
            if self.source() == Ok(source) {
                return;
            }
            match self.start_source(source, gpm) {
                Ok(Some(method)) => return self.method = method,
                Ok(None) => return,
                Err(why) if reason == Missing::Unsupported => reason = why,
                Err(_) => {}
            }
        }
        self.method = Method::None(reason);
    }

    /// Gives `None` for a source that works but cannot take over from the present one just yet.
    fn start_source(
        &mut self,
        source: TrafficSource,
        gpm: &gpm::Update,
    ) -> Reading<Option<Method>> {
        let now = self.gpu.now();
        if let Some(refusal) = self.refusals.get(&source).filter(|known| !known.retry.is_due(now)) {
            return Err(refusal.why);
        }
        match (source, gpm) {
            // GPM's span must start where the old source's ends, or bytes would count twice.
            (TrafficSource::Gpm, Ok(None)) if self.source().is_ok() => Ok(None),
            (TrafficSource::Gpm, Ok(_)) => Ok(Some(Method::Gpm)),
            (TrafficSource::Gpm, Err(why)) => Err(*why),
            (TrafficSource::Counter, _) => CounterPoller::start(&self.gpu, self.link.ceiling)
                .map(|poller| Some(Method::Counter(poller)))
                .inspect_err(|why| self.note_refusal(source, *why, Duration::ZERO)),
            (TrafficSource::Window, _) => Ok(Some(Method::Window(WindowSampler::new(&self.gpu)))),
        }
    }
}
