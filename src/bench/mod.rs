//! Experiments: bounded measurements, made through the same worker as any other load.
//!
//! A `job` asks the `planner` for each experiment's list of trials. A `series` has each `trial`
//! measured in turn, `confirmation` measures the suspects again, and `conclude` puts the results
//! into a sentence.

mod active_test;
mod assess;
pub mod baseline;
mod case;
mod conclude;
mod confirmation;
mod job;
mod measure;
mod planner;
mod run;
mod sampling;
mod selection;
mod series;
mod siblings;
mod stats;
mod suspect;
mod trial;

pub use case::{Case, PoolThreshold};
pub use job::Job;
pub use planner::{ExperimentPlanner, NotApplicable, applies};
pub use run::{Control, Observer, Run};
pub use siblings::{
    SiblingComparison, SiblingShortfall, least_noise_on, may_be_slowed_by_neighbours,
    noise_allowance,
};
pub use stats::{median, upper_quartile};
pub use suspect::{Suspect, by_suspect};
pub use trial::Trial;
