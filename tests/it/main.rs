//! The integration tests, in one binary so that they link once.

mod diagnosis;
mod diagnosis_random;
mod driver_faults;
mod experiments;
mod exports;
mod hardware;
mod loads;
mod recording_fuzz;
mod recordings;
mod replay;
mod rig;
mod serve;
mod simulator;
mod synthetic;
mod watching;
