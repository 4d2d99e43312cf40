//! How far a run of experiments has come.

use serde::{Deserialize, Serialize};

use super::experiment_name::ExperimentName;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// This is `None` while CUDA starts, before the first step.
    pub experiment: Option<ExperimentName>,
    pub done: usize,
    pub total: usize,
    /// The load being measured.
    pub step: String,
}

impl Progress {
    /// A job stands here before its first step.
    pub fn starting() -> Self {
        Self { experiment: None, done: 0, total: 1, step: "starting CUDA".to_owned() }
    }

    /// The experiment's name, which is empty before the first step.
    pub fn title(&self) -> &str {
        self.experiment.as_ref().map_or("", ExperimentName::word)
    }
}
