//! What a summary is written from, in any format.

use std::time::Duration;

use crate::doctor::Finding;
use crate::model::Model;
use crate::model::summary::{GpuSummary, SpanSummary};
use crate::sample::Text;

/// How the command of `run` ended.
#[derive(Clone, Debug)]
pub struct CommandOutcome {
    pub line: Text,
    pub time: Duration,
    /// For a command that a signal ended, this is 128 plus the signal, as in a shell.
    pub exit_status: u8,
    pub signal: Option<u8>,
    /// The command had run for this long when the driver gave its first frame.
    pub unwatched: Duration,
}

#[derive(Clone, Debug)]
pub struct Summary {
    /// This is as of the span's last frame.
    pub model: Model,
    pub span: SpanSummary,
    pub findings: Vec<Finding>,
    pub command: Option<CommandOutcome>,
    /// A signal ended the span early. That of `run` always lasts as long as its command.
    pub was_interrupted: bool,
}

impl Summary {
    pub(super) fn time(&self) -> Duration {
        self.command.as_ref().map_or(self.span.time(), |command| command.time)
    }

    /// Whether the GPU's job is taken for the command only because it came while the command ran.
    pub(super) fn is_presumed(&self, gpu: &GpuSummary) -> bool {
        self.command.is_some() && !self.model.machine.simulated && !gpu.had_known_command
    }

    pub(super) fn unwatched(&self) -> Duration {
        self.command.as_ref().map_or(Duration::ZERO, |command| command.unwatched)
    }
}
