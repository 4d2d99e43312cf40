//! The Doctor tab: findings with their evidence, what was checked, and the timeline.

use ratatui::layout::Rect;

use super::{Scene, lab};
use crate::doctor::Finding;
use crate::sample::{Event, EventKind, Experiment, Keyword};
use crate::ui::keymap::{self, Action};
use crate::ui::layout::{Cut, WIDE};
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Document};
use crate::ui::words::{self, phrase};
use crate::units::counted;

pub fn draw(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    lab::progress(canvas, &mut area, scene);
    let scroll = &scene.state.scroll;
    let side = (area.width >= WIDE).then(|| area.cut_right(area.width * 2 / 5));
    let tests: Vec<_> = scene.model.results_of(Experiment::DOCTOR).collect();
    let mut page = Document::within(area);
    findings(&mut page, scene);
    if let Some(side) = side {
        let mut checked = Document::within(side);
        checks(&mut checked, scene);
        let inside = canvas.titled(side, "Checks", Role::Text, "");
        checked.draw_scrolled(canvas, side, inside, scroll);

        let mut lower =
            area.cut_bottom(area.height.saturating_sub(page.height() + 2).max(area.height / 3));
        if !tests.is_empty() && lower.height >= 10 {
            lab::bars::draw(
                canvas,
                lower.cut_top(lower.height * 2 / 3),
                scene,
                "Test copies",
                &tests,
            );
        }
        let inside = canvas.titled(lower, "Timeline", Role::Text, "UTC, newest first");
        let mut timeline = Document::within(lower);
        events(&mut timeline, scene, &[EventKind::Health], usize::MAX);
        timeline.draw_scrolled(canvas, lower, inside, scroll);
    } else {
        events(page.heading("Timeline (UTC)"), scene, &[EventKind::Health], 20);
        checks(&mut page, scene);
    }
    let count = counted(scene.view.report.findings.len(), "finding");
    let inside = canvas.titled(area, "Findings", Role::Text, &count);
    page.draw_scrolled(canvas, area, inside, scroll);
}

/// The findings in a line each and the latest events, for the Traffic tab.
pub fn brief(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>) {
    let inside = canvas.titled(panel, "Findings and events", Role::Text, "UTC");
    let mut page = Document::within(panel);
    let findings = &scene.view.report.findings;
    if findings.is_empty() {
        page.line([phrase("✓ The doctor has found nothing wrong.", Role::Good)]);
    }
    for finding in findings {
        let (sign, role) = words::severity(finding.severity);
        page.hanging(
            phrase(format!("{sign} "), role.bold()),
            &phrase(&finding.summary, Role::Text),
        );
    }
    events(&mut page, scene, EventKind::ALL, inside.height.into());
    page.draw(canvas, inside);
}

fn findings(page: &mut Document, scene: Scene<'_>) {
    let report = scene.view.report;
    if report.findings.is_empty() {
        page.paragraph(
            &format!("✓ Nothing wrong in {}.", counted(report.checked.len(), "check")),
            Role::Good.bold(),
        );
    }
    for found in &report.findings {
        finding(page.gap(), found);
    }
    match scene.model.conclusion_of(Experiment::DOCTOR) {
        Some(conclusion) => {
            _ = page.gap().entry("Active test", 13, &phrase(&*conclusion.sentence, Role::Text));
        }
        None if scene.view.status.can_load() && scene.view.status.progress.is_none() => {
            let key = keymap::label_of(Action::ActiveTest);
            page.gap().paragraph(
                &format!("Some faults show only under load. Press {key} to test with copies."),
                Role::Muted,
            );
        }
        None => {}
    }
}

fn finding(page: &mut Document, finding: &Finding) {
    let (sign, role) = words::severity(finding.severity);
    page.line([
        phrase(format!(" {sign} {} ", finding.severity), role.reversed()),
        phrase(format!(" {} ", words::gpu_list(&finding.gpus)), role.bold()),
        phrase(format!(" {}, cause {}", finding.id, finding.cause), Role::Muted),
    ]);
    page.paragraph(&finding.summary, Role::Text.bold());
    page.entry("Evidence", 11, &phrase(&finding.evidence, Role::Text));
    page.entry("Next step", 11, &phrase(&finding.next_step, Role::Text));
}

fn checks(page: &mut Document, scene: Scene<'_>) {
    let report = scene.view.report;
    if !report.checked.is_empty() {
        page.heading("Checked");
    }
    for check in &report.checked {
        page.hanging(phrase("• ", Role::Muted), &phrase(*check, Role::Text));
    }
    if !report.not_checked.is_empty() {
        page.heading("Not checked");
    }
    for skipped in &report.not_checked {
        page.hanging(
            phrase("– ", Role::Muted),
            &phrase(format!("{}: {}", skipped.check, skipped.reason), Role::Muted),
        );
    }
}

/// The latest events of some kinds, newest first.
pub fn events(page: &mut Document, scene: Scene<'_>, kinds: &[EventKind], most: usize) {
    let latest = |kind: &EventKind| scene.model.journal.of_kind(*kind).rev().take(most);
    let mut events: Vec<&Event> = kinds.iter().flat_map(latest).collect();
    events.sort_by_key(|event| std::cmp::Reverse(event.at));
    if events.is_empty() && kinds.len() == 1 {
        page.paragraph("Nothing so far.", Role::Muted);
    }
    for event in events.into_iter().take(most) {
        let lead = format!(
            "{} {} ",
            words::time_of_day(&scene.model.machine, event.at),
            words::gpu_list(&event.gpus)
        );
        let role = if event.kind == EventKind::Health { Role::Warning } else { Role::Text };
        page.hanging(phrase(lead, Role::Muted), &phrase(&*event.text, role));
    }
}
