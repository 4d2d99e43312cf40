//! What CUDA's calls and engines cost, fitted to measurements on an H100 and an H200.

use std::time::Duration;

use crate::sim::plan::Plan;
use crate::sim::world::{Leg, Work};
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

pub fn dma(plan: &Plan, leg: Leg, size: Bytes) -> Work {
    let fixed = match leg {
        Leg::Direct { .. } => plan.card.peer_latency,
        Leg::Staged { .. } => plan.card.peer_latency + Duration::from_micros(13),
        Leg::Local(_) | Leg::Vram(_) => Duration::from_nanos(2200),
        Leg::In { .. } | Leg::Out { .. } | Leg::Nowhere => Duration::from_nanos(2900),
    };
    let share = if matches!(leg, Leg::Local(_)) { 0.99 } else { 1.0 };
    Work { share, ..Work::new(leg, size, fixed) }
}

/// The CPU copies between the caller's pages and a pinned buffer of the driver's.
pub fn pageable(plan: &Plan, leg: Leg, size: Bytes, untouched: Bytes) -> Work {
    let host = &plan.host;
    let most = if matches!(leg, Leg::Out { .. }) { host.pageable_out } else { host.pageable_in };
    let faults = FIRST_TOUCH.time_for(untouched).saturating_sub(most.time_for(untouched));
    Work { most, share: 0.9, ..Work::new(leg, size, Duration::from_micros(6) + faults) }
}

pub fn kernel(plan: &Plan, leg: Leg, size: Bytes) -> Work {
    let share = if matches!(leg, Leg::Out { .. } | Leg::Direct { .. }) { 0.966 } else { 1.0 };
    Work { share, ..dma(plan, leg, size) }
}

pub fn page_faults(leg: Leg, size: Bytes) -> Work {
    Work { most: PAGE_FAULTS, share: 0.5, ..Work::new(leg, size, Duration::from_micros(25)) }
}

pub fn prefetch(leg: Leg, size: Bytes) -> Work {
    Work { share: 0.86, ..Work::new(leg, size, Duration::from_micros(12)) }
}

/// Each step waits for one 32-byte read.
pub fn chase(plan: &Plan, leg: Leg, steps: u64, now: Moment) -> Work {
    let nanos: u64 = match leg {
        Leg::Direct { from, to } if plan.nvlink_joins(from, to, now) => 950,
        Leg::Direct { .. } | Leg::Staged { .. } => 1650,
        Leg::In { gpu, node } | Leg::Out { gpu, node } => {
            let link = if plan.card.chip_link.is_some() { 780 } else { 1300 };
            link + if node == plan.pcie.nodes[gpu] { 0 } else { 140 }
        }
        Leg::Local(_) | Leg::Vram(_) | Leg::Nowhere => 340,
    };
    let waiting = Duration::from_nanos(nanos.saturating_mul(steps).saturating_add(2200));
    Work::new(leg, Bytes(32) * steps, waiting)
}
