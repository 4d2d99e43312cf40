//! The dashboard: a session on one side, the screens and the terminal on the other.

mod controller;
mod event_loop;
mod loads;
mod output_budget;
mod playback;
mod saving;
mod settings;
mod signalling;

pub use controller::{Controller, TerminalRequest};
pub use event_loop::run;
pub use settings::{Opened, Settings};
