//! Measures trials one after another, and reports how far it has come.

use std::sync::Arc;

use super::measure::measure;
use super::run::Run;
use super::trial::Trial;
use crate::sample::{ExperimentName, Measurement, Progress};

/// The progress line has room for about this many specs.
const SPECS_SHOWN: usize = 2;

/// All the trials of one job, which share a progress bar.
pub struct TrialSeries<'a> {
    pub run: &'a Run<'a>,
    trials_done: usize,
    /// This may be an estimate that turns out too low.
    trials_expected: usize,
}

impl<'a> TrialSeries<'a> {
    pub fn new(run: &'a Run<'a>, trials_expected: usize) -> Self {
        Self { run, trials_done: 0, trials_expected }
    }

    /// Leaves it to the caller to report the results.
    pub fn measure(&mut self, experiment: &ExperimentName, trial: &Trial) -> Vec<Arc<Measurement>> {
        let specs: Vec<String> =
            trial.specs.iter().take(SPECS_SHOWN).map(ToString::to_string).collect();
        self.run.report_progress(Progress {
            experiment: Some(experiment.clone()),
            done: self.trials_done,
            total: self.trials_expected.max(self.trials_done + 1),
            step: specs.join(" "),
        });
        self.trials_done += 1;
        measure(self.run, experiment, trial)
    }
}
