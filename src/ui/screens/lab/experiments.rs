//! The list of experiments, and the selected one's question and answer.

use ratatui::layout::Rect;

use crate::sample::{Experiment, Keyword, Verdict};
use crate::ui::keymap::Action;
use crate::ui::layout::{Cut, around};
use crate::ui::screens::Scene;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Document};
use crate::ui::words::{Phrase, phrase};
use crate::units::narrow;

#[derive(Clone, Copy)]
enum ExperimentState {
    Running,
    NotOnThisMachine,
    NotRun,
    Failed,
    Skipped,
    Slow,
    Done,
}

impl ExperimentState {
    fn of(scene: Scene<'_>, experiment: Experiment) -> Self {
        if is_running(scene, experiment) {
            return Self::Running;
        }
        if (scene.view.applies)(experiment, &scene.model.machine).is_err() {
            return Self::NotOnThisMachine;
        }
        let model = scene.model;
        let Some(conclusion) = model.conclusion_of(experiment) else { return Self::NotRun };
        if model.results_of(experiment).any(|result| result.flow.failure.is_some()) {
            Self::Failed
        } else if conclusion.skipped {
            Self::Skipped
        } else if model
            .results_of(experiment)
            .any(|one| one.judgement.verdict == Some(Verdict::Slow))
        {
            Self::Slow
        } else {
            Self::Done
        }
    }

    fn sign(self) -> Phrase {
        match self {
            Self::Running => phrase("●", Role::Key),
            Self::NotOnThisMachine => phrase("–", Role::Muted),
            Self::NotRun => phrase("○", Role::Muted),
            Self::Failed => phrase("✗", Role::Fault),
            Self::Skipped => phrase("–", Role::Warning),
            Self::Slow => phrase("!", Role::Warning),
            Self::Done => phrase("✓", Role::Good),
        }
    }
}

fn is_running(scene: Scene<'_>, experiment: Experiment) -> bool {
    let progress = scene.view.status.progress.as_ref();
    progress.is_some_and(|progress| progress.experiment == Some(experiment.into()))
}

pub fn list(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>, with_questions: bool) {
    let mut inside = canvas.panel(panel, "Experiments", Role::Text.bold());
    let count = Experiment::ALL.len();
    let entry_height =
        if with_questions { (inside.height / narrow::<u16>(count)).clamp(1, 3) } else { 1 };
    let shown = around(scene.state.experiment, count, inside.height / entry_height);
    canvas.position(panel, &shown, count);
    for index in shown {
        list_entry(canvas, inside.cut_top(entry_height), scene, index);
    }
}

/// The question goes under the name, so it shows only if `area` has a second row.
fn list_entry(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>, index: usize) {
    let experiment = Experiment::ALL[index];
    let is_selected = index == scene.state.experiment;
    let state = ExperimentState::of(scene, experiment);
    let name_ink = match state {
        _ if is_selected => Role::Key.bold(),
        ExperimentState::NotOnThisMachine | ExperimentState::Skipped => Role::Muted.into(),
        _ => Role::Text.into(),
    };
    canvas.on_click(area, Action::PickItem(index));
    let mut pen = canvas.row(area.cut_top(1), 0);
    pen.pointer(is_selected).say(&state.sign()).skip(1).text(experiment.word(), name_ink);
    area.cut_left(3);
    canvas.row(area, 0).text(experiment.question(), Role::Muted);
}

/// Takes up to half of `area`, off its top.
pub fn summary(canvas: &mut Canvas<'_>, area: &mut Rect, scene: Scene<'_>, experiment: Experiment) {
    let mut page = Document::within(*area);
    page.paragraph(experiment.question(), Role::Text.bold());
    let Phrase { text, ink } = answer(scene, experiment);
    page.paragraph(&text, ink);
    let panel = area.cut_top((page.height() + 2).min(area.height / 2));
    let remark = format!("selected: {}", scene.gpu.id());
    let inside = canvas.titled(panel, experiment.word(), Role::Key, &remark);
    page.draw(canvas, inside);
}

/// The experiment's conclusion, or why there is none.
fn answer(scene: Scene<'_>, experiment: Experiment) -> Phrase {
    if is_running(scene, experiment) {
        return phrase("Measuring…", Role::Key);
    }
    if let Err(why) = (scene.view.applies)(experiment, &scene.model.machine) {
        return phrase(format!("Not on this machine. {why}"), Role::Muted);
    }
    match scene.model.conclusion_of(experiment) {
        Some(conclusion) if conclusion.skipped => phrase(&*conclusion.sentence, Role::Warning),
        Some(conclusion) => phrase(&*conclusion.sentence, Role::Text),
        None if scene.view.status.can_load() => {
            phrase("Enter runs it. Your own loads stop first.", Role::Muted)
        }
        None => phrase("It has not been run.", Role::Muted),
    }
}
