//! A machine as its file describes it, checked and with every default filled in.
//!
//! GPUs are numbered as NVML numbers them.

mod card;
mod fault;
mod job;
mod kernels;
mod machine;
mod noise;
mod nvlink;
mod pci;
mod place;
mod port;
mod port_state;
mod state;
mod step;

pub use card::{CARDS, CardModel, DuplexRate};
pub use fault::{Condition, Defect, DeviceOwner, Fault, LinkError, Period, Slice, StartFailure};
pub use job::{JobPlan, JobTraffic, OWN_USER};
pub use kernels::{KernelKind, KernelLoad};
pub use machine::{HostPlan, Plan};
pub use noise::mix;
pub use nvlink::{End, FarEndNames, LinkCounters, Nvlink};
pub use pci::Pcie;
pub use place::MemoryPlace;
pub use port::{PortCounters, PortDefect, PortPlan, PortTraffic};
pub use step::{JobStep, StepPhase};
