//! `agent`: what `--hosts` starts on each host.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::time::Duration;

use color_eyre::Result;

use super::cli::SharedOptions;
use super::error::{SUCCESS, bad_input};
use super::interrupt::watch_signals;
use super::setup::Setup;
use crate::collect::Selection;
use crate::driver::real::process::exit_now;
use crate::remote::agent::{self, AgentError, Audience};
use crate::runtime::{Clock, Interrupt, RealClock};
use crate::sample::Source;
use crate::session::Options;

/// A blocked connection or a stuck driver keeps the agent alive for no longer than this. Its loads
/// end with the process.
const GRACE: Duration = Duration::from_millis(1500);

/// A viewer with another protocol is greeted all the same, and hangs up when it reads ours.
pub fn run(flags: SharedOptions, protocol: Option<u32>, job_gpus: bool) -> Result<u8> {
    let setup = Setup::new(flags)?;
    if setup.is_replay() || !setup.loads.is_empty() || setup.options.record.is_some() {
        return Err(bad_input(
            "`agent` takes no --replay, --record or --load; give them to its viewer",
        ));
    }
    if io::stdout().is_terminal() && protocol.is_none() {
        return Err(bad_input(
            "`agent` writes a binary stream for --hosts; send it to a pipe or a file",
        ));
    }
    let interrupt = watch_signals()?;
    end_soon_after(&interrupt)?;
    let is_narrowed =
        job_gpus && setup.options.gpus.is_all() && setup.origin.label() == Source::Live;
    let gpus = if is_narrowed { gpus_of_job() } else { setup.options.gpus.clone() };
    let audience = if protocol.is_some() { Audience::Viewer } else { Audience::Pipe };
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let options = Options { gpus, ..setup.options };
    match agent::serve(setup.origin.as_ref(), options, audience, input, output, &interrupt) {
        Err(AgentError::Session(error)) => Err(error.into()),
        // A reader that has gone is the usual end, and a job's accounts should show no failure for it.
        Ok(()) | Err(AgentError::Io(_)) => Ok(SUCCESS),
    }
}

/// Slurm numbers the job's GPUs here as the driver shows them to the step, with or without cgroups.
fn gpus_of_job() -> Selection {
    let listed = std::env::var("CUDA_VISIBLE_DEVICES").ok();
    listed.and_then(|list| list.parse().ok()).unwrap_or_default()
}

fn end_soon_after(interrupt: &Interrupt) -> io::Result<()> {
    let interrupt = interrupt.clone();
    let wait_and_end = move || {
        interrupt.wait();
        std::thread::sleep(GRACE);
        exit_now(SUCCESS);
    };
    RealClock::default().spawn("last-resort", Box::new(wait_and_end))
}
