//! The marks around the cursor, in words.

use std::ops::Range;

use ratatui::layout::Rect;

use super::timeline::OverviewTimeline;
use crate::sample::{Keyword, Mark, MarkKind};
use crate::ui::keymap::Action;
use crate::ui::layout::Cut;
use crate::ui::marks;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Pen};
use crate::units::narrow;

/// A pointer comes before a mark's time, and a sign between two spaces after it.
const AROUND_THE_TIME: u16 = 4;

pub fn draw(canvas: &mut Canvas<'_>, panel: Rect, timeline: OverviewTimeline<'_>) {
    let OverviewTimeline { overview, scene, .. } = timeline;
    let mut inside = canvas.panel(panel, "", Role::Text);
    write_counts(canvas.top_edge(panel).text(" Marks ", Role::Text.bold()), timeline);
    let marks = overview.marks();
    if marks.is_empty() && overview.is_complete() {
        let text = " No fault, warning, full GPU or exit was recorded.";
        canvas.row(inside, 0).text(text, Role::Muted);
    }
    let latest = overview.count_up_to(scene.model.now()).saturating_sub(1);
    let room = usize::from(inside.height);
    let shown = marks_that_fit(marks.len(), latest, room, |index| {
        sentence_lines(&marks[index], inside, timeline).len()
    });
    canvas.position(panel, &shown, marks.len());
    for mark in &marks[shown] {
        let lines = sentence_lines(mark, inside, timeline);
        let rows = inside.cut_top(narrow(lines.len()));
        draw_mark(canvas, rows, mark, &lines, timeline);
        canvas.on_click(rows, Action::GoTo(mark.at));
    }
}

/// Takes marks from either side of the `middle` one in turn, for as long as they fit whole.
fn marks_that_fit(
    count: usize,
    middle: usize,
    mut room: usize,
    height_of: impl Fn(usize) -> usize,
) -> Range<usize> {
    let mut shown = middle..middle;
    loop {
        let earlier = shown.start.checked_sub(1).filter(|_| !shown.is_empty());
        let later = Some(shown.end).filter(|next| *next < count);
        let has_more_after = shown.end - middle > middle - shown.start;
        let in_turn = if has_more_after { [earlier, later] } else { [later, earlier] };
        let mut candidates = in_turn.into_iter().flatten();
        let Some(next) = candidates.find(|next| *next == middle || height_of(*next) <= room) else {
            return shown;
        };
        room = room.saturating_sub(height_of(next));
        shown = shown.start.min(next)..shown.end.max(next + 1);
    }
}

fn sentence_indent(time: &str) -> u16 {
    narrow::<u16>(time.chars().count()) + AROUND_THE_TIME
}

fn sentence_lines(mark: &Mark, inside: Rect, timeline: OverviewTimeline<'_>) -> Vec<String> {
    let indent = sentence_indent(&timeline.local_time(mark.at, timeline.list_format()));
    let width = inside.width.saturating_sub(indent).max(1);
    let sentence = marks::sentence(mark);
    textwrap::wrap(&sentence, usize::from(width)).into_iter().map(String::from).collect()
}

/// The counts are the legend of the signs as well.
fn write_counts(pen: &mut Pen<'_>, timeline: OverviewTimeline<'_>) {
    for &kind in MarkKind::ALL.iter().rev() {
        let count = timeline.overview.marks().iter().filter(|mark| mark.kind == kind).count();
        if count > 0 {
            let sign = marks::sign(kind);
            let plural = if count > 1 && kind != MarkKind::Full { "s" } else { "" };
            pen.text(&format!(" {} ", sign.sign), sign.role.bold());
            pen.text(&format!("{count} {kind}{plural} "), Role::Muted);
        }
    }
    if timeline.overview.marks_left_out > 0 {
        pen.caption(&format!("{} lesser left out", timeline.overview.marks_left_out), Role::Muted);
    }
}

fn draw_mark(
    canvas: &mut Canvas<'_>,
    rows: Rect,
    mark: &Mark,
    lines: &[String],
    timeline: OverviewTimeline<'_>,
) {
    let is_current = mark.at == timeline.scene.model.now();
    let sign = marks::sign(mark.kind);
    let time = timeline.local_time(mark.at, timeline.list_format());
    let mut pen = canvas.row(rows, 0);
    pen.pointer(is_current).text(&time, if is_current { Role::Key } else { Role::Muted });
    pen.skip(1).text(sign.sign, sign.role.bold());
    let ink = if is_current { Role::Text.bold() } else { Role::Text.into() };
    for (row, line) in (0..rows.height).zip(lines) {
        canvas.row(rows, row).skip(sentence_indent(&time)).text(line, ink);
    }
}
