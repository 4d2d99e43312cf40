//! The state and the keys of the overview of a cluster. `screens::cluster` draws it.

mod app;
pub mod order;
pub mod state;
pub mod view;

pub use app::{ClusterApp, ClusterCommand};
pub use view::{ClusterReplay, ClusterStatus, ClusterView};
