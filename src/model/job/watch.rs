//! What is remembered of a GPU's recent work: its activity in each frame, and its latest trace.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::activity::Activity;
use super::analysis::JobAnalysis;
use super::evidence::Evidence;
use super::trace::Trace;
use super::verdict::Bound;
use crate::sample::{ScopeRequest, TracePiece};
use crate::units::{Moment, Rate};

/// This holds the longest trace at the shortest interval.
const MOST_FRAMES: usize = 640;

/// What the link to the host can do.
#[derive(Clone, Copy, Debug, Default)]
pub struct LinkCapacity {
    pub ceiling: Option<Rate>,
    /// Large copies from pinned memory reach about this wire rate.
    pub attainable: Option<Rate>,
    /// The ceiling that it should have, if it runs below that.
    pub undegraded_ceiling: Option<Rate>,
}

#[derive(Clone, Copy, Debug)]
struct FrameActivity {
    end: Moment,
    activity: Activity,
}

#[derive(Clone, Debug, Default)]
pub struct JobWatch {
    /// The oldest comes first.
    frames: VecDeque<FrameActivity>,
    capacity: LinkCapacity,
    trace: Option<Trace>,
    /// This is kept apart, since a trace outlives the frames of its time.
    during_trace: Option<Activity>,
    /// A trace says nothing of the copies of a job that came after it.
    is_trace_of_earlier_job: bool,
    spinning_since: Option<Moment>,
}

impl JobWatch {
    pub(in crate::model) fn observe(
        &mut self,
        end: Moment,
        activity: Activity,
        link: LinkCapacity,
    ) {
        self.is_trace_of_earlier_job |= activity.has_job == Ok(true) && self.is_vacant();
        let last_end = self.frames.back().map(|frame| frame.end);
        while let Some(oldest) = self.frames.front()
            && (end.since(oldest.end) > ScopeRequest::LONGEST_SPAN
                || self.frames.len() >= MOST_FRAMES)
        {
            self.frames.pop_front();
        }
        self.frames.push_back(FrameActivity { end, activity });
        self.capacity = link;
        self.spinning_since = activity.is_spinning().then(|| self.spinning_since.unwrap_or(end));
        if self.trace.as_ref().is_some_and(|trace| last_end.is_none_or(|last| last < trace.end())) {
            self.match_frames_to_trace();
        }
    }

    pub(in crate::model) fn add_piece(&mut self, piece: &Arc<TracePiece>) {
        match &mut self.trace {
            Some(trace) if piece.began == trace.began() && piece.at >= trace.end() => {
                trace.extend(Arc::clone(piece));
            }
            // The last piece of a scope that was replaced can come after the first of the next.
            Some(trace) if piece.began <= trace.began() => return,
            _ => self.trace = Some(Trace::new(Arc::clone(piece), self.capacity.ceiling)),
        }
        self.is_trace_of_earlier_job = false;
        self.match_frames_to_trace();
    }

    /// Until a frame covers some of the trace, the frame before it stands in.
    fn match_frames_to_trace(&mut self) {
        let Some(trace) = &self.trace else { return };
        self.during_trace = self.activity_between(trace.start(), trace.end()).or(self.latest());
    }

    /// The activity in the latest frame.
    pub fn latest(&self) -> Option<Activity> {
        self.frames.back().map(|frame| frame.activity)
    }

    fn is_vacant(&self) -> bool {
        self.latest().is_some_and(|activity| activity.has_job == Ok(false))
    }

    pub fn has_job(&self) -> bool {
        self.latest().is_some_and(|activity| activity.has_job == Ok(true))
    }

    /// Since when the GPU has been fully utilised at low power, with flat links.
    pub fn spinning_since(&self) -> Option<Moment> {
        self.spinning_since
    }

    /// The mean activity in the `span` that ends with the latest frame, or in as much as is known.
    pub fn recent_activity(&self, span: Duration) -> Option<Activity> {
        let end = self.frames.back()?.end;
        self.activity_between(end - span, end)
    }

    /// Whether every frame of the `span` that ends with the latest one has seen a job.
    pub fn has_had_job_for(&self, span: Duration) -> bool {
        let latest_first = self.frames.iter().rev().map(|frame| frame.activity);
        let with_job = latest_first.take_while(|activity| activity.has_job == Ok(true));
        with_job.map(|activity| activity.time).sum::<Duration>() >= span
    }

    fn activity_between(&self, start: Moment, end: Moment) -> Option<Activity> {
        let later = self.frames.iter().rev().take_while(|frame| frame.end > start);
        let overlaps = later.map(|frame| Activity {
            time: frame.end.min(end).since(start.max(frame.end - frame.activity.time)),
            ..frame.activity
        });
        overlaps.filter(|part| !part.time.is_zero()).reduce(Activity::merged)
    }

    /// Whether a job is not computing, and has lately moved enough bytes for its copies to be why.
    pub fn needs_a_trace(&self) -> bool {
        let latest = self.frames.iter().rev().take(2).map(|frame| frame.activity);
        let is_copying = latest.filter(Activity::is_copying).count() == 2;
        is_copying && self.latest().is_some_and(|now| self.judge(now).bound() != Bound::Compute)
    }

    /// The latest trace, however old it is.
    pub fn trace(&self) -> Option<&Trace> {
        self.trace.as_ref()
    }

    /// The verdict on the time of the latest trace.
    pub fn traced(&self) -> Option<JobAnalysis> {
        let (trace, activity) = (self.trace.as_ref()?, self.during_trace?);
        Some(match trace.link_use() {
            Some(link) => JobAnalysis::of(Evidence { link: Some(link), ..self.evidence(activity) }),
            None => self.judge(activity),
        })
    }

    /// The verdict on the latest trace or, for a GPU that has none, on the latest frame.
    pub fn best_analysis(&self) -> Option<JobAnalysis> {
        self.traced().or_else(|| self.latest().map(|activity| self.judge(activity)))
    }

    /// The verdict on any activity. Its copies are taken to go as fast as in the latest trace.
    pub fn judge(&self, activity: Activity) -> JobAnalysis {
        JobAnalysis::of(self.evidence(activity))
    }

    fn evidence(&self, activity: Activity) -> Evidence {
        let of_this_job = self.trace.as_ref().filter(|_| !self.is_trace_of_earlier_job);
        let traced_use = of_this_job.and_then(Trace::link_use).unwrap_or_default();
        let LinkCapacity { ceiling, attainable, undegraded_ceiling } = self.capacity;
        Evidence {
            activity,
            link: activity.host.ok().and_then(|rates| traced_use.at_mean_rates(rates)),
            resolution: self.trace.as_ref().and_then(Trace::resolution),
            attainable,
            link_shortfall: undegraded_ceiling.zip(ceiling).map_or(1.0, |(best, now)| best / now),
        }
    }
}
