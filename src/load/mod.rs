//! Makes traffic. A load is what the user asks for, and a flow is one direction of it between one
//! pair of places.
//!
//! Three kinds of thread take part:
//!
//! - Callers use a [`Worker`], which never calls the driver and so cannot get stuck in it.
//! - The worker thread (`supervisor`) plans each load, and owns the contexts, the peer mappings and
//!   the memory budget.
//! - Each flow has a thread of its own (`flow`), which makes its buffers and does the work.
//!
//! The last two publish their state in the `registry`, where the `watchdog` notices one that hangs.

mod budget;
mod busy;
mod control;
mod countdown;
mod devices;
mod flow;
mod host_memory;
mod load_list;
mod memory;
mod panics;
mod peers;
mod pinned_cache;
mod plan;
mod planner;
mod registry;
mod report;
mod request;
mod sizing;
mod supervisor;
mod watchdog;
mod worker;

pub use busy::{Survey, SurveyedGpu};
pub use report::{FlowSample, SampledFlow};
pub use request::{LoadRequest, MAX_FLOWS};
pub use worker::Worker;
