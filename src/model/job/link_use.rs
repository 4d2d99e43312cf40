//! For how much of the time the link to the host is copying, and how fast it goes then.

use super::point::TracePoint;
use crate::sample::Duplex;
use crate::units::Rate;

/// Below this rate the link carries only the commands that launch kernels, and our own polling.
pub const QUIET: Rate = Rate::gb(0.2);
/// Copies with a mean below this rate cannot take half of the time, however slow they are.
pub const QUIET_ON_AVERAGE: Rate = Rate(QUIET.0 / 2.0);
/// A copy into the GPU sends this share of its rate the other way, as read requests.
const READ_REQUESTS: f64 = 0.09;
/// Kernels and page faults read in smaller pieces, and so send up to this share.
const MOST_READ_REQUESTS: f64 = 0.25;
/// A copy out of the GPU gets at most this share of its rate back, as acknowledgements.
const MOST_ACKNOWLEDGEMENTS: f64 = 0.03;
/// A sample with less than this share of a neighbour's rate was active for only part of its time.
const PARTLY_ACTIVE: f64 = 0.4;
/// Pageable memory gave 4 GB/s or more, and copies of 4 KiB gave 0.4 to 1.2.
pub const SLOWER_THAN_PAGEABLE: Rate = Rate::gb(2.0);
/// A direction that is active for less than this share of the time has no rate worth giving.
const LEAST_SHARE: f64 = 0.002;

/// What crossed the wire, without the traffic that only serves a copy in the other direction.
///
/// The two counters are read a moment apart, so a burst can reach one of them a sample early. Each
/// direction is therefore compared with the other's `nearby_peak`.
pub fn copy_rates(wire: Duplex<Rate>, nearby_peak: Duplex<Rate>) -> Duplex<Rate> {
    let is_copying_in = wire.rx > nearby_peak.tx * MOST_ACKNOWLEDGEMENTS;
    let is_copying_out = wire.tx > nearby_peak.rx * MOST_READ_REQUESTS;
    Duplex {
        rx: if is_copying_in { wire.rx } else { Rate::ZERO },
        tx: if is_copying_out { Rate(wire.tx.0 - wire.rx.0 * READ_REQUESTS) } else { Rate::ZERO },
    }
}

/// The same for the mean rates of a frame.
pub fn mean_copy_rates(wire: Duplex<Rate>) -> Duplex<Rate> {
    copy_rates(wire, wire)
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DirectionUse {
    pub active_share: f64,
    /// This is in wire bytes. There is none if the direction was never active.
    pub active_rate: Option<Rate>,
}

impl DirectionUse {
    pub fn mean_rate(self) -> Rate {
        self.active_rate.unwrap_or_default() * self.active_share
    }

    fn of_trace(points: &[TracePoint], rate_of: fn(&TracePoint) -> Rate) -> Self {
        let active_share = active_share(points, rate_of);
        if active_share < LEAST_SHARE {
            return Self::default();
        }
        let active = points.iter().filter(|point| rate_of(point) > QUIET);
        let bytes: f64 = active.map(|point| rate_of(point).0 * point.seconds()).sum();
        Self { active_share, active_rate: Some(Rate(bytes / (active_share * seconds_in(points)))) }
    }

    /// The use that a mean rate comes to, if copies go at `usual_rate` while they run.
    fn at_mean_rate(mean: Rate, usual_rate: Option<Rate>) -> Option<Self> {
        if mean < QUIET_ON_AVERAGE {
            return Some(Self::default());
        }
        let rate = usual_rate?.max(mean);
        Some(Self { active_share: mean / rate, active_rate: Some(rate) })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LinkUse {
    pub directions: Duplex<DirectionUse>,
    /// The share of the time in which either direction is active.
    pub active_share: f64,
}

impl LinkUse {
    pub(super) fn of_trace(points: &[TracePoint]) -> Option<Self> {
        (!points.is_empty()).then(|| Self {
            directions: Duplex {
                rx: DirectionUse::of_trace(points, |point| point.copies.rx),
                tx: DirectionUse::of_trace(points, |point| point.copies.tx),
            },
            active_share: active_share(points, |point| point.copies.larger()),
        })
    }

    /// The use at other mean rates, if the copies are like those of this trace. A direction that was
    /// quiet in the trace is taken to be like the other, unless it now carries more than that does.
    pub(super) fn at_mean_rates(self, wire: Duplex<Rate>) -> Option<Self> {
        let means = mean_copy_rates(wire);
        let Duplex { rx, tx } = self.directions.map(|direction| direction.active_rate);
        let usual_rates = Duplex {
            rx: rx.or(tx.filter(|_| means.rx < means.tx)),
            tx: tx.or(rx.filter(|_| means.tx < means.rx)),
        };
        let both = means.zip(usual_rates, DirectionUse::at_mean_rate);
        let directions = Duplex { rx: both.rx?, tx: both.tx? };
        let active_share = (directions.rx.active_share + directions.tx.active_share).min(1.0);
        Some(Self { directions, active_share })
    }

    /// Whether more of the time goes to copies out of the GPU than to copies into it.
    pub fn is_mostly_out(&self) -> bool {
        self.directions.tx.active_share > self.directions.rx.active_share
    }

    /// The rate while active, of the direction that is active for longer.
    pub fn main_rate(&self) -> Rate {
        let main = if self.is_mostly_out() { self.directions.tx } else { self.directions.rx };
        main.active_rate.unwrap_or_default()
    }

    /// The share of the time that the same bytes would take at `rate`.
    pub(super) fn share_at(&self, rate: Rate) -> f64 {
        let mean = self.directions.rx.mean_rate() + self.directions.tx.mean_rate();
        (mean / rate).min(self.active_share)
    }
}

fn seconds_in(points: &[TracePoint]) -> f64 {
    points.iter().map(TracePoint::seconds).sum()
}

fn active_share(points: &[TracePoint], rate_of: fn(&TracePoint) -> Rate) -> f64 {
    let rates: Vec<Rate> = points.iter().map(rate_of).collect();
    let active_seconds = points.iter().enumerate().map(|(index, point)| {
        let before = rates[index.saturating_sub(1)];
        let after = rates.get(index + 1).copied().unwrap_or(rates[index]);
        point.seconds() * active_part(before, rates[index], after)
    });
    active_seconds.sum::<f64>() / seconds_in(points)
}

/// The part of a sample's time in which a copy ran, going by its rate and those of its neighbours.
fn active_part(before: Rate, rate: Rate, after: Rate) -> f64 {
    let (lower, higher) = (before.min(after), before.max(after));
    if rate <= QUIET {
        // A copy that crawls goes in pieces, which can be more than a sample apart.
        return if lower > QUIET && higher < SLOWER_THAN_PAGEABLE { 1.0 } else { 0.0 };
    }
    // A burst of 3 ms touches four or five samples, so those at its edges count only in part.
    let fullness = (rate / higher).min(1.0);
    if lower <= QUIET || fullness < PARTLY_ACTIVE { fullness } else { 1.0 }
}
