//! The operating system: its files, host memory, NUMA policy and signals.

mod driver;
mod file;
mod pci;
mod ports;
mod processes;
mod system;
mod tree;

pub use driver::SimHost;
pub use file::HostFile;
pub use system::system_files;
pub use tree::HostTree;
