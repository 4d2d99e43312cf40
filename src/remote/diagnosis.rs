//! Works out why no agent answered, from how its command ended and what that printed.

use std::time::Duration;

use super::decoder::StreamError;
use super::protocol::PROGRAM_VERSION;
use crate::sample::{HostTrouble, HostTroubleKind};

/// These are the statuses that shells and ssh give.
const NOT_EXECUTABLE: i32 = 126;
const NOT_FOUND: i32 = 127;
const OWN_COMPLAINT: &str = "gpulinktop: ";
const GIVE_ITS_PATH: &str = "Copy gpulinktop to that host, and give its path with --remote-path. \
                             ~/.cargo/bin is seldom on the PATH of a remote command.";

/// How the command that should have started an agent ended.
pub struct FailedStart<'a> {
    /// There is none if a signal ended it.
    pub status: Option<i32>,
    pub complaints: &'a str,
    /// This is the path of gpulinktop that was tried.
    pub program: &'a str,
    pub trial: &'a str,
}

impl FailedStart<'_> {
    /// The last line that has one of these phrases, which are in lower case.
    fn line_with(&self, phrases: &[&str]) -> Option<&str> {
        self.complaints.lines().rev().find(|line| {
            let line = line.to_lowercase();
            phrases.iter().any(|phrase| line.contains(phrase))
        })
    }

    pub fn trouble(&self) -> HostTrouble {
        (self.refused_login().or_else(|| self.unfit_binary()))
            .or_else(|| self.own_complaint())
            .or_else(|| self.missing_binary())
            .unwrap_or_else(|| self.unreachable())
    }

    fn refused_login(&self) -> Option<HostTrouble> {
        if let Some(line) = self.line_with(&["host key verification failed"]) {
            let changed = self.line_with(&["identification has changed"]).is_some();
            let remedy = if changed {
                "Its key has changed. Find out why before you trust the new one."
            } else {
                "Connect once with `ssh HOST`, and check the key that it shows."
            };
            return Some(HostTrouble::new(HostTroubleKind::HostKey, line, remedy));
        }
        let refusals = ["permission denied (", "authentication failures", "access denied"];
        let remedy = "Use a key or an ssh agent. For a password or a second factor, first open a \
                      connection that ControlMaster shares.";
        Some(HostTrouble::new(HostTroubleKind::Denied, self.line_with(&refusals)?, remedy))
    }

    fn unfit_binary(&self) -> Option<HostTrouble> {
        if let Some(line) = self.line_with(&["exec format error", "cannot execute binary file"]) {
            let remedy = "Build gpulinktop for that host (Grace is aarch64), and put it on the \
                          host's PATH or give --remote-path.";
            return Some(HostTrouble::new(HostTroubleKind::Architecture, line, remedy));
        }
        if let Some(line) = self.line_with(&["version `glibc_"]) {
            let remedy = "The host's glibc is older than this binary needs. Build gpulinktop there, \
                          or with scripts/portable-build.";
            return Some(HostTrouble::new(HostTroubleKind::Version, line, remedy));
        }
        let line = self.line_with(&["unrecognized subcommand", "error: unexpected argument"])?;
        let cause = format!("The gpulinktop there is too old to be an agent ({line}).");
        Some(HostTrouble::new(HostTroubleKind::Version, cause, install_this_version()))
    }

    fn own_complaint(&self) -> Option<HostTrouble> {
        let complaint =
            self.complaints.lines().find_map(|line| line.strip_prefix(OWN_COMPLAINT))?;
        // csh reports a missing program in the very form of the program's own messages.
        (!complaint.contains("not found")).then(|| refusal(complaint))
    }

    /// Start-up files complain of other programs, so a line counts only if it names ours.
    fn missing_binary(&self) -> Option<HostTrouble> {
        let phrases = ["not found", "no such file", "permission denied"];
        let about_ours = self.complaints.lines().rev().find(|line| {
            line.contains(self.program)
                && phrases.iter().any(|one| line.to_lowercase().contains(one))
        });
        let by_status = matches!(self.status, Some(NOT_FOUND | NOT_EXECUTABLE));
        let cause = match about_ours {
            Some(line) => line.to_owned(),
            None => {
                by_status.then(|| format!("{} was not found, or may not be run.", self.program))?
            }
        };
        Some(HostTrouble::new(HostTroubleKind::NoBinary, cause, GIVE_ITS_PATH))
    }

    fn unreachable(&self) -> HostTrouble {
        let cause = last_words(self.complaints).unwrap_or_else(|| match self.status {
            Some(status) => {
                format!("The command ended with status {status}, and no agent answered.")
            }
            None => "A signal ended the command before an agent answered.".to_owned(),
        });
        let remedy = format!("Check that the host is up, and try {}.", self.trial);
        HostTrouble::new(HostTroubleKind::Unreachable, cause, remedy)
    }
}

