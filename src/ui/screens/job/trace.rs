//! The scope's panel: the trace on labelled axes, or the reason that there is none.

use ratatui::layout::Rect;

use super::shown_job::ShownJob;
use crate::model::LinkDirection;
use crate::model::job::{Trace, TracePoint};
use crate::sample::{Duplex, Missing, TrafficSource};
use crate::ui::keymap::{self, Action};
use crate::ui::layout::centered;
use crate::ui::screens::scene::Scene;
use crate::ui::state::scope::{ShownTrace, Sweep};
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, ChartSeries, Document, KeyHint, LabelledChart, Sides, TimeScale};
use crate::ui::words::{self, Phrase, phrase};
use crate::units::{Moment, Rate, narrow, rough_duration, short_time, whole};

const WIDEST_MESSAGE: u16 = 64;

/// Draws the border with its captions and keys, and returns the area inside it.
pub fn draw_frame(
    canvas: &mut Canvas<'_>,
    panel: Rect,
    scene: Scene<'_>,
    job: &ShownJob<'_>,
) -> Rect {
    let inside = canvas.untitled(panel);
    let mut edge = canvas.top_edge(panel);
    edge.text(&format!(" {} ", job.gpu.id()), Role::Pcie.bold());
    if let ShownTrace::Old { age, .. } = job.shown {
        edge.caption(&format!("{} old", rough_duration(age)), Role::Warning.bold());
    }
    let sampling = job.shown.trace().and_then(describe_sampling);
    edge.caption(&sampling.unwrap_or_default(), Role::Muted);
    let Phrase { text: process, ink } = job.process();
    edge.text(&format!("{process} "), ink);

    if job.shown.trace().is_some() {
        canvas.hints(panel, &key_hints(scene));
        canvas.bottom_edge(panel).caption(describe_sweep(scene), Role::Muted);
    }
    inside
}

fn describe_sampling(trace: &Trace) -> Option<String> {
    let is_estimated = trace.source() == Ok(TrafficSource::Window);
    let what = if is_estimated { "PCIe ~ windows" } else { "PCIe" };
    Some(format!("{what}, {} a sample", short_time(trace.resolution()?)))
}

fn describe_sweep(scene: Scene<'_>) -> &'static str {
    match scene.state.scope.sweep() {
        _ if scene.view.status.is_still() => "frozen",
        Some(Sweep { is_held_on_step: true, .. }) => "held on the step",
        _ => "running free",
    }
}

fn key_hints(scene: Scene<'_>) -> Vec<KeyHint> {
    let status = scene.view.status;
    let pause = if status.paused { "run" } else { "freeze" };
    let hints = [
        Some(KeyHint { action: Action::Pause, caption: pause }),
        Some(KeyHint { action: Action::Zoom(-1), caption: "zoom" }),
        status.is_still().then_some(KeyHint { action: Action::Horizontal(-1), caption: "move" }),
        (scene.state.scope.is_zoomed())
            .then_some(KeyHint { action: Action::FitToStep, caption: "fit" }),
    ];
    hints.into_iter().flatten().collect()
}

pub fn draw(canvas: &mut Canvas<'_>, area: Rect, scene: Scene<'_>, job: &ShownJob<'_>) {
    let (Some(trace), Some(sweep)) = (job.shown.trace(), scene.state.scope.sweep()) else {
        return draw_message(canvas, area, &explain_absence(scene, job));
    };
    let peaks = column_peaks(trace.points(), sweep, LabelledChart::value_count(canvas, area));
    let reach = scene.state.scope.reach();
    let is_old = matches!(job.shown, ShownTrace::Old { .. });
    let chart = LabelledChart {
        series: Sides {
            above: series("in", &peaks, reach, LinkDirection::In),
            below: series("out", &peaks, reach, LinkDirection::Out),
        },
        unit: "GB/s",
        time: TimeScale {
            first_second: sweep.start.seconds() - sweep.zero.seconds(),
            span: sweep.span,
        },
        role: if is_old { Role::Muted } else { Role::Pcie },
    };
    chart.draw(canvas, area);
}

fn series(
    name: &'static str,
    peaks: &[Option<Duplex<Rate>>],
    reach: Duplex<Rate>,
    direction: LinkDirection,
) -> ChartSeries {
    let values = peaks.iter().map(|peak| peak.map(|rates| direction.of(rates).in_gb())).collect();
    ChartSeries { name, values, reach: direction.of(reach).in_gb() }
}

/// Each column has the highest rates of the samples that touch it, so that no burst is averaged
/// away. A column that no sample touches has none.
fn column_peaks(points: &[TracePoint], sweep: Sweep, count: usize) -> Vec<Option<Duplex<Rate>>> {
    let mut peaks: Vec<Option<Duplex<Rate>>> = vec![None; count];
    let end = sweep.start + sweep.span;
    for point in points.iter().filter(|point| point.end() > sweep.start && point.start < end) {
        let first = whole(place_among_columns(point.start, sweep, count).floor());
        let beyond = whole(place_among_columns(point.end(), sweep, count).ceil());
        for peak in peaks.iter_mut().take(beyond).skip(first) {
            *peak = Some(peak.unwrap_or_default().zip(point.copies, Rate::max));
        }
    }
    peaks
}

fn place_among_columns(moment: Moment, sweep: Sweep, count: usize) -> f64 {
    moment.since(sweep.start).div_duration_f64(sweep.span) * count as f64
}

fn explain_absence(scene: Scene<'_>, job: &ShownJob<'_>) -> Phrase {
    let status = scene.view.status;
    let text = match job.shown {
        ShownTrace::Unreadable(why) => return explain_unreadable(job, why),
        _ if status.replay.is_some() => {
            "The recording has no trace of this GPU up to here. Traces \
             are recorded while the Job tab or `scope` runs."
                .to_owned()
        }
        _ if status.paused => format!(
            "The view was frozen without a trace of this GPU. Press {} to take one.",
            keymap::label_of(Action::Pause)
        ),
        _ => "Waiting for the first trace.".to_owned(),
    };
    phrase(text, Role::Muted)
}

fn explain_unreadable(job: &ShownJob<'_>, why: Missing) -> Phrase {
    let reason = match why {
        Missing::Lost => "the GPU has gone from the bus",
        Missing::Stale => "the driver is not answering for this GPU",
        _ if job.gpu.info.c2c.is_some() => {
            "this GPU reaches the host over C2C, which has no counters that are fast enough"
        }
        Missing::Denied => "the driver denies this user the link's counters",
        Missing::Unsupported => "this GPU or driver does not count the link's traffic",
        Missing::Gap | Missing::Inactive | Missing::Failed | Missing::Stuck | Missing::Hidden => {
            "reading the link's counters failed"
        }
    };
    phrase(format!("There is no trace: {reason}."), words::missing(why).ink)
}

fn draw_message(canvas: &mut Canvas<'_>, area: Rect, Phrase { text, ink }: &Phrase) {
    let width = area.width.min(WIDEST_MESSAGE).min(narrow(text.len()));
    let mut page = Document::new(width);
    page.paragraph(text, *ink);
    page.draw(canvas, centered(area, width, page.height()));
}
