//! The lists of what the doctor checked, and of what it could not.

use ratatui::layout::Rect;

use crate::doctor::Report;
use crate::sample::{Group, grouped};
use crate::ui::theme::Role;
use crate::ui::widgets::Document;
use crate::ui::words::phrase;

pub fn describe(page: &mut Document, report: &Report) {
    list_checked(page, report);
    list_not_checked(page, report);
}

fn list_checked(page: &mut Document, report: &Report) {
    if !report.checked.is_empty() {
        page.heading("Checked");
    }
    for check in &report.checked {
        page.hanging(phrase("• ", Role::Muted), &phrase(*check, Role::Text));
    }
}

/// Lists the checks in as few columns as show them all in `panel`, or else in as many as fit.
pub fn in_columns(report: &Report, panel: Rect) -> Document {
    let width = report.checked.iter().map(|check| check.len()).max().unwrap_or(0) + 1;
    let most_columns = (usize::from(panel.width.saturating_sub(4)) / (width + 2)).max(1);
    let rows_in_panel = usize::from(panel.height.saturating_sub(2)).max(1);
    let columns = report.checked.len().div_ceil(rows_in_panel).clamp(1, most_columns);
    let rows = report.checked.len().div_ceil(columns);
    let mut page = Document::within(panel);
    for row in 0..rows {
        let checks = report.checked.iter().skip(row).step_by(rows);
        page.line(checks.flat_map(|check| {
            [phrase("• ", Role::Muted), phrase(format!("{check:width$}"), Role::Text)]
        }));
    }
    page
}

/// Checks that were skipped for the same reason share an entry.
pub fn list_not_checked(page: &mut Document, report: &Report) {
    if !report.not_checked.is_empty() {
        page.heading("Not checked");
    }
    for Group { key: reason, members: checks } in skipped_alike(report) {
        let text = format!("{}: {reason}", checks.join("; "));
        page.hanging(phrase("– ", Role::Muted), &phrase(text, Role::Muted));
    }
}

/// Gives each skipped check a line, below the reason that it was skipped for.
pub fn by_reason_skipped(report: &Report, panel: Rect) -> Document {
    let mut page = Document::within(panel);
    for Group { key: reason, members: checks } in skipped_alike(report) {
        page.paragraph(&format!("{reason}:"), Role::Muted);
        for check in checks {
            page.hanging(phrase("– ", Role::Muted), &phrase(check, Role::Text));
        }
    }
    page
}

fn skipped_alike(report: &Report) -> Vec<Group<&str, &'static str>> {
    let skipped = report.not_checked.iter();
    let mut groups = grouped(skipped.map(|skipped| (skipped.reason.as_str(), skipped.check)));
    groups.sort_by_key(|group| group.key);
    groups
}
