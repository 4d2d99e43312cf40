//! Why a port's traffic is unknown, and what would make it known.

use crate::sample::Missing;

/// Each is a whole sentence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Uncounted {
    pub cause: &'static str,
    pub remedy: &'static str,
}

impl Uncounted {
    /// A port that is down or gone has no traffic to count, and a gap passes by itself.
    pub(super) fn because(why: Missing) -> Option<Self> {
        Some(match why {
            Missing::Stuck => Self {
                cause: "The counters have 32 bits, and are stuck at their highest value.",
                remedy: "Install a driver with 64-bit counters. `sudo perfquery -R` resets these, \
                         but they fill again within seconds of traffic.",
            },
            Missing::Hidden => Self {
                cause: "A container with a network namespace of its own is shown no counters.",
                remedy: "Give the container the host's network, or run gpulinktop on the host.",
            },
            Missing::Unsupported => Self {
                cause: "The driver shows no byte counters.",
                remedy: "Try a newer kernel, or the driver of the card's vendor.",
            },
            Missing::Denied => Self {
                cause: "This user may not read the counters.",
                remedy: "Check the modes of the port's files in /sys/class.",
            },
            Missing::Failed => Self {
                cause: "The device refuses to give its counters.",
                remedy: "Read `dmesg` for the reason, and then start gpulinktop again.",
            },
            Missing::Stale => Self {
                cause: "A read of the device has not returned.",
                remedy: "Read `dmesg` for timeouts of the card's firmware.",
            },
            Missing::Lost | Missing::Gap | Missing::Inactive => return None,
        })
    }
}
