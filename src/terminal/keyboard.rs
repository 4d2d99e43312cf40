//! The terminal that keys are read from, and whether this process is the one that may use it.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::getpgrp;
use rustix::termios::{OptionalActions, tcgetattr, tcgetpgrp, tcsetattr};

/// How long a process in the background waits before it looks at the terminal again.
const BACKGROUND_WAIT: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
#[error(
    "the dashboard needs a terminal to read keys from, and this process has none; \
     use `ssh -t` or `docker run -it`, or `gpulinktop stat` for plain text"
)]
pub struct NoTerminal;

pub struct Keyboard(File);

impl Keyboard {
    /// Standard input may be a pipe, as with `--replay -`. The keys then come from `/dev/tty`.
    pub fn open() -> Result<Self, NoTerminal> {
        let file = if io::stdin().is_terminal() {
            io::stdin().as_fd().try_clone_to_owned().map(File::from)
        } else {
            File::open("/dev/tty")
        };
        file.map(Self).map_err(|error| {
            tracing::warn!(%error, "cannot open the terminal");
            NoTerminal
        })
    }

    /// A process that touches its terminal from the background is stopped by the kernel.
    pub(super) fn is_in_background(&self) -> bool {
        tcgetpgrp(&self.0).is_ok_and(|foreground| foreground != getpgrp())
    }

    /// Sets the modes that the terminal already has, which stops a job that was started with `&`
    /// until it is brought to the foreground.
    pub(super) fn wait_for_foreground(&self) -> io::Result<()> {
        Ok(tcsetattr(&self.0, OptionalActions::Now, &tcgetattr(&self.0)?)?)
    }

    /// Waits for the next bytes, and gives `None` once the terminal has gone. It never reads from
    /// the background, since that would stop a process that is trying to end.
    pub(super) fn read<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        loop {
            let ready = poll(&mut [PollFd::new(&self.0, PollFlags::IN)], None);
            if self.is_in_background() {
                std::thread::sleep(BACKGROUND_WAIT);
                continue;
            }
            match ready.and_then(|_| rustix::io::read(&self.0, &mut *buffer)) {
                Err(Errno::INTR | Errno::AGAIN) => {}
                Ok(0) | Err(_) => return None,
                Ok(count) => return Some(&buffer[..count]),
            }
        }
    }
}
