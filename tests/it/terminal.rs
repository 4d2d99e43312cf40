//! The real binary in a pseudo-terminal: however it ends, the loads stop and the terminal is sound.

mod panics;
pub mod pty;

use gpulinktop::sample::EventKind;
use gpulinktop::session::Options;
use pty::Pty;
use rustix::process::Signal;
use rustix::termios::{Action, tcflow};
use vt100::MouseProtocolMode;

use crate::side_by_side::side_by_side;

const BINARY: &str = env!("CARGO_BIN_EXE_gpulinktop");
/// It keeps the screen changing, and is recorded so that its end can be seen without one.
const LOADED: [&str; 5] =
    ["--demo=h100-nvl", "--interval=100ms", "--load=host:gpu0", "--record", "run.zst"];

fn start(program: &str, arguments: &[&str]) -> Pty {
    Pty::start(tempfile::tempdir().expect("a temporary folder"), program, arguments)
}

fn on_machine(file: &str) -> Pty {
    let folder = tempfile::tempdir().expect("a temporary folder");
    std::fs::write(folder.path().join("machine.toml"), file).expect("room for a file");
    Pty::start(folder, BINARY, &["--demo=machine.toml", "--interval=100ms"])
}

fn load_has_stopped(pty: &mut Pty) -> bool {
    let Ok(mut player) = crate::player::replay(&pty.path("run.zst"), &Options::default()) else {
        return false;
    };
    while player.next_frame() {}
    player.model.journal.of_kind(EventKind::LoadStop).next().is_some()
}

#[test]
fn the_quit_keys_and_signals_stop_the_load_and_restore_the_terminal() {
    let endings = [
        Ok("q"),
        Ok("l\x03"),
        Err(Signal::TERM),
        Err(Signal::INT),
        Err(Signal::HUP),
        Err(Signal::QUIT),
    ];
    side_by_side(endings, |ending| {
        let mut pty = start(BINARY, &LOADED);
        assert!(pty.shows("verified").screen().alternate_screen() && !pty.is_cooked());
        match ending {
            Ok(keys) => pty.keys(keys),
            Err(signal) => pty.signal(signal),
        };
        assert!(load_has_stopped(pty.exits_with(0).is_restored()), "{ending:?}");
    });
}

#[test]
fn a_hang_up_ends_it_when_sighup_is_delivered() {
    assert!(load_has_stopped(start(BINARY, &LOADED).shows("verified").hang_up().exits_with(0)));
}

#[test]
fn a_hang_up_ends_it_when_sighup_never_comes() {
    // The shell leads the session, so the signal goes to it alone.
    let script = ["-c", "trap '' HUP; \"$@\"; exit $?", "sh", BINARY];
    let mut pty = start("sh", &[&script[..], &LOADED].concat());
    assert!(load_has_stopped(pty.shows("verified").hang_up().exits_with(0)));
}

#[test]
fn ctrl_z_stops_the_loads_and_gives_the_shell_a_sound_terminal() {
    let script = ["-mc", "\"$@\"; echo suspended; read go; fg", "sh", BINARY];
    let mut pty = start("sh", &[&script[..], &LOADED].concat());
    pty.shows("verified").keys("\x1a").shows("suspended").is_restored();
    pty.keys("\n").shows("done").keys("q").exits_with(0).is_restored();
}

#[test]
fn kill_ends_a_suspended_dashboard() {
    // As in an interactive shell, SIGCONT follows SIGTERM. The line that is typed meanwhile waits
    // for the shell, and must not stop the dashboard again.
    let script =
        "\"$@\"; echo suspended; read go; kill %1; bg; wait %1; echo ended with $?; read go";
    let mut pty = start("sh", &[&["-mc", script, "sh", BINARY][..], &LOADED].concat());
    pty.shows("verified").keys("\x1a").shows("suspended").keys("\nunread\n");
    assert!(load_has_stopped(pty.shows("ended with 0").exits_with(0).is_restored()));
}

