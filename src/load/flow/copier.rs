//! What one operation of a copy flow is, for every engine and kind of memory.

use super::buffer::{FlowBuffer, make_scratch};
use super::buffer_range::BufferRange;
use super::early_end::{FlowResult, OrFail};
use super::resources::{DeviceStream, FlowResources};
use super::staging::Scratch;
use super::task::FlowTask;
use crate::driver::chain;
use crate::driver::cuda::{CopyKind, Kernel, Location, Module, Stream, Transfer};
use crate::load::devices::Device;
use crate::load::plan::FlowPlan;
use crate::sample::{NodeId, Place, Text};
use crate::spec::{CopySpec, Engine, HostMemory};
use crate::units::Bytes;

pub(super) const COPYING: &str = "a copy";
const MOVING_BACK: &str = "moving managed memory back";
/// One run of the chase kernel makes this many accesses, which dwarfs the cost of launching it.
pub(super) const CHASE_STEPS: u64 = 4096;
/// The read and chase kernels copy nothing, and leave only one word at the destination.
pub(super) const ANSWER_SIZE: Bytes = Bytes(8);

#[derive(Clone, Copy)]
pub(super) enum CopyMethod {
    /// A copy engine moves the bytes.
    Dma(CopyKind),
    CopyKernel(Module),
    /// A kernel reads the source, and answers with its sum.
    ReadKernel(Module),
    /// A kernel follows a chain of pointers through the source, and answers with where it stopped.
    ChaseKernel(Module),
    /// The driver migrates managed pages to this location.
    Prefetch(Location),
    /// The CPU copies between two host buffers.
    CpuCopy,
    /// The CPU faults managed pages back from the GPU.
    CpuTouch,
}

impl CopyMethod {
    fn choose(spec: &CopySpec, plan: &FlowPlan) -> Self {
        if let Some(module) = plan.kernels {
            return match spec.engine {
                Engine::Read => Self::ReadKernel(module),
                Engine::Chase => Self::ChaseKernel(module),
                _ => Self::CopyKernel(module),
            };
        }
        match (plan.source, plan.destination) {
            (None, None) => Self::CpuCopy,
            (None, Some(gpu)) => match spec.memory {
                HostMemory::Prefetch => Self::Prefetch(Location::Device(gpu.ordinal)),
                _ => Self::Dma(CopyKind::HostToDevice),
            },
            (Some(_), None) => match spec.memory {
                HostMemory::Prefetch => Self::Prefetch(host_location(spec)),
                HostMemory::Managed => Self::CpuTouch,
                _ => Self::Dma(CopyKind::DeviceToHost),
            },
            (Some(from), Some(to)) if from.id == to.id => Self::Dma(CopyKind::OnDevice),
            (Some(from), Some(to)) => {
                Self::Dma(CopyKind::Peer { to: to.context, from: from.context })
            }
        }
    }

    pub fn runs_on_cpu(self) -> bool {
        matches!(self, Self::CpuCopy | Self::CpuTouch)
    }

    /// Tells whether an operation moves the pages of a managed buffer, and copies nothing.
    pub fn migrates(self) -> bool {
        matches!(self, Self::Prefetch(_) | Self::CpuTouch)
    }

    fn gives_an_answer(self) -> bool {
        matches!(self, Self::ReadKernel(_) | Self::ChaseKernel(_))
    }
}

pub(super) struct Copier<'a> {
    pub task: &'a FlowTask,
    pub resources: &'a FlowResources<'a>,
    pub spec: &'a CopySpec,
    pub from: FlowBuffer,
    pub to: FlowBuffer,
    pub method: CopyMethod,
    /// These are on the GPU that does the work. A `host:host` flow has none.
    pub streams: Vec<DeviceStream>,
}

impl<'a> Copier<'a> {
    pub fn new(resources: &'a FlowResources<'a>, spec: &'a CopySpec) -> FlowResult<Self> {
        let task = resources.task;
        let plan = &task.plan;
        let mut streams = Vec::new();
        let mut scratch = None;
        if let Some(device) = plan.executor {
            for _ in 0..spec.streams {
                streams.push(resources.new_stream(device)?);
            }
            scratch = Some(make_scratch(resources, device)?);
        }
        let method = CopyMethod::choose(spec, plan);
        let destination_size = if method.gives_an_answer() { ANSWER_SIZE } else { plan.size };
        let from = make_buffer(resources, spec, plan.source, plan.size, scratch)?;
        let to = make_buffer(resources, spec, plan.destination, destination_size, scratch)?;
        let copier = Self { task, resources, spec, from, to, method, streams };
        copier.build_chain_to_chase()?;
        Ok(copier)
    }

    fn build_chain_to_chase(&self) -> FlowResult<()> {
        let (CopyMethod::ChaseKernel(module), Some(stream)) = (self.method, self.streams.first())
        else {
            return Ok(());
        };
        let size = self.task.plan.size;
        let link = Kernel::Link { buffer: self.from.device_address, nodes: chain::nodes_in(size) };
        self.resources.run_and_wait(*stream, "building the pointer chain", size, |stream| {
            self.resources.cuda().launch(module, link, stream).or_fail("cannot launch a kernel")
        })
    }

    pub fn ends_on_a_gpu(&self) -> bool {
        self.task.plan.ends.to != Place::Host
    }

