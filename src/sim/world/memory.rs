//! The process's address space: its buffers, where their pages are, and what they hold.

use std::collections::BTreeMap;

use super::contents::{ByteRun, ContentTag, RunValue, Runs};
use crate::driver::cuda::{Context, Physical, Pool};
use crate::driver::{Address, Content, chain};
use crate::sim::plan::MemoryPlace;
use crate::units::Bytes;

const WORD: Bytes = Bytes(8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BufferKind {
    Device,
    Managed,
    Pooled(Pool),
    Vmm(Physical),
    Pinned,
    Pageable,
}

/// A buffer uses up this much of a GPU's memory, which is given back when the buffer goes.
#[derive(Clone, Copy)]
pub struct GpuCharge {
    pub gpu: usize,
    pub size: Bytes,
}

pub struct RegisteredRange {
    pub size: Bytes,
    pub context: Context,
}

/// A range starts at `offset` in the buffer that holds it.
pub struct InBuffer<'a> {
    pub buffer: &'a mut SimBuffer,
    pub offset: Bytes,
}

pub struct SimBuffer {
    pub kind: BufferKind,
    pub size: Bytes,
    /// Destroying this context frees the buffer.
    pub context: Option<Context>,
    pub charge: Option<GpuCharge>,
    pub pages: Runs<Option<MemoryPlace>>,
    /// These GPUs were given access to the buffer, if it is a VMM mapping.
    pub allowed: Vec<usize>,
    tags: Runs<ContentTag>,
    /// On a machine that loses peers' writes, the peers still read back what they wrote. That is
    /// kept here, apart from what the buffer really holds.
    seen_by_peers: Option<Runs<ContentTag>>,
}

impl SimBuffer {
    pub fn new(
        kind: BufferKind,
        size: Bytes,
        place: Option<MemoryPlace>,
        context: Option<Context>,
    ) -> Self {
        let tags = Runs::new(if kind == BufferKind::Pageable {
            ContentTag::ZEROS
        } else {
            ContentTag::Junk
        });
        let pages = Runs::new(place);
        Self {
            kind,
            size,
            context,
            charge: None,
            pages,
            allowed: Vec::new(),
            tags,
            seen_by_peers: None,
        }
    }

    pub fn is_on_host(&self) -> bool {
        matches!(self.kind, BufferKind::Pinned | BufferKind::Pageable)
    }

    /// Returns the place of the longest run of touched pages in a range.
    pub fn place(&self, offset: Bytes, size: Bytes) -> Option<MemoryPlace> {
        let runs = self.pages.get(offset, size).into_iter().filter(|run| run.value.is_some());
        runs.max_by_key(|run| run.length)?.value
    }

    fn is_remote_to(&self, gpu: Option<usize>) -> bool {
        matches!((self.place(Bytes::ZERO, WORD), gpu), (Some(MemoryPlace::Gpu(home)), Some(gpu)) if home != gpu)
    }
}

pub struct ProcessMemory {
    pub buffers: BTreeMap<Address, SimBuffer>,
    /// These ranges of pageable buffers have been page-locked.
    pub registered: BTreeMap<Address, RegisteredRange>,
    /// This process holds this much on each GPU.
    pub held: Vec<Bytes>,
    next: Address,
}

impl ProcessMemory {
    pub fn new(gpus: usize) -> Self {
        let (held, next) = (vec![Bytes::ZERO; gpus], Address(0x7f00_0000_0000));
        Self { buffers: BTreeMap::new(), registered: BTreeMap::new(), held, next }
    }

    /// Addresses are never used twice and have gaps between them, so that a stray one is noticed.
    pub fn reserve(&mut self, size: Bytes) -> Address {
        let start = self.next;
        self.next = start + size.rounded_up_to(Bytes::mib(2)) + Bytes::mib(2);
        start
    }

    pub fn add(&mut self, buffer: SimBuffer) -> Address {
        let start = self.reserve(buffer.size);
        self.buffers.insert(start, buffer);
        start
    }

    pub fn remove(&mut self, start: Address) -> Option<SimBuffer> {
        let buffer = self.buffers.remove(&start)?;
        if let Some(GpuCharge { gpu, size }) = buffer.charge {
            self.give_back(gpu, size);
        }
        Some(buffer)
    }

    pub fn give_back(&mut self, gpu: usize, size: Bytes) {
        self.held[gpu] = self.held[gpu] - size;
    }

    pub fn on_host(&self) -> Bytes {
        self.buffers.values().filter(|buffer| buffer.is_on_host()).map(|buffer| buffer.size).sum()
    }

