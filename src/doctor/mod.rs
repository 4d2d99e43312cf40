//! Says why a link is slow: pure rules from evidence to findings.

mod finding;

pub use finding::{Cause, Finding, NotChecked, Report, Severity};

/// What the user is told before test copies start.
pub const ACTIVE_NOTICE: &str = "The active test copies data to, from and between the GPUs for a few \
    seconds, tiny copies first. It changes no setting. On a misconfigured host a peer copy can hang \
    a GPU until the next reboot.";
