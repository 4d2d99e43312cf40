//! Ctrl-C and its kin, for the commands that print rather than draw.

use std::sync::Arc;
use std::time::Duration;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::error::SUCCESS;
use super::output::say;
use crate::driver::real::process::{exit_now, is_ignored};
use crate::runtime::Interrupt;

/// A command has this long to wind up, when its output is blocked or the driver is stuck.
const GRACE: Duration = Duration::from_secs(4);

/// Makes a write beyond the file size limit fail like any other, instead of killing the program.
///
/// A command that `run` starts must get the signal as we got it. Executing a program undoes a
/// handler but not an ignored signal, so this installs a handler, and only if it is not ignored.
pub fn survive_file_size_limit() {
    if !is_ignored(SIGXFSZ) {
        _ = signal_hook::flag::register(SIGXFSZ, Arc::default());
    }
}

pub fn watch_signals() -> std::io::Result<Interrupt> {
    // `nohup` ignores SIGHUP so that we go on, and a handler would undo that.
    let hangup = Some(SIGHUP).filter(|signal| !is_ignored(*signal));
    let mut signals = Signals::new([SIGINT, SIGTERM].into_iter().chain(hangup))?;
    let interrupt = Interrupt::default();
    let raised = interrupt.clone();
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        let number = signals.forever().next().unwrap_or(SIGINT);
        let status = 128 + u8::try_from(number).unwrap_or(0);
        raised.raise(status);
        std::thread::sleep(GRACE);
        exit_now(status);
    })?;
    Ok(interrupt)
}

/// The exit status of a check that found nothing wrong. One that was cut short has not passed.
pub fn status_of_clean_check(interrupt: &Interrupt) -> u8 {
    if interrupt.is_raised() {
        say("interrupted, so not everything was checked");
    }
    interrupt.exit_status().unwrap_or(SUCCESS)
}
