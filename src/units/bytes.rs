//! An amount of memory or traffic.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::quantity::{UnitOfMeasure, WrittenQuantity, unit, write_exactly};
use super::wording::{figure, with_decimal_prefix};

const BYTE: UnitOfMeasure = unit("B", 1);
const KIB: UnitOfMeasure = unit("KiB", 1 << 10);
const MIB: UnitOfMeasure = unit("MiB", 1 << 20);
const GIB: UnitOfMeasure = unit("GiB", 1 << 30);
const TIB: UnitOfMeasure = unit("TiB", 1 << 40);
const MB: UnitOfMeasure = unit("MB", 1_000_000);
const GB: UnitOfMeasure = unit("GB", 1_000_000_000);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SizeError {
    #[error("`{0}` is not a size; write it like 64MiB or 1.5GB")]
    Malformed(String),
    #[error("the size `{0}` is too large")]
    TooLarge(String),
}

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

    /// Traffic is written in decimal units, as its rates are.
    pub fn decimal(self) -> String {
        with_decimal_prefix(self.as_f64(), "B")
    }

    /// The spelling used in load specs, which reads back to the same value.
    pub fn exact(self) -> String {
        write_exactly(self.0, &[GIB, GB, MIB, MB, KIB, BYTE])
    }
}

/// The bytes in one of `unit`, which must be in lower case. `m`, `mi` and `mib` are binary, and
/// `mb` is decimal.
pub(super) fn bytes_per_unit(unit: &str) -> Option<u64> {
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
    type Err = SizeError;

    fn from_str(text: &str) -> Result<Self, SizeError> {
        let quantity =
            WrittenQuantity::parse(text).ok_or_else(|| SizeError::Malformed(text.into()))?;
        let factor = bytes_per_unit(&quantity.unit.to_lowercase())
            .ok_or_else(|| SizeError::Malformed(text.into()))?;
        quantity.times(factor).map(Self).ok_or_else(|| SizeError::TooLarge(text.into()))
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit =
            [TIB, GIB, MIB, KIB].into_iter().find(|unit| self.0 >= unit.factor).unwrap_or(BYTE);
        let number = figure(self.as_f64() / unit.factor as f64);
        f.pad(&format!("{} {}", number.trim_end_matches(".0"), unit.symbol))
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
        assert!("99999999999TiB".parse::<Bytes>().unwrap_err().to_string().contains("too large"));
        for text in ["", "-1M", "M", "1.2.3M", "64X", "1e9", "6é"] {
            assert!(
                text.parse::<Bytes>().unwrap_err().to_string().contains("not a size"),
                "{text}"
            );
        }
    }

    #[test]
    fn sizes_are_shown_in_binary_units() {
        let shown = [0, 1536, 64 << 20, 80 << 30].map(|count| Bytes(count).to_string());
        assert_eq!(shown, ["0 B", "1.5 KiB", "64 MiB", "80 GiB"]);
    }
}
