//! Other hosts. The user's own `ssh`, Slurm's `srun` or any other command starts an agent on each,
//! and its standard input and output are the whole connection.

pub mod agent;
mod clock;
mod connection;
mod connector;
mod decoder;
mod diagnosis;
mod encoder;
mod gate;
mod intake;
mod link;
mod origin;
pub mod protocol;
mod retry;
mod simulated;
mod slurm;
mod source;
mod transport;

pub use connector::{Connector, Errand, Way};
pub use decoder::{Received, StreamDecoder, StreamError};
pub use encoder::StreamEncoder;
pub use link::{AgentLink, LinkEnding};
pub use origin::{LinkOrigin, RemoteHost};
pub use retry::RetrySchedule;
pub use simulated::SimulatedCluster;
pub use slurm::{JobId, SlurmError, SlurmJob};
pub use transport::{RemotePath, Transport, ViaCommand};
