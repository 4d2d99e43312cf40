//! Where records come from: the GPUs of this machine, a simulated machine, or a recording.

mod control;
mod error;
mod local;
mod replay;
mod seekable;
mod stream;

pub use control::{MachineControl, SignalError};
pub use error::SourceError;
pub use local::{LocalMachine, SimulatedMachine};
pub use replay::{Replay, ReplayInput};
pub use seekable::{Move, MoveOutcome, PLAYING_SPEEDS, Playhead, Seekable};
pub use stream::{Archive, Delivery, Origin, RecordSource, SourceOptions};
