//! The trait that every stream of records has, and the one for what opens such a stream.

use std::sync::Arc;
use std::time::Duration;

use super::control::MachineControl;
use super::error::SourceError;
use super::seekable::Seekable;
use crate::collect::{Selection, SourceChoice};
use crate::runtime::{Clock, Signal};
use crate::sample::{Digest, GpuId, Machine, Record, Source};

#[derive(Clone, Debug)]
pub struct SourceOptions {
    pub interval: Duration,
    pub gpus: Selection,
    pub pcie_source: SourceChoice,
    /// A frame is taken soon after each change in a load's state.
    pub eager: bool,
    /// Every frame has even the readings that are usually taken seldom.
    pub thorough: bool,
    /// Each GPU's serial number and VBIOS version are read too.
    pub identify: bool,
}

/// A place that records can come from, as the command line names it.
pub trait Origin: Send + Sync {
    /// This is the label that every screen and export gives the records.
    fn label(&self) -> Source;

    /// Waits until the machine is known. From then on, `wake` is raised whenever there may be news.
    fn open(
        &self,
        options: &SourceOptions,
        wake: Signal,
    ) -> Result<Box<dyn RecordSource>, SourceError>;
}

/// A recording that can be read again, beside the source that is playing it.
pub trait Archive: Origin {
    /// The chosen GPUs of the whole recording. Some may be absent from a part of it.
    fn gpus(&self) -> Vec<GpuId>;
    /// The digests that the recorder stored. This waits for the disk.
    fn digests(&self) -> Box<dyn Iterator<Item = Digest> + '_>;
}

pub enum Delivery {
    Record(Record),
    /// The records that follow are from another time, so all that was built from earlier ones must go.
    Restart,
    /// There is no record, but the state of the source's controls has changed.
    ControlChanged,
    End,
}

/// A stream of records. No method waits for a driver, a disk or a host.
pub trait RecordSource: Send {
    /// The machine as it was when the stream began. Later changes come as records.
    fn first_machine(&self) -> Arc<Machine>;

    fn clock(&self) -> &Arc<dyn Clock>;

    /// Gives `None` if nothing is ready yet.
    fn poll(&mut self) -> Result<Option<Delivery>, SourceError>;

    /// Tells a source that delivers only on request that all of its records are wanted.
    fn deliver_all(&mut self) {}

    /// Whether the stream has its own events. Otherwise the model finds them by comparing frames.
    fn has_events(&self) -> bool {
        false
    }

    /// Sentences about what could not be read so far.
    fn notices(&self) -> Vec<String> {
        Vec::new()
    }

    fn control(&self) -> Option<&dyn MachineControl> {
        None
    }

    fn seekable(&self) -> Option<&dyn Seekable> {
        None
    }

    fn archive(&self) -> Option<Arc<dyn Archive>> {
        None
    }
}
