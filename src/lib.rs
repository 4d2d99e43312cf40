//! The code behind the `gpulinktop` command.
//!
//! The product's interface is its command line and its formats. These modules are public only so
//! that the tests and benchmarks can reach them, and may change in any release.

#[doc(hidden)]
pub mod bench;
#[doc(hidden)]
pub mod cluster;
#[doc(hidden)]
pub mod collect;
#[doc(hidden)]
pub mod commands;
#[doc(hidden)]
pub mod dashboard;
#[doc(hidden)]
pub mod doctor;
#[doc(hidden)]
pub mod driver;
#[doc(hidden)]
pub mod export;
#[doc(hidden)]
pub mod hosts;
#[doc(hidden)]
pub mod load;
#[doc(hidden)]
pub mod model;
#[doc(hidden)]
pub mod record;
#[doc(hidden)]
pub mod remote;
#[doc(hidden)]
pub mod runtime;
#[doc(hidden)]
pub mod sample;
#[doc(hidden)]
pub mod session;
#[doc(hidden)]
pub mod sim;
#[doc(hidden)]
pub mod source;
#[doc(hidden)]
pub mod spec;
#[doc(hidden)]
pub mod terminal;
#[doc(hidden)]
pub mod textfile;
#[doc(hidden)]
pub mod ui;
#[doc(hidden)]
pub mod units;
