//! The hosts that are being compared, and the findings that the rules have made so far.

use std::collections::BTreeMap;

use super::bench_findings;
use super::finding::HostFinding;
use super::profile::{GpuProfile, HostProfile};
use super::saved::{HostReport, MeasuredCopy, ReportKind};
use crate::doctor::FindingId;
use crate::sample::{GpuId, HostTrouble, Text};

/// Whether the hosts should have equally many GPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GpuCounts {
    #[default]
    Alike,
    /// A job may well have been given more GPUs on one host than on another.
    MayDiffer,
}

/// All that is known of one host.
#[derive(Clone, Debug, Default)]
pub struct ComparedHost {
    pub name: Text,
    /// Why it could not be looked at, or not to the end.
    pub trouble: Option<HostTrouble>,
    /// It is empty for a host that never answered.
    pub profile: HostProfile,
    pub findings: Vec<HostFinding>,
    /// Its own report set these aside.
    pub ignored: Vec<HostFinding>,
    pub copies: Vec<MeasuredCopy>,
    pub has_answered: bool,
}

impl ComparedHost {
    pub fn named(name: Text) -> Self {
        Self { name, ..Self::default() }
    }

    /// Of several reports on one host, the profile is taken from one that saw a job.
    pub fn add(&mut self, report: &HostReport) {
        if self.profile.gpus.iter().all(|gpu| gpu.job.is_none()) && !report.profile.gpus.is_empty()
        {
            self.profile = report.profile.clone();
        }
        self.findings.extend(report.findings.iter().cloned());
        self.ignored.extend(report.ignored.iter().cloned());
        if report.kind == ReportKind::Bench {
            self.findings.extend(bench_findings::of_copies(&report.copies));
        }
        self.copies.extend(report.copies.iter().cloned());
        self.has_answered = true;
    }

    /// Whether the host's own doctor has already raised one of these alarms.
    pub(super) fn has_alarm(
        &self,
        ids: &[FindingId],
        concerns: impl Fn(&HostFinding) -> bool,
    ) -> bool {
        let all = self.findings.iter().chain(&self.ignored);
        let mut standing = all.filter(|one| one.ongoing && one.is_alarm());
        standing.any(|one| ids.iter().any(|id| one.is(*id)) && concerns(one))
    }

    pub(super) fn has_alarm_on_gpu(&self, ids: &[FindingId], gpu: GpuId) -> bool {
        self.has_alarm(ids, |finding| finding.gpus.contains(&gpu))
    }
}

/// A finding, with the position of its host.
pub struct PlacedFinding {
    pub host: usize,
    pub finding: HostFinding,
}

/// A GPU, with the position of its host.
#[derive(Clone, Copy)]
pub struct PlacedGpu<'a> {
    pub host: usize,
    pub gpu: &'a GpuProfile,
}

pub fn every_gpu(hosts: &[ComparedHost]) -> impl Iterator<Item = PlacedGpu<'_>> {
    let hosts = hosts.iter().enumerate();
    hosts.flat_map(|(host, one)| one.profile.gpus.iter().map(move |gpu| PlacedGpu { host, gpu }))
}

/// Unlike `grouped`, this stays fast with thousands of keys.
pub fn sets_by_key<K: Ord, T>(items: impl IntoIterator<Item = (K, T)>) -> BTreeMap<K, Vec<T>> {
    let mut sets: BTreeMap<K, Vec<T>> = BTreeMap::new();
    for (key, item) in items {
        sets.entry(key).or_default().push(item);
    }
    sets
}

/// Gives `one other host`, or `15 other hosts`.
pub fn other_hosts(count: usize) -> String {
    if count == 1 { "one other host".to_owned() } else { format!("{count} other hosts") }
}