/// Through a jump host, ssh's last line says only that the connection closed, and the one before
/// it says why.
fn last_words(complaints: &str) -> Option<String> {
    const MOST_LINES: usize = 3;
    let lines: Vec<&str> =
        complaints.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let last = &lines[lines.len().saturating_sub(MOST_LINES)..];
    (!last.is_empty()).then(|| last.join("; "))
}

fn install_this_version() -> String {
    format!("Install gpulinktop {PROGRAM_VERSION} there, or give its path with --remote-path.")
}

/// Whether gpulinktop at another path might do better.
pub fn blames_the_path(trouble: &HostTrouble) -> bool {
    matches!(
        trouble.kind,
        HostTroubleKind::NoBinary | HostTroubleKind::Architecture | HostTroubleKind::Version
    )
}

pub fn refusal(complaint: &str) -> HostTrouble {
    HostTrouble::new(HostTroubleKind::Refused, complaint, HostTrouble::TRY_IT_THERE)
}

pub fn cannot_start(program: &str, error: &std::io::Error) -> HostTrouble {
    let remedy = "Install it on this machine, or give another way to reach the hosts with --via.";
    HostTrouble::new(
        HostTroubleKind::Unreachable,
        format!("Cannot run {program}: {error}."),
        remedy,
    )
}

pub fn no_greeting(waited: Duration, complaints: &str, trial: &str) -> HostTrouble {
    let said = last_words(complaints).map(|words| format!(" It said: {words}")).unwrap_or_default();
    let cause = format!("No agent answered within {} s.{said}", waited.as_secs());
    let remedy =
        format!("Time {trial}. A hung file system or a slow start-up file delays every login.");
    HostTrouble::new(HostTroubleKind::Slow, cause, remedy)
}

pub fn no_figures(waited: Duration) -> HostTrouble {
    let cause = format!("The agent answers, but has sent no figures for {} s.", waited.as_secs());
    HostTrouble::new(HostTroubleKind::Slow, cause, "Run `gpulinktop doctor` on that host.")
}

const SEE_IF_IT_IS_UP: &str = "Check that the host is up, and that its network is.";

pub fn silence(waited: Duration) -> HostTrouble {
    let cause = format!("Nothing has come from it for {} s.", waited.as_secs());
    HostTrouble::new(HostTroubleKind::Lost, cause, SEE_IF_IT_IS_UP)
}

pub fn closed(complaints: &str) -> HostTrouble {
    let cause = last_words(complaints).unwrap_or_else(|| "The connection was closed.".to_owned());
    HostTrouble::new(HostTroubleKind::Lost, cause, SEE_IF_IT_IS_UP)
}

pub fn given_up() -> HostTrouble {
    let cause = "The run was stopped before the host had answered.";
    HostTrouble::new(HostTroubleKind::Unreachable, cause, "Let it run for longer.")
}

pub fn unreadable(error: &StreamError) -> HostTrouble {
    let cause = format!("The connection was dropped: {error}.");
    let remedy = match error {
        StreamError::OtherProtocol(_) => {
            return HostTrouble::new(HostTroubleKind::Version, cause, install_this_version());
        }
        StreamError::NoGreeting => {
            "Keep the shell's start-up files quiet when there is no terminal."
        }
        StreamError::Damaged => {
            "The way to the host must carry bytes unchanged, so leave out any option that asks for a terminal."
        }
        StreamError::TooLong | StreamError::TooFast => "Give a longer --interval, or fewer --gpus.",
    };
    HostTrouble::new(HostTroubleKind::Garbled, cause, remedy)
}
