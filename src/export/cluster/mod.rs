//! The reports on several hosts: those of `--hosts` and `--job`, and that of `compare`.

mod document;
mod section;
mod stat;
mod tables;
mod text;

pub use document::{ClusterDocument, write_cluster};
pub use section::{HostSection, HostStatus};
pub use stat::ClusterStatWriter;
