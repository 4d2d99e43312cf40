//! Clock speeds, power and energy.

use std::fmt;
use std::ops::Add;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::saturating::whole;
use super::wording::with_decimal_prefix;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Megahertz(pub u32);

impl Megahertz {
    pub fn in_hertz(self) -> u64 {
        u64::from(self.0) * 1_000_000
    }

    pub fn share_of(self, other: Self) -> f64 {
        f64::from(self.0) / f64::from(other.0.max(1))
    }
}

impl fmt::Display for Megahertz {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{} MHz", self.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Milliwatts(pub u32);

impl Milliwatts {
    pub fn over(self, time: Duration) -> Millijoules {
        Millijoules(whole(f64::from(self.0) * time.as_secs_f64()))
    }

    pub fn in_watts(self) -> f64 {
        f64::from(self.0) / 1000.0
    }

    pub fn share_of(self, other: Self) -> f64 {
        f64::from(self.0) / f64::from(other.0.max(1))
    }
}

impl fmt::Display for Milliwatts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:.0} W", self.in_watts()))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Millijoules(pub u64);

impl Millijoules {
    pub fn in_joules(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    /// A counter that has fallen was reset, and its gain is not known.
    pub fn gain_since(self, earlier: Self) -> Option<Self> {
        self.0.checked_sub(earlier.0).map(Self)
    }
}

impl Add for Millijoules {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl fmt::Display for Millijoules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&with_decimal_prefix(self.in_joules(), "J"))
    }
}
