//! The dashboard: a session on one side, the screens and the terminal on the other.

mod cluster_controller;
mod controller;
mod event_loop;
mod frontend;
mod loads;
mod output_budget;
mod playback;
mod saving;
mod settings;
mod signalling;

pub use cluster_controller::{ClusterController, OpenedCluster};
pub use controller::Controller;
pub use event_loop::run;
pub use frontend::{Frontend, TerminalRequest};
pub use settings::{Opened, Settings};
