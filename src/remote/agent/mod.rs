//! The agent: a session whose records go to standard output, and whose controls are worked from
//! standard input.

mod controls;
mod past;
mod requests;
mod serve;
mod tickets;

pub use requests::Audience;
pub use serve::{AgentError, serve};
