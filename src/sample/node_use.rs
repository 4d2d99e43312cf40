//! Where a process's host memory is.

use serde::{Deserialize, Serialize};

use super::NodeId;
use crate::units::Bytes;

/// How much of a process's host memory is on one NUMA node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeUse {
    pub node: NodeId,
    pub resident: Bytes,
}
