//! Linux: sysfs, procfs, anonymous memory, NUMA policy and signals.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::fs;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::{Access, access};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::address_space::AddressSpace;
use super::allocation::{Allocation, ExclusiveUse};
use super::owned::Shared;
use super::pointer::pointer_to;
use crate::driver::{Address, AddressRange, Content, Host, Termination};
use crate::sample::NodeId;
use crate::units::Bytes;

const PAGE: usize = 4096;
const SAMPLED_PAGES: usize = 16;
const LARGEST_FILE: u64 = 4 << 20;

pub struct RealHost {
    root: Option<PathBuf>,
    space: Arc<AddressSpace>,
}

impl RealHost {
    pub fn new(root: Option<PathBuf>, space: Arc<AddressSpace>) -> Self {
        Self { root, space }
    }

    fn locate(&self, path: &str) -> PathBuf {
        self.root
            .as_ref()
            .map_or_else(|| path.into(), |root| root.join(path.trim_start_matches('/')))
    }

    fn host_allocation(&self, range: AddressRange) -> io::Result<Shared<Allocation>> {
        let found = self.space.find(range).filter(|found| found.is_addressable_by_cpu());
        found.ok_or_else(outside_any_buffer)
    }

    /// Lends a range to `work`, and keeps GPUs and other threads off its buffer in the meantime.
    fn with_bytes<T>(
        &self,
        start: Address,
        size: Bytes,
        work: impl FnOnce(&mut [u8]) -> T,
    ) -> io::Result<T> {
        let range = AddressRange { start, size };
        let mut buffer =
            ExclusiveUse::of(self.host_allocation(range)?).ok_or_else(buffer_in_use)?;
        buffer.bytes(range).map(work).ok_or_else(outside_any_buffer)
    }
}

fn outside_any_buffer() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, "the range is not in a host buffer")
}

fn buffer_in_use() -> io::Error {
    io::Error::new(io::ErrorKind::ResourceBusy, "a GPU or another thread is using the buffer")
}

/// Returns each page's node, or a negative error code for a page that has none.
fn nodes_of_pages(pages: &[*mut c_void]) -> io::Result<Vec<i32>> {
    let mut nodes = vec![-1_i32; pages.len()];
    let (own_process, no_targets) = (0, std::ptr::null::<i32>());
    // SAFETY: with no target nodes the call moves nothing, and fills one status for each page.
    syscall_result(unsafe {
        libc::syscall(
            libc::SYS_move_pages,
            own_process,
            pages.len(),
            pages.as_ptr(),
            no_targets,
            nodes.as_mut_ptr(),
            0,
        )
    })?;
    Ok(nodes)
}

fn commonest_node(nodes: Vec<i32>) -> Option<NodeId> {
    let mut votes: BTreeMap<u32, usize> = BTreeMap::new();
    for node in nodes.into_iter().filter_map(|node| u32::try_from(node).ok()) {
        *votes.entry(node).or_default() += 1;
    }
    votes.into_iter().max_by_key(|(_, count)| *count).map(|(node, _)| NodeId(node))
}

fn syscall_result(status: libc::c_long) -> io::Result<()> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

impl Host for RealHost {
    fn own_pid(&self) -> u32 {
        std::process::id()
    }

