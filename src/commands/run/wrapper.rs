//! Starts the command, waits for it, reports, and ends as the command did.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use color_eyre::eyre::WrapErr;
use color_eyre::{Report, Result};

use super::destination::deliver;
use super::monitor::Monitor;
use super::relay::Relay;
use super::witness::Witness;
use crate::commands::cli::{RunArguments, SharedOptions};
use crate::commands::error::{FAILURE, bad_input, describe};
use crate::commands::log;
use crate::commands::output::say;
use crate::commands::setup::{Setup, heading_without_machine};
use crate::doctor::{Finding, Severity};
use crate::driver::real::child::HeldChild;
use crate::driver::real::signals::die_by;
use crate::export::{CommandOutcome, Summary, write_summary, write_unwatched_run};
use crate::record::REDACTED;
use crate::runtime::Bug;
use crate::sample::{Source, Text};

/// These are the statuses that a shell gives.
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;
const SIGNALLED: u8 = 128;

/// Watching that has begun.
struct Watching {
    monitor: Monitor,
    redact: bool,
}

/// Watching that has failed, which the user has been told.
struct Unwatched {
    reason: String,
}

impl Unwatched {
    fn announce(error: Report) -> Self {
        let reason = first_line(error);
        say(&format!("the command runs without a summary: {reason}"));
        Self { reason }
    }
}

/// How the command ended.
#[derive(Clone, Copy)]
struct CommandEnd {
    status: ExitStatus,
    time: Duration,
}

impl CommandEnd {
    fn signal(self) -> Option<u8> {
        self.status.signal().and_then(|signal| u8::try_from(signal).ok())
    }

    fn exit_status(self) -> u8 {
        let code = self.status.code().and_then(|code| u8::try_from(code).ok());
        code.or(self.signal().map(|signal| SIGNALLED + signal)).unwrap_or(FAILURE)
    }
}

pub fn run_command(flags: &SharedOptions, arguments: &RunArguments) -> Result<u8> {
    if flags.replay.is_some() {
        return Err(bad_input("`run` watches a command as it runs; use `summary` with --replay"));
    }
    let words = &arguments.command;
    let held = HeldChild::fork(words).wrap_err("cannot start the command")?;
    let witness = Witness::start(words).ok();
    // Every panic of ours is caught, and then takes one line of standard error instead of a page.
    std::panic::set_hook(Box::new(|panic| tracing::error!(%panic)));
    let watching = Bug::catch(|| start_watching(flags)).unwrap_or_else(|bug| Err(bug.into()));
    let watching = watching.map_err(Unwatched::announce);
    let started = Instant::now();
    let released = held.release();
    if let Ok(watching) = &watching {
        watching.monitor.note_execution(released.is_ok());
    }
    let child = match released {
        Ok(child) => child,
        Err(error) => return Ok(explain_failed_start(&words[0], &error)),
    };
    let ending = CommandEnd { status: Relay { child, witness }.wait(), time: started.elapsed() };
    if let Err(bug) = Bug::catch(|| report(flags, arguments, watching, ending)) {
        say(&format!("no summary: {bug}"));
    }
    // A shell stops a script at Ctrl-C only if its child died of the signal.
    if let Some(signal) = ending.status.signal() {
        die_by(signal);
    }
    Ok(ending.exit_status())
}

fn start_watching(flags: &SharedOptions) -> Result<Watching> {
    if let Some(Err(error)) = flags.log.as_ref().map(|path| log::start(path, flags)) {
        say(&first_line(error));
    }
    let setup = Arc::new(Setup::new(flags.clone())?);
    Ok(Watching { redact: setup.options.redact, monitor: Monitor::start(setup)? })
}

fn explain_failed_start(program: &OsString, error: &io::Error) -> u8 {
    say(&format!("cannot run {}: {error}", program.display()));
    if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_EXECUTE }
}

fn report(
    flags: &SharedOptions,
    arguments: &RunArguments,
    watching: Result<Watching, Unwatched>,
    ending: CommandEnd,
) {
    // A config file that could not be read may have asked for redaction.
    let redact = watching.as_ref().map_or(true, |watching| watching.redact);
    let command = CommandOutcome {
        line: if redact { REDACTED.into() } else { command_line(&arguments.command) },
        time: ending.time,
        exit_status: ending.exit_status(),
        signal: ending.signal(),
        unwatched: watching.as_ref().map(|one| one.monitor.unwatched()).unwrap_or_default(),
    };
    let mut text = Vec::new();
    let summary = watching.and_then(|one| one.monitor.finish().map_err(Unwatched::announce));
    let written = match summary {
        Ok(summary) => write_summary(&mut text, arguments.format, &about_command(summary, command)),
        Err(_) if arguments.output.is_none() => return,
        // A script that reads the file must not find the last run's, or nothing.
        Err(Unwatched { reason }) => {
            let source = if flags.demo.is_some() { Source::Demo } else { Source::Live };
            let heading = heading_without_machine(source, redact);
            let command = CommandOutcome { unwatched: command.time, ..command };
            write_unwatched_run(&mut text, arguments.format, &heading, &command, &reason)
        }
    };
    match written {
        Ok(()) => deliver(&text, arguments.output.as_deref(), flags),
        Err(error) => say(&format!("no summary: {error}")),
    }
}

fn about_command(mut summary: Summary, command: CommandOutcome) -> Summary {
    let mut findings = std::mem::take(&mut summary.findings);
    findings.retain(|finding| concerns_command(finding, &summary));
    Summary { findings, command: Some(command), ..summary }
}

/// A fault on any GPU may be why the command did not use it.
fn concerns_command(finding: &Finding, summary: &Summary) -> bool {
    let mut used = summary.span.gpus.iter();
    finding.severity == Severity::Fault
        || used.any(|gpu| finding.gpus.is_empty() || finding.gpus.contains(&gpu.id))
}

fn command_line(words: &[OsString]) -> Text {
    words.join(" ".as_ref()).to_string_lossy().as_ref().into()
}

fn first_line(error: Report) -> String {
    describe(error).lines().next().unwrap_or_default().to_owned()
}
