//! Results as curves of rate against size, with the size on a logarithmic axis.

use std::ops::Range;

use ratatui::layout::Rect;

use crate::sample::{Measurement, grouped};
use crate::ui::layout::{side_by_side, stacked};
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, HistoryChart, TimeTick, write_ticks};
use crate::ui::words;
use crate::units::{Rate, narrow, whole};

/// Charts that would be narrower than this are stacked.
const LEAST_CHART_WIDTH: u16 = 36;
const LEAST_REACH: Rate = Rate::gb(1.0);
/// The axis spans 4 KiB to 1 GiB from the start, so that the curve grows rather than stretches.
const LEAST_LOG_SIZES: Range<f64> = 12.0..30.0;

struct SizeLabel {
    log_size: f64,
    text: &'static str,
}

const SIZE_LABELS: [SizeLabel; 5] = [
    SizeLabel { log_size: 12.0, text: "4K" },
    SizeLabel { log_size: 16.0, text: "64K" },
    SizeLabel { log_size: 20.0, text: "1M" },
    SizeLabel { log_size: 24.0, text: "16M" },
    SizeLabel { log_size: 30.0, text: "1G" },
];

struct CurvePoint {
    /// The logarithm to base 2 of the copy's size in bytes.
    log_size: f64,
    rate: Rate,
}

impl CurvePoint {
    fn of(result: &Measurement) -> Option<Self> {
        Some(Self { log_size: result.flow.size.as_f64().max(1.0).log2(), rate: result.rate? })
    }
}

/// Draws a chart for each direction, with one scale for all that take the same route.
pub fn draw(canvas: &mut Canvas<'_>, area: Rect, results: &[&Measurement]) {
    let directions = grouped(results.iter().map(|result| ((result.from, result.to), *result)));
    let panels: Vec<Rect> = if area.width >= LEAST_CHART_WIDTH * narrow::<u16>(directions.len()) {
        side_by_side(area, directions.len()).collect()
    } else {
        stacked(area, directions.len()).collect()
    };
    for (panel, direction) in panels.into_iter().zip(directions) {
        let route = direction.members[0].proof.route;
        let alike = results.iter().filter(|result| result.proof.route == route);
        let reach = alike.filter_map(|result| result.rate).fold(LEAST_REACH, Rate::max);
        curve(canvas, panel, direction.members, reach);
    }
}

fn curve(canvas: &mut Canvas<'_>, panel: Rect, mut results: Vec<&Measurement>, reach: Rate) {
    results.sort_by_key(|result| result.flow.size);
    let first = results[0];
    let points: Vec<CurvePoint> = results.into_iter().filter_map(CurvePoint::of).collect();
    let best = points.iter().map(|point| point.rate).fold(Rate::ZERO, Rate::max);
    let log_sizes = axis_span(&points);
    let role = words::route_role(first.proof.route);

    let inside = canvas.panel(panel, "", Role::Text);
    let mut edge = canvas.top_edge(panel);
    edge.text(&format!(" {} ", first.flow.label()), role.bold()).text("GB/s by size ", Role::Muted);
    edge.caption(&format!("best {}", best.figure()), Role::Muted);
    let rates = resampled(&points, &log_sizes, HistoryChart::value_count(canvas, inside));
    let chart = HistoryChart { above: &rates, below: None, reach: reach.in_gb(), role };
    let axis = chart.draw(canvas, inside);
    write_ticks(canvas, panel, axis, &size_ticks(axis.width, &log_sizes));
}

fn axis_span(points: &[CurvePoint]) -> Range<f64> {
    let log_sizes = points.iter().map(|point| point.log_size);
    let start = log_sizes.clone().fold(LEAST_LOG_SIZES.start, f64::min);
    start..log_sizes.fold(LEAST_LOG_SIZES.end, f64::max)
}

/// Gives the rate in GB/s in the middle of each of `count` equal steps along the axis.
fn resampled(points: &[CurvePoint], log_sizes: &Range<f64>, count: usize) -> Vec<Option<f64>> {
    let length = log_sizes.end - log_sizes.start;
    (0..count)
        .map(|step| log_sizes.start + length * (step as f64 + 0.5) / count as f64)
        .map(|log_size| interpolated_rate(points, log_size))
        .collect()
}

fn interpolated_rate(points: &[CurvePoint], log_size: f64) -> Option<f64> {
    let mut neighbours = points.iter().zip(points.iter().skip(1));
    let (left, right) =
        neighbours.find(|(left, right)| (left.log_size..right.log_size).contains(&log_size))?;
    let (rise, run) = (right.rate.in_gb() - left.rate.in_gb(), right.log_size - left.log_size);
    Some(left.rate.in_gb() + rise * (log_size - left.log_size) / run)
}

fn size_ticks(columns: u16, log_sizes: &Range<f64>) -> [TimeTick; SIZE_LABELS.len()] {
    let columns_per_doubling =
        f64::from(columns.saturating_sub(1)) / (log_sizes.end - log_sizes.start);
    SIZE_LABELS.map(|SizeLabel { log_size, text }| TimeTick {
        column: whole((log_size - log_sizes.start) * columns_per_doubling),
        label: text.to_owned(),
    })
}
