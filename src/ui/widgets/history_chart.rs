//! The chart that every history is drawn as, and the curve of sizes too. Its values are labelled in a narrow gutter, and its
//! times in the border of its panel, so that even a small panel has labelled axes.

use std::time::Duration;

use ratatui::layout::Rect;

use super::canvas::Canvas;
use super::chart::{self, Grows};
use super::scales::{TimeScale, TimeTick, ValueScale};
use crate::ui::layout::Cut;
use crate::ui::theme::Role;
use crate::units::narrow;

/// The gutter holds a figure of up to four characters, and the value axis.
const GUTTER_WIDTH: u16 = 5;

pub struct HistoryChart<'a> {
    /// There are [`HistoryChart::value_count`] of them, oldest first. `None` is a gap.
    pub above: &'a [Option<f64>],
    /// These are mirrored below the time axis, on the same scale.
    pub below: Option<&'a [Option<f64>]>,
    /// The value axis reaches at least this far. Charts of one height and reach have one scale.
    pub reach: f64,
    pub role: Role,
}

impl HistoryChart<'_> {
    /// The part of a chart's area that lies to the right of its value axis.
    pub fn plot_area(mut area: Rect) -> Rect {
        area.cut_left(GUTTER_WIDTH);
        area
    }

    /// How many values a chart in `area` shows.
    pub fn value_count(canvas: &Canvas<'_>, area: Rect) -> usize {
        usize::from(Self::plot_area(area).width) * chart::values_per_cell(canvas.theme.glyphs)
    }

    /// Returns the row of the time axis, for the caller to put marks on.
    pub fn draw(&self, canvas: &mut Canvas<'_>, mut area: Rect) -> Rect {
        let sides = 1 + u16::from(self.below.is_some());
        let rows = area.height.saturating_sub(1) / sides;
        let lower = area.cut_bottom(rows * (sides - 1));
        let axis = area.cut_bottom(1);
        let values = self.above.iter().chain(self.below.unwrap_or_default()).flatten();
        // A mean of values at the reach may come out a hair above it, which is no reason to rescale.
        let reach = values.map(|value| value * (1.0 - 1e-6)).fold(self.reach, f64::max);
        if let Some(scale) = ValueScale::one_sided(reach, rows) {
            self.draw_side(canvas, area.cut_bottom(rows), self.above, scale, Grows::Up);
            self.draw_side(canvas, lower, self.below.unwrap_or_default(), scale, Grows::Down);
        }
        draw_time_axis(canvas, axis, self.above, self.role);
        Self::plot_area(axis)
    }

    fn draw_side(
        &self,
        canvas: &mut Canvas<'_>,
        area: Rect,
        values: &[Option<f64>],
        scale: ValueScale,
        grows: Grows,
    ) {
        draw_value_axis(canvas, area, scale, grows);
        let top = scale.value_at(area.height);
        chart::filled_from_axis(canvas, Self::plot_area(area), values, top, grows, self.role);
    }
}

/// Draws the gutter at the left of one side of a chart.
pub fn draw_value_axis(canvas: &mut Canvas<'_>, mut area: Rect, scale: ValueScale, grows: Grows) {
    let gutter = area.cut_left(GUTTER_WIDTH);
    for distance in 1..=gutter.height {
        let row = if grows == Grows::Up { gutter.height - distance } else { distance - 1 };
        let mut pen = canvas.row(gutter, row);
        let label = scale.label_at(distance);
        pen.last(1).repeat(if label.is_some() { '┤' } else { '│' }, 1, Role::Faint);
        if let Some(label) = label {
            pen.right(&in_gutter(label), Role::Muted);
        }
    }
}

/// A label of five digits is written in thousands.
fn in_gutter(label: String) -> String {
    match label.strip_suffix("000") {
        Some(thousands) if label.len() >= GUTTER_WIDTH.into() => format!("{thousands}k"),
        _ => label,
    }
}

pub fn draw_time_axis(canvas: &mut Canvas<'_>, mut row: Rect, values: &[Option<f64>], role: Role) {
    let mut gutter = canvas.row(row.cut_left(GUTTER_WIDTH), 0);
    gutter.skip(GUTTER_WIDTH - 2).repeat('0', 1, Role::Muted).repeat('┼', 1, Role::Faint);
    chart::axis(canvas, row, values, role);
}

/// Labels the `span` up to the present in the lower border of `panel`, under the columns of `plot`.
pub fn write_ages(canvas: &mut Canvas<'_>, panel: Rect, plot: Rect, span: Duration) {
    write_ages_until(canvas, panel, plot, span, "now");
}

/// Like [`write_ages`], for a chart whose right edge is the moment that `end` names.
pub fn write_ages_until(
    canvas: &mut Canvas<'_>,
    panel: Rect,
    plot: Rect,
    span: Duration,
    end: &str,
) {
    let mut ticks = TimeScale { first_second: -span.as_secs_f64(), span }.ticks(plot.width);
    if let Some(newest) = ticks.last_mut() {
        end.clone_into(&mut newest.label);
    }
    write_ticks(canvas, panel, plot, &ticks);
}

/// Writes each label in the lower border of `panel`, centred on its column of `plot` as far as the
/// corners allow. Of two labels that would touch, the later is kept.
pub fn write_ticks(canvas: &mut Canvas<'_>, panel: Rect, plot: Rect, ticks: &[TimeTick]) {
    let mut free = canvas.bottom_edge(panel).rest();
    for TimeTick { column, label } in ticks.iter().rev() {
        let width: u16 = narrow(label.len() + 2);
        let end = (plot.x + column + width.div_ceil(2)).min(panel.right().saturating_sub(1));
        if end <= free.right() && end >= free.x + width {
            free.cut_right(free.right() - end);
            let mut pen = canvas.row(free.cut_right(width), 0);
            pen.repeat(' ', 1, Role::Text).text(label, Role::Muted).fill(' ', Role::Text);
        }
    }
}
