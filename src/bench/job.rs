//! The three kinds of work that a run can be given, each from its start to its conclusion.

use serde::{Deserialize, Serialize};

use super::case::Case;
use super::confirmation::measure_and_confirm;
use super::planner::{ExperimentPlanner, NotApplicable};
use super::run::Run;
use super::series::TrialSeries;
use super::trial::Trial;
use super::{active_test, conclude};
use crate::load::SurveyedGpu;
use crate::sample::{Experiment, ExperimentName, Failure, FailureKind, Focus, GpuId, Machine};
use crate::spec::LoadSpec;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Job {
    Experiments(Vec<Experiment>, Focus),
    /// The user's own specs, measured while they all run.
    Loads(Vec<LoadSpec>),
    /// The doctor's test copies.
    Doctor,
}

impl Run<'_> {
    /// Fails only if the job could not start. What goes wrong in a measurement is in its result.
    pub fn perform(&self, job: &Job) -> Result<(), Failure> {
        self.worker.hold_contexts(true);
        let outcome = match job {
            Job::Experiments(experiments, focus) => run_experiments(self, experiments, *focus),
            Job::Loads(specs) => run_own_loads(self, specs),
            Job::Doctor => {
                active_test::perform(self);
                Ok(())
            }
        };
        self.worker.hold_contexts(false);
        outcome
    }
}

struct ExperimentPlan {
    experiment: Experiment,
    trials: Result<Vec<Trial>, NotApplicable>,
}

/// A GPU that CUDA shows, and that experiments are therefore planned for.
struct VisibleGpu {
    id: GpuId,
    /// This is the refusal to give if someone else's job is using the GPU.
    busy: Option<Failure>,
}

fn run_experiments(run: &Run<'_>, experiments: &[Experiment], focus: Focus) -> Result<(), Failure> {
    let machine = run.observer.machine();
    let Some(survey) = run.worker.survey(&machine, || run.control.is_cancelled()) else {
        return Ok(());
    };
    let gpus: Vec<VisibleGpu> = survey?.into_iter().filter_map(visible_gpu).collect();
    let ids: Vec<GpuId> = gpus.iter().map(|gpu| gpu.id).collect();

    let planner = ExperimentPlanner::new(&machine, ids.clone(), focus)
        .map_err(|why| Failure::refused(why.to_string()))?;
    let plans: Vec<ExperimentPlan> = experiments
        .iter()
        .map(|&experiment| ExperimentPlan { experiment, trials: planner.trials(experiment) })
        .collect();

    // A busy GPU is refused before anything runs, rather than halfway through.
    if !run.allow_busy {
        refuse_if_busy(&gpus, every_trial(&plans).flat_map(|trial| trial.gpus(&ids)))?;
    }
    carry_out(run, &machine, plans);
    Ok(())
}

fn visible_gpu(SurveyedGpu { id, usable }: SurveyedGpu) -> Option<VisibleGpu> {
    match usable {
        Ok(()) => Some(VisibleGpu { id, busy: None }),
        Err(why) if why.kind == FailureKind::Busy => Some(VisibleGpu { id, busy: Some(why) }),
        Err(_) => None,
    }
}

fn every_trial(plans: &[ExperimentPlan]) -> impl Iterator<Item = &Trial> {
    plans.iter().flat_map(|plan| plan.trials.iter().flatten())
}

fn refuse_if_busy(
    gpus: &[VisibleGpu],
    mut to_be_loaded: impl Iterator<Item = GpuId>,
) -> Result<(), Failure> {
    let refusal = to_be_loaded.find_map(|id| gpus.iter().find(|gpu| gpu.id == id)?.busy.clone());
    refusal.map_or(Ok(()), Err)
}

fn carry_out(run: &Run<'_>, machine: &Machine, plans: Vec<ExperimentPlan>) {
    let mut series = TrialSeries::new(run, every_trial(&plans).count());
    for ExperimentPlan { experiment, trials } in plans {
        let name = ExperimentName::from(experiment);
        match trials {
            Err(why) => run.report_skipped(&name, &why.to_string()),
            Ok(trials) => {
                let results = measure_and_confirm(&mut series, &name, trials);
                let sentence = conclude::experiment(experiment, machine, &results, run.must_stop());
                run.report_conclusion(&name, &sentence);
            }
        }
        if run.must_stop() {
            break;
        }
    }
}

fn run_own_loads(run: &Run<'_>, specs: &[LoadSpec]) -> Result<(), Failure> {
    let trial = Trial::together(Case::OwnLoads, specs.to_vec());
    let results = TrialSeries::new(run, 1).measure(&ExperimentName::OwnLoads, &trial);

    let mut failures = results.iter().filter_map(|result| result.flow.failure.as_ref());
    if let Some(refusal) = failures.find(|failure| failure.is_refusal()) {
        return Err(refusal.clone());
    }
    run.report_results(&results);
    run.report_conclusion(
        &ExperimentName::OwnLoads,
        &conclude::own_loads(&results, run.must_stop()),
    );
    Ok(())
}
