//! The integration tests, in one binary so that they link once.

mod recording_fuzz;
mod recordings;
mod replay;
mod simulator;
mod synthetic;
