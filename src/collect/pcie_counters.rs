//! The driver's 32-bit PCIe byte counters, which can wrap within 68 ms.
//!
//! A thread of their own polls them, so that no slower reading makes a poll late. Each poll costs
//! most of a millisecond, so the thread rests while the GPU has no process that could move bytes.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::handle::GpuHandle;
use super::schedule::Every;
use super::turns::Priority;
use crate::driver::nvml::field;
use crate::runtime::Signal;
use crate::sample::{Duplex, Missing, ProcessKind, Reading, SMALLEST_CONTEXT, Totals};
use crate::units::{Bytes, Moment, Rate};

const WRAP: Bytes = Bytes(1 << 32);
/// No true reading is further above the link's ceiling than this.
pub const HEADROOM: f64 = 1.15;

/// A counter may be updated in steps, and so seem to gain this much too much.
const STEP: Bytes = Bytes::mib(64);
const NEARLY_NOTHING: Bytes = Bytes::mib(16);
/// Steady traffic stays within this factor from one poll to the next.
const USUAL_SWING: f64 = 1.5;

/// Two threads may poll nearly at once, and so short a span says little about the rate.
const SHORTEST_RATE_SPAN: Duration = Duration::from_millis(5);

/// Polls are this share of the shortest wrap apart, which leaves 10 ms to spare on Gen5 x16.
const USUAL_SPACING: f64 = 0.85;
/// After a late poll they come closer together for a while.
const CAREFUL_SPACING: f64 = 0.5;
const LONGEST_SPACING: Duration = Duration::from_millis(500);
/// The counters are of no use once this many of the last eight polls were late.
const MOST_LATE_POLLS: u32 = 5;

/// An idle link carries about 0.4 MB/s, most of it the driver's own polling.
const QUIET: Rate = Rate::gb(0.02);
const QUIET_BEFORE_REST: Duration = Duration::from_secs(1);
/// A new process needs 130 ms to make its context and 68 ms more to wrap a counter, so a look for
/// one this often sees it in time.
const VACANCY_CHECK_EVERY: Duration = Duration::from_millis(160);
const RESTING_POLL_EVERY: Duration = Duration::from_millis(1500);
/// A larger gain on a link that was quiet means that something is copying, and may have wrapped.
const MOST_GAIN_WHILE_QUIET: Bytes = Bytes::mib(256);

/// The counters, and the moments between which they were read.
#[derive(Clone, Copy)]
pub struct Poll {
    values: Duplex<u32>,
    asked: Moment,
    answered: Moment,
}

/// What two polls say about the time between them.
#[derive(Debug, PartialEq)]
pub enum CounterGain {
    Certain(Duplex<Bytes>),
    /// The second poll came so late that a counter may have wrapped unseen.
    AtLeast(Duplex<Bytes>),
    Reset,
}

impl Poll {
    pub fn take(gpu: &GpuHandle, priority: Priority) -> Reading<Self> {
        let [rx, tx] = gpu.wrapping_fields([field::PCIE_RX_BYTES, field::PCIE_TX_BYTES], priority);
        let values = Duplex { rx: rx.value?, tx: tx.value? }
            .map(|value| u32::try_from(value % WRAP.0).unwrap_or(0));
        if values == (Duplex { rx: u32::MAX, tx: u32::MAX }) {
            return Err(Missing::Failed);
        }
        Ok(Self { values, asked: rx.asked, answered: rx.answered })
    }

    pub fn call_time(self) -> Duration {
        self.answered.since(self.asked)
    }

    /// The best guess at when the driver read the counters.
    pub fn middle(self) -> Moment {
        self.asked + self.call_time() / 2
    }

