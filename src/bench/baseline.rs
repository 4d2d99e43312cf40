//! Compares results with an earlier run's. A baseline is what `bench --format json` prints.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::stats::{LEAST_NOISE_IN_RATES, MOST_NOISE};
use crate::sample::{ExperimentName, GpuId, Measurement, Place, Text};
use crate::textfile::{TextFileError, read_text};
use crate::units::Bytes;

pub const LARGEST_REPORT: Bytes = Bytes::mib(64);
const SCHEMA: u32 = 1;
/// Times of a few microseconds also depend on the state of the CPU.
const LEAST_NOISE_IN_TIMES: f64 = 0.3;

#[derive(Debug, thiserror::Error)]
pub enum BaselineError {
    #[error(transparent)]
    Unreadable(#[from] TextFileError),
    #[error("not a file from `bench --save`: {0}")]
    Malformed(serde_json::Error),
    #[error("its schema is {0}, and this gpulinktop reads {SCHEMA}; use a newer gpulinktop")]
    UnknownSchema(u32),
    #[error("it holds several hosts' results; add --hosts, or use `compare`")]
    OfSeveralHosts,
}

/// The schema is read first and alone, since another schema may differ in everything else.
#[derive(Deserialize)]
struct Versioned {
    schema: u32,
    hosts: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub struct Baseline {
    #[serde(default)]
    pub simulated: bool,
    #[serde(flatten)]
    origin: BaselineOrigin,
    results: Vec<Entry>,
}

/// Where and when a baseline was made. The first release saved none of this.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct BaselineOrigin {
    pub host: BaselineHost,
    pub time: Option<Timestamp>,
    pub version: Option<Text>,
    pub interrupted: Option<bool>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct BaselineHost {
    pub name: Option<Text>,
}

/// How a run compares with a baseline.
#[derive(Clone, Debug, Default)]
pub struct BaselineComparison {
    pub origin: BaselineOrigin,
    /// There is one for each result that the baseline has a figure for too.
    pub changes: Vec<Change>,
    /// These results have a figure, and the baseline has none to hold it against.
    pub unmatched: Vec<Arc<Measurement>>,
}

impl BaselineComparison {
    pub fn drops(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.dropped)
    }

    pub fn change_of(&self, result: &Measurement) -> Option<&Change> {
        self.changes.iter().find(|change| std::ptr::eq(change.result.as_ref(), result))
    }
}

/// One saved result.
#[derive(Deserialize)]
struct Entry {
    experiment: ExperimentName,
    #[serde(default)]
    case: Option<Text>,
    load: Text,
    from: Option<Text>,
    to: Option<Text>,
    payload_bytes_per_s: Option<f64>,
    seconds_per_op: Option<f64>,
    #[serde(default)]
    spread: Option<f64>,
}

/// How a result differs from the saved one.
#[derive(Clone, Debug)]
pub struct Change {
    pub result: Arc<Measurement>,
    /// The saved figure, in bytes per second or in seconds per operation.
    pub baseline: f64,
    /// A ratio below 1 means that the result is worse.
    pub ratio: f64,
    /// Whether the result is worse by more than the noise.
    pub dropped: bool,
}

impl Baseline {
    pub fn read(path: &Path) -> Result<Self, BaselineError> {
        Self::parse(&read_text(path, LARGEST_REPORT)?)
    }

    pub fn parse(text: &str) -> Result<Self, BaselineError> {
        let Versioned { schema, hosts } =
            serde_json::from_str(text).map_err(BaselineError::Malformed)?;
        if schema != SCHEMA {
            return Err(BaselineError::UnknownSchema(schema));
        }
        if hosts.is_some() {
            return Err(BaselineError::OfSeveralHosts);
        }
        serde_json::from_str(text).map_err(BaselineError::Malformed)
    }

    pub fn compare(&self, results: &[Arc<Measurement>]) -> BaselineComparison {
        let mut comparison =
            BaselineComparison { origin: self.origin.clone(), ..BaselineComparison::default() };
        for result in results {
            match self.entry_for(result).and_then(|entry| entry.change_to(result)) {
                Some(change) => comparison.changes.push(change),
                None if result.seconds_per_op.is_some() => {
                    comparison.unmatched.push(Arc::clone(result));
                }
                None => {}
            }
        }
        comparison
    }

    /// The GPUs that it has figures for in these experiments, and that `results` do not touch.
    pub fn unmeasured(
        &self,
        experiments: &[ExperimentName],
        results: &[Arc<Measurement>],
    ) -> BTreeSet<GpuId> {
        (self.results.iter())
            .filter(|entry| entry.should_recur_in(experiments))
            .flat_map(Entry::gpus)
            .filter(|gpu| !results.iter().any(|result| result.flow.touches(*gpu)))
            .collect()
    }

    fn entry_for(&self, result: &Measurement) -> Option<&Entry> {
        let load = result.flow.spec.to_string();
        let from = result.from.to_string();
        let to = result.to.to_string();
        self.results.iter().find(|entry| {
            *entry.load == load
                && entry.from.as_deref() == Some(&from)
                && entry.to.as_deref() == Some(&to)
                && entry.experiment == result.experiment
                && entry.case.as_ref().is_none_or(|case| *case == result.case)
        })
    }
}

impl Entry {
    /// Whether a run of `experiments` is expected to measure this entry's GPUs again.
    fn should_recur_in(&self, experiments: &[ExperimentName]) -> bool {
        // Two runs of the user's own loads need not be about the same GPUs.
        self.seconds_per_op.is_some()
            && self.experiment != ExperimentName::OwnLoads
            && experiments.contains(&self.experiment)
    }

    fn gpus(&self) -> impl Iterator<Item = GpuId> {
        self.from.iter().chain(&self.to).filter_map(|end| end.parse::<Place>().ok()?.gpu())
    }

    /// Compares rates if both have one, and otherwise times.
    fn change_to(&self, result: &Arc<Measurement>) -> Option<Change> {
        let comparison = self.compare_rate(result).or_else(|| self.compare_time(result))?;
        let FigureComparison { baseline, ratio, least_noise } = comparison;
        let spread = self.spread.unwrap_or(0.0) + result.spread.unwrap_or(0.0);
        let noise = spread.clamp(least_noise, MOST_NOISE);
        Some(Change { result: Arc::clone(result), baseline, ratio, dropped: ratio < 1.0 - noise })
    }

    fn compare_rate(&self, result: &Measurement) -> Option<FigureComparison> {
        let baseline = positive(self.payload_bytes_per_s)?;
        let ratio = result.rate?.0 / baseline;
        Some(FigureComparison { baseline, ratio, least_noise: LEAST_NOISE_IN_RATES })
    }

    fn compare_time(&self, result: &Measurement) -> Option<FigureComparison> {
        let baseline = positive(self.seconds_per_op)?;
        let ratio = baseline / positive(result.seconds_per_op)?;
        Some(FigureComparison { baseline, ratio, least_noise: LEAST_NOISE_IN_TIMES })
    }
}

struct FigureComparison {
    baseline: f64,
    ratio: f64,
    least_noise: f64,
}

fn positive(figure: Option<f64>) -> Option<f64> {
    figure.filter(|figure| *figure > 0.0)
}
