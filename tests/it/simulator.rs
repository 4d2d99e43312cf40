//! The simulator, through the driver traits alone. Every other test trusts what these check.

mod counters;
mod faults;
mod files;
mod rates;
mod rig;
mod strictness;
