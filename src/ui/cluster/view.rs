//! Everything that the overview of a cluster is drawn from.

use std::time::Duration;

use jiff::Timestamp;

use crate::cluster::ClusterModel;
use crate::sample::{Source, Text};
use crate::ui::local_zone::LocalZone;

#[derive(Clone, Copy)]
pub struct ClusterView<'a> {
    pub model: &'a ClusterModel,
    pub status: &'a ClusterStatus,
}

#[derive(Clone, Debug)]
pub struct ClusterStatus {
    /// This names the job or the hosts.
    pub title: Text,
    pub source: Source,
    pub zone: LocalZone,
    pub time: Timestamp,
    pub replay: Option<ClusterReplay>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClusterReplay {
    pub length: Duration,
    pub speed: f64,
    pub is_paused: bool,
}
