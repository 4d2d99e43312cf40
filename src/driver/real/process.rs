//! What this process does to itself.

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
