//! Who was on a GPU during a span: the job that is being summarised, or another.

use crate::model::Gpu;
use crate::sample::{Identity, Process, ProcessKind};

/// MPS runs its clients' kernels in this process, which is no job of its own.
const MPS_SERVER: &str = "nvidia-cuda-mps-server";

/// Whose a process on a GPU is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Command,
    AnotherJob,
    /// Its PID may be from another namespace, or it ended before it could be looked up.
    Unknown,
}

/// What a summary is about.
pub enum Subject {
    /// This takes in whatever runs on the GPUs.
    Machine,
    /// The function tells the command's processes from others.
    Command(Box<dyn FnMut(&Process) -> Owner>),
}

#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub(super) struct Tenancy {
    /// These were on the GPU before the command started, so in any namespace they are not its own.
    earlier_pids: Vec<u32>,
    /// The subject was on the GPU, or something was that may have been the subject.
    pub had_subject: bool,
    pub had_another_job: bool,
    /// There were processes together that may or may not have been one job.
    had_doubtful_mix: bool,
    could_see_processes: bool,
    /// One of its processes was known by its PID to be the command's.
    pub had_known_command: bool,
}

impl Tenancy {
    pub fn before_command(gpu: &Gpu) -> Self {
        Self {
            earlier_pids: computing(gpu).map(|process| process.pid).collect(),
            ..Self::default()
        }
    }

    /// Returns whether the job on the GPU in this frame, if there is one, is wholly another's.
    pub fn observe(&mut self, gpu: &Gpu, subject: &mut Subject) -> bool {
        let processes: Vec<&Process> = computing(gpu).collect();
        let has_job = gpu.job.has_job();
        let has_hidden_job = has_job && processes.is_empty();
        if let Ok(listed) = &gpu.frame.processes {
            self.could_see_processes |= !has_hidden_job;
            // A PID that has gone may come back as one of the command's.
            self.earlier_pids.retain(|pid| listed.iter().any(|process| process.pid == *pid));
        }
        let is_anothers = match subject {
            Subject::Machine => {
                self.observe_anyone(&processes);
                false
            }
            Subject::Command(owner_of) => self.observe_owners(&processes, owner_of),
        };
        self.had_subject |= has_job && !is_anothers;
        is_anothers
    }

    /// Processes of one user are one job if they are in one Slurm job or container.
    fn observe_anyone(&mut self, processes: &[&Process]) {
        for pair in processes.windows(2) {
            match (pair[0].identity.as_deref(), pair[1].identity.as_deref()) {
                (Some(one), Some(other)) if are_different_jobs(one, other) => {
                    self.had_another_job = true;
                }
                (Some(one), Some(_)) if one.job.is_some() => {}
                _ => self.had_doubtful_mix = true,
            }
        }
    }

    fn observe_owners(
        &mut self,
        processes: &[&Process],
        ask: &mut dyn FnMut(&Process) -> Owner,
    ) -> bool {
        let owners: Vec<Owner> = (processes.iter())
            .map(|process| match ask(process) {
                Owner::Unknown if self.earlier_pids.contains(&process.pid) => Owner::AnotherJob,
                owner => owner,
            })
            .collect();
        self.had_another_job |= owners.contains(&Owner::AnotherJob);
        self.had_known_command |= owners.contains(&Owner::Command);
        let all_are_looked_up = !processes.iter().any(|process| process.awaits_lookup);
        self.had_doubtful_mix |=
            all_are_looked_up && owners.len() > 1 && owners.contains(&Owner::Unknown);
        !owners.is_empty() && owners.iter().all(|owner| *owner == Owner::AnotherJob)
    }

    /// There is no answer where the evidence does not decide.
    pub fn was_shared(&self) -> Option<bool> {
        let was_alone = self.could_see_processes && !self.had_doubtful_mix;
        (self.had_another_job || was_alone).then_some(self.had_another_job)
    }
}

fn are_different_jobs(one: &Identity, other: &Identity) -> bool {
    one.user != other.user || one.job != other.job
}

fn computing(gpu: &Gpu) -> impl Iterator<Item = &Process> {
    gpu.frame.listed_processes().iter().filter(|process| {
        process.kind != ProcessKind::Graphics
            && !process.command().is_some_and(|command| command.contains(MPS_SERVER))
    })
}