    /// Finds the buffer that holds all of a range.
    pub fn find(&mut self, start: Address, size: Bytes) -> Option<InBuffer<'_>> {
        let (base, buffer) = self.buffers.range_mut(..=start).next_back()?;
        let offset = Bytes(start.0 - base.0);
        (offset + size <= buffer.size).then_some(InBuffer { buffer, offset })
    }

    pub fn kind_of(&mut self, start: Address, size: Bytes) -> Option<BufferKind> {
        self.find(start, size).map(|found| found.buffer.kind)
    }

    pub fn is_registered(&self, start: Address, size: Bytes) -> bool {
        let last = self.registered.range(..=start).next_back();
        last.is_some_and(|(base, range)| start + size <= *base + range.size)
    }

    pub fn read(&mut self, start: Address, size: Bytes) -> Vec<ByteRun<ContentTag>> {
        self.get(start, size, None)
    }

    pub fn write(&mut self, start: Address, size: Bytes, tag: ContentTag) {
        self.put(start, vec![ByteRun { length: size, value: tag }], None);
    }

    /// `lossy_gpu` names the GPU that does the reading, if its way to its peers loses data.
    fn get(
        &mut self,
        start: Address,
        size: Bytes,
        lossy_gpu: Option<usize>,
    ) -> Vec<ByteRun<ContentTag>> {
        match self.find(start, size) {
            None => vec![ByteRun { length: size, value: ContentTag::Junk }],
            Some(InBuffer { buffer, offset }) if buffer.is_remote_to(lossy_gpu) => buffer
                .seen_by_peers
                .get_or_insert_with(|| Runs::new(ContentTag::ZEROS))
                .get(offset, size),
            Some(InBuffer { buffer, offset }) => buffer.tags.get(offset, size),
        }
    }

    pub(super) fn put(
        &mut self,
        start: Address,
        runs: Vec<ByteRun<ContentTag>>,
        lossy_gpu: Option<usize>,
    ) {
        let size = runs.iter().map(|run| run.length).sum();
        let Some(InBuffer { buffer, mut offset }) = self.find(start, size) else { return };
        let tags = if buffer.is_remote_to(lossy_gpu) {
            buffer.tags.set(offset, size, ContentTag::ZEROS);
            buffer.seen_by_peers.get_or_insert_with(|| Runs::new(ContentTag::ZEROS))
        } else {
            &mut buffer.tags
        };
        for ByteRun { length, value: tag } in runs {
            tags.set(offset, length, tag);
            offset += length;
        }
    }

    pub fn copy(&mut self, to: Address, from: Address, size: Bytes, lossy_gpu: Option<usize>) {
        let runs = self.get(from, size, lossy_gpu);
        self.put(to, runs, lossy_gpu);
    }

    pub fn holds(&mut self, start: Address, size: Bytes, content: Content) -> bool {
        let mut wanted = ContentTag::from(content);
        self.read(start, size).into_iter().all(|ByteRun { length, value: tag }| {
            let same = tag.equals(wanted, length);
            wanted = wanted.skip(length);
            same
        })
    }

    fn word(&mut self, start: Address) -> Option<u64> {
        match self.read(start, WORD)[..] {
            [only] => only.value.word().map(u64::from_le_bytes),
            _ => None,
        }
    }

    /// Runs the `read` kernel `times` over. Like the real one, it reads 16 bytes at a time and
    /// leaves out any remainder.
    pub(super) fn sum(
        &mut self,
        to: Address,
        from: Address,
        size: Bytes,
        times: u64,
        lossy_gpu: Option<usize>,
    ) {
        let runs = self.get(from, Bytes(size.0 - size.0 % 16), lossy_gpu);
        let total = self.word(to).and_then(|before| {
            runs.into_iter().try_fold(before, |total, ByteRun { length, value: tag }| {
                let content = tag.content().filter(|_| length.0.is_multiple_of(8))?;
                Some(total.wrapping_add(content.sum(length.0 / 8).wrapping_mul(times)))
            })
        });
        self.write(to, WORD, total.map(Content::Pattern).into());
    }

    /// Runs the `chase` kernel, and gives false if it would follow a pointer out of the buffer.
    pub(super) fn chase(
        &mut self,
        position: Address,
        buffer: Address,
        steps: u64,
        lossy_gpu: Option<usize>,
    ) -> bool {
        let size = self.find(buffer, WORD).map_or(WORD, |found| found.buffer.size - found.offset);
        let end = match (self.word(position), self.get(buffer, size, lossy_gpu).first()) {
            (
                Some(start),
                Some(&ByteRun { length, value: ContentTag::Chain { nodes, offset: Bytes::ZERO } }),
            ) if start < nodes && length >= chain::NODE_SIZE * nodes => {
                // The chain is one cycle through all the nodes.
                chain::follow(start, steps % nodes, nodes)
            }
            (Some(_), Some(&ByteRun { value: ContentTag::ZEROS, .. })) => 0,
            _ => return false,
        };
        self.write(position, WORD, Content::Pattern(end).into());
        true
    }
}
