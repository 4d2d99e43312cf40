//! Everything about the machine that changes with time.

mod background;
mod batches;
mod contents;
mod jobs;
mod leaks;
mod memory;
mod meter;
mod meters;
mod network;
mod objects;
mod port_meters;
mod queue;
mod sharing;
mod state;
mod streams;
mod timeline;
mod vitals;
mod work;

pub use contents::{ByteRun, ContentTag};
pub use jobs::{MemoryUser, OWN_HOST_PID, SentSignal};
pub use memory::{BufferKind, GpuCharge, InBuffer, RegisteredRange, SimBuffer};
pub use meter::Meter;
pub use meters::{Moved, PublishedTotals};
pub use network::TransferRoute;
pub use objects::{ContextState, EventEntry, EventState, PeerMapping, PhysicalState, PoolState};
pub use queue::{LinkWork, StepEffect, StreamQueue};
pub use state::World;
