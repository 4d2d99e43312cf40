//! What a flow's thread is given, and how it reports to the other threads and to the watchdog.

use std::sync::Arc;
use std::time::Duration;

use super::early_end::{EarlyEnd, FlowResult};
use crate::driver::Drivers;
use crate::load::control::{LoadControl, SetupGuard};
use crate::load::countdown::Countdown;
use crate::load::memory::MemoryUse;
use crate::load::pinned_cache::PinnedCache;
use crate::load::plan::FlowPlan;
use crate::load::registry::LoadRegistry;
use crate::load::report::{Competitors, FlowSample, SharedReport};
use crate::sample::{Failure, FailureKind, FlowState, Place};
use crate::spec::Lifetime;
use crate::units::{Bytes, Moment, Rate};

/// Another load may be pinning gigabytes, and hold up this one's calls meanwhile.
const LOAD_PATIENCE: Duration = Duration::from_secs(30);
const SETUP_PATIENCE: Duration = Duration::from_mins(1);
/// Nothing that is still working is slower than this.
const SLOWEST_RATE: Rate = Rate::gb(0.05);
/// The flows of a load wait for each other's copies, so their patience grows with each group of
/// this many.
const FLOWS_PER_PATIENCE: usize = 8;
/// A silent thread may only be starved of CPU time, so it gets this many times longer than work
/// that is seen to be late.
const SILENCE_FACTOR: u32 = 4;
const MOST_SAMPLES: usize = 4096;

/// What a flow's thread tells the worker thread.
pub enum FlowNews {
    Running,
    /// The thread has freed everything that it made, or left it in the pinned cache.
    Ended(SharedReport),
}

pub struct FlowTask {
    pub drivers: Drivers,
    pub registry: Arc<LoadRegistry>,
    pub control: Arc<LoadControl>,
    pub report: SharedReport,
    pub plan: FlowPlan,
    pub pinned_cache: Arc<PinnedCache>,
    pub tell_worker: Box<dyn Fn(FlowNews) + Send + Sync>,
}

impl FlowTask {
    pub(super) fn now(&self) -> Moment {
        self.drivers.clock.now()
    }

    pub(super) fn is_test(&self) -> bool {
        self.control.request.is_test()
    }

    pub(super) fn competitors(&self) -> Competitors {
        self.report.lock().competitors
    }

    /// Tells the watchdog that the flow is about to make or free its buffers.
    pub(super) fn expect_setup(&self, activity: &'static str) {
        self.start_countdown(activity, SETUP_PATIENCE + SLOWEST_RATE.time_for(self.plan.size));
    }

    /// Tells the watchdog that the flow will report again in the time that `bytes` could take. If it
    /// does not, it is given up as hung.
    pub(super) fn expect_work(&self, activity: &'static str, bytes: Bytes) {
        let patience = self.control.request.test_patience.unwrap_or(LOAD_PATIENCE);
        let groups = self.plan.flows_in_load.div_ceil(FLOWS_PER_PATIENCE);
        let time = (patience + SLOWEST_RATE.time_for(bytes))
            .saturating_mul(u32::try_from(groups).unwrap_or(1));
        self.report.lock().work_due = self.now() + time;
        self.start_countdown(activity, time.saturating_mul(SILENCE_FACTOR));
    }

    fn start_countdown(&self, activity: &'static str, time_left: Duration) {
        let mut report = self.report.lock();
        report.countdown = (!report.is_over()).then_some(Countdown { time_left, activity });
    }

    fn cancel_countdown(&self) {
        self.report.lock().countdown = None;
    }

    /// The caller's work was still not done when it asked the driver, at `polled_at`. If the work
    /// was due by then, this has the watchdog fail the flow at once.
    pub(super) fn check_overdue(&self, polled_at: Moment) -> FlowResult<()> {
        if polled_at > self.report.lock().work_due {
            if let Some(countdown) = &mut self.report.lock().countdown {
                countdown.time_left = Duration::ZERO;
            }
            self.registry.check_for_hangs();
        }
        self.check_abandoned()
    }

    /// Tells whether the watchdog has failed this flow. The GPU may then still be using its memory,
    /// so nothing may be freed.
    pub(super) fn is_abandoned(&self) -> bool {
        self.report.lock().is_over()
    }

    pub(super) fn check_abandoned(&self) -> FlowResult<()> {
        if self.is_abandoned() { Err(EarlyEnd::Stopped) } else { Ok(()) }
    }

    pub(super) fn check_stop(&self) -> FlowResult<()> {
        if self.control.is_stopped() { Err(EarlyEnd::Stopped) } else { Ok(()) }
    }

    /// Waits with nothing under way, until `deadline` or a stop.
    pub(super) fn rest(&self, deadline: Moment) {
        self.cancel_countdown();
        self.control.wait_for_stop(self.drivers.clock.as_ref(), deadline);
    }

    /// Waits until the load's other flows have set up too. Returns the moment at which this flow
    /// must end.
    pub(super) fn start_with_other_flows(&self, setup: SetupGuard<'_>) -> FlowResult<Moment> {
        drop(setup);
        self.cancel_countdown();
        self.control.wait_for_setup(self.drivers.clock.as_ref());
        self.check_stop()?;
        self.mark_running();
        (self.tell_worker)(FlowNews::Running);
        self.registry.announce_change();
        Ok(match self.control.request.spec.lifetime() {
            Lifetime::For(time) => self.now() + time,
            Lifetime::Forever => Moment::NEVER,
        })
    }

    fn mark_running(&self) {
        let status = &mut self.report.lock().status;
        if status.state == FlowState::Starting {
            status.state = FlowState::Running;
            status.started = self.now();
        }
    }

    pub(super) fn record_held(&self, place: Place, size: Bytes) {
        self.report.lock().held_memory.push(MemoryUse { place, size });
    }

    /// Adds finished work to the flow's totals. `covered` is the flow's whole running time so far.
    pub(super) fn record_sample(&self, sample: FlowSample, moved: Bytes, covered: Duration) {
        let mut report = self.report.lock();
        report.status.operations += sample.operations;
        report.status.moved += moved;
        report.status.covered = report.status.covered.max(covered);
        if self.is_test() && report.samples.len() < MOST_SAMPLES {
            report.samples.push(sample);
            self.registry.progress.raise();
        }
    }

    /// Publishes the result of checking the bytes. Wrong bytes fail the flow with `message`.
    pub(super) fn record_verification(
        &self,
        is_intact: bool,
        message: impl FnOnce() -> String,
    ) -> FlowResult<()> {
        self.report.lock().status.verified = Some(is_intact);
        if is_intact { Ok(()) } else { Err(Failure::new(FailureKind::Corrupt, message()).into()) }
    }
}
