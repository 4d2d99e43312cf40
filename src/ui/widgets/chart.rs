//! Filled charts over time, in braille, blocks or ASCII.

use ratatui::layout::Rect;

use super::Canvas;
use crate::ui::theme::{Glyphs, Role};
use crate::units::whole;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grows {
    Up,
    Down,
}

/// How many values one column of cells shows.
pub fn values_per_cell(glyphs: Glyphs) -> usize {
    if glyphs == Glyphs::Braille { 2 } else { 1 }
}

/// The top of an axis: the next of 1, 2, 5, 10 and so on above the peak, or the ceiling if that is
/// lower. Such coarse steps keep the axis still while the figures wander.
pub fn axis_top(peak: f64, least: f64, ceiling: Option<f64>) -> f64 {
    let needed = peak.max(least);
    let decade = 10_f64.powf(needed.log10().floor());
    let mut steps = [1.0, 2.0, 5.0].into_iter().map(|step| step * decade);
    let top = steps.find(|top| *top >= needed).unwrap_or(decade * 10.0);
    ceiling.filter(|ceiling| *ceiling >= peak && top > ceiling * 0.6).unwrap_or(top)
}

/// A cell filled from below by `eighths`.
pub fn rising(eighths: u8, glyphs: Glyphs) -> char {
    let levels = match glyphs {
        Glyphs::Ascii => [' ', '_', '_', '.', ':', ':', '|', '|', '#'],
        _ => [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'],
    };
    levels[usize::from(eighths.min(8))]
}

fn falling(eighths: u8, glyphs: Glyphs) -> char {
    let levels = match glyphs {
        Glyphs::Ascii => [' ', '\'', '\'', '"', ':', ':', '|', '|', '#'],
        _ => [' ', '▔', '▔', '▀', '▀', '▀', '▀', '█', '█'],
    };
    levels[usize::from(eighths.min(8))]
}

fn braille(left: u8, right: u8, grows: Grows) -> char {
    let (lefts, rights): ([u32; 5], [u32; 5]) = match grows {
        Grows::Up => ([0, 0x40, 0x44, 0x46, 0x47], [0, 0x80, 0xa0, 0xb0, 0xb8]),
        Grows::Down => ([0, 0x01, 0x03, 0x07, 0x47], [0, 0x08, 0x18, 0x38, 0xb8]),
    };
    match lefts[usize::from(left)] | rights[usize::from(right)] {
        0 => ' ',
        dots => char::from_u32(0x2800 + dots).unwrap_or(' '),
    }
}

/// Draws `values`, oldest first, scaled so that `top` fills the area. `None` is left empty.
pub fn filled(
    canvas: &mut Canvas<'_>,
    area: Rect,
    values: &[Option<f64>],
    top: f64,
    grows: Grows,
    role: Role,
) {
    let glyphs = canvas.theme.glyphs;
    let steps: u8 = if glyphs == Glyphs::Braille { 4 } else { 8 };
    let height = |value: &Option<f64>| {
        let share = (value.unwrap_or(0.0) / top).min(1.0);
        // Real traffic always leaves a mark; an idle link's trickle does not.
        whole::<u32>(share * f64::from(area.height) * f64::from(steps)).max((share > 0.02).into())
    };
    let heights: Vec<u32> = values.iter().map(height).collect();
    let tallest = heights.iter().copied().max().unwrap_or(0);
    for level in (0..area.height).take_while(|level| u32::from(*level) * u32::from(steps) < tallest)
    {
        let part = |height: u32| {
            let above = height.saturating_sub(u32::from(level) * u32::from(steps));
            u8::try_from(above).unwrap_or(steps).min(steps)
        };
        let cell = |cell: &[u32]| match (cell, grows) {
            ([left, right], _) => braille(part(*left), part(*right), grows),
            (_, Grows::Up) => rising(part(cell[0]), glyphs),
            (_, Grows::Down) => falling(part(cell[0]), glyphs),
        };
        let row = if grows == Grows::Up { area.height - 1 - level } else { level };
        let ink = role.shade(f64::from(level + 1) / f64::from(area.height));
        canvas.row(area, row).glyphs(heights.chunks(values_per_cell(glyphs)).map(cell), ink);
    }
}

/// The time axis: solid where something was measured, dotted over gaps.
pub fn axis(canvas: &mut Canvas<'_>, area: Rect, values: &[Option<f64>], role: Role) {
    let cells = values.chunks(values_per_cell(canvas.theme.glyphs));
    let measured: Vec<bool> = cells.map(|cell| cell.iter().any(Option::is_some)).collect();
    let mut pen = canvas.row(area, 0);
    for run in measured.chunk_by(|a, b| a == b) {
        let (glyph, ink) =
            if run[0] { ('─', role.shade(0.0)) } else { ('·', Role::Faint.into()) };
        pen.glyphs(run.iter().map(|_| glyph), ink);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_axis_moves_in_coarse_steps_and_never_clips() {
        let tops = [0.0, 1.2, 17.0, 41.0, 70.0].map(|peak| axis_top(peak, 1.0, Some(63.0)));
        assert_eq!(tops.map(whole::<u32>), [1, 2, 20, 63, 100]);
    }
}
