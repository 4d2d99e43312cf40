//! Runs every rule across the hosts, and gathers their own findings too.

use super::finding::HostFinding;
use super::report::{ClusterReport, folded};
use super::subject::{ComparedHost, GpuCounts, PlacedFinding};
use super::{copies, hardware, pace};
use crate::doctor::{Finding, FindingId, Severity, outside_text};
use crate::sample::{HostTrouble, HostTroubleKind, Text};

type ClusterRule = fn(&[ComparedHost]) -> Vec<PlacedFinding>;

const RULES: [ClusterRule; 9] = [
    hardware::fewer_nvlinks,
    hardware::slower_pcie,
    hardware::fewer_ports,
    hardware::slower_ports,
    hardware::other_drivers,
    hardware::other_models,
    pace::lower_clocks,
    pace::other_verdicts,
    copies::slower_copies,
];

pub fn examine_hosts(hosts: &[ComparedHost], gpu_counts: GpuCounts) -> ClusterReport {
    let mut findings: Vec<PlacedFinding> = RULES.iter().flat_map(|rule| rule(hosts)).collect();
    if gpu_counts == GpuCounts::Alike {
        findings.extend(hardware::fewer_gpus(hosts));
    }
    for (host, one) in hosts.iter().enumerate() {
        let own = one.findings.iter().cloned().chain(one.trouble.as_ref().map(unchecked));
        findings.extend(own.map(|finding| PlacedFinding { host, finding }));
    }
    let ignored = hosts.iter().enumerate().flat_map(|(host, one)| {
        one.ignored.iter().map(move |finding| PlacedFinding { host, finding: finding.clone() })
    });
    let names: Vec<Text> = hosts.iter().map(|host| host.name.clone()).collect();
    let is_unchecked = |host: &usize| hosts[*host].trouble.is_some() || !hosts[*host].has_answered;
    ClusterReport {
        findings: folded(findings, &names),
        ignored: folded(ignored.collect(), &names),
        names,
        unchecked: (0..hosts.len()).filter(is_unchecked).collect(),
    }
}

fn unchecked(trouble: &HostTrouble) -> HostFinding {
    let summary = match trouble.kind {
        HostTroubleKind::Unreachable => "It cannot be reached.",
        HostTroubleKind::Denied => "It does not let this user in without a prompt.",
        HostTroubleKind::HostKey => "Its host key is not known, or has changed.",
        HostTroubleKind::Slow => "It does not answer in time.",
        HostTroubleKind::NoBinary => "It has no gpulinktop that can be run.",
        HostTroubleKind::Architecture => "The gpulinktop there is built for another architecture.",
        HostTroubleKind::Version => "The gpulinktop there is of a version that does not fit.",
        HostTroubleKind::Refused => "What was asked could not be done for it.",
        HostTroubleKind::NoDriver => "Its driver cannot be used.",
        HostTroubleKind::Garbled => "What it sends cannot be read.",
        HostTroubleKind::Lost => "The connection to it was lost.",
        HostTroubleKind::NotRecorded => "The recording has nothing of it.",
        HostTroubleKind::Incomplete => "Its report is missing or incomplete.",
    };
    let finding = Finding::new(FindingId::HostUnchecked, Severity::Fault, [], summary);
    finding.evidence(outside_text(&trouble.cause)).next(&*trouble.remedy).into()
}
