//! The surface that a frame is drawn on, and the places on it that answer a click.

use std::ops::Range;

use ratatui::layout::{Margin, Position, Rect};

use super::pen::Pen;
use crate::ui::keymap::{self, Action};
use crate::ui::screen_buffer::{ScreenBuffer, ScreenCell};
use crate::ui::theme::{Ink, Role, Theme};

pub struct ClickTarget {
    pub area: Rect,
    pub action: Action,
}

/// What a click on this cell does.
pub fn action_at(targets: &[ClickTarget], column: u16, row: u16) -> Option<Action> {
    let topmost =
        targets.iter().rfind(|target| target.area.contains(Position::new(column, row)))?;
    Some(topmost.action)
}

/// An action whose key is named in a panel's border.
pub struct KeyHint {
    pub action: Action,
    /// These words follow the key, and say what it does in this panel.
    pub caption: &'static str,
}

pub struct Canvas<'a> {
    pub buffer: &'a mut ScreenBuffer,
    pub theme: Theme,
    /// Where targets overlap, the later one lies on top.
    pub click_targets: Vec<ClickTarget>,
}

impl Canvas<'_> {
    /// A pen for one row of `area`. Past the last row it writes nothing.
    pub fn row(&mut self, area: Rect, row: u16) -> Pen<'_> {
        let y = area.y.saturating_add(row);
        let line = Rect { y, height: u16::from(row < area.height), ..area };
        Pen::new(self.buffer, self.theme, line)
    }

    pub fn on_click(&mut self, area: Rect, action: Action) {
        self.click_targets.push(ClickTarget { area, action });
    }

    /// Draws a border with a title, and returns what is inside.
    pub fn panel(&mut self, area: Rect, title: &str, ink: impl Into<Ink>) -> Rect {
        if area.height < 2 || area.width < 4 {
            return Rect::default();
        }
        self.horizontal_border(area, 0, '╭', '╮');
        self.horizontal_border(area, area.height - 1, '╰', '╯');
        self.vertical_borders(area);
        if !title.is_empty() {
            self.top_edge(area).text(&format!(" {title} "), ink);
        }
        area.inner(Margin::new(1, 1))
    }

    /// One cell is drawn and the rest are copies of it, which is far cheaper than a pen for each.
    fn vertical_borders(&mut self, panel: Rect) {
        let sides = panel.inner(Margin::new(0, 1));
        self.row(sides, 0).repeat('│', 1, Role::Faint);
        let Some(&drawn) = self.buffer.row(sides.y).get(usize::from(sides.x)) else { return };
        for y in sides.top()..sides.bottom() {
            let row = self.buffer.row_mut(y);
            for x in [panel.left(), panel.right() - 1] {
                if let Some(cell) = row.get_mut(usize::from(x)) {
                    *cell = drawn;
                }
            }
        }
    }

    fn horizontal_border(&mut self, panel: Rect, row: u16, left_corner: char, right_corner: char) {
        let mut pen = self.row(panel, row);
        pen.repeat(left_corner, 1, Role::Faint).repeat('─', panel.width - 2, Role::Faint);
        pen.repeat(right_corner, 1, Role::Faint);
    }

    /// Draws a panel with a remark at the right of its title. Returns what is inside, less a margin.
    pub fn titled(&mut self, area: Rect, title: &str, role: Role, remark: &str) -> Rect {
        let inside = self.untitled(area);
        self.top_edge(area).text(&format!(" {title} "), role.bold()).caption(remark, Role::Muted);
        inside
    }

    /// Draws a panel whose caller writes the title. Returns what is inside, less a margin.
    pub fn untitled(&mut self, area: Rect) -> Rect {
        self.panel(area, "", Role::Text).inner(Margin::new(1, 0))
    }

    pub fn top_edge(&mut self, panel: Rect) -> Pen<'_> {
        self.row(Self::between_corners(panel), 0)
    }

    pub fn bottom_edge(&mut self, panel: Rect) -> Pen<'_> {
        self.row(Self::between_corners(panel), panel.height.saturating_sub(1))
    }

    fn between_corners(panel: Rect) -> Rect {
        if panel.height < 2 { Rect::default() } else { panel.inner(Margin::new(1, 0)) }
    }

    /// Says in a panel's lower border which rows are shown, unless all are.
    pub fn position(&mut self, panel: Rect, shown: &Range<usize>, total: usize) {
        if shown.len() < total && !shown.is_empty() {
            let arrows = match (shown.start > 0, shown.end < total) {
                (true, true) => "↑↓",
                (false, true) => "↓",
                (_, false) => "↑",
            };
            let text = format!("{arrows} {}-{} of {total}", shown.start + 1, shown.end);
            self.bottom_edge(panel).caption(&text, Role::Key);
        }
    }

    /// Names the keys of some actions in a panel's lower border, where they also answer a click.
    pub fn hints(&mut self, panel: Rect, hints: &[KeyHint]) {
        let mut edge = self.bottom_edge(panel).rest();
        for KeyHint { action, caption } in hints {
            let mut pen = self.row(edge, 0);
            pen.text(&format!(" {}", keymap::label_of(*action)), Role::Key.bold());
            let rest = pen.text(&format!(" {caption} "), Role::Muted).skip(1).rest();
            self.on_click(Rect { width: edge.width - rest.width, ..edge }, *action);
            edge = rest;
        }
    }

    /// Fades what is drawn in `area`, so that a panel over it stands out.
    pub fn fade(&mut self, area: Rect) {
        let style = self.theme.style(Role::Faint.into());
        for y in area.top()..area.bottom() {
            for cell in self.cells_in(area, y) {
                *cell = cell.restyled(style);
            }
        }
    }

    /// Empties `area`, for a panel that lies over others.
    pub fn clear(&mut self, area: Rect) {
        let left_neighbours = Rect { x: area.x.saturating_sub(1), width: 1, ..area };
        for y in area.top()..area.bottom() {
            self.cells_in(area, y).fill(ScreenCell::BLANK);
            // A wide character just outside would reach into it.
            for cell in self.cells_in(left_neighbours, y).iter_mut().filter(|cell| cell.is_wide()) {
                *cell = ScreenCell::BLANK;
            }
        }
    }

    fn cells_in(&mut self, area: Rect, y: u16) -> &mut [ScreenCell] {
        let row = self.buffer.row_mut(y);
        let end = usize::from(area.right()).min(row.len());
        row.get_mut(area.left().into()..end).unwrap_or_default()
    }
}
