//! Totals, peaks and verdicts for a span of frames. Its memory does not grow with the span.

mod energy;
mod gpu;
mod port;
mod slowdown;
mod span;
mod tenancy;
mod verdicts;
mod wire;

pub use energy::EnergyTotal;
pub use gpu::GpuSummary;
pub use port::PortSummary;
pub use slowdown::SlowdownTotal;
pub use span::{SpanSummary, SpanTally};
pub use tenancy::{Owner, Subject};
pub use verdicts::{MainVerdict, TimeSpent};
pub use wire::WireTotal;
