//! The hosts that the flags name, and the way to them.

use std::path::Path;
use std::sync::Arc;

use color_eyre::Result;
use color_eyre::eyre::WrapErr;

use crate::cluster::{HostList, HostName};
use crate::commands::cli::SharedOptions;
use crate::commands::error::bad_input;
use crate::commands::setup::{Setup, refuse_what_a_replay_cannot_do};
use crate::driver::real::process::allow_open_files;
use crate::hosts::{ClusterFolder, HostAccess, RecordedCluster, Roster};
use crate::remote::protocol::PROTOCOL;
use crate::remote::{
    Connector, RemotePath, SimulatedCluster, SlurmError, SlurmJob, Transport, Way,
};
use crate::runtime::Signal;
use crate::sample::{HostTrouble, HostTroubleKind, Source};
use crate::session::Options;
use crate::sim::builtin_machines;
use crate::source::{Origin, RecordSource, SourceError, SourceOptions};

/// A host takes three pipes, and its recording a few files more.
const FILES_FOR_A_HOST: u64 = 12;
const OTHER_FILES: u64 = 256;

/// It stands in the setup that all the hosts share, where only its label is looked at.
struct NoSingleHost(Source);

impl Origin for NoSingleHost {
    fn label(&self) -> Source {
        self.0
    }

    fn open(&self, _: &SourceOptions, _: Signal) -> Result<Box<dyn RecordSource>, SourceError> {
        let trouble = HostTrouble::new(
            HostTroubleKind::Refused,
            "A cluster is not one machine.",
            "Name a host.",
        );
        Err(SourceError::Host(trouble))
    }
}

pub struct ClusterSetup {
    /// Each host gets a copy of this, with its own origin.
    pub shared: Setup,
    pub roster: Roster,
    /// A command on a recording has this, from [`Self::surveyed`].
    pub recorded: Option<RecordedCluster>,
}

impl ClusterSetup {
    pub fn new(flags: &SharedOptions) -> Result<Self> {
        refuse_conflicts(flags)?;
        let label = match (&flags.replay, &flags.demo) {
            (Some(_), _) => Source::Replay,
            (None, Some(_)) => Source::Demo,
            (None, None) => Source::Live,
        };
        let shared = Setup::on(Arc::new(NoSingleHost(label)), flags.clone())?;
        let roster = match &flags.replay {
            Some(path) => recorded_roster(path, flags, shared.options.redact)?,
            None => live_roster(flags, &shared.options, label)?,
        };
        allow_open_files(OTHER_FILES + FILES_FOR_A_HOST * roster.hosts.len() as u64);
        Ok(Self { shared, roster, recorded: None })
    }

    /// Makes `--from` mean the same moment on every host of a recording.
    pub fn surveyed(mut self) -> Self {
        if let HostAccess::Recorded(folder) = &self.roster.access {
            let recorded = RecordedCluster::survey(&self.roster, folder, &self.shared.options);
            self.shared.from = self.shared.from.map(|from| recorded.span.for_every_host(&from));
            self.recorded = Some(recorded);
        }
        self
    }

    /// This comes after all that may refuse the command, so that a mistake leaves no folder behind.
    pub fn start_recording(mut self) -> Result<Self> {
        if let Some(target) = self.shared.options.record.take() {
            (self.roster.record_to(&target).map_err(bad_input))
                .wrap_err_with(|| format!("cannot record to {}", target.path.display()))?;
        }
        Ok(self)
    }
}

fn refuse_conflicts(flags: &SharedOptions) -> Result<()> {
    let reaches_hosts = flags.via.is_some() || flags.remote_path.is_some();
    let conflict = if flags.job.is_some() && !flags.hosts.is_empty() {
        "--hosts and --job both name the hosts; choose one"
    } else if flags.replay.is_some()
        && (flags.demo.is_some() || flags.job.is_some() || reaches_hosts)
    {
        "--replay reads a recording, so it takes no --demo, --job, --via or --remote-path"
    } else if flags.names_the_demo_cluster() && (flags.names_hosts() || reaches_hosts) {
        "--demo=cluster has hosts of its own; with --hosts, name the machine that each should simulate"
    } else {
        return Ok(());
    };
    Err(bad_input(conflict))
}

