//! The escape sequences that turn one frame into the next.
//!
//! crossterm's encoding sets both colours at every change, moves absolutely, ends each frame with a
//! reset even when nothing changed, and has no codes for terminals with 16 colours. Over SSH those
//! bytes are most of the output.

use std::fmt::Write;

use super::changes::{ChangedRun, changed_runs};
use crate::sample::grouped;
use crate::ui::{CellStyle, ColorSpace, ScreenBuffer, ScreenCell};

/// The shortest sequence that moves the cursor to the right is this long.
const BYTES_TO_MOVE_RIGHT: usize = 4;

/// Appends to `out` what turns `shown` into `next`, which is nothing if they are alike. Both must
/// have the same size. The output starts and ends in the terminal's default style.
///
/// A change of colour takes some twenty bytes and a move of the cursor less than half of that, so
/// all the cells of one style are written before any of the next.
pub fn encode(shown: &ScreenBuffer, next: &ScreenBuffer, out: &mut String) {
    let runs = changed_runs(shown, next);
    let mut encoder = FrameEncoder { out, next, style: CellStyle::DEFAULT, cursor: None };
    for group in grouped(runs.iter().map(|run| (run.style, run))) {
        for run in group.members {
            encoder.write_run(run);
        }
    }
    encoder.set_style(CellStyle::DEFAULT);
}

#[derive(Clone, Copy)]
struct CursorPlace {
    x: usize,
    y: u16,
}

struct FrameEncoder<'a> {
    out: &'a mut String,
    next: &'a ScreenBuffer,
    /// The style that the terminal is in once it has taken `out`.
    style: CellStyle,
    /// The cursor's place is not known until something has been written.
    cursor: Option<CursorPlace>,
}

