//! The findings of a whole cluster, with those that hosts share folded into one.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::finding::HostFinding;
use super::host_list::fold_names;
use super::subject::{PlacedFinding, sets_by_key};
use crate::doctor::{FindingId, IgnoredFindings, Severity, apart_from_ignored};
use crate::sample::{GpuId, Text};
use crate::units::counted;

#[derive(Clone, Debug, PartialEq)]
pub struct ClusterFinding {
    /// These are positions among the report's hosts, in order. There is at least one.
    pub hosts: Vec<usize>,
    /// This is as the first of the hosts has it.
    pub finding: HostFinding,
    /// The other hosts have other figures in their sentences.
    pub do_figures_differ: bool,
}

/// The numbers in these are no measurements, but say what the finding is.
const NEVER_MEASURED: [FindingId; 17] = [
    FindingId::Xid,
    FindingId::OtherDriver,
    FindingId::OtherGpuModel,
    FindingId::PcieLinkSlow,
    FindingId::PcieLinkDiffers,
    FindingId::PcieNarrowHop,
    FindingId::NvlinkDown,
    FindingId::PortSlow,
    FindingId::PortPcieSlow,
    FindingId::SlowerPcie,
    FindingId::SlowerPort,
    FindingId::FewerGpus,
    FindingId::FewerNvlinks,
    FindingId::FewerPorts,
    FindingId::ExpectedGpus,
    FindingId::ExpectedPcie,
    FindingId::ExpectedNics,
];

/// Findings that agree in this are one finding.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct FoldingKey {
    id: Text,
    severity: Severity,
    gpus: Vec<GpuId>,
    ports: Vec<Text>,
    ongoing: bool,
    wording: String,
}

impl FoldingKey {
    fn of(finding: &HostFinding) -> Self {
        let is_exact = NEVER_MEASURED.iter().any(|id| finding.is(*id));
        let is_figure = |letter: char| !is_exact && (letter.is_ascii_digit() || letter == '.');
        Self {
            id: finding.id.clone(),
            severity: finding.severity,
            gpus: finding.gpus.clone(),
            ports: finding.ports.clone(),
            ongoing: finding.ongoing,
            wording: finding.summary.replace(is_figure, ""),
        }
    }
}

/// The gravest come first, and among equals those that set fewer hosts apart.
pub(super) fn folded(findings: Vec<PlacedFinding>, names: &[Text]) -> Vec<ClusterFinding> {
    let alike = sets_by_key(findings.into_iter().map(|one| (FoldingKey::of(&one.finding), one)));
    let mut folded: Vec<ClusterFinding> =
        alike.into_values().filter_map(|alike| fold(alike, names)).collect();
    folded.sort_by_key(|ClusterFinding { hosts, finding, .. }| {
        let is_data_loss = finding.is(FindingId::DataLoss);
        (!is_data_loss, Reverse(finding.severity), !finding.ongoing, hosts.len(), hosts[0])
    });
    folded
}

fn fold(alike: Vec<PlacedFinding>, names: &[Text]) -> Option<ClusterFinding> {
    let hosts: BTreeSet<usize> = alike.iter().map(|one| one.host).collect();
    let PlacedFinding { host, finding } = alike.iter().min_by_key(|one| one.host)?;
    let (name, mut first) = (&names[*host], finding.clone());
    let do_summaries_differ = alike.iter().any(|other| other.finding.summary != first.summary);
    let do_figures_differ = do_summaries_differ
        || alike.into_iter().any(|other| other.finding.evidence != first.evidence);
    if do_summaries_differ {
        first.summary = format!("{} The figures are those of {name}.", first.summary).into();
    }
    Some(ClusterFinding { hosts: hosts.into_iter().collect(), finding: first, do_figures_differ })
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterReport {
    pub names: Vec<Text>,
    pub findings: Vec<ClusterFinding>,
    pub ignored: Vec<ClusterFinding>,
    /// The positions of the hosts that have not answered, or not to the end.
    pub unchecked: Vec<usize>,
}

impl ClusterReport {
    pub fn worst(&self) -> Option<Severity> {
        self.findings.iter().map(|one| one.finding.severity).max()
    }

    pub fn alarms(&self) -> impl Iterator<Item = &ClusterFinding> {
        self.findings.iter().filter(|one| one.finding.is_alarm())
    }

    /// A host that was not checked can never pass, so that finding cannot be ignored.
    pub fn ignore(&mut self, ignored: &IgnoredFindings) {
        self.ignored.extend(self.findings.extract_if(.., |one| {
            let id = one.finding.known_id();
            id.is_some_and(|id| id != FindingId::HostUnchecked && ignored.contains(id))
        }));
    }

    /// Gives `, apart from 2 ignored`, which every all-clear needs if alarms were set aside.
    pub fn apart_from_ignored(&self) -> String {
        apart_from_ignored(self.ignored.iter().filter(|one| one.finding.is_alarm()).count())
    }

    /// Gives `n[01-06,08]`.
    pub fn host_list(&self, hosts: &[usize]) -> String {
        fold_names(hosts.iter().map(|host| &*self.names[*host]))
    }

    /// Gives `n07 gpu5`.
    pub fn place_of(&self, one: &ClusterFinding) -> String {
        format!("{} {}", self.host_list(&one.hosts), one.finding.devices()).trim_end().to_owned()
    }

    /// Names the odd host, or says that there is none.
    pub fn conclusion(&self) -> String {
        let checked = self.names.len() - self.unchecked.len();
        let verdict = match self.findings.iter().find(|one| one.finding.blames_hardware()) {
            Some(worst) if worst.hosts.len() * 2 > checked && checked > 1 => {
                format!("The gravest finding, {}, is one that most hosts share.", worst.finding.id)
            }
            Some(worst) => {
                format!("Look at {} first ({}).", self.place_of(worst), worst.finding.id)
            }
            None if checked == 0 => return "No host could be checked.".to_owned(),
            None => format!(
                "No hardware cause was seen on {}{}. Most slow jobs have none, and `scope` says what a job waits for.",
                counted(checked, "host"),
                self.apart_from_ignored()
            ),
        };
        match &self.unchecked[..] {
            [] => verdict,
            unchecked => format!("{verdict} Not checked: {}.", self.host_list(unchecked)),
        }
    }
}
