//! The files that describe the system: PCI devices, NUMA nodes, memory and the driver.

use super::file::HostFile;
use super::pci::{BRIDGE, BROADCOM, INTEL, add_device, add_link};
use super::ports::add_ports;
use super::processes::{own_cgroup, users};
use super::tree::HostTree;
use crate::sample::{NodeId, PcieLink};
use crate::sim::plan::{Defect, DeviceOwner, Pcie, Plan, StartFailure};
use crate::units::Bytes;

pub const CPUS_PER_NODE: usize = 32;
const NVIDIA: &str = "0x10de";
const QEMU: &str = "0x1b36";

pub fn system_files(plan: &Plan) -> HostTree {
    let mut tree = HostTree::default();
    add_all(&mut tree, plan);
    tree
}

fn add_all(tree: &mut HostTree, plan: &Plan) {
    add_identity(tree, plan);
    add_meminfo(tree, plan);
    add_numa_nodes(tree, plan);
    add_cgroup(tree, plan);
    add_ports(tree, plan);
    add_device(tree, &["0000:00:00.0".to_owned()], INTEL, "0x060000", None);
    if plan.start_failure() == Some(&StartFailure::NoDevice) {
        return;
    }
    // WSL reaches the GPU through Windows, and has neither its PCI device nor its kernel driver.
    if plan.host.wsl {
        return tree.add("/dev/dxg", HostFile::Device);
    }
    add_driver(tree, plan);
    plan.gpus().for_each(|gpu| add_gpu(tree, plan, gpu));
    add_unlisted_gpus(tree, plan);
    for switch in (0..plan.nvlink.switches).filter(|_| !plan.host.virtual_machine) {
        add_device(tree, &[Pcie::nvswitch_address(switch)], NVIDIA, "0x068000", Some(NodeId(0)));
    }
}

fn add_identity(tree: &mut HostTree, plan: &Plan) {
    let host = &plan.host;
    tree.text("/proc/sys/kernel/hostname", &host.name);
    let release = if host.wsl { "6.6.87.2-microsoft-standard-WSL2" } else { "6.8.0-60-generic" };
    tree.text("/proc/sys/kernel/osrelease", release);
    let hypervisor = if host.virtual_machine || host.wsl { " hypervisor" } else { "" };
    tree.text("/proc/cpuinfo", format!("processor\t: 0\nflags\t\t: fpu sse2{hypervisor} avx2\n"));
    let accounts = users(plan)
        .into_iter()
        .map(|(name, uid)| format!("{name}:x:{uid}:{uid}::/home/{name}:/bin/bash"));
    tree.text("/etc/passwd", accounts.collect::<Vec<_>>().join("\n"));
    tree.add("/dev/null", HostFile::Device);
    tree.text("/sys/class/dmi/id/chassis_type", if host.laptop { 10 } else { 23 });
    if host.iommu {
        tree.text("/sys/class/iommu/dmar0/uevent", "");
    }
    if host.container || plan.start_failure() == Some(&StartFailure::ContainerBlocked) {
        tree.add("/.dockerenv", HostFile::Text(String::new()));
    }
}

fn kib(size: Bytes) -> u64 {
    size.0 / 1024
}

fn add_meminfo(tree: &mut HostTree, plan: &Plan) {
    let total = plan.host.memory;
    tree.live("/proc/meminfo", move |world| {
        let (free, total) = (kib(total - world.host_memory_used(total)), kib(total));
        format!("MemTotal: {total:>14} kB\nMemFree: {free:>15} kB\nMemAvailable: {free:>10} kB")
    });
}

fn add_numa_nodes(tree: &mut HostTree, plan: &Plan) {
    for node in 0..plan.host.nodes {
        let directory = format!("/sys/devices/system/node/node{node}");
        let first = node as usize * CPUS_PER_NODE;
        let cpus =
            (node < plan.host.cpu_nodes).then(|| format!("{first}-{}", first + CPUS_PER_NODE - 1));
        tree.text(format!("{directory}/cpulist"), cpus.unwrap_or_default());
        let total = kib(plan.node_memory(NodeId(node)));
        let free = total - total / 16;
        let lines =
            format!("Node {node} MemTotal: {total:>14} kB\nNode {node} MemFree: {free:>15} kB");
        tree.text(format!("{directory}/meminfo"), lines);
    }
}

fn add_cgroup(tree: &mut HostTree, plan: &Plan) {
    let cgroup = format!("/sys/fs/cgroup{}", own_cgroup(plan).trim_end_matches('/'));
    let limit = plan.host.memory_limit;
    tree.text(
        format!("{cgroup}/memory.max"),
        limit.map_or("max".to_owned(), |limit| limit.0.to_string()),
    );
    tree.live(format!("{cgroup}/memory.current"), move |world| {
        world.host_memory_used(limit.unwrap_or(Bytes::gib(1))).0.to_string()
    });
}

