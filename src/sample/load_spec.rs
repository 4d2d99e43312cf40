//! What a load is asked to do.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::flow_ends::FlowEnds;
use super::ids::{GpuId, NodeId};
use super::keyword::keywords;
use super::route::Place;
use crate::units::{Bytes, Rate};

/// Loads end by themselves, since tmux keeps a terminal alive after its user has gone.
pub const DEFAULT_DURATION: Duration = Duration::from_mins(5);
pub const MAX_SPEC_LENGTH: usize = 512;
pub const MAX_STREAMS: u32 = 32;
pub const MAX_BUFFERS: u32 = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum LoadSpec {
    Copy(CopySpec),
    Alloc(AllocSpec),
}

/// A load that the config file gives a name to.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedLoad {
    pub name: String,
    pub spec: LoadSpec,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoint {
    One(Place),
    All,
}

impl Endpoint {
    pub const HOST: Self = Self::One(Place::Host);

    fn places(self, gpus: &[GpuId]) -> Vec<Place> {
        match self {
            Self::One(place) => vec![place],
            Self::All => gpus.iter().copied().map(Place::Gpu).collect(),
        }
    }
}

impl From<GpuId> for Endpoint {
    fn from(id: GpuId) -> Self {
        Self::One(Place::Gpu(id))
    }
}

/// The two ends as a spec names them, where either may stand for every GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Endpoints {
    pub from: Endpoint,
    pub to: Endpoint,
}

keywords! {
    /// The kind of memory on the host's side.
    #[derive(Default)]
    pub enum HostMemory {
        #[default]
        Pinned = "pinned",
        Pageable = "pageable",
        /// Every copy gets fresh pages.
        Untouched = "untouched",
        Registered = "registered",
        WriteCombined = "write-combined",
        /// Managed memory, moved by page faults.
        Managed = "managed",
        /// Managed memory, moved by prefetching.
        Prefetch = "prefetch",
    }
}

impl HostMemory {
    pub fn is_page_locked(self) -> bool {
        matches!(self, Self::Pinned | Self::Registered | Self::WriteCombined)
    }

    pub fn is_managed(self) -> bool {
        matches!(self, Self::Managed | Self::Prefetch)
    }
}

keywords! {
    #[derive(Default)]
    pub enum Engine {
        #[default]
        Dma = "dma",
        Kernel = "kernel",
        /// A kernel that reads the source in place and stores no copy.
        Read = "read",
        /// One thread following pointers through the source, which times a single access.
        Chase = "chase",
    }
}

impl Engine {
    pub fn reads_in_place(self) -> bool {
        matches!(self, Self::Read | Self::Chase)
    }
}

keywords! {
    /// Which of two GPUs does the work.
    pub enum Side { Source = "src", Destination = "dst" }
}

