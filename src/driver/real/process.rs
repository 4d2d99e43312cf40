//! What this process does to itself, and to the helpers that it starts.

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{
    Resource, Rlimit, Signal, getrlimit, set_parent_process_death_signal, setrlimit, setsid,
};

/// Ends the process without running the driver's exit handlers, which hang if a GPU has.
pub fn exit_now(status: u8) -> ! {
    // SAFETY: `_exit` takes no pointers and does not return.
    unsafe { libc::_exit(status.into()) }
}

/// Says whether the process was started with `signal` ignored, as `nohup` does for SIGHUP.
pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all-zero is a valid `sigaction`, and with a null new action the call only reads.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}

/// Starts the command without a controlling terminal, so that neither it nor anything that it starts
/// can prompt on ours. With `dies_with_thread`, it gets SIGTERM when the thread that spawned it ends,
/// even if that is because this process was killed.
pub fn detach(command: &mut Command, dies_with_thread: bool) {
    let in_child = move || {
        setsid()?;
        Ok(set_parent_process_death_signal(dies_with_thread.then_some(Signal::TERM))?)
    };
    // SAFETY: the child makes two system calls, and neither takes a lock nor allocates.
    unsafe { command.pre_exec(in_child) };
}

/// Raises the limit on open files to `wanted`, as far as that needs no privilege.
pub fn allow_open_files(wanted: u64) {
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < wanted) {
        let current = Some(limit.maximum.map_or(wanted, |maximum| maximum.min(wanted)));
        // If this fails, the hosts that find no descriptor say so.
        _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}