    /// Returns the buffer that `mem=` describes. If both are on the host, that is the destination.
    fn host_buffer(&self) -> FlowBuffer {
        if self.ends_on_a_gpu() { self.from } else { self.to }
    }

    /// Tells whether an operation changes the state of the pages that it is meant to measure, so
    /// that `reset_pages` must come before each one.
    pub fn needs_page_reset(&self) -> bool {
        self.spec.memory == HostMemory::Untouched || self.spec.memory.is_managed()
    }

    /// Puts the pages back as an operation must find them. The time that this takes is not counted.
    pub fn reset_pages(&self, range: BufferRange) -> FlowResult<()> {
        let start = self.host_buffer().start + range.offset;
        if self.spec.memory == HostMemory::Untouched {
            let host = &self.task.drivers.host;
            return host.discard(start, range.size).or_fail("cannot get fresh pages");
        }
        let Some(stream) = self.streams.first().filter(|_| self.spec.memory.is_managed()) else {
            return Ok(());
        };
        let origin = if self.ends_on_a_gpu() {
            host_location(self.spec)
        } else {
            Location::Device(stream.device.ordinal)
        };
        self.resources.run_and_wait(*stream, MOVING_BACK, range.size, |stream| {
            self.resources.cuda().prefetch(start, range.size, origin, stream).or_fail(MOVING_BACK)
        })
    }

    /// Queues one operation. The context of the GPU that does the work must be current.
    pub fn enqueue(&self, range: BufferRange, stream: Stream) -> FlowResult<()> {
        let cuda = self.resources.cuda();
        let BufferRange { offset, size } = range;
        let (source, destination) = (self.from.device_address, self.to.device_address);
        let queued = match self.method {
            CopyMethod::Dma(kind) => cuda.copy(self.transfer(kind, range), stream),
            CopyMethod::CopyKernel(module) => {
                let kernel = Kernel::Copy { to: destination + offset, from: source + offset, size };
                cuda.launch(module, kernel, stream)
            }
            CopyMethod::ReadKernel(module) => {
                let kernel = Kernel::Read { sum: destination, from: source + offset, size };
                cuda.launch(module, kernel, stream)
            }
            CopyMethod::ChaseKernel(module) => {
                let kernel =
                    Kernel::Chase { position: destination, buffer: source, steps: CHASE_STEPS };
                cuda.launch(module, kernel, stream)
            }
            CopyMethod::Prefetch(location) => {
                cuda.prefetch(self.host_buffer().start + offset, size, location, stream)
            }
            CopyMethod::CpuCopy | CopyMethod::CpuTouch => Ok(()),
        };
        queued.or_fail("cannot copy")
    }

    pub fn transfer(&self, kind: CopyKind, BufferRange { offset, size }: BufferRange) -> Transfer {
        Transfer { kind, to: self.to.start + offset, from: self.from.start + offset, size }
    }

    /// Does one operation and waits for it.
    pub fn perform(&self, range: BufferRange) -> FlowResult<()> {
        let host = &self.task.drivers.host;
        let BufferRange { offset, size } = range;
        self.task.expect_work(COPYING, size);
        match (self.method, self.streams.first()) {
            (CopyMethod::CpuTouch, _) => {
                host.touch(self.to.start + offset, size).or_fail("cannot read managed memory")
            }
            (CopyMethod::CpuCopy, _) | (_, None) => host
                .copy(self.to.start + offset, self.from.start + offset, size)
                .or_fail("cannot copy"),
            (_, Some(stream)) => self
                .resources
                .run_and_wait(*stream, COPYING, size, |stream| self.enqueue(range, stream)),
        }
    }

    /// Publishes where the host's pages really are, which may not be where they were asked for.
    pub fn locate_pages(&self) -> FlowResult<()> {
        let plan = &self.task.plan;
        if !plan.ends.include_host() {
            return Ok(());
        }
        if self.spec.memory.is_managed() && self.ends_on_a_gpu() {
            self.reset_pages(BufferRange::first(plan.size))?;
        }
        let found = self.task.drivers.host.node_of(self.host_buffer().start, plan.size);
        let status = &mut self.task.report.lock().status;
        status.node = found;
        status.note = self.spec.numa.and_then(|asked| misplacement_note(asked, found));
        Ok(())
    }
}

/// Makes the buffer for one end of the flow: on `device`, or on the host if there is none.
fn make_buffer(
    resources: &FlowResources<'_>,
    spec: &CopySpec,
    device: Option<Device>,
    size: Bytes,
    scratch: Option<Scratch>,
) -> FlowResult<FlowBuffer> {
    let task = resources.task;
    task.check_stop()?;
    if let (Some(device), Some(scratch)) = (device, scratch) {
        return FlowBuffer::on_gpu(resources, device, size, scratch);
    }
    let buffer = FlowBuffer::on_host(resources, task.plan.executor, size, spec.memory)?;
    task.report.lock().status.setup = buffer.setup_time;
    Ok(buffer)
}

fn host_location(spec: &CopySpec) -> Location {
    spec.numa.map_or(Location::Host, Location::Node)
}

fn misplacement_note(asked: NodeId, found: Option<NodeId>) -> Option<Text> {
    let note = match found {
        Some(found) if found == asked => return None,
        Some(found) => format!("asked for NUMA node {asked}, but the pages are on node {found}"),
        None => format!("could not confirm that the pages are on NUMA node {asked}"),
    };
    Some(note.into())
}
