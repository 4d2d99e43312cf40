//! Filled charts over time, in braille, blocks or ASCII.

use ratatui::layout::Rect;

use super::canvas::Canvas;
pub use super::partial_cells::{Grows, rising};
use super::partial_cells::{braille, falling};
use crate::ui::theme::{Glyphs, Role};
use crate::units::{narrow, whole};

/// A value above this share of the axis always leaves a mark, so that real traffic shows and an
/// idle link's trickle does not.
const LEAST_MARKED_SHARE: f64 = 0.01;

/// How many values one column of cells shows.
pub fn values_per_cell(glyphs: Glyphs) -> usize {
    if glyphs == Glyphs::Braille { 2 } else { 1 }
}

/// How many heights a bar can have within one cell.
fn steps_per_cell(glyphs: Glyphs) -> u8 {
    if glyphs == Glyphs::Braille { 4 } else { 8 }
}

/// The height in steps of a bar that fills `share` of `rows`.
fn bar_height(share: f64, rows: u16, steps_per_cell: u8) -> u32 {
    let share = share.min(1.0);
    let height: u32 = whole(share * f64::from(rows) * f64::from(steps_per_cell));
    height.max((share > LEAST_MARKED_SHARE).into())
}

/// One row of a chart's cells.
#[derive(Clone, Copy)]
struct ChartRow {
    /// The number of steps between the axis and this row.
    steps_below: u32,
    grows: Grows,
    glyphs: Glyphs,
}

impl ChartRow {
    /// How many of a bar's steps lie within this row.
    fn steps_of(self, bar_height: u32) -> u8 {
        let most = steps_per_cell(self.glyphs);
        u8::try_from(bar_height.saturating_sub(self.steps_below)).unwrap_or(most).min(most)
    }

    /// The character for the one or two bars that share a column.
    fn cell(self, bar_heights: &[u32]) -> char {
        let first = self.steps_of(bar_heights[0]);
        match (bar_heights, self.grows) {
            ([_, second], _) => braille(first, self.steps_of(*second), self.grows),
            (_, Grows::Up) => rising(first, self.glyphs),
            (_, Grows::Down) => falling(first, self.glyphs),
        }
    }
}

/// Draws `values`, oldest first, scaled so that `top` fills the area. `None` is left empty. The bars
/// are measured from the line of the axis, which runs through the middle of the row beside `area`,
/// so that a bar ends level with the tick for its value.
pub fn filled_from_axis(
    canvas: &mut Canvas<'_>,
    area: Rect,
    values: &[Option<f64>],
    top: f64,
    grows: Grows,
    role: Role,
) {
    let glyphs = canvas.theme.glyphs;
    let half_a_row = u32::from(steps_per_cell(glyphs) / 2);
    let mut heights = bar_heights(values, top, area.height, glyphs);
    for height in heights.iter_mut().filter(|height| **height > 0) {
        *height = height.saturating_sub(half_a_row).max(1);
    }
    draw_bars(canvas, area, &heights, grows, role);
}

fn bar_heights(values: &[Option<f64>], top: f64, rows: u16, glyphs: Glyphs) -> Vec<u32> {
    let shares = values.iter().map(|value| value.unwrap_or(0.0) / top);
    shares.map(|share| bar_height(share, rows, steps_per_cell(glyphs))).collect()
}

fn draw_bars(canvas: &mut Canvas<'_>, area: Rect, heights: &[u32], grows: Grows, role: Role) {
    let glyphs = canvas.theme.glyphs;
    let steps = steps_per_cell(glyphs);
    let tallest = heights.iter().copied().max().unwrap_or(0);
    for level in 0..area.height {
        let row = ChartRow { steps_below: u32::from(level) * u32::from(steps), grows, glyphs };
        if row.steps_below >= tallest {
            break;
        }
        // The cells before the first bar that reaches this row are empty already.
        let first_bar = heights.iter().position(|height| *height > row.steps_below).unwrap_or(0);
        let first_cell = first_bar / values_per_cell(glyphs);
        let columns = heights.chunks(values_per_cell(glyphs)).skip(first_cell);
        let cells = columns.map(|bars| row.cell(bars));
        let ink = role.shade(f64::from(level + 1) / f64::from(area.height));
        let from_top = if grows == Grows::Up { area.height - 1 - level } else { level };
        canvas.row(area, from_top).skip(narrow(first_cell)).glyphs(cells, ink);
    }
}

/// Draws the time axis, which is solid where something was measured and dotted over gaps.
pub fn axis(canvas: &mut Canvas<'_>, area: Rect, values: &[Option<f64>], role: Role) {
    let cells = values.chunks(values_per_cell(canvas.theme.glyphs));
    let measured: Vec<bool> = cells.map(|cell| cell.iter().any(Option::is_some)).collect();
    let mut pen = canvas.row(area, 0);
    for run in measured.chunk_by(|a, b| a == b) {
        if run[0] {
            pen.repeat('─', narrow(run.len()), role.shade(0.0));
        } else {
            pen.repeat('·', narrow(run.len()), Role::Faint);
        }
    }
}
