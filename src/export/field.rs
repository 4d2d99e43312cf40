//! A tree of values in which every gap has a reason.

use std::io::{self, Write};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Map, Value};

use crate::cluster::HostProfile;
use crate::sample::{BusId, GpuId, Keyword, Missing, NodeId, Place, Reading, Source, Text};
use crate::units::{Bytes, Megahertz, Milliwatts, Rate, whole};

/// The schema's version rises only if a field is removed or changes its meaning.
const SCHEMA: u32 = 1;

#[derive(Clone, Debug, PartialEq)]
pub enum Field {
    Known(Value),
    Unknown(Missing),
    /// There is no such thing, as with the job of a process that is in none.
    None,
    Object(Vec<NamedField>),
    List(Vec<Field>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct NamedField {
    pub key: &'static str,
    pub value: Field,
}

/// A [`Field::Object`] of anything that converts to a field.
macro_rules! object {
    ($($key:literal: $value:expr),* $(,)?) => {
        $crate::export::field::Field::Object(vec![
            $($crate::export::field::NamedField {
                key: $key,
                value: $crate::export::field::Field::from($value),
            }),*
        ])
    };
}
pub(super) use object;

impl Field {
    /// What every JSON document starts with.
    pub fn document(source: Source, simulated: bool) -> Self {
        object! { "schema": SCHEMA, "source": source, "simulated": simulated }
    }

    pub fn list<T: Into<Self>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    /// The nearest whole number, which may be negative.
    #[expect(clippy::cast_possible_truncation, reason = "`as` saturates")]
    pub fn signed(value: f64) -> Self {
        Self::Known((value.round() as i64).into())
    }

    /// This object, followed by the fields of another.
    pub fn and(mut self, more: Self) -> Self {
        if let (Self::Object(fields), Self::Object(more)) = (&mut self, more) {
            fields.extend(more);
        }
        self
    }

    /// This object, with nothing under each of those paths that it lacks.
    pub fn padded_for(mut self, paths: &[&'static str]) -> Self {
        if let Self::Object(fields) = &mut self {
            for key in paths.iter().filter_map(|path| path.split('.').next()) {
                if fields.iter().all(|field| field.key != key) {
                    fields.push(NamedField { key, value: Self::None });
                }
            }
        }
        self
    }

    /// The value at a path such as `memory.used_bytes`, if it is known.
    pub fn get(&self, path: &str) -> Option<&Value> {
        match self.at(path)? {
            Self::Known(value) => Some(value),
            _ => None,
        }
    }

    /// The field at a path, unless something on the way to it is unknown.
    pub fn at(&self, path: &str) -> Option<&Self> {
        path.split('.').try_fold(self, |field, key| match field {
            Self::Object(fields) => {
                let found = fields.iter().find(|field| field.key == key);
                debug_assert!(found.is_some(), "there is no field {path}");
                found.map(|field| &field.value)
            }
            _ => None,
        })
    }

    /// This object with an `unavailable` map, which gives the reason for each null under its path.
    pub fn with_reasons(self) -> Self {
        let mut reasons = Map::new();
        self.find_reasons(&mut Vec::new(), &mut reasons);
        self.and(object! { "unavailable": Self::Known(reasons.into()) })
    }

    /// `path` holds the keys and indices that lead to this field.
    fn find_reasons(&self, path: &mut Vec<String>, reasons: &mut Map<String, Value>) {
        match self {
            Self::Known(_) => {}
            Self::Unknown(why) => _ = reasons.insert(path.join("."), why.word().into()),
            Self::None => _ = reasons.insert(path.join("."), "none".into()),
            Self::Object(fields) => {
                for field in fields {
                    field.value.find_reasons_under(&field.key, path, reasons);
                }
            }
            Self::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    item.find_reasons_under(&index, path, reasons);
                }
            }
        }
    }

    fn find_reasons_under(
        &self,
        key: &dyn ToString,
        path: &mut Vec<String>,
        reasons: &mut Map<String, Value>,
    ) {
        // Most fields are known, and skipping them here saves making a string of each key.
        if !matches!(self, Self::Known(_)) {
            path.push(key.to_string());
            self.find_reasons(path, reasons);
            path.pop();
        }
    }

    pub fn write_line(&self, out: &mut dyn Write) -> io::Result<()> {
        write_all(out, serde_json::to_string(self)? + "\n")
    }

    pub fn write_indented(&self, out: &mut dyn Write) -> io::Result<()> {
        write_all(out, serde_json::to_string_pretty(self)? + "\n")
    }
}

/// Writes in one piece and flushes, so that a reader at the end of a pipe sees whole intervals.
pub fn write_all(out: &mut dyn Write, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    out.write_all(bytes.as_ref())?;
    out.flush()
}

impl serde::Serialize for Field {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Known(value) => value.serialize(to),
            Self::Unknown(_) | Self::None => to.serialize_none(),
            Self::Object(fields) => {
                to.collect_map(fields.iter().map(|field| (field.key, &field.value)))
            }
            Self::List(items) => to.collect_seq(items),
        }
    }
}

/// Lets each type become a [`Field::Known`], by way of a function that gives a JSON value.
macro_rules! known {
    ($($type:ty: $convert:expr),* $(,)?) => {
        $(impl From<$type> for Field {
            fn from(value: $type) -> Self {
                Self::Known(Value::from($convert(value)))
            }
        })*
    };
}

known! {
    bool: std::convert::identity,
    u32: std::convert::identity,
    u64: std::convert::identity,
    usize: std::convert::identity,
    &str: std::convert::identity,
    String: std::convert::identity,
    &Text: Text::to_string,
    &BusId: BusId::to_string,
    Place: String::from,
    Bytes: |bytes: Bytes| bytes.0,
    Rate: |rate: Rate| whole::<u64>(rate.0),
    Megahertz: |clock: Megahertz| clock.0,
    Milliwatts: Milliwatts::in_watts,
    GpuId: |id: GpuId| id.0,
    NodeId: |id: NodeId| id.0,
    Duration: |time: Duration| time.as_secs_f64(),
    Timestamp: |time: Timestamp| format!("{time:.3}"),
}

impl From<&HostProfile> for Field {
    fn from(profile: &HostProfile) -> Self {
        serde_json::to_value(profile).map_or(Self::Unknown(Missing::Failed), Self::Known)
    }
}

impl From<f64> for Field {
    fn from(value: f64) -> Self {
        if value.is_finite() { Self::Known(value.into()) } else { Self::Unknown(Missing::Failed) }
    }
}

impl<K: Keyword> From<K> for Field {
    fn from(keyword: K) -> Self {
        keyword.word().into()
    }
}

impl<T: Into<Self>> From<Reading<T>> for Field {
    fn from(reading: Reading<T>) -> Self {
        reading.map_or_else(Self::Unknown, Into::into)
    }
}

impl<T: Into<Self>> From<Option<T>> for Field {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::None, Into::into)
    }
}
