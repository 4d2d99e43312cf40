//! Turns a file's keys into a plan: the host, the GPUs and the PCIe tree.

use super::key::{OptionalKey, distinct_indices, link_with_lanes};
use super::mistake::{Checked, Mistake};
use super::schema::{GpuKeys, HostKeys, MachineKeys, NvlinkKeys, PcieKeys};
use super::values::driver_branch;
use super::{faults, jobs, ports, wiring};
use crate::sample::{NodeId, PeerAccess, canonical_word};
use crate::sim::plan::{CARDS, CardModel, HostPlan, Pcie, Plan};
use crate::units::{Bytes, Rate, narrow};

const MOST_GPUS: usize = 128;
const MOST_NODES: u32 = 64;
const MOST_GPUS_PER_SWITCH: usize = 16;

pub fn plan(keys: &MachineKeys) -> Checked<Plan> {
    let mut card = card(&keys.gpu)?;
    card.link_rate = nvlink_rate(&keys.nvlink, &card)?;
    let count = keys.gpu.count.within("count", 1..=MOST_GPUS, 1)?;
    let host = host(&keys.host)?;
    let mut plan = Plan {
        description: keys.description.clone().unwrap_or_default(),
        background: keys.background.unwrap_or(true),
        cuda_order: cuda_order(&keys.host, count)?,
        pcie: pcie(&keys.pcie, &card, &host, count)?,
        nvlink: wiring::nvlink(&keys.nvlink, &card, count)?,
        host,
        card,
        count,
        ports: Vec::new(),
        faults: Vec::new(),
        jobs: Vec::new(),
    };
    plan.ports = ports::all(&keys.port, &plan)?;
    // Faults are checked against the hardware, and jobs against the memory that the faults leave.
    plan.faults = faults::all(&keys.fault, &plan)?;
    plan.jobs = jobs::all(&keys.job, &plan)?;
    Ok(plan)
}

fn card_of_model(keys: &GpuKeys) -> Checked<&'static CardModel> {
    let model = keys.model.value().ok_or_else(|| keys.model.refuse(Mistake::NoModel))?;
    let model = canonical_word(&model);
    let card = CARDS.iter().find(|card| card.model == model);
    card.ok_or_else(|| keys.model.refuse(Mistake::UnknownModel(model)))
}

/// Returns the model's card, with the changes that the file makes to it.
fn card(keys: &GpuKeys) -> Checked<CardModel> {
    let card = card_of_model(keys)?;
    let memory = keys.memory.parsed().unwrap_or(card.memory);
    let is_possible = (Bytes::gib(2)..=Bytes::gib(4096)).contains(&memory);
    keys.memory.require(is_possible, Mistake::ImpossibleGpuMemory)?;
    Ok(CardModel {
        name: keys.name.value().map_or(card.name.clone(), Into::into),
        memory,
        device_id: keys.device_id.within("device-id", 1..=0xfffe, card.device_id)?,
        bar1: keys.bar1.parsed().unwrap_or(card.bar1),
        gpm: keys.gpm.value_or(card.gpm),
        idles: keys.idles.value_or(card.idles),
        peer_latency: keys.peer_latency.parsed().unwrap_or(card.peer_latency),
        ..card.clone()
    })
}

fn nvlink_rate(keys: &NvlinkKeys, card: &CardModel) -> Checked<Rate> {
    let rate = keys.rate.parsed().unwrap_or(card.link_rate);
    let highest = Rate(card.link_speed as f64 * 1e6);
    keys.rate.require(rate <= highest, Mistake::LinkTooFast { model: card.model })?;
    Ok(rate)
}

/// By default CUDA's order differs from NVML's, so that mistaking one for the other shows at once.
fn cuda_order(keys: &HostKeys, count: usize) -> Checked<Vec<usize>> {
    let listed = distinct_indices(&keys.cuda_order, "GPU", count)?;
    Ok(listed.unwrap_or_else(|| (1..count).chain([0]).collect()))
}

