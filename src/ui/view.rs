//! Everything that a frame is drawn from.

use super::local_zone::LocalZone;
use crate::bench::NotApplicable;
use crate::doctor::Report;
use crate::model::{Model, Overview};
use crate::sample::{Experiment, Machine, NodeUse, Progress, Text};
use crate::spec::NamedLoad;
use crate::units::Moment;

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub model: &'a Model,
    pub report: &'a Report,
    pub status: &'a Status,
    /// Only a replay has one.
    pub overview: Option<&'a Overview>,
    /// Says whether an experiment can run on a machine, and if it cannot, why.
    pub applies: fn(Experiment, &Machine) -> Result<(), NotApplicable>,
}

/// What the model does not know: how this run was started, and what it is doing.
#[derive(Clone, Debug, Default)]
pub struct Status {
    pub paused: bool,
    pub read_only: bool,
    pub zone: LocalZone,
    /// This is set while the dashboard shows one host of a cluster.
    pub cluster_host: Option<Text>,
    /// Why the demo is shown in place of this machine, or why a host's figures are old.
    pub banner: Option<String>,
    /// This says that the recording has stopped or is paused, and why.
    pub recording_banner: Option<String>,
    pub progress: Option<Progress>,
    pub replay: Option<ReplayStatus>,
    /// The named loads of the config file.
    pub presets: Vec<NamedLoad>,
    /// Where the pages of the process in the detail view are, once that is known.
    pub placement: Option<Vec<NodeUse>>,
}

impl Status {
    pub fn can_load(&self) -> bool {
        !self.read_only && self.replay.is_none()
    }

    /// Whether the model on screen will stay as it is until the user does something.
    pub fn is_still(&self) -> bool {
        self.paused || self.replay.as_ref().is_some_and(|replay| replay.ended)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ReplayStatus {
    pub start: Moment,
    pub end: Moment,
    pub ended: bool,
    pub speed: f64,
    /// Damage and truncation found in the file.
    pub notices: Vec<String>,
}
