//! What each action does to the state, and the command that it gives.

mod context;
mod dispatch;
mod loads;
mod modal;
mod overview;
mod tabs;

pub use context::{ROWS_IN_A_PAGE, Update};
pub use dispatch::playback;