fn host(keys: &HostKeys) -> Checked<HostPlan> {
    let driver = keys.driver.value_or("580.95.05".to_owned());
    let branch = driver_branch(&driver)
        .ok_or_else(|| keys.driver.refuse(Mistake::MalformedDriverVersion))?;
    let nodes = keys.nodes.within("nodes", 1..=MOST_NODES, 1)?;
    let container = keys.container.value_or(false);
    Ok(HostPlan {
        name: keys.name.value_or("demo".to_owned()),
        driver,
        branch,
        call_time: keys.call_time.parsed().unwrap_or_default(),
        field_time: keys.field_time.parsed().unwrap_or_default(),
        memory: keys.memory.parsed().unwrap_or(Bytes::gib(512)),
        memory_limit: keys.memory_limit.parsed(),
        nodes,
        cpu_nodes: keys.cpu_nodes.within("cpu-nodes", 1..=nodes, nodes)?,
        virtual_machine: keys.virtual_machine.value_or(false),
        nccl_topology: keys.nccl_topology.value_or(false),
        iommu: keys.iommu.value_or(false),
        container,
        pid_namespace: keys.pid_namespace.value_or(container),
        wsl: keys.wsl.value_or(false),
        laptop: keys.laptop.value_or(false),
        confidential: keys.confidential.value_or(false),
        memory_quota: keys.memory_quota.parsed(),
        numa_binding: keys.numa_binding.value_or(true),
        jit: keys.jit.value_or(true),
        copy_in: keys.copy_in.parsed(),
        copy_out: keys.copy_out.parsed(),
        far_rate: keys.far_rate.parsed(),
        pageable_in: keys.pageable_in.parsed().unwrap_or(Rate::gb(9.0)),
        pageable_out: keys.pageable_out.parsed().unwrap_or(Rate::gb(11.0)),
    })
}

fn pcie(keys: &PcieKeys, card: &CardModel, host: &HostPlan, count: usize) -> Checked<Pcie> {
    let per_switch = keys.gpus_per_switch.within("gpus-per-switch", 0..=MOST_GPUS_PER_SWITCH, 0)?;
    let nodes = gpu_nodes(keys, host, count, per_switch.max(1))?;
    let emulated_bridge = keys.emulated_bridge.parsed();
    keys.emulated_bridge.require(
        emulated_bridge.is_none() || host.virtual_machine,
        Mistake::EmulatedBridgeOnBareMetal,
    )?;
    let tunnel = keys.tunnel.value_or(false);
    keys.tunnel.require(!tunnel || per_switch > 0, Mistake::TunnelWithoutSwitch)?;
    let slot = link_with_lanes(&keys.slot)?.unwrap_or(card.pcie);
    let usual_access = if card.geforce { PeerAccess::Chipset } else { PeerAccess::Allowed };
    Ok(Pcie {
        slot,
        uplink: link_with_lanes(&keys.uplink)?.unwrap_or(slot),
        per_switch: (per_switch > 0).then_some(per_switch),
        nodes,
        shared_host_bridge: keys.shared_host_bridge.value_or(false),
        emulated_bridge,
        tunnel,
        peer_access: keys.peer_access.value_or(usual_access),
        peer_slots: keys.peer_slots.within("peer-slots", 0..=MOST_GPUS, 8)?,
    })
}

/// Returns the NUMA node of each GPU. Every `group_size` GPUs share a port, and so must share a
/// node.
fn gpu_nodes(
    keys: &PcieKeys,
    host: &HostPlan,
    count: usize,
    group_size: usize,
) -> Checked<Vec<NodeId>> {
    let Some(listed) = keys.nodes.value() else {
        return Ok(spread_over_cpu_nodes(host, count, group_size));
    };
    let are_known = !listed.is_empty() && listed.iter().all(|node| *node < host.nodes);
    keys.nodes.require(are_known, Mistake::UnknownNodes { last: host.nodes - 1 })?;
    // The list is stretched over the GPUs, so `[0, 1]` puts half of them on each node.
    let nodes: Vec<NodeId> =
        (0..count).map(|gpu| NodeId(listed[gpu * listed.len() / count])).collect();
    let groups_agree =
        nodes.chunks(group_size).all(|group| group.iter().all(|node| *node == group[0]));
    keys.nodes.require(groups_agree, Mistake::SwitchAcrossNodes)?;
    Ok(nodes)
}

fn spread_over_cpu_nodes(host: &HostPlan, count: usize, group_size: usize) -> Vec<NodeId> {
    let groups = count.div_ceil(group_size);
    (0..count)
        .map(|gpu| gpu / group_size)
        .map(|group| NodeId(narrow(group * host.cpu_nodes as usize / groups)))
        .collect()
}
