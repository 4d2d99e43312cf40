//! Copies, kernels and migrations: checks them, and queues what they ask of the links.

use super::contexts::GpuContext;
use super::costs;
use super::outcome::valid;
use crate::driver::cuda::{
    CopyKind, CudaError, CudaResult, Kernel, Location, Module, Stream, Transfer,
};
use crate::driver::{Address, Content, chain};
use crate::sim::plan::MemoryPlace;
use crate::sim::world::{
    BufferKind, ByteRun, ContentTag, InBuffer, LinkWork, PeerMapping, StepEffect, TransferRoute,
    World,
};
use crate::units::Bytes;

const MISALIGNED_ADDRESS: CudaError = CudaError(716);
const WORD: Bytes = Bytes(8);
const WORD_ALIGNMENT: u64 = 8;
const ELEMENT_ALIGNMENT: u64 = 16;

/// This describes one end of a copy, as the GPU that does the work finds it.
struct CopyEnd {
    kind: BufferKind,
    place: MemoryPlace,
    /// The GPU can read and write a reachable end without the CPU's help.
    reachable: bool,
}

impl CopyEnd {
    fn counts_as_host(&self) -> bool {
        matches!(self.kind, BufferKind::Pinned | BufferKind::Pageable | BufferKind::Managed)
    }

    fn counts_as_device(&self) -> bool {
        match self.kind {
            BufferKind::Pinned | BufferKind::Pageable => false,
            BufferKind::Vmm(_) => self.reachable,
            _ => true,
        }
    }

    fn needs_staging(&self) -> bool {
        self.kind == BufferKind::Pageable && !self.reachable
    }
}

struct KernelStep {
    work: LinkWork,
    effect: StepEffect,
}

impl World {
    /// Gives pages that have none yet to the calling thread's node, and says how much that was.
    pub(in crate::sim) fn touch_pages(&mut self, start: Address, size: Bytes) -> Bytes {
        let home = MemoryPlace::Host(self.home_node());
        let Some(InBuffer { buffer, mut offset }) = self.memory.find(start, size) else {
            return Bytes::ZERO;
        };
        let mut untouched = Bytes::ZERO;
        for ByteRun { length, value: place } in buffer.pages.get(offset, size) {
            if place.is_none() {
                buffer.pages.set(offset, length, Some(home));
                untouched += length;
            }
            offset += length;
        }
        untouched
    }

    /// Moves a range of managed memory to `to`. Other memory stays where it is.
    fn migrate(
        &mut self,
        start: Address,
        size: Bytes,
        to: MemoryPlace,
        stream: Stream,
        cost: fn(TransferRoute, Bytes) -> LinkWork,
    ) {
        let found =
            self.memory.find(start, size).filter(|found| found.buffer.kind == BufferKind::Managed);
        let Some(InBuffer { buffer, offset }) = found else { return };
        let runs = buffer.pages.get(offset, size);
        buffer.pages.set(offset, size, Some(to));
        for ByteRun { length, value: from } in runs {
            let Some(from) = from.filter(|from| *from != to) else { continue };
            let direct = matches!((from, to), (MemoryPlace::Gpu(one), MemoryPlace::Gpu(other)) if self.can_reach(one, other));
            self.enqueue(
                stream,
                Some(cost(TransferRoute::between(from, to, direct), length)),
                StepEffect::Nothing,
            );
        }
    }

    /// Starts the page faults that bring managed memory to the CPU, on a stream of the driver's.
    pub(in crate::sim) fn fault_to_host(&mut self, start: Address, size: Bytes) -> Option<Stream> {
        let InBuffer { buffer, offset } = self.memory.find(start, size)?;
        let gpu = buffer.pages.get(offset, size).into_iter().find_map(|run| match run.value {
            Some(MemoryPlace::Gpu(gpu)) => Some(gpu),
            _ => None,
        })?;
        let (stream, home) = (self.open_stream(gpu, None), MemoryPlace::Host(self.home_node()));
        self.migrate(start, size, home, stream, costs::page_faults);
        Some(stream)
    }

