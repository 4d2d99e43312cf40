//! Tables whose columns give way, least important first, as the window narrows.

use std::ops::Range;

use ratatui::layout::Rect;

use super::canvas::Canvas;
use super::pen::Pen;
use crate::ui::keymap::Action;
use crate::ui::theme::Role;
use crate::ui::words::Phrase;
use crate::units::narrow;

type Painter<'a, T> = Box<dyn Fn(&mut Pen<'_>, &T) + 'a>;

pub struct Column<'a, T> {
    title: String,
    width: u16,
    /// The column grows up to this width where there is room to spare.
    widest: u16,
    /// In a narrow window the columns of the highest rank are dropped first. Rank 0 is never dropped.
    rank: u8,
    is_right_aligned: bool,
    paint: Painter<'a, T>,
}

impl<'a, T> Column<'a, T> {
    pub fn new(title: &str, width: u16, paint: impl Fn(&mut Pen<'_>, &T) + 'a) -> Self {
        let paint = Box::new(paint);
        Self {
            title: title.to_owned(),
            width,
            widest: width,
            rank: 0,
            is_right_aligned: false,
            paint,
        }
    }

    pub fn text(title: &str, width: u16, phrase: impl Fn(&T) -> Phrase + 'a) -> Self {
        Self::new(title, width, move |pen, row| _ = pen.say(&phrase(row)))
    }

    pub fn number(title: &str, width: u16, phrase: impl Fn(&T) -> Phrase + 'a) -> Self {
        Self {
            is_right_aligned: true,
            ..Self::new(title, width, move |pen, row| _ = pen.say_right(&phrase(row)))
        }
    }

    pub fn up_to(self, widest: u16) -> Self {
        Self { widest, ..self }
    }

    pub fn rank(self, rank: u8) -> Self {
        Self { rank, ..self }
    }

    pub fn blank_where(self, is_blank: fn(&T) -> bool) -> Self
    where
        T: 'a,
    {
        let paint = self.paint;
        let unless_blank = move |pen: &mut Pen<'_>, row: &T| {
            if !is_blank(row) {
                paint(pen, row);
            }
        };
        Self { paint: Box::new(unless_blank), ..self }
    }

    fn room_to_grow(&self) -> u16 {
        self.widest.saturating_sub(self.width)
    }
}

/// A table that fills a panel, with its headings in the upper border.
pub struct Table<'a, T> {
    columns: Vec<Column<'a, T>>,
    panel: Rect,
    inside: Rect,
    gap: u16,
    selected: Option<usize>,
    on_click: Option<fn(usize) -> Action>,
}

impl<'a, T> Table<'a, T> {
    pub fn new(canvas: &mut Canvas<'_>, panel: Rect, columns: Vec<Column<'a, T>>) -> Self {
        let inside = canvas.panel(panel, "", Role::Text);
        let mut table = Self { columns, panel, inside, gap: 1, selected: None, on_click: None };
        table.fit_columns();
        table.draw_headings(canvas);
        table
    }

    pub fn selectable(self, selected: usize, on_click: fn(usize) -> Action) -> Self {
        Self { selected: Some(selected), on_click: Some(on_click), ..self }
    }

    pub fn inside(&self) -> Rect {
        self.inside
    }

    /// The width includes the pointer's column at the left and a margin at the right.
    fn width(&self) -> u16 {
        let columns: u16 = self.columns.iter().map(|column| column.width + self.gap).sum();
        (columns + 2).saturating_sub(self.gap)
    }

    fn spare_width(&self) -> u16 {
        self.inside.width.saturating_sub(self.width())
    }

    fn fit_columns(&mut self) {
        self.drop_columns_until_the_rest_fit();
        if self.spare_width() >= narrow(self.columns.len() * 2) {
            self.gap = 2;
        }
        self.grow_columns();
    }

    fn drop_columns_until_the_rest_fit(&mut self) {
        while self.width() > self.inside.width {
            let ranks = self.columns.iter().map(|column| column.rank);
            let Some(highest) = ranks.max().filter(|rank| *rank > 0) else { break };
            self.columns.retain(|column| column.rank != highest);
        }
    }

    /// All the columns that can grow do so alike, so that meters of one kind keep one scale.
    fn grow_columns(&mut self) {
        while let Some(step) = self.next_growth() {
            for column in self.columns.iter_mut().filter(|column| column.room_to_grow() > 0) {
                column.width += step;
            }
        }
    }

    /// The most that every column which can still grow may gain, unless that is nothing.
    fn next_growth(&self) -> Option<u16> {
        let rooms = self.columns.iter().map(Column::room_to_grow).filter(|room| *room > 0);
        let least_room = rooms.clone().min()?;
        let fair_share = self.spare_width() / narrow::<u16>(rooms.count());
        (fair_share > 0).then_some(least_room.min(fair_share))
    }

    fn draw_headings(&self, canvas: &mut Canvas<'_>) {
        let mut edge = canvas.top_edge(self.panel);
        for (index, column) in self.columns.iter().enumerate() {
            // A heading's spaces lie in the gaps on both sides of its column.
            let slack = column.width.saturating_sub(narrow(column.title.chars().count()));
            let before = if column.is_right_aligned { slack } else { 0 };
            let start = edge.rest();
            if !column.title.is_empty() {
                let ink = if index == 0 { Role::Text.bold() } else { Role::Muted.into() };
                edge.skip(before).text(&format!(" {} ", column.title), ink);
            }
            edge = canvas.row(start, 0);
            edge.skip(column.width + self.gap);
        }
    }

    /// Draws the `shown` part of `rows`.
    pub fn rows(&self, canvas: &mut Canvas<'_>, rows: &[T], shown: &Range<usize>) {
        for (line, index) in (0..self.inside.height).zip(shown.clone()) {
            let mut pen = canvas.row(self.inside, line);
            let area = pen.rest();
            pen.pointer(self.selected == Some(index));
            for column in &self.columns {
                (column.paint)(&mut pen.field(column.width), &rows[index]);
                pen.skip(self.gap);
            }
            if let Some(action) = self.on_click {
                canvas.on_click(area, action(index));
            }
        }
        canvas.position(self.panel, shown, rows.len());
    }

    /// Writes a remark in place of rows.
    pub fn remark(&self, canvas: &mut Canvas<'_>, text: &str) {
        canvas.row(self.inside, 0).skip(1).text(text, Role::Muted);
    }
}
