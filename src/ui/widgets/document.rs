//! Running text, wrapped to a width before it is drawn, so that its height is known.

use ratatui::layout::Rect;
use textwrap::WordSplitter;

use super::canvas::Canvas;
use crate::ui::layout::Scroll;
use crate::ui::theme::{Ink, Role};
use crate::ui::words::{Phrase, phrase};
use crate::units::narrow;

/// A titled panel has a border and a margin on each side.
const PANEL_SIDES: u16 = 4;
/// Text is never wrapped narrower than this, however little room its indent leaves.
const NARROWEST_TEXT: usize = 8;
const UNBROKEN_SPACE: &str = "\u{a0}";

#[derive(Clone)]
pub struct Document {
    width: usize,
    lines: Vec<Vec<Phrase>>,
}

impl Document {
    pub fn new(width: u16) -> Self {
        Self { width: width.into(), lines: Vec::new() }
    }

    /// Starts a document that fits the inside of a titled panel.
    pub fn within(panel: Rect) -> Self {
        Self::new(panel.width.saturating_sub(PANEL_SIDES))
    }

    pub fn height(&self) -> u16 {
        narrow(self.lines.len())
    }

    /// Adds a line that is cut rather than wrapped.
    pub fn line(&mut self, phrases: impl IntoIterator<Item = Phrase>) -> &mut Self {
        self.lines.push(phrases.into_iter().collect());
        self
    }

    /// Adds an empty line, except at the start.
    pub fn gap(&mut self) -> &mut Self {
        if self.lines.is_empty() { self } else { self.line([]) }
    }

    pub fn heading(&mut self, title: &str) -> &mut Self {
        self.gap().line([phrase(title, Role::Text.bold())])
    }

    pub fn paragraph(&mut self, text: &str, ink: impl Into<Ink>) -> &mut Self {
        self.hanging(phrase("", Role::Text), &phrase(text, ink))
    }

    /// Adds text after a muted label that is padded to `indent`.
    pub fn entry(&mut self, label: &str, indent: usize, text: &Phrase) -> &mut Self {
        self.hanging(phrase(format!("{label:indent$}"), Role::Muted), text)
    }

    /// Adds text after `lead`. Its later lines are indented by the width of `lead`.
    pub fn hanging(&mut self, mut lead: Phrase, Phrase { text, ink }: &Phrase) -> &mut Self {
        let Phrase { text: lead_text, .. } = &lead;
        let indent = lead_text.chars().count();
        let width = self.width.saturating_sub(indent).max(NARROWEST_TEXT);
        for line in wrapped(text, width) {
            let lead = std::mem::replace(&mut lead, phrase(" ".repeat(indent), Role::Text));
            self.line([lead, phrase(line, *ink)]);
        }
        self
    }

    /// Draws as much as fits.
    pub fn draw(&self, canvas: &mut Canvas<'_>, area: Rect) {
        Self::draw_lines(canvas, area, &self.lines);
    }

    /// Draws the part that `scroll` selects in `area`, and says in the border of `panel` which it is.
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

/// A command in backticks stays on one line wherever it fits one, so that it can be copied.
fn wrapped(text: &str, width: usize) -> Vec<String> {
    // Most text needs no wrapping, and measuring its words would be much of a frame's time.
    if text.len() <= width && !text.contains('\n') {
        return vec![text.trim_end_matches(' ').to_owned()];
    }
    let pieces = text.split('`').enumerate().map(|(position, piece)| {
        let is_command = position % 2 == 1 && piece.len() + 2 < width;
        if is_command { piece.replace(' ', UNBROKEN_SPACE) } else { piece.to_owned() }
    });
    let joined = pieces.collect::<Vec<_>>().join("`");
    let options = textwrap::Options::new(width).word_splitter(WordSplitter::NoHyphenation);
    textwrap::wrap(&joined, options).iter().map(|line| line.replace(UNBROKEN_SPACE, " ")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_broken_only_if_no_line_could_hold_it() {
        let text = "Then run `sudo lspci -vv` again.";
        assert_eq!(wrapped(text, 20), ["Then run", "`sudo lspci -vv`", "again."]);
        assert_eq!(wrapped(text, 14), ["Then run `sudo", "lspci -vv`", "again."]);
    }
}
