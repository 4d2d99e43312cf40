//! The values that a machine file writes as strings, such as `"64MiB"` or `"gen5 x16"`.

use std::time::Duration;

use serde::{Deserialize, Deserializer};

use crate::sample::PcieLink;
use crate::spec::Burst;
use crate::units::{Bytes, DurationError, Rate, RateError, SizeError, parse_duration};

#[derive(Debug, thiserror::Error)]
pub enum StringValueError {
    #[error(transparent)]
    Size(#[from] SizeError),
    #[error(transparent)]
    Rate(#[from] RateError),
    #[error(transparent)]
    Duration(#[from] DurationError),
    #[error("`{0}` is not a PCIe link; write it like \"gen5 x16\" (gen1 to gen6, x1 to x16)")]
    PcieLink(String),
    #[error("`{0}` is not an endpoint; write \"host\" or \"gpu0\"")]
    TrafficEnd(String),
    #[error("`{0}` is not a burst; write it like 10ms/140ms, each 1ms or more")]
    Burst(String),
}

/// This stands in for `FromStr`, which cannot be implemented for `Duration`.
pub trait StringValue: Sized {
    fn parse(text: &str) -> Result<Self, StringValueError>;
}

/// Makes serde read a `T` from a string.
#[derive(Clone, Copy)]
pub struct Parsed<T>(pub T);

impl<'de, T: StringValue> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        T::parse(&String::deserialize(from)?).map(Self).map_err(serde::de::Error::custom)
    }
}

impl StringValue for Bytes {
    fn parse(text: &str) -> Result<Self, StringValueError> {
        Ok(text.parse()?)
    }
}

impl StringValue for Rate {
    fn parse(text: &str) -> Result<Self, StringValueError> {
        Ok(text.parse()?)
    }
}

impl StringValue for Duration {
    fn parse(text: &str) -> Result<Self, StringValueError> {
        Ok(parse_duration(text)?)
    }
}

/// The width 0 is accepted here, since an emulated bridge reports it.
impl StringValue for PcieLink {
    fn parse(text: &str) -> Result<Self, StringValueError> {
        generation_and_width(text)
            .filter(|link| (1..=6).contains(&link.generation))
            .filter(|link| [0, 1, 2, 4, 8, 16].contains(&link.width))
            .ok_or_else(|| StringValueError::PcieLink(text.to_owned()))
    }
}

fn generation_and_width(text: &str) -> Option<PcieLink> {
    let compact = text.to_lowercase().replace(' ', "");
    let (generation, width) = compact.trim_start_matches("gen").split_once('x')?;
    Some(PcieLink { generation: generation.parse().ok()?, width: width.parse().ok()? })
}

impl StringValue for Burst {
    fn parse(text: &str) -> Result<Self, StringValueError> {
        if let Some((on, off)) = text.split_once('/') {
            let burst = Self { on: parse_duration(on)?, off: parse_duration(off)? };
            if burst.on.min(burst.off) >= Duration::from_millis(1) {
                return Ok(burst);
            }
        }
        Err(StringValueError::Burst(text.to_owned()))
    }
}

/// Each end of a job's traffic is a GPU or the host.
#[derive(Clone, Copy)]
pub enum TrafficEnd {
    Host,
    Gpu(usize),
}

impl TrafficEnd {
    pub fn gpu(self) -> Option<usize> {
        match self {
            Self::Host => None,
            Self::Gpu(gpu) => Some(gpu),
        }
    }
}

impl StringValue for TrafficEnd {
    fn parse(text: &str) -> Result<Self, StringValueError> {
        let lower_case = text.to_lowercase();
        if lower_case == "host" {
            return Ok(Self::Host);
        }
        let index = lower_case.trim_start_matches("gpu").trim().parse();
        index.map(Self::Gpu).map_err(|_| StringValueError::TrafficEnd(text.to_owned()))
    }
}

/// Gives 580 for `580.95.05`, and `None` for text that is not a driver's version.
pub fn driver_branch(version: &str) -> Option<u32> {
    let parts: Option<Vec<u32>> = version.split('.').map(|part| part.parse().ok()).collect();
    parts.filter(|parts| (2..=3).contains(&parts.len())).map(|parts| parts[0])
}
