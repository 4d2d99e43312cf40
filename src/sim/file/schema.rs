//! The keys of a machine file, each with its place in the text.

use std::ops::Range;
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use super::fault_kind::FaultKind;
use super::key::TomlKey;
use super::values::{Parsed, TrafficEnd};
use crate::sample::{PcieLink, PeerAccess, PortError, PortKind, ProcessKind};
use crate::sim::plan::{
    DeviceOwner, FarEndNames, KernelKind, LinkCounters, LinkError, PortCounters,
};
use crate::spec::Burst;
use crate::units::{Bytes, Rate};

/// Every key of a table is optional, so that a file can take it from its base.
pub trait KeyTable: Default {
    /// Takes the keys that it lacks from `base`. Errors about those then point at `span`.
    fn inherit(&mut self, base: Self, span: &Range<usize>);

    fn given_keys(&self) -> Vec<GivenKey>;
}

/// This names a key that is set, and tells where its value starts in the text.
pub struct GivenKey {
    /// This is the field's name, which has `_` where the file has `-`.
    pub name: &'static str,
    pub offset: usize,
}

/// Declares structs that implement [`KeyTable`], and wraps each field's type in [`TomlKey`].
macro_rules! key_tables {
    ($($name:ident { $($key:ident: $type:ty),* $(,)? })*) => { $(
        #[derive(Default, Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
        pub struct $name { $(pub $key: TomlKey<$type>),* }

        impl KeyTable for $name {
            fn inherit(&mut self, base: Self, span: &Range<usize>) {
                $(if self.$key.is_none() {
                    self.$key = base.$key.map(|old| Spanned::new(span.clone(), old.into_inner()));
                })*
            }

            fn given_keys(&self) -> Vec<GivenKey> {
                let keys = [$(self.$key.as_ref().map(|key| GivenKey {
                    name: stringify!($key),
                    offset: key.span().start,
                })),*];
                keys.into_iter().flatten().collect()
            }
        }
    )* };
}

