//! Ready-made loads for the selected GPU.

use crate::model::topology;
use crate::sample::{GpuId, Machine};
use crate::spec::NamedLoad;

pub struct Preset {
    pub name: String,
    pub spec: String,
}

impl Preset {
    fn new(name: &str, spec: String) -> Self {
        Self { name: name.to_owned(), spec }
    }
}

/// The GPU that `gpu` is best joined to, or else any other.
pub fn partner(machine: &Machine, gpu: GpuId) -> Option<GpuId> {
    match topology::best_nvlink_pair(machine, Some(gpu)) {
        Some(pair) if pair.from == gpu => Some(pair.to),
        _ => machine.ids().into_iter().find(|other| *other != gpu),
    }
}

/// The default copy comes first, then the loads that the user has `named`, then the rest.
pub fn presets(machine: &Machine, gpu: GpuId, named: &[NamedLoad]) -> Vec<Preset> {
    let mut list = vec![Preset::new("Host to GPU", format!("host:{gpu}"))];
    list.extend(named.iter().map(|load| Preset::new(&load.name, load.spec.to_string())));
    list.extend([
        Preset::new("GPU to host", format!("{gpu}:host")),
        Preset::new("Both ways", format!("host:{gpu},both")),
        Preset::new("Inside the GPU", format!("{gpu}:{gpu}")),
    ]);
    if let Some(peer) = partner(machine, gpu) {
        list.extend([
            Preset::new("GPU to GPU", format!("{gpu}:{peer}")),
            Preset::new("GPU to GPU, staged", format!("{gpu}:{peer},peer=off")),
            Preset::new("Host to every GPU", "host:all".to_owned()),
            Preset::new("All to one", format!("all:{gpu}")),
            Preset::new("All to all", "all:all".to_owned()),
        ]);
    }
    list.extend([
        Preset::new("Pageable memory", format!("host:{gpu},mem=pageable")),
        Preset::new("Bursts", format!("host:{gpu},burst=10ms/140ms")),
        Preset::new("Allocations, plain", format!("alloc:{gpu}")),
        Preset::new("Allocations, pool", format!("alloc:{gpu},allocator=pool")),
    ]);
    list
}
