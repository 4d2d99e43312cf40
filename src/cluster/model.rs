//! A cluster as the dashboard shows it: each host's state, its latest figures and their history.

use std::sync::Arc;
use std::time::Duration;

use super::brief::{HostBrief, HostQuantity};
use super::examine::examine_hosts;
use super::report::{ClusterFinding, ClusterReport};
use super::subject::{ComparedHost, GpuCounts};
use crate::model::{ChannelDevice, ChannelId, History, LinkDirection, Series, WireKind};
use crate::sample::{HostTrouble, Text};
use crate::units::Moment;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum HostState {
    /// It waits for its turn to connect, or for its first figures.
    #[default]
    Connecting,
    Answering,
    /// It is connected, but nothing has come from it lately.
    Silent,
    Failed {
        trouble: HostTrouble,
        /// It is zero while the host is being tried again, and `None` if it will not be.
        retry_in: Option<Duration>,
    },
}

impl HostState {
    /// Whether figures of this age still stand for their host.
    pub fn is_current(age: Duration, interval: Duration) -> bool {
        const LATENESS_ALLOWED: Duration = Duration::from_secs(2);
        age <= interval.saturating_add(LATENESS_ALLOWED)
    }
}

/// What a source of hosts knows of one of them now.
#[derive(Clone, Debug, Default)]
pub struct HostStanding {
    pub state: HostState,
    /// This is the latest that there has been, however old.
    pub brief: Option<Arc<HostBrief>>,
    /// Why its records are not being stored, if they should be.
    pub recording_trouble: Option<Text>,
}

#[derive(Clone, Debug)]
pub struct WatchedHost {
    pub name: Text,
    pub standing: HostStanding,
    pub history: History,
    /// Its findings, as positions among those of the cluster, the gravest first.
    findings: Vec<usize>,
}

impl WatchedHost {
    /// Old figures are never shown as if they were new.
    pub fn current_brief(&self) -> Option<&HostBrief> {
        self.standing.brief.as_deref().filter(|_| self.standing.state == HostState::Answering)
    }

    pub fn series(wire: WireKind, direction: LinkDirection) -> Series {
        Series::Traffic(ChannelId { device: ChannelDevice::Host, wire }, direction)
    }

    fn extend_history(&mut self, end: Moment, time: Duration) {
        self.history.extend_periods(end, time);
        let is_answering = self.standing.state == HostState::Answering;
        let Some(brief) = self.standing.brief.as_deref().filter(|_| is_answering) else { return };
        for wire in [WireKind::HostLink, WireKind::Nvlink, WireKind::Network] {
            let Some(Ok(rates)) = brief.wire(wire).map(|brief| brief.traffic.rates) else {
                continue;
            };
            for &direction in wire.directions() {
                self.history.record(Self::series(wire, direction), direction.of(rates).0, time);
            }
        }
        if let Ok(share) = brief.mean_share(HostQuantity::Kernels) {
            self.history.record(Series::Kernels, share, time);
        }
    }

    /// A host that was lost keeps its alarms, as having ended, since they may say why it was lost.
    fn for_comparison(&self) -> ComparedHost {
        let mut compared = ComparedHost::named(self.name.clone());
        if let HostState::Failed { trouble, .. } = &self.standing.state {
            compared.trouble = Some(trouble.clone());
        }
        if let Some(brief) = self.current_brief() {
            compared.profile = brief.profile.clone();
            compared.findings.clone_from(&brief.findings);
            compared.has_answered = true;
        } else if let Some(last) = &self.standing.brief {
            compared.findings.extend(last.findings.iter().filter(|one| one.is_alarm()).cloned());
            compared.findings.iter_mut().for_each(|finding| finding.ongoing = false);
        }
        compared
    }
}

#[derive(Clone, Debug)]
pub struct ClusterModel {
    pub hosts: Vec<WatchedHost>,
    pub report: ClusterReport,
    /// The history reaches up to this moment.
    pub now: Moment,
    pub interval: Duration,
    gpu_counts: GpuCounts,
}

impl ClusterModel {
    pub fn new(names: Vec<Text>, interval: Duration, gpu_counts: GpuCounts) -> Self {
        let hosts = names.into_iter().map(|name| WatchedHost {
            name,
            standing: HostStanding::default(),
            history: History::default(),
            findings: Vec::new(),
        });
        let mut model = Self {
            hosts: hosts.collect(),
            report: ClusterReport::default(),
            now: Moment::START,
            interval,
            gpu_counts,
        };
        model.examine();
        model
    }

    /// Takes in how the hosts stand, in their order, and compares them.
    pub fn update(&mut self, standings: Vec<HostStanding>) {
        for (host, standing) in self.hosts.iter_mut().zip(standings) {
            host.standing = standing;
        }
        self.examine();
    }

    /// The latest figures are taken to have held for `time`, up to `now`. Any time before that
    /// which the history lacks stays a gap. Going back in time starts the history afresh.
    pub fn extend_history(&mut self, now: Moment, time: Duration) {
        for host in &mut self.hosts {
            if now < self.now {
                host.history = History::default();
            } else if now > self.now {
                let gap = (now - time).since(self.now);
                if !gap.is_zero() {
                    host.history.extend_periods(now - time, gap);
                }
                host.extend_history(now, time.min(now.since(self.now)));
            }
        }
        self.now = now;
    }

    fn examine(&mut self) {
        let compared: Vec<ComparedHost> =
            self.hosts.iter().map(WatchedHost::for_comparison).collect();
        self.report = examine_hosts(&compared, self.gpu_counts);
        self.hosts.iter_mut().for_each(|host| host.findings.clear());
        for (position, finding) in self.report.findings.iter().enumerate() {
            for host in &finding.hosts {
                self.hosts[*host].findings.push(position);
            }
        }
    }

    /// The gravest comes first.
    pub fn findings_of<'a>(
        &'a self,
        host: &'a WatchedHost,
    ) -> impl Iterator<Item = &'a ClusterFinding> {
        host.findings.iter().map(|position| &self.report.findings[*position])
    }

    pub fn worst_alarm_of<'a>(&'a self, host: &'a WatchedHost) -> Option<&'a ClusterFinding> {
        self.findings_of(host).find(|one| one.finding.is_alarm())
    }

    pub fn current_briefs(&self) -> impl Iterator<Item = &HostBrief> {
        self.hosts.iter().filter_map(WatchedHost::current_brief)
    }

    pub fn is_simulated(&self) -> bool {
        self.hosts
            .iter()
            .filter_map(|host| host.standing.brief.as_ref())
            .any(|brief| brief.simulated)
    }
}
