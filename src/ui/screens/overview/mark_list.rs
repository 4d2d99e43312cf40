//! The marks around the cursor, in words.

use ratatui::layout::Rect;

use super::timeline::OverviewTimeline;
use crate::sample::{Keyword, Mark, MarkKind};
use crate::ui::keymap::Action;
use crate::ui::layout::{Cut, around};
use crate::ui::marks;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Pen};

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
    let shown = around(latest, marks.len(), inside.height);
    canvas.position(panel, &shown, marks.len());
    for mark in &marks[shown] {
        let row = inside.cut_top(1);
        write_mark(&mut canvas.row(row, 0), mark, timeline);
        canvas.on_click(row, Action::GoTo(mark.at));
    }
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

fn write_mark(pen: &mut Pen<'_>, mark: &Mark, timeline: OverviewTimeline<'_>) {
    let is_current = mark.at == timeline.scene.model.now();
    let sign = marks::sign(mark.kind);
    let time = timeline.local_time(mark.at, timeline.list_format());
    pen.pointer(is_current).text(&time, if is_current { Role::Key } else { Role::Muted });
    pen.skip(1).text(sign.sign, sign.role.bold()).skip(1);
    pen.text(
        &marks::sentence(mark),
        if is_current { Role::Text.bold() } else { Role::Text.into() },
    );
}
