//! The Lab tab: the experiments, and the selected one's results as they arrive.

pub mod bars;
mod plots;

use ratatui::layout::Rect;

use super::Scene;
use super::traffic::charts;
use crate::sample::{Experiment, Keyword, Measurement, Verdict};
use crate::ui::keymap::Action;
use crate::ui::layout::{Cut, TALL, VERY_WIDE, around, framed};
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Document};
use crate::ui::words::{Phrase, phrase};
use crate::units::narrow;

pub fn draw(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    let experiment = Experiment::ALL[scene.state.experiment];
    let described = area.width >= VERY_WIDE && area.height >= TALL;
    progress(canvas, &mut area, scene);
    let width = if described { 59 } else { 17 };
    list(canvas, area.cut_left(width), scene, described);

    let mut page = Document::within(area);
    page.paragraph(experiment.question(), Role::Text.bold());
    let outcome = outcome(scene, experiment);
    page.paragraph(&outcome.0, outcome.1);
    let results: Vec<&Measurement> = scene.model.results_of(experiment.word()).collect();
    let panel = area.cut_top((page.height() + 2).min(area.height / 2));
    let inside = canvas.titled(
        panel,
        experiment.word(),
        Role::Key,
        &format!("selected: {}", scene.gpu.id()),
    );
    page.draw(canvas, inside);
    match experiment {
        _ if results.is_empty() => {}
        Experiment::Sizes => plots::curves(canvas, &mut area, &results),
        Experiment::Matrix => plots::heat_maps(canvas, &mut area, scene, &results),
        _ => {}
    }
    let listed = if results.is_empty() { 0 } else { framed(results.len()) };
    if area.height >= listed.saturating_add(7) {
        charts::both(canvas, area.cut_bottom(area.height - listed), scene);
    }
    if area.height >= 3 && !results.is_empty() {
        bars::draw(canvas, area, scene, "Results", &results);
    }
}

fn is_running(scene: Scene<'_>, experiment: Experiment) -> bool {
    scene
        .view
        .status
        .progress
        .as_ref()
        .is_some_and(|progress| progress.experiment == experiment.word())
}

fn outcome(scene: Scene<'_>, experiment: Experiment) -> Phrase {
    let applies = (scene.view.applies)(experiment, &scene.model.machine);
    match (scene.model.conclusion_of(experiment.word()), applies) {
        _ if is_running(scene, experiment) => phrase("Measuring…", Role::Key),
        (_, Err(why)) => phrase(format!("Not on this machine. {why}"), Role::Muted),
        (Some(ended), _) => {
            phrase(&*ended.sentence, if ended.skipped { Role::Warning } else { Role::Text })
        }
        (None, _) if scene.view.status.can_load() => {
            phrase("Enter runs it. Your own loads stop first.", Role::Muted)
        }
        (None, _) => phrase("It has not been run.", Role::Muted),
    }
}

fn sign(scene: Scene<'_>, experiment: Experiment) -> (&'static str, Role) {
    let any = |test: fn(&Measurement) -> bool| scene.model.results_of(experiment.word()).any(test);
    match scene.model.conclusion_of(experiment.word()) {
        _ if is_running(scene, experiment) => ("●", Role::Key),
        _ if (scene.view.applies)(experiment, &scene.model.machine).is_err() => ("–", Role::Muted),
        None => ("○", Role::Muted),
        _ if any(|result| result.flow.failure.is_some()) => ("✗", Role::Fault),
        Some(ended) if ended.skipped => ("–", Role::Warning),
        _ if any(|result| result.judgement.verdict == Some(Verdict::Slow)) => ("!", Role::Warning),
        _ => ("✓", Role::Good),
    }
}

fn list(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>, described: bool) {
    let mut inside = canvas.panel(panel, "Experiments", Role::Text.bold());
    let count = Experiment::ALL.len();
    let each = if described { (inside.height / narrow::<u16>(count)).clamp(1, 3) } else { 1 };
    let shown = around(scene.state.experiment, count, inside.height / each);
    canvas.position(panel, &shown, count);
    for index in shown {
        let (experiment, selected) = (Experiment::ALL[index], index == scene.state.experiment);
        let (sign, role) = sign(scene, experiment);
        let ink = match sign {
            _ if selected => Role::Key.bold(),
            "–" => Role::Muted.into(),
            _ => Role::Text.into(),
        };
        let mut place = inside.cut_top(each);
        canvas.on_click(place, Action::PickItem(index));
        canvas
            .row(place.cut_top(1), 0)
            .pointer(selected)
            .text(sign, role)
            .skip(1)
            .text(experiment.word(), ink);
        place.cut_left(3);
        canvas.row(place, 0).text(experiment.question(), Role::Muted);
    }
}

/// Takes the last row of `area` for a progress bar, while something runs.
pub fn progress(canvas: &mut Canvas<'_>, area: &mut Rect, scene: Scene<'_>) {
    let Some(progress) = &scene.view.status.progress else { return };
    let mut pen = canvas.row(area.cut_bottom(1), 0);
    pen.text(&format!(" ● {} ", progress.experiment), Role::Key.bold());
    pen.field(pen.room() / 3).meter(progress.done as f64 / progress.total.max(1) as f64, Role::Key);
    pen.text(&format!(" {} of {}  ", progress.done, progress.total), Role::Text)
        .text(&progress.step, Role::Muted);
}
