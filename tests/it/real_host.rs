//! The real host adapter, on this machine's own memory and on a child process.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use gpulinktop::collect::procfs;
use gpulinktop::driver::{Content, Termination, real};
use gpulinktop::units::Bytes;

#[test]
fn a_signal_reaches_the_process_only_while_it_is_the_same_one() {
    let host = real::drivers().host;
    // It waits for input that never comes.
    let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let (pid, _input) = (child.id(), child.stdin.take());
    let started = procfs::start_ticks(host.as_ref(), pid).unwrap();
    let signal = |how, ticks| {
        host.terminate(pid, how, &|| procfs::start_ticks(host.as_ref(), pid) == Some(ticks))
    };
    assert!(signal(Termination::Kill, started + 1).is_err());
    signal(Termination::Term, started).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
}

#[test]
fn host_memory_is_reachable_only_inside_a_live_buffer() {
    let (host, size, pattern) = (real::drivers().host, Bytes::kib(64), Content::Pattern(9));
    let (from, to) = (host.map(size).unwrap(), host.map(size).unwrap());
    host.write(from, size, pattern).unwrap();
    host.copy(to, from, size).unwrap();
    assert!(host.holds(to, size, pattern).unwrap());
    host.discard(to, size).unwrap();
    assert!(host.holds(to, size, Content::Filled(0)).unwrap());
    assert!(host.write(from + Bytes(8), size, pattern).is_err());
    host.unmap(from);
    assert!(host.holds(from, size, pattern).is_err());
}
