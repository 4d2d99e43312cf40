//! The Lab tab: the experiments with their questions, and the selected one's results as they arrive.

pub mod bars;
mod curves;
mod experiments;
mod heat_maps;
mod plan;
mod quick;
mod size_figures;

use ratatui::layout::Rect;

use super::Scene;
use crate::sample::{Experiment, Keyword, Measurement};
use crate::ui::layout::{Cut, VERY_WIDE, framed};
use crate::ui::theme::Role;
use crate::ui::widgets::Canvas;

/// At the side, the list has room for the names alone.
const SIDE_LIST_WIDTH: u16 = 17;
/// This many rows hold a figure for every size.
const ROWS_OF_SIZES: usize = 10;
/// The selected GPU's copies are left out unless this many of them can be shown.
const LEAST_ROWS_IN_FULL: usize = 3;

pub fn draw(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    let experiment = Experiment::ALL[scene.state.experiment];
    let results: Vec<&Measurement> = scene.model.results_of(experiment).collect();
    progress(canvas, &mut area, scene);
    if results.is_empty() {
        return draw_unrun(canvas, area, scene, experiment);
    }

    // The list lies across the top, with its questions, whenever the results leave it room.
    let summary_height = experiments::summary_height(scene, experiment, area);
    let wanted = summary_height + results_height(scene, experiment, results.len(), area);
    let list = match experiments::list_height_within(area.height.saturating_sub(wanted)) {
        Some(height) => area.cut_top(height),
        None => area.cut_left(SIDE_LIST_WIDTH),
    };
    experiments::list(canvas, list, scene);
    let summary_height = experiments::summary_height(scene, experiment, area);
    experiments::summary(canvas, area.cut_top(summary_height), scene, experiment);
    draw_results(canvas, area, scene, experiment, &results);
}

/// The list gets most of the window. A very wide one has the experiment's plan beside the list.
fn draw_unrun(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>, experiment: Experiment) {
    if area.width >= VERY_WIDE {
        experiments::list(canvas, area.cut_left(experiments::FULL_LIST_WIDTH), scene);
        let summary = area.cut_top(experiments::summary_height(scene, experiment, area));
        experiments::summary(canvas, summary, scene, experiment);
        plan::draw(canvas, area, scene, experiment);
    } else {
        let summary = area.cut_bottom(experiments::summary_height(scene, experiment, area));
        experiments::list(canvas, area, scene);
        experiments::summary(canvas, summary, scene, experiment);
    }
}

fn results_height(scene: Scene<'_>, experiment: Experiment, count: usize, area: Rect) -> u16 {
    match experiment {
        Experiment::Quick => framed(scene.model.gpus.len()),
        Experiment::Matrix => framed(scene.model.gpus.len() + 1),
        Experiment::Sizes => {
            // Below this width the curves lie one above another, and then need most of the window.
            let rows_of_curves =
                if area.width < VERY_WIDE { area.height * 3 / 4 } else { area.height * 2 / 5 };
            framed(ROWS_OF_SIZES).max(rows_of_curves)
        }
        _ => framed(count).min(area.height),
    }
}

fn draw_results(
    canvas: &mut Canvas<'_>,
    mut area: Rect,
    scene: Scene<'_>,
    experiment: Experiment,
    results: &[&Measurement],
) {
    match experiment {
        Experiment::Quick => draw_quick(canvas, area, scene, results),
        Experiment::Sizes => {
            let figures = area.cut_right(size_figures::width(results, area.width));
            size_figures::draw(canvas, figures, scene, results);
            curves::draw(canvas, area, results);
        }
        Experiment::Matrix => {
            heat_maps::draw(canvas, &mut area, scene, results);
            if area.height >= framed(1) {
                bars::draw(canvas, area, scene, "Results", results);
            }
        }
        _ => bars::draw(canvas, area, scene, "Results", results),
    }
}

/// Spare rows show the selected GPU's copies in full.
fn draw_quick(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>, results: &[&Measurement]) {
    let spare_rows = area.height.saturating_sub(framed(scene.model.gpus.len()));
    let of_selected = quick::results_of(scene.gpu.id(), results);
    if spare_rows >= framed(LEAST_ROWS_IN_FULL) && !of_selected.is_empty() {
        bars::draw(canvas, area.cut_bottom(spare_rows), scene, "In full", &of_selected);
    }
    quick::draw(canvas, area, scene, results);
}

/// Takes the last row of `area` for a progress bar, while something runs.
pub fn progress(canvas: &mut Canvas<'_>, area: &mut Rect, scene: Scene<'_>) {
    let Some(progress) = &scene.view.status.progress else { return };
    let mut pen = canvas.row(area.cut_bottom(1), 0);
    pen.text(&format!(" ● {} ", progress.title()), Role::Key.bold());
    pen.field(pen.room() / 3).meter(progress.done as f64 / progress.total.max(1) as f64, Role::Key);
    pen.text(&format!(" {} of {}  ", progress.done, progress.total), Role::Text)
        .text(&progress.step, Role::Muted);
}