fn listed_hosts(flags: &SharedOptions) -> Result<Vec<HostName>> {
    let list: HostList = flags.hosts.join(",").parse().map_err(bad_input).wrap_err("--hosts")?;
    Ok(list.into_names())
}

/// `--hosts` chooses among the hosts of the recording.
fn recorded_roster(path: &Path, flags: &SharedOptions, redact: bool) -> Result<Roster> {
    refuse_what_a_replay_cannot_do(flags)?;
    if !ClusterFolder::is_at(path) {
        return Err(bad_input(format!(
            "{} is not the recording of a cluster; leave out --hosts",
            path.display()
        )));
    }
    let folder = (ClusterFolder::open(path).map_err(bad_input))
        .wrap_err_with(|| format!("cannot replay {}", path.display()))?;
    let hosts = if flags.hosts.is_empty() { folder.hosts.clone() } else { listed_hosts(flags)? };
    if let Some(stranger) = hosts.iter().find(|host| !folder.hosts.contains(host)) {
        return Err(bad_input(format!("--hosts: the recording has no host {stranger}")));
    }
    Ok(Roster::new(hosts, HostAccess::Recorded(folder), Source::Replay, redact))
}

fn live_roster(flags: &SharedOptions, options: &Options, label: Source) -> Result<Roster> {
    let job = flags.job.clone().map(SlurmJob::find).transpose().map_err(slurm_error)?.map(Arc::new);
    let (hosts, way) = if flags.names_the_demo_cluster() {
        let options = Options { record: None, ..options.clone() };
        (SimulatedCluster::hosts(), Way::Simulated(SimulatedCluster { options }))
    } else {
        let hosts =
            job.as_ref().map_or_else(|| listed_hosts(flags), |job| Ok(job.nodes.clone()))?;
        let transport = choose_transport(flags, job.as_ref(), hosts.len())?;
        let arguments = agent_arguments(flags, options, matches!(transport, Transport::Srun(_)));
        let programs = flags.remote_path.clone().map_or_else(RemotePath::usual, |path| vec![path]);
        (hosts, Way::Command { transport, programs, arguments })
    };
    let access = HostAccess::Live(Arc::new(Connector::new(way, options.redact)));
    let mut roster = Roster::new(hosts, access, label, options.redact);
    roster.job = job;
    Ok(roster)
}

/// A controller that does not answer is no mistake of the user's.
fn slurm_error(error: SlurmError) -> color_eyre::Report {
    if matches!(error, SlurmError::SqueueFailed(_)) { error.into() } else { bad_input(error) }
}

fn choose_transport(
    flags: &SharedOptions,
    job: Option<&Arc<SlurmJob>>,
    host_count: usize,
) -> Result<Transport> {
    match (&flags.via, job) {
        (Some(via), _) if host_count > 1 && !via.names_the_host() => Err(bad_input(
            "--via has no {} for the host's name, so it would reach the same host each time",
        )),
        (Some(via), _) => Ok(Transport::Via(via.clone())),
        (None, Some(job)) if SlurmJob::can_overlap() => Ok(Transport::Srun(Arc::clone(job))),
        (None, _) => Ok(Transport::Ssh),
    }
}

/// What the flags leave open is left to each host's own config file.
fn agent_arguments(flags: &SharedOptions, options: &Options, is_job_step: bool) -> Vec<String> {
    let arguments = [
        flags.demo.as_deref().map(|machine| format!("--demo={}", machine_as_hosts_see_it(machine))),
        flags.gpus.as_ref().map(|gpus| format!("--gpus={gpus}")),
        flags.pcie_source.map(|source| format!("--pcie-source={source}")),
        options.read_only.then(|| "--read-only".to_owned()),
        options.redact.then(|| "--redact".to_owned()),
        Some("agent".to_owned()),
        Some(format!("--protocol={PROTOCOL}")),
        is_job_step.then(|| "--job-gpus".to_owned()),
    ];
    arguments.into_iter().flatten().collect()
}

/// A remote command starts in another folder, so a file that is here is named by its whole path.
fn machine_as_hosts_see_it(machine: &str) -> String {
    let is_builtin = builtin_machines().iter().any(|one| one.name == machine);
    let file = std::path::absolute(machine).ok().filter(|path| !is_builtin && path.is_file());
    file.map_or_else(|| machine.to_owned(), |path| path.to_string_lossy().into_owned())
}