    fn try_read(&self, path: &str) -> io::Result<String> {
        let mut bytes = Vec::with_capacity(PAGE);
        fs::File::open(self.locate(path))?.take(LARGEST_FILE).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn list(&self, path: &str) -> Vec<String> {
        let entries = fs::read_dir(self.locate(path)).into_iter().flatten().flatten();
        let mut names: Vec<String> =
            entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        names.sort();
        names
    }

    fn read_link(&self, path: &str) -> Option<String> {
        Some(fs::read_link(self.locate(path)).ok()?.to_string_lossy().into_owned())
    }

    fn try_open(&self, path: &str) -> io::Result<()> {
        fs::File::options().read(true).write(true).open(self.locate(path)).map(drop)
    }

    fn check_access(&self, path: &str) -> io::Result<()> {
        Ok(access(self.locate(path), Access::READ_OK | Access::WRITE_OK)?)
    }

    fn map(&self, size: Bytes) -> io::Result<Address> {
        Ok(self.space.add(Allocation::pageable(size)?))
    }

    fn unmap(&self, start: Address) {
        drop(self.space.take_if(start, Allocation::is_pageable));
    }

    fn discard(&self, start: Address, size: Bytes) -> io::Result<()> {
        let allocation = self.host_allocation(AddressRange { start, size })?;
        if !allocation.is_pageable() {
            return Err(outside_any_buffer());
        }
        let _buffer = ExclusiveUse::of(allocation).ok_or_else(buffer_in_use)?;
        // SAFETY: the range is in a mapping of plain bytes, which nothing else is using.
        let status =
            unsafe { libc::madvise(pointer_to(start), size.as_usize(), libc::MADV_DONTNEED) };
        syscall_result(status.into())
    }

    fn write(&self, start: Address, size: Bytes, content: Content) -> io::Result<()> {
        self.with_bytes(start, size, |bytes| {
            content.write(bytes);
            // Write-combined stores must leave the CPU before a GPU reads them.
            std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        })
    }

    fn holds(&self, start: Address, size: Bytes, content: Content) -> io::Result<bool> {
        self.with_bytes(start, size, |bytes| content.matches(bytes))
    }

    fn copy(&self, to: Address, from: Address, size: Bytes) -> io::Result<()> {
        self.with_bytes(from, size, |source| {
            self.with_bytes(to, size, |target| target.copy_from_slice(source))
        })?
    }

    fn touch(&self, start: Address, size: Bytes) -> io::Result<()> {
        self.with_bytes(start, size, |bytes| {
            for byte in bytes.iter().step_by(PAGE) {
                // SAFETY: the pointer comes from a reference.
                unsafe { std::ptr::read_volatile(byte) };
            }
        })
    }

    fn bind_memory(&self, node: NodeId, strict: bool) -> io::Result<()> {
        let mut mask = [0_u64; 16];
        *mask.get_mut(node.0 as usize / 64).ok_or(io::ErrorKind::InvalidInput)? =
            1 << (node.0 % 64);
        let mode = if strict { libc::MPOL_BIND } else { libc::MPOL_PREFERRED };
        // SAFETY: the kernel reads one bit fewer than the count given, which is all of `mask`.
        syscall_result(unsafe {
            libc::syscall(libc::SYS_set_mempolicy, mode, mask.as_ptr(), mask.len() * 64 + 1)
        })
    }

    fn bind_thread(&self, cpus: &[usize]) -> io::Result<()> {
        // The set is never wider than what taskset or a scheduler has granted.
        let granted = sched_getaffinity(None)?;
        let mut set = CpuSet::new();
        cpus.iter()
            .filter(|cpu| **cpu < CpuSet::MAX_CPU && granted.is_set(**cpu))
            .for_each(|cpu| set.set(*cpu));
        Ok(sched_setaffinity(None, &set)?)
    }

    fn node_of(&self, start: Address, size: Bytes) -> Option<NodeId> {
        let _buffer = self.host_allocation(AddressRange { start, size }).ok()?;
        let offsets = (0..size.0).step_by((size.as_usize() / SAMPLED_PAGES).max(PAGE));
        let pages: Vec<*mut c_void> =
            offsets.map(|offset| pointer_to(start + Bytes(offset))).collect();
        commonest_node(nodes_of_pages(&pages).ok()?)
    }

    fn terminate(&self, pid: u32, how: Termination, is_same: &dyn Fn() -> bool) -> io::Result<()> {
        let pid =
            i32::try_from(pid).ok().and_then(Pid::from_raw).ok_or(io::ErrorKind::InvalidInput)?;
        let signal = if how == Termination::Kill { Signal::KILL } else { Signal::TERM };
        // The descriptor pins the process, so a check made after opening it cannot go out of date.
        let pinned = pidfd_open(pid, PidfdFlags::empty());
        if self.root.is_some() || !is_same() {
            return Err(io::Error::other(
                "that process has gone, and its PID may be another's now",
            ));
        }
        match pinned {
            Ok(descriptor) => Ok(pidfd_send_signal(descriptor, signal)?),
            // Kernels before 5.3 have no such descriptor; the gap after the check is microseconds.
            Err(rustix::io::Errno::NOSYS) => Ok(kill_process(pid, signal)?),
            Err(error) => Err(error.into()),
        }
    }
}
