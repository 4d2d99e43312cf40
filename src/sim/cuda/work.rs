//! Copies, kernels and migrations: checks them, and queues what they ask of the links.

use super::{costs, valid};
use crate::driver::cuda::{
    CopyKind, CudaError, CudaResult, Kernel, Location, Module, Stream, Transfer,
};
use crate::driver::{Address, Content, chain};
use crate::sim::plan::Place;
use crate::sim::world::{Effect, Kind, Leg, Tag, Work, World};
use crate::units::Bytes;

const MISALIGNED_ADDRESS: CudaError = CudaError(716);
const WORD: Bytes = Bytes(8);

/// One end of a copy, as the GPU that does the work finds it.
struct Side {
    kind: Kind,
    place: Place,
    /// The GPU can read and write it without the CPU's help.
    reachable: bool,
}

impl World {
    /// Gives pages that have none yet to the calling thread's node, and says how much that was.
    pub(in crate::sim) fn touch_pages(&mut self, start: Address, size: Bytes) -> Bytes {
        let home = Place::Host(self.home_node());
        let Some((buffer, mut offset)) = self.memory.find(start, size) else { return Bytes::ZERO };
        let mut untouched = Bytes::ZERO;
        for (length, place) in buffer.pages.get(offset, size) {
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
        to: Place,
        stream: Stream,
        cost: fn(Leg, Bytes) -> Work,
    ) {
        let found =
            self.memory.find(start, size).filter(|(buffer, _)| buffer.kind == Kind::Managed);
        let Some((buffer, offset)) = found else { return };
        let runs = buffer.pages.get(offset, size);
        buffer.pages.set(offset, size, Some(to));
        for (length, from) in runs {
            let Some(from) = from.filter(|from| *from != to) else { continue };
            let direct = matches!((from, to), (Place::Gpu(one), Place::Gpu(other)) if self.can_reach(one, other));
            self.enqueue(
                stream,
                Some(cost(Leg::between(from, to, direct), length)),
                Effect::Nothing,
            );
        }
    }

    /// Starts the page faults that bring managed memory to the CPU, on a stream of the driver's.
    pub(in crate::sim) fn fault_to_host(&mut self, start: Address, size: Bytes) -> Option<Stream> {
        let (buffer, offset) = self.memory.find(start, size)?;
        let gpu =
            buffer.pages.get(offset, size).into_iter().find_map(|(_, place)| match place {
                Some(Place::Gpu(gpu)) => Some(gpu),
                _ => None,
            })?;
        let (stream, home) = (self.open_stream(gpu, None), Place::Host(self.home_node()));
        self.migrate(start, size, home, stream, costs::page_faults);
        Some(stream)
    }

    fn side(&mut self, start: Address, size: Bytes, gpu: usize) -> Option<Side> {
        let registered = self.memory.is_registered(start, size);
        let (buffer, offset) = self.memory.find(start, size)?;
        let (kind, place, allowed) =
            (buffer.kind, buffer.place(offset, size), buffer.allowed.contains(&gpu));
        let place = place.unwrap_or_else(|| Place::Host(self.home_node()));
        let reachable = match (kind, place) {
            (Kind::Vmm(_), _) => allowed,
            (Kind::Pageable, _) => registered,
            (Kind::Device, Place::Gpu(home)) => {
                home == gpu || self.objects.peers.contains(&(gpu, home))
            }
            // Pools take no notice of peer access.
            (Kind::Pooled(_), _) => place == Place::Gpu(gpu),
            _ => true,
        };
        Some(Side { kind, place, reachable })
    }

    /// Says whether the caller must wait for the copy, as it must with pageable memory.
    pub(super) fn copy(&mut self, transfer: Transfer, stream: Stream) -> CudaResult<bool> {
        let Transfer { kind, to, from, size } = transfer;
        let (_, gpu) = self.current().and_then(|_| self.owner_of(stream))?;
        let source = self.side(from, size, gpu).ok_or(CudaError::INVALID_VALUE)?;
        let target = self.side(to, size, gpu).ok_or(CudaError::INVALID_VALUE)?;
        let on_host =
            |side: &Side| matches!(side.kind, Kind::Pinned | Kind::Pageable | Kind::Managed);
        let on_device = |side: &Side| match side.kind {
            Kind::Pinned | Kind::Pageable => false,
            Kind::Vmm(_) => side.reachable,
            _ => true,
        };
        valid(match kind {
            CopyKind::HostToDevice => on_host(&source) && on_device(&target),
            CopyKind::DeviceToHost => on_device(&source) && on_host(&target),
            CopyKind::OnDevice => on_device(&source) && on_device(&target),
            CopyKind::Peer { to, from } => {
                source.place == Place::Gpu(self.gpu_of(from)?)
                    && target.place == Place::Gpu(self.gpu_of(to)?)
            }
        })?;
        if size == Bytes::ZERO {
            return Ok(false);
        }
        let leg = Leg::between(source.place, target.place, source.reachable && target.reachable);
        let blocks =
            [&source, &target].iter().any(|side| side.kind == Kind::Pageable && !side.reachable);
        let untouched = self.touch_pages(from, size) + self.touch_pages(to, size);
        let work = if blocks {
            costs::pageable(&self.plan, leg, size, untouched)
        } else {
            costs::dma(&self.plan, leg, size)
        };
        self.enqueue(stream, Some(work), Effect::Copy { to, from, size });
        Ok(blocks)
    }

    pub(super) fn fill(
        &mut self,
        to: Address,
        size: Bytes,
        byte: u8,
        stream: Stream,
    ) -> CudaResult<()> {
        let (_, gpu) = self.current().and_then(|_| self.owner_of(stream))?;
        let place = self.reach(to, size, 1, gpu, stream).map_err(|_| CudaError::INVALID_VALUE)?;
        let work = costs::dma(&self.plan, one_sided(Place::Gpu(gpu), place), size);
        self.enqueue(
            stream,
            Some(work),
            Effect::Write { to, size, tag: Content::Filled(byte).into() },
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
        valid(
            self.memory.find(start, size).is_some_and(|(buffer, _)| buffer.kind == Kind::Managed),
        )?;
        let to = match to {
            Location::Device(device) => Place::Gpu(self.gpu_at(device)?),
            Location::Host => Place::Host(self.home_node()),
            Location::Node(_) if self.plan.host.branch < 535 => return Err(CudaError::NO_FUNCTION),
            Location::Node(node) => {
                valid(self.plan.node_memory(node).0 > 0).map(|()| Place::Host(node))?
            }
        };
        self.migrate(start, size, to, stream, costs::prefetch);
        Ok(())
    }

    /// Where a kernel on `gpu` finds a range, after any page faults.
    fn reach(
        &mut self,
        start: Address,
        size: Bytes,
        alignment: u64,
        gpu: usize,
        stream: Stream,
    ) -> CudaResult<Place> {
        if !start.0.is_multiple_of(alignment) {
            return Err(MISALIGNED_ADDRESS);
        }
        self.migrate(start, size, Place::Gpu(gpu), stream, costs::page_faults);
        let found = self.side(start, size, gpu).filter(|side| side.reachable);
        found.map(|side| side.place).ok_or(CudaError::ILLEGAL_ADDRESS)
    }

    pub(super) fn launch(
        &mut self,
        module: Module,
        kernel: Kernel,
        stream: Stream,
    ) -> CudaResult<()> {
        let (context, gpu) = self.current()?;
        if self.objects.modules.get(&module) != Some(&context)
            || self.owner_of(stream)?.0 != context
        {
            return Err(CudaError::INVALID_HANDLE);
        }
        // A bad address is found only when the kernel runs, so the launch itself succeeds.
        match self.kernel_step(kernel, gpu, stream) {
            Ok((work, effect)) => self.enqueue(stream, Some(work), effect),
            Err(error) => self.enqueue(stream, None, Effect::Fail(error)),
        }
        Ok(())
    }

    fn kernel_step(
        &mut self,
        kernel: Kernel,
        gpu: usize,
        stream: Stream,
    ) -> CudaResult<(Work, Effect)> {
        let here = Place::Gpu(gpu);
        let mut reach = |start, size, alignment| self.reach(start, size, alignment, gpu, stream);
        let (leg, size, effect) = match kernel {
            Kernel::Copy { to, from, size } => {
                let leg = Leg::between(reach(from, size, 16)?, reach(to, size, 16)?, true);
                (leg, size, Effect::Copy { to, from, size })
            }
            Kernel::Read { sum, from, size } => {
                reach(sum, WORD, 8)?;
                (one_sided(reach(from, size, 16)?, here), size, Effect::Sum { sum, from, size })
            }
            Kernel::Link { buffer, nodes } => {
                let (size, tag) =
                    (chain::NODE_SIZE * nodes, Tag::Chain { nodes, offset: Bytes::ZERO });
                let leg = one_sided(here, reach(buffer, size, 8)?);
                (leg, Bytes(32) * nodes, Effect::Write { to: buffer, size, tag })
            }
            Kernel::Chase { position, buffer, steps } => {
                reach(position, WORD, 8)?;
                let leg = one_sided(reach(buffer, WORD, 8)?, here);
                let work = costs::chase(&self.plan, leg, steps, self.now);
                return Ok((work, Effect::Chase { position, buffer, steps }));
            }
        };
        Ok((costs::kernel(&self.plan, leg, size), effect))
    }
}

/// The leg of work that only reads or only writes: one of the places is the GPU's own cores.
fn one_sided(from: Place, to: Place) -> Leg {
    match Leg::between(from, to, true) {
        Leg::Local(gpu) => Leg::Vram(gpu),
        leg => leg,
    }
}
