//! The keys of the history.

use crate::model::account::MemoryHolder;
use crate::model::channel::{ChannelId, LinkDirection};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Series {
    /// Its values are in bytes per second.
    Traffic(ChannelId, LinkDirection),
    /// Its values are in bytes.
    Memory(MemoryHolder),
    /// The share of the time in which kernels run, from 0 to 1. Without GPM it is the utilisation.
    Kernels,
    /// Its values are in MHz.
    Clock,
}
