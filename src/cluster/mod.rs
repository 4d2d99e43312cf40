//! Many hosts side by side: their names, what each says of itself, and which is unlike the rest.
//! There is no I/O here, and no clock.

mod bench_findings;
mod brief;
mod copies;
mod examine;
mod finding;
mod hardware;
mod host_list;
mod host_name;
mod model;
mod pace;
mod profile;
mod report;
mod saved;
mod subject;

pub use brief::{GpuBrief, HostBrief, HostQuantity, WireBrief};
pub use examine::examine_hosts;
pub use finding::HostFinding;
pub use host_list::{HostList, HostListError, fold_names};
pub use host_name::HostName;
pub use model::{ClusterModel, HostStanding, HostState, WatchedHost};
pub use profile::HostProfile;
pub use report::{ClusterFinding, ClusterReport};
pub use saved::{
    HostReport, MeasuredCopy, ReportKind, SavedReportError, SavedSection, sections_in,
};
pub use subject::{ComparedHost, GpuCounts};
