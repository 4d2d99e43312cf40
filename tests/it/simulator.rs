//! The simulator, through the driver traits alone. Every other test trusts what these check.

mod bare_machine;
mod counters;
mod faults;
mod files;
mod rates;
mod strictness;
mod work;
