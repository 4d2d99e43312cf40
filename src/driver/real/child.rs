//! Runs a command with exactly what this process was started with.
//!
//! The child is forked before the driver is loaded, and held until it may start. Nothing that the
//! driver opens or sets can therefore reach it, and a driver that hangs cannot hold up the fork.

use std::ffi::{CString, OsString};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};

use libc::{c_char, c_int};
use rustix::process::{Pid, WaitOptions};

use super::process::{exit_now, is_ignored};
use super::signals::{SignalSet, set_disposition};

static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);
static STANDARD_STREAM_WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

/// Before `main`, Rust ignores SIGPIPE and opens /dev/null on any closed standard stream. The
/// loader calls this earlier still.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_INHERITANCE: extern "C" fn() = note_inheritance;

extern "C" fn note_inheritance() {
    SIGPIPE_WAS_IGNORED.store(is_ignored(libc::SIGPIPE), Ordering::Relaxed);
    for (descriptor, was_closed) in (0..).zip(&STANDARD_STREAM_WAS_CLOSED) {
        // SAFETY: this only asks about the descriptor.
        was_closed.store(unsafe { libc::fcntl(descriptor, libc::F_GETFD) } < 0, Ordering::Relaxed);
    }
}

/// What this process changes in itself in order to wait for a child.
struct Inheritance {
    mask: SignalSet,
    sigchld_was_ignored: bool,
}

impl Inheritance {
    fn restore(&self) {
        if !SIGPIPE_WAS_IGNORED.load(Ordering::Relaxed) {
            set_disposition(libc::SIGPIPE, libc::SIG_DFL);
        }
        if self.sigchld_was_ignored {
            set_disposition(libc::SIGCHLD, libc::SIG_IGN);
        }
        for (descriptor, was_closed) in (0..).zip(&STANDARD_STREAM_WAS_CLOSED) {
            if was_closed.load(Ordering::Relaxed) {
                // SAFETY: only `exec` or `_exit` follows, so nothing uses the descriptor again.
                unsafe { libc::close(descriptor) };
            }
        }
        self.mask.become_the_mask();
    }
}

/// A child that has not yet become the command. It ends without running it if this is dropped.
pub struct HeldChild {
    pid: Pid,
    gate: UnixStream,
}

impl HeldChild {
    /// From here on, this process has [`SignalSet::catchable`] blocked and adopts the command's
    /// orphans. It must not have started a thread yet, or that thread would still take signals.
    pub fn fork(words: &[OsString]) -> io::Result<Self> {
        let words: Vec<CString> =
            words.iter().map(|word| CString::new(word.as_bytes())).collect::<Result<_, _>>()?;
        let program = words.first().ok_or(io::ErrorKind::InvalidInput)?;
        let arguments: Vec<*const c_char> =
            words.iter().map(|word| word.as_ptr()).chain([std::ptr::null()]).collect();
        let (gate, childs_gate) = UnixStream::pair()?;
        let inheritance = Inheritance {
            mask: SignalSet::catchable().block(),
            sigchld_was_ignored: is_ignored(libc::SIGCHLD),
        };
        set_disposition(libc::SIGCHLD, libc::SIG_DFL);
        // Without this, an orphaned worker would only be taken for another job.
        _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
        // SAFETY: the child takes no lock and allocates nothing before it execs or exits.
        let forked = unsafe { libc::fork() };
        if forked < 0 {
            return Err(io::Error::last_os_error());
        }
        if let Some(pid) = Pid::from_raw(forked) {
            return Ok(Self { pid, gate });
        }
        drop(gate);
        if (&childs_gate).read_exact(&mut [0]).is_ok() {
            inheritance.restore();
            // SAFETY: the strings are alive and end in zero, and the list ends in a null pointer.
            unsafe { libc::execvp(program.as_ptr(), arguments.as_ptr()) };
            let code = io::Error::last_os_error().raw_os_error().unwrap_or(libc::ENOENT);
            _ = (&childs_gate).write_all(&code.to_ne_bytes());
        }
        exit_now(1)
    }

    /// Lets the command start, and fails if it could not be executed.
    pub fn release(mut self) -> io::Result<Child> {
        let mut code = [0; size_of::<c_int>()];
        // The gate closes without a word when the exec succeeds, or if a signal ended the child.
        match self.gate.write_all(&[0]).and_then(|()| self.gate.read_exact(&mut code)) {
            Ok(()) => Err(io::Error::from_raw_os_error(c_int::from_ne_bytes(code))),
            Err(_) => Ok(Child { pid: self.pid }),
        }
    }
}

/// Its PID stays its own until [`Self::reap`] has given its status.
pub struct Child {
    pid: Pid,
}

impl Child {
    pub fn pid(&self) -> u32 {
        self.pid.as_raw_pid().cast_unsigned()
    }

    pub fn is_in_our_process_group(&self) -> bool {
        // SAFETY: neither call takes a pointer. A group outside this PID namespace reads as 0.
        unsafe { libc::getpgid(self.pid.as_raw_pid()) == libc::getpgrp() }
    }

    pub fn signal(&self, signal: c_int) {
        // SAFETY: `kill` takes no pointers.
        unsafe { libc::kill(self.pid.as_raw_pid(), signal) };
    }

    /// Reaps every child that has ended, orphans included, and gives the status if this is one.
    pub fn reap(&self) -> Option<ExitStatus> {
        while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
            if pid == self.pid {
                return Some(ExitStatus::from_raw(status.as_raw()));
            }
        }
        None
    }
}
