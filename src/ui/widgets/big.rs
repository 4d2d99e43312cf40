//! Figures that can be read from the back of a room.

use ratatui::layout::Rect;

use super::Canvas;
use crate::ui::theme::{Glyphs, Ink};
use crate::units::narrow;

/// Five rows of three dots each, the top row in the highest octal digit.
fn dots(glyph: char) -> u16 {
    const DIGITS: [u16; 10] =
        [0o75557, 0o26227, 0o71747, 0o71717, 0o55711, 0o74717, 0o74757, 0o71111, 0o75757, 0o75717];
    match glyph {
        '.' => 0o00004,
        'x' => 0o00525,
        _ => glyph.to_digit(10).map_or(0o00700, |digit| DIGITS[digit as usize]),
    }
}

fn columns(text: &str) -> impl Iterator<Item = [bool; 5]> {
    text.chars().flat_map(|glyph| {
        let lit = move |row: u16, column: u16| {
            column < 3 && dots(glyph) >> (14 - row * 3 - column) & 1 == 1
        };
        (0..if glyph == '.' { 2 } else { 4 })
            .map(move |column| [0, 1, 2, 3, 4].map(|row| lit(row, column)))
    })
}

/// Draws `text` from the area's left edge: in five rows if it has them, else in three. Returns
/// the width that it took.
pub fn figure(canvas: &mut Canvas<'_>, area: Rect, text: &str, ink: Ink) -> u16 {
    let width: u16 = narrow(columns(text).count());
    if area.height >= 5 && area.width >= width * 2 {
        for row in 0..5_u16 {
            let cells = columns(text)
                .flat_map(|column| [if column[usize::from(row)] { '█' } else { ' ' }; 2]);
            canvas.row(area, row).glyphs(cells, ink);
        }
        return width * 2;
    }
    // Half blocks have no likeness in ASCII.
    if area.height < 3 || area.width < width || canvas.theme.glyphs == Glyphs::Ascii {
        canvas.row(area, area.height.min(3) / 2).text(text, ink);
        return narrow(text.len() + 1);
    }
    for row in 0..3_u16 {
        let cell = |column: [bool; 5]| {
            let lit =
                |half: usize| usize::from(column.get(usize::from(row) * 2 + half) == Some(&true));
            [' ', '▀', '▄', '█'][lit(0) + 2 * lit(1)]
        };
        canvas.row(area, row).glyphs(columns(text).map(cell), ink);
    }
    width
}
