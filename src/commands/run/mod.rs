//! `run`: a summary around a command, which runs as it would without us.

mod destination;
mod lineage;
mod monitor;
mod relay;
pub mod witness;
mod wrapper;

pub use wrapper::run_command;
