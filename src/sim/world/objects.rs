//! The CUDA driver's handles, and the account of those that were never given back.

use std::collections::{BTreeMap, BTreeSet};

use super::World;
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
    Pending(u64),
    Done(Moment),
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
pub struct Objects {
    pub initialised: bool,
    pub sticky: Option<CudaError>,
    pub contexts_created: usize,
    pub contexts: BTreeMap<Context, ContextState>,
    /// The first GPU can reach the second's plain allocations.
    pub peers: BTreeSet<(usize, usize)>,
    pub events: BTreeMap<Event, (Context, EventState)>,
    pub modules: BTreeMap<Module, Context>,
    pub pools: BTreeMap<Pool, PoolState>,
    pub physical: BTreeMap<Physical, PhysicalState>,
    pub reservations: BTreeMap<Address, Bytes>,
    /// What went only because its context did.
    abandoned: Vec<String>,
    handles: u64,
}

impl Objects {
    pub fn new_handle(&mut self) -> u64 {
        self.handles += 1;
        0x1000 + self.handles * 16
    }

    pub fn context_on(&self, gpu: usize) -> Option<Context> {
        self.contexts.iter().find(|(_, state)| state.gpu == gpu).map(|(context, _)| *context)
    }
}

impl World {
    pub fn destroy_context(&mut self, context: Context, gpu: usize) {
        let left = self.belongings(context, gpu);
        self.objects.abandoned.extend(left);
        let owned =
            self.memory.buffers.iter().filter(|(_, buffer)| buffer.context == Some(context));
        for start in owned.map(|(start, _)| *start).collect::<Vec<_>>() {
            self.memory.remove(start);
        }
        self.memory.registered.retain(|_, (_, owner)| *owner != context);
        self.memory.give_back(gpu, self.plan.card.context);
        self.streams.retain(|_, queue| queue.context != Some(context));
        self.objects.events.retain(|_, (owner, _)| *owner != context);
        self.objects.modules.retain(|_, owner| *owner != context);
        self.objects.peers.retain(|(from, to)| *from != gpu && *to != gpu);
        self.objects.contexts.remove(&context);
        self.unshared = true;
    }

    fn belongings(&self, context: Context, gpu: usize) -> Vec<String> {
        let (objects, ours) = (&self.objects, Some(context));
        let buffers = self.memory.buffers.values().filter(|buffer| buffer.context == ours);
        let mut found: Vec<String> =
            buffers.map(|buffer| format!("{:?} buffer of {}", buffer.kind, buffer.size)).collect();
        for (noun, count) in [
            (
                "registration",
                self.memory.registered.values().filter(|one| one.1 == context).count(),
            ),
            ("stream", self.streams.values().filter(|queue| queue.context == ours).count()),
            ("event", objects.events.values().filter(|event| event.0 == context).count()),
            ("module", objects.modules.values().filter(|owner| **owner == context).count()),
            (
                "peer mapping",
                objects.peers.iter().filter(|(from, to)| [*from, *to].contains(&gpu)).count(),
            ),
        ] {
            found.extend(std::iter::repeat_n(noun.to_owned(), count));
        }
        found.into_iter().map(|what| format!("{what} on gpu{gpu}")).collect()
    }

    pub fn leaks(&self) -> Vec<String> {
        let objects = &self.objects;
        let mut leaks = objects.abandoned.clone();
        for (context, state) in &objects.contexts {
            leaks.push(format!("context on gpu{}", state.gpu));
            leaks.extend(self.belongings(*context, state.gpu));
        }
        let loose = self.memory.buffers.values().filter(|buffer| buffer.context.is_none());
        leaks.extend(loose.map(|buffer| format!("{:?} buffer of {}", buffer.kind, buffer.size)));
        leaks.extend(objects.pools.values().map(|pool| format!("pool on gpu{}", pool.gpu)));
        leaks.extend(objects.physical.values().map(|one| format!("VMM memory on gpu{}", one.gpu)));
        leaks.extend(objects.reservations.values().map(|size| format!("address range of {size}")));
        leaks
    }
}
