//! Square matrices with a row and a column per place.

use std::ops::Range;

use ratatui::layout::Rect;

use super::{Canvas, Pen};
use crate::ui::layout::around;
use crate::ui::theme::Role;
use crate::ui::words;
use crate::units::{Rate, narrow};

const HEADING: u16 = 6;

pub struct Grid {
    pub rows: Vec<String>,
    pub columns: Vec<String>,
    /// The row to point at and keep in view.
    pub selected: Option<usize>,
    /// The least and the most width of a cell.
    pub cell: (u16, u16),
}

impl Grid {
    /// The width that shows `columns` cells of width `cell`.
    pub fn width(columns: usize, cell: u16) -> u16 {
        narrow::<u16>(columns).saturating_mul(cell).saturating_add(HEADING)
    }

    /// Draws the part that fits, and returns the rows shown. `paint` gets a row and a column.
    pub fn draw(
        &self,
        canvas: &mut Canvas<'_>,
        area: Rect,
        paint: impl Fn(&mut Pen<'_>, usize, usize),
    ) -> Range<usize> {
        let room = area.width.saturating_sub(HEADING);
        let width =
            (room / narrow::<u16>(self.columns.len().max(1))).clamp(self.cell.0, self.cell.1);
        let focus = self.selected.unwrap_or(0);
        let columns = around(focus, self.columns.len(), room / width);
        let rows = around(focus, self.rows.len(), area.height.saturating_sub(1));
        let mut pen = canvas.row(area, 0);
        let corner = if columns.len() < self.columns.len() { "… to→" } else { "to→" };
        pen.field(HEADING).right(corner, Role::Muted);
        for column in columns.clone() {
            pen.field(width).right(&self.columns[column], Role::Muted);
        }
        for (line, row) in (1..).zip(rows.clone()) {
            let selected = self.selected == Some(row);
            let ink = if selected { Role::Key.bold() } else { Role::Muted.into() };
            let mut pen = canvas.row(area, line);
            pen.field(HEADING).pointer(selected).text(&self.rows[row], ink);
            columns.clone().for_each(|column| paint(&mut pen.field(width), row, column));
        }
        rows
    }
}

/// A cell of a heat map: the rate in GB/s, on a colour that brightens towards `top`.
pub fn heat(pen: &mut Pen<'_>, mark: &str, rate: Rate, top: Rate, role: Role) {
    if words::is_idle(rate) {
        pen.right(&format!("{mark}0"), Role::Muted);
        return;
    }
    let mut text = format!("{mark}{}", rate.figure());
    pen.skip(1);
    if !pen.fits(&text) {
        text = format!("{mark}{:.0}", rate.in_gb());
    }
    let ink = role.shade(rate / top);
    let ink = if rate / top < 0.1 { ink } else { ink.reversed() };
    pen.right(&text, ink).fill(' ', ink);
}
