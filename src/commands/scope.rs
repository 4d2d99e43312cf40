//! `scope`: takes a trace of the link, and prints what each job waits for.

use std::io;
use std::time::Duration;

use color_eyre::Result;

use super::cli::ScopeArguments;
use super::error::{SUCCESS, bad_input};
use super::interrupt::watch_signals;
use super::output::is_read;
use super::setup::Setup;
use super::watch::watch;
use crate::export::{Heading, write_scope};
use crate::model::{Gpu, Model};
use crate::session::{Options, Session};

/// The utilisation is an instant's reading, so several frames are needed for its mean.
const LONGEST_INTERVAL: Duration = Duration::from_millis(250);

pub fn run(setup: &Setup, arguments: &ScopeArguments) -> Result<u8> {
    let interval = setup.options.interval.min(LONGEST_INTERVAL);
    let options = Options { interval, ..setup.options.clone() };
    let interrupt = watch_signals()?;
    let watched = watch(setup, &options, &interrupt, |session| {
        session.begin(&setup.loads, setup.allow_busy)?;
        if setup.is_replay() { play_to_end(session) } else { take_trace(session, arguments.span) }
    })?;
    let heading = Heading::of(&watched.gathered).interrupted(interrupt.is_raised());
    is_read(write_scope(&mut io::stdout().lock(), arguments.format, &heading, &watched.gathered))?;
    watched.recorded?;
    Ok(interrupt.exit_status().unwrap_or(SUCCESS))
}

/// The GPUs share one core, so the idle ones are left out if that gives a job finer samples.
fn take_trace(session: &mut Session, span: Duration) -> Result<Model> {
    // The first frame has no rates yet, and so says nothing of jobs.
    session.next_frame();
    let mut gpus = session.model.gpus_with_jobs();
    if gpus.is_empty() {
        gpus = session.model.machine.ids();
    }
    let asked = session.start_scope(gpus, span);
    session.finish_scope(asked);
    session.load_failure().map_or(Ok(()), Err)?;
    Ok(session.model.clone())
}

fn play_to_end(session: &mut Session) -> Result<Model> {
    while session.next_frame() {}
    if session.model.gpus.iter().any(has_trace) || session.is_interrupted() {
        return Ok(session.model.clone());
    }
    Err(bad_input(
        "this recording holds no trace of those GPUs; `scope --record` and the Job tab make one, \
         and `summary` works without",
    ))
}

fn has_trace(gpu: &Gpu) -> bool {
    gpu.job.trace().is_some()
}
