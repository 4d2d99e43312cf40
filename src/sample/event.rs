//! Something that happened, for the logs and for stepping through a recording.

use serde::{Deserialize, Serialize};

use super::ids::GpuId;
use super::keyword::keywords;
use super::text::Text;
use crate::units::Moment;

keywords! {
    pub enum EventKind {
        LoadStart = "load-start",
        LoadStop = "load-stop",
        /// A process started, exited, or took or gave back a lot of memory.
        Memory = "memory",
        /// An Xid, rising errors, a link change, or a GPU that filled up or stopped answering.
        Health = "health",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub at: Moment,
    pub kind: EventKind,
    pub gpus: Vec<GpuId>,
    pub text: Text,
}