#[test]
fn a_paste_that_never_ends_swallows_neither_q_nor_ctrl_c() {
    start(BINARY, &LOADED).shows("verified").keys("\x1b[200~text\x03").exits_with(0).is_restored();
    let mut pty = start(BINARY, &LOADED);
    pty.shows("verified").keys("\x1b[200~text");
    pty.until("q to be heard", |pty| !pty.keys("q").screen().alternate_screen()).exits_with(0);
}

#[test]
fn with_no_terminal_for_keys_it_says_so() {
    let script = ["-c", "setsid -w \"$@\" </dev/null", "sh", BINARY, "--demo"];
    start("sh", &script).shows("needs a terminal").exits_with(1);
}

#[test]
fn ctrl_z_with_no_shell_only_stops_the_loads() {
    start(BINARY, &LOADED)
        .shows("verified")
        .keys("\x1a")
        .shows("no shell")
        .shows("done")
        .keys("q")
        .exits_with(0);
}

#[test]
fn a_blocked_terminal_delays_neither_stopping_nor_quitting() {
    let mut pty = start(BINARY, &LOADED);
    tcflow(&pty.shows("verified").device, Action::OOff).unwrap();
    pty.keys("\x0cx").until("the load to stop", load_has_stopped);
    tcflow(&pty.device, Action::OOn).unwrap();
    tcflow(&pty.shows("done").device, Action::OOff).unwrap();
    assert!(pty.keys("\x0cq").exits_with(0).is_cooked());
}

#[test]
fn keys_and_quitting_work_while_the_driver_is_stuck() {
    let stuck = "base = 'h100-nvl'\n[[fault]]\nkind = 'stuck-calls'\n";
    on_machine(stuck).shows("Starting").keys("q").exits_with(0).is_restored();
    let mut later = on_machine(&format!("{stuck}after = '3s'"));
    later
        .shows("PCIe in")
        .shows("stale")
        .keys("c?")
        .shows("Help")
        .keys("q")
        .exits_with(0)
        .is_restored();
}

#[test]
fn an_error_at_the_start_is_printed_on_a_sound_terminal() {
    start(BINARY, &["--demo=driver-mismatch"]).exits_with(3).shows("version").is_restored();
}

#[test]
fn with_no_gpu_the_demo_opens_under_a_banner_on_every_tab() {
    // An empty folder stands in for sysfs. A machine with a driver has no fallback to show.
    let mut pty = start("env", &["GPULINKTOP_HOST_ROOT=.", BINARY]);
    if std::path::Path::new("/proc/driver/nvidia").exists() {
        pty.shows("LIVE").keys("q").exits_with(0);
        return;
    }
    for (key, title) in [("1", "PCIe in"), ("3", "GiB used"), ("5", "Findings")] {
        pty.shows("simulated").keys(key).shows(title).shows("No NVIDIA GPU or driver");
    }
    pty.keys("q").exits_with(0);
}

fn shows_scribble(pty: &mut Pty) -> bool {
    pty.screen().contents().contains("scribble")
}

#[test]
fn resizes_redraws_and_the_mouse_reach_the_dashboard() {
    let mut pty = start(BINARY, &["--demo"]);
    pty.shows("7 H100")
        .resize(40, 10)
        .shows("too small")
        .resize(120, 35)
        .shows("Findings and events");
    assert!(shows_scribble(pty.scribble("\x1b[35;90Hscribble")));
    pty.keys("\x0c").until("a fresh screen", |pty| !shows_scribble(pty));
    pty.keys("\x1b[<0;5;6M").shows("gpu3 PCIe").keys("m").shows("The mouse is off");
    assert_eq!(pty.screen().mouse_protocol_mode(), MouseProtocolMode::None);
}

#[test]
fn a_key_saves_history_that_replays() {
    let mut pty = start(BINARY, &["--demo=h100-nvl"]);
    pty.shows("mean").keys("w").shows("Saved the last").keys("q").exits_with(0);
    let saved = std::fs::read_dir(pty.folder.path()).unwrap().next().unwrap().unwrap().path();
    let mut replay = start(BINARY, &["--replay", saved.to_str().unwrap()]);
    replay.shows("REPLAY: simulated").shows("ended").keys("q").exits_with(0).is_restored();
}
