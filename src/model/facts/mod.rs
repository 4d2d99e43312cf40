//! Facts that several views rest on. Each is defined here once, so that they cannot disagree.

mod job;
mod links;
mod mounting;
mod same_job;
mod siblings;
mod starved;
mod wiring;

pub use job::{JobSign, Occupancy, OwnPresence};
pub use links::{LinkShortfall, LinksDown, ShortfallEvidence};
pub use mounting::Mounting;
pub use same_job::{JobName, gpus_of_each_job};
pub use siblings::sibling_sets;
pub use starved::{StarvedGpu, starved_gpus};
pub use wiring::{PartialWiring, WiringDoubt, partial_wiring};
