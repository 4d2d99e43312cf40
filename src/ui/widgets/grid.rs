//! Square matrices with a row and a column per place.

use std::ops::Range;

use ratatui::layout::Rect;

use super::canvas::Canvas;
use super::pen::Pen;
use crate::ui::layout::around;
use crate::ui::theme::Role;
use crate::ui::words;
use crate::units::{Rate, narrow};

const ROW_HEADING_WIDTH: u16 = 6;
/// A cell of a heat map is filled with colour from this share of the highest rate.
const LEAST_FILLED_SHARE: f64 = 0.1;

pub struct Grid {
    pub rows: Vec<String>,
    pub columns: Vec<String>,
    /// The row to point at and keep in view.
    pub selected: Option<usize>,
    pub narrowest_cell: u16,
    pub widest_cell: u16,
}

impl Grid {
    /// The width that shows `columns` cells of width `cell`.
    pub fn width(columns: usize, cell: u16) -> u16 {
        narrow::<u16>(columns).saturating_mul(cell).saturating_add(ROW_HEADING_WIDTH)
    }

    /// Draws the part that fits, and returns the rows shown. `paint` gets a row and a column.
    pub fn draw(
        &self,
        canvas: &mut Canvas<'_>,
        area: Rect,
        paint: impl Fn(&mut Pen<'_>, usize, usize),
    ) -> Range<usize> {
        let room = area.width.saturating_sub(ROW_HEADING_WIDTH);
        let width = self.cell_width(room);
        let focus = self.selected.unwrap_or(0);
        let columns = around(focus, self.columns.len(), room / width);
        let rows = around(focus, self.rows.len(), area.height.saturating_sub(1));
        self.write_column_headings(&mut canvas.row(area, 0), columns.clone(), width);
        for (line, row) in (1..).zip(rows.clone()) {
            let is_selected = self.selected == Some(row);
            let ink = if is_selected { Role::Key.bold() } else { Role::Muted.into() };
            let mut pen = canvas.row(area, line);
            pen.field(ROW_HEADING_WIDTH).pointer(is_selected).text(&self.rows[row], ink);
            for column in columns.clone() {
                paint(&mut pen.field(width), row, column);
            }
        }
        rows
    }

    fn cell_width(&self, room: u16) -> u16 {
        (room / narrow::<u16>(self.columns.len().max(1)))
            .clamp(self.narrowest_cell, self.widest_cell)
    }

    fn write_column_headings(&self, pen: &mut Pen<'_>, shown: Range<usize>, cell_width: u16) {
        let corner = if shown.len() < self.columns.len() { "… to→" } else { "to→" };
        pen.field(ROW_HEADING_WIDTH).right(corner, Role::Muted);
        for heading in &self.columns[shown] {
            pen.field(cell_width).right(heading, Role::Muted);
        }
    }
}

/// Draws a cell of a heat map: the rate in GB/s, on a colour that brightens towards `top`.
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
    let ink = if rate / top < LEAST_FILLED_SHARE { ink } else { ink.reversed() };
    pen.right(&text, ink).fill(' ', ink);
}
