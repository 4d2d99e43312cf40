//! A short period of a recording in a few figures, from which its overview is built.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ids::GpuId;
use super::keyword::keywords;
use super::process::Process;
use super::text::Text;
use crate::units::Moment;

/// It covers the time after `start`, up to and including `end`. Both are the times of frames.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Digest {
    pub start: Moment,
    pub end: Moment,
    /// The time of day at `Moment::START`, which changes when the wall clock steps.
    pub started: Timestamp,
    /// Devices and their series go by name, so that a reader can pass over those of a later version.
    pub devices: BTreeMap<Text, BTreeMap<Text, MeanAndPeak>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<Mark>,
}

impl Digest {
    /// A busier period keeps its gravest marks.
    pub const MOST_MARKS: usize = 32;
}

/// It is stored as a pair, since a week has a million of them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "[f32; 2]", into = "[f32; 2]")]
pub struct MeanAndPeak {
    pub mean: f32,
    pub peak: f32,
}

impl From<[f32; 2]> for MeanAndPeak {
    fn from([mean, peak]: [f32; 2]) -> Self {
        Self { mean, peak }
    }
}

impl From<MeanAndPeak> for [f32; 2] {
    fn from(MeanAndPeak { mean, peak }: MeanAndPeak) -> Self {
        [mean, peak]
    }
}

keywords! {
    /// The gravest comes last.
    pub enum MarkKind { Exit = "exit", Warning = "warning", Full = "full", Fault = "fault" }
}

/// A moment worth going to: a finding began, a GPU became full, or a job's processes exited.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    /// This is the time of the first frame that shows it.
    pub at: Moment,
    pub kind: MarkKind,
    pub gpus: Vec<GpuId>,
    /// This is a finding's sentence. It names no user, job or command, so redaction leaves it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<Text>,
    /// This is the first of the processes that exited, with the memory that they all held.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process: Option<Process>,
    /// This GPU of theirs was full until they exited, so they may have run out of memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub full_gpu: Option<GpuId>,
}
