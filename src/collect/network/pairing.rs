//! Works out how near each port is to each GPU, in the terms of `nvidia-smi topo`.

use std::collections::BTreeMap;

use super::nccl_topology::{self, DevicePlace};
use crate::collect::pci;
use crate::driver::Host;
use crate::sample::{BusId, Closeness, GpuCloseness, GpuId, Pairing};

#[derive(Clone)]
pub struct GpuAddress {
    pub id: GpuId,
    pub bus_id: BusId,
}

/// Where the machine's devices really are.
pub enum Layout {
    Sysfs,
    NcclFile(BTreeMap<BusId, DevicePlace>),
    Unknown,
}

impl Layout {
    /// The tree that a guest sees is made up by its hypervisor, so nothing is concluded from it.
    pub fn find(host: &dyn Host, is_virtual_machine: bool) -> Self {
        if is_virtual_machine {
            nccl_topology::read(host).map_or(Self::Unknown, Self::NcclFile)
        } else {
            Self::Sysfs
        }
    }

    pub fn pairing(&self) -> Pairing {
        match self {
            Self::Sysfs => Pairing::Sysfs,
            Self::NcclFile(_) => Pairing::NcclFile,
            Self::Unknown => Pairing::Unknown,
        }
    }

    fn place_of(&self, host: &dyn Host, device: &BusId) -> Option<DevicePlace> {
        match self {
            Self::Sysfs => place_in_sysfs(host, device),
            Self::NcclFile(places) => places.get(device).cloned(),
            Self::Unknown => None,
        }
    }

    pub fn gpus_near(
        &self,
        host: &dyn Host,
        card: &BusId,
        gpus: &[GpuAddress],
    ) -> Vec<GpuCloseness> {
        let Some(card) = self.place_of(host, card) else { return Vec::new() };
        let placed = gpus.iter().filter_map(|gpu| {
            let closeness = closeness(&card, &self.place_of(host, &gpu.bus_id)?);
            Some(GpuCloseness { gpu: gpu.id, closeness })
        });
        placed.collect()
    }
}

fn place_in_sysfs(host: &dyn Host, device: &BusId) -> Option<DevicePlace> {
    let chain = pci::chain_down_to(host, device);
    let (_, bridges) = chain.split_last()?;
    // Below the root port, a switch is an upper port and then a lower one.
    let switches = bridges.iter().skip(1).step_by(2).map(BusId::to_string).collect();
    let host_bridge = chain.first().map(|root_port| root_port.bus().to_owned());
    Some(DevicePlace { node: pci::node(host, device), host_bridge, switches })
}

fn closeness(one: &DevicePlace, other: &DevicePlace) -> Closeness {
    let top_switch = one.switches.first();
    if top_switch.is_some() && one.switches == other.switches {
        Closeness::Switch
    } else if top_switch.is_some() && top_switch == other.switches.first() {
        Closeness::Switches
    } else if one.host_bridge.is_some() && one.host_bridge == other.host_bridge {
        Closeness::HostBridge
    } else if one.node == other.node {
        Closeness::Node
    } else {
        Closeness::System
    }
}
