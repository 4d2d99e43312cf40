//! The list of experiments, and the selected one's question and answer.

use ratatui::layout::Rect;

use crate::sample::{Experiment, Keyword, Verdict};
use crate::ui::keymap::Action;
use crate::ui::layout::{Cut, around, framed};
use crate::ui::screens::Scene;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Document};
use crate::ui::words::{Phrase, phrase};
use crate::units::narrow;

/// This holds the pointer, the sign and the longest name.
const NAME_WIDTH: u16 = 16;
/// This holds the longest question, and a gap.
const QUESTION_WIDTH: u16 = 55;
/// A note goes beside the question only if most notes would fit there whole.
const LEAST_NOTE_WIDTH: u16 = 84;
/// At this width, every note fits whole below its question.
pub const FULL_LIST_WIDTH: u16 = NAME_WIDTH + LEAST_NOTE_WIDTH + 3;
/// The tallest entry has its question, a note and an empty row.
const TALLEST_ENTRY: u16 = 3;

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

/// The height of a list across the window that shows every experiment, if one fits in `room`.
pub fn list_height_within(room: u16) -> Option<u16> {
    let count = Experiment::ALL.len();
    let entry_height = (usize::from(room.saturating_sub(2)) / count).min(TALLEST_ENTRY.into());
    (entry_height > 0).then(|| framed(count * entry_height))
}

pub fn list(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>) {
    let mut inside = canvas.panel(panel, "Experiments", Role::Text.bold());
    let count = Experiment::ALL.len();
    let tallest = if inside.width > NAME_WIDTH { TALLEST_ENTRY } else { 1 };
    let entry_height = (inside.height / narrow::<u16>(count)).clamp(1, tallest);
    let shown = around(scene.state.experiment, count, inside.height / entry_height);
    canvas.position(panel, &shown, count);
    // A list of roomy entries that cannot fill its panel stands in the middle of it.
    if entry_height == TALLEST_ENTRY {
        inside.cut_top((inside.height + 1 - narrow::<u16>(count) * entry_height) / 2);
    }
    for index in shown {
        list_entry(canvas, inside.cut_top(entry_height), scene, index);
    }
}

/// The question follows the name. After it comes a note, which is the answer or else the method.
fn list_entry(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>, index: usize) {
    let experiment = Experiment::ALL[index];
    let is_selected = index == scene.state.experiment;
    let state = ExperimentState::of(scene, experiment);
    let ink = match state {
        _ if is_selected => Role::Key.bold(),
        ExperimentState::NotOnThisMachine | ExperimentState::Skipped => Role::Muted.into(),
        _ => Role::Text.into(),
    };
    canvas.on_click(area, Action::PickItem(index));
    let mut pen = canvas.row(area.cut_left(NAME_WIDTH), 0);
    pen.pointer(is_selected).say(&state.sign()).skip(1).text(experiment.word(), ink);
    area.cut_right(1);
    let note = match state {
        ExperimentState::NotRun => method(experiment).to_owned(),
        _ => answer(scene, experiment).text,
    };
    canvas.row(area, 0).text(experiment.question(), ink);
    if area.height > 1 {
        canvas.row(area, 1).text(&note, Role::Muted);
    } else if area.width >= QUESTION_WIDTH + LEAST_NOTE_WIDTH {
        canvas.row(area, 0).skip(QUESTION_WIDTH).text(&note, Role::Muted);
    }
}

/// What an experiment does to answer its question.
fn method(experiment: Experiment) -> &'static str {
    match experiment {
        Experiment::Quick => {
            "Copies to, from and inside each GPU, and judges each rate against healthy hardware."
        }
        Experiment::Matrix => {
            "Copies between every two GPUs, a pair at a time, and draws the rates as a map."
        }
        Experiment::Route => {
            "Makes the same copy to a peer twice, with peer access on and then off."
        }
        Experiment::Sizes => {
            "Copies from 4 KiB to 1 GiB at a time, and draws the rate against the size."
        }
        Experiment::Memory => {
            "Copies in and out with each kind of host memory, and times the pinning."
        }
        Experiment::FirstTouch => "Copies into memory that is untouched, touched and pinned.",
        Experiment::Managed => {
            "Moves managed memory by page faults and by prefetching, beside an explicit copy."
        }
        Experiment::Numa => "Copies to each GPU from the memory of each NUMA node.",
        Experiment::Engines => {
            "Pushes and pulls with the copy engine and with a kernel, and reads in place."
        }
        Experiment::Contention => "Runs each GPU's copy alone, and then all of them together.",
        Experiment::Pool => {
            "Allocates and frees without a pool, and then from pools with four thresholds."
        }
        Experiment::Latency => {
            "Times an 8-byte copy, and one access to the host's, a peer's and its own memory."
        }
    }
}

fn summary_page(scene: Scene<'_>, experiment: Experiment, area: Rect) -> Document {
    let mut page = Document::within(area);
    page.paragraph(experiment.question(), Role::Text.bold());
    if scene.model.results_of(experiment).next().is_none() {
        page.paragraph(method(experiment), Role::Text);
    }
    let Phrase { text, ink } = answer(scene, experiment);
    page.paragraph(&text, ink);
    page
}

/// The summary takes at most half of `area`.
pub fn summary_height(scene: Scene<'_>, experiment: Experiment, area: Rect) -> u16 {
    (summary_page(scene, experiment, area).height() + 2).min(area.height / 2)
}

pub fn summary(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>, experiment: Experiment) {
    let remark = format!("selected: {}", scene.gpu.id());
    let inside = canvas.titled(panel, experiment.word(), Role::Key, &remark);
    summary_page(scene, experiment, panel).draw(canvas, inside);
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
