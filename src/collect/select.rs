//! `--gpus`: which GPUs to watch.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::nameplate::Nameplate;
use crate::sample::{BusId, GpuId, Machine};

/// An empty selection means every GPU.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection(Vec<Selector>);

/// One item of the comma-separated list.
#[derive(Clone, Debug, PartialEq)]
enum Selector {
    Indices(RangeInclusive<u32>),
    /// The start of a UUID, in lower case. As with `CUDA_VISIBLE_DEVICES`, a unique start is enough.
    Uuid(String),
    Bus(BusId),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SelectionSyntaxError {
    #[error("name at least one GPU, as in 0,2-3")]
    Empty,
    #[error("`{text}` runs backwards; write {last}-{first}")]
    Backwards { text: String, first: u32, last: u32 },
    #[error("`{text}` is not an index, a range, a UUID or a bus id")]
    Unrecognized { text: String },
}

/// The selection is well formed, but does not fit the GPUs that there are.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("--gpus: {mismatch}; the GPUs here are {}", comma_separated(.present))]
pub struct SelectionError {
    mismatch: SelectorMismatch,
    present: Vec<GpuId>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
enum SelectorMismatch {
    #[error("there is no GPU {0}")]
    UnknownIndex(u32),
    #[error("{matches} GPUs have a UUID that starts with {start}")]
    NoSingleUuid { start: String, matches: usize },
    #[error("there is no GPU at {0}")]
    UnknownBusId(BusId),
}

fn comma_separated(gpus: &[GpuId]) -> String {
    gpus.iter().map(|gpu| gpu.0.to_string()).collect::<Vec<_>>().join(",")
}

impl FromStr for Selection {
    type Err = SelectionSyntaxError;

    fn from_str(text: &str) -> Result<Self, SelectionSyntaxError> {
        let text = text.to_lowercase();
        if text.trim() == "all" {
            return Ok(Self::default());
        }
        let parts = text.split(',').map(str::trim).filter(|part| !part.is_empty());
        let selectors: Vec<Selector> = parts.map(Selector::parse).collect::<Result<_, _>>()?;
        if selectors.is_empty() {
            return Err(SelectionSyntaxError::Empty);
        }
        Ok(Self(selectors))
    }
}

/// The spelling reads back to the same selection.
impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words: Vec<String> = self.0.iter().map(Selector::spelling).collect();
        f.pad(&if self.is_all() { "all".to_owned() } else { words.join(",") })
    }
}

impl Selection {
    pub fn is_all(&self) -> bool {
        self.0.is_empty()
    }

    /// Picks among the GPUs of a machine that is already described, as in a recording.
    pub fn among(&self, machine: &Machine) -> Result<Vec<GpuId>, SelectionError> {
        let gpus: Vec<Nameplate> = (machine.gpus.iter())
            .map(|gpu| Nameplate {
                uuid: gpu.uuid.clone(),
                bus_id: gpu.bus_id.clone(),
                ..Nameplate::unanswered(gpu.id)
            })
            .collect();
        self.resolve(&gpus)
    }

    pub(super) fn resolve(&self, gpus: &[Nameplate]) -> Result<Vec<GpuId>, SelectionError> {
        if let Some(mismatch) = self.0.iter().find_map(|selector| selector.mismatch_with(gpus)) {
            let present = gpus.iter().map(|gpu| gpu.id).collect();
            return Err(SelectionError { mismatch, present });
        }
        Ok(gpus.iter().filter(|gpu| self.includes(gpu)).map(|gpu| gpu.id).collect())
    }

    fn includes(&self, gpu: &Nameplate) -> bool {
        self.is_all() || self.0.iter().any(|selector| selector.matches(gpu))
    }
}

impl Selector {
    /// `text` must be in lower case.
    fn parse(text: &str) -> Result<Self, SelectionSyntaxError> {
        if text.starts_with("gpu-") {
            return Ok(Self::Uuid(text.to_owned()));
        }
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        match (parse_index(first), parse_index(last)) {
            (Some(first), Some(last)) if first <= last => Ok(Self::Indices(first..=last)),
            (Some(first), Some(last)) => {
                Err(SelectionSyntaxError::Backwards { text: text.to_owned(), first, last })
            }
            _ => BusId::parse(text)
                .map(Self::Bus)
                .ok_or_else(|| SelectionSyntaxError::Unrecognized { text: text.to_owned() }),
        }
    }

    fn spelling(&self) -> String {
        match self {
            Self::Indices(range) => format!("{}-{}", range.start(), range.end()),
            Self::Uuid(start) => start.clone(),
            Self::Bus(bus) => bus.to_string(),
        }
    }

    fn matches(&self, gpu: &Nameplate) -> bool {
        match self {
            Self::Indices(range) => range.contains(&gpu.id.0),
            Self::Uuid(start) => {
                gpu.uuid.as_ref().is_some_and(|uuid| uuid.to_lowercase().starts_with(start))
            }
            Self::Bus(wanted) => gpu.bus_id.as_ref() == Some(wanted),
        }
    }

    /// Says why this names no GPU among `gpus`, or too many.
    fn mismatch_with(&self, gpus: &[Nameplate]) -> Option<SelectorMismatch> {
        let matches = gpus.iter().filter(|gpu| self.matches(gpu)).count();
        match self {
            Self::Indices(range) => range
                .clone()
                .find(|index| gpus.iter().all(|gpu| gpu.id != GpuId(*index)))
                .map(SelectorMismatch::UnknownIndex),
            Self::Uuid(start) => (matches != 1)
                .then(|| SelectorMismatch::NoSingleUuid { start: start.clone(), matches }),
            Self::Bus(bus) => (matches == 0).then(|| SelectorMismatch::UnknownBusId(bus.clone())),
        }
    }
}

fn parse_index(text: &str) -> Option<u32> {
    text.trim().trim_start_matches("gpu").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(text: &str) -> Result<Vec<u32>, Box<dyn std::error::Error>> {
        let gpus = [
            Nameplate { uuid: Some("GPU-AB12".into()), ..Nameplate::unanswered(GpuId(0)) },
            Nameplate { uuid: Some("GPU-ac34".into()), ..Nameplate::unanswered(GpuId(1)) },
            Nameplate { bus_id: BusId::parse("3b:00.0"), ..Nameplate::unanswered(GpuId(2)) },
        ];
        Ok(text.parse::<Selection>()?.resolve(&gpus)?.iter().map(|id| id.0).collect())
    }

    #[test]
    fn indices_uuids_and_bus_ids_mix() {
        assert_eq!(chosen(" 2, GPU0 - 1,1").unwrap(), [0, 1, 2]);
        assert_eq!(chosen("gpu-ab,00000000:3B:00.0").unwrap(), [0, 2]);
    }

    #[test]
    fn a_gpu_that_is_not_there_is_named() {
        assert!(chosen("0-4000000000").unwrap_err().to_string().contains("no GPU 3"));
        assert!(chosen("GPU-a").unwrap_err().to_string().contains("2 GPUs have"));
        assert!(chosen("2-1").unwrap_err().to_string().contains("write 1-2"));
    }
}
