//! The table in which an adapter looks up the handles and addresses that its callers pass.

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::RwLock;

use super::owned::{Release, Shared};

/// No number is given out twice, so a stale handle finds nothing.
pub fn new_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// No entry is dropped while the lock is held, because a release calls the driver and may hang. For
/// the same reason, whatever is left when the registry goes is left to the end of the process.
pub struct Registry<K, R: Release>(RwLock<ManuallyDrop<BTreeMap<K, Shared<R>>>>);

pub struct Registered<K, R: Release> {
    pub key: K,
    pub resource: Shared<R>,
}

impl<K, R: Release> Default for Registry<K, R> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<K: Ord + Copy, R: Release> Registry<K, R> {
    pub fn add(&self, key: K, resource: Shared<R>) -> K {
        let replaced = self.0.write().insert(key, resource);
        drop(replaced);
        key
    }

    pub fn get(&self, key: K) -> Option<Shared<R>> {
        self.0.read().get(&key).cloned()
    }

    pub fn at_or_before(&self, key: K) -> Option<Registered<K, R>> {
        let entries = self.0.read();
        let (key, resource) = entries.range(..=key).next_back()?;
        Some(Registered { key: *key, resource: Arc::clone(resource) })
    }

    pub fn take(&self, key: K) -> Option<Shared<R>> {
        self.0.write().remove(&key)
    }

    pub fn take_if(&self, key: K, is_wanted: impl Fn(&R) -> bool) -> Option<Shared<R>> {
        self.0.write().extract_if(key..=key, |_, resource| is_wanted(resource)).next().map(entry)
    }

    pub fn take_first(&self, is_wanted: impl Fn(&R) -> bool) -> Option<Shared<R>> {
        self.0.write().extract_if(.., |_, resource| is_wanted(resource)).next().map(entry)
    }

    pub fn remove_all(&self, is_unwanted: impl Fn(&R) -> bool) {
        let removed: Vec<_> =
            self.0.write().extract_if(.., |_, resource| is_unwanted(resource)).collect();
        drop(removed);
    }
}

fn entry<K, V>((_, value): (K, V)) -> V {
    value
}
