//! The row that shows how far a recording has been played.

use std::time::Duration;

use ratatui::layout::Rect;

use crate::ui::keymap::{self, Action};
use crate::ui::layout::Cut;
use crate::ui::screens::scene::Scene;
use crate::ui::state::{Line, Overlay};
use crate::ui::theme::Role;
use crate::ui::view::ReplayStatus;
use crate::ui::widgets::{Canvas, Pen};
use crate::ui::words;
use crate::units::counted;

const STATE_WIDTH: u16 = 15;

pub fn draw(canvas: &mut Canvas<'_>, area: Rect, scene: Scene<'_>, replay: &ReplayStatus) {
    if let Some(Overlay::Time(typed)) = &scene.state.overlay {
        return draw_typed_time(&mut canvas.row(area, 0), typed, scene);
    }
    let now = scene.model.now();
    let progress = ReplayProgress {
        played: now.since(replay.start),
        length: replay.end.since(replay.start),
        speed: replay.speed,
        is_paused: scene.view.status.paused,
        has_ended: replay.ended,
        time_of_day: format!("{} {}", scene.time_of_day(now), scene.zone_name()),
        notices: replay.notices.len(),
    };
    progress.draw(canvas, area);
}

pub struct ReplayProgress {
    pub played: Duration,
    pub length: Duration,
    pub speed: f64,
    pub is_paused: bool,
    pub has_ended: bool,
    pub time_of_day: String,
    pub notices: usize,
}

impl ReplayProgress {
    pub fn draw(&self, canvas: &mut Canvas<'_>, area: Rect) {
        let state = match self.is_paused {
            _ if self.has_ended => "ended",
            true => "paused",
            false => "playing",
        };
        let mut pen = canvas.row(area, 0);
        pen.field(STATE_WIDTH).text(&format!(" {state} {}×", self.speed), Role::Key.bold());
        pen.text(&self.time_of_day, Role::Text).skip(1);
        if self.notices > 0 {
            pen.right(&format!("{} ", counted(self.notices, "notice")), Role::Warning);
            pen.right(&format!("{} ", keymap::label_of(Action::Notices)), Role::Key.bold());
        }
        // The time played is padded to the width of the total, so that the track keeps its length.
        let total = words::stopwatch(self.length);
        let width = total.len();
        pen.right(&format!(" {:>width$}/{total} ", words::stopwatch(self.played)), Role::Muted);
        let track = pen.rest();
        pen.meter(self.played.as_secs_f64() / self.length.as_secs_f64().max(1e-9), Role::Key);
        jump_on_click(canvas, track);
    }
}

fn draw_typed_time(pen: &mut Pen<'_>, typed: &Line, scene: Scene<'_>) {
    pen.text(" Go to ", Role::Key.bold());
    pen.text(&typed.before_cursor(pen.room().saturating_sub(1).into()), Role::Text);
    pen.text(&typed.under_cursor().unwrap_or(' ').to_string(), Role::Key.reversed());
    pen.text(&typed.after_cursor(), Role::Text);
    let example = scene.local_time(scene.model.now(), "%H:%M or %Y-%m-%d %H:%M (%Z)");
    pen.caption(&format!("{example}, or 90m from the start"), Role::Muted);
}

/// Makes each cell of the track a place to jump to, from the recording's start to its end.
fn jump_on_click(canvas: &mut Canvas<'_>, mut track: Rect) {
    let cells = track.width;
    let last_cell = cells.max(2) - 1;
    for cell in 0..cells {
        canvas.on_click(track.cut_left(1), Action::Jump(f64::from(cell) / f64::from(last_cell)));
    }
}
