//! The payload that has passed each point of each GPU. NVML's counters are views of these.

use super::batches::lead_of_batches;
use super::meter::Meter;
use super::network::PathMeter;
use super::sharing::LinkFlow;
use crate::sim::plan::{DuplexRate, Plan, mix};
use crate::units::{Bytes, Moment, Rate, whole};

/// The hardware behind GPM publishes its counters this often.
const REFRESH_NANOS: u64 = 100_000_000;

/// These totals are one GPU's payload since the start. Each copy can put them off by what passes in
/// a nanosecond, since its end is rounded to one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moved {
    pub host_in: Bytes,
    pub host_out: Bytes,
    pub nvlink_in: Bytes,
    pub nvlink_out: Bytes,
}

/// Totals are floats, since a share of a link is rarely a whole number of bytes.
#[derive(Clone, Copy, Default)]
struct MeterState {
    total: f64,
    rate: Rate,
    /// If this is set, `rate` is only a mean, and the bytes go in batches at this rate.
    batch_rate: Option<Rate>,
    /// GPM shows this total, which dates from its last refresh.
    published: f64,
    /// A slow counter shows this total, which dates from the last whole second.
    at_last_second: f64,
    /// The driver's counter shows this on top of the total, since it does not start at zero and can
    /// be reset.
    offset: f64,
}

impl MeterState {
    /// Returns the total at `moment`, given when it was last brought up to date.
    fn total_at(&self, moment: Moment, settled: Moment) -> f64 {
        let steady = self.total + self.rate.0 * moment.since(settled).as_secs_f64();
        self.batch_rate.map_or(steady, |batch_rate| {
            steady + lead_of_batches(self.rate, batch_rate, moment)
                - lead_of_batches(self.rate, batch_rate, settled)
        })
    }
}

pub struct Meters {
    states: Vec<Vec<MeterState>>,
    /// The totals were last brought up to date at this moment, and no rate has changed since.
    settled: Moment,
}

/// GPM sees a GPU's totals as they were at the last refresh. They are indexed by [`Meter::index`].
pub struct PublishedTotals {
    pub refreshed: Moment,
    pub totals: Vec<f64>,
}

/// The machine has been up for a while, so no counter starts at zero.
fn initial_states(plan: &Plan, gpu: usize) -> Vec<MeterState> {
    let count = Meter::LinkIn(plan.nvlink.ends[gpu].len()).index();
    let offsets = (0..count).map(|index| (mix((gpu << 8 | index) as u64) >> 24) as f64);
    offsets.map(|offset| MeterState { offset, ..MeterState::default() }).collect()
}

pub(super) fn last_refresh(now: Moment) -> Moment {
    Moment(now.0 - now.0 % REFRESH_NANOS)
}

fn last_second(now: Moment) -> Moment {
    Moment(now.0 - now.0 % 1_000_000_000)
}

impl Meters {
    pub fn new(plan: &Plan) -> Self {
        let states = plan.gpus().map(|gpu| initial_states(plan, gpu)).collect();
        Self { states, settled: Moment::START }
    }

    pub fn set_rates<'a>(&mut self, flows: impl Iterator<Item = &'a LinkFlow>, now: Moment) {
        let refresh = last_refresh(now);
        for state in self.states.iter_mut().flatten() {
            if refresh > self.settled {
                state.published = state.total_at(refresh, self.settled);
            }
            if last_second(now) > self.settled {
                state.at_last_second = state.total_at(last_second(now), self.settled);
            }
            state.total = state.total_at(now, self.settled);
            state.rate = Rate::ZERO;
        }
        self.settled = now;
        for flow in flows {
            for PathMeter { gpu, meter, weight } in &flow.path.meters {
                self.states[*gpu][meter.index()].rate.0 += flow.gets.0 * weight;
            }
        }
    }

    /// This must directly follow [`Self::set_rates`], which settles the totals.
    pub(super) fn set_batch_rates(&mut self, gpu: usize, rates: Option<DuplexRate>) {
        self.states[gpu][Meter::HostIn.index()].batch_rate = rates.map(|rates| rates.inward);
        self.states[gpu][Meter::HostOut.index()].batch_rate = rates.map(|rates| rates.outward);
    }

    pub fn rate(&self, gpu: usize, meter: Meter) -> Rate {
        self.states[gpu][meter.index()].rate
    }

    pub fn total(&self, gpu: usize, meter: Meter, now: Moment) -> f64 {
        self.states[gpu][meter.index()].total_at(now, self.settled)
    }

    /// Returns what the driver's counter shows, which is the total since it was last reset.
    pub fn counted(&self, gpu: usize, meter: Meter, now: Moment) -> f64 {
        self.total(gpu, meter, now) + self.states[gpu][meter.index()].offset
    }

    /// Returns what a counter shows if the driver refreshes it only at each whole second.
    pub fn counted_at_last_second(&self, gpu: usize, meter: Meter, now: Moment) -> f64 {
        let state = &self.states[gpu][meter.index()];
        if last_second(now) > self.settled {
            self.counted(gpu, meter, last_second(now))
        } else {
            state.at_last_second + state.offset
        }
    }

    pub fn reset(&mut self, gpu: usize, now: Moment) {
        for state in &mut self.states[gpu] {
            state.offset = -state.total_at(now, self.settled);
        }
    }

    pub fn published(&self, gpu: usize, now: Moment) -> PublishedTotals {
        let refreshed = last_refresh(now);
        let totals = self.states[gpu].iter().map(|state| {
            if refreshed > self.settled {
                state.total_at(refreshed, self.settled)
            } else {
                state.published
            }
        });
        PublishedTotals { refreshed, totals: totals.collect() }
    }

    pub fn moved(&self, gpu: usize, now: Moment) -> Moved {
        Moved {
            host_in: Bytes(whole(self.total(gpu, Meter::HostIn, now))),
            host_out: Bytes(whole(self.total(gpu, Meter::HostOut, now))),
            nvlink_in: self.total_of_links(gpu, Meter::LinkIn, now),
            nvlink_out: self.total_of_links(gpu, Meter::LinkOut, now),
        }
    }

    fn total_of_links(&self, gpu: usize, meter: fn(usize) -> Meter, now: Moment) -> Bytes {
        let links = (self.states[gpu].len() - Meter::LinkIn(0).index()) / 2;
        Bytes(whole((0..links).map(|link| self.total(gpu, meter(link), now)).sum()))
    }
}