keywords! {
    #[derive(Default)]
    pub enum Peer { #[default] Auto = "auto", On = "on", Off = "off" }
}

keywords! {
    #[derive(Default)]
    pub enum Allocator { #[default] Plain = "plain", Pool = "pool", Vmm = "vmm" }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Burst {
    pub on: Duration,
    pub off: Duration,
}

/// How long a load runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    For(Duration),
    Forever,
}

impl Default for Lifetime {
    fn default() -> Self {
        Self::For(DEFAULT_DURATION)
    }
}

/// A pool's release threshold: what it may keep when its buffers are free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Keep(pub Bytes);

impl Keep {
    pub const ALL: Self = Self(Bytes(u64::MAX));
}

#[derive(Clone, Debug, PartialEq)]
pub struct CopySpec {
    pub from: Endpoint,
    pub to: Endpoint,
    pub both: bool,
    pub size: Option<Bytes>,
    pub memory: HostMemory,
    pub engine: Engine,
    pub by: Side,
    pub peer: Peer,
    pub numa: Option<NodeId>,
    pub streams: u32,
    pub rate: Option<Rate>,
    pub burst: Option<Burst>,
    pub lifetime: Lifetime,
}

impl CopySpec {
    pub fn new(from: impl Into<Endpoint>, to: impl Into<Endpoint>) -> Self {
        let (from, to) = (from.into(), to.into());
        Self {
            from,
            to,
            both: false,
            size: None,
            // Two host buffers involve no GPU, so there is nothing to pin them for.
            memory: if (from, to) == (Endpoint::HOST, Endpoint::HOST) {
                HostMemory::Pageable
            } else {
                HostMemory::Pinned
            },
            engine: Engine::Dma,
            by: Side::Source,
            peer: Peer::Auto,
            numa: None,
            streams: 1,
            rate: None,
            burst: None,
            lifetime: Lifetime::default(),
        }
    }

    /// Whether the destination's GPU does the work: reading in place is always done by the reader.
    pub fn pulls(&self) -> bool {
        self.by == Side::Destination || self.engine.reads_in_place()
    }

    fn flows(&self, gpus: &[GpuId]) -> Vec<FlowEnds> {
        // `all:all` holds both directions already.
        let adds_reverse = self.both && self.from != self.to;
        // A GPU copies to itself only if it is named at both ends.
        let names_both_ends = self.from != Endpoint::All && self.to != Endpoint::All;
        let mut flows = Vec::new();
        for from in self.from.places(gpus) {
            for to in self.to.places(gpus) {
                if from != to || names_both_ends {
                    let ends = FlowEnds { from, to };
                    flows.push(ends);
                    flows.extend(adds_reverse.then_some(ends.reversed()));
                }
            }
        }
        flows
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct AllocSpec {
    pub on: Endpoint,
    pub size: Option<Bytes>,
    pub count: u32,
    pub allocator: Allocator,
    pub keep: Keep,
    pub lifetime: Lifetime,
}

impl AllocSpec {
    /// Like most real sizes, this is not a multiple of a pool's 32 MiB step, even when 64 are held.
    pub const DEFAULT_SIZE: Bytes = Bytes(10_000_000);

    pub fn new(on: impl Into<Endpoint>) -> Self {
        Self {
            on: on.into(),
            size: None,
            count: 64,
            allocator: Allocator::Plain,
            keep: Keep(Bytes::ZERO),
            lifetime: Lifetime::default(),
        }
    }
}

impl LoadSpec {
    pub fn as_copy(&self) -> Option<&CopySpec> {
        match self {
            Self::Copy(copy) => Some(copy),
            Self::Alloc(_) => None,
        }
    }

    pub fn size(&self) -> Option<Bytes> {
        match self {
            Self::Copy(copy) => copy.size,
            Self::Alloc(alloc) => alloc.size,
        }
    }

    pub fn lifetime(&self) -> Lifetime {
        match self {
            Self::Copy(copy) => copy.lifetime,
            Self::Alloc(alloc) => alloc.lifetime,
        }
    }

    /// Whether its figure is a rate, rather than a time per operation.
    pub fn moves_payload(&self) -> bool {
        self.as_copy().is_some_and(|copy| copy.engine != Engine::Chase)
    }

    pub fn endpoints(&self) -> Endpoints {
        match self {
            Self::Copy(copy) => Endpoints { from: copy.from, to: copy.to },
            Self::Alloc(alloc) => Endpoints { from: alloc.on, to: alloc.on },
        }
    }

    /// The GPUs that it names by number.
    pub fn named_gpus(&self) -> Vec<GpuId> {
        let Endpoints { from, to } = self.endpoints();
        [from, to].into_iter().flat_map(|end| end.places(&[])).filter_map(Place::gpu).collect()
    }

    /// The two ends, unless one of them is `all`.
    pub fn single_pair(&self) -> Option<FlowEnds> {
        match self.endpoints() {
            Endpoints { from: Endpoint::One(from), to: Endpoint::One(to) } => {
                Some(FlowEnds { from, to })
            }
            _ => None,
        }
    }

    /// Every flow's two ends, where `all` stands for `gpus`.
    pub fn flows(&self, gpus: &[GpuId]) -> Vec<FlowEnds> {
        match self {
            Self::Copy(copy) => copy.flows(gpus),
            Self::Alloc(alloc) => alloc.on.places(gpus).into_iter().map(FlowEnds::within).collect(),
        }
    }
}

impl From<CopySpec> for LoadSpec {
    fn from(copy: CopySpec) -> Self {
        Self::Copy(copy)
    }
}

impl From<AllocSpec> for LoadSpec {
    fn from(alloc: AllocSpec) -> Self {
        Self::Alloc(alloc)
    }
}
