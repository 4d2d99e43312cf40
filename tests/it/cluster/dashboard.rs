//! The real dashboard on a cluster, in a pseudo-terminal.

use rustix::process::{Pid, Signal, kill_process};

use super::via::{Hosts, is_running};
use crate::simulation::{based, quiet};
use crate::terminal::pty::Pty;

fn start(arguments: &[&str]) -> Pty {
    Pty::start(tempfile::tempdir().expect("a folder"), env!("CARGO_BIN_EXE_gpulinktop"), arguments)
}

pub fn watch(hosts: &Hosts, more: &[&str]) -> Pty {
    start(&[&["--demo=m.toml", "--interval=200ms", &hosts.via()], more].concat())
}

#[test]
fn enter_opens_a_host_with_its_scope_and_its_loads_and_escape_stops_them() {
    let hosts = Hosts::new().with("a b", &based("pageable-job", ""));
    let mut pty = watch(&hosts, &["--hosts=a,b", "--allow-busy"]);
    pty.shows("2 GPUs").keys("j\r").shows("Esc hosts").shows("simulated  b");
    pty.keys("6").shows("slow copies").keys("1c").shows("host:gpu0").shows("verified");
    pty.keys("4\r").shows("both ways");
    pty.keys("1c").shows("host:gpu0").keys("\x1b").shows("Enter open");
    pty.until("the load to stop", |pty| !pty.screen().contents().contains("of our loads"));
    pty.keys("\r").shows("Esc hosts").keys("4").shows("both ways");
    pty.keys("q").exits_with(0).is_restored();
}

#[test]
fn a_busy_gpu_on_a_host_is_loaded_only_after_the_question() {
    let hosts = Hosts::new().with("a", &quiet("h100-vm", "[[job]]\nmemory = '9GiB'\nstays = true"));
    let mut pty = watch(&hosts, &["--hosts=a"]);
    pty.shows("1 GPU")
        .keys("\r")
        .shows("Esc hosts")
        .keys("c")
        .shows(" yes")
        .keys("y")
        .shows("verified");
}

#[test]
fn a_host_that_dies_while_open_leads_back_to_the_overview_and_then_returns() {
    let hosts = Hosts::new().with("a b", &quiet("h100-vm", ""));
    let mut pty = watch(&hosts, &["--hosts=a,b", "--load=host:gpu0"]);
    pty.shows("2 flows of our loads").keys("\r").shows("Esc hosts");
    let hosts = hosts.with_script("a", "[ -e back ] || { echo 'No route to host' >&2; exit 255; }");
    kill_process(Pid::from_raw(hosts.agent_pid("a").unwrap()).unwrap(), Signal::KILL).unwrap();
    pty.shows("The connection to a was lost").shows("1 of 2 hosts").shows("No route to host");
    let _hosts = hosts.0.with("a/back", "");
    pty.shows("2 GPUs").shows("1 flow of our loads").keys("x");
    pty.until("the loads to stop", |pty| !pty.screen().contents().contains("of our loads"));
}

#[test]
fn no_agent_outlives_a_viewer_that_is_killed() {
    let hosts = Hosts::new().with("a", &quiet("h100-vm", ""));
    // The agent is then no child of the viewer, and gets no signal from its death.
    let hosts = hosts.with_script("a", "exec 3<&0; \"$@\" <&3 & echo $! >agent.pid; wait; exit");
    let mut pty = watch(&hosts, &["--hosts=a", "--load=host:gpu0"]);
    pty.shows("1 flow of our loads");
    let agent = hosts.agent_pid("a").unwrap();
    assert!(is_running(agent));
    pty.signal(Signal::KILL).until("the agent to end", |_| !is_running(agent));
}

#[test]
fn a_prompt_never_reaches_the_terminal() {
    let hosts = Hosts::new()
        .with_script("a", "echo Password: >/dev/tty || echo 'no terminal' >&2; exit 255");
    let mut pty = watch(&hosts, &["--hosts=a"]);
    assert!(!pty.shows("no terminal").screen().contents().contains("Password"));
}

#[test]
fn the_dashboard_records_a_cluster_whose_replay_opens_each_host() {
    let hosts = Hosts::new().with("a", &based("h100-nvl", "")).with("b", &based("slow-link", ""));
    let folder = hosts.0.path().join("run");
    let mut pty = watch(&hosts, &["--hosts=a,b", &format!("--record={}", folder.display())]);
    pty.shows("pcie-link-slow")
        .keys("\r")
        .shows("Esc hosts")
        .shows("2x16!")
        .keys("q")
        .exits_with(0);
    let mut pty = start(&[&format!("--replay={}", folder.display())]);
    pty.shows("REPLAY")
        .shows("ended")
        .shows("pcie-link-slow")
        .keys("\r")
        .shows("Esc hosts")
        .shows("2x16!");
    pty.keys("\x1b").shows("Enter open").keys("0").shows("paused").keys("q").exits_with(0);
    let complaints = hosts.0.run("--replay run stat --count 1").stderr;
    assert_eq!(String::from_utf8_lossy(&complaints), "");
}

#[test]
fn a_fault_is_not_forgotten_when_its_host_reconnects() {
    let xid = crate::diagnosis::fault("xid", "gpus = [0]; code = 48; after = '1s'");
    let hosts = Hosts::new().with("a", &quiet("h100-vm", "")).with("b", &quiet("h100-vm", &xid));
    let mut pty = watch(&hosts, &["--hosts=a,b"]);
    pty.shows("Xid 48");
    let hosts = hosts.with("b", &quiet("h100-nvl", ""));
    kill_process(Pid::from_raw(hosts.agent_pid("b").unwrap()).unwrap(), Signal::KILL).unwrap();
    pty.shows("3 GPUs").shows("Xid 48");
}
