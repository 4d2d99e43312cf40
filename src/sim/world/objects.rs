//! The CUDA driver's handles.

use std::collections::{BTreeMap, BTreeSet};

use crate::driver::Address;
use crate::driver::cuda::{Context, CudaError, Event, Module, Physical, Pool};
use crate::sample::PoolUse;
use crate::units::{Bytes, Moment};

pub struct ContextState {
    pub gpu: usize,
    pub retained: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EventState {
    Fresh,
    /// The number tells this record of the event from later ones.
    Pending(u64),
    Done(Moment),
}

pub struct EventEntry {
    pub context: Context,
    pub state: EventState,
}

/// GPU `from` can reach the plain allocations of GPU `to`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PeerMapping {
    pub from: usize,
    pub to: usize,
}

impl PeerMapping {
    pub fn involves(self, gpu: usize) -> bool {
        self.from == gpu || self.to == gpu
    }
}

pub struct PoolState {
    pub gpu: usize,
    pub threshold: Bytes,
    pub usage: PoolUse,
}

pub struct PhysicalState {
    pub gpu: usize,
    pub size: Bytes,
    /// Its handle was released while it was mapped; it goes with its last mapping.
    pub released: bool,
}

#[derive(Default)]
pub struct CudaObjects {
    pub initialised: bool,
    pub sticky: Option<CudaError>,
    pub contexts_created: usize,
    pub contexts: BTreeMap<Context, ContextState>,
    pub peers: BTreeSet<PeerMapping>,
    pub events: BTreeMap<Event, EventEntry>,
    pub modules: BTreeMap<Module, Context>,
    pub pools: BTreeMap<Pool, PoolState>,
    pub physical: BTreeMap<Physical, PhysicalState>,
    pub reservations: BTreeMap<Address, Bytes>,
    /// These objects went only because their context did, so they still count as leaks.
    pub(super) abandoned: Vec<String>,
    handles: u64,
}

impl CudaObjects {
    pub fn new_handle(&mut self) -> u64 {
        self.handles += 1;
        0x1000 + self.handles * 16
    }

    pub fn context_on(&self, gpu: usize) -> Option<Context> {
        self.contexts.iter().find(|(_, state)| state.gpu == gpu).map(|(context, _)| *context)
    }
}
