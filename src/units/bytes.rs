//! An amount of memory or traffic.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{exact, figure, scale, split_quantity};

/// A count of bytes. Arithmetic saturates, since counts come from drivers and files.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Bytes(pub u64);

impl Bytes {
    pub const ZERO: Self = Self(0);

    pub const fn kib(count: u64) -> Self {
        Self(count.saturating_mul(1 << 10))
    }

    pub const fn mib(count: u64) -> Self {
        Self(count.saturating_mul(1 << 20))
    }

    pub const fn gib(count: u64) -> Self {
        Self(count.saturating_mul(1 << 30))
    }

    pub fn as_f64(self) -> f64 {
        self.0 as f64
    }

    pub fn as_usize(self) -> usize {
        usize::try_from(self.0).unwrap_or(usize::MAX)
    }

    pub fn in_mib(self) -> f64 {
        self.as_f64() / Self::mib(1).as_f64()
    }

    pub fn in_gib(self) -> f64 {
        self.as_f64() / Self::gib(1).as_f64()
    }

    pub fn rounded_up_to(self, step: Self) -> Self {
        Self(self.0.div_ceil(step.0.max(1))) * step.0.max(1)
    }

    /// This amount as a fraction of `total`.
    pub fn share_of(self, total: Self) -> f64 {
        self.as_f64() / total.as_f64().max(1.0)
    }

    /// The spelling used in load specs, which reads back to the same value.
    pub fn exact(self) -> String {
        let units = [
            (1 << 30, "GiB"),
            (1_000_000_000, "GB"),
            (1 << 20, "MiB"),
            (1_000_000, "MB"),
            (1 << 10, "KiB"),
            (1, "B"),
        ];
        exact(self.0, &units)
    }
}

/// The bytes in one of `unit`, which is lower case: `m`, `mi` and `mib` are binary, `mb` decimal.
pub(super) fn unit_factor(unit: &str) -> Option<u64> {
    if matches!(unit, "" | "b") {
        return Some(1);
    }
    let (prefix, rest) = unit.split_at_checked(1)?;
    let power = u32::try_from("kmgt".find(prefix)? + 1).ok()?;
    match rest {
        "" | "i" | "ib" => Some(1024_u64.pow(power)),
        "b" => Some(1000_u64.pow(power)),
        _ => None,
    }
}

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || format!("`{text}` is not a size; write it like 64MiB or 1.5GB");
        let (number, unit) = split_quantity(text).ok_or_else(wrong)?;
        let factor = unit_factor(&unit.to_lowercase()).ok_or_else(wrong)?;
        scale(&number, factor).map(Self).ok_or_else(|| format!("the size `{text}` is too large"))
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(1 << 40, "TiB"), (1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
        let (factor, name) =
            units.into_iter().find(|unit| self.0 >= unit.0).unwrap_or((1_u64, "B"));
        let number = figure(self.as_f64() / factor as f64);
        f.pad(&format!("{} {name}", number.trim_end_matches(".0")))
    }
}

impl Add for Bytes {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Bytes {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Bytes {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Mul<u64> for Bytes {
    type Output = Self;

    fn mul(self, count: u64) -> Self {
        Self(self.0.saturating_mul(count))
    }
}

impl Sum for Bytes {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::ZERO, Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_prefix_is_binary_and_one_with_b_is_decimal() {
        for text in ["64M", "64Mi", "64MiB", " 64 mib ", "0.0625G"] {
            assert_eq!(text.parse(), Ok(Bytes::mib(64)), "{text}");
        }
        assert_eq!("64MB".parse(), Ok(Bytes(64_000_000)));
    }

    #[test]
    fn overflow_and_nonsense_are_refused() {
        assert!("99999999999TiB".parse::<Bytes>().unwrap_err().contains("too large"));
        for text in ["", "-1M", "M", "1.2.3M", "64X", "1e9", "6é"] {
            assert!(text.parse::<Bytes>().unwrap_err().contains("not a size"), "{text}");
        }
    }

    #[test]
    fn sizes_are_shown_in_binary_units() {
        let shown = [0, 1536, 64 << 20, 80 << 30].map(|count| Bytes(count).to_string());
        assert_eq!(shown, ["0 B", "1.5 KiB", "64 MiB", "80 GiB"]);
    }
}