key_tables! {
    HostKeys {
        name: String,
        driver: String,
        call_time: Parsed<Duration>,
        field_time: Parsed<Duration>,
        memory: Parsed<Bytes>,
        memory_limit: Parsed<Bytes>,
        nodes: u32,
        cpu_nodes: u32,
        virtual_machine: bool,
        nccl_topology: bool,
        iommu: bool,
        container: bool,
        pid_namespace: bool,
        wsl: bool,
        laptop: bool,
        confidential: bool,
        memory_quota: Parsed<Bytes>,
        numa_binding: bool,
        jit: bool,
        cuda_order: Vec<usize>,
        copy_in: Parsed<Rate>,
        copy_out: Parsed<Rate>,
        far_rate: Parsed<Rate>,
        pageable_in: Parsed<Rate>,
        pageable_out: Parsed<Rate>,
    }
    GpuKeys {
        model: String,
        count: usize,
        name: String,
        memory: Parsed<Bytes>,
        device_id: u32,
        bar1: Parsed<Bytes>,
        gpm: bool,
        idles: bool,
        peer_latency: Parsed<Duration>,
    }
    PcieKeys {
        slot: Parsed<PcieLink>,
        uplink: Parsed<PcieLink>,
        gpus_per_switch: usize,
        nodes: Vec<u32>,
        shared_host_bridge: bool,
        emulated_bridge: Parsed<PcieLink>,
        tunnel: bool,
        peer_access: PeerAccess,
        peer_slots: usize,
    }
    NvlinkKeys {
        switches: Vec<usize>,
        mesh: Vec<Vec<usize>>,
        all_pairs: usize,
        bridges: usize,
        unused: Vec<usize>,
        rate: Parsed<Rate>,
        far_ends: FarEndNames,
        counters: LinkCounters,
        sleep: bool,
        slow_counters: bool,
    }
    PortKeys {
        kind: PortKind,
        name: String,
        count: usize,
        beside_each_gpu: bool,
        gigabits: u32,
        board: String,
        on: String,
        cabled: bool,
        counters: PortCounters,
    }
    FaultKeys {
        kind: FaultKind,
        gpus: Vec<usize>,
        after: Parsed<Duration>,
        until: Parsed<Duration>,
        link: Parsed<PcieLink>,
        links: Vec<usize>,
        rate: Parsed<Rate>,
        every: Parsed<Duration>,
        delay: Parsed<Duration>,
        counter: LinkError,
        code: u32,
        memory: Parsed<Bytes>,
        slices: Vec<String>,
        version: String,
        watts: u32,
        megahertz: u32,
        owner: DeviceOwner,
        ports: Vec<String>,
        gigabits: u32,
        error: PortError,
    }
    JobKeys {
        gpus: Vec<usize>,
        pid: u32,
        count: u32,
        user: String,
        command: String,
        cgroup: String,
        kind: ProcessKind,
        memory: Parsed<Bytes>,
        growth: Parsed<Rate>,
        memory_cap: Parsed<Bytes>,
        node: u32,
        utilization: u32,
        after: Parsed<Duration>,
        until: Parsed<Duration>,
        traffic: Vec<Spanned<TrafficKeys>>,
        network: Vec<Spanned<NetworkKeys>>,
        step: Vec<Spanned<PhaseKeys>>,
        stays: bool,
        listed: bool,
        alive: bool,
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `from`, `to` and `rate`")]
pub struct TrafficKeys {
    pub from: Parsed<TrafficEnd>,
    pub to: Parsed<TrafficEnd>,
    pub rate: Parsed<Rate>,
    pub burst: Option<Parsed<Burst>>,
    #[serde(default)]
    pub staged: bool,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a `time`")]
pub struct PhaseKeys {
    pub time: Parsed<Duration>,
    #[serde(rename = "in")]
    pub inward: Option<Parsed<Rate>>,
    #[serde(rename = "out")]
    pub outward: Option<Parsed<Rate>>,
    pub kernels: Option<KernelKind>,
    pub busy: Option<u32>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `ports`, `in` and `out`")]
pub struct NetworkKeys {
    pub ports: Option<Vec<String>>,
    #[serde(rename = "in")]
    pub inward: Option<Parsed<Rate>>,
    #[serde(rename = "out")]
    pub outward: Option<Parsed<Rate>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MachineKeys {
    pub description: Option<String>,
    pub base: TomlKey<String>,
    pub background: Option<bool>,
    pub host: HostKeys,
    pub gpu: GpuKeys,
    pub pcie: PcieKeys,
    pub nvlink: NvlinkKeys,
    pub port: Vec<Spanned<PortKeys>>,
    pub fault: Vec<Spanned<FaultKeys>>,
    pub job: Vec<Spanned<JobKeys>>,
}

impl MachineKeys {
    /// Takes what it lacks from `base`, whose faults and jobs come before its own. Errors about
    /// anything that was taken point at `span`.
    pub fn inherit(&mut self, mut base: Self, span: &Range<usize>) {
        self.description = self.description.take().or(base.description);
        self.background = self.background.or(base.background);
        // Only one layout is allowed, so a file's own replaces that of its base.
        if !self.nvlink.layout_offsets().is_empty() {
            base.nvlink.remove_layout();
        }
        self.host.inherit(base.host, span);
        self.gpu.inherit(base.gpu, span);
        self.pcie.inherit(base.pcie, span);
        self.nvlink.inherit(base.nvlink, span);
        if self.port.is_empty() {
            self.port = base.port.into_iter().map(|entry| moved_to(entry, span)).collect();
        }
        self.fault.splice(..0, base.fault.into_iter().map(|entry| moved_to(entry, span)));
        self.job.splice(..0, base.job.into_iter().map(|entry| moved_to(entry, span)));
    }
}

impl NvlinkKeys {
    /// Returns the offsets of the keys that say how the links are wired, in order.
    pub fn layout_offsets(&self) -> Vec<usize> {
        let mut offsets: Vec<usize> = (self.given_keys().into_iter())
            .filter(|key| matches!(key.name, "switches" | "mesh" | "all_pairs" | "bridges"))
            .map(|key| key.offset)
            .collect();
        offsets.sort_unstable();
        offsets
    }

    fn remove_layout(&mut self) {
        self.switches = None;
        self.mesh = None;
        self.all_pairs = None;
        self.bridges = None;
    }
}

/// Points an entry and all its keys at `span`, since the base's text is not the user's.
fn moved_to<T: KeyTable>(entry: Spanned<T>, span: &Range<usize>) -> Spanned<T> {
    let mut moved = T::default();
    moved.inherit(entry.into_inner(), span);
    Spanned::new(span.clone(), moved)
}
