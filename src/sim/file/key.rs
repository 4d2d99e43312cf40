//! One optional key of a machine file, and the checks that several tables make on theirs.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use toml::Spanned;

use super::mistake::{Checked, Mistake, MistakeAtOffset};
use super::values::Parsed;
use crate::sample::PcieLink;
use crate::sim::plan::Period;
use crate::units::Moment;

/// A key that is set keeps its place in the text, so that a mistake can name its line.
pub type TomlKey<T> = Option<Spanned<T>>;

/// These methods need a trait because [`TomlKey`] is only an alias of `Option`.
pub trait OptionalKey<T> {
    fn value(&self) -> Option<T>;

    /// Points the mistake at the key, or at the first line if the key is not set.
    fn refuse(&self, mistake: Mistake) -> MistakeAtOffset;

    fn value_or(&self, default: T) -> T {
        self.value().unwrap_or(default)
    }

    /// Returns the value of a key that is written as a string.
    fn parsed<U>(&self) -> Option<U>
    where
        Self: OptionalKey<Parsed<U>>,
    {
        OptionalKey::<Parsed<U>>::value(self).map(|Parsed(value)| value)
    }

    fn require(&self, holds: bool, otherwise: Mistake) -> Checked<()> {
        if holds { Ok(()) } else { Err(self.refuse(otherwise)) }
    }

    /// Returns the value or else `default`, either of which must lie in `range`.
    fn within(&self, name: &'static str, range: RangeInclusive<T>, default: T) -> Checked<T>
    where
        T: PartialOrd + Display,
    {
        let value = self.value_or(default);
        if range.contains(&value) {
            return Ok(value);
        }
        Err(self.refuse(Mistake::OutOfRange {
            key: name,
            least: range.start().to_string(),
            most: range.end().to_string(),
        }))
    }
}

impl<T: Clone> OptionalKey<T> for TomlKey<T> {
    fn value(&self) -> Option<T> {
        self.as_ref().map(|key| key.get_ref().clone())
    }

    fn refuse(&self, mistake: Mistake) -> MistakeAtOffset {
        mistake.at_offset(self.as_ref().map_or(0, |key| key.span().start))
    }
}

/// Reads a list of distinct GPUs or links, of which there are `count`, if the key is set.
pub fn distinct_indices(
    key: &impl OptionalKey<Vec<usize>>,
    noun: &'static str,
    count: usize,
) -> Checked<Option<Vec<usize>>> {
    let Some(list) = key.value() else { return Ok(None) };
    for (position, &index) in list.iter().enumerate() {
        key.require(index < count, Mistake::NoSuchIndex { noun, index, count })?;
        key.require(!list[..position].contains(&index), Mistake::ListedTwice { noun, index })?;
    }
    Ok(Some(list))
}

pub fn period<K: OptionalKey<Parsed<Duration>>>(after: &K, until: &K) -> Checked<Period> {
    let period = Period {
        after: after.parsed().map_or(Moment::START, |time| Moment::START + time),
        until: until.parsed().map_or(Moment::NEVER, |time| Moment::START + time),
    };
    until.require(period.after < period.until, Mistake::EmptyPeriod)?;
    Ok(period)
}

/// Reads a link that must be able to carry traffic, if the key is set.
pub fn link_with_lanes(key: &impl OptionalKey<Parsed<PcieLink>>) -> Checked<Option<PcieLink>> {
    let link: Option<PcieLink> = key.parsed();
    key.require(link.is_none_or(|link| link.width > 0), Mistake::LinkWithoutLanes)?;
    Ok(link)
}
