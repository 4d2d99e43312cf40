//! The memory that the adapters have handed out, so that a safe caller cannot reach any other.

use super::allocation::Allocation;
use super::owned::Shared;
use super::registry::{Registered, Registry};
use crate::driver::{Address, AddressRange};

#[derive(Default)]
pub struct AddressSpace {
    allocations: Registry<Address, Allocation>,
    /// A GPU may see page-locked host memory at another address than the CPU does.
    aliases: Registry<Address, Allocation>,
}

/// An allocation can be found under its own addresses or under an alias, and this tells which.
pub struct FoundAllocation {
    pub addresses: AddressRange,
    pub allocation: Shared<Allocation>,
}

impl AddressSpace {
    pub fn add(&self, allocation: Shared<Allocation>) -> Address {
        self.allocations.add(allocation.range().start, allocation)
    }

    pub fn add_alias(&self, start: Address, allocation: Shared<Allocation>) {
        if start != allocation.range().start {
            self.aliases.add(start, allocation);
        }
    }

    pub fn remove_aliases(&self, allocation: &Allocation) {
        self.aliases.remove_all(|aliased| std::ptr::eq(aliased, allocation));
    }

    pub fn starting_at(&self, start: Address) -> Option<Shared<Allocation>> {
        self.allocations.get(start)
    }

    /// Finds the allocation that holds all of `range`.
    pub fn find(&self, range: AddressRange) -> Option<Shared<Allocation>> {
        find_in(&self.allocations, range).map(|found| found.allocation)
    }

    /// Finds the allocation that a GPU reaches at `range`, which may be an alias.
    pub fn find_for_gpu(&self, range: AddressRange) -> Option<FoundAllocation> {
        find_in(&self.allocations, range).or_else(|| find_in(&self.aliases, range))
    }

    /// Takes out the allocation at `start`, if it is of the kind that the caller frees.
    pub fn take_if(
        &self,
        start: Address,
        is_wanted: impl Fn(&Allocation) -> bool,
    ) -> Option<Shared<Allocation>> {
        let allocation = self.allocations.take_if(start, is_wanted)?;
        if allocation.is_addressable_by_cpu() {
            self.remove_aliases(&allocation);
        }
        Some(allocation)
    }

    pub fn remove_all(&self, is_unwanted: impl Fn(&Allocation) -> bool) {
        self.aliases.remove_all(&is_unwanted);
        self.allocations.remove_all(&is_unwanted);
    }
}

fn find_in(
    registry: &Registry<Address, Allocation>,
    range: AddressRange,
) -> Option<FoundAllocation> {
    let Registered { key: start, resource: allocation } = registry.at_or_before(range.start)?;
    let addresses = AddressRange { start, size: allocation.range().size };
    addresses.contains(range).then_some(FoundAllocation { addresses, allocation })
}