impl FrameEncoder<'_> {
    fn write_run(&mut self, run: &ChangedRun) {
        let mut place = CursorPlace { x: run.columns.start, y: run.y };
        self.move_cursor(place);
        let row = self.next.row(run.y);
        while place.x < run.columns.end {
            self.write_cell(&row[place.x]);
            place.x += row[place.x].columns();
        }
        self.cursor = Some(place);
    }

    /// In another row the column is always given outright. A terminal that takes some character for
    /// wider than we do then shifts only the rest of that row.
    fn move_cursor(&mut self, to: CursorPlace) {
        match self.cursor {
            Some(from) if from.y == to.y && from.x <= to.x => {
                self.pass_over(&self.next.row(to.y)[from.x..to.x]);
            }
            Some(from) if from.y + 1 == to.y => _ = write!(self.out, "\n\x1b[{}G", to.x + 1),
            _ => _ = write!(self.out, "\x1b[{};{}H", to.y + 1, to.x + 1),
        }
    }

    /// Writing a few cells again takes fewer bytes than moving past them.
    fn pass_over(&mut self, cells: &[ScreenCell]) {
        let is_cheaper_to_write = cells.len() < BYTES_TO_MOVE_RIGHT
            && cells.iter().map(|cell| cell.glyph.len_utf8()).sum::<usize>() < BYTES_TO_MOVE_RIGHT
            && cells.iter().all(|cell| !cell.is_wide() && self.has_style_for(cell));
        if is_cheaper_to_write {
            for cell in cells {
                cell.write_to(self.out);
            }
        } else {
            _ = write!(self.out, "\x1b[{}C", cells.len());
        }
    }

    /// A blank looks the same in any style that is not reversed.
    fn has_style_for(&self, cell: &ScreenCell) -> bool {
        cell.style == self.style || (cell.is_blank() && !self.style.is_reversed)
    }

    fn write_cell(&mut self, cell: &ScreenCell) {
        if !self.has_style_for(cell) {
            self.set_style(cell.style);
        }
        cell.write_to(self.out);
    }

    /// Writes one sequence with only the parameters that change something.
    fn set_style(&mut self, wanted: CellStyle) {
        if self.style == wanted {
            return;
        }
        self.out.push_str("\x1b[");
        let loses_emphasis = (self.style.is_bold && !wanted.is_bold)
            || (self.style.is_reversed && !wanted.is_reversed);
        if loses_emphasis || wanted == CellStyle::DEFAULT {
            self.out.push_str("0;");
            self.style = CellStyle::DEFAULT;
        }
        if wanted.is_bold && !self.style.is_bold {
            self.out.push_str("1;");
        }
        if wanted.is_reversed && !self.style.is_reversed {
            self.out.push_str("7;");
        }
        match (wanted.color.space, wanted.color.numbers) {
            _ if wanted.color == self.style.color => {}
            (ColorSpace::Rgb, [red, green, blue]) => {
                _ = write!(self.out, "38;2;{red};{green};{blue};");
            }
            (ColorSpace::Indexed, [index, ..]) => _ = write!(self.out, "38;5;{index};"),
            (ColorSpace::Basic, [code, ..]) => _ = write!(self.out, "{code};"),
        }
        // The letter that ends the sequence takes the place of the last semicolon.
        self.out.pop();
        self.out.push('m');
        self.style = wanted;
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;
    use ratatui::layout::Size;

    use super::*;
    use crate::ui::CellColor;

    const SIZE: Size = Size::new(12, 3);
    const GLYPHS: &[char] = &['a', ' ', '⣿', WIDE_GLYPH];
    const WIDE_GLYPH: char = '模';
    const LIGHT_BLUE: CellColor = CellColor::basic(94);
    const COLORS: &[CellColor] =
        &[CellColor::DEFAULT, LIGHT_BLUE, CellColor::indexed(99), CellColor::rgb([1, 2, 3])];

    /// A cell that is written over whatever the last frame had in its place.
    #[derive(Clone, Debug)]
    struct CellEdit {
        x: usize,
        y: u16,
        cell: ScreenCell,
    }

    fn any_cell() -> impl Strategy<Value = ScreenCell> {
        (select(GLYPHS), select(COLORS), any::<[bool; 2]>()).prop_map(
            |(glyph, color, [is_bold, is_reversed])| {
                let cell = ScreenCell::new(glyph, CellStyle { color, is_bold, is_reversed });
                cell.wide_if(glyph == WIDE_GLYPH)
            },
        )
    }

    /// The last column is left alone, since no wide character fits there.
    fn any_edit() -> impl Strategy<Value = CellEdit> {
        (0..usize::from(SIZE.width) - 1, 0..SIZE.height, any_cell())
            .prop_map(|(x, y, cell)| CellEdit { x, y, cell })
    }

    fn changes(shown: &ScreenBuffer, next: &ScreenBuffer) -> String {
        let mut text = String::new();
        encode(shown, next, &mut text);
        text
    }

    fn emulated(color: CellColor) -> vt100::Color {
        match (color.space, color.numbers) {
            _ if color == LIGHT_BLUE => vt100::Color::Idx(12),
            (ColorSpace::Basic, _) => vt100::Color::Default,
            (ColorSpace::Indexed, [index, ..]) => vt100::Color::Idx(index),
            (ColorSpace::Rgb, [red, green, blue]) => vt100::Color::Rgb(red, green, blue),
        }
    }

    fn assert_shows(screen: &vt100::Screen, frame: &ScreenBuffer) {
        for (y, row) in (0..).zip(frame.rows()) {
            let mut x = 0;
            while let Some(wanted) = row.get(usize::from(x)) {
                let got = screen.cell(y, x).unwrap();
                assert_eq!(got.contents().trim(), wanted.glyph.to_string().trim());
                assert_eq!(got.inverse(), wanted.style.is_reversed);
                if !wanted.is_blank() {
                    assert_eq!(got.fgcolor(), emulated(wanted.style.color));
                    assert_eq!(got.bold(), wanted.style.is_bold);
                }
                x += 1 + u16::from(wanted.is_wide());
            }
        }
    }

    #[test]
    fn each_colour_is_set_once_in_a_frame() {
        let mut next = ScreenBuffer::blank(SIZE);
        for y in 0..SIZE.height {
            for (cell, color) in next.row_mut(y).iter_mut().zip(COLORS) {
                *cell = ScreenCell::new('a', CellStyle { color: *color, ..CellStyle::DEFAULT });
            }
        }
        assert_eq!(changes(&ScreenBuffer::blank(SIZE), &next).matches('m').count(), COLORS.len());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 50,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_terminal_that_takes_the_changes_ends_up_showing_each_frame(
            frames in vec(vec(any_edit(), 0..30), 2..25),
        ) {
            let (rows, columns) = (SIZE.height, SIZE.width + 1);
            let mut terminal =
                vt100::Parser::new(rows.try_into().unwrap(), columns.try_into().unwrap(), 0);
            let mut shown = ScreenBuffer::blank(SIZE);
            for edits in frames {
                let mut next = shown.clone();
                for CellEdit { x, y, cell } in edits {
                    next.row_mut(y)[x] = cell;
                }
                terminal.process(changes(&shown, &next).as_bytes());
                assert_shows(terminal.screen(), &next);
                assert_eq!(changes(&next, &next), "");
                shown = next;
            }
        }
    }
}
