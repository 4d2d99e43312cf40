//! Routes and ceilings between the GPUs and the host, and the PCIe tree.

mod ceilings;
mod nvlink;
mod pairs;
mod tree;

pub use ceilings::{host_ceiling, narrowest_hop, route_ceiling, shared_hops};
pub use nvlink::{JoinedGpus, NoNvlink, best_nvlink_pair, why_no_nvlink};
pub use pairs::{Pair, label_legends, pair, pairs, places};
pub use tree::{Branch, BranchKind, GuideGlyphs, guides, tree};
