//! The set of drivers, real or simulated, that the rest of the program is given.

use std::sync::Arc;

use super::cuda::Cuda;
use super::host::Host;
use super::nvml::Nvml;
use crate::runtime::Clock;

/// The logic reaches the machine and the time only through these, so a simulator can replace them.
#[derive(Clone)]
pub struct Drivers {
    pub nvml: Arc<dyn Nvml>,
    pub cuda: Arc<dyn Cuda>,
    pub host: Arc<dyn Host>,
    pub clock: Arc<dyn Clock>,
}
