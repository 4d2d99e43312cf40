//! A speed in one direction.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, Div, Mul};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::bytes::unit_factor;
use super::{Bytes, exact, figure, scale, split_quantity, whole};

/// Bytes per second.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Rate(pub f64);

impl Rate {
    pub const ZERO: Self = Self(0.0);

    pub const fn gb(per_second: f64) -> Self {
        Self(per_second * 1e9)
    }

    /// `None` when no time has passed.
    pub fn of(bytes: Bytes, time: Duration) -> Option<Self> {
        (!time.is_zero()).then(|| Self(bytes.as_f64() / time.as_secs_f64()))
    }

    pub fn in_gb(self) -> f64 {
        self.0 / 1e9
    }

    pub fn bytes_in(self, time: Duration) -> Bytes {
        Bytes(whole(self.0 * time.as_secs_f64()))
    }

    pub fn time_for(self, bytes: Bytes) -> Duration {
        Duration::from_nanos(whole(bytes.as_f64() / self.0 * 1e9))
    }

    pub fn min(self, other: Self) -> Self {
        Self(self.0.min(other.0))
    }

    pub fn max(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }

    /// The number of GB/s alone, for tables whose heading gives the unit.
    pub fn figure(self) -> String {
        figure(self.in_gb())
    }

    /// The spelling used in load specs, which reads back to the same value.
    pub fn exact(self) -> String {
        let units = [(1_000_000_000, "GB/s"), (1_000_000, "MB/s"), (1000, "KB/s"), (1, "B/s")];
        exact(whole(self.0), &units)
    }
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || format!("`{text}` is not a rate; write it like 5GB/s or 500MB/s");
        let (number, unit) = split_quantity(text).ok_or_else(wrong)?;
        let lower = unit.to_lowercase();
        let size_unit = lower.strip_suffix("/s").filter(|unit| unit.ends_with('b'));
        // All lower case is someone not minding case; a capital before `b` is how bits are written.
        let spelt_as_bits = unit.starts_with(char::is_uppercase) && unit.contains("b/");
        let Some(size_unit) = size_unit.filter(|_| !spelt_as_bits) else {
            let prefix = lower.chars().next().filter(|c| "kmgt".contains(*c)).ok_or_else(wrong)?;
            let prefix = prefix.to_ascii_uppercase();
            return Err(format!("`{text}` could mean bits; write {number}{prefix}B/s for bytes"));
        };
        let factor = unit_factor(size_unit).ok_or_else(wrong)?;
        match scale(&number, factor) {
            Some(0) => Err(format!("the rate `{text}` must be above zero")),
            Some(rate) if rate <= 1 << 50 => Ok(Self(rate as f64)),
            _ => Err(format!("the rate `{text}` is too large")),
        }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{} GB/s", self.figure()))
    }
}

impl Add for Rate {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Mul<f64> for Rate {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self(self.0 * factor)
    }
}

impl Div for Rate {
    type Output = f64;

    fn div(self, other: Self) -> f64 {
        self.0 / other.0.max(f64::MIN_POSITIVE)
    }
}

impl Sum for Rate {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::ZERO, Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn byte_rates_read_in_any_case() {
        for text in ["5GB/s", "5gb/s", "5 GB / S", "5000MB/s"] {
            assert_eq!(text.parse(), Ok(Rate::gb(5.0)), "{text}");
        }
    }

    #[test]
    fn rates_that_could_mean_bits_are_refused_with_the_spelling() {
        for text in ["5Gb/s", "5Gbps", "5G", "5GBps", "5Gbit/s", "5G/s"] {
            assert!(text.parse::<Rate>().unwrap_err().contains("write 5GB/s"), "{text}");
        }
    }
}
