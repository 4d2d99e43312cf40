//! The pointer chain that the `link` kernel builds and the `chase` kernel follows.

use crate::units::Bytes;

/// Each node has a cache line to itself.
pub const NODE_SIZE: Bytes = Bytes(128);

/// Returns how many nodes a buffer holds. The count is a power of two, so that the chain visits
/// them all.
pub fn nodes_in(size: Bytes) -> u64 {
    1 << (size.0 / NODE_SIZE.0).max(1).ilog2()
}

/// Returns the bytes from the start of a chain to the end of the link in its last node.
pub fn extent(nodes: u64) -> Bytes {
    Bytes(nodes.saturating_sub(1).saturating_mul(NODE_SIZE.0).saturating_add(8))
}

/// Returns the node that the `chase` kernel must reach from `start` after `steps`.
pub fn follow(start: u64, steps: u64, nodes: u64) -> u64 {
    (0..steps).fold(start, |node, _| next_node(node, nodes))
}

/// This must match `link` in `assets/kernels/kernels.cu`.
fn next_node(node: u64, nodes: u64) -> u64 {
    node.wrapping_mul(1_664_525).wrapping_add(1_013_904_223) & (nodes - 1)
}
