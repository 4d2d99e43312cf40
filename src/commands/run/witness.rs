//! Tells a signal that was sent to `run` alone from one that the command got too.
//!
//! A signal does not say whether it was sent to a process or to its group. A second process in the
//! group, the witness, does: it gets the one kind and not the other. It is this program under
//! another name, with the command's words as its arguments. So `pkill gpulinktop` misses it as it
//! misses the command, and `pkill -f train.py` hits both.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::commands::error::SUCCESS;
use crate::driver::real::signals::{Arrival, SignalSet};

const NAME: &str = "signal-witness";
/// A scheduler signals the processes of a job one by one, so the witness's turn may come later.
const WAIT_FOR_SIGNAL: Duration = Duration::from_millis(50);
const WAIT_FOR_ANSWER: Duration = Duration::from_secs(2);
/// The answer is the PID of the signal's sender, or this.
const NOT_SEEN: u32 = u32::MAX;

/// The witness ends when this is dropped.
pub struct Witness(UnixStream);

impl Witness {
    /// It inherits this thread's blocked signals, which wait in it until they are asked about.
    pub fn start(words: &[OsString]) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(WAIT_FOR_ANSWER))?;
        Command::new("/proc/self/exe")
            .arg0(NAME)
            .args(words)
            .stdout(OwnedFd::from(theirs.try_clone()?))
            .stdin(OwnedFd::from(theirs))
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self(ours))
    }

    pub fn also_got(&mut self, arrival: Arrival) -> io::Result<bool> {
        let mut sender = [0; size_of::<u32>()];
        self.0.write_all(&arrival.signal.to_ne_bytes())?;
        self.0.read_exact(&mut sender)?;
        Ok(u32::from_ne_bytes(sender) == arrival.sender)
    }
}

pub fn is_this_process() -> bool {
    std::env::args_os().next().is_some_and(|name| name == NAME)
}

/// Answers questions until `run` has gone, and returns the exit status.
pub fn serve() -> u8 {
    while answer_one_question().is_ok() {}
    SUCCESS
}

fn answer_one_question() -> io::Result<()> {
    let mut signal = [0; size_of::<i32>()];
    io::stdin().read_exact(&mut signal)?;
    let arrival = SignalSet::only(i32::from_ne_bytes(signal)).take(WAIT_FOR_SIGNAL);
    let sender = arrival.map_or(NOT_SEEN, |arrival| arrival.sender);
    io::stdout().write_all(&sender.to_ne_bytes())?;
    io::stdout().flush()
}