    /// `recent` is the rate between the two polls before this one.
    pub fn gain_since(self, earlier: Self, ceiling: Rate, recent: Duplex<Rate>) -> CounterGain {
        let time = self.answered.since(earlier.asked);
        let most = ceiling.bytes_in(time);
        let gained =
            self.values.zip(earlier.values, |now, then| Bytes(now.wrapping_sub(then).into()));
        let is_possible = gained.larger().as_f64() <= most.as_f64() * HEADROOM + STEP.as_f64();
        let both_fell = self.values.rx < earlier.values.rx && self.values.tx < earlier.values.tx;
        let usual_gain = recent.map(|rate| (rate * USUAL_SWING).bytes_in(time));
        if !is_possible || (both_fell && self.looks_restarted(gained, usual_gain)) {
            CounterGain::Reset
        } else if most < WRAP {
            CounterGain::Certain(gained)
        } else {
            CounterGain::AtLeast(gained)
        }
    }

    /// Two counters that fall together have either both wrapped or been reset. It was a reset if
    /// they hold no more than the usual traffic since, and a wrap would mean a sudden surge.
    fn looks_restarted(self, gained_if_wrapped: Duplex<Bytes>, usual_gain: Duplex<Bytes>) -> bool {
        let held = self.values.map(|value| Bytes(value.into()));
        let fits = held.zip(usual_gain, |held, usual| held <= usual + NEARLY_NOTHING);
        let surges = gained_if_wrapped.zip(usual_gain, |gained, usual| gained > usual + STEP);
        held.larger() < NEARLY_NOTHING || (fits.rx && fits.tx && (surges.rx || surges.tx))
    }
}

/// What was counted since the last collection.
#[derive(Default)]
pub struct Counted {
    pub totals: Totals,
    /// Some time was left out, because its bytes could not be known.
    pub has_gap: bool,
    /// Most polls come too late to be of use.
    pub is_hopeless: bool,
}

struct PollingState {
    last: Poll,
    recent_rate: Duplex<Rate>,
    uncollected: Counted,
    failure: Option<Missing>,
    /// One bit for each recent poll, the latest lowest, which is set if it was late.
    late_polls: u32,
    quiet_since: Moment,
    /// While the thread rests, this is the memory that was in use when it began to.
    resting_with: Option<Bytes>,
    is_stopped: bool,
}

impl PollingState {
    fn after(first: Poll) -> Self {
        Self {
            last: first,
            recent_rate: Duplex::default(),
            uncollected: Counted::default(),
            failure: None,
            late_polls: 0,
            quiet_since: first.answered,
            resting_with: None,
            is_stopped: false,
        }
    }

    fn apply(&mut self, poll: Poll, ceiling: Rate) {
        // Two threads poll, and the one that read first may get here second.
        if poll.answered < self.last.answered {
            return;
        }
        let earlier = std::mem::replace(&mut self.last, poll);
        let gain = poll.gain_since(earlier, ceiling, self.recent_rate);
        let time = poll.answered.since(earlier.answered);
        let is_resting = self.resting_with.is_some();
        let is_late = matches!(gain, CounterGain::AtLeast(_)) && !is_resting;
        self.late_polls = self.late_polls << 1 | u32::from(is_late);
        let bytes = match gain {
            CounterGain::Certain(bytes) => Some(bytes),
            CounterGain::AtLeast(bytes) if self.has_stayed_quiet(bytes, time) => Some(bytes),
            CounterGain::AtLeast(_) | CounterGain::Reset => None,
        };
        match bytes {
            Some(bytes) => {
                self.uncollected.totals = self.uncollected.totals.plus(bytes, time);
                if time >= SHORTEST_RATE_SPAN {
                    self.recent_rate =
                        bytes.map(|bytes| Rate::of(bytes, time).unwrap_or(Rate::ZERO));
                }
            }
            None => self.uncollected.has_gap = true,
        }
        if bytes.is_none_or(|bytes| bytes.larger() > QUIET.bytes_in(time) + Bytes::mib(1)) {
            self.end_rest();
        }
    }

    /// Tells whether a gain over a span that is too long to be sure of can be believed all the same.
    /// A process that makes its context holds up the polls, and leaving that idle time out would raise
    /// the rate of the copies that follow it.
    fn has_stayed_quiet(&self, gain: Duplex<Bytes>, time: Duration) -> bool {
        let expected_gain = self.recent_rate.map(|rate| rate.bytes_in(time));
        let was_quiet =
            self.resting_with.is_some() || expected_gain.larger() <= MOST_GAIN_WHILE_QUIET;
        was_quiet && gain.larger() <= MOST_GAIN_WHILE_QUIET
    }

