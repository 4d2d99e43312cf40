//! The Lab tab: the experiments, and the selected one's results as they arrive.

pub mod bars;
mod curves;
mod experiments;
mod heat_maps;

use ratatui::layout::Rect;

use super::Scene;
use super::traffic::charts;
use crate::sample::{Experiment, Keyword, Measurement};
use crate::ui::layout::{Cut, TALL, VERY_WIDE, framed};
use crate::ui::theme::Role;
use crate::ui::widgets::Canvas;

const LIST_WIDTH: u16 = 17;
const LIST_WIDTH_WITH_QUESTIONS: u16 = 59;
const LEAST_CHART_HEIGHT: u16 = 7;

pub fn draw(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    let experiment = Experiment::ALL[scene.state.experiment];
    let with_questions = area.width >= VERY_WIDE && area.height >= TALL;
    let list_width = if with_questions { LIST_WIDTH_WITH_QUESTIONS } else { LIST_WIDTH };
    progress(canvas, &mut area, scene);
    experiments::list(canvas, area.cut_left(list_width), scene, with_questions);
    experiments::summary(canvas, &mut area, scene, experiment);

    let results: Vec<&Measurement> = scene.model.results_of(experiment).collect();
    match experiment {
        _ if results.is_empty() => {}
        Experiment::Sizes => curves::draw(canvas, &mut area, &results),
        Experiment::Matrix => heat_maps::draw(canvas, &mut area, scene, &results),
        _ => {}
    }
    table_and_live_charts(canvas, area, scene, &results);
}

/// The charts of live traffic get only the room that the table of results does not need.
fn table_and_live_charts(
    canvas: &mut Canvas<'_>,
    mut area: Rect,
    scene: Scene<'_>,
    results: &[&Measurement],
) {
    let table_height = if results.is_empty() { 0 } else { framed(results.len()) };
    if area.height >= table_height.saturating_add(LEAST_CHART_HEIGHT) {
        charts::both(canvas, area.cut_bottom(area.height - table_height), scene);
    }
    if area.height >= framed(1) && !results.is_empty() {
        bars::draw(canvas, area, scene, "Results", results);
    }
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
