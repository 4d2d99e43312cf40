//! Everything that can be wrong in a machine file.

use toml::Spanned;

use super::fault_kind::FaultKind;
use crate::sim::plan::CARDS;
use crate::textfile::{AtLine, TomlError};
use crate::units::Bytes;

pub type Checked<T> = Result<T, MistakeAtOffset>;

/// The offset is the byte of the file that the mistake points at.
pub struct MistakeAtOffset {
    offset: usize,
    mistake: Mistake,
}

impl MistakeAtOffset {
    pub fn on_line_of(self, text: &str) -> AtLine<Mistake> {
        AtLine::new(text, self.offset, self.mistake)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Mistake {
    #[error(transparent)]
    Toml(#[from] TomlError),
    #[error("`{0}` is not a built-in machine; --demo=list names them")]
    UnknownBase(String),

    // These can be made in several tables.
    #[error("`{key}` must be from {least} to {most}")]
    OutOfRange { key: &'static str, least: String, most: String },
    #[error("there is no {noun} {index}: they count from 0, and there are {count}")]
    NoSuchIndex { noun: &'static str, index: usize, count: usize },
    #[error("{noun} {index} is listed twice")]
    ListedTwice { noun: &'static str, index: usize },
    #[error("`until` must be later than `after`")]
    EmptyPeriod,
    #[error("only an emulated bridge has width 0")]
    LinkWithoutLanes,

    // These are made under `[gpu]`, `[host]` and `[pcie]`.
    #[error("`{0}` is not one of {models}", models = known_models())]
    UnknownModel(String),
    #[error("give `base`, or under [gpu] a `model`: one of {}", known_models())]
    NoModel,
    #[error("a GPU's `memory` must be from 2GiB to 4TiB")]
    ImpossibleGpuMemory,
    #[error("write the driver's version like \"580.95.05\"")]
    MalformedDriverVersion,
    #[error("list nodes from 0 to {last}, or raise [host] `nodes`")]
    UnknownNodes { last: u32 },
    #[error("the GPUs under one switch must be on one node")]
    SwitchAcrossNodes,
    #[error("an emulated bridge needs `virtual-machine = true` under [host]")]
    EmulatedBridgeOnBareMetal,
    #[error("a tunnel needs `gpus-per-switch`, for the dock")]
    TunnelWithoutSwitch,

    // These are made under `[nvlink]`.
    #[error("a link of the {model} is not that fast")]
    LinkTooFast { model: &'static str },
    #[error("give only one of `switches`, `mesh`, `all-pairs` and `bridges`")]
    SeveralLayouts,
    #[error("GPU {gpu} would need {wanted} links, but the {model} has {usable} to use")]
    TooFewLinks { gpu: usize, wanted: usize, model: &'static str, usable: usize },
    #[error("every switch needs at least one link")]
    SwitchWithoutLinks,
    #[error("`mesh` needs {count} rows of {count}, one for each GPU")]
    MeshOfWrongSize { count: usize },
    #[error("GPU {gpu} cannot be linked to itself")]
    LinkedToItself { gpu: usize },
    #[error("GPU {one} has {links} links to GPU {other}, which has {links_back} back")]
    AsymmetricMesh { one: usize, other: usize, links: usize, links_back: usize },

    // These are made in a `[[port]]`, or where one is named.
    #[error("a machine can have at most {most} ports")]
    TooManyPorts { most: usize },
    #[error("a port needs a `kind`")]
    PortWithoutKind,
    #[error("a port's name has from 1 to 32 letters, digits, `_` and `-`")]
    MalformedPortName,
    #[error("another port is called `{0}`")]
    PortNameTaken(String),
    #[error("leave `count` out, since `beside-each-gpu` makes one port for each GPU")]
    CountBesideEachGpu,
    #[error("there is room for only one card beside each GPU")]
    NoRoomBesideGpu,
    #[error("only an interface can have an unknown speed")]
    RdmaWithoutSpeed,
    #[error("`on` puts an interface on the card of an earlier RDMA port, and `ipoib` needs it")]
    WrongCarrier,
    #[error("there is no port `{name}`; this machine has {}", ports_or_none(.known))]
    NoSuchPort { name: String, known: Vec<String> },
    #[error("this concerns no port; name some in `ports`, or give the machine RDMA ports")]
    NoPorts,

    // These are made in a `[[fault]]`.
    #[error("a machine can have at most {most} faults")]
    TooManyFaults { most: usize },
    #[error("a fault needs a `kind`")]
    FaultWithoutKind,
    #[error("`{kind}` has no `{key}`; it takes {}", keys_taken_by(*.kind))]
    KeyOfAnotherFault { kind: FaultKind, key: &'static str },
    #[error("`{kind}` needs {requirement}")]
    FaultNeeds { kind: FaultKind, requirement: FaultRequirement },
    #[error("name a GPU, or leave `gpus` out to mean all")]
    FaultWithoutGpus,
    #[error("`every` must be above zero")]
    RepeatsWithoutPause,
    #[error("that is more than the GPU has")]
    TooMuchOrphanMemory,
    #[error("write the profile `{0}` like \"3g.40gb\"")]
    MalformedMigProfile(String),
    #[error("a GPU has from 1 to 7 slices")]
    ImpossibleSliceCount,
    #[error("the slices need more memory than the GPU has")]
    SlicesTooLarge,

    // These are made in a `[[job]]`.
    #[error("a job needs a GPU")]
    JobWithoutGpus,
    #[error("another job has this PID")]
    PidTaken,
    #[error(
        "the jobs can have at most {most_processes} processes and {most_traffic} traffic entries"
    )]
    JobsTooLarge { most_processes: u32, most_traffic: usize },
    #[error("the jobs need {needed} on GPU {gpu}, which has {usable}")]
    JobsDoNotFit { gpu: usize, needed: Bytes, usable: Bytes },
    #[error("one end must be a GPU")]
    TrafficWithoutGpu,
    #[error("GPU {gpu} is not one of the job's `gpus`")]
    TrafficOutsideJob { gpu: usize },
    #[error("a `step` has from 1 to {most} phases")]
    ImpossiblePhaseCount { most: usize },
    #[error("at most {most} jobs can have a `step`")]
    TooManyJobsWithSteps { most: usize },
    #[error("leave `utilization` out, since it follows from the job's `step`")]
    UtilizationBesideStep,
    #[error("`busy` is the percent of the phase in which its `kernels` run, so give those too")]
    BusyWithoutKernels,
}

/// Some kinds of fault cannot do without one of these keys or features of the machine.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum FaultRequirement {
    #[error("a `link`, such as \"gen2 x16\"")]
    Link,
    #[error("`every`, the time between two errors")]
    Every,
    #[error("a `rate`")]
    Rate,
    #[error("`memory`")]
    Memory,
    #[error("`gigabits`")]
    Gigabits,
    #[error("`watts`")]
    Watts,
    #[error("`megahertz`")]
    Megahertz,
    #[error("a `code`")]
    Code,
    #[error("`slices`, such as [\"3g.40gb\"]")]
    Slices,
    #[error("the library's `version`, which differs from the driver's")]
    Version,
    #[error("`gpus-per-switch` under [pcie]")]
    PcieSwitch,
    #[error("`switches` under [nvlink]")]
    NvlinkSwitch,
    #[error("a machine with NVLink")]
    Nvlink,
    #[error("a GPU model that has MIG")]
    MigSupport,
}

impl Mistake {
    pub(super) fn at<T>(self, value: &Spanned<T>) -> MistakeAtOffset {
        self.at_offset(value.span().start)
    }

    pub(super) fn at_offset(self, offset: usize) -> MistakeAtOffset {
        MistakeAtOffset { offset, mistake: self }
    }
}

fn ports_or_none(names: &[String]) -> String {
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

fn known_models() -> String {
    CARDS.iter().map(|card| card.model).collect::<Vec<_>>().join(", ")
}

fn keys_taken_by(kind: FaultKind) -> String {
    let keys = kind.keys();
    if keys.is_empty() { "none".to_owned() } else { keys.join(", ") }
}
