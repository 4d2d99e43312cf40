//! The part of the trace that is on screen, and the scales, which are kept from piece to piece.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::held_peak::HeldPeak;
use super::trigger::step_start;
use crate::model::job::{QUIET, Trace};
use crate::sample::{Duplex, GpuId};
use crate::units::{Moment, Rate};

/// The zoom keys move through these spans.
const ZOOM_MILLISECONDS: [u64; 13] =
    [10, 20, 50, 100, 200, 500, 1000, 2000, 4000, 10_000, 20_000, 40_000, 60_000];
/// Zooming out always goes this far, which is all of a live trace.
const WHOLE_LIVE_TRACE: Duration = Duration::from_secs(4);
/// A span that is fitted to the step is one of these times a power of ten.
const FITTED_MILLISECONDS: [u64; 10] = [10, 12, 15, 20, 25, 30, 40, 50, 60, 80];
const LONGEST_FITTED_SPAN: Duration = Duration::from_secs(3);
/// A span is fitted to hold `STEPS_FITTED`, and kept while it holds any of `STEPS_TOLERATED`.
const STEPS_FITTED: f64 = 3.1;
const STEPS_TOLERATED: RangeInclusive<f64> = 2.7..=5.0;
const FREE_RUNNING_SPAN: Duration = Duration::from_secs(2);
/// A span has to be unfit for this long before another replaces it.
const SPAN_HOLD: Duration = Duration::from_millis(1500);
/// One key press moves a frozen trace by this share of the span.
const PAN_SHARE: f64 = 0.25;
/// With both directions quiet the axis still reaches this far, so that a trickle looks like one.
const LEAST_REACH: Rate = Rate::gb(0.5);

/// The time that is on screen.
#[derive(Clone, Copy, Debug)]
pub struct Sweep {
    pub start: Moment,
    pub span: Duration,
    /// The axis counts from here: the start of a step, or else the end of the trace.
    pub zero: Moment,
    pub is_held_on_step: bool,
}

impl Sweep {
    fn over(trace: &Trace, span: Duration) -> Self {
        let Some(steps) = trace.steps() else {
            let zero = trace.end();
            return Self { start: zero - span, span, zero, is_held_on_step: false };
        };
        let zero = step_start(trace, steps, span);
        Self { start: zero, span, zero, is_held_on_step: true }
    }

    fn kept_within(self, trace: &Trace) -> Self {
        Self { start: self.start.min(trace.end() - self.span).max(trace.start()), ..self }
    }
}

/// The state of a GPU's trace that the view was last brought up to.
#[derive(Clone, Copy, PartialEq, Eq)]
struct SeenTrace {
    gpu: GpuId,
    end: Moment,
}

#[derive(Default)]
pub struct ScopeView {
    seen: Option<SeenTrace>,
    sweep: Option<Sweep>,
    /// There is none until the user zooms.
    chosen_span: Option<Duration>,
    /// There is none while the trace runs free.
    fitted_span: Option<Duration>,
    unfit_since: Option<Moment>,
    peaks: Duplex<HeldPeak>,
}

impl ScopeView {
    pub fn sweep(&self) -> Option<Sweep> {
        self.sweep
    }

    pub fn is_zoomed(&self) -> bool {
        self.chosen_span.is_some()
    }

    /// How far the axis reaches in each direction. That of a quiet direction is zero.
    pub fn reach(&self) -> Duplex<Rate> {
        let reach = self.peaks.map(HeldPeak::reach);
        if reach.tx > reach.rx { reach } else { Duplex { rx: reach.rx.max(LEAST_REACH), ..reach } }
    }

