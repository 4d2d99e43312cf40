//! The loads that an experiment would run, for as long as it has no results.

use ratatui::layout::Rect;

use crate::bench::{ExperimentPlanner, Trial};
use crate::sample::{Experiment, Focus, Keyword};
use crate::ui::screens::Scene;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Column, Table};
use crate::ui::words::{Phrase, phrase};
use crate::units::narrow;

struct PlannedStep {
    number: usize,
    trial: Trial,
}

type StepColumn = Column<'static, PlannedStep>;

pub fn draw(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>, experiment: Experiment) {
    let steps = steps(scene, experiment);
    let case_width = steps.iter().map(|step| step.trial.case.text().len()).max().unwrap_or(0);
    let columns = vec![
        StepColumn::number("Step", 4, |step| phrase(step.number.to_string(), Role::Muted)),
        StepColumn::text("case", narrow(case_width.max(4)), |step| {
            phrase(step.trial.case.text(), Role::Text)
        }),
        StepColumn::text("loads, as --load takes them", 28, loads).up_to(panel.width),
    ];
    let table = Table::new(canvas, panel, columns);
    if steps.is_empty() {
        return table.remark(canvas, "It has nothing to run on this machine.");
    }
    let command = format!(" in a shell: gpulinktop bench {} ", experiment.word());
    canvas.bottom_edge(panel).text(&command, Role::Muted);
    table.rows(canvas, &steps, &scene.state.scroll.window(steps.len(), table.inside().height));
}

fn steps(scene: Scene<'_>, experiment: Experiment) -> Vec<PlannedStep> {
    let machine = &scene.model.machine;
    let focus = Focus { gpu: Some(scene.gpu.id()), ..Focus::default() };
    let planner = ExperimentPlanner::new(machine, machine.ids(), focus);
    let trials = planner.and_then(|planner| planner.trials(experiment)).unwrap_or_default();
    (1..).zip(trials).map(|(number, trial)| PlannedStep { number, trial }).collect()
}

fn loads(step: &PlannedStep) -> Phrase {
    let specs: Vec<String> = step.trial.specs.iter().map(ToString::to_string).collect();
    phrase(specs.join(" + "), Role::Own)
}
