//! What the Job tab's scope shows: which trace, which part of it, and on what scales.

mod held_peak;
mod shown_trace;
mod trigger;
mod view;

pub use shown_trace::ShownTrace;
pub use view::{ScopeView, Sweep};
