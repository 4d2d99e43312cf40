//! The operating system: sysfs, procfs, host memory and NUMA.

use std::io;

use super::address::Address;
use super::content::Content;
use crate::sample::{NodeId, keywords};
use crate::units::Bytes;

keywords! {
    pub enum Termination { Term = "sigterm", Kill = "sigkill" }
}

pub trait Host: Send + Sync {
    fn own_pid(&self) -> u32;
    /// Reads a small file under `/sys`, `/proc` or `/etc`.
    fn try_read(&self, path: &str) -> io::Result<String>;
    /// The same, for a caller to whom it does not matter why a file cannot be read.
    fn read(&self, path: &str) -> Option<String> {
        self.try_read(path).ok()
    }
    /// Returns a directory's entries in sorted order, or none if it cannot be read.
    fn list(&self, path: &str) -> Vec<String>;
    fn read_link(&self, path: &str) -> Option<String>;
    /// Opens a device node for reading and writing, and closes it again.
    fn try_open(&self, path: &str) -> io::Result<()>;
    /// Asks whether a device node may be opened. Opening a GPU's would make the driver start it.
    fn check_access(&self, path: &str) -> io::Result<()>;

    /// Maps ordinary memory, which has no pages until it is written.
    fn map(&self, size: Bytes) -> io::Result<Address>;
    fn unmap(&self, start: Address);
    /// Gives the pages back, so that the next write finds fresh ones.
    fn discard(&self, start: Address, size: Bytes) -> io::Result<()>;
    fn write(&self, start: Address, size: Bytes, content: Content) -> io::Result<()>;
    fn holds(&self, start: Address, size: Bytes, content: Content) -> io::Result<bool>;
    fn copy(&self, to: Address, from: Address, size: Bytes) -> io::Result<()>;
    /// Reads a byte of every page.
    fn touch(&self, start: Address, size: Bytes) -> io::Result<()>;

    /// Takes this thread's new pages from `node`: only from there if `strict`, else by preference.
    fn bind_memory(&self, node: NodeId, strict: bool) -> io::Result<()>;
    fn bind_thread(&self, cpus: &[usize]) -> io::Result<()>;
    /// Returns the node that holds most of a sample of the range's pages.
    fn node_of(&self, start: Address, size: Bytes) -> Option<NodeId>;

    /// Signals the process only if `is_same` still holds once it can no longer be replaced.
    fn terminate(&self, pid: u32, how: Termination, is_same: &dyn Fn() -> bool) -> io::Result<()>;
}
