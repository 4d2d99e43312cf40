//! The host memory that the adapters handed out, so that a safe caller cannot reach any other.

use std::collections::BTreeMap;
use std::io;

use parking_lot::Mutex;

use crate::driver::Address;
use crate::units::Bytes;

/// Who must free a region.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Mapped,
    Cuda,
}

/// Each buffer belongs to one flow's thread, which alone uses and frees it.
#[derive(Default)]
pub struct Regions(Mutex<BTreeMap<Address, (Bytes, Origin)>>);

impl Regions {
    pub fn add(&self, start: Address, size: Bytes, origin: Origin) -> Address {
        self.0.lock().insert(start, (size, origin));
        start
    }

    pub fn remove(&self, start: Address, origin: Origin) -> Option<Bytes> {
        let mut regions = self.0.lock();
        regions.get(&start).filter(|region| region.1 == origin)?;
        regions.remove(&start).map(|region| region.0)
    }

    /// A pointer to the range, if it lies within one live region.
    pub fn pointer(&self, start: Address, size: Bytes) -> io::Result<*mut u8> {
        match self.0.lock().range(..=start).next_back() {
            Some((base, (length, _))) if start + size <= *base + *length => Ok(as_pointer(start.0)),
            _ => Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "the range is not in a host buffer",
            )),
        }
    }
}

pub fn as_pointer<T>(address: u64) -> *mut T {
    std::ptr::with_exposed_provenance_mut(usize::try_from(address).unwrap_or(0))
}

pub fn as_number<T>(pointer: *mut T) -> u64 {
    pointer.expose_provenance() as u64
}
