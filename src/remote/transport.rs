//! The command that starts an agent on a host. No shell of ours ever runs it.

use std::process::Command;
use std::str::FromStr;
use std::sync::Arc;

use super::slurm::SlurmJob;
use crate::cluster::HostName;

const HOST_PLACE: &str = "{}";
/// ssh takes the first value that it is given for each of these, and all else from the user's own
/// configuration. None of them touches the checking of host keys.
const SSH_OPTIONS: [&str; 7] = [
    "-T",
    "-x",
    "-a",
    "-oBatchMode=yes",
    "-oConnectTimeout=10",
    "-oClearAllForwardings=yes",
    "-oRemoteCommand=none",
];
/// Each attempt is a step of the job, and Slurm allows a job only so many steps.
const MOST_FAILED_STEPS: u32 = 8;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TransportError {
    #[error("a quote is not closed")]
    OpenQuote,
    #[error(
        "write a command with {HOST_PLACE} for the host, as in 'kubectl exec -i {HOST_PLACE} --'"
    )]
    NoCommand,
    #[error("the first word is the program to run, so it cannot hold {HOST_PLACE}")]
    HostAsProgram,
    #[error("write the path of gpulinktop on the hosts; it cannot start with `-`")]
    NotAPath,
}

/// What `--via` gives. It has at least one word.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ViaCommand(Vec<String>);

impl ViaCommand {
    pub fn names_the_host(&self) -> bool {
        self.0.iter().any(|word| word.contains(HOST_PLACE))
    }
}

impl FromStr for ViaCommand {
    type Err = TransportError;

    fn from_str(text: &str) -> Result<Self, TransportError> {
        let words = shlex::split(text.trim()).ok_or(TransportError::OpenQuote)?;
        match words.first() {
            None => Err(TransportError::NoCommand),
            Some(program) if program.contains(HOST_PLACE) => Err(TransportError::HostAsProgram),
            Some(_) => Ok(Self(words)),
        }
    }
}

/// Where gpulinktop is on a host: a path, or a name to look for on the host's `PATH`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RemotePath(String);

impl RemotePath {
    /// This binary's own path comes first, since clusters usually share their file systems.
    pub fn usual() -> Vec<Self> {
        let own = std::env::current_exe().ok().and_then(|path| path.to_str()?.parse().ok());
        own.into_iter().chain([Self(env!("CARGO_PKG_NAME").to_owned())]).collect()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for RemotePath {
    type Err = TransportError;

    fn from_str(text: &str) -> Result<Self, TransportError> {
        let path = Some(text.trim()).filter(|path| !path.is_empty() && !path.starts_with('-'));
        path.map(|path| Self(path.to_owned())).ok_or(TransportError::NotAPath)
    }
}

pub enum Transport {
    Ssh,
    Srun(Arc<SlurmJob>),
    Via(ViaCommand),
}

impl Transport {
    pub fn command(&self, host: &HostName, program: &RemotePath, arguments: &[String]) -> Command {
        let mut command = match self {
            Self::Ssh => return ssh_command(host, program, arguments),
            Self::Srun(job) => job.step_on(host),
            Self::Via(ViaCommand(words)) => {
                let mut command = Command::new(&words[0]);
                command.args(words[1..].iter().map(|word| word.replace(HOST_PLACE, host.as_str())));
                command
            }
        };
        command.arg(program.as_str()).args(arguments);
        command
    }

    /// A step whose `srun` is killed goes into the job's accounts as cancelled. Left alone, `srun`
    /// ends when its agent does.
    pub fn may_be_killed_with_the_viewer(&self) -> bool {
        !matches!(self, Self::Srun(_))
    }

    pub fn most_failed_attempts(&self) -> Option<u32> {
        matches!(self, Self::Srun(_)).then_some(MOST_FAILED_STEPS)
    }

    /// A command that the user can run to see the trouble for themselves.
    pub fn trial(&self) -> &'static str {
        match self {
            Self::Ssh => "`ssh HOST true`",
            Self::Srun(_) => "`srun --jobid JOB --overlap -N1 -n1 -w HOST true`",
            Self::Via(_) => "the command of --via, followed by `true`",
        }
    }
}

/// ssh hands its command to the host's shell, so every word is quoted for one.
fn ssh_command(host: &HostName, program: &RemotePath, arguments: &[String]) -> Command {
    // Quotes would keep the shell from expanding `~`, but ssh starts in the home folder anyway.
    let program = match program.as_str().strip_prefix("~/") {
        Some(below_home) => format!("./{below_home}"),
        None => program.as_str().to_owned(),
    };
    let words = std::iter::once(&program).chain(arguments).map(String::as_str);
    // Only a zero byte cannot be quoted, and no argument of a program can hold one.
    let line = shlex::try_join(words).unwrap_or_default();
    let mut ssh = Command::new("ssh");
    ssh.args(SSH_OPTIONS).args(["--", host.as_str(), &line]);
    ssh
}
