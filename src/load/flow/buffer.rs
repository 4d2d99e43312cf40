//! Buffers on the host and on GPUs, and how their contents are written and read where they live.

use std::sync::Arc;
use std::time::Duration;

use super::buffer_range::{BufferRange, READING, WRITING};
use super::early_end::{FlowResult, OrFail};
use super::resources::{DeviceStream, FlowResources};
use super::staging::{Scratch, StagedRange, Staging};
use super::task::FlowTask;
use crate::driver::{Address, Content};
use crate::load::devices::Device;
use crate::load::pinned_cache::PinnedBuffer;
use crate::sample::Place;
use crate::spec::HostMemory;
use crate::units::Bytes;

#[derive(Clone, Copy)]
pub(super) struct FlowBuffer {
    pub start: Address,
    /// A kernel reaches the buffer at this address.
    pub device_address: Address,
    /// Host memory took this long to make. A cached buffer keeps the time from when it was made.
    pub setup_time: Duration,
    /// Only GPU memory has this.
    staging: Option<Staging>,
}

impl FlowBuffer {
    /// Wraps GPU memory that the caller frees.
    pub fn wrapping(start: Address, stream: DeviceStream, scratch: Scratch) -> Self {
        let staging = Some(Staging { stream, scratch });
        Self { start, device_address: start, setup_time: Duration::ZERO, staging }
    }

    /// This is a plain allocation, since pool memory ignores peer access.
    pub fn on_gpu(
        resources: &FlowResources<'_>,
        device: Device,
        size: Bytes,
        scratch: Scratch,
    ) -> FlowResult<Self> {
        let stream = resources.stream_on(device)?;
        resources.use_context(device)?;
        let allocated = resources.cuda().alloc(size);
        let start = allocated.or_fail(&format!("cannot allocate {size} on {}", device.id))?;
        resources.on_release(Some(device), move |drivers| _ = drivers.cuda.free(start));
        resources.task.record_held(Place::Gpu(device.id), size);
        Ok(Self::wrapping(start, stream, scratch))
    }

    /// `device` is `None` only for pageable memory.
    pub fn on_host(
        resources: &FlowResources<'_>,
        device: Option<Device>,
        size: Bytes,
        kind: HostMemory,
    ) -> FlowResult<Self> {
        let task = resources.task;
        let cannot_allocate = format!("cannot allocate {size} of {kind} host memory");
        if let Some(device) = device {
            resources.use_context(device)?;
            if kind == HostMemory::Pinned && task.is_test() {
                return Self::cached(resources, device, size, &cannot_allocate);
            }
        }
        let began = task.now();
        let start = allocate_on_host(resources, device, size, kind, &cannot_allocate)?;
        task.record_held(Place::Host, size);
        let device_address = if kind.is_page_locked() {
            resources.cuda().device_address(start).or_fail(&cannot_allocate)?
        } else {
            start
        };
        Ok(Self { start, device_address, setup_time: task.now().since(began), staging: None })
    }

    /// A test takes its pinned buffer from the cache if it can, and leaves it there afterwards.
    fn cached(
        resources: &FlowResources<'_>,
        device: Device,
        size: Bytes,
        cannot_allocate: &str,
    ) -> FlowResult<Self> {
        let (task, cuda) = (resources.task, resources.cuda());
        let began = task.now();
        let pinned = match task.pinned_cache.take(&task.plan, size) {
            Some(pinned) => pinned,
            None => PinnedBuffer {
                start: cuda.alloc_pinned(size, false).or_fail(cannot_allocate)?,
                size,
                device,
                numa_policy: task.plan.numa_policy,
                time_to_pin: task.now().since(began),
            },
        };
        let cache = Arc::clone(&task.pinned_cache);
        resources
            .on_release(None, move |drivers| cache.keep_or_free(pinned, drivers.cuda.as_ref()));
        task.record_held(Place::Host, size);
        let device_address = cuda.device_address(pinned.start).or_fail(cannot_allocate)?;
        Ok(Self {
            start: pinned.start,
            device_address,
            setup_time: pinned.time_to_pin,
            staging: None,
        })
    }

    /// `content` describes the whole buffer, of which only `range` is written.
    pub fn write(
        self,
        resources: &FlowResources<'_>,
        range: BufferRange,
        content: Content,
    ) -> FlowResult<()> {
        match (self.staging, content) {
            (Some(staging), Content::Filled(byte)) => {
                let start = self.start + range.offset;
                resources.run_and_wait(staging.stream, WRITING, range.size, |stream| {
                    resources.cuda().fill(start, range.size, byte, stream).or_fail(WRITING)
                })
            }
            (Some(staging), Content::Pattern(_)) => {
                StagedRange::new(resources, staging, self.start, range, content).write()
            }
            (None, _) => self.write_on_host(resources.task, range, content),
        }
    }

    fn write_on_host(
        self,
        task: &FlowTask,
        range: BufferRange,
        content: Content,
    ) -> FlowResult<()> {
        let host = &task.drivers.host;
        for BufferRange { offset, size } in range.pieces(task.plan.scratch_size) {
            task.check_stop()?;
            task.expect_work(WRITING, size);
            host.write(self.start + offset, size, content.at(offset)).or_fail(WRITING)?;
        }
        Ok(())
    }

    /// GPU memory is read by its own GPU, since a writer can read back bytes that never arrived.
    pub fn holds(
        self,
        resources: &FlowResources<'_>,
        range: BufferRange,
        content: Content,
    ) -> FlowResult<bool> {
        if let Some(staging) = self.staging {
            return StagedRange::new(resources, staging, self.start, range, content).is_intact();
        }
        let task = resources.task;
        let host = &task.drivers.host;
        for BufferRange { offset, size } in range.pieces(task.plan.scratch_size) {
            task.check_stop()?;
            task.expect_work(READING, size);
            if !host.holds(self.start + offset, size, content.at(offset)).or_fail(READING)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

pub(super) fn make_scratch(resources: &FlowResources<'_>, device: Device) -> FlowResult<Scratch> {
    let size = resources.task.plan.scratch_size;
    let first = FlowBuffer::on_host(resources, Some(device), size, HostMemory::Pinned)?;
    let second = FlowBuffer::on_host(resources, Some(device), size, HostMemory::Pinned)?;
    Ok(Scratch([first.start, second.start]))
}

fn allocate_on_host(
    resources: &FlowResources<'_>,
    device: Option<Device>,
    size: Bytes,
    kind: HostMemory,
    cannot_allocate: &str,
) -> FlowResult<Address> {
    let cuda = resources.cuda();
    match kind {
        HostMemory::Pinned | HostMemory::WriteCombined => {
            let is_write_combined = kind == HostMemory::WriteCombined;
            let start = cuda.alloc_pinned(size, is_write_combined).or_fail(cannot_allocate)?;
            resources.on_release(device, move |drivers| _ = drivers.cuda.free_pinned(start));
            Ok(start)
        }
        HostMemory::Managed | HostMemory::Prefetch => {
            let start = cuda.alloc_managed(size).or_fail(cannot_allocate)?;
            resources.on_release(device, move |drivers| _ = drivers.cuda.free(start));
            Ok(start)
        }
        HostMemory::Pageable | HostMemory::Untouched | HostMemory::Registered => {
            let start = resources.task.drivers.host.map(size).or_fail(cannot_allocate)?;
            resources.on_release(None, move |drivers| drivers.host.unmap(start));
            if kind == HostMemory::Registered {
                cuda.register(start, size).or_fail(cannot_allocate)?;
                resources.on_release(device, move |drivers| _ = drivers.cuda.unregister(start));
            }
            Ok(start)
        }
    }
}
