//! What stays the same from frame to frame: the host, its GPUs and how they are wired.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::gpu::GpuInfo;
use super::host::HostInfo;
use super::ids::GpuId;
use super::keyword::keywords;
use super::port::{NetworkInfo, PortInfo};
use crate::units::{Moment, nanos, ranges};

keywords! {
    pub enum Source { Live = "live", Demo = "demo", Replay = "replay" }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub source: Source,
    /// This stays true when a demo's recording is replayed.
    pub simulated: bool,
    /// The time of day at `Moment::START`, counted back from the wall clock as it is now set.
    pub started: Timestamp,
    /// How the wall clock was set before each of its steps, the oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_clocks: Vec<EarlierClock>,
    #[serde(with = "nanos")]
    pub interval: Duration,
    pub host: HostInfo,
    pub gpus: Vec<Arc<GpuInfo>>,
    /// This is `None` until the ports have been looked for, and in a recording made without them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network: Option<Arc<NetworkInfo>>,
}

/// The wall clock before it stepped, or before the machine slept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EarlierClock {
    pub started: Timestamp,
    /// The step was noticed at this moment.
    pub until: Moment,
}

/// Every chunk of a recording repeats the steps, so a clock that keeps stepping must not add to
/// them without end.
const MOST_EARLIER_CLOCKS: usize = 256;

impl Machine {
    pub fn check_watched(&self, gpus: &[GpuId]) -> Result<(), UnwatchedGpu> {
        match gpus.iter().find(|gpu| self.gpu(**gpu).is_none()) {
            Some(gpu) => Err(UnwatchedGpu { gpu: *gpu, watched: self.ids() }),
            None => Ok(()),
        }
    }

    pub fn gpu(&self, id: GpuId) -> Option<&GpuInfo> {
        self.gpus.iter().find(|gpu| gpu.id == id).map(Arc::as_ref)
    }

    pub fn ports(&self) -> &[Arc<PortInfo>] {
        self.network.as_ref().map_or(&[], |network| &network.ports)
    }

    pub fn ids(&self) -> Vec<GpuId> {
        self.gpus.iter().map(|gpu| gpu.id).collect()
    }

    /// The time of day that the wall clock showed at `moment`.
    pub fn time_of(&self, moment: Moment) -> Timestamp {
        let earlier = self.earlier_clocks.iter().find(|clock| moment < clock.until);
        let started = earlier.map_or(self.started, |clock| clock.started);
        started.checked_add(moment.since(Moment::START)).unwrap_or(Timestamp::MAX)
    }

    /// Counts times of day from `started` from `at` on, and leaves earlier moments as they were.
    pub fn step_clock(&mut self, at: Moment, started: Timestamp) {
        if self.earlier_clocks.len() >= MOST_EARLIER_CLOCKS {
            self.earlier_clocks.remove(0);
        }
        self.earlier_clocks.push(EarlierClock { started: self.started, until: at });
        self.started = started;
    }

    /// A time before the clock started gives `Moment::START`.
    pub fn moment_at(&self, time: Timestamp) -> Moment {
        Moment::START + Duration::try_from(time.duration_since(self.started)).unwrap_or_default()
    }
}

/// A GPU was named that the machine lacks, or that `--gpus` left out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no {gpu} here; the GPUs being watched are {}", ranges(.watched.iter().map(|id| id.0)))]
pub struct UnwatchedGpu {
    pub gpu: GpuId,
    pub watched: Vec<GpuId>,
}
