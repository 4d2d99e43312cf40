//! The plan itself, and the facts about it that no fault changes.

use std::ops::Range;
use std::time::Duration;

use super::card::CardModel;
use super::fault::Fault;
use super::job::JobPlan;
use super::noise::mix;
use super::nvlink::Nvlink;
use super::pci::Pcie;
use super::port::PortPlan;
use crate::sample::{Closeness, NodeId, PcieLink};
use crate::units::{Bytes, Rate};

#[derive(Debug)]
pub struct Plan {
    pub description: String,
    pub background: bool,
    pub host: HostPlan,
    pub card: CardModel,
    pub count: usize,
    /// CUDA shows only these GPUs, and numbers them in this order.
    pub cuda_order: Vec<usize>,
    pub pcie: Pcie,
    pub nvlink: Nvlink,
    pub ports: Vec<PortPlan>,
    pub faults: Vec<Fault>,
    pub jobs: Vec<JobPlan>,
}

#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct HostPlan {
    pub name: String,
    pub driver: String,
    /// The branch is the first part of the driver's version, and decides which calls it has.
    pub branch: u32,
    /// Each NVML call holds the driver's lock for this long, and for `field_time` longer with each
    /// field that it reads.
    pub call_time: Duration,
    pub field_time: Duration,
    pub memory: Bytes,
    pub memory_limit: Option<Bytes>,
    pub nodes: u32,
    /// This many nodes have CPUs, and they are numbered before the others.
    pub cpu_nodes: u32,
    pub virtual_machine: bool,
    pub nccl_topology: bool,
    pub iommu: bool,
    pub container: bool,
    pub pid_namespace: bool,
    pub wsl: bool,
    pub laptop: bool,
    pub confidential: bool,
    /// A quota shim reports this size for each GPU's memory, in place of the real one.
    pub memory_quota: Option<Bytes>,
    pub numa_binding: bool,
    pub jit: bool,
    pub copy_in: Option<Rate>,
    pub copy_out: Option<Rate>,
    pub far_rate: Option<Rate>,
    pub pageable_in: Rate,
    pub pageable_out: Rate,
}

impl Plan {
    pub fn gpus(&self) -> Range<usize> {
        0..self.count
    }

    fn identity_seed(&self, gpu: usize) -> u64 {
        self.host.name.bytes().fold(gpu as u64, |seed, byte| mix(seed ^ u64::from(byte)))
    }

    pub fn serial(&self, gpu: usize) -> String {
        format!("165{:010}", self.identity_seed(gpu) % 10_000_000_000)
    }

    pub fn uuid(&self, gpu: usize) -> String {
        let seed = self.identity_seed(gpu);
        let hex = format!("{:016x}{:016x}", mix(seed), mix(!seed));
        let groups = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]];
        format!("GPU-{}", groups.join("-"))
    }

    pub fn has_gpm(&self) -> bool {
        self.card.gpm && self.host.branch >= 520
    }

    pub fn node_memory(&self, node: NodeId) -> Bytes {
        // Grace shows each GPU's memory as a node, and keeps further empty nodes for MIG.
        match node.0.checked_sub(self.host.cpu_nodes) {
            _ if node.0 >= self.host.nodes => Bytes::ZERO,
            Some(gpu) if self.card.c2c_links > 0 && (gpu as usize) < self.count => self.card.memory,
            Some(_) if self.card.c2c_links > 0 => Bytes::ZERO,
            _ if self.card.c2c_links > 0 => {
                Bytes(self.host.memory.0 / u64::from(self.host.cpu_nodes))
            }
            _ => Bytes(self.host.memory.0 / u64::from(self.host.nodes)),
        }
    }

    /// Lists the devices from the root port down to the GPU itself. A VM sees at most an emulated
    /// port above its GPU.
    pub fn pci_chain(&self, gpu: usize) -> Vec<String> {
        let pcie = &self.pcie;
        if self.host.virtual_machine {
            let port = pcie.emulated_bridge.map(|_| Pcie::address(gpu, 0, 1));
            return port.into_iter().chain([Pcie::address(gpu, 1, 0)]).collect();
        }
        let group = pcie.group(gpu);
        let bridge = pcie.host_bridge(gpu);
        let mut chain =
            vec![Pcie::address(bridge, 0, 1 + group - bridge), Pcie::address(group, 1, 0)];
        if let Some(per_switch) = pcie.per_switch {
            let slot = gpu % per_switch;
            chain.extend([Pcie::address(group, 2, slot), Pcie::address(group, 3 + slot, 0)]);
        }
        chain
    }

    pub fn bus_id(&self, gpu: usize) -> String {
        self.pci_chain(gpu).pop().unwrap_or_default()
    }

    pub fn closeness(&self, one: usize, other: usize) -> Closeness {
        let pcie = &self.pcie;
        if self.host.virtual_machine {
            Closeness::HostBridge
        } else if pcie.group(one) == pcie.group(other) {
            Closeness::Switch
        } else if pcie.host_bridge(one) == pcie.host_bridge(other) {
            Closeness::HostBridge
        } else if pcie.nodes[one] == pcie.nodes[other] {
            Closeness::Node
        } else {
            Closeness::System
        }
    }

    pub fn best_link(&self) -> PcieLink {
        self.card.pcie.common(self.pcie.slot)
    }
}
