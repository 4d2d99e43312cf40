//! Traffic on the link to the host, from the best of three sources, as 64-bit totals.

use std::time::Duration;

use super::gpm;
use crate::driver::Drivers;
use crate::driver::nvml::{FieldQuery, Quantity, field, metric};
use crate::sample::{
    Duplex, GpuId, GpuInfo, HostTraffic, Missing, PcieLink, Reading, Totals, TrafficSource,
    keywords,
};
use crate::units::{Bytes, Moment, Rate};

keywords! {
    #[derive(Default)]
    pub enum SourceChoice { #[default] Auto = "auto", Gpm = "gpm", Counter = "counter", Window = "window" }
}

const WRAP: Bytes = Bytes(1 << 32);
/// Counters are polled at this share of their shortest wrap, so that a late wake-up still counts.
const POLL_SHARE: f64 = 0.4;
/// No true reading is further above the link's ceiling than this.
const HEADROOM: f64 = 1.15;
/// Windows are this many milliseconds apart, at random, so that they cannot beat with a job.
const WINDOW_PAUSE_MS: std::ops::Range<u64> = 20..300;
/// A source that failed is tried again after this.
const RETRY_AFTER: Duration = Duration::from_secs(30);

/// The 32-bit counters, and the moments between which they were read.
#[derive(Clone, Copy)]
struct Counters {
    values: Duplex<u32>,
    asked: Moment,
    answered: Moment,
}

impl Counters {
    fn read(drivers: &Drivers, gpu: GpuId) -> Reading<Self> {
        let asked = drivers.clock.now();
        let answers = drivers
            .nvml
            .fields(gpu, &[field::PCIE_RX_BYTES, field::PCIE_TX_BYTES].map(FieldQuery::of))?;
        let [rx, tx] = answers[..] else { return Err(Missing::Failed) };
        let values =
            Duplex { rx: rx?, tx: tx? }.map(|value| u32::try_from(value % WRAP.0).unwrap_or(0));
        if values == (Duplex { rx: u32::MAX, tx: u32::MAX }) {
            return Err(Missing::Failed);
        }
        Ok(Self { values, asked, answered: drivers.clock.now() })
    }

    /// `None` when the answer is ambiguous: the poll came after a possible second wrap, or the
    /// counters were reset.
    fn since(self, earlier: Self, ceiling: Rate) -> Option<Duplex<Bytes>> {
        let most = ceiling.bytes_in(self.answered.since(earlier.asked));
        let gained =
            self.values.zip(earlier.values, |now, then| Bytes(now.wrapping_sub(then).into()));
        // The slack allows for a counter that is updated in steps.
        let possible =
            gained.rx.max(gained.tx).as_f64() <= most.as_f64() * HEADROOM + Bytes::mib(64).as_f64();
        // Both wrapping together, to nearly nothing, is a reset.
        let restarted = self.values.zip(earlier.values, |now, then| now < then && now < 1 << 24);
        (most < WRAP && possible && !(restarted.rx && restarted.tx)).then_some(gained)
    }
}

enum Method {
    Gpm,
    Counter(Counters),
    /// When the last window ended, and when the next is due.
    Window(Moment, Moment),
    None(Missing),
}

pub struct HostMeter {
    gpu: GpuId,
    choice: SourceChoice,
    metrics: Duplex<u32>,
    is_c2c: bool,
    ceiling: Rate,
    method: Method,
    /// Why each source last failed, and when.
    failures: Vec<(TrafficSource, Missing, Moment)>,
    counted: Totals,
    estimated: Totals,
    /// The time covered at the last report, and whether a reading has been dropped since.
    reported: Duration,
    dropped: bool,
    random: fastrand::Rng,
}

impl HostMeter {
    pub fn new(info: &GpuInfo, choice: SourceChoice) -> Self {
        let fastest = PcieLink { generation: 6, width: 16 };
        let (metrics, ceiling) = match info.c2c {
            Some(c2c) => (
                Duplex { rx: metric::C2C_DATA_RX, tx: metric::C2C_DATA_TX },
                c2c.ceiling.unwrap_or(Rate::gb(1000.0)),
            ),
            None => (
                Duplex { rx: metric::PCIE_RX, tx: metric::PCIE_TX },
                info.best_link.unwrap_or(fastest).ceiling(),
            ),
        };
        Self {
            gpu: info.id,
            choice,
            metrics,
            is_c2c: info.c2c.is_some(),
            ceiling,
            method: Method::None(Missing::Gap),
            failures: Vec::new(),
            counted: Totals::default(),
            estimated: Totals::default(),
            reported: Duration::ZERO,
            dropped: false,
            random: fastrand::Rng::with_seed(info.id.0.into()),
        }
    }

    pub fn metrics(&self) -> [u32; 2] {
        [self.metrics.rx, self.metrics.tx]
    }

    /// When `tick` must be called next.
    pub fn next_tick(&self) -> Moment {
        match self.method {
            Method::Counter(last) => {
                last.asked
                    + self
                        .ceiling
                        .time_for(WRAP)
                        .mul_f64(POLL_SHARE)
                        .min(Duration::from_millis(500))
            }
            Method::Window(_, due) => due,
            Method::Gpm | Method::None(_) => Moment::NEVER,
        }
    }

    /// The work between frames: a poll of the counters, or a pair of windows.
    pub fn tick(&mut self, drivers: &Drivers) {
        let outcome = match self.method {
            Method::Counter(earlier) => self.poll_counters(drivers, earlier),
            Method::Window(last, _) => self.take_windows(drivers, last),
            Method::Gpm | Method::None(_) => Ok(()),
        };
        if let Err(why) = outcome {
            self.give_up(why, drivers.clock.now());
        }
    }

    fn poll_counters(&mut self, drivers: &Drivers, earlier: Counters) -> Reading<()> {
        let later = Counters::read(drivers, self.gpu)?;
        match later.since(earlier, self.ceiling) {
            Some(gained) => {
                self.counted = self.counted.plus(gained, later.answered.since(earlier.answered));
            }
            None => self.dropped = true,
        }
        self.method = Method::Counter(later);
        Ok(())
    }

    fn window(&self, drivers: &Drivers, which: Quantity) -> Reading<Rate> {
        Ok(Rate(f64::from(drivers.nvml.quantity(self.gpu, which)?) * 1000.0))
    }

    fn take_windows(&mut self, drivers: &Drivers, last: Moment) -> Reading<()> {
        let rates = Duplex {
            rx: self.window(drivers, Quantity::PcieRxWindow)?,
            tx: self.window(drivers, Quantity::PcieTxWindow)?,
        };
        let now = drivers.clock.now();
        if rates.rx.max(rates.tx) <= self.ceiling * HEADROOM {
            // A window does not speak for the whole of a stall.
            let time = now.since(last).min(Duration::from_secs(1));
            self.estimated = self.estimated.plus(rates.map(|rate| rate.bytes_in(time)), time);
        } else {
            self.dropped = true;
        }
        self.method =
            Method::Window(now, now + Duration::from_millis(self.random.u64(WINDOW_PAUSE_MS)));
        Ok(())
    }

    fn source(&self) -> Reading<TrafficSource> {
        match self.method {
            Method::Gpm => Ok(TrafficSource::Gpm),
            Method::Counter(_) => Ok(TrafficSource::Counter),
            Method::Window(..) => Ok(TrafficSource::Window),
            Method::None(why) => Err(why),
        }
    }

    fn give_up(&mut self, why: Missing, now: Moment) {
        self.failures.extend(self.source().ok().map(|source| (source, why, now)));
        self.method = Method::None(why);
        self.dropped = true;
    }

    /// Brings the totals up to now, then changes source if a better one can be had.
    pub fn report(
        &mut self,
        drivers: &Drivers,
        gpm: &gpm::Update,
        prefer_counters: bool,
    ) -> Reading<HostTraffic> {
        match (&self.method, gpm) {
            (Method::Counter(_), _) => self.tick(drivers),
            (Method::Gpm, Ok(Some(span))) => {
                match span.bytes(self.metrics, self.ceiling * HEADROOM) {
                    Ok(bytes) => self.counted = self.counted.plus(bytes, span.time),
                    Err(why) => self.give_up(why, drivers.clock.now()),
                }
            }
            (Method::Gpm, Err(why)) => self.give_up(*why, drivers.clock.now()),
            _ => {}
        }
        self.choose(drivers, gpm, prefer_counters);
        let traffic = HostTraffic {
            source: self.source()?,
            counted: self.counted,
            estimated: self.estimated,
        };
        let covered = traffic.combined().covered;
        let stood_still = std::mem::replace(&mut self.reported, covered) == covered;
        // Unchanged totals mean "nothing new yet", so a dropped reading has to be told apart.
        if std::mem::take(&mut self.dropped) && stood_still {
            Err(Missing::Gap)
        } else {
            Ok(traffic)
        }
    }

    fn choose(&mut self, drivers: &Drivers, gpm: &gpm::Update, prefer_counters: bool) {
        use TrafficSource::{Counter, Gpm, Window};
        let candidates: &[TrafficSource] = match self.choice {
            // The other two sources watch a PCIe link that carries none of this GPU's data.
            _ if self.is_c2c => &[Gpm],
            SourceChoice::Auto if prefer_counters => &[Counter, Gpm, Window],
            SourceChoice::Auto => &[Gpm, Counter, Window],
            SourceChoice::Gpm => &[Gpm],
            SourceChoice::Counter => &[Counter],
            SourceChoice::Window => &[Window],
        };
        let now = drivers.clock.now();
        self.failures.retain(|(_, why, when)| {
            *why == Missing::Unsupported || now.since(*when) < RETRY_AFTER
        });
        let mut reason = Missing::Unsupported;
        for source in candidates.iter().copied() {
            let failure =
                self.failures.iter().find(|failure| failure.0 == source).map(|failure| failure.1);
            let started = match (failure, source) {
                _ if self.source() == Ok(source) => return,
                (Some(why), _) => Err(why),
                (None, Gpm) => match gpm {
                    // GPM's span must start where the old source's ends, or bytes would count twice.
                    Ok(None) if self.source().is_ok() => return,
                    update => update.as_ref().map(|_| Method::Gpm).map_err(|why| *why),
                },
                (None, Counter) => Counters::read(drivers, self.gpu)
                    .map(Method::Counter)
                    .inspect_err(|why| self.failures.push((source, *why, now))),
                (None, Window) => Ok(Method::Window(now, now)),
            };
            match started {
                Ok(method) => return self.method = method,
                Err(why) if reason == Missing::Unsupported => reason = why,
                Err(_) => {}
            }
        }
        self.method = Method::None(reason);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GEN5: Rate = Rate::gb(63.0);

    fn at(millisecond: u64, rx: u32, tx: u32) -> Counters {
        let moment = Moment::START + Duration::from_millis(millisecond);
        Counters { values: Duplex { rx, tx }, asked: moment, answered: moment }
    }

    #[test]
    fn a_wrap_is_counted_through() {
        let gained = at(30, 1_000_000_000, 60).since(at(0, u32::MAX - 499_999_999, 10), GEN5);
        assert_eq!(gained, Some(Duplex { rx: Bytes(1_500_000_000), tx: Bytes(50) }));
    }

    #[test]
    fn a_poll_later_than_one_wrap_is_dropped() {
        assert!(at(67, 20, 20).since(at(0, 10, 10), GEN5).is_some());
        assert_eq!(at(69, 20, 20).since(at(0, 10, 10), GEN5), None);
    }

    #[test]
    fn a_reset_is_not_taken_for_traffic() {
        assert_eq!(at(30, 100, 100).since(at(0, 4_000_000_000, 3_900_000_000), GEN5), None);
        assert_eq!(at(30, 900_000_000, 50_000_000).since(at(0, 1_000_000_000, 10), GEN5), None);
    }
}
