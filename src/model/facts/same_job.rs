//! Which GPUs run one and the same job. The ranks of a job are separate processes, so their PIDs
//! do not tell.

use crate::model::gpu::Gpu;
use crate::sample::{GpuId, Text, grouped};

/// What the ranks of one job have in common, on one host or on many.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobName {
    /// A Slurm job has one id on all of its hosts.
    Scheduled(Text),
    /// The digits are left out of the command, since ranks are often told their number in it.
    Command { user: Option<Text>, command: String },
    /// The process cannot be seen, as from another container.
    Unknown,
}

impl JobName {
    /// Gives `None` for a GPU that has no job.
    pub fn on(gpu: &Gpu) -> Option<Self> {
        if !gpu.job.has_job() {
            return None;
        }
        let process = gpu.frame.main_process();
        let Some(identity) = process.and_then(|process| process.identity.as_ref()) else {
            return Some(Self::Unknown);
        };
        // Each host's container has an id of its own, so only Slurm's id names a whole job.
        Some(match (&identity.job, &identity.command) {
            (Some(job), _) if job.starts_with("slurm") => Self::Scheduled(job.clone()),
            (_, Some(command)) => Self::Command {
                user: identity.user.clone(),
                command: command.replace(|letter: char| letter.is_ascii_digit(), ""),
            },
            (_, None) => Self::Unknown,
        })
    }
}

pub fn gpus_of_each_job<'a>(gpus: impl Iterator<Item = &'a Gpu>) -> Vec<Vec<GpuId>> {
    let named = gpus.filter_map(|gpu| Some((JobName::on(gpu)?, gpu.id())));
    grouped(named).into_iter().map(|job| job.members).collect()
}
