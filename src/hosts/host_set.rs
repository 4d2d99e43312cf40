//! What the dashboard needs of a cluster's hosts, whether they are live or replayed.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::roster::Roster;
use crate::cluster::HostStanding;
use crate::sample::Text;
use crate::source::Origin;
use crate::units::Moment;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClusterPlayhead {
    pub length: Duration,
    pub speed: f64,
    pub is_paused: bool,
}

#[derive(Clone, Debug, Default)]
pub struct HostsSnapshot {
    /// These are in the order of the roster.
    pub standings: Vec<HostStanding>,
    /// This is counted from the start of the watch, or of the recording.
    pub now: Moment,
    /// The standings hold for at most this much time before `now`.
    pub holds_for: Duration,
    pub time: Timestamp,
    pub interval: Duration,
    /// Only a replay has one.
    pub playhead: Option<ClusterPlayhead>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HostsMove {
    Pause,
    TogglePause,
    MultiplySpeed(f64),
    Forward(Duration),
    Back(Duration),
    ToShare(f64),
}

pub struct OpenableHost {
    pub origin: Arc<dyn Origin>,
    /// A replay starts at this time.
    pub from: Option<Timestamp>,
}

/// No method but `close` waits for a host or a disk.
pub trait HostSet: Send {
    fn roster(&self) -> &Roster;

    /// This rises whenever a snapshot should be taken without waiting for the next interval.
    fn revision(&self) -> u64;

    fn snapshot(&self) -> HostsSnapshot;

    /// Gives `None` for a host of which there is nothing to show now.
    fn openable(&self, host: usize) -> Option<OpenableHost>;

    fn stop_loads(&self) {}

    fn play(&self, _step: HostsMove) {}

    /// Ends the connections, and waits briefly for the recordings.
    fn close(&self) -> Result<(), IncompleteRecording> {
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct IncompleteRecording(pub Text);
