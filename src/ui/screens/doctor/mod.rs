//! The Doctor tab: findings with their evidence, what was checked, and the timeline.

mod checks;
mod condition;
mod counters;
mod findings;
mod gpus;
mod timeline;

pub use findings::{brief, summary_with_end};
use ratatui::layout::Rect;
pub use timeline::{events, folded_events};

use super::lab;
use super::scene::Scene;
use crate::sample::{EventKind, ExperimentName, Measurement, Verdict};
use crate::ui::layout::{Cut, VERY_WIDE, WIDE, framed};
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Document};
use crate::units::counted;

const WIDEST_SIDEBAR: u16 = 68;
const LEAST_CHECKS_HEIGHT: u16 = 7;
/// The table of counters is shown only if it leaves the checks this many rows.
const CHECKS_HEIGHT_BELOW_COUNTERS: u16 = 12;
/// In a narrow window the checks come after the timeline, so it is kept short.
const MOST_EVENTS_IN_ONE_COLUMN: usize = 20;

pub fn draw(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    lab::progress(canvas, &mut area, scene);
    if area.width >= WIDE {
        draw_two_columns(canvas, area, scene);
    } else {
        draw_one_column(canvas, area, scene);
    }
}

fn draw_one_column(canvas: &mut Canvas<'_>, area: Rect, scene: Scene<'_>) {
    let mut page = Document::within(area);
    findings::describe(&mut page, scene);
    page.heading(&format!("Timeline ({})", scene.zone_name()));
    events(&mut page, scene, &[EventKind::Health], MOST_EVENTS_IN_ONE_COLUMN);
    condition::describe(&mut page, scene);
    checks::describe(&mut page, scene.view.report);
    draw_findings_panel(canvas, area, scene, &page);
}

/// The findings come first. If they leave room, a row for each GPU and the checks lie below them.
fn draw_two_columns(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    let sidebar_width = (area.width * 2 / 5).min(WIDEST_SIDEBAR);
    let mut findings = Document::within(Rect { width: area.width - sidebar_width, ..area });
    findings::describe(&mut findings, scene);
    let mut driver = Document::within(Rect { width: sidebar_width, ..area });
    condition::describe(&mut driver, scene);

    let top_height = framed(findings.height().max(driver.height()).into());
    let Some(spare_rows) = area.height.checked_sub(top_height + LEAST_CHECKS_HEIGHT) else {
        draw_sidebar(canvas, area.cut_right(sidebar_width), scene);
        return draw_findings_panel(canvas, area, scene, &findings);
    };
    let mut top = area.cut_top(top_height);
    let inside = canvas.titled(top.cut_right(sidebar_width), "Condition", Role::Text, "");
    driver.draw(canvas, inside);
    draw_findings_panel(canvas, top, scene, &findings);
    if spare_rows >= framed(1) {
        gpus::draw(canvas, area.cut_top(framed(scene.model.gpus.len()).min(spare_rows)), scene);
    }
    let tests: Vec<&Measurement> = scene.model.results_of(ExperimentName::Doctor).collect();
    if tests.is_empty() {
        draw_counters_and_checks(canvas, area, scene, sidebar_width);
    } else {
        draw_tests(canvas, area, scene, sidebar_width, tests);
    }
}

/// What was not checked has a pane of its own in a very wide window, and else follows the timeline.
fn draw_counters_and_checks(
    canvas: &mut Canvas<'_>,
    mut area: Rect,
    scene: Scene<'_>,
    sidebar_width: u16,
) {
    let (report, scroll) = (scene.view.report, &scene.state.scroll);
    let counters_height = framed(scene.model.gpus.len());
    if area.height >= counters_height + CHECKS_HEIGHT_BELOW_COUNTERS {
        counters::draw(canvas, area.cut_top(counters_height), scene);
    }
    let has_three_panes = area.width >= VERY_WIDE;
    let sidebar = area.cut_right(sidebar_width);
    let mut timeline = timeline_page(scene, sidebar);
    if has_three_panes {
        let panel = area.cut_right(area.width * 9 / 20);
        let count = counted(report.not_checked.len(), "check");
        let inside = canvas.titled(panel, "Not checked", Role::Text, &count);
        checks::by_reason_skipped(report, panel).draw_scrolled(canvas, panel, inside, scroll);
    } else {
        checks::list_not_checked(&mut timeline, report);
    }
    let inside =
        canvas.titled(area, "Checked", Role::Text, &counted(report.checked.len(), "check"));
    checks::in_columns(report, area).draw_scrolled(canvas, area, inside, scroll);
    draw_timeline_panel(canvas, sidebar, scene, &timeline);
}

/// The active test's copies push the list of checks into the sidebar.
fn draw_tests(
    canvas: &mut Canvas<'_>,
    mut area: Rect,
    scene: Scene<'_>,
    sidebar_width: u16,
    mut tests: Vec<&Measurement>,
) {
    let sidebar = area.cut_right(sidebar_width);
    if scene.view.status.progress.is_none() {
        sort_troubled_first(&mut tests);
    }
    lab::bars::draw(canvas, area, scene, "Test copies", &tests);
    let mut timeline = timeline_page(scene, sidebar);
    checks::describe(&mut timeline, scene.view.report);
    draw_timeline_panel(canvas, sidebar, scene, &timeline);
}

fn timeline_page(scene: Scene<'_>, panel: Rect) -> Document {
    let mut page = Document::within(panel);
    events(&mut page, scene, &[EventKind::Health], usize::MAX);
    page
}

fn draw_findings_panel(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>, page: &Document) {
    let count = counted(scene.view.report.findings.len(), "finding");
    let inside = canvas.titled(panel, "Findings", Role::Text, &count);
    page.draw_scrolled(canvas, panel, inside, &scene.state.scroll);
}

fn draw_sidebar(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    let scroll = &scene.state.scroll;

    let mut checked = Document::within(area);
    condition::describe(&mut checked, scene);
    checks::describe(&mut checked, scene.view.report);
    let panel = area.cut_top((checked.height() + 2).min(area.height * 3 / 4));
    let inside = canvas.titled(panel, "Checks", Role::Text, "");
    checked.draw_scrolled(canvas, panel, inside, scroll);

    draw_timeline_panel(canvas, area, scene, &timeline_page(scene, area));
}

fn draw_timeline_panel(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>, page: &Document) {
    let order = format!("{}, newest first", scene.zone_name());
    let inside = canvas.titled(panel, "Timeline", Role::Text, &order);
    page.draw_scrolled(canvas, panel, inside, &scene.state.scroll);
}

/// Failed copies come first and slow ones next. Among equals, those without a rate come last.
fn sort_troubled_first(tests: &mut [&Measurement]) {
    tests.sort_by_key(|test| {
        let has_failed = test.flow.failure.is_some();
        let is_slow = test.judgement.verdict == Some(Verdict::Slow);
        (!has_failed, !is_slow, test.rate.is_none())
    });
}
