//! The experiments that `bench` and the Lab offer.

use serde::{Deserialize, Serialize};

use super::ids::GpuId;
use super::keyword::keywords;
use crate::units::Bytes;

keywords! {
    pub enum Experiment {
        Quick = "quick",
        Matrix = "matrix",
        Route = "route",
        Sizes = "sizes",
        Memory = "memory",
        FirstTouch = "first-touch",
        Managed = "managed",
        Numa = "numa",
        Engines = "engines",
        Contention = "contention",
        Pool = "pool",
        Latency = "latency",
    }
}

impl Experiment {
    pub fn question(self) -> &'static str {
        match self {
            Self::Quick => "In, out, both ways and inside each GPU: is it normal?",
            Self::Matrix => "How fast is every GPU pair, one way and both ways?",
            Self::Route => "NVLink, direct PCIe or through the host?",
            Self::Sizes => "What does a copy cost, and which size reaches 90%?",
            Self::Memory => "Pinned, registered, write-combined or pageable?",
            Self::FirstTouch => "Why is the first copy into fresh memory slow?",
            Self::Managed => "Page faults, prefetch or an explicit copy?",
            Self::Numa => "Does the host buffer's NUMA node matter?",
            Self::Engines => "Copy engine or kernel? Copy, or read in place?",
            Self::Contention => "What do GPUs lose when they copy together?",
            Self::Pool => "Does a pool's release threshold matter?",
            Self::Latency => "How long does a small copy or one access take?",
        }
    }
}

/// Where an experiment that needs only one GPU or one pair runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Focus {
    /// `None` means the first GPU.
    pub gpu: Option<GpuId>,
    /// `None` means that GPU's best-connected peer.
    pub peer: Option<GpuId>,
    /// The size of the copies in the `route` experiment.
    pub size: Option<Bytes>,
}
