//! Writes along one row, and never past its end.

use ratatui::layout::Rect;
use unicode_width::UnicodeWidthChar;

use super::partial_cells::rising;
use crate::ui::screen_buffer::{ScreenBuffer, ScreenCell};
use crate::ui::theme::{Glyphs, Ink, Role, Theme};
use crate::ui::words::Phrase;
use crate::units::{narrow, whole};

/// A shorter meter has one colour. It would change shade at every cell, and a table of such meters
/// would be most of the dashboard's output.
const SHORTEST_GRADIENT: u16 = 10;
/// The accents of the world's scripts lie below this. The zero-width characters above it join and
/// restyle emoji, whose width terminals then disagree on, so those are left out.
const END_OF_ACCENTS: char = '\u{2000}';

pub struct Pen<'a> {
    /// The whole row of the screen.
    cells: &'a mut [ScreenCell],
    theme: Theme,
    x: u16,
    y: u16,
    /// The first column that the pen may not write in.
    end: u16,
}

impl<'a> Pen<'a> {
    /// Writes on the first row of `area`.
    pub(super) fn new(buffer: &'a mut ScreenBuffer, theme: Theme, area: Rect) -> Self {
        let cells = buffer.row_mut(area.y);
        let columns = if area.height == 0 { 0 } else { narrow(cells.len()) };
        Self { cells, theme, x: area.x.min(columns), y: area.y, end: area.right().min(columns) }
    }

    pub fn glyph_set(&self) -> Glyphs {
        self.theme.glyphs
    }

    pub fn room(&self) -> u16 {
        self.end - self.x
    }

    /// What is left of the row.
    pub fn rest(&self) -> Rect {
        Rect::new(self.x, self.y, self.room(), 1)
    }

    pub fn fits(&self, text: &str) -> bool {
        self.width_of(text) <= self.room()
    }

    fn width_of(&self, text: &str) -> u16 {
        narrow(match self.theme.glyphs {
            _ if text.is_ascii() => text.len(),
            Glyphs::Ascii => text.chars().count(),
            _ => text.chars().filter_map(UnicodeWidthChar::width).sum(),
        })
    }

    pub fn skip(&mut self, columns: u16) -> &mut Self {
        self.x += columns.min(self.room());
        self
    }

