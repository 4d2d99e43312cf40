//! Runs a session through a span, and gathers its totals and findings.

use std::time::Duration;

use super::run::GPM_LAG;
use super::scope::ShortScopes;
use super::state::{Advance, Session};
use crate::doctor::{Finding, FindingId};
use crate::model::summary::{SpanSummary, SpanTally, Subject};
use crate::sample::ScopeRequest;
use crate::units::Moment;

/// GPM has nothing new for a frame that follows another sooner than this.
const GPM_SPACING: Duration = Duration::from_millis(140);
/// A live span ends this much early, ahead of a regular frame that is due at its very end.
const EARLY: Duration = Duration::from_millis(5);

pub struct Summariser {
    tally: SpanTally,
    scopes: ShortScopes,
    /// These stood when a job was last seen. Findings about a job go when the job does.
    findings_during_job: Vec<Finding>,
}

impl Summariser {
    /// The span starts with the session's latest frame, which on a live machine should come from
    /// [`Session::take_full_frame`].
    pub fn begin(session: &Session, subject: Subject, is_before_command: bool) -> Self {
        Self {
            tally: SpanTally::new(&session.model, subject, is_before_command),
            scopes: ShortScopes::default(),
            findings_during_job: Vec::new(),
        }
    }

    /// Follows a live machine until `end` or an interrupt, and then takes the span's last frame.
    pub fn follow_live(&mut self, session: &mut Session, end: Moment) {
        while session.next_frame_before(end - EARLY) {
            self.observe(session);
            self.scopes.take_if_due(session);
        }
        session.set_scope(ScopeRequest::default());
        // What a command did just before it ended shows in GPM only after a lag.
        if session.is_interrupted() {
            session.clock().sleep(GPM_LAG);
        }
        session.take_full_frame(|session| self.observe(session));
        if session.model.interval.is_some_and(|interval| interval < GPM_SPACING) {
            session.clock().sleep(GPM_SPACING);
            session.take_full_frame(|session| self.observe(session));
        }
    }

    /// Plays a recording up to the frame that is nearest to `end`.
    pub fn follow_recording(&mut self, session: &mut Session, end: Moment) {
        while session.is_before_frame_nearest(end) && session.next_frame() {
            self.observe(session);
        }
    }

    fn observe(&mut self, session: &Session) {
        self.tally.observe(&session.model);
        if session.model.gpus.iter().any(|gpu| gpu.job.has_job()) {
            self.findings_during_job = session.findings.standing().cloned().collect();
        }
    }

    pub fn totals(&self, session: &Session) -> SpanSummary {
        self.tally.summary(&session.model)
    }

    /// The findings that stood at some time in the span, gravest first.
    pub fn findings(&self, session: &Session) -> Vec<Finding> {
        let mut report = session.findings.report(&session.model);
        report.findings.retain(|one| one.ongoing || one.seen.last >= self.tally.start());
        report.add_ended(&self.findings_during_job);
        // The verdict on one trace would only stand beside the verdict on the whole span.
        report.findings.retain(|one| one.id != FindingId::JobBound);
        report.findings
    }
}

impl Session {
    /// Takes a frame now, with the energy and all else that is seldom read, even after an interrupt.
    /// `on_frame` sees it, and any frame that comes before it. A recording has no "now".
    pub fn take_full_frame(&mut self, mut on_frame: impl FnMut(&Self)) {
        let Some(control) = self.control() else { return };
        let asked = self.clock().now();
        control.sample_fully_now();
        self.run_loop(Moment::NEVER, |session, advance| {
            let is_frame = advance == Some(Advance::Frame);
            if is_frame {
                on_frame(session);
            }
            is_frame && session.model.now() >= asked
        });
    }

    /// Whether a later frame will be nearer to `moment` than the latest one is.
    pub fn is_before_frame_nearest(&self, moment: Moment) -> bool {
        self.model.now() + self.model.machine.interval / 2 < moment
    }

    /// Returns whether a frame came before `deadline`, an interrupt or the source's end.
    fn next_frame_before(&mut self, deadline: Moment) -> bool {
        let mut has_frame = false;
        self.run_loop(deadline, |session, advance| {
            has_frame = advance == Some(Advance::Frame);
            let is_over = session.is_interrupted() || session.clock().now() >= deadline;
            has_frame || (advance.is_none() && is_over)
        });
        has_frame
    }
}
