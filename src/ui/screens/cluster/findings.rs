//! The findings of a cluster in words: the worst of all, those of the selected host, and every one.

use ratatui::layout::Rect;

use super::cells;
use super::scene::ClusterScene;
use crate::cluster::{ClusterFinding, ClusterReport, HostFinding, HostState, WatchedHost};
use crate::doctor::FindingId;
use crate::ui::keymap::{self, Action};
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Document};
use crate::ui::words::{self, Phrase, SeverityMark, phrase};
use crate::units::{counted, narrow, rough_duration};

const LABEL_WIDTH: usize = 11;

pub fn draw_worst(canvas: &mut Canvas<'_>, area: Rect, scene: ClusterScene<'_>) {
    let report = &scene.model.report;
    canvas.on_click(area, Action::AllFindings);
    let mut pen = canvas.row(area, 0);
    let Some(worst) = report.alarms().next() else {
        pen.skip(1).text(&calm_words(scene), Role::Muted);
        return;
    };
    let others = report.alarms().count() - 1;
    if others > 0 {
        pen.right(&format!("{} ", keymap::label_of(Action::AllFindings)), Role::Key.bold());
        pen.right(&format!(" +{others} "), Role::Muted);
    }
    let SeverityMark { sign, role } = words::severity(worst.finding.severity);
    let text =
        format!(" {sign} {}: {}", report.host_list(&worst.hosts), summary(&worst.finding).text);
    pen.text(&text, if worst.finding.ongoing { role.bold() } else { role.into() });
}

/// Hosts that have not answered yet are not said to be well.
fn calm_words(scene: ClusterScene<'_>) -> String {
    match (scene.model.current_briefs().count(), scene.model.hosts.len()) {
        (0, _) => "No host has answered yet.".to_owned(),
        (answering, all) if answering < all => {
            format!("No hardware cause is seen on the {answering} of {all} hosts that answer.")
        }
        _ => {
            "No hardware cause is seen. Most slow jobs have none; see a host's Job tab.".to_owned()
        }
    }
}

fn summary(finding: &HostFinding) -> Phrase {
    if finding.ongoing {
        phrase(&*finding.summary, Role::Text)
    } else {
        phrase(format!("{} (ended)", finding.summary), Role::Muted)
    }
}

fn lead(finding: &HostFinding) -> Phrase {
    let SeverityMark { sign, role } = words::severity(finding.severity);
    phrase(format!("{sign} "), role.bold())
}

fn write_in_full(page: &mut Document, finding: &HostFinding) {
    page.hanging(lead(finding), &summary(finding));
    if finding.is_alarm() {
        page.entry("  Evidence", LABEL_WIDTH, &phrase(&*finding.evidence, Role::Text));
        page.entry("  Next", LABEL_WIDTH, &phrase(&*finding.next_step, Role::Text));
    }
}

/// What is known of one host, and then what the others have, to fit inside `panel`.
pub fn of_host(panel: Rect, scene: ClusterScene<'_>, host: &WatchedHost) -> Document {
    let (mut page, report) = (Document::within(panel), &scene.model.report);
    write_state(&mut page, host);
    let own: Vec<&ClusterFinding> = scene.model.findings_of(host).collect();
    for one in own.iter().filter(|one| !one.finding.is(FindingId::HostUnchecked)) {
        // A folded finding has the figures of its first host, and this host's own may differ.
        let mut own_words = host.standing.brief.iter().flat_map(|brief| &brief.findings);
        let own_words =
            own_words.find(|own| own.id == one.finding.id && own.gpus == one.finding.gpus);
        write_in_full(
            &mut page,
            own_words.filter(|_| one.do_figures_differ).unwrap_or(&one.finding),
        );
    }
    if page.height() == 0 {
        page.paragraph(&calm_host(host), Role::Muted);
    }
    let mut elsewhere =
        report.alarms().filter(|one| !own.iter().any(|own| std::ptr::eq(*own, *one))).peekable();
    if elsewhere.peek().is_some() {
        page.heading("On other hosts");
    }
    for one in elsewhere.take(panel.height.into()) {
        let text = format!("{}: {}", report.host_list(&one.hosts), summary(&one.finding).text);
        page.line([lead(&one.finding), phrase(text, Role::Text)]);
    }
    page
}

fn calm_host(host: &WatchedHost) -> String {
    let Some(brief) = host.current_brief() else { return String::new() };
    let kind = brief.gpus.first().map_or("GPU", |gpu| &gpu.short_name);
    let driver = brief.profile.driver_version.as_ref().map(|version| format!(", driver {version}"));
    format!("Nothing was found on its {} {kind}{}.", brief.gpus.len(), driver.unwrap_or_default())
}

fn write_state(page: &mut Document, host: &WatchedHost) {
    match &host.standing.state {
        HostState::Connecting => _ = page.paragraph("It has given no figures yet.", Role::Muted),
        HostState::Silent => {
            page.paragraph("It is connected, but its figures have stopped coming.", Role::Warning);
        }
        HostState::Failed { trouble, .. } => {
            page.entry("Cause", 7, &phrase(&*trouble.cause, Role::Text));
            page.entry("Next", 7, &phrase(&*trouble.remedy, Role::Text));
        }
        HostState::Answering => {}
    }
    if let Some(failure) = host.current_brief().and_then(|brief| brief.load_failure.as_ref()) {
        page.paragraph(&format!("A load failed: {failure}"), Role::Warning);
    }
}

pub fn draw_host_panel(canvas: &mut Canvas<'_>, panel: Rect, host: &WatchedHost, page: &Document) {
    let remark = match host.standing.state {
        HostState::Failed { retry_in: Some(wait), .. } if wait.is_zero() => {
            "trying again".to_owned()
        }
        HostState::Failed { retry_in: Some(wait), .. } => {
            format!("next try in {}", rough_duration(wait))
        }
        _ => String::new(),
    };
    let inside = canvas.titled(panel, &host.name, Role::Text, &remark);
    if host.current_brief().is_none() {
        let state = cells::state(host);
        canvas
            .top_edge(panel)
            .skip(narrow(host.name.len() + 2))
            .text(&format!("{} ", state.text), state.ink);
    }
    page.draw(canvas, inside);
    if page.height() > inside.height {
        let hint = format!("{} for more", keymap::label_of(Action::AllFindings));
        canvas.bottom_edge(panel).caption(&hint, Role::Key);
    }
}

pub fn write_all(page: &mut Document, report: &ClusterReport) {
    page.paragraph(&report.conclusion(), Role::Text);
    for one in &report.findings {
        let count = if one.hosts.len() > 1 {
            format!(", {}", counted(one.hosts.len(), "host"))
        } else {
            String::new()
        };
        page.gap().paragraph(
            &format!("{} on {}{count}", one.finding.id, report.place_of(one)),
            Role::Text.bold(),
        );
        write_in_full(page, &one.finding);
        if one.do_figures_differ && one.finding.is_alarm() {
            page.paragraph(
                &format!("  The figures are those of {}.", report.names[one.hosts[0]]),
                Role::Muted,
            );
        }
    }
}
