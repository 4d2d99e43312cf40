//! The list of rules, and the report that they make together.

use super::examination::Examination;
use super::finding::{Finding, NotChecked, Report, Severity};
use super::{
    clocks, condition, fabric, host_copies, host_link, idle_link, integrity, jobs, memory, modes,
    nvlink, nvlink_use, peer_access, peer_speed, port_errors, port_links, port_traffic, presence,
    sibling_speed, xids,
};
use crate::model::Model;
use crate::sample::{DeviceOnBus, DriverTrouble};
use crate::units::counted;

struct Rule {
    /// This is how the report lists it, as checked or as not checked.
    check: &'static str,
    apply: fn(&mut Examination<'_>),
}

const fn rule(check: &'static str, apply: fn(&mut Examination<'_>)) -> Rule {
    Rule { check, apply }
}

/// The order matters, because a rule may stay quiet about what an earlier one has explained.
const RULES: &[Rule] = &[
    rule("GPUs answer", presence::answering),
    rule("every GPU is in the driver", presence::all_in_the_driver),
    rule("Xid errors", xids::reported),
    rule("no reset is needed", condition::recovery),
    rule("ECC errors", condition::ecc),
    rule("row remapping", condition::row_remapping),
    rule("heat and the power brake", clocks::slowdowns),
    rule("power limits match", clocks::power_limits),
    rule("power limit against the default", clocks::lowered_power_limits),
    rule("clocks match", clocks::clocks_match),
    rule("NVLink fabric", fabric::ready),
    rule("fabric health", fabric::healthy),
    rule("PCIe link under load", host_link::own_link),
    rule("PCIe link at rest", idle_link::generation),
    rule("PCIe links match", idle_link::capability),
    rule("PCIe path to the CPU", host_link::path),
    rule("PCIe errors", host_link::errors),
    rule("NVLinks are up", nvlink::links_up),
    rule("NVLink errors", nvlink::errors),
    rule("jobs use NVLink", nvlink_use::unused),
    rule("network ports are up", port_links::up),
    rule("network ports stay up", port_links::steady),
    rule("network ports' speeds match", port_links::speed),
    rule("network cards' PCIe links", port_links::pcie),
    rule("network errors", port_errors::rising),
    rule("network traffic is counted", port_traffic::counted),
    rule("like ports share the traffic", port_traffic::even),
    rule("jobs use RDMA", port_traffic::uses_rdma),
    rule("memory has an owner", memory::orphaned),
    rule("memory growth", memory::growth),
    rule("what jobs wait for", jobs::bound),
    rule("jobs are not hung", jobs::hung),
    rule("MIG", modes::mig),
    rule("compute mode", modes::compute_mode),
    rule("confidential mode", modes::confidential),
    rule("power management", modes::kept_awake),
    rule("peer access", peer_access::access),
    rule("copies arrive intact", integrity::copies_arrive),
    rule("CUDA's GPU order", integrity::cuda_order),
    rule("speed to the host", host_copies::speed),
    rule("NUMA placement", host_copies::numa),
    rule("GPUs copying together", host_copies::shared_uplinks),
    rule("speed between GPUs", peer_speed::speed),
    rule("speed against siblings", sibling_speed::speed),
    rule("copy size on NVLink", nvlink_use::small_copies),
];

/// The findings that stand now. A [`super::FindingLog`] adds those that have ended.
pub fn examine(model: &Model) -> Report {
    let mut exam = Examination::new(model);
    for rule in RULES {
        if model.has_frame() {
            (rule.apply)(&mut exam);
        } else {
            exam.skip(None, "nothing has been read yet");
        }
        exam.finish_rule(rule.check);
    }
    exam.into_report()
}

/// The report when the driver would not start.
pub fn dead_driver(trouble: &DriverTrouble) -> Report {
    let devices: Vec<String> = trouble.devices.iter().map(describe_device).collect();
    let evidence = match devices.len() {
        0 => "sysfs shows no NVIDIA GPU.".to_owned(),
        count => format!("sysfs shows {}: {}.", counted(count, "NVIDIA GPU"), devices.join(", ")),
    };
    let finding = Finding::new(trouble.kind.into(), Severity::Fault, [], &trouble.cause)
        .evidence(evidence)
        .next(&trouble.remedy);
    let not_checked = (RULES.iter())
        .map(|rule| NotChecked { check: rule.check, reason: "the driver did not start".to_owned() })
        .collect();
    Report {
        findings: vec![finding],
        checked: vec!["the driver starts"],
        not_checked,
        ignored: Vec::new(),
    }
}

fn describe_device(device: &DeviceOnBus) -> String {
    match device.link {
        Some(link) => format!("{} at {link}", device.bus_id),
        None => device.bus_id.to_string(),
    }
}
