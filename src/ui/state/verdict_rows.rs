//! The most rows that the Job tab's present verdict has needed. Only drawing finds that out.

use std::cell::Cell;

use crate::model::job::Bound;

#[derive(Clone, Copy, Default)]
struct Tallest {
    bound: Option<Bound>,
    width: u16,
    rows: u16,
}

#[derive(Default)]
pub struct VerdictRows(Cell<Tallest>);

impl VerdictRows {
    /// Another verdict or another width starts afresh.
    pub fn at_least(&self, needed: u16, bound: Option<Bound>, width: u16) -> u16 {
        let before = self.0.get();
        let is_same = before.bound == bound && before.width == width;
        let rows = if is_same { before.rows.max(needed) } else { needed };
        self.0.set(Tallest { bound, width, rows });
        rows
    }
}
