//! The process's address space: its buffers, where their pages are, and what they hold.

use std::collections::BTreeMap;

use super::contents::{Run, Runs, Tag};
use crate::driver::cuda::{Context, Physical, Pool};
use crate::driver::{Address, Content, chain};
use crate::sim::plan::Place;
use crate::units::Bytes;

const WORD: Bytes = Bytes(8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Device,
    Managed,
    Pooled(Pool),
    Vmm(Physical),
    Pinned,
    Pageable,
}

pub struct Buffer {
    pub kind: Kind,
    pub size: Bytes,
    /// The context that it goes with.
    pub context: Option<Context>,
    /// The GPU whose memory it uses up, and how much.
    pub charge: Option<(usize, Bytes)>,
    pub pages: Runs<Option<Place>>,
    /// The GPUs that were given access to a VMM mapping.
    pub allowed: Vec<usize>,
    tags: Runs<Tag>,
    /// What peers believe they wrote, on a machine that loses their writes.
    mirage: Option<Runs<Tag>>,
}

impl Buffer {
    pub fn new(kind: Kind, size: Bytes, place: Option<Place>, context: Option<Context>) -> Self {
        let tags = Runs::new(if kind == Kind::Pageable { Tag::ZEROS } else { Tag::Junk });
        let pages = Runs::new(place);
        Self { kind, size, context, charge: None, pages, allowed: Vec::new(), tags, mirage: None }
    }

    pub fn is_on_host(&self) -> bool {
        matches!(self.kind, Kind::Pinned | Kind::Pageable)
    }

    /// Where most of the touched pages of a range are.
    pub fn place(&self, offset: Bytes, size: Bytes) -> Option<Place> {
        let runs = self.pages.get(offset, size).into_iter().filter(|run| run.1.is_some());
        runs.max_by_key(|run| run.0)?.1
    }

    fn is_remote_to(&self, gpu: Option<usize>) -> bool {
        matches!((self.place(Bytes::ZERO, WORD), gpu), (Some(Place::Gpu(home)), Some(gpu)) if home != gpu)
    }
}

pub struct Memory {
    pub buffers: BTreeMap<Address, Buffer>,
    /// Page-locked ranges of pageable buffers.
    pub registered: BTreeMap<Address, (Bytes, Context)>,
    /// What this process holds on each GPU.
    pub held: Vec<Bytes>,
    next: Address,
}

impl Memory {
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

    pub fn add(&mut self, buffer: Buffer) -> Address {
        let start = self.reserve(buffer.size);
        self.buffers.insert(start, buffer);
        start
    }

    pub fn remove(&mut self, start: Address) -> Option<Buffer> {
        let buffer = self.buffers.remove(&start)?;
        if let Some((gpu, size)) = buffer.charge {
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

    /// The buffer that holds all of a range, and the range's offset in it.
    pub fn find(&mut self, start: Address, size: Bytes) -> Option<(&mut Buffer, Bytes)> {
        let (base, buffer) = self.buffers.range_mut(..=start).next_back()?;
        let offset = Bytes(start.0 - base.0);
        (offset + size <= buffer.size).then_some((buffer, offset))
    }

    pub fn is_registered(&self, start: Address, size: Bytes) -> bool {
        let last = self.registered.range(..=start).next_back();
        last.is_some_and(|(base, (length, _))| start + size <= *base + *length)
    }

    pub fn read(&mut self, start: Address, size: Bytes) -> Vec<(Bytes, Tag)> {
        self.get(start, size, None)
    }

    pub fn write(&mut self, start: Address, size: Bytes, tag: Tag) {
        self.put(start, vec![(size, tag)], None);
    }

    /// `lossy` names the GPU that does the reading, if its way to its peers loses data.
    fn get(&mut self, start: Address, size: Bytes, lossy: Option<usize>) -> Vec<(Bytes, Tag)> {
        match self.find(start, size) {
            None => vec![(size, Tag::Junk)],
            Some((buffer, offset)) if buffer.is_remote_to(lossy) => {
                buffer.mirage.get_or_insert_with(|| Runs::new(Tag::ZEROS)).get(offset, size)
            }
            Some((buffer, offset)) => buffer.tags.get(offset, size),
        }
    }

    pub(super) fn put(&mut self, start: Address, runs: Vec<(Bytes, Tag)>, lossy: Option<usize>) {
        let size = runs.iter().map(|run| run.0).sum();
        let Some((buffer, mut offset)) = self.find(start, size) else { return };
        let tags = if buffer.is_remote_to(lossy) {
            buffer.tags.set(offset, size, Tag::ZEROS);
            buffer.mirage.get_or_insert_with(|| Runs::new(Tag::ZEROS))
        } else {
            &mut buffer.tags
        };
        for (length, tag) in runs {
            tags.set(offset, length, tag);
            offset += length;
        }
    }

    pub fn copy(&mut self, to: Address, from: Address, size: Bytes, lossy: Option<usize>) {
        let runs = self.get(from, size, lossy);
        self.put(to, runs, lossy);
    }

    pub fn holds(&mut self, start: Address, size: Bytes, content: Content) -> bool {
        let mut wanted = Tag::from(content);
        self.read(start, size).into_iter().all(|(length, tag)| {
            let same = tag.equals(wanted, length);
            wanted = wanted.skip(length);
            same
        })
    }

    fn word(&mut self, start: Address) -> Option<u64> {
        match self.read(start, WORD)[..] {
            [(_, tag)] => tag.word().map(u64::from_le_bytes),
            _ => None,
        }
    }

    /// The `read` kernel, run `times` over. Like it, this leaves out a last part of 16 bytes.
    pub(super) fn sum(
        &mut self,
        to: Address,
        from: Address,
        size: Bytes,
        times: u64,
        lossy: Option<usize>,
    ) {
        let runs = self.get(from, Bytes(size.0 - size.0 % 16), lossy);
        let total = self.word(to).and_then(|before| {
            runs.into_iter().try_fold(before, |total, (length, tag)| {
                let content = tag.content().filter(|_| length.0.is_multiple_of(8))?;
                Some(total.wrapping_add(content.sum(length.0 / 8).wrapping_mul(times)))
            })
        });
        self.write(to, WORD, total.map(Content::Pattern).into());
    }

    /// The `chase` kernel. False if it would follow a pointer out of the buffer.
    pub(super) fn chase(
        &mut self,
        position: Address,
        buffer: Address,
        steps: u64,
        lossy: Option<usize>,
    ) -> bool {
        let size = self.find(buffer, WORD).map_or(WORD, |(found, offset)| found.size - offset);
        let end = match (self.word(position), self.get(buffer, size, lossy).first()) {
            (Some(start), Some(&(length, Tag::Chain { nodes, offset: Bytes::ZERO })))
                if start < nodes && length >= chain::NODE_SIZE * nodes =>
            {
                // The chain is one cycle through all the nodes.
                chain::follow(start, steps % nodes, nodes)
            }
            (Some(_), Some(&(_, Tag::ZEROS))) => 0,
            _ => return false,
        };
        self.write(position, WORD, Content::Pattern(end).into());
        true
    }
}
