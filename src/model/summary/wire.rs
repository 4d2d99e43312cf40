//! The bytes that crossed one wire during a span.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::Channel;
use crate::sample::{Duplex, Missing, Reading, Totals};
use crate::units::{Bytes, Rate};

/// A counter may lag the frames by this much, as one does that is refreshed once a second.
const LONGEST_LAG: Duration = Duration::from_millis(1300);
/// Leaving out less than this share of the span does not make a total partial.
const NEGLIGIBLE_SHARE: f64 = 0.005;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WireTotal {
    pub bytes: Duplex<Bytes>,
    /// The bytes were counted during this much time, which the mean is taken over.
    pub covered: Duration,
    pub mean: Duplex<Rate>,
    /// This is the highest mean between two frames.
    pub peak: Duplex<Rate>,
    /// This is the highest that the wire had during the span.
    pub ceiling: Reading<Rate>,
    pub is_estimated: bool,
    /// A link or some of the time is missing, so more bytes may have crossed.
    pub is_partial: bool,
}

/// What one counter has gained. A reading after a gap brings in the bytes of that gap too.
#[derive(Clone, Copy, Debug, Default)]
struct GainedTotals {
    last: Option<Totals>,
    gained: Totals,
}

impl GainedTotals {
    fn observe(&mut self, now: Totals) {
        let Some(last) = self.last.replace(now) else { return };
        let was_reset = now.covered < last.covered || now.rx < last.rx || now.tx < last.tx;
        if !was_reset {
            let gain = now.since(last);
            self.gained = self.gained.plus(gain.bytes(), gain.covered);
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct WireTally {
    /// Each NVLink is followed alone, since their sum leaps when one drops out or comes back.
    counters: BTreeMap<u32, GainedTotals>,
    why_unread: Missing,
    peak: Duplex<Rate>,
    ceiling: Reading<Rate>,
    is_estimated: bool,
    /// For this long the latest frames have lacked a reading, which no later one has made up for.
    unread_lately: Duration,
    lacks_a_link: bool,
}

impl Default for WireTally {
    fn default() -> Self {
        Self {
            counters: BTreeMap::new(),
            why_unread: Missing::Gap,
            peak: Duplex::default(),
            ceiling: Err(Missing::Gap),
            is_estimated: false,
            unread_lately: Duration::ZERO,
            lacks_a_link: false,
        }
    }
}

impl WireTally {
    /// Takes in the totals of one of the wire's counters.
    pub fn count(&mut self, counter: u32, totals: Reading<Totals>) {
        if let Ok(totals) = totals {
            self.counters.entry(counter).or_default().observe(totals);
        }
    }

    /// Takes in the rates of an interval of the span.
    pub fn observe(&mut self, channel: &Channel, interval: Duration) {
        if let Ok(rates) = channel.rates {
            self.peak = self.peak.zip(rates, Rate::max);
            self.is_estimated |= channel.is_estimated;
        }
        self.lacks_a_link |= channel.is_partial;
        self.ceiling = match (self.ceiling, channel.ceiling) {
            (Ok(highest), Ok(now)) => Ok(highest.max(now)),
            (highest, now) => highest.or(now),
        };
        match channel.totals {
            Ok(_) => self.unread_lately = Duration::ZERO,
            Err(why) => {
                self.why_unread = why;
                self.unread_lately += interval;
            }
        }
    }

    pub fn total(&self, span: Duration) -> Reading<WireTotal> {
        let gains = self.counters.values().map(|counter| counter.gained);
        let bytes: Duplex<Bytes> = gains.clone().map(Totals::bytes).sum();
        let covered = gains.clone().map(|gain| gain.covered).max().unwrap_or_default();
        let least_covered = gains.map(|gain| gain.covered).min().unwrap_or_default();
        let mean = Totals::default().plus(bytes, covered).rates().ok_or(self.why_unread)?;
        let negligible = span.mul_f64(NEGLIGIBLE_SHARE);
        let lacks_time =
            least_covered + LONGEST_LAG + negligible < span || self.unread_lately > negligible;
        Ok(WireTotal {
            bytes,
            covered,
            mean,
            // The interval after a gap has no rate of its own, though its bytes are in the mean.
            peak: self.peak.zip(mean, Rate::max),
            ceiling: self.ceiling,
            is_estimated: self.is_estimated,
            is_partial: self.lacks_a_link || lacks_time,
        })
    }
}
