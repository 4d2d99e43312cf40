//! The doctor's findings, in full for its own tab and in brief for the Traffic tab.

use ratatui::layout::Rect;

use super::timeline::folded_events;
use crate::doctor::{Finding, Severity};
use crate::sample::{EventKind, ExperimentName, Keyword, PortName};
use crate::ui::keymap::{self, Action};
use crate::ui::layout::Cut;
use crate::ui::screens::scene::Scene;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Document};
use crate::ui::words::{self, Phrase, SeverityMark, phrase};
use crate::units::counted;

const LABEL_WIDTH: usize = 11;
const MOST_DEVICES_NAMED: usize = 2;

pub fn describe(page: &mut Document, scene: Scene<'_>) {
    let report = scene.view.report;
    if report.findings.is_empty() {
        let checks = counted(report.checked.len(), "check");
        page.paragraph(&format!("✓ Nothing wrong in {checks}."), Role::Good.bold());
    }
    for finding in &report.findings {
        describe_finding(page.gap(), scene, finding);
    }
    describe_active_test(page, scene);
}

fn devices_of(finding: &Finding) -> String {
    let ports = finding.ports.iter().map(PortName::to_string);
    let gpus = (!finding.gpus.is_empty()).then(|| words::gpu_list(&finding.gpus));
    let devices: Vec<String> = gpus.into_iter().chain(ports).collect();
    if devices.len() > MOST_DEVICES_NAMED {
        counted(finding.ports.len(), "port")
    } else {
        devices.join(", ")
    }
}

fn describe_finding(page: &mut Document, scene: Scene<'_>, finding: &Finding) {
    let SeverityMark { sign, role } = words::severity(finding.severity);
    page.line([
        phrase(format!(" {sign} {} ", finding.severity), role.reversed()),
        phrase(format!(" {} ", devices_of(finding)), role.bold()),
        phrase(format!(" {}, cause {}", finding.id, finding.cause), Role::Muted),
    ]);
    page.paragraph(&finding.summary, Role::Text.bold());
    if !finding.ongoing {
        let first = scene.time_of_day(finding.seen.first);
        let last = scene.time_of_day(finding.seen.last);
        let lasted = format!("It lasted from {first} to {last} {}.", scene.zone_name());
        page.entry("Ended", LABEL_WIDTH, &phrase(lasted, Role::Text));
    }
    page.entry("Evidence", LABEL_WIDTH, &phrase(&finding.evidence, Role::Text));
    page.entry("Next step", LABEL_WIDTH, &phrase(&finding.next_step, Role::Text));
}

/// Gives the active test's conclusion, or offers the test if it can be started.
fn describe_active_test(page: &mut Document, scene: Scene<'_>) {
    let status = scene.view.status;
    if let Some(conclusion) = scene.model.conclusion_of(ExperimentName::Doctor) {
        page.gap().entry("Active test", 13, &phrase(&*conclusion.sentence, Role::Text));
    } else if status.can_load() && status.progress.is_none() {
        let key = keymap::label_of(Action::ActiveTest);
        let offer = format!("Some faults show only under load. Press {key} to test with copies.");
        page.gap().paragraph(&offer, Role::Muted);
    }
}

/// Draws a panel with the findings and the latest events. The worst finding is left out, since it
/// has a line at the top of the tab. Findings take half of the rows at most, and notes come last.
pub fn brief(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>) {
    let mut inside = canvas.titled(panel, "Findings and events", Role::Text, &scene.zone_name());
    let mut page = Document::within(panel);
    let report = scene.view.report;
    let (alarms, notes): (Vec<&Finding>, Vec<&Finding>) =
        report.findings.iter().partition(|finding| finding.severity > Severity::Note);
    if alarms.is_empty() {
        page.line([phrase("✓ The doctor has found nothing wrong.", Role::Good)]);
    }
    for finding in alarms.into_iter().skip(1) {
        if page.height() < inside.height / 2 {
            summarise(&mut page, scene, finding);
        }
    }
    folded_events(&mut page, scene, EventKind::ALL, inside.height);
    for note in notes {
        summarise(&mut page, scene, note);
    }
    page.draw(canvas, inside);
    if let Some(worst) = report.first_alarm().filter(|worst| worst.ongoing) {
        inside.cut_top(page.height() + u16::from(page.height() > 0));
        draw_next_step(canvas, inside, scene, worst);
    }
}

/// The advice follows the events, so its finding is repeated above it where there is room. Half of
/// a piece of advice could mislead, so one that does not fit gives way to where it is.
fn draw_next_step(canvas: &mut Canvas<'_>, area: Rect, scene: Scene<'_>, finding: &Finding) {
    let advice = phrase(&finding.next_step, Role::Text);
    let mut with_finding = Document::new(area.width);
    summarise(&mut with_finding, scene, finding);
    with_finding.entry("Next step", LABEL_WIDTH, &advice);
    let mut alone = Document::new(area.width);
    alone.entry("Next step", LABEL_WIDTH, &advice);
    let mut pointer = Document::new(area.width);
    pointer.paragraph("The Doctor tab has the evidence and the next step.", Role::Muted);
    let longest_first = [with_finding, alone, pointer];
    if let Some(page) = longest_first.iter().find(|page| page.height() <= area.height) {
        page.draw(canvas, area);
    }
}

fn summarise(page: &mut Document, scene: Scene<'_>, finding: &Finding) {
    let SeverityMark { sign, role } = words::severity(finding.severity);
    page.hanging(phrase(format!("{sign} "), role.bold()), &summary_with_end(scene, finding));
}

pub fn summary_with_end(scene: Scene<'_>, finding: &Finding) -> Phrase {
    if finding.ongoing {
        return phrase(&finding.summary, Role::Text);
    }
    let end = scene.time_of_day(finding.seen.last);
    phrase(format!("Until {end}: {}", finding.summary), Role::Muted)
}
