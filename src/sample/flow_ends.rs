//! Where a flow starts and where it ends.

use serde::{Deserialize, Serialize};

use super::ids::GpuId;
use super::route::Place;

/// The source and the destination of one flow. An allocation load has its GPU at both ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "RecordedEnds", into = "RecordedEnds")]
pub struct FlowEnds {
    pub from: Place,
    pub to: Place,
}

impl FlowEnds {
    pub const WITHIN_HOST: Self = Self::within(Place::Host);

    pub const fn within(place: Place) -> Self {
        Self { from: place, to: place }
    }

    #[must_use]
    pub fn reversed(self) -> Self {
        Self { from: self.to, to: self.from }
    }

    pub fn include(self, gpu: GpuId) -> bool {
        [self.from, self.to].contains(&Place::Gpu(gpu))
    }

    pub fn include_host(self) -> bool {
        [self.from, self.to].contains(&Place::Host)
    }

    pub fn share_a_gpu(self, other: Self) -> bool {
        [self.from, self.to].into_iter().filter_map(Place::gpu).any(|gpu| other.include(gpu))
    }

    pub fn first_gpu(self) -> Option<GpuId> {
        self.from.gpu().or(self.to.gpu())
    }
}

/// Recordings hold the ends as the array `[from, to]`.
type RecordedEnds = (Place, Place);

impl From<RecordedEnds> for FlowEnds {
    fn from((from, to): RecordedEnds) -> Self {
        Self { from, to }
    }
}

impl From<FlowEnds> for RecordedEnds {
    fn from(ends: FlowEnds) -> Self {
        (ends.from, ends.to)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ends_are_recorded_as_an_array() {
        let (ends, recorded) =
            (FlowEnds { from: Place::Host, to: Place::Gpu(GpuId(1)) }, r#"["host","gpu1"]"#);
        assert_eq!(serde_json::to_string(&ends).unwrap(), recorded);
        assert_eq!(serde_json::from_str::<FlowEnds>(recorded).unwrap(), ends);
    }
}
