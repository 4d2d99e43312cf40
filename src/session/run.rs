//! The run loop, and the waits that every printing command is made of.

use std::time::Duration;

use super::state::{Advance, Session};
use crate::sample::{Failure, FailureKind, FlowState, FlowStatus, Progress};
use crate::source::{MachineControl, Move, Seekable};
use crate::spec::LoadSpec;
use crate::units::{Moment, rough_duration};

/// A load that takes longer to start does not hold up the monitoring.
const START_PATIENCE: Duration = Duration::from_secs(8);
const INTERRUPT_CHECK_EVERY: Duration = Duration::from_millis(100);
/// GPM lags by one refresh, which would put idle time into the first interval of a load.
pub(super) const GPM_LAG: Duration = Duration::from_millis(110);

impl Session {
    /// Applies deliveries until `is_done` holds, and returns false if the source finished first.
    /// `is_done` is asked after each delivery, and with `None` at each wake that brought none.
    /// `alarm` is such a wake, and `is_done` must hold from then on.
    pub(super) fn run_loop(
        &mut self,
        alarm: Moment,
        mut is_done: impl FnMut(&Self, Option<Advance>) -> bool,
    ) -> bool {
        loop {
            let wakes_seen = self.wake.count();
            let advance = self.advance();
            if advance == Some(Advance::Finished) {
                return false;
            }
            if is_done(self, advance) {
                return true;
            }
            if advance.is_none() {
                self.clock().wait(&self.wake, wakes_seen, alarm);
            }
        }
    }

    /// Applies records until `is_done` holds with none left waiting, or the source has finished.
    pub fn wait_until(&mut self, mut is_done: impl FnMut(&Self) -> bool) {
        self.run_loop(Moment::NEVER, |session, advance| advance.is_none() && is_done(session));
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupt.is_raised()
    }

    /// Applies records up to and including one frame. It returns false at an interrupt, and once the
    /// source has ended or failed.
    pub fn next_frame(&mut self) -> bool {
        self.source.deliver_all();
        !self.is_interrupted()
            && self.run_loop(Moment::NEVER, |session, advance| {
                advance == Some(Advance::Frame) || session.is_interrupted()
            })
            && !self.is_interrupted()
    }

    /// Takes a frame now, with a full interval to follow it. A recording has no "now".
    pub fn resample(&mut self) {
        let Some(control) = self.control() else { return };
        let asked = self.clock().now();
        control.sample_now();
        while self.next_frame() && self.model.now() < asked {}
    }

    /// Moves in a recording, and waits until the model is there.
    pub fn seek(&mut self, step: Move) {
        let Some(seekable) = self.seekable() else { return };
        seekable.request(step);
        self.wait_until(|session| {
            session.is_interrupted() || session.seekable().is_none_or(Seekable::is_settled)
        });
    }

    /// Waits for the job that was started, and cancels it at an interrupt. `on_progress` sees each
    /// change, and returns whether the job should go on.
    pub fn follow_job(
        &mut self,
        mut on_progress: impl FnMut(&Self, Option<Progress>) -> bool,
    ) -> Result<(), Failure> {
        self.wait_until(|session| {
            let progress = session.progress();
            let has_ended = progress.is_none();
            if !on_progress(session, progress) || session.is_interrupted() {
                session.cancel_job();
            }
            has_ended
        });
        self.take_job_failure().map_or(Ok(()), Err)
    }

    /// Does [`Self::begin_provisionally`], and then keeps the recording.
    pub fn begin(&mut self, loads: &[LoadSpec], allow_busy: bool) -> Result<(), Failure> {
        self.begin_provisionally(loads, allow_busy)?;
        self.keep_recording();
        Ok(())
    }

    /// Starts the loads, waits until they run, and takes the frame that the first interval starts
    /// from. It fails if a load was refused. One that failed later is left to [`Self::load_failure`].
    pub fn begin_provisionally(
        &mut self,
        loads: &[LoadSpec],
        allow_busy: bool,
    ) -> Result<(), Failure> {
        self.next_frame();
        for spec in loads {
            self.start_load(spec.clone(), allow_busy)?;
        }
        self.wait_for_loads_to_start();
        let refusal =
            self.flows().into_iter().find_map(|flow| flow.failure.filter(Failure::is_refusal));
        refusal.map_or(Ok(()), Err)?;
        if !loads.is_empty() {
            self.clock().sleep(GPM_LAG);
            self.resample();
        }
        Ok(())
    }

    fn flows(&self) -> Vec<FlowStatus> {
        self.control().map(MachineControl::flows).unwrap_or_default()
    }

    fn wait_for_loads_to_start(&self) {
        let Some(control) = self.control() else { return };
        while !self.is_interrupted() && self.flows().iter().any(|flow| self.may_yet_start(flow)) {
            control.wait_for_starts(INTERRUPT_CHECK_EVERY);
        }
    }

    fn may_yet_start(&self, flow: &FlowStatus) -> bool {
        flow.state == FlowState::Starting && self.clock().now().since(flow.started) < START_PATIENCE
    }

    /// The first failure of any of the user's loads. One that has still not started, long after it
    /// should have, has failed too: a run may end before the watchdog would give it up.
    pub fn load_failure(&self) -> Option<Failure> {
        let failure = self.control()?.first_load_failure();
        failure.or_else(|| self.flows().iter().find_map(|flow| self.failure_to_start(flow)))
    }

    fn failure_to_start(&self, flow: &FlowStatus) -> Option<Failure> {
        if flow.test || flow.state != FlowState::Starting || self.may_yet_start(flow) {
            return None;
        }
        let waited = rough_duration(self.clock().now().since(flow.started));
        Some(Failure::new(
            FailureKind::Hung,
            format!("{} had still not started after {waited}", flow.label()),
        ))
    }
}
