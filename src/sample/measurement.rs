//! The results of experiments.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::experiment_name::ExperimentName;
use super::flow::FlowStatus;
use super::flow_ends::FlowEnds;
use super::ids::GpuId;
use super::keyword::keywords;
use super::pcie::PcieLink;
use super::route::{Place, Route};
use super::text::Text;
use crate::units::{Moment, Rate};

keywords! {
    /// Whether a route was seen in the counters, or is only the one that was set up.
    pub enum Basis { Counters = "counters", Configured = "configured" }
}

keywords! {
    /// What counters can tell apart.
    pub enum Wire { Pcie = "pcie", C2c = "c2c", Nvlink = "nvlink", Vram = "vram" }
}

impl Wire {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pcie => "PCIe",
            Self::C2c => "C2C",
            Self::Nvlink => "NVLink",
            Self::Vram => "VRAM",
        }
    }
}

/// A flow's route, and how it is known.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    pub route: Route,
    pub basis: Basis,
    /// The wire whose counters moved with the flow, if they tell.
    pub wire: Option<Wire>,
    /// What the counters on that route saw, from all senders together.
    pub seen: Option<Rate>,
    /// The counters saw much more than this program sent.
    pub contended: bool,
}

/// The range that healthy hardware reaches.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expected {
    pub low: Rate,
    pub high: Rate,
    /// The range was worked out from the link's ceiling, since nothing is published for this GPU.
    pub from_link: bool,
}

keywords! {
    pub enum Verdict { Normal = "normal", Slow = "slow", Inconclusive = "inconclusive", Corrupt = "corrupt" }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    pub ceiling: Option<Rate>,
    pub expected: Option<Expected>,
    /// There is no verdict where it is not known what to expect.
    pub verdict: Option<Verdict>,
    /// Why it is inconclusive.
    pub reason: Option<Text>,
}

impl Judgement {
    /// A rate is still normal this far below its range's low end, which leaves room for noise.
    pub const TOLERANCE: f64 = 0.1;

    /// Whether the rate lies below the expected range, and is normal only by the tolerance.
    pub fn only_tolerates(&self, rate: Option<Rate>) -> bool {
        self.verdict == Some(Verdict::Normal)
            && rate.zip(self.expected).is_some_and(|(rate, expected)| rate < expected.low)
    }
}

/// One flow of one experiment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub at: Moment,
    pub experiment: ExperimentName,
    /// What sets it apart within the experiment: `pinned`, `alone`, `peer off`.
    pub case: Text,
    pub from: Place,
    pub to: Place,
    /// The flow as it ended.
    pub flow: FlowStatus,
    /// How many flows ran together.
    pub concurrent: usize,
    /// The median rate. Latency and allocation results have none, and neither does a failure.
    pub rate: Option<Rate>,
    pub seconds_per_op: Option<f64>,
    /// The interquartile range as a share of the median.
    pub spread: Option<f64>,
    pub samples: usize,
    pub proof: Proof,
    pub judgement: Judgement,
    /// The GPU's PCIe link while the copy ran.
    pub link: Option<PcieLink>,
    /// Someone else's job was on one of its GPUs.
    #[serde(default)]
    pub beside_job: bool,
    /// It takes the place of the earlier result of the same copy, which was in doubt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_retake: bool,
}

impl Measurement {
    /// A result with no figures yet.
    pub fn of(at: Moment, experiment: ExperimentName, case: &str, flow: FlowStatus) -> Self {
        let FlowEnds { from, to } = flow.ends.unwrap_or(FlowEnds::WITHIN_HOST);
        Self {
            at,
            experiment,
            case: case.into(),
            from,
            to,
            concurrent: 1,
            rate: None,
            seconds_per_op: None,
            spread: None,
            samples: 0,
            proof: Proof {
                route: flow.route,
                basis: Basis::Configured,
                wire: None,
                seen: None,
                contended: false,
            },
            judgement: Judgement::default(),
            link: None,
            beside_job: false,
            is_retake: false,
            flow,
        }
    }

    /// The GPUs at its ends, each once and in order.
    pub fn gpus(&self) -> Vec<GpuId> {
        let mut gpus: Vec<GpuId> =
            [self.from, self.to].into_iter().filter_map(Place::gpu).collect();
        gpus.sort();
        gpus.dedup();
        gpus
    }

    /// Its spec without the ends, if that leaves anything.
    pub fn options(&self) -> Option<String> {
        self.flow.spec.to_string().split_once(',').map(|(_, options)| options.to_owned())
    }

    pub fn is_same_copy_as(&self, other: &Self) -> bool {
        (self.from, self.to) == (other.from, other.to)
            && self.experiment == other.experiment
            && self.case == other.case
            && self.flow.spec == other.flow.spec
    }

    pub fn is_only_tolerated(&self) -> bool {
        self.judgement.only_tolerates(self.rate)
    }

    pub fn time_per_op(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.seconds_per_op?).ok()
    }
}

/// The end of an experiment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conclusion {
    pub at: Moment,
    pub experiment: ExperimentName,
    /// What the figures say, or why it did not run.
    pub sentence: Text,
    pub skipped: bool,
}
