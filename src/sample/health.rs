//! What the driver says of a GPU's own condition.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::keyword::keywords;
use super::reading::{Missing, Reading};
use crate::units::{Megahertz, Millijoules, Milliwatts, Moment, nanos};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    pub clocks: Reading<Clocks>,
    /// The limit in force, which may be lower than the one that was set.
    pub power_limit: Reading<Milliwatts>,
    pub default_power_limit: Reading<Milliwatts>,
    pub time_slowed: Reading<TimeSlowed>,
    pub ecc: Reading<EccErrors>,
    pub row_remapping: Reading<RowRemapping>,
    pub recovery_action: Reading<RecoveryAction>,
    pub fabric: Reading<FabricHealth>,
    pub compute_mode: Reading<ComputeMode>,
    /// The energy used since the driver was loaded. Only the frames at the ends of a summary have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub energy: Option<Millijoules>,
}

impl Health {
    pub fn unknown(why: Missing) -> Self {
        Self {
            clocks: Err(why),
            power_limit: Err(why),
            default_power_limit: Err(why),
            time_slowed: Err(why),
            ecc: Err(why),
            row_remapping: Err(why),
            recovery_action: Err(why),
            fabric: Err(why),
            compute_mode: Err(why),
            energy: None,
        }
    }

    fn known_clocks(&self) -> Reading<&Clocks> {
        self.clocks.as_ref().map_err(|why| *why)
    }

    pub fn sm_clock(&self) -> Reading<Megahertz> {
        self.known_clocks()?.sm
    }

    pub fn max_sm_clock(&self) -> Reading<Megahertz> {
        self.known_clocks()?.max_sm
    }

    pub fn slowed_by(&self) -> Reading<&[Slowdown]> {
        self.known_clocks()?.slowed_by.as_deref().map_err(|why| *why)
    }

    pub fn is_slowed_by(&self, cause: Slowdown) -> bool {
        self.slowed_by().is_ok_and(|causes| causes.contains(&cause))
    }
}

/// A recording that was made without these readings knows none of them.
impl Default for Health {
    fn default() -> Self {
        Self::unknown(Missing::Unsupported)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Clocks {
    /// When they were read. Several frames may carry one reading.
    pub at: Moment,
    /// The clock of the streaming multiprocessors, which run the kernels.
    pub sm: Reading<Megahertz>,
    pub max_sm: Reading<Megahertz>,
    pub slowed_by: Reading<Vec<Slowdown>>,
}

keywords! {
    /// Why the clock is below its maximum. Being idle is not counted as a reason.
    pub enum Slowdown {
        Heat = "heat",
        /// The power supply has asked the GPU to slow down.
        PowerBrake = "power-brake",
        /// The hardware has slowed itself, and does not say whether for heat or for power.
        Hardware = "hardware",
        PowerCap = "power-cap",
        ClockSetting = "clock-setting",
        SyncBoost = "sync-boost",
        Other = "other",
    }
}

impl Slowdown {
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Heat => "heat",
            Self::PowerBrake => "power brake",
            Self::Hardware => "hardware",
            Self::PowerCap => "power cap",
            Self::ClockSetting => "clock setting",
            Self::SyncBoost => "sync boost",
            Self::Other => "other limit",
        }
    }

    /// Healthy GPUs run at their power cap or at a clock that was set, but they do not overheat.
    pub fn is_trouble(self) -> bool {
        matches!(self, Self::Heat | Self::PowerBrake | Self::Hardware)
    }
}

/// A length of time that a recording stores as whole nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Elapsed(#[serde(with = "nanos")] pub Duration);

/// For how long the clock has been held down since watching began, by cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeSlowed {
    pub at: Moment,
    pub power_cap: Reading<Elapsed>,
    pub heat: Reading<Elapsed>,
    pub power_brake: Reading<Elapsed>,
}

impl TimeSlowed {
    /// The causes that the driver keeps a time for.
    pub const CAUSES: [Slowdown; 3] = [Slowdown::PowerCap, Slowdown::Heat, Slowdown::PowerBrake];

    pub fn by(self, cause: Slowdown) -> Reading<Duration> {
        let Elapsed(time) = match cause {
            Slowdown::PowerCap => self.power_cap,
            Slowdown::Heat => self.heat,
            Slowdown::PowerBrake => self.power_brake,
            _ => Err(Missing::Unsupported),
        }?;
        Ok(time)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErrorCount {
    /// How many were gained since watching began.
    pub gained: u64,
    /// How many the driver has counted since it was loaded or the GPU was reset.
    pub driver_total: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EccErrors {
    pub correctable: Reading<ErrorCount>,
    pub uncorrectable: ErrorCount,
}

/// The replacement of bad memory: rows are remapped from Ampere on, and pages were retired before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowRemapping {
    /// How many were replaced after errors of each kind.
    pub correctable: Reading<u64>,
    pub uncorrectable: Reading<u64>,
    /// Bad memory stays in use until the GPU is reset.
    pub pending: bool,
    /// Bad memory could not be replaced.
    pub failed: Reading<bool>,
}

keywords! {
    /// What the driver says must be done before the GPU can work again.
    pub enum RecoveryAction {
        None = "none",
        ResetGpu = "reset-gpu",
        Reboot = "reboot",
        DrainPeers = "drain-peers",
        DrainAndReset = "drain-and-reset",
        RecoverImexDomain = "recover-imex-domain",
        ResetBus = "reset-bus",
        /// The driver asks for something that this version has no name for.
        Unknown = "unknown",
    }
}

keywords! {
    /// Something that the driver says is wrong with a GPU's place in an NVLink fabric.
    pub enum FabricProblem {
        Unhealthy = "unhealthy",
        RouteUnhealthy = "route-unhealthy",
        Misconfigured = "misconfigured",
        LimitedCapacity = "limited-capacity",
        DegradedBandwidth = "degraded-bandwidth",
        RouteRecovery = "route-recovery",
        TimeoutRecovery = "timeout-recovery",
        /// The driver gives a summary that this version has no name for.
        Unknown = "unknown",
    }
}

/// A fabric with no problems is healthy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FabricHealth {
    pub problems: Vec<FabricProblem>,
}

keywords! {
    /// How many programs may use the GPU at once: any number, one, or none.
    pub enum ComputeMode { Default = "default", Exclusive = "exclusive", Prohibited = "prohibited" }
}
