//! What a stream's unfinished work uses. A copy goes on after its call has returned, so its memory
//! stays in use until an event or a synchronisation shows that it has ended.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::address_space::AddressSpace;
use super::allocation::StreamUse;
use super::cuda_kernels::KernelModule;
use super::owned::Shared;
use crate::driver::cuda::{CudaError, CudaResult};
use crate::driver::{Address, AddressRange};

/// A position marks a point in a stream's work, and later points compare greater.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamPosition(u64);

struct HeldMemory {
    addresses: AddressRange,
    until: StreamPosition,
    _use: StreamUse,
}

#[derive(Default)]
pub struct WorkInFlight {
    end: StreamPosition,
    memory: BTreeMap<Address, HeldMemory>,
    modules: Vec<Shared<KernelModule>>,
}

impl WorkInFlight {
    /// Returns the position after all the work that has been queued.
    pub fn end(&self) -> StreamPosition {
        self.end
    }

    pub fn is_empty(&self) -> bool {
        self.memory.is_empty() && self.modules.is_empty()
    }

    /// Checks that `range` is in an allocation, and holds that for the work about to be queued.
    pub fn hold_memory(&mut self, range: AddressRange, space: &AddressSpace) -> CudaResult<()> {
        self.end.0 += 1;
        // A load repeats one copy, so this is the usual case. It takes no lock that threads share.
        if let Some((_, held)) = self.memory.range_mut(..=range.start).next_back()
            && held.addresses.contains(range)
        {
            held.until = self.end;
            return Ok(());
        }
        let found = space.find_for_gpu(range).ok_or(CudaError::INVALID_VALUE)?;
        let in_use = StreamUse::of(found.allocation).ok_or(CudaError::INVALID_VALUE)?;
        let held = HeldMemory { addresses: found.addresses, until: self.end, _use: in_use };
        self.memory.insert(found.addresses.start, held);
        Ok(())
    }

    pub fn hold_module(&mut self, module: &Shared<KernelModule>) {
        if !self.modules.iter().any(|held| Arc::ptr_eq(held, module)) {
            self.modules.push(Arc::clone(module));
        }
    }

    /// Lets go of whatever only the work before `position` used.
    pub fn finish_up_to(&mut self, position: StreamPosition) {
        self.memory.retain(|_, held| held.until > position);
        if position == self.end {
            self.modules.clear();
        }
    }

    pub fn finish_all(&mut self) {
        self.finish_up_to(self.end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::driver::real::allocation::{Allocation, ExclusiveUse};
    use crate::units::Bytes;

    const SIZE: Bytes = Bytes::kib(4);

    fn new_buffer(space: &AddressSpace) -> AddressRange {
        AddressRange { start: space.add(Allocation::pageable(SIZE).unwrap()), size: SIZE }
    }

    fn use_on_cpu(space: &AddressSpace, range: AddressRange) -> Option<ExclusiveUse> {
        ExclusiveUse::of(space.find(range).unwrap())
    }

    #[test]
    fn the_cpu_and_a_stream_never_use_one_buffer_at_once() {
        let (space, mut work) = (AddressSpace::default(), WorkInFlight::default());
        let buffer = new_buffer(&space);
        work.hold_memory(buffer, &space).unwrap();
        let after_first_copy = work.end();
        work.hold_memory(buffer, &space).unwrap();
        work.finish_up_to(after_first_copy);
        assert!(use_on_cpu(&space, buffer).is_none());
        work.finish_all();
        let _on_cpu = use_on_cpu(&space, buffer).unwrap();
        assert_eq!(work.hold_memory(buffer, &space), Err(CudaError::INVALID_VALUE));
    }

    #[test]
    fn a_freed_buffer_lasts_until_its_work_has_ended() {
        let (space, mut work) = (AddressSpace::default(), WorkInFlight::default());
        let buffer = new_buffer(&space);
        work.hold_memory(buffer, &space).unwrap();
        let freed = Arc::downgrade(&space.take_if(buffer.start, Allocation::is_pageable).unwrap());
        assert!(freed.upgrade().is_some());
        work.finish_all();
        assert!(freed.upgrade().is_none());
        assert_eq!(work.hold_memory(buffer, &space), Err(CudaError::INVALID_VALUE));
    }

    #[test]
    fn work_reaches_a_buffer_by_its_alias_but_never_beyond_its_end() {
        let (space, mut work) = (AddressSpace::default(), WorkInFlight::default());
        let buffer = new_buffer(&space);
        let alias = AddressRange { start: Address(0x1000), size: SIZE };
        space.add_alias(alias.start, space.find(buffer).unwrap());
        work.hold_memory(alias, &space).unwrap();
        assert!(use_on_cpu(&space, buffer).is_none());
        for range in [buffer, alias] {
            let too_long = AddressRange { size: SIZE + Bytes(1), ..range };
            assert_eq!(work.hold_memory(too_long, &space), Err(CudaError::INVALID_VALUE));
        }
    }
}
