//! The Doctor tab: findings with their evidence, what was checked, and the timeline.

mod checks;
mod condition;
mod findings;
mod timeline;

pub use findings::{brief, summary_with_end};
use ratatui::layout::Rect;
pub use timeline::{events, folded_events};

use super::lab;
use super::scene::Scene;
use super::traffic::charts;
use crate::model::Gpu;
use crate::sample::{EventKind, ExperimentName, Measurement, Verdict};
use crate::ui::layout::{Cut, WIDE};
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Document};
use crate::units::counted;

const WIDEST_SIDEBAR: u16 = 64;
const LEAST_MEASUREMENTS_HEIGHT: u16 = 7;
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

fn draw_two_columns(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    draw_sidebar(canvas, area.cut_right((area.width * 2 / 5).min(WIDEST_SIDEBAR)), scene);
    let mut page = Document::within(area);
    findings::describe(&mut page, scene);
    let spare_rows = area.height.saturating_sub(page.height() + 2);
    if spare_rows >= LEAST_MEASUREMENTS_HEIGHT {
        draw_measurements(canvas, area.cut_bottom(spare_rows), scene);
    }
    draw_findings_panel(canvas, area, scene, &page);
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

    let mut timeline = Document::within(area);
    events(&mut timeline, scene, &[EventKind::Health], usize::MAX);
    let order = format!("{}, newest first", scene.zone_name());
    let inside = canvas.titled(area, "Timeline", Role::Text, &order);
    timeline.draw_scrolled(canvas, area, inside, scroll);
}

/// Draws the active test's copies or, until there are any, the live traffic.
fn draw_measurements(canvas: &mut Canvas<'_>, area: Rect, scene: Scene<'_>) {
    let mut tests: Vec<&Measurement> = scene.model.results_of(ExperimentName::Doctor).collect();
    if tests.is_empty() {
        let gpu = gpu_of_first_finding(scene).unwrap_or(scene.gpu);
        return charts::both(canvas, area, Scene { gpu, ..scene });
    }
    if scene.view.status.progress.is_none() {
        sort_troubled_first(&mut tests);
    }
    lab::bars::draw(canvas, area, scene, "Test copies", &tests);
}

fn gpu_of_first_finding(scene: Scene<'_>) -> Option<&Gpu> {
    let finding = scene.view.report.findings.first()?;
    scene.model.gpu(*finding.gpus.first()?)
}

/// Failed copies come first and slow ones next. Among equals, those without a rate come last.
fn sort_troubled_first(tests: &mut [&Measurement]) {
    tests.sort_by_key(|test| {
        let has_failed = test.flow.failure.is_some();
        let is_slow = test.judgement.verdict == Some(Verdict::Slow);
        (!has_failed, !is_slow, test.rate.is_none())
    });
}
