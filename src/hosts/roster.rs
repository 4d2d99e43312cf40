//! Which hosts the command line names, and how each is got at.

use std::sync::Arc;

use super::folder::{ClusterFolder, ClusterFolderError};
use crate::cluster::{GpuCounts, HostName, fold_names};
use crate::record::{RecordTarget, Retention};
use crate::remote::{Connector, SlurmJob};
use crate::sample::{Source, Text};

pub enum HostAccess {
    Live(Arc<Connector>),
    Recorded(ClusterFolder),
}

#[derive(Clone, Debug)]
pub struct RosterHost {
    /// This reaches the host, or finds its recordings.
    pub address: HostName,
    /// All output has this, which is an alias under `--redact`.
    pub shown: HostName,
}

pub struct Roster {
    pub hosts: Vec<RosterHost>,
    pub access: HostAccess,
    pub label: Source,
    pub job: Option<Arc<SlurmJob>>,
    pub is_redacted: bool,
    recording: Option<ClusterFolder>,
    retention: Retention,
}

impl Roster {
    pub fn new(addresses: Vec<HostName>, access: HostAccess, label: Source, redact: bool) -> Self {
        let hosts = addresses.into_iter().enumerate().map(|(position, address)| RosterHost {
            shown: if redact { HostName::alias(position) } else { address.clone() },
            address,
        });
        let (job, recording, retention) = (None, None, Retention::default());
        Self {
            hosts: hosts.collect(),
            access,
            label,
            job,
            is_redacted: redact,
            recording,
            retention,
        }
    }

    pub fn record_to(&mut self, target: &RecordTarget) -> Result<(), ClusterFolderError> {
        if self.is_redacted && ClusterFolder::is_at(&target.path) {
            return Err(ClusterFolderError::AliasesCouldClash);
        }
        let names: Vec<HostName> = self.hosts.iter().map(|host| host.shown.clone()).collect();
        self.recording = Some(ClusterFolder::take(&target.path, &names, self.job.is_some())?);
        self.retention = target.retention;
        Ok(())
    }

    pub fn is_being_recorded(&self) -> bool {
        self.recording.is_some()
    }

    pub fn record_target(&self, host: &RosterHost) -> Option<RecordTarget> {
        Some(self.recording.as_ref()?.target_for(&host.shown, self.retention))
    }

    pub fn names(&self) -> Vec<Text> {
        self.hosts.iter().map(|host| Text::from(&host.shown)).collect()
    }

    /// Gives `job 48213`, or `n[01-16]`.
    pub fn title(&self) -> Text {
        match &self.job {
            Some(job) if !self.is_redacted => format!("job {}", job.id).into(),
            _ => fold_names(self.hosts.iter().map(|host| host.shown.as_str())).into(),
        }
    }

    pub fn gpu_counts(&self) -> GpuCounts {
        let is_of_a_job = match &self.access {
            HostAccess::Live(_) => self.job.is_some(),
            HostAccess::Recorded(folder) => folder.is_of_a_job,
        };
        if is_of_a_job { GpuCounts::MayDiffer } else { GpuCounts::Alike }
    }

    /// Asks Slurm, and waits for it.
    pub fn has_job_ended(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.has_ended())
    }

    /// This never waits.
    pub fn is_job_known_to_have_ended(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.is_known_to_have_ended())
    }

    /// What the user is told when the job that was being watched is over.
    pub fn end_of_job(&self) -> String {
        let job = self.job.as_ref().filter(|_| !self.is_redacted);
        job.map_or("the job has ended".to_owned(), |job| format!("job {} has ended", job.id))
    }

    pub fn stop_connecting(&self) {
        if let HostAccess::Live(connector) = &self.access {
            connector.stop_connecting();
        }
    }
}
