//! The adapters to the real driver and the real operating system. All `unsafe` code is here.

mod address_space;
mod allocation;
pub mod child;
mod cuda;
mod cuda_api;
mod cuda_context;
mod cuda_device;
mod cuda_event;
mod cuda_in_flight;
mod cuda_kernels;
mod cuda_page_lock;
mod cuda_pool;
mod cuda_stream;
mod cuda_vmm;
mod host;
mod nvml;
mod nvml_raw;
mod owned;
mod pointer;
pub mod process;
mod registry;
pub mod resident_code;
pub mod signals;

use std::path::PathBuf;
use std::sync::Arc;

use super::drivers::Drivers;
use super::host::Host;
use crate::runtime::RealClock;

/// Names a directory that stands in for `/` when sysfs and procfs are read.
pub const HOST_ROOT_VARIABLE: &str = "GPULINKTOP_HOST_ROOT";

/// The real adapter to the host, on a tree of files that stands in for `/`.
pub fn host_below(root: PathBuf) -> Arc<dyn Host> {
    Arc::new(host::RealHost::new(Some(root), Arc::default()))
}

/// No library is loaded yet: that happens in each driver's `init`.
pub fn drivers() -> Drivers {
    let root = std::env::var_os(HOST_ROOT_VARIABLE).map(PathBuf::from);
    let space = Arc::new(address_space::AddressSpace::default());
    Drivers {
        nvml: Arc::new(nvml::RealNvml::default()),
        cuda: Arc::new(cuda::RealCuda::new(Arc::clone(&space))),
        host: Arc::new(host::RealHost::new(root, space)),
        clock: Arc::new(RealClock::default()),
    }
}
