//! Says why a link is slow: pure rules from the model to findings.

mod advice;
mod clocks;
mod condition;
mod examination;
mod expectations;
mod fabric;
mod finding;
mod host_copies;
mod host_link;
mod idle_link;
mod ignore;
mod integrity;
mod jobs;
mod log;
mod memory;
mod modes;
mod nvlink;
mod nvlink_use;
mod peer_access;
mod peer_speed;
mod port_errors;
mod port_links;
mod port_traffic;
mod presence;
mod results;
mod rules;
mod shortfalls;
mod sibling_speed;
mod words;
mod xids;

pub use clocks::UsualClocks;
pub use expectations::{ExpectationError, Expectations};
pub use finding::{Cause, Finding, FindingId, NotChecked, Report, Seen, Severity};
pub use ignore::{CAUSED_BY_JOBS, IgnoredFindings, UnknownFinding};
pub use log::FindingLog;
pub use rules::{dead_driver, examine};
pub use words::{apart_from_ignored, names, outside_text};

/// What the user is told before test copies start.
pub const ACTIVE_NOTICE: &str = "The active test copies data to, from and between the GPUs for a \
                                 few seconds, tiny copies first. It changes no setting. On a \
                                 misconfigured host a peer copy can hang a GPU until the next \
                                 reboot.";