    fn copy_end(&mut self, start: Address, size: Bytes, gpu: usize) -> Option<CopyEnd> {
        let registered = self.memory.is_registered(start, size);
        let InBuffer { buffer, offset } = self.memory.find(start, size)?;
        let (kind, place, allowed) =
            (buffer.kind, buffer.place(offset, size), buffer.allowed.contains(&gpu));
        let place = place.unwrap_or_else(|| MemoryPlace::Host(self.home_node()));
        let reachable = match (kind, place) {
            (BufferKind::Vmm(_), _) => allowed,
            (BufferKind::Pageable, _) => registered,
            (BufferKind::Device, MemoryPlace::Gpu(home)) => {
                home == gpu || self.objects.peers.contains(&PeerMapping { from: gpu, to: home })
            }
            // Pools take no notice of peer access.
            (BufferKind::Pooled(_), _) => place == MemoryPlace::Gpu(gpu),
            _ => true,
        };
        Some(CopyEnd { kind, place, reachable })
    }

    /// Says whether the two ends are where this kind of copy expects them.
    fn suits(&self, kind: CopyKind, source: &CopyEnd, target: &CopyEnd) -> CudaResult<bool> {
        Ok(match kind {
            CopyKind::HostToDevice => source.counts_as_host() && target.counts_as_device(),
            CopyKind::DeviceToHost => source.counts_as_device() && target.counts_as_host(),
            CopyKind::OnDevice => source.counts_as_device() && target.counts_as_device(),
            CopyKind::Peer { to, from } => {
                source.place == MemoryPlace::Gpu(self.gpu_of(from)?)
                    && target.place == MemoryPlace::Gpu(self.gpu_of(to)?)
            }
        })
    }

    /// Says whether the caller must wait for the copy, as it must with pageable memory.
    pub(super) fn copy(&mut self, transfer: Transfer, stream: Stream) -> CudaResult<bool> {
        let Transfer { kind, to, from, size } = transfer;
        let gpu = self.current().and_then(|_| self.owner_of(stream))?.gpu;
        let source = self.copy_end(from, size, gpu).ok_or(CudaError::INVALID_VALUE)?;
        let target = self.copy_end(to, size, gpu).ok_or(CudaError::INVALID_VALUE)?;
        valid(self.suits(kind, &source, &target)?)?;
        if size == Bytes::ZERO {
            return Ok(false);
        }
        let route = TransferRoute::between(
            source.place,
            target.place,
            source.reachable && target.reachable,
        );
        let blocks = source.needs_staging() || target.needs_staging();
        let untouched = self.touch_pages(from, size) + self.touch_pages(to, size);
        let work = if blocks {
            costs::pageable(&self.plan, route, size, untouched)
        } else {
            costs::dma(&self.plan, route, size)
        };
        self.enqueue(stream, Some(work), StepEffect::Copy { to, from, size });
        Ok(blocks)
    }

    pub(super) fn fill(
        &mut self,
        to: Address,
        size: Bytes,
        byte: u8,
        stream: Stream,
    ) -> CudaResult<()> {
        let gpu = self.current().and_then(|_| self.owner_of(stream))?.gpu;
        let place = self.reach(to, size, 1, gpu, stream).map_err(|_| CudaError::INVALID_VALUE)?;
        let work = costs::dma(&self.plan, one_sided(MemoryPlace::Gpu(gpu), place), size);
        self.enqueue(
            stream,
            Some(work),
            StepEffect::Write { to, size, tag: Content::Filled(byte).into() },
        );
        Ok(())
    }

    pub(super) fn prefetch(
        &mut self,
        start: Address,
        size: Bytes,
        to: Location,
        stream: Stream,
    ) -> CudaResult<()> {
        self.current().and_then(|_| self.owner_of(stream))?;
        valid(self.memory.kind_of(start, size) == Some(BufferKind::Managed))?;
        let to = match to {
            Location::Device(device) => MemoryPlace::Gpu(self.gpu_at(device)?),
            Location::Host => MemoryPlace::Host(self.home_node()),
            Location::Node(_) if self.plan.host.branch < 535 => return Err(CudaError::NO_FUNCTION),
            Location::Node(node) => {
                valid(self.plan.node_memory(node).0 > 0).map(|()| MemoryPlace::Host(node))?
            }
        };
        self.migrate(start, size, to, stream, costs::prefetch);
        Ok(())
    }

