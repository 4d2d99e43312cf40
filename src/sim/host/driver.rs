//! Names each system call and spends its time.

use std::io;
use std::sync::Arc;

use super::file::HostFile;
use super::processes;
use super::system::CPUS_PER_NODE;
use super::tree::HostTree;
use crate::driver::{Address, Content, Host, Termination};
use crate::sample::NodeId;
use crate::sim::calls::Answer;
use crate::sim::cuda::costs::FIRST_TOUCH;
use crate::sim::plan::{MemoryPlace, OWN_USER, PortDefect, StartFailure};
use crate::sim::shared::SharedMachine;
use crate::sim::world::{BufferKind, ContentTag, InBuffer, SentSignal, SimBuffer};
use crate::units::{Bytes, Moment, Rate, narrow};

/// One core reaches these rates.
const COPYING: Rate = Rate::gb(6.6);
const READING_OR_WRITING: Rate = Rate::gb(12.0);
/// This is the rate of reading one byte of every page.
const TOUCHING: Rate = Rate::gb(400.0);

pub struct SimHost {
    machine: Arc<SharedMachine>,
    files: Arc<HostTree>,
}

fn errno(code: i32) -> io::Error {
    io::Error::from_raw_os_error(code)
}

impl SimHost {
    pub fn new(machine: Arc<SharedMachine>, files: Arc<HostTree>) -> Self {
        Self { machine, files }
    }

    fn call<T: Answer>(
        &self,
        name: &'static str,
        body: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        self.machine.call(name, |code| errno(code.cast_signed()), body)
    }

    fn file(&self, path: &str) -> io::Result<HostFile> {
        self.files.get(path, &self.machine.world()).ok_or_else(|| errno(libc::ENOENT))
    }

    /// Only the files below a port's number go to its firmware, and `link_layer` is not among them.
    fn wait_for_firmware(&self, path: &str) {
        let asks_firmware = path.contains("/ports/") && !path.ends_with("/link_layer");
        let Some(port) = asks_firmware.then(|| self.files.port_of(path)).flatten() else { return };
        let now = self.machine.clock.now();
        for defect in self.machine.plan.port_defects(port, now) {
            if let PortDefect::SlowReads(delay) = defect {
                self.machine.sleep_until(delay.map_or(Moment::NEVER, |delay| now + delay));
            }
        }
    }

    /// Checks that the CPU can address a range.
    fn kind_of(&self, start: Address, size: Bytes) -> io::Result<BufferKind> {
        let kind = self.machine.world().memory.kind_of(start, size);
        kind.filter(|kind| {
            matches!(kind, BufferKind::Pageable | BufferKind::Pinned | BufferKind::Managed)
        })
        .ok_or_else(|| errno(libc::EINVAL))
    }

    /// Lets the time pass that the CPU needs to get at a range and go through it.
    fn spend_time_on(&self, start: Address, size: Bytes, rate: Rate) -> io::Result<()> {
        self.kind_of(start, size)?;
        let faults = self.machine.world().fault_to_host(start, size);
        if let Some(stream) = faults {
            self.machine.wait_for_streams(|queue| queue.id == stream);
        }
        let untouched = self.machine.world().touch_pages(start, size);
        self.machine.clock.sleep(FIRST_TOUCH.time_for(untouched) + rate.time_for(size - untouched));
        Ok(())
    }
}

impl Host for SimHost {
    fn own_pid(&self) -> u32 {
        self.machine.world().jobs.own_pid
    }

    fn try_read(&self, path: &str) -> io::Result<String> {
        self.wait_for_firmware(path);
        self.call("read", || match self.file(path)? {
            HostFile::Text(text) => Ok(text),
            // A test can count these, as the lines that a real device would write to the kernel's log.
            HostFile::Refusing => self.call("refused read", || Err(errno(libc::EINVAL))),
            _ => Err(errno(libc::EINVAL)),
        })
    }

    fn list(&self, path: &str) -> Vec<String> {
        self.call("readdir", || Ok(self.files.list(path, &self.machine.world())))
            .unwrap_or_default()
    }

    fn read_link(&self, path: &str) -> Option<String> {
        self.call("readlink", || match self.file(path)? {
            HostFile::Link(target) => Ok(target),
            _ => Err(errno(libc::EINVAL)),
        })
        .ok()
    }

    fn try_open(&self, path: &str) -> io::Result<()> {
        self.call("open", || match (self.file(path)?, self.machine.plan.start_failure()) {
            (HostFile::Device, Some(StartFailure::ContainerBlocked)) => Err(errno(libc::EPERM)),
            (HostFile::Device, failure) if failure != Some(&StartFailure::NoPermission) => Ok(()),
            _ => Err(errno(libc::EACCES)),
        })
    }

