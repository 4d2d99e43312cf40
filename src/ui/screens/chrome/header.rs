//! The top row: where the data comes from on the left, and the tabs on the right.

use ratatui::layout::Rect;

use crate::sample::{Keyword, Source};
use crate::ui::keymap::Action;
use crate::ui::layout::Cut;
use crate::ui::screens::scene::Scene;
use crate::ui::tab::Tab;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Pen};
use crate::ui::words::{self, Phrase, SeverityMark, phrase};
use crate::units::{exact_duration, narrow};

pub const PROGRAM_NAME: &str = " gpulinktop ";
const LONGEST_HOST_BADGE: usize = 16;
/// A tab's number has a space on each side.
const TAB_NUMBER_WIDTH: u16 = 3;

/// The badges always get their room. The tabs' names come next, then the program's name, and the
/// details of the machine last.
pub fn draw(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    let badges = status_badges(scene);
    let badges_width: u16 = narrow(badges.iter().map(|Phrase { text, .. }| text.len() + 1).sum());
    area.cut_right(1);
    draw_tabs(canvas, &mut area, badges_width, scene);

    let mut pen = canvas.row(area, 0);
    if pen.room() >= badges_width + narrow::<u16>(PROGRAM_NAME.len()) {
        pen.text(PROGRAM_NAME, Role::Text.bold());
    }
    for badge in &badges {
        pen.say(badge).skip(1);
    }
    write_details_that_fit(&mut pen, scene);
}

fn status_badges(scene: Scene<'_>) -> Vec<Phrase> {
    let machine = &scene.model.machine;
    let mut badges = vec![source_badge(machine.source, machine.simulated)];
    if let Some(host) = &scene.view.status.cluster_host {
        let name: String = host.chars().take(LONGEST_HOST_BADGE).collect();
        badges.push(phrase(name, Role::Text.bold()));
    }
    if scene.view.status.paused {
        badges.push(phrase(" PAUSED ", Role::Text.reversed()));
    }
    if let Some(spacing) = scene.model.stretched_interval() {
        badges.push(phrase(format!("slow driver: {:.1} s", spacing.as_secs_f64()), Role::Warning));
    }
    badges
}

pub fn source_badge(source: Source, simulated: bool) -> Phrase {
    let word = source.word().to_uppercase();
    if simulated {
        return phrase(format!(" {word}: simulated "), Role::Warning.reversed());
    }
    let role = if source == Source::Live { Role::Good } else { Role::Key };
    phrase(format!(" {word} "), role.reversed())
}

fn write_details_that_fit(pen: &mut Pen<'_>, scene: Scene<'_>) {
    let machine = &scene.model.machine;
    let details = [
        scene.view.status.read_only.then(|| "read-only".to_owned()),
        Some(machine.host.name.to_string())
            .filter(|name| scene.view.status.cluster_host.as_deref() != Some(name)),
        Some(format!("every {}", exact_duration(machine.interval))),
        machine.host.driver_version.as_ref().map(|version| format!("driver {version}")),
    ];
    for detail in details.into_iter().flatten().filter(|detail| !detail.is_empty()) {
        let padded = format!(" {detail} ");
        if pen.fits(&padded) {
            pen.text(&padded, Role::Muted);
        }
    }
}

/// The badge reads `!2` for two warnings. It is reversed until the user has seen every finding.
fn findings_badge(scene: Scene<'_>) -> Option<Phrase> {
    let report = scene.view.report;
    let worst = report.worst()?;
    let SeverityMark { sign, role } = words::severity(worst);
    let count = report.findings.iter().filter(|finding| finding.severity == worst).count();
    let has_new = report.findings.iter().any(|finding| scene.state.is_new(finding));
    Some(phrase(format!("{sign}{count}"), if has_new { role.reversed() } else { role.into() }))
}

/// Only the current tab is named if all the names would not leave `reserved_width` free.
fn draw_tabs(canvas: &mut Canvas<'_>, area: &mut Rect, reserved_width: u16, scene: Scene<'_>) {
    let badge = findings_badge(scene);
    let badge_width: u16 = badge.as_ref().map_or(0, |badge| narrow(badge.text.chars().count() + 1));
    let names_width: u16 = Tab::ALL.map(named_width).iter().sum();
    let all_names_fit = names_width + badge_width + reserved_width <= area.width;
    for tab in Tab::ALL.into_iter().rev() {
        if let (Tab::Doctor, Some(badge)) = (tab, &badge) {
            let place = area.cut_right(badge_width);
            canvas.row(place, 0).say(badge);
            canvas.on_click(place, Action::Show(tab));
        }
        let is_current = scene.state.shows(tab);
        let width = if all_names_fit || is_current { named_width(tab) } else { TAB_NUMBER_WIDTH };
        draw_tab(canvas, area.cut_right(width), tab, is_current);
    }
}

fn draw_tab(canvas: &mut Canvas<'_>, place: Rect, tab: Tab, is_current: bool) {
    let number_ink = if is_current { Role::Key.reversed() } else { Role::Key.bold() };
    let name_ink = if is_current { Role::Key.reversed() } else { Role::Text.into() };
    let mut pen = canvas.row(place, 0);
    pen.text(&format!(" {} ", tab.number()), number_ink);
    pen.text(tab.name(), name_ink).fill(' ', name_ink);
    canvas.on_click(place, Action::Show(tab));
}

fn named_width(tab: Tab) -> u16 {
    TAB_NUMBER_WIDTH + narrow::<u16>(tab.name().len()) + 1
}
