//! Wiring: the only place that picks real, simulated or replayed.

pub mod player;