    fn end_rest(&mut self) {
        self.resting_with = None;
        self.quiet_since = self.last.answered;
    }

    fn next_poll(&self, ceiling: Rate) -> Moment {
        if self.resting_with.is_some() {
            return self.last.asked + RESTING_POLL_EVERY;
        }
        let share = if self.late_polls == 0 { USUAL_SPACING } else { CAREFUL_SPACING };
        let spacing = ceiling.time_for(WRAP).mul_f64(share).min(LONGEST_SPACING);
        // It is the answer that must come in time, so a slow call has to start earlier.
        self.last.asked + spacing - self.last.call_time()
    }
}

struct Counters {
    gpu: GpuHandle,
    ceiling: Rate,
    state: Mutex<PollingState>,
    changed: Signal,
}

impl Counters {
    fn poll(&self) {
        let poll = Poll::take(&self.gpu, Priority::Urgent);
        let mut state = self.state.lock();
        match poll {
            Ok(poll) => state.apply(poll, self.ceiling),
            Err(why) => state.failure = Some(why),
        }
    }

    fn run(&self) {
        let mut vacancy_checks = Every::new(QUIET_BEFORE_REST);
        loop {
            let changes_seen = self.changed.count();
            let state = self.state.lock();
            if state.is_stopped || state.failure.is_some() {
                return;
            }
            let (due, resting_with) = (state.next_poll(self.ceiling), state.resting_with);
            let is_quiet = state.last.answered.since(state.quiet_since) >= QUIET_BEFORE_REST;
            drop(state);

            let now = self.gpu.now();
            if now >= due {
                self.poll();
            } else if let Some(used) = resting_with {
                self.rest(used, changes_seen);
            } else if is_quiet && vacancy_checks.take_if_due(now) {
                self.rest_if_vacant();
            } else {
                self.gpu.clock().wait(&self.changed, changes_seen, due);
            }
        }
    }

    fn rest_if_vacant(&self) {
        let used = self.memory_if_vacant().filter(|_| self.has_none(ProcessKind::Graphics));
        self.state.lock().resting_with = used;
    }

    /// Waits for a while, and ends the rest if a process has come meanwhile.
    fn rest(&self, used_before: Bytes, changes_seen: u64) {
        self.gpu.clock().wait(&self.changed, changes_seen, self.gpu.now() + VACANCY_CHECK_EVERY);
        if self.memory_if_vacant() != Some(used_before) {
            self.poll();
            self.state.lock().end_rest();
        }
    }

    /// The memory in use, if no compute process is on the GPU. A process of another container is
    /// not listed, but its memory shows.
    fn memory_if_vacant(&self) -> Option<Bytes> {
        let used = Bytes(self.gpu.call("memory", |nvml, gpu| nvml.memory(gpu)).ok()?.used);
        (used < SMALLEST_CONTEXT && self.has_none(ProcessKind::Compute)).then_some(used)
    }

    fn has_none(&self, kind: ProcessKind) -> bool {
        self.gpu
            .call(format_args!("{kind} processes"), |nvml, gpu| nvml.processes(gpu, kind))
            .is_ok_and(|list| list.is_empty())
    }
}

/// The polling thread stops when this is dropped.
pub struct CounterPoller(Arc<Counters>);

impl CounterPoller {
    /// `ceiling` is the most that the link can carry, which decides how soon a counter can wrap.
    pub fn start(gpu: &GpuHandle, ceiling: Rate) -> Reading<Self> {
        let first = Poll::take(gpu, Priority::Urgent)?;
        let counters = Arc::new(Counters {
            gpu: gpu.clone(),
            ceiling,
            state: Mutex::new(PollingState::after(first)),
            changed: Signal::default(),
        });
        let polled = Arc::clone(&counters);
        gpu.clock()
            .spawn(&format!("count-{}", gpu.id), Box::new(move || polled.run()))
            .map_err(|_| Missing::Failed)?;
        Ok(Self(counters))
    }

