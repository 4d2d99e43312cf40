//! The rows above and below the overview of a cluster.

use ratatui::layout::Rect;

use super::scene::ClusterScene;
use crate::cluster::HostState;
use crate::sample::Source;
use crate::ui::keymap;
use crate::ui::layout::Cut;
use crate::ui::screens::chrome::header::{PROGRAM_NAME, source_badge};
use crate::ui::screens::chrome::replay_bar::ReplayProgress;
use crate::ui::screens::chrome::{draw_notice, footer};
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Pen};
use crate::units::{Moment, counted, exact_duration};

/// Returns the room that is left between them.
pub fn draw(canvas: &mut Canvas<'_>, mut area: Rect, scene: ClusterScene<'_>) -> Rect {
    write_header(&mut canvas.row(area.cut_top(1), 0), scene);
    let scopes = scene.state.scopes(Some(scene.view));
    footer::draw_keys(canvas, area.cut_bottom(1), keymap::bindings(&scopes));
    let status = scene.view.status;
    if let Some(replay) = status.replay {
        let played = scene.model.now.since(Moment::START);
        let progress = ReplayProgress {
            played,
            length: replay.length,
            speed: replay.speed,
            is_paused: replay.is_paused,
            has_ended: played >= replay.length,
            time_of_day: status.zone.format(status.time, "%H:%M:%S %Z"),
            notices: 0,
        };
        progress.draw(canvas, area.cut_bottom(1));
    }
    if let Some(trouble) =
        scene.model.hosts.iter().find_map(|host| host.standing.recording_trouble.as_ref())
    {
        canvas
            .row(area.cut_top(1), 0)
            .text(&format!(" Not all is recorded: {trouble}"), Role::Warning.bold());
    }
    if let Some(notice) = &scene.state.notice {
        draw_notice(canvas, &mut area, notice);
    }
    area
}

fn write_header(pen: &mut Pen<'_>, scene: ClusterScene<'_>) {
    let (model, status) = (scene.model, scene.view.status);
    let answering = model.current_briefs().count();
    let is_all_well = model
        .hosts
        .iter()
        .all(|host| matches!(host.standing.state, HostState::Answering | HostState::Connecting));
    let hosts = if answering == model.hosts.len() {
        counted(answering, "host")
    } else {
        format!("{answering} of {}", counted(model.hosts.len(), "host"))
    };
    let gpus: usize = model.current_briefs().map(|brief| brief.gpus.len()).sum();
    pen.right(&format!("  {} ", counted(gpus, "GPU")), Role::Text);
    pen.right(
        &format!(" {hosts}"),
        if is_all_well { Role::Text.into() } else { Role::Warning.bold() },
    );
    let flows: usize =
        model.current_briefs().map(|brief| brief.flows).fold(0, usize::saturating_add);
    if flows > 0 {
        pen.right(&format!(" {} of our loads ", counted(flows, "flow")), Role::Own.bold());
    }
    let badge = source_badge(status.source, status.source == Source::Demo || model.is_simulated());
    if pen.fits(&[PROGRAM_NAME, &badge.text].concat()) {
        pen.text(PROGRAM_NAME, Role::Text.bold());
    }
    pen.say(&badge).skip(1).text(&status.title, Role::Text.bold());
    let interval = format!("  every {}", exact_duration(model.interval));
    if pen.fits(&interval) {
        pen.text(&interval, Role::Muted);
    }
}
