//! Many hosts: their names, the agent's stream, the findings across them, and the real binary with
//! agents that `--via` starts on this machine.

mod agent_stream;
mod commands;
mod compare;
mod dashboard;
pub mod findings;
mod host_lists;
mod troubles;
pub mod via;
