//! A value, or the reason that there is none.

use serde::{Deserialize, Serialize};

use super::keyword::keywords;

pub type Reading<T> = Result<T, Missing>;

keywords! {
    /// Why a value is not known. None of these is zero.
    pub enum Missing {
        /// This GPU or driver does not report it.
        Unsupported = "unsupported",
        /// The driver will not tell this user.
        Denied = "denied",
        /// The driver has not answered lately.
        Stale = "stale",
        /// The GPU has gone from the bus.
        Lost = "lost",
        /// The counter covers no time yet, or has just been reset.
        Gap = "gap",
        /// The link is not up.
        Inactive = "inactive",
        /// The call failed, or gave an impossible value.
        Failed = "failed",
        /// The counter has reached its highest value, and stays there until it is reset.
        Stuck = "stuck",
        /// A container's network namespace does not show it.
        Hidden = "hidden",
    }
}

/// One value for each direction. RX is into the device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Duplex<T> {
    pub rx: T,
    pub tx: T,
}

impl<T> Duplex<T> {
    pub fn map<U>(self, convert: impl Fn(T) -> U) -> Duplex<U> {
        Duplex { rx: convert(self.rx), tx: convert(self.tx) }
    }

    /// Converts RX and then TX, and stops at the first that fails.
    pub fn try_map<U>(self, convert: impl Fn(T) -> Reading<U>) -> Reading<Duplex<U>> {
        Ok(Duplex { rx: convert(self.rx)?, tx: convert(self.tx)? })
    }

    pub fn larger(self) -> T
    where
        T: PartialOrd,
    {
        if self.tx > self.rx { self.tx } else { self.rx }
    }

    pub fn zip<U, V>(self, other: Duplex<U>, join: impl Fn(T, U) -> V) -> Duplex<V> {
        Duplex { rx: join(self.rx, other.rx), tx: join(self.tx, other.tx) }
    }
}

impl<T: std::ops::Add<Output = T> + Default> std::iter::Sum for Duplex<T> {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| sum.zip(part, T::add))
    }
}
