//! The simulator, through the driver traits alone. Every other test trusts what these check.

mod rates;
mod rig;
