//! The command line, and one thin file for each command.

mod agent;
mod bench;
mod cli;
mod cluster;
mod compare;
pub mod config;
mod dashboard;
mod dispatch;
mod doctor;
mod error;
mod interrupt;
mod log;
mod manual;
mod output;
mod progress;
mod run;
mod saving;
mod scope;
pub mod serve;
mod setup;
mod stat;
mod summary;
mod topo;
mod watch;

pub use dispatch::run;
pub use error::install_error_reports;
