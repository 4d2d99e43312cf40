//! Running totals of the time that kernels ran, from GPM.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::units::nanos;

/// Each time is counted from when watching began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelTimes {
    /// The other times were counted during this much time.
    #[serde(with = "nanos")]
    pub covered: Duration,
    /// Any kernel ran. Unlike utilisation, this leaves copies out.
    #[serde(with = "nanos")]
    pub running: Duration,
    /// A kernel was on a multiprocessor, as a mean over all of them.
    #[serde(with = "nanos")]
    pub resident: Duration,
    /// The busiest kind of arithmetic unit worked, as a mean over all multiprocessors.
    #[serde(with = "nanos")]
    pub calculating: Duration,
}

/// The same times, as shares from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct KernelShares {
    pub running: f64,
    pub resident: f64,
    pub calculating: f64,
}

impl KernelTimes {
    pub fn plus(self, shares: KernelShares, time: Duration) -> Self {
        Self {
            covered: self.covered + time,
            running: self.running + time.mul_f64(shares.running),
            resident: self.resident + time.mul_f64(shares.resident),
            calculating: self.calculating + time.mul_f64(shares.calculating),
        }
    }

    /// There are no shares if no time was covered after `earlier`.
    pub fn shares_since(self, earlier: Self) -> Option<KernelShares> {
        let time = self.covered.checked_sub(earlier.covered).filter(|time| !time.is_zero())?;
        Some(KernelShares {
            running: share_gained(earlier.running, self.running, time),
            resident: share_gained(earlier.resident, self.resident, time),
            calculating: share_gained(earlier.calculating, self.calculating, time),
        })
    }
}

fn share_gained(earlier: Duration, later: Duration, time: Duration) -> f64 {
    later.saturating_sub(earlier).div_duration_f64(time).min(1.0)
}
