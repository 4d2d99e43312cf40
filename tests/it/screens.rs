//! The dashboard on simulated machines and the virtual clock, from keys to the cells on screen.

pub mod cluster;
mod condition;
pub mod desk;
mod job;
mod links;
mod loads;
mod network;
mod overview;
mod random;
mod replay;
mod tabs;
mod traffic;
mod whole;
