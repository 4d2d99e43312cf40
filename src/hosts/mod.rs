//! The hosts of a cluster as a whole: which they are, and watching them all, live or from a folder
//! of recordings.

mod folder;
mod host_set;
mod live;
pub mod loss_note;
mod recorded_host;
mod replay;
mod roster;

pub use folder::{ClusterFolder, ClusterFolderError};
pub use host_set::{
    ClusterPlayhead, HostSet, HostsMove, HostsSnapshot, IncompleteRecording, OpenableHost,
};
pub use live::{LiveHosts, StartingLoads};
pub use recorded_host::RecordedCluster;
pub use replay::ReplayedHosts;
pub use roster::{HostAccess, Roster, RosterHost};