    /// Returns where a kernel on `gpu` finds a range, after any page faults.
    fn reach(
        &mut self,
        start: Address,
        size: Bytes,
        alignment: u64,
        gpu: usize,
        stream: Stream,
    ) -> CudaResult<MemoryPlace> {
        if !start.0.is_multiple_of(alignment) {
            return Err(MISALIGNED_ADDRESS);
        }
        self.migrate(start, size, MemoryPlace::Gpu(gpu), stream, costs::page_faults_of_kernel);
        let found = self.copy_end(start, size, gpu).filter(|end| end.reachable);
        found.map(|end| end.place).ok_or(CudaError::ILLEGAL_ADDRESS)
    }

    pub(super) fn launch(
        &mut self,
        module: Module,
        kernel: Kernel,
        stream: Stream,
    ) -> CudaResult<()> {
        let GpuContext { context, gpu } = self.current()?;
        if self.objects.modules.get(&module) != Some(&context)
            || self.owner_of(stream)?.context != context
        {
            return Err(CudaError::INVALID_HANDLE);
        }
        // A bad address is found only when the kernel runs, so the launch itself succeeds.
        match self.kernel_step(kernel, gpu, stream) {
            Ok(KernelStep { work, effect }) => self.enqueue(stream, Some(work), effect),
            Err(error) => self.enqueue(stream, None, StepEffect::Fail(error)),
        }
        Ok(())
    }

    fn kernel_step(
        &mut self,
        kernel: Kernel,
        gpu: usize,
        stream: Stream,
    ) -> CudaResult<KernelStep> {
        let here = MemoryPlace::Gpu(gpu);
        Ok(match kernel {
            Kernel::Copy { to, from, size } => {
                let source = self.reach(from, size, ELEMENT_ALIGNMENT, gpu, stream)?;
                let target = self.reach(to, size, ELEMENT_ALIGNMENT, gpu, stream)?;
                let work =
                    costs::kernel(&self.plan, TransferRoute::between(source, target, true), size);
                KernelStep { work, effect: StepEffect::Copy { to, from, size } }
            }
            Kernel::Read { sum, from, size } => {
                self.reach(sum, WORD, WORD_ALIGNMENT, gpu, stream)?;
                let source = self.reach(from, size, ELEMENT_ALIGNMENT, gpu, stream)?;
                let work = costs::kernel(&self.plan, one_sided(source, here), size);
                KernelStep { work, effect: StepEffect::Sum { sum, from, size } }
            }
            Kernel::Link { buffer, nodes } => {
                let size = chain::NODE_SIZE * nodes;
                let target = self.reach(buffer, size, WORD_ALIGNMENT, gpu, stream)?;
                let work = costs::kernel(&self.plan, one_sided(here, target), Bytes(32) * nodes);
                let tag = ContentTag::Chain { nodes, offset: Bytes::ZERO };
                KernelStep { work, effect: StepEffect::Write { to: buffer, size, tag } }
            }
            Kernel::Chase { position, buffer, steps } => {
                self.reach(position, WORD, WORD_ALIGNMENT, gpu, stream)?;
                let source = self.reach(buffer, WORD, WORD_ALIGNMENT, gpu, stream)?;
                let work = costs::chase(&self.plan, one_sided(source, here), steps, self.now);
                KernelStep { work, effect: StepEffect::Chase { position, buffer, steps } }
            }
        })
    }
}

/// Returns the route of work that only reads or only writes, for which one of the places is the
/// GPU's own cores.
fn one_sided(from: MemoryPlace, to: MemoryPlace) -> TransferRoute {
    match TransferRoute::between(from, to, true) {
        TransferRoute::Local(gpu) => TransferRoute::Vram(gpu),
        route => route,
    }
}
