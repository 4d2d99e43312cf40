//! How a session watches, and what it does with the records.

use std::time::Duration;

use crate::collect::{Selection, SourceChoice};
use crate::record::RecordTarget;
use crate::source::SourceOptions;

#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "independent switches")]
pub struct Options {
    pub interval: Duration,
    pub gpus: Selection,
    pub pcie_source: SourceChoice,
    pub read_only: bool,
    pub redact: bool,
    pub record: Option<RecordTarget>,
    /// Results may overwrite a file.
    pub force: bool,
    /// The recording is kept, and an older one overwritten, only once the command has started well.
    pub provisional: bool,
    /// A frame is taken soon after each change in a load's state, and the recent ones are kept.
    pub eager: bool,
    /// Every frame has even the readings that are usually taken seldom.
    pub thorough: bool,
    /// Each GPU's serial number and VBIOS version are read too.
    pub identify: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            interval: Duration::from_millis(500),
            gpus: Selection::default(),
            pcie_source: SourceChoice::Auto,
            read_only: false,
            redact: false,
            record: None,
            force: false,
            provisional: false,
            eager: true,
            thorough: false,
            identify: false,
        }
    }
}

impl Options {
    pub const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
    pub const LONGEST_INTERVAL: Duration = Duration::from_hours(1);

    pub(super) fn for_source(&self) -> SourceOptions {
        SourceOptions {
            interval: self.interval,
            gpus: self.gpus.clone(),
            pcie_source: self.pcie_source,
            eager: self.eager,
            thorough: self.thorough,
            identify: self.identify,
        }
    }
}