fn add_driver(tree: &mut HostTree, plan: &Plan) {
    let failure = plan.start_failure();
    if failure != Some(&StartFailure::NoLibrary) {
        let version = match failure {
            Some(StartFailure::VersionMismatch(version)) => version,
            _ => &plan.host.driver,
        };
        let (directory, file) = ("/usr/lib/x86_64-linux-gnu", format!("libnvidia-ml.so.{version}"));
        tree.text(format!("{directory}/{file}"), "");
        tree.add(format!("{directory}/libnvidia-ml.so.1"), HostFile::Link(file));
    }
    if failure == Some(&StartFailure::NotLoaded) {
        return;
    }
    let driver = &plan.host.driver;
    let module = if plan.host.branch >= 560 {
        "Open Kernel Module for x86_64"
    } else {
        "x86_64 Kernel Module"
    };
    let version = format!(
        "NVRM version: NVIDIA UNIX {module}  {driver}  Release Build\nGCC version:  gcc version \
         13.3.0"
    );
    tree.text("/proc/driver/nvidia/version", version);
    // A container that was given no library was given no device nodes either.
    if !(plan.host.container && failure == Some(&StartFailure::NoLibrary)) {
        let names = plan.gpus().map(|gpu| gpu.to_string()).chain(["ctl", "-uvm"].map(String::from));
        names.for_each(|name| tree.add(format!("/dev/nvidia{name}"), HostFile::Device));
    }
}

fn describe_gpu(tree: &mut HostTree, plan: &Plan, directory: &str, driver: Option<&str>) {
    tree.text(format!("{directory}/device"), format!("{:#06x}", plan.card.device_id));
    tree.text(format!("{directory}/power/control"), if plan.host.laptop { "auto" } else { "on" });
    if let Some(driver) = driver {
        let target = format!("../../../../bus/pci/drivers/{driver}");
        tree.add(format!("{directory}/driver"), HostFile::Link(target));
    }
}

/// Adds the GPUs that NVML does not list, in a PCI domain of their own.
fn add_unlisted_gpus(tree: &mut HostTree, plan: &Plan) {
    for (position, fault) in plan.faults.iter().enumerate() {
        let Defect::UnlistedGpu(owner) = fault.defect else { continue };
        let address = format!("00b3:{position:02x}:00.0");
        let directory = add_device(tree, std::slice::from_ref(&address), NVIDIA, "0x030200", None);
        let driver = match owner {
            DeviceOwner::Nobody => None,
            DeviceOwner::Nvidia | DeviceOwner::OtherJob => Some("nvidia"),
            DeviceOwner::Guest => Some("vfio-pci"),
        };
        describe_gpu(tree, plan, &directory, driver);
        if owner == DeviceOwner::OtherJob {
            let minor = plan.count + position;
            let information = format!("Device Minor: \t {minor}\nGPU Excluded:\t No");
            tree.text(format!("/proc/driver/nvidia/gpus/{address}/information"), information);
            tree.add(format!("/dev/nvidia{minor}"), HostFile::Device);
        }
    }
}

fn add_gpu(tree: &mut HostTree, plan: &Plan, gpu: usize) {
    let (chain, pcie) = (plan.pci_chain(gpu), &plan.pcie);
    let node = (!plan.host.virtual_machine).then(|| pcie.nodes[gpu]);
    let class = if plan.card.geforce { "0x030000" } else { "0x030200" };
    let directory = add_device(tree, &chain, NVIDIA, class, node);
    add_link(tree, &directory, plan.card.pcie, move |world| world.current_link(gpu));
    describe_gpu(tree, plan, &directory, Some("nvidia"));
    if pcie.tunnel {
        tree.text(format!("{directory}/removable"), "removable");
    }
    add_ports_above(tree, plan, gpu, node);
}

fn add_ports_above(tree: &mut HostTree, plan: &Plan, gpu: usize, node: Option<NodeId>) {
    let (chain, pcie) = (plan.pci_chain(gpu), &plan.pcie);
    let ports = chain.len() - 1;
    if let Some(claimed) = pcie.emulated_bridge {
        let directory = add_device(tree, &chain[..ports], QEMU, BRIDGE, node);
        add_link(tree, &directory, claimed, move |_| claimed);
    } else if ports > 0 {
        let vendor = if ports == 1 { INTEL } else { BROADCOM };
        let directory = add_device(tree, &chain[..ports], vendor, BRIDGE, node);
        add_link(tree, &directory, pcie.slot, move |world| world.current_link(gpu));
    }
    // The first two ports are the ends of a switch's uplink.
    for (length, vendor) in [(1, INTEL), (2, BROADCOM)].into_iter().filter(|_| ports > 1) {
        let directory = add_device(tree, &chain[..length], vendor, BRIDGE, node);
        if pcie.tunnel && length == 1 {
            let nominal = PcieLink { generation: 1, width: 1 };
            add_link(tree, &directory, nominal, move |_| nominal);
            continue;
        }
        add_link(tree, &directory, pcie.uplink, move |world| {
            world.plan.trained_uplink(gpu, world.now)
        });
    }
}