    /// Follows the trace, if it has moved since the last call.
    pub fn observe(&mut self, gpu: GpuId, trace: &Trace) {
        let latest = SeenTrace { gpu, end: trace.end() };
        if self.seen == Some(latest) {
            return;
        }
        if !self.seen.is_some_and(|seen| seen.is_followed_by(latest)) {
            *self = Self { chosen_span: self.chosen_span, ..Self::default() };
        }
        self.seen = Some(latest);
        self.hold_peaks(trace);
        self.fit_span(trace);
        self.sweep = Some(Sweep::over(trace, self.span()));
    }

    /// A negative step zooms in. A frozen trace keeps its left edge.
    pub fn zoom(&mut self, by: isize, trace: &Trace, is_frozen: bool) {
        let present = self.span();
        let longest = WHOLE_LIVE_TRACE.max(trace.end().since(trace.start()) * 2);
        let mut spans = ZOOM_MILLISECONDS.map(Duration::from_millis).into_iter();
        let next = if by < 0 {
            spans.rfind(|span| *span < present)
        } else {
            spans.find(|span| *span > present && *span <= longest)
        };
        let Some(span) = next else { return };
        self.chosen_span = Some(span);
        self.sweep = Some(match self.sweep {
            Some(sweep) if is_frozen => Sweep { span, ..sweep }.kept_within(trace),
            _ => Sweep::over(trace, span),
        });
    }

    /// Forgets the user's zoom and pan.
    pub fn fit_to_step(&mut self, trace: &Trace) {
        self.chosen_span = None;
        self.sweep = Some(Sweep::over(trace, self.span()));
    }

    /// A negative step goes back in time.
    pub fn pan(&mut self, by: isize, trace: &Trace) {
        self.sweep = self.sweep.map(|sweep| {
            let step = sweep.span.mul_f64(PAN_SHARE);
            let start = if by < 0 { sweep.start - step } else { sweep.start + step };
            Sweep { start, ..sweep }.kept_within(trace)
        });
    }

    fn span(&self) -> Duration {
        self.chosen_span.or(self.fitted_span).unwrap_or(FREE_RUNNING_SPAN)
    }

    /// The peaks are those of the whole trace, so that panning and zooming leave the axis alone.
    fn hold_peaks(&mut self, trace: &Trace) {
        let rates = trace.points().iter().map(|point| point.copies);
        let peaks = rates.fold(Duplex::default(), |peaks, rates| peaks.zip(rates, Rate::max));
        let peaks = peaks.map(|peak| if peak > QUIET { peak } else { Rate::ZERO });
        self.peaks.rx.observe(peaks.rx, trace.end());
        self.peaks.tx.observe(peaks.tx, trace.end());
    }

    fn fit_span(&mut self, trace: &Trace) {
        let (period, now) = (trace.steps().map(|steps| steps.period), trace.end());
        let still_fits = self
            .fitted_span
            .zip(period)
            .is_some_and(|(span, period)| STEPS_TOLERATED.contains(&span.div_duration_f64(period)));
        self.unfit_since = (!still_fits).then(|| self.unfit_since.unwrap_or(now));
        let is_overdue = self.unfit_since.is_some_and(|since| now.since(since) >= SPAN_HOLD);
        if self.fitted_span.is_none() || is_overdue {
            self.fitted_span = period.map(span_for_period);
            self.unfit_since = None;
        }
    }
}

impl SeenTrace {
    /// Scales are not kept across another GPU, a long absence or a jump in a recording.
    fn is_followed_by(self, later: Self) -> bool {
        self.gpu == later.gpu && (self.end..=self.end + WHOLE_LIVE_TRACE).contains(&later.end)
    }
}

fn span_for_period(period: Duration) -> Duration {
    let decades = [1, 10, 100].into_iter();
    let mut spans = decades.flat_map(|decade| {
        FITTED_MILLISECONDS.map(|milliseconds| Duration::from_millis(milliseconds * decade))
    });
    let fitting = spans.find(|span| *span >= period.mul_f64(STEPS_FITTED));
    fitting.map_or(LONGEST_FITTED_SPAN, |span| span.min(LONGEST_FITTED_SPAN))
}
