//! Each screen has a file or a folder here, and `window` puts them together.

mod chrome;
pub mod cluster;
mod doctor;
mod editor;
mod help;
mod job;
mod lab;
mod link_findings;
mod links;
mod memory;
mod overview;
mod scene;
mod sheets;
mod traffic;
mod versus;
mod window;

use scene::Scene;
pub use window::draw;
