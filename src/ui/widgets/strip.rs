//! A history as a strip of bars, which needs no axis and as little as one row.

use ratatui::layout::Rect;

use super::canvas::Canvas;
use super::partial_cells::rising;
use super::pen::Pen;
use crate::ui::theme::{Glyphs, Ink, Role};
use crate::units::{narrow, whole};

const EIGHTHS_IN_A_ROW: u16 = 8;

/// The top of the scale has one significant digit, so that it holds still and is still well used.
/// It stays at `least`, which may be a GPU's whole memory, until a value is above that.
pub fn scale_top(highest: f64, least: f64) -> f64 {
    // A mean of equal values may come out a hair above them.
    const SLACK: f64 = 1.0001;
    if highest <= least * SLACK {
        return least;
    }
    let decade = 10_f64.powf(highest.log10().floor());
    (highest / decade).ceil() * decade
}

/// Draws a bar for each of `values`, oldest first. One that reaches `top` stops an eighth short of
/// the strip above, so that strips stay apart. Whatever was measured has at least a line, and a gap
/// has dots.
pub fn draw(canvas: &mut Canvas<'_>, area: Rect, values: &[Option<f64>], top: f64, role: Role) {
    let heights = bar_heights(values, top, area.height);
    for level in 0..area.height {
        let ink = role.shade(f64::from(level + 1) / f64::from(area.height));
        write_level(&mut canvas.row(area, area.height - 1 - level), &heights, level, ink);
    }
}

/// Like [`draw`], in what is left of one row.
pub fn write(pen: &mut Pen<'_>, values: &[Option<f64>], top: f64, role: Role) {
    write_level(pen, &bar_heights(values, top, 1), 0, role.shade(1.0));
}

/// The heights are in eighths of a row.
fn bar_heights(values: &[Option<f64>], top: f64, rows: u16) -> Vec<Option<u16>> {
    let tallest = f64::from((rows * EIGHTHS_IN_A_ROW).saturating_sub(1));
    values
        .iter()
        .map(|value| value.map(|value| whole::<u16>(value / top * tallest).max(1)))
        .collect()
}

fn write_level(pen: &mut Pen<'_>, heights: &[Option<u16>], level: u16, ink: Ink) {
    let (glyphs, floor) = (pen.glyph_set(), level * EIGHTHS_IN_A_ROW);
    for run in heights.chunk_by(|one, next| one.is_some() == next.is_some()) {
        let bars = run.iter().flatten().map(|height| bar_cell(*height, floor, glyphs));
        match run[0] {
            Some(_) => pen.glyphs(bars, ink),
            None if level == 0 => pen.repeat('·', narrow(run.len()), Role::Faint),
            None => pen.skip(narrow(run.len())),
        };
    }
}

/// The part of a bar that lies in the row above `floor`. Both heights are in eighths of a row.
fn bar_cell(height: u16, floor: u16, glyphs: Glyphs) -> char {
    rising(u8::try_from(height.saturating_sub(floor)).unwrap_or(u8::MAX), glyphs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scale_moves_in_coarse_steps_and_never_clips() {
        let tops = [0.0, 1.2, 17.0, 41.0, 70.0].map(|highest| scale_top(highest, 1.0));
        assert_eq!(tops.map(whole::<u32>), [1, 2, 20, 50, 70]);
    }
}
