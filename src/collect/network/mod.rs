//! Reads the network ports from sysfs, away from the GPUs' pollers.

mod counter;
mod counter_files;
mod discover;
mod link_state;
mod meter;
mod nccl_topology;
mod pairing;
mod rest;
mod roster;
mod watch;

pub use pairing::GpuAddress;
pub use watch::{NetworkReading, NetworkWatch};
