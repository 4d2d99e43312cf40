//! A simulated machine behind the driver traits.
//!
//! A machine file (`file`) becomes a `plan`. A `world` holds what changes with time, and `nvml`,
//! `cuda` and `host` answer from it. No thread runs the world: each call first brings it up to
//! the clock's time.

mod calls;
mod clock;
mod cuda;
mod file;
mod host;
mod nvml;
mod plan;
mod run_down;
mod shared;
mod simulator;
mod world;

pub use calls::Injected;
pub use clock::VirtualClock;
pub use file::{BuiltinMachine, DEFAULT_MACHINE, MachineFile, builtin_machines};
pub use host::HostFile;
pub use nvml::Overlaps;
pub use run_down::RunDown;
pub use simulator::Simulator;
pub use world::{ByteRun, Moved, SentSignal};
