//! The commands on several hosts. Each host is put through the command's usual steps on a thread of
//! its own, with an agent or a recording as its source.

mod dashboard;
mod each_host;
mod gathering;
mod reports;
mod setup;
mod stat;
mod stat_lines;

pub use dashboard::dashboard;
pub use reports::{bench, doctor, summary};
pub use setup::ClusterSetup;
pub use stat::stat;
