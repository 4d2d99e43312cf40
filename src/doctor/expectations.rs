//! What the operator says that a node should have, and how that is written.

use std::fmt;
use std::str::FromStr;

use crate::sample::{PcieLink, canonical_word};

const LINK_WIDTHS: [u32; 7] = [1, 2, 4, 8, 12, 16, 32];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ExpectationError {
    #[error("write KEY=VALUE with commas between, as in gpus=8,pcie=5x16,nvlinks=18")]
    NotKeyAndValue,
    #[error("`{0}` cannot be expected; the keys are gpus, pcie, nvlinks and nics")]
    UnknownKey(String),
    #[error("`{0}` is given twice")]
    Repeated(String),
    #[error("`{key}` takes a whole number, not `{value}`")]
    NotACount { key: String, value: String },
    #[error("`pcie` takes a generation and a width, as in 5x16, gen5 or x16, not `{0}`")]
    NotALink(String),
}

/// Each is the least that will do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Expectations {
    pub gpus: Option<usize>,
    pub pcie: Option<ExpectedLink>,
    /// This many links are up on each GPU.
    pub nvlinks: Option<usize>,
    /// This many RDMA ports are active.
    pub nics: Option<usize>,
}

impl Expectations {
    /// These, with `earlier` filling in the keys that they leave out.
    #[must_use]
    pub fn after(self, earlier: Self) -> Self {
        Self {
            gpus: self.gpus.or(earlier.gpus),
            pcie: self.pcie.or(earlier.pcie),
            nvlinks: self.nvlinks.or(earlier.nvlinks),
            nics: self.nics.or(earlier.nics),
        }
    }

    fn set(&mut self, key: String, value: &str) -> Result<(), ExpectationError> {
        let was_set = match key.as_str() {
            "gpus" | "gpu" => self.gpus.replace(parse_count(&key, value)?).is_some(),
            "pcie" => self.pcie.replace(value.parse()?).is_some(),
            "nvlinks" | "nvlink" => self.nvlinks.replace(parse_count(&key, value)?).is_some(),
            "nics" | "nic" => self.nics.replace(parse_count(&key, value)?).is_some(),
            _ => return Err(ExpectationError::UnknownKey(key)),
        };
        if was_set { Err(ExpectationError::Repeated(key)) } else { Ok(()) }
    }
}

impl FromStr for Expectations {
    type Err = ExpectationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut expectations = Self::default();
        for entry in text.split(',').filter(|entry| !entry.trim().is_empty()) {
            let (key, value) = (entry.split_once('=').filter(|(_, value)| !value.contains('=')))
                .ok_or(ExpectationError::NotKeyAndValue)?;
            expectations.set(canonical_word(key), value.trim())?;
        }
        // An empty list is most likely a shell variable that was never set.
        if expectations == Self::default() {
            return Err(ExpectationError::NotKeyAndValue);
        }
        Ok(expectations)
    }
}

fn parse_count(key: &str, value: &str) -> Result<usize, ExpectationError> {
    (value.parse())
        .map_err(|_| ExpectationError::NotACount { key: key.to_owned(), value: value.to_owned() })
}

/// At least one of the two is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExpectedLink {
    generation: Option<u32>,
    width: Option<u32>,
}

impl ExpectedLink {
    /// Both must be reached, so Gen5 x8 does not stand in for Gen4 x16.
    pub fn is_met_by(self, link: PcieLink) -> bool {
        self.generation.is_none_or(|least| link.generation >= least)
            && self.width.is_none_or(|least| link.width >= least)
    }

    fn read(text: &str) -> Option<Self> {
        let text: String = text.to_lowercase().replace('×', "x").split_whitespace().collect();
        let (generation, width) = match text.split_once('x') {
            Some((generation, width)) => (generation, Some(read_width(width)?)),
            None => (text.as_str(), None),
        };
        let generation = match generation {
            "" if width.is_some() => None,
            generation => Some(read_generation(generation)?),
        };
        Some(Self { generation, width })
    }
}

/// Reads `5`, `5.0` or `gen5`.
fn read_generation(text: &str) -> Option<u32> {
    let generation = text.trim_start_matches("gen").trim_end_matches(".0").parse().ok()?;
    PcieLink::checked(generation, 1).ok().map(|link| link.generation)
}

fn read_width(text: &str) -> Option<u32> {
    text.parse().ok().filter(|width| LINK_WIDTHS.contains(width))
}

impl FromStr for ExpectedLink {
    type Err = ExpectationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::read(text).ok_or_else(|| ExpectationError::NotALink(text.to_owned()))
    }
}

impl fmt::Display for ExpectedLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let generation = self.generation.map(|generation| format!("Gen{generation}"));
        let width = self.width.map(|width| format!("x{width}"));
        f.pad(&generation.into_iter().chain(width).collect::<Vec<_>>().join(" "))
    }
}
