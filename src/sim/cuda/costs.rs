//! What CUDA's calls and engines cost, fitted to measurements on an H100 and an H200.

use std::time::Duration;

use crate::sim::plan::{KernelKind, Plan};
use crate::sim::world::{LinkWork, TransferRoute};
use crate::units::{Bytes, Moment, Rate};

pub const INIT: Duration = Duration::from_millis(210);
pub const CREATE_CONTEXT: Duration = Duration::from_millis(130);
pub const DESTROY_CONTEXT: Duration = Duration::from_millis(65);
pub const LOAD_KERNELS: Duration = Duration::from_millis(4);
pub const MAP_PEER: Duration = Duration::from_micros(300);

pub const ALLOC: Duration = Duration::from_micros(100);
pub const FREE: Duration = Duration::from_micros(69);
pub const POOL_ALLOC: Duration = Duration::from_nanos(900);
pub const POOL_FREE: Duration = Duration::from_nanos(770);
pub const POOL_CHUNK: Bytes = Bytes::mib(32);
pub const TAKE_CHUNK: Duration = Duration::from_micros(55);
pub const RELEASE_CHUNK: Duration = Duration::from_micros(28);
pub const VMM_ADDRESSES: Duration = Duration::from_micros(2);
pub const VMM_MEMORY: Duration = Duration::from_micros(35);
pub const VMM_PAGE_TABLES: Duration = Duration::from_micros(40);
/// Large allocations are made of pages of this size.
pub const GPU_PAGE: Bytes = Bytes::mib(2);

pub const PINNING: Rate = Rate::gb(1.45);
pub const FIRST_TOUCH: Rate = Rate::gb(1.0);
const PAGE_FAULTS: Rate = Rate::gb(5.0);

pub fn dma(plan: &Plan, route: TransferRoute, size: Bytes) -> LinkWork {
    let fixed = match route {
        TransferRoute::Direct { .. } => plan.card.peer_latency,
        TransferRoute::Staged { .. } => plan.card.peer_latency + Duration::from_micros(13),
        TransferRoute::Local(_) | TransferRoute::Vram(_) => Duration::from_nanos(2200),
        TransferRoute::In { .. } | TransferRoute::Out { .. } | TransferRoute::Nowhere => {
            Duration::from_nanos(2900)
        }
    };
    let share = if matches!(route, TransferRoute::Local(_)) { 0.99 } else { 1.0 };
    LinkWork { share, ..LinkWork::new(route, size, fixed) }
}

/// The CPU copies between the caller's pages and a pinned buffer of the driver's.
pub fn pageable(plan: &Plan, route: TransferRoute, size: Bytes, untouched: Bytes) -> LinkWork {
    let host = &plan.host;
    let most = if matches!(route, TransferRoute::Out { .. }) {
        host.pageable_out
    } else {
        host.pageable_in
    };
    let faults = FIRST_TOUCH.time_for(untouched).saturating_sub(most.time_for(untouched));
    LinkWork { most, share: 0.9, ..LinkWork::new(route, size, Duration::from_micros(6) + faults) }
}

/// Our kernels fill the GPU, and do next to no arithmetic while they wait for their bytes.
pub fn kernel(plan: &Plan, route: TransferRoute, size: Bytes) -> LinkWork {
    let share = if matches!(route, TransferRoute::Out { .. } | TransferRoute::Direct { .. }) {
        0.966
    } else {
        1.0
    };
    LinkWork { share, kernel: Some(KernelKind::Waiting), ..dma(plan, route, size) }
}

pub fn page_faults(route: TransferRoute, size: Bytes) -> LinkWork {
    LinkWork {
        most: PAGE_FAULTS,
        share: 0.5,
        ..LinkWork::new(route, size, Duration::from_micros(25))
    }
}

/// A kernel counts as running while it waits for its pages.
pub fn page_faults_of_kernel(route: TransferRoute, size: Bytes) -> LinkWork {
    LinkWork { kernel: Some(KernelKind::Waiting), ..page_faults(route, size) }
}

pub fn prefetch(route: TransferRoute, size: Bytes) -> LinkWork {
    LinkWork { share: 0.86, ..LinkWork::new(route, size, Duration::from_micros(12)) }
}

/// Each step waits for one 32-byte read.
pub fn chase(plan: &Plan, route: TransferRoute, steps: u64, now: Moment) -> LinkWork {
    let nanos: u64 = match route {
        TransferRoute::Direct { from, to } if plan.nvlink_joins(from, to, now) => 950,
        TransferRoute::Direct { .. } | TransferRoute::Staged { .. } => 1650,
        TransferRoute::In { gpu, node } | TransferRoute::Out { gpu, node } => {
            let link = if plan.card.chip_link.is_some() { 780 } else { 1300 };
            link + if node == plan.pcie.nodes[gpu] { 0 } else { 140 }
        }
        TransferRoute::Local(_) | TransferRoute::Vram(_) | TransferRoute::Nowhere => 340,
    };
    let waiting = Duration::from_nanos(nanos.saturating_mul(steps).saturating_add(2200));
    LinkWork { kernel: Some(KernelKind::Tiny), ..LinkWork::new(route, Bytes(32) * steps, waiting) }
}