    /// A pen for the next `width` columns, which this one then skips.
    pub fn field(&mut self, width: u16) -> Pen<'_> {
        let x = self.x;
        self.skip(width);
        Pen { cells: self.cells, theme: self.theme, x, y: self.y, end: self.x }
    }

    /// A pen for the last `width` columns, which this one then leaves alone.
    pub fn last(&mut self, width: u16) -> Pen<'_> {
        let end = self.end;
        self.end -= width.min(self.room());
        Pen { cells: self.cells, theme: self.theme, x: self.end, y: self.y, end }
    }

    /// Writes characters that are each one column wide.
    pub fn glyphs(&mut self, glyphs: impl Iterator<Item = char>, ink: impl Into<Ink>) -> &mut Self {
        let (theme, style) = (self.theme, self.theme.style(ink.into()));
        let mut written = 0;
        for (cell, glyph) in self.cells_left().iter_mut().zip(glyphs) {
            *cell = ScreenCell::new(theme.glyphs.shown(glyph), style);
            written += 1;
        }
        self.skip(written)
    }

    fn cells_left(&mut self) -> &mut [ScreenCell] {
        &mut self.cells[self.x.into()..self.end.into()]
    }

    pub fn repeat(&mut self, glyph: char, count: u16, ink: impl Into<Ink>) -> &mut Self {
        let cell = ScreenCell::new(self.theme.glyphs.shown(glyph), self.theme.style(ink.into()));
        self.field(count).cells_left().fill(cell);
        self
    }

    pub fn fill(&mut self, glyph: char, ink: impl Into<Ink>) -> &mut Self {
        self.repeat(glyph, self.room(), ink)
    }

    /// Text that does not fit ends in `…`, so that a cut number is not taken for a smaller one.
    pub fn text(&mut self, text: &str, ink: impl Into<Ink>) -> &mut Self {
        let ink = ink.into();
        if self.fits(text) {
            return self.clipped(text, ink);
        }
        self.field(self.room().saturating_sub(1)).clipped(text, ink).fill(' ', ink);
        self.fill('…', ink)
    }

    fn clipped(&mut self, text: &str, ink: Ink) -> &mut Self {
        if text.is_ascii() {
            return self.ascii(text.as_bytes(), ink);
        }
        if self.theme.glyphs == Glyphs::Ascii {
            return self.glyphs(text.chars(), ink);
        }
        let style = self.theme.style(ink);
        let mut last_written: Option<usize> = None;
        for glyph in text.chars() {
            let width: u16 = narrow(glyph.width().unwrap_or(0));
            if width > self.room() {
                break;
            } else if width > 0 {
                let x = *last_written.insert(self.x.into());
                self.field(width).cells_left().fill(ScreenCell::BLANK);
                self.cells[x] = ScreenCell::new(glyph, style).wide_if(width > 1);
            } else if let Some(x) = last_written.filter(|_| is_accent(glyph)) {
                self.cells[x].add_accent(glyph);
            }
        }
        self
    }

    /// Nearly all text is ASCII, which needs neither decoding nor measuring.
    fn ascii(&mut self, text: &[u8], ink: Ink) -> &mut Self {
        let style = self.theme.style(ink);
        let mut field = self.field(narrow(text.len()));
        for (cell, byte) in field.cells_left().iter_mut().zip(text) {
            *cell = ScreenCell::new(char::from(*byte), style);
        }
        self
    }

    pub fn say(&mut self, Phrase { text, ink }: &Phrase) -> &mut Self {
        self.text(text, *ink)
    }

    /// Writes at the right end, and leaves the rest free.
    pub fn right(&mut self, text: &str, ink: impl Into<Ink>) -> &mut Self {
        self.last(self.width_of(text)).text(text, ink);
        self
    }

    pub fn say_right(&mut self, Phrase { text, ink }: &Phrase) -> &mut Self {
        self.right(text, *ink)
    }

    /// Writes a caption at the right end of a border, if all of it fits.
    pub fn caption(&mut self, text: &str, ink: impl Into<Ink>) -> &mut Self {
        let padded = format!(" {text} ");
        if !text.is_empty() && self.fits(&padded) { self.right(&padded, ink) } else { self }
    }

    /// Writes the mark in front of a selected row, or a space in front of any other.
    pub fn pointer(&mut self, selected: bool) -> &mut Self {
        self.repeat(if selected { '▸' } else { ' ' }, 1, Role::Key.bold())
    }

    /// Fills `share` of the rest of the row, over a dim track. The squares keep neighbouring rows
    /// apart, and a small one shows any share worth a figure.
    pub fn meter(&mut self, share: f64, role: Role) -> &mut Self {
        let halves =
            whole::<u16>(share.min(1.0) * f64::from(self.room()) * 2.0).max((share >= 0.01).into());
        self.gradient('■', halves / 2, (halves % 2 == 1).then_some('▪'), role)
    }

    /// Draws a meter that joins up with the rows above and below it.
    pub fn bar(&mut self, share: f64, role: Role) -> &mut Self {
        const EIGHTHS: [char; 7] = ['▏', '▎', '▍', '▌', '▋', '▊', '▉'];
        let eighths: u16 = whole(share.min(1.0) * f64::from(self.room()) * 8.0);
        let tip = usize::from(eighths % 8).checked_sub(1).map(|part| EIGHTHS[part]);
        self.gradient('█', eighths / 8, tip, role)
    }

    /// Writes `count` full cells and a tip in ever brighter shades, and then the track.
    fn gradient(&mut self, full: char, count: u16, tip: Option<char>, role: Role) -> &mut Self {
        if self.room() < SHORTEST_GRADIENT {
            return self
                .repeat(full, count, role)
                .glyphs(tip.into_iter(), role)
                .fill('·', Role::Faint);
        }
        let width = f64::from(self.room());
        for (cell, glyph) in (1..).zip(std::iter::repeat_n(full, count.into()).chain(tip)) {
            self.repeat(glyph, 1, role.shade(f64::from(cell) / width));
        }
        self.fill('·', Role::Faint)
    }

    /// Draws a chart of `shares` in one row, with the newest at the right end.
    pub fn sparkline(&mut self, shares: &[f64], role: Role) -> &mut Self {
        let newest = &shares[shares.len().saturating_sub(self.room().into())..];
        let glyphs = self.theme.glyphs;
        let bars = newest.iter().map(|share| rising(whole::<u8>(share * 7.0).max(1), glyphs));
        self.last(narrow(newest.len())).glyphs(bars, role);
        self
    }
}

fn is_accent(character: char) -> bool {
    character < END_OF_ACCENTS && !character.is_control()
}
