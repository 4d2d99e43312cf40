//! Signals that are blocked and then taken one at a time, together with who sent them.

use std::time::Duration;

use libc::c_int;

/// These keep their usual effect: a fault must end the process, and a background job that touches
/// the terminal must stop as a whole.
const NEVER_BLOCKED: [c_int; 8] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGTRAP,
    libc::SIGSYS,
    libc::SIGTTIN,
    libc::SIGTTOU,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrival {
    pub signal: c_int,
    /// This is 0 for the terminal, and for a process outside this PID namespace.
    pub sender: u32,
}

#[derive(Clone, Copy)]
pub struct SignalSet(libc::sigset_t);

impl SignalSet {
    fn empty() -> Self {
        // SAFETY: all-zero is the empty set.
        Self(unsafe { std::mem::zeroed() })
    }

    pub fn only(signal: c_int) -> Self {
        let mut set = Self::empty();
        // SAFETY: the set is valid, and a number that is no signal is refused.
        unsafe { libc::sigaddset(&raw mut set.0, signal) };
        set
    }

    /// Every signal that one process may send another to be caught.
    pub fn catchable() -> Self {
        let mut set = Self::empty();
        // SAFETY: the set is valid, and so are the signals.
        unsafe {
            libc::sigfillset(&raw mut set.0);
            for signal in NEVER_BLOCKED {
                libc::sigdelset(&raw mut set.0, signal);
            }
        }
        set
    }

    /// Blocks these in this thread and in those that it starts, and returns the mask that was.
    pub fn block(&self) -> Self {
        self.change_mask(libc::SIG_BLOCK)
    }

    pub(super) fn become_the_mask(&self) {
        self.change_mask(libc::SIG_SETMASK);
    }

    fn change_mask(&self, how: c_int) -> Self {
        let mut earlier = Self::empty();
        // SAFETY: both sets are valid.
        unsafe { libc::pthread_sigmask(how, &raw const self.0, &raw mut earlier.0) };
        earlier
    }

    /// Takes one of these signals, which must be blocked, if one comes within `patience`.
    pub fn take(&self, patience: Duration) -> Option<Arrival> {
        let timeout = libc::timespec {
            tv_sec: patience.as_secs().try_into().unwrap_or(libc::time_t::MAX),
            tv_nsec: patience.subsec_nanos().into(),
        };
        // SAFETY: all-zero is a valid `siginfo_t`, the pointers are valid for the call, and the
        // sender's field is a plain integer whatever kind of signal came.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let signal = libc::sigtimedwait(&raw const self.0, &raw mut info, &raw const timeout);
            (signal > 0).then(|| Arrival { signal, sender: info.si_pid().cast_unsigned() })
        }
    }
}

/// `action` is `SIG_DFL` or `SIG_IGN`.
pub(super) fn set_disposition(signal: c_int, action: libc::sighandler_t) {
    // SAFETY: neither action runs any code.
    unsafe { libc::signal(signal, action) };
}

/// Lets a blocked signal have its effect on this process once. If that is to stop it, this returns
/// when the process is continued.
pub fn undergo(signal: c_int) {
    let mask = SignalSet::only(signal).change_mask(libc::SIG_UNBLOCK);
    // SAFETY: `raise` takes no pointers.
    unsafe { libc::raise(signal) };
    mask.become_the_mask();
}

/// Ends this process by the signal, without a core file. It returns if the signal cannot do that,
/// as in the first process of a container.
pub fn die_by(signal: c_int) {
    _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    set_disposition(signal, libc::SIG_DFL);
    undergo(signal);
}
