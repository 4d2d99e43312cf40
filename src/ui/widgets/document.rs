//! Running text, wrapped to a width before it is drawn, so that its height is known.

use ratatui::layout::Rect;

use super::Canvas;
use crate::ui::layout::Scroll;
use crate::ui::theme::{Ink, Role};
use crate::ui::words::{Phrase, phrase};
use crate::units::narrow;

pub struct Document {
    width: usize,
    lines: Vec<Vec<Phrase>>,
}

impl Document {
    pub fn new(width: u16) -> Self {
        Self { width: width.into(), lines: Vec::new() }
    }

    /// For the inside of a titled panel.
    pub fn within(panel: Rect) -> Self {
        Self::new(panel.width.saturating_sub(4))
    }

    pub fn height(&self) -> u16 {
        narrow(self.lines.len())
    }

    /// A line that is cut rather than wrapped.
    pub fn line(&mut self, phrases: impl IntoIterator<Item = Phrase>) -> &mut Self {
        self.lines.push(phrases.into_iter().collect());
        self
    }

    /// An empty line, except at the start.
    pub fn gap(&mut self) -> &mut Self {
        if self.lines.is_empty() { self } else { self.line([]) }
    }

    pub fn heading(&mut self, title: &str) -> &mut Self {
        self.gap().line([phrase(title, Role::Text.bold())])
    }

    pub fn paragraph(&mut self, text: &str, ink: impl Into<Ink>) -> &mut Self {
        self.hanging(phrase("", Role::Text), &phrase(text, ink))
    }

    /// Text after a muted label that is padded to `indent`.
    pub fn entry(&mut self, label: &str, indent: usize, text: &Phrase) -> &mut Self {
        self.hanging(phrase(format!("{label:indent$}"), Role::Muted), text)
    }

    /// Text whose later lines are indented to clear `lead`.
    pub fn hanging(&mut self, mut lead: Phrase, (text, ink): &Phrase) -> &mut Self {
        let indent = lead.0.chars().count();
        for line in textwrap::wrap(text, self.width.saturating_sub(indent).max(8)) {
            let lead = std::mem::replace(&mut lead, phrase(" ".repeat(indent), Role::Text));
            self.line([lead, phrase(line, *ink)]);
        }
        self
    }

    /// Draws as much as fits.
    pub fn draw(&self, canvas: &mut Canvas<'_>, area: Rect) {
        Self::draw_lines(canvas, area, &self.lines);
    }

    pub fn draw_scrolled(&self, canvas: &mut Canvas<'_>, panel: Rect, area: Rect, scroll: &Scroll) {
        let shown = scroll.window(self.lines.len(), area.height);
        canvas.position(panel, &shown, self.lines.len());
        Self::draw_lines(canvas, area, &self.lines[shown]);
    }

    fn draw_lines(canvas: &mut Canvas<'_>, area: Rect, lines: &[Vec<Phrase>]) {
        for (row, line) in (0..area.height).zip(lines) {
            let mut pen = canvas.row(area, row);
            for phrase in line {
                pen.say(phrase);
            }
        }
    }
}
