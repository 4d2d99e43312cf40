//! Finds the cells in which one frame differs from the next.

use std::ops::Range;

use crate::ui::{CellStyle, ScreenBuffer, ScreenCell};

/// Neighbouring cells that have changed, and can be written in one style.
pub struct ChangedRun {
    pub y: u16,
    pub columns: Range<usize>,
    /// Blanks have no style of their own, so they take that of the nearest other run in their row.
    pub style: Option<CellStyle>,
}

/// Lists the runs row by row, from the top left. Both frames must have the same size.
pub fn changed_runs(shown: &ScreenBuffer, next: &ScreenBuffer) -> Vec<ChangedRun> {
    let mut runs = Vec::new();
    for (y, (old, new)) in (0..).zip(shown.rows().zip(next.rows())) {
        let first_of_row = runs.len();
        RowPair { y, old, new }.add_runs(&mut runs);
        lend_styles_to_blanks(&mut runs[first_of_row..]);
    }
    runs
}

struct RowPair<'a> {
    y: u16,
    old: &'a [ScreenCell],
    new: &'a [ScreenCell],
}

impl RowPair<'_> {
    fn add_runs(&self, runs: &mut Vec<ChangedRun>) {
        let mut from = 0;
        while let Some(x) = self.first_difference(from) {
            let columns = self.inseparable_from(x);
            let first = self.new[columns.start];
            let style = (!first.is_blank()).then_some(first.style);
            from = columns.end;
            match runs.last_mut().filter(|last| last.y == self.y && last.style == style) {
                Some(last) if last.columns.end == columns.start => last.columns.end = columns.end,
                _ => runs.push(ChangedRun { y: self.y, columns, style }),
            }
        }
    }

    fn first_difference(&self, from: usize) -> Option<usize> {
        let (old, new) = (self.old, &self.new[..self.old.len()]);
        let mut x = from;
        while x < old.len() && old[x].bits() == new[x].bits() {
            x += 1;
        }
        (x < old.len()).then_some(x)
    }

    /// Overwriting half of a wide character leaves its other half to the terminal's whim, so the
    /// columns that one joins, in either frame, are always written together.
    fn inseparable_from(&self, x: usize) -> Range<usize> {
        let mut columns = x..x + 1;
        while columns.start > 0 && self.is_wide_at(columns.start - 1) {
            columns.start -= 1;
        }
        while columns.end < self.new.len() && self.is_wide_at(columns.end - 1) {
            columns.end += 1;
        }
        columns
    }

    fn is_wide_at(&self, x: usize) -> bool {
        self.old[x].is_wide() || self.new[x].is_wide()
    }
}

/// Blanks are then written along with their neighbours, which saves moving the cursor to them.
fn lend_styles_to_blanks(row: &mut [ChangedRun]) {
    for index in 0..row.len() {
        if row[index].style.is_none() {
            row[index].style = nearest_style(row, index);
        }
    }
}

fn nearest_style(row: &[ChangedRun], index: usize) -> Option<CellStyle> {
    let blanks = &row[index].columns;
    let before = row[..index].last().filter(|run| suits_blanks(run));
    let after = row[index + 1..].iter().find(|run| suits_blanks(run));
    match (before, after) {
        (Some(before), Some(after))
            if after.columns.start - blanks.end < blanks.start - before.columns.end =>
        {
            after.style
        }
        _ => before.or(after)?.style,
    }
}

fn suits_blanks(run: &ChangedRun) -> bool {
    run.style.is_some_and(|style| !style.is_reversed)
}