    fn check_access(&self, path: &str) -> io::Result<()> {
        self.call("access", || {
            self.file(path)?;
            // The nodes beyond those of the listed GPUs belong to other jobs.
            let minor = path.strip_prefix("/dev/nvidia").and_then(|minor| minor.parse().ok());
            let is_withheld = minor.is_some_and(|minor: usize| minor >= self.machine.plan.count);
            if is_withheld { Err(errno(libc::EPERM)) } else { Ok(()) }
        })
    }

    fn map(&self, size: Bytes) -> io::Result<Address> {
        self.call("mmap", || match size {
            Bytes::ZERO => Err(errno(libc::EINVAL)),
            _ if size > self.machine.plan.host.memory => Err(errno(libc::ENOMEM)),
            _ => Ok(self.machine.world().memory.add(SimBuffer::new(
                BufferKind::Pageable,
                size,
                None,
                None,
            ))),
        })
    }

    fn unmap(&self, start: Address) {
        _ = self.call("munmap", || Ok(()));
        let memory = &mut self.machine.world().memory;
        if memory.buffers.get(&start).is_some_and(|buffer| buffer.kind == BufferKind::Pageable) {
            memory.remove(start);
        }
    }

    fn discard(&self, start: Address, size: Bytes) -> io::Result<()> {
        self.call("madvise", || {
            let memory = &mut self.machine.world().memory;
            let found =
                memory.find(start, size).filter(|found| found.buffer.kind == BufferKind::Pageable);
            let InBuffer { buffer, offset } = found.ok_or_else(|| errno(libc::EINVAL))?;
            buffer.pages.set(offset, size, None);
            memory.write(start, size, ContentTag::ZEROS);
            Ok(())
        })
    }

    fn write(&self, start: Address, size: Bytes, content: Content) -> io::Result<()> {
        self.call("memset", || {
            self.spend_time_on(start, size, READING_OR_WRITING)?;
            self.machine.world().memory.write(start, size, content.into());
            Ok(())
        })
    }

    fn holds(&self, start: Address, size: Bytes, content: Content) -> io::Result<bool> {
        self.call("memcmp", || {
            // The bytes are judged before the time passes, so that reading ahead of a copy's end is noticed.
            let same = self.machine.world().memory.holds(start, size, content);
            self.spend_time_on(start, size, READING_OR_WRITING).map(|()| same)
        })
    }

    fn copy(&self, to: Address, from: Address, size: Bytes) -> io::Result<()> {
        self.call("memcpy", || {
            self.spend_time_on(from, size, Rate(f64::INFINITY))?;
            self.spend_time_on(to, size, COPYING)?;
            self.machine.world().memory.copy(to, from, size, None);
            Ok(())
        })
    }

    fn touch(&self, start: Address, size: Bytes) -> io::Result<()> {
        self.call("touch", || self.spend_time_on(start, size, TOUCHING))
    }

    fn bind_memory(&self, node: NodeId, _strict: bool) -> io::Result<()> {
        self.call("set_mempolicy", || {
            if !self.machine.plan.host.numa_binding {
                return Err(errno(libc::EPERM));
            }
            if self.machine.plan.node_memory(node) == Bytes::ZERO {
                return Err(errno(libc::EINVAL));
            }
            self.machine.world().thread().memory_node = Some(node);
            Ok(())
        })
    }

    fn bind_thread(&self, cpus: &[usize]) -> io::Result<()> {
        self.call("sched_setaffinity", || {
            let mut nodes = cpus.iter().map(|cpu| narrow::<u32>(cpu / CPUS_PER_NODE));
            let node = nodes.find(|node| *node < self.machine.plan.host.cpu_nodes);
            self.machine.world().thread().cpu_node =
                NodeId(node.ok_or_else(|| errno(libc::EINVAL))?);
            Ok(())
        })
    }

    fn node_of(&self, start: Address, size: Bytes) -> Option<NodeId> {
        self.call("move_pages", || {
            let memory = &mut self.machine.world().memory;
            match memory.find(start, size).and_then(|found| found.buffer.place(found.offset, size))
            {
                // The filter that forbids binding forbids this call too.
                _ if !self.machine.plan.host.numa_binding => Err(errno(libc::EPERM)),
                Some(MemoryPlace::Host(node)) => Ok(node),
                _ => Err(errno(libc::ENOENT)),
            }
        })
        .ok()
    }

    fn terminate(&self, pid: u32, how: Termination, is_same: &dyn Fn() -> bool) -> io::Result<()> {
        self.call("kill", || {
            if !is_same() {
                return Err(io::Error::other(
                    "that process has gone, and its PID may be another's now",
                ));
            }
            let world = &mut *self.machine.world();
            let process = processes::find(world, pid).ok_or_else(|| errno(libc::ESRCH))?;
            if process.user != OWN_USER {
                return Err(errno(libc::EPERM));
            }
            world.jobs.signals.push(SentSignal { pid, how });
            if !world.plan.host.pid_namespace {
                world.jobs.end(pid, &world.plan, world.now);
                world.jobs_changed();
            }
            Ok(())
        })
    }
}