    /// Polls once more, and hands over all that was counted since the last collection.
    pub fn collect(&self) -> Reading<Counted> {
        let Self(counters) = self;
        let was_resting = counters.state.lock().resting_with.is_some();
        counters.poll();
        let mut state = counters.state.lock();
        if was_resting && state.resting_with.is_none() {
            counters.changed.raise();
        }
        state.failure.map_or(Ok(()), Err)?;
        let is_hopeless = (state.late_polls & 0xff).count_ones() >= MOST_LATE_POLLS;
        Ok(Counted { is_hopeless, ..std::mem::take(&mut state.uncollected) })
    }
}

impl Drop for CounterPoller {
    fn drop(&mut self) {
        self.0.state.lock().is_stopped = true;
        self.0.changed.raise();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GEN5: Rate = Rate::gb(63.0);
    const IDLE: Duplex<Rate> = Duplex { rx: Rate::ZERO, tx: Rate::ZERO };

    fn at(millisecond: u64, rx: u32, tx: u32) -> Poll {
        let moment = Moment::START + Duration::from_millis(millisecond);
        Poll { values: Duplex { rx, tx }, asked: moment, answered: moment }
    }

    #[test]
    fn a_wrap_is_counted_through() {
        let gain =
            at(30, 1_000_000_000, 60).gain_since(at(0, u32::MAX - 499_999_999, 10), GEN5, IDLE);
        assert_eq!(gain, CounterGain::Certain(Duplex { rx: Bytes(1_500_000_000), tx: Bytes(50) }));
    }

    #[test]
    fn a_poll_later_than_one_wrap_is_not_certain() {
        let bytes = Duplex { rx: Bytes(10), tx: Bytes(10) };
        assert_eq!(
            at(67, 20, 20).gain_since(at(0, 10, 10), GEN5, IDLE),
            CounterGain::Certain(bytes)
        );
        assert_eq!(
            at(69, 20, 20).gain_since(at(0, 10, 10), GEN5, IDLE),
            CounterGain::AtLeast(bytes)
        );
    }

    /// The milliseconds that are counted from polls at 50 and 170 ms, the second of which is late.
    fn time_counted(rx_at_first: u32, rx_at_second: u32) -> u128 {
        let mut state = PollingState::after(at(0, 0, 0));
        state.apply(at(50, rx_at_first, 1000), GEN5);
        state.apply(at(170, rx_at_second, 2000), GEN5);
        state.uncollected.totals.covered.as_millis()
    }

    #[test]
    fn a_late_poll_counts_only_on_a_link_that_was_and_is_quiet() {
        assert_eq!(time_counted(1000, 20_000_000), 170);
        assert_eq!(time_counted(1000, 1_000_000_000), 50);
        assert_eq!(time_counted(1_800_000_000, 1_820_000_000), 50);
    }

    #[test]
    fn a_reset_is_not_taken_for_traffic() {
        let near_the_top = at(0, 4_000_000_000, 3_900_000_000);
        assert_eq!(at(30, 100, 100).gain_since(near_the_top, GEN5, IDLE), CounterGain::Reset);
        let fallen = at(30, 900_000_000, 50_000_000);
        assert_eq!(fallen.gain_since(at(0, 1_000_000_000, 10), GEN5, IDLE), CounterGain::Reset);
    }

    #[test]
    fn a_reset_under_steady_traffic_is_told_from_two_wraps() {
        let steady = Duplex { rx: Rate::gb(10.0), tx: Rate::gb(1.0) };
        let after = at(50, 300_000_000, 30_000_000);
        let reset = after.gain_since(at(0, 2_000_000_000, 3_000_000_000), GEN5, steady);
        assert_eq!(reset, CounterGain::Reset);
        let before_wraps = at(0, u32::MAX - 199_999_999, u32::MAX - 19_999_999);
        let bytes = Duplex { rx: Bytes(500_000_000), tx: Bytes(50_000_000) };
        assert_eq!(after.gain_since(before_wraps, GEN5, steady), CounterGain::Certain(bytes));
    }
}
