//! Cutting the window into panes, and choosing the rows that a pane shows.

use std::cell::Cell;
use std::ops::Range;

use ratatui::layout::{Rect, Size};

use crate::units::narrow;

pub const SMALLEST: Size = Size::new(60, 16);
/// From this width, panes that would be stacked or left out stand side by side.
pub const WIDE: u16 = 110;
/// From this width there is room for a third column.
pub const VERY_WIDE: u16 = 160;
/// From this height of a tab's body there is room for another row of panes.
pub const TALL: u16 = 30;

/// Each method takes a piece off an area, or all that is left of it.
pub trait Cut {
    fn cut_top(&mut self, rows: u16) -> Rect;
    fn cut_bottom(&mut self, rows: u16) -> Rect;
    fn cut_left(&mut self, columns: u16) -> Rect;
    fn cut_right(&mut self, columns: u16) -> Rect;
}

impl Cut for Rect {
    fn cut_top(&mut self, rows: u16) -> Rect {
        let piece = Self { height: rows.min(self.height), ..*self };
        self.y = piece.bottom();
        self.height -= piece.height;
        piece
    }

    fn cut_bottom(&mut self, rows: u16) -> Rect {
        let kept = self.cut_top(self.height.saturating_sub(rows));
        std::mem::replace(self, kept)
    }

    fn cut_left(&mut self, columns: u16) -> Rect {
        let piece = Self { width: columns.min(self.width), ..*self };
        self.x = piece.right();
        self.width -= piece.width;
        piece
    }

    fn cut_right(&mut self, columns: u16) -> Rect {
        let kept = self.cut_left(self.width.saturating_sub(columns));
        std::mem::replace(self, kept)
    }
}

/// Cuts an area into `count` panes of equal width.
pub fn side_by_side(mut area: Rect, count: usize) -> impl Iterator<Item = Rect> {
    (1..=count).rev().map(move |remaining| area.cut_left(area.width / narrow::<u16>(remaining)))
}

/// Cuts an area into `count` panes of equal height.
pub fn stacked(mut area: Rect, count: usize) -> impl Iterator<Item = Rect> {
    (1..=count).rev().map(move |remaining| area.cut_top(area.height / narrow::<u16>(remaining)))
}

pub fn centered(area: Rect, width: u16, height: u16) -> Rect {
    let (width, height) = (width.min(area.width), height.min(area.height));
    Rect::new(area.x + (area.width - width) / 2, area.y + (area.height - height) / 2, width, height)
}

/// The height of a panel with `rows` inside its border.
pub fn framed(rows: usize) -> u16 {
    narrow::<u16>(rows).saturating_add(2)
}

/// The items to show so that `selected` is among them.
pub fn around(selected: usize, total: usize, room: u16) -> Range<usize> {
    let room = usize::from(room).min(total);
    let first = selected.saturating_sub(room / 2).min(total - room);
    first..first + room
}

/// The nearest index within `0..count`.
pub fn clamped(index: usize, count: usize) -> usize {
    index.min(count.saturating_sub(1))
}

/// Moves an index within `0..count`, stopping at the ends.
pub fn moved(index: usize, by: isize, count: usize) -> usize {
    clamped(index.saturating_add_signed(by), count)
}

/// Moves an index within `0..count`, going round at the ends.
pub fn cycled(index: usize, by: isize, count: usize) -> usize {
    let count = count.max(1).cast_signed();
    (index.cast_signed() + by % count).rem_euclid(count).cast_unsigned()
}

/// How far the panes of a screen are scrolled. Only drawing finds out how far they can go.
#[derive(Clone, Debug, Default)]
pub struct Scroll {
    offset: usize,
    largest_offset: Cell<usize>,
}

impl Scroll {
    pub fn by(&mut self, rows: isize) {
        self.offset = moved(self.offset, rows, self.largest_offset.get() + 1);
    }

    /// The rows to show of a pane that has `total` of them and `room` for some.
    pub fn window(&self, total: usize, room: u16) -> Range<usize> {
        let room = usize::from(room).min(total);
        self.largest_offset.set(self.largest_offset.get().max(total - room));
        let first = self.offset.min(total - room);
        first..first + room
    }
}
