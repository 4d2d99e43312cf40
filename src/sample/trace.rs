//! What the scope reads: PCIe traffic at about a millisecond.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ids::GpuId;
use super::reading::{Duplex, Reading};
use super::traffic::TrafficSource;
use crate::units::{Bytes, Moment, nanos, whole};

/// Which GPUs the scope is to read, and how. The default one turns it off.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScopeRequest {
    pub gpus: Vec<GpuId>,
    /// Samples are this far apart, if the driver and the bound on CPU time allow it.
    pub spacing: Duration,
    /// This much of the trace is judged together.
    pub span: Duration,
    /// The scope goes on until the next request. Otherwise it ends after one span.
    pub is_rolling: bool,
}

impl ScopeRequest {
    pub const FINEST_SPACING: Duration = Duration::from_millis(1);
    /// GPM refreshes ten times a second, so a shorter span says too little about the kernels.
    pub const SHORTEST_SPAN: Duration = Duration::from_millis(500);
    pub const LONGEST_SPAN: Duration = Duration::from_mins(1);
}

/// A piece of one GPU's trace, without a gap in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TracePiece {
    pub gpu: GpuId,
    /// When the scope was turned on. All the pieces of one trace share this.
    pub began: Moment,
    #[serde(with = "nanos")]
    pub span: Duration,
    /// When the last sample ended.
    pub at: Moment,
    /// The counters or the windows, or else the reason that this piece has no samples.
    pub source: Reading<TrafficSource>,
    /// About how much CPU time the driver's calls took.
    #[serde(with = "nanos")]
    pub cost: Duration,
    /// No piece of this trace will follow.
    pub is_last: bool,
    pub samples: Vec<TraceSample>,
}

impl TracePiece {
    pub fn start(&self) -> Moment {
        self.at - self.samples.iter().map(|sample| sample.time).sum::<Duration>()
    }
}

/// The wire bytes that crossed the link in a short time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredSample", into = "StoredSample")]
pub struct TraceSample {
    pub time: Duration,
    pub bytes: Duplex<Bytes>,
}

impl TraceSample {
    /// Rounds to what a recording keeps, so that a replay gives the same figures as the run.
    pub fn new(time: Duration, bytes: Duplex<Bytes>) -> Self {
        StoredSample::from(Self { time, bytes }).into()
    }
}

/// Microseconds, KiB in and KiB out. There are a thousand a second, so they are kept short.
#[derive(Serialize, Deserialize)]
struct StoredSample([u32; 3]);

const KIB: u64 = 1024;

impl From<TraceSample> for StoredSample {
    fn from(TraceSample { time, bytes }: TraceSample) -> Self {
        let kib = bytes.map(|bytes| whole(bytes.as_f64() / KIB as f64));
        Self([whole(time.as_secs_f64() * 1e6), kib.rx, kib.tx])
    }
}

impl From<StoredSample> for TraceSample {
    fn from(StoredSample([micros, rx, tx]): StoredSample) -> Self {
        Self {
            time: Duration::from_micros(micros.max(1).into()),
            bytes: Duplex { rx, tx }.map(|kib| Bytes(u64::from(kib) * KIB)),
        }
    }
}
