//! The job on one GPU, with the verdict that every pane of the Job tab gives it.

use std::time::Duration;

use crate::model::Gpu;
use crate::model::job::{Activity, Bound, JobAnalysis, Trace};
use crate::sample::{Missing, Reading};
use crate::ui::state::scope::ShownTrace;
use crate::ui::theme::Role;
use crate::ui::view::View;
use crate::ui::words::{self, Phrase, phrase};

/// Without a trace, the verdict rests on the frames of as long as a live trace is.
const FRAMES_JUDGED: Duration = Duration::from_secs(4);

pub struct ShownJob<'a> {
    pub gpu: &'a Gpu,
    pub shown: ShownTrace<'a>,
    /// This is about the present, whatever the age of the trace.
    pub analysis: Reading<JobAnalysis>,
}

impl<'a> ShownJob<'a> {
    pub fn of(gpu: &'a Gpu, view: View<'_>) -> Self {
        let shown = ShownTrace::of(gpu, view);
        let analysis = match (gpu.frame.status.missing(), shown) {
            (Some(why), _) => Err(why),
            (None, ShownTrace::Present(_)) => gpu.job.traced().ok_or(Missing::Gap),
            (None, _) => (gpu.job.recent_activity(FRAMES_JUDGED))
                .map(|activity| gpu.job.judge(activity))
                .ok_or(Missing::Gap),
        };
        Self { gpu, shown, analysis }
    }

    /// The trace that the analysis is of, unless it rests on the frames.
    pub fn analysed_trace(&self) -> Option<&'a Trace> {
        match (self.shown, self.analysis) {
            (ShownTrace::Present(trace), Ok(_)) => Some(trace),
            _ => None,
        }
    }

    pub fn activity(&self) -> Reading<Activity> {
        self.analysis.map(|analysis| *analysis.activity())
    }

    pub fn verdict(&self) -> Phrase {
        self.analysis.map_or_else(words::missing, |analysis| words::bound(analysis.bound()))
    }

    /// In a list of GPUs, `unclear` would suggest that one had been traced to no avail.
    pub fn verdict_or_lack_of_trace(&self) -> Phrase {
        let is_unclear = self.analysis.is_ok_and(|analysis| analysis.bound() == Bound::Unclear);
        if is_unclear && self.analysed_trace().is_none() {
            return phrase("not traced", Role::Muted);
        }
        self.verdict()
    }

    /// Names the process that holds the most memory, and counts any others.
    pub fn process(&self) -> Phrase {
        let Some(largest) = self.gpu.frame.main_process() else {
            return match self.activity().and_then(|activity| activity.has_job) {
                Ok(true) => phrase("a job that cannot be seen from here", Role::Muted),
                Ok(false) => phrase("no job", Role::Muted),
                Err(why) => words::missing(why),
            };
        };
        let name = match largest.command() {
            Some(_) => words::command(largest),
            None => phrase(format!("PID {}", largest.pid), Role::Text),
        };
        match self.gpu.frame.computing_processes().count() {
            1 => name,
            count => phrase(format!("shared by {count}: {}", name.text), name.ink),
        }
    }
}
