//! The Job tab: the selected GPU's trace, the figures of its step, and what its job waits for.

mod figures;
mod gpus;
mod shown_job;
mod trace;
mod verdict;

use ratatui::layout::Rect;

use self::shown_job::ShownJob;
use super::scene::Scene;
use super::traffic;
use crate::ui::layout::{Cut, WIDE, framed};
use crate::ui::widgets::Canvas;

/// The trace's panel keeps this many rows before the verdict gets more than its least.
const LEAST_TRACE_HEIGHT: u16 = 10;
/// The table of GPUs and the history are shown only if they leave the trace this many rows.
const TRACE_HEIGHT_BESIDE_GPUS: u16 = 13;
const TRACE_HEIGHT_BESIDE_HISTORY: u16 = 19;
const HISTORY_HEIGHT: u16 = 9;
const LEAST_VERDICT_HEIGHT: u16 = 5;
/// A table that cannot show this many GPUs, or all, is left out.
const LEAST_GPUS_SHOWN: usize = 4;

pub fn draw(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    if !scene.model.has_frame() {
        return traffic::gpus::names(canvas, area.cut_top(framed(scene.model.gpus.len())), scene);
    }
    let job = ShownJob::of(scene.gpu, scene.view);
    if area.width >= WIDE {
        draw_wide(canvas, area, scene, &job);
    } else {
        draw_narrow(canvas, area, scene, &job);
    }
}

/// The figures stand beside the verdict.
fn draw_wide(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>, job: &ShownJob<'_>) {
    let figures_width = (area.width * 2 / 5).min(figures::WIDEST_PANEL);
    let wanted = verdict::height(scene, job, area.width - figures_width);
    let room = area.height.saturating_sub(LEAST_TRACE_HEIGHT);
    let mut bottom = area.cut_bottom(wanted.min(room).max(figures::PANEL_HEIGHT));
    figures::draw_panel(canvas, bottom.cut_left(figures_width), job);
    verdict::draw(canvas, bottom, scene, job);
    draw_extras(canvas, &mut area, scene, 0);
    let inside = trace::draw_frame(canvas, area, scene, job);
    trace::draw(canvas, inside, scene, job);
}

/// The figures share the trace's panel, which saves two rows of borders.
fn draw_narrow(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>, job: &ShownJob<'_>) {
    let wanted = verdict::height(scene, job, area.width);
    let room = area.height.saturating_sub(LEAST_TRACE_HEIGHT + figures::ROWS_IN_TWO_COLUMNS);
    let height = wanted.min(room.max(LEAST_VERDICT_HEIGHT));
    verdict::draw(canvas, area.cut_bottom(height), scene, job);
    draw_extras(canvas, &mut area, scene, figures::ROWS_IN_TWO_COLUMNS);
    let mut inside = trace::draw_frame(canvas, area, scene, job);
    figures::draw_in_two_columns(canvas, inside.cut_bottom(figures::ROWS_IN_TWO_COLUMNS), job);
    trace::draw(canvas, inside, scene, job);
}

/// Gives the rows that the trace can spare to the table of GPUs, and then to the links' history.
fn draw_extras(canvas: &mut Canvas<'_>, area: &mut Rect, scene: Scene<'_>, figure_rows: u16) {
    let gpus = scene.model.gpus.len();
    let room = area.height.saturating_sub(TRACE_HEIGHT_BESIDE_GPUS + figure_rows);
    if gpus > 1 && room >= framed(gpus.min(LEAST_GPUS_SHOWN)) {
        gpus::draw(canvas, area.cut_top(framed(gpus).min(room)), scene);
    }
    if area.height >= TRACE_HEIGHT_BESIDE_HISTORY + figure_rows + HISTORY_HEIGHT {
        traffic::chart_grid::draw(canvas, area.cut_bottom(HISTORY_HEIGHT), scene);
    }
}
