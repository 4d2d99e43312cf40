//! A trial is one step of an experiment: the loads that are measured together, and how.

use std::time::Duration;

use super::case::Case;
use crate::sample::GpuId;
use crate::spec::{CopySpec, Endpoint, LoadSpec};
use crate::units::Bytes;

const USUAL_PATIENCE: Duration = Duration::from_secs(10);

/// How long a trial is sampled for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effort {
    /// One sample is enough, since the trial only has to show that the copy works.
    OneSample,
    UntilStable,
    /// It also lasts at least this long, so that people can watch the counters move.
    AtLeast(Duration),
}

#[derive(Clone, Debug)]
pub struct Trial {
    pub case: Case,
    pub specs: Vec<LoadSpec>,
    pub effort: Effort,
    /// Whether its figure is the time of one copy, not a rate.
    pub measures_latency: bool,
    /// This caps the size of a copy whose spec gives none.
    pub largest_default: Option<Bytes>,
    /// A copy that takes this much longer than it should is given up as hung.
    pub patience: Duration,
}

impl Trial {
    pub fn new(case: Case, spec: impl Into<LoadSpec>) -> Self {
        Self::together(case, vec![spec.into()])
    }

    pub fn together(case: Case, specs: Vec<LoadSpec>) -> Self {
        Self {
            case,
            specs,
            effort: Effort::UntilStable,
            measures_latency: false,
            largest_default: None,
            patience: USUAL_PATIENCE,
        }
    }

    /// The GPUs that it loads. `all` is what the endpoint `all` stands for.
    pub fn gpus(&self, all: &[GpuId]) -> Vec<GpuId> {
        self.specs
            .iter()
            .flat_map(|spec| spec.flows(all))
            .flat_map(|ends| [ends.from.gpu(), ends.to.gpu()])
            .flatten()
            .collect()
    }
}

pub fn both_ways(from: impl Into<Endpoint>, to: impl Into<Endpoint>) -> CopySpec {
    CopySpec { both: true, ..CopySpec::new(from, to) }
}

#[derive(Clone, Copy)]
pub struct GpuPair {
    pub first: GpuId,
    pub second: GpuId,
}

impl GpuPair {
    /// Gives each pair once, with the GPU that is earlier in `gpus` first.
    pub fn all_among(gpus: &[GpuId]) -> impl Iterator<Item = Self> {
        gpus.iter().enumerate().flat_map(|(index, &first)| {
            gpus[index + 1..].iter().map(move |&second| Self { first, second })
        })
    }

    pub fn each_way(self) -> [CopySpec; 2] {
        [CopySpec::new(self.first, self.second), CopySpec::new(self.second, self.first)]
    }

    pub fn both_ways(self) -> CopySpec {
        both_ways(self.first, self.second)
    }
}
