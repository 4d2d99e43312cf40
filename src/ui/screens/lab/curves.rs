//! Results as curves of rate against size, with the size on a logarithmic axis.

use std::ops::Range;

use ratatui::layout::Rect;

use crate::sample::{Measurement, grouped};
use crate::ui::layout::{Cut, side_by_side, stacked};
use crate::ui::theme::Role;
use crate::ui::widgets::Canvas;
use crate::ui::widgets::chart::{self, Grows};
use crate::ui::words;
use crate::units::{Rate, narrow, whole};

/// Charts that would be narrower than this are stacked.
const LEAST_CHART_WIDTH: u16 = 24;
const RATE_LABEL_WIDTH: u16 = 5;
const LEAST_AXIS_TOP: Rate = Rate(1e6);
/// The axis spans 4 KiB to 1 GiB from the start, so that the curve grows rather than stretches.
const LEAST_LOG_SIZES: Range<f64> = 12.0..30.0;
/// A narrower axis has room for only the labels of two characters.
const WIDTH_FOR_ALL_LABELS: u16 = 20;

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

/// Draws a chart for each direction.
pub fn draw(canvas: &mut Canvas<'_>, area: Rect, results: &[&Measurement]) {
    let directions = grouped(results.iter().map(|result| ((result.from, result.to), *result)));
    let panels: Vec<Rect> = if area.width >= LEAST_CHART_WIDTH * narrow::<u16>(directions.len()) {
        side_by_side(area, directions.len()).collect()
    } else {
        stacked(area, directions.len()).collect()
    };
    for (panel, direction) in panels.into_iter().zip(directions) {
        curve(canvas, panel, direction.members);
    }
}

fn curve(canvas: &mut Canvas<'_>, panel: Rect, mut results: Vec<&Measurement>) {
    results.sort_by_key(|result| result.flow.size);
    let first = results[0];
    let points: Vec<CurvePoint> = results.into_iter().filter_map(CurvePoint::of).collect();
    let best = points.iter().map(|point| point.rate).fold(Rate::ZERO, Rate::max);
    let ceiling = first.judgement.ceiling.map(|rate| rate.0);
    let top = Rate(chart::axis_top(best.0, LEAST_AXIS_TOP.0, ceiling));
    let log_sizes = axis_span(&points);
    let role = words::route_role(first.proof.route);

    let mut plot =
        canvas.titled(panel, &first.flow.label(), role, &format!("best {}", best.figure()));
    let rate_axis = plot.cut_left(RATE_LABEL_WIDTH);
    let size_axis = plot.cut_bottom(1);
    label_rates(canvas, rate_axis, top);
    let count = usize::from(plot.width) * chart::values_per_cell(canvas.theme.glyphs);
    chart::filled(canvas, plot, &resampled(&points, &log_sizes, count), top.0, Grows::Up, role);
    label_sizes(canvas, size_axis, &log_sizes);
    canvas.bottom_edge(panel).caption("GB/s by size", Role::Muted);
}

fn axis_span(points: &[CurvePoint]) -> Range<f64> {
    let log_sizes = points.iter().map(|point| point.log_size);
    let start = log_sizes.clone().fold(LEAST_LOG_SIZES.start, f64::min);
    start..log_sizes.fold(LEAST_LOG_SIZES.end, f64::max)
}

/// Gives the rate in the middle of each of `count` equal steps along the axis.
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
    let (rise, run) = (right.rate.0 - left.rate.0, right.log_size - left.log_size);
    Some(left.rate.0 + rise * (log_size - left.log_size) / run)
}

fn label_rates(canvas: &mut Canvas<'_>, mut axis: Rect, top: Rate) {
    // The bottom row belongs to the other axis, and the last column is a margin.
    axis.cut_bottom(1);
    axis.cut_right(1);
    for (row, share) in [(0, 1.0), (axis.height / 2, 0.5), (axis.height.saturating_sub(1), 0.0)] {
        canvas.row(axis, row).right(&words::ceiling(top * share), Role::Muted);
    }
}

fn label_sizes(canvas: &mut Canvas<'_>, axis: Rect, log_sizes: &Range<f64>) {
    let length = log_sizes.end - log_sizes.start;
    for SizeLabel { log_size, text } in SIZE_LABELS {
        if axis.width >= WIDTH_FOR_ALL_LABELS || text.len() == 2 {
            let room = axis.width.saturating_sub(narrow(text.len()));
            let column = whole(f64::from(room) * (log_size - log_sizes.start) / length);
            canvas.row(axis, 0).skip(column).text(text, Role::Muted);
        }
    }
}
