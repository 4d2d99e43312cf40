//! The surface that a frame is drawn on, and the places on it that answer a click.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Modifier;
use unicode_width::UnicodeWidthStr;

use super::Pen;
use crate::ui::keymap::{self, Action};
use crate::ui::theme::{Ink, Role, Theme};

pub struct Canvas<'a> {
    pub buffer: &'a mut Buffer,
    pub theme: Theme,
    /// Later entries lie on top.
    pub targets: Vec<(Rect, Action)>,
}

impl Canvas<'_> {
    /// A pen for one row of `area`. Past the last row it writes nothing.
    pub fn row(&mut self, area: Rect, row: u16) -> Pen<'_> {
        let y = area.y.saturating_add(row);
        let line = Rect { y, height: u16::from(row < area.height), ..area };
        Pen::new(self.buffer, self.theme, line)
    }

    pub fn on_click(&mut self, area: Rect, action: Action) {
        self.targets.push((area, action));
    }

    /// Draws a border with a title, and returns what is inside.
    pub fn panel(&mut self, area: Rect, title: &str, ink: impl Into<Ink>) -> Rect {
        if area.height < 2 || area.width < 4 {
            return Rect::default();
        }
        for (row, left, right) in [(0, '╭', '╮'), (area.height - 1, '╰', '╯')] {
            let line = std::iter::repeat_n('─', usize::from(area.width) - 2);
            self.row(area, row).glyphs([left].into_iter().chain(line).chain([right]), Role::Faint);
        }
        for row in 1..area.height - 1 {
            let mut pen = self.row(area, row);
            pen.repeat('│', 1, Role::Faint).skip(area.width - 2).repeat('│', 1, Role::Faint);
        }
        if !title.is_empty() {
            self.top_edge(area).text(&format!(" {title} "), ink);
        }
        area.inner(Margin::new(1, 1))
    }

    /// A panel with a remark at the right of its title, and a margin inside.
    pub fn titled(&mut self, area: Rect, title: &str, role: Role, remark: &str) -> Rect {
        let inside = self.panel(area, "", role);
        self.top_edge(area).text(&format!(" {title} "), role.bold()).caption(remark, Role::Muted);
        inside.inner(Margin::new(1, 0))
    }

    pub fn top_edge(&mut self, panel: Rect) -> Pen<'_> {
        self.row(Self::edges(panel), 0)
    }

    pub fn bottom_edge(&mut self, panel: Rect) -> Pen<'_> {
        self.row(Self::edges(panel), panel.height.saturating_sub(1))
    }

    fn edges(panel: Rect) -> Rect {
        if panel.height < 2 { Rect::default() } else { panel.inner(Margin::new(1, 0)) }
    }

    /// Says which rows are shown, unless all are.
    pub fn position(&mut self, panel: Rect, shown: &Range<usize>, total: usize) {
        if shown.len() < total && !shown.is_empty() {
            let arrows = ["↑", "↓", "↑↓"];
            let arrows =
                arrows[usize::from(shown.end < total) * (1 + usize::from(shown.start > 0))];
            let text = format!("{arrows} {}-{} of {total}", shown.start + 1, shown.end);
            self.bottom_edge(panel).caption(&text, Role::Key);
        }
    }

    /// Names keys in a panel's lower border.
    pub fn hints(&mut self, panel: Rect, hints: &[(Action, &str)]) {
        let mut edge = self.bottom_edge(panel).rest();
        for (action, word) in hints {
            let mut pen = self.row(edge, 0);
            pen.text(&format!(" {}", keymap::label_of(*action)), Role::Key.bold());
            let rest = pen.text(&format!(" {word} "), Role::Muted).skip(1).rest();
            self.on_click(Rect { width: edge.width - rest.width, ..edge }, *action);
            edge = rest;
        }
    }

    /// Fades what is drawn in `area`, so that a panel over it stands out.
    pub fn fade(&mut self, area: Rect) {
        let color = self.theme.color(Role::Faint.into());
        for position in area.intersection(self.buffer.area).positions() {
            let cell = &mut self.buffer[position];
            (cell.fg, cell.modifier) = (color, Modifier::empty());
        }
    }

    /// Empties `area`, for a panel that lies over others.
    pub fn clear(&mut self, area: Rect) {
        for position in area.intersection(self.buffer.area).positions() {
            self.buffer[position].reset();
        }
        // A wide character just outside would reach into it.
        for y in area.top()..area.bottom() {
            let outside = area.x.checked_sub(1).and_then(|x| self.buffer.cell_mut((x, y)));
            if let Some(cell) = outside.filter(|cell| cell.symbol().width() > 1) {
                cell.reset();
            }
        }
    }
}
