//! How much of a span a GPU spent under each verdict.
//!
//! Frames are judged a window at a time, since one frame may hold only a part of a step. The quiet
//! time in which a job starts up and winds down is kept apart, so that it does not pass for a slow
//! loader in a short run.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::job::{Activity, Bound, JobAnalysis, JobWatch};
use crate::sample::Keyword;
use crate::units::Rate;

/// This is two seconds, less enough for frames that come a little early.
const WINDOW: Duration = Duration::from_millis(1900);
/// A frame is quiet below both of these.
const QUIET_KERNEL_SHARE: f64 = 0.05;
const QUIET_RATE: Rate = Rate::gb(0.3);
/// A job has started up once it has worked for this long. Loading a model takes a frame or two.
const WORK_THAT_ENDS_START_UP: Duration = Duration::from_millis(1200);
/// A job that is quiet for longer than this is waiting, wherever in its run that is.
const LONGEST_START_OR_END: Duration = Duration::from_secs(20);
/// If a job's start and end took this many times as long as the rest, they are what it does.
const MOSTLY_QUIET: u32 = 6;

/// What a GPU's time went to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TimeSpent {
    by_verdict: BTreeMap<Bound, Duration>,
    /// A job had just come or was about to go, and did next to nothing.
    pub start_and_end: Duration,
}

impl TimeSpent {
    pub fn under(&self, bound: Bound) -> Duration {
        self.by_verdict.get(&bound).copied().unwrap_or_default()
    }

    pub fn share_of(&self, time: Duration) -> f64 {
        let total = self.by_verdict.values().sum::<Duration>() + self.start_and_end;
        if total.is_zero() { 0.0 } else { time.div_duration_f64(total) }
    }

    fn with_a_job(&self) -> Duration {
        let bounds = Bound::ALL.iter().filter(|bound| **bound != Bound::Idle);
        bounds.map(|bound| self.under(*bound)).sum()
    }

    fn add(&mut self, bound: Bound, time: Duration) {
        *self.by_verdict.entry(bound).or_default() += time;
    }
}

/// The verdict that took the largest part of a GPU's time with a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MainVerdict {
    /// This is of the mean activity under that verdict.
    pub analysis: JobAnalysis,
    /// This leaves out the job's start and end.
    pub share_of_job: f64,
}

/// All the windows that got one verdict.
#[derive(Clone, Copy, Debug)]
struct Judged {
    activity: Activity,
    analysis: JobAnalysis,
}

#[derive(Clone, Debug, Default)]
pub(super) struct BoundTally {
    spent: TimeSpent,
    judged: BTreeMap<Bound, Judged>,
    window: Option<Activity>,
    /// These are the latest frames, if they were quiet. What follows them shows what they were.
    quiet: Option<Activity>,
    start_and_end: Option<Activity>,
    /// A job that has just come has this much work to do before it has started up.
    start_up_work_left: Duration,
    /// An unclear window waits here for one more, by when a trace may have explained it.
    unexplained: Option<Activity>,
}

impl BoundTally {
    /// A job that comes later is seen to start up, unlike one that was there all along.
    pub fn expect_a_new_job(&mut self) {
        self.start_up_work_left = WORK_THAT_ENDS_START_UP;
    }

    pub fn observe(&mut self, activity: Activity, job: &JobWatch) {
        match activity.has_job {
            Ok(true) if is_quiet(&activity) => self.observe_quiet(activity, job),
            Ok(true) => self.observe_work(activity, job),
            Ok(false) => {
                self.close_window(job);
                merge(&mut self.start_and_end, self.quiet.take());
                self.expect_a_new_job();
                self.spent.add(Bound::Idle, activity.time);
            }
            Err(_) => self.add_verdict(&job.judge(activity), job),
        }
    }

    fn observe_quiet(&mut self, activity: Activity, job: &JobWatch) {
        merge(&mut self.quiet, Some(activity));
        if time_of(self.quiet) > LONGEST_START_OR_END {
            self.close_window(job);
            self.window = self.quiet.take();
            self.close_window(job);
            self.start_up_work_left = Duration::ZERO;
        }
    }

    fn observe_work(&mut self, activity: Activity, job: &JobWatch) {
        if self.start_up_work_left.is_zero() {
            merge(&mut self.window, self.quiet.take());
        } else {
            merge(&mut self.start_and_end, self.quiet.take());
        }
        self.start_up_work_left = self.start_up_work_left.saturating_sub(activity.time);
        merge(&mut self.window, Some(activity));
        if time_of(self.window) >= WINDOW {
            self.close_window(job);
        }
    }

    fn close_window(&mut self, job: &JobWatch) {
        if let Some(earlier) = self.unexplained.take() {
            self.add_verdict(&job.judge(earlier), job);
        }
        match self.window.take().map(|window| job.judge(window)) {
            Some(analysis) if analysis.bound() == Bound::Unclear => {
                self.unexplained = Some(*analysis.activity());
            }
            Some(analysis) => self.add_verdict(&analysis, job),
            None => {}
        }
    }

    fn add_verdict(&mut self, analysis: &JobAnalysis, job: &JobWatch) {
        let (bound, activity) = (analysis.bound(), *analysis.activity());
        self.spent.add(bound, activity.time);
        let Some(judged) = self.judged.get_mut(&bound) else {
            self.judged.insert(bound, Judged { activity, analysis: *analysis });
            return;
        };
        judged.activity = judged.activity.merged(activity);
        // The latest trace may be of another phase of the job, and then does not fit the mean.
        let of_mean = job.judge(judged.activity);
        if of_mean.bound() == bound {
            judged.analysis = of_mean;
        }
    }

    /// Judges what is still open.
    pub fn close(&mut self, job: &JobWatch) {
        merge(&mut self.window, self.quiet.take());
        self.close_window(job);
        if time_of(self.start_and_end) > self.spent.with_a_job() * MOSTLY_QUIET {
            self.window = self.start_and_end.take();
        }
        while self.window.or(self.unexplained).is_some() {
            self.close_window(job);
        }
    }

    pub fn time_spent(&self) -> TimeSpent {
        TimeSpent { start_and_end: time_of(self.start_and_end), ..self.spent.clone() }
    }

    pub fn main_verdict(&self) -> Option<MainVerdict> {
        let longest = self.judged.values().max_by_key(|judged| judged.activity.time)?;
        let with_a_job = Some(self.spent.with_a_job()).filter(|time| !time.is_zero())?;
        let share_of_job = longest.activity.time.div_duration_f64(with_a_job);
        Some(MainVerdict { analysis: longest.analysis, share_of_job })
    }
}

fn is_quiet(activity: &Activity) -> bool {
    activity.most_kernel_share().is_ok() && !shows_work(activity)
}

/// Whether anything ran or was copied, which a job too brief to be listed leaves as its only sign.
pub(super) fn shows_work(activity: &Activity) -> bool {
    activity.most_kernel_share().is_ok_and(|share| share >= QUIET_KERNEL_SHARE)
        || activity.host.is_ok_and(|rates| rates.larger() >= QUIET_RATE)
}

fn time_of(activity: Option<Activity>) -> Duration {
    activity.map_or(Duration::ZERO, |activity| activity.time)
}

fn merge(sum: &mut Option<Activity>, more: Option<Activity>) {
    *sum = sum.take().into_iter().chain(more).reduce(Activity::merged);
}
