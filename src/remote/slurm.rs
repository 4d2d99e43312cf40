//! A Slurm job: its nodes, whether it still runs, and the step that starts an agent on one of them.

use std::collections::BTreeMap;
use std::fmt;
use std::process::{Command, Stdio};
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::cluster::{HostList, HostListError, HostName};
use crate::sample::Text;

/// `srun` and `squeue` take their defaults from variables like these. Inside another job, they would
/// describe that one.
const INHERITED_SETTINGS: [&str; 4] = ["SLURM_", "SRUN_", "SQUEUE_", "CUDA_VISIBLE_DEVICES"];
const NEEDED_SETTINGS: [&str; 3] = ["SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT"];
/// Before this release, a step cannot share the GPUs of another.
const FIRST_WITH_OVERLAP: [u32; 2] = [22, 5];
/// The controller serves a whole cluster, so it is asked no more often than this.
const LEAST_SPACING: Duration = Duration::from_secs(1);
/// In these states a job has not ended, although its processes may be stopped.
const LIVE_STATES: [&str; 5] = ["RUNNING", "SUSPENDED", "STOPPED", "RESIZING", "SIGNALING"];

#[derive(Debug, thiserror::Error)]
pub enum SlurmError {
    #[error("write a job's id as `squeue` shows it, such as 48213 or 48213_7")]
    NotAnId,
    #[error("cannot run `squeue`: {0}; --job needs a login node of a Slurm cluster")]
    NoSqueue(std::io::Error),
    #[error("`squeue` failed: {0}")]
    SqueueFailed(Text),
    #[error("Slurm knows of no job {0} that has not ended")]
    NoSuchJob(JobId),
    #[error("job {id} is not running; it is {state}")]
    NotRunning { id: JobId, state: Text },
    #[error("the job's nodes: {0}")]
    Nodes(#[from] HostListError),
}

/// Digits, with `_` before the index of an array's task or `+` before that of a component.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobId(String);

impl FromStr for JobId {
    type Err = SlurmError;

    fn from_str(text: &str) -> Result<Self, SlurmError> {
        let id = text.trim();
        let is_id = id.splitn(2, ['_', '+']).all(|part| {
            part.bytes().all(|byte| byte.is_ascii_digit()) && part.parse::<u32>().is_ok()
        });
        if is_id { Ok(Self(id.to_owned())) } else { Err(SlurmError::NotAnId) }
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

fn slurm_command(program: &str) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        let is_inherited = INHERITED_SETTINGS.iter().any(|start| text.starts_with(start));
        if is_inherited && !NEEDED_SETTINGS.contains(&&*text) {
            command.env_remove(&name);
        }
    }
    command.stdin(Stdio::null());
    command
}

/// One line of `squeue`. A job array or a heterogeneous job has several.
struct QueueEntry {
    /// This is the plain number, which is all that `srun` takes.
    id: JobId,
    state: Text,
    nodes: String,
}

impl QueueEntry {
    fn read(line: &str) -> Option<Self> {
        let (id, rest) = line.split_once('|')?;
        let (state, nodes) = rest.split_once('|')?;
        Some(Self { id: id.parse().ok()?, state: state.into(), nodes: nodes.to_owned() })
    }

    fn is_live(&self) -> bool {
        LIVE_STATES.contains(&&*self.state)
    }
}

fn allocations_of(id: &JobId) -> Result<Vec<QueueEntry>, SlurmError> {
    let mut squeue = slurm_command("squeue");
    squeue.args(["--noheader", "--format=%A|%T|%N"]).arg(format!("--jobs={id}"));
    let output = squeue.output().map_err(SlurmError::NoSqueue)?;
    let complaint = Text::from(String::from_utf8_lossy(&output.stderr));
    if !output.status.success() && !complaint.contains("Invalid job id") {
        return Err(SlurmError::SqueueFailed(complaint));
    }
    Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(QueueEntry::read).collect())
}

pub struct SlurmJob {
    pub id: JobId,
    pub nodes: Vec<HostName>,
    allocation_on: BTreeMap<HostName, JobId>,
    /// This is held while Slurm is asked.
    last_asked: Mutex<Instant>,
    has_ended: AtomicBool,
}

impl SlurmJob {
    pub fn find(id: JobId) -> Result<Self, SlurmError> {
        let allocations = allocations_of(&id)?;
        let live: Vec<&QueueEntry> = allocations.iter().filter(|one| one.is_live()).collect();
        if live.is_empty() {
            return Err(match allocations.first() {
                Some(one) => SlurmError::NotRunning { id, state: one.state.to_lowercase().into() },
                None => SlurmError::NoSuchJob(id),
            });
        }
        let all: Vec<&str> = live.iter().map(|one| one.nodes.as_str()).collect();
        let nodes = all.join(",").parse::<HostList>()?.into_names();
        let mut allocation_on = BTreeMap::new();
        for one in live {
            for node in one.nodes.parse::<HostList>()?.into_names() {
                allocation_on.entry(node).or_insert_with(|| one.id.clone());
            }
        }
        let (last_asked, has_ended) = (Mutex::new(Instant::now()), AtomicBool::new(false));
        Ok(Self { id, nodes, allocation_on, last_asked, has_ended })
    }

    /// Asks Slurm, and waits for it. A controller that does not answer has not ended the job.
    pub fn has_ended(&self) -> bool {
        let asked = Instant::now();
        let mut last_asked = self.last_asked.lock();
        // Hundreds of hosts are lost at once when a job ends, and one answer serves them all.
        if !self.is_known_to_have_ended() && *last_asked < asked {
            std::thread::sleep(LEAST_SPACING.saturating_sub(last_asked.elapsed()));
            *last_asked = Instant::now();
            let is_over =
                allocations_of(&self.id).is_ok_and(|all| !all.iter().any(QueueEntry::is_live));
            self.has_ended.store(is_over, Ordering::SeqCst);
        }
        self.is_known_to_have_ended()
    }

    pub fn is_known_to_have_ended(&self) -> bool {
        self.has_ended.load(Ordering::SeqCst)
    }

    /// Whether `srun` can start a step beside the job's own. If not, ssh has to do.
    pub fn can_overlap() -> bool {
        let output = slurm_command("srun").arg("--version").output();
        output.is_ok_and(|output| {
            release_in(&String::from_utf8_lossy(&output.stdout)) >= Some(FIRST_WITH_OVERLAP)
        })
    }

    /// The program and its arguments are to be added. One step for all the nodes would mix their
    /// output, so each node gets its own.
    pub fn step_on(&self, node: &HostName) -> Command {
        let mut srun = slurm_command("srun");
        srun.arg(format!("--jobid={}", self.allocation_on.get(node).unwrap_or(&self.id)));
        srun.arg(format!("--nodelist={node}"));
        srun.args(["--overlap", "--nodes=1", "--ntasks=1", "--unbuffered", "--quiet"]);
        srun.args(["--mpi=none", "--job-name=gpulinktop"]);
        srun
    }
}

/// Reads `slurm 22.05.8` or `slurm-wlm 22.05.8`.
fn release_in(version: &str) -> Option<[u32; 2]> {
    let mut numbers = version.split_whitespace().nth(1)?.split('.').map(|part| part.parse().ok());
    Some([numbers.next()??, numbers.next()??])
}
