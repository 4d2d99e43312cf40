//! What each action does to the state, and the command that it gives.

mod context;
mod dispatch;
mod loads;
mod modal;
mod overview;
mod tabs;

pub use context::Update;
