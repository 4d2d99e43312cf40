//! A recording of a cluster: a list of its hosts, and beside that a folder of recordings for each.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::loss_note::noted_trouble;
use crate::cluster::{HostList, HostName};
use crate::record::{Draft, RecordTarget, Retention};
use crate::runtime::RealClock;
use crate::sample::{HostTrouble, HostTroubleKind};
use crate::source::{Replay, ReplayInput};
use crate::textfile::{TextFileError, read_text};
use crate::units::Bytes;

const LIST_FILE: &str = ".gpulinktop-cluster";
const FORMAT: &str = "gpulinktop-cluster";
const VERSION: u32 = 1;
const LARGEST_LIST: Bytes = Bytes::mib(1);
const RECORDING_SUFFIX: &str = ".rec.zst";

#[derive(Debug, thiserror::Error)]
pub enum ClusterFolderError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("its list of hosts cannot be read: {0}")]
    Unreadable(#[from] TextFileError),
    #[error("its list of hosts is damaged: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error(
        "it has format version {0}, and this gpulinktop reads version {VERSION}; use a newer gpulinktop"
    )]
    OtherVersion(u32),
    #[error("a folder holds from 1 to {} hosts; use another", HostList::MOST_HOSTS)]
    TooManyHosts,
    #[error("it is a file, and a cluster is recorded to a folder")]
    NotAFolder,
    #[error("it holds the recordings of a single machine; use another folder")]
    HoldsOneMachine,
    #[error(
        "it holds an earlier run, whose hosts could have had other aliases; with --redact, use a new folder"
    )]
    AliasesCouldClash,
    #[error("another gpulinktop is recording to it")]
    Taken,
}

#[derive(Serialize, Deserialize)]
struct ListedHosts {
    format: String,
    version: u32,
    #[serde(default)]
    hosts: Vec<HostName>,
    /// A job may have only some of each host's GPUs.
    #[serde(default)]
    job: bool,
}

pub struct ClusterFolder {
    path: PathBuf,
    pub hosts: Vec<HostName>,
    pub is_of_a_job: bool,
    /// This holds the folder's lock while it is recorded to.
    _lock: Option<File>,
}

impl ClusterFolder {
    pub fn is_at(path: &Path) -> bool {
        path.join(LIST_FILE).exists()
    }

    pub fn open(path: &Path) -> Result<Self, ClusterFolderError> {
        let list: ListedHosts =
            serde_json::from_str(&read_text(&path.join(LIST_FILE), LARGEST_LIST)?)?;
        if list.version != VERSION {
            return Err(ClusterFolderError::OtherVersion(list.version));
        }
        if !(1..=HostList::MOST_HOSTS).contains(&list.hosts.len()) {
            return Err(ClusterFolderError::TooManyHosts);
        }
        Ok(Self { path: path.to_owned(), hosts: list.hosts, is_of_a_job: list.job, _lock: None })
    }

    /// Makes the folder, or goes on in one that has a cluster already, whose hosts stay listed.
    pub fn take(path: &Path, hosts: &[HostName], job: bool) -> Result<Self, ClusterFolderError> {
        if path.exists() && !path.is_dir() {
            return Err(ClusterFolderError::NotAFolder);
        }
        fs::create_dir_all(path)?;
        let lock = File::open(path)?;
        // Some network file systems cannot lock a folder. Each host's own folder is locked too.
        if matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
            return Err(ClusterFolderError::Taken);
        }
        let mut listed = Self::earlier_hosts(path)?;
        let new: Vec<HostName> =
            hosts.iter().filter(|host| !listed.contains(host)).cloned().collect();
        listed.extend(new);
        if listed.len() > HostList::MOST_HOSTS {
            return Err(ClusterFolderError::TooManyHosts);
        }
        let list = ListedHosts { format: FORMAT.to_owned(), version: VERSION, hosts: listed, job };
        let (draft, mut file) = Draft::beside(&path.join(LIST_FILE))?;
        writeln!(file, "{}", serde_json::to_string(&list)?)?;
        draft.keep()?;
        Ok(Self {
            path: path.to_owned(),
            hosts: list.hosts,
            is_of_a_job: list.job,
            _lock: Some(lock),
        })
    }

    fn earlier_hosts(path: &Path) -> Result<Vec<HostName>, ClusterFolderError> {
        if Self::is_at(path) {
            return Ok(Self::open(path)?.hosts);
        }
        if has_recordings(path) { Err(ClusterFolderError::HoldsOneMachine) } else { Ok(Vec::new()) }
    }

    /// The empty last part makes the path end in `/`, which marks a folder that is yet to be made.
    pub fn path_of(&self, host: &HostName) -> PathBuf {
        self.path.join(host.as_file_name()).join("")
    }

    /// For a host that never answered, this fails as the attempt to reach it did.
    pub fn replay_of(&self, host: &HostName, redact: bool) -> Result<Replay, HostTrouble> {
        if !has_recordings(&self.path_of(host)) {
            let noted = noted_trouble(&self.path_of(host));
            let noted = if redact { noted.map(HostTrouble::redacted) } else { noted };
            return Err(noted.unwrap_or_else(never_answered));
        }
        let input = ReplayInput::Path(self.path_of(host));
        Ok(Replay { input, clock: Arc::new(RealClock::default()) })
    }

    pub fn target_for(&self, host: &HostName, retention: Retention) -> RecordTarget {
        RecordTarget { retention, ..RecordTarget::at(self.path_of(host)) }
    }
}

fn never_answered() -> HostTrouble {
    let cause = "It never answered while the cluster was recorded.";
    HostTrouble::new(HostTroubleKind::NotRecorded, cause, "Look at it live.")
}

fn has_recordings(folder: &Path) -> bool {
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name().to_string_lossy().ends_with(RECORDING_SUFFIX))
}
