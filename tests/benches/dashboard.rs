//! What the dashboard costs on the simulator: time to draw, bytes written, and time to answer.

#[path = "../it/screens/desk.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod desk;
#[path = "../it/terminal/pty.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod pty;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use desk::{Desk, Setup};
use gpulinktop::session::Options;
use gpulinktop::terminal::encode;
use pty::Pty;
use ratatui::buffer::Buffer;

const FRAMES: u32 = 120;
const IDLE: &str = "base = 'h100-vm'\nbackground = false";
const CROWDED: &str =
    "base = 'pcie-16'\n[[job]]\ncount = 63\nmemory = '200MiB'\ncommand = 'python worker.py'";

fn median(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e3
}

/// Milliseconds to draw and encode a frame, and bytes a second, with a frame each second.
fn frames(machine: &str, (width, height): (u16, u16), keys: &str) -> (f64, f64) {
    let options = Options { interval: Duration::from_secs(1), ..Options::default() };
    let mut desk = Desk::with(machine, Setup { options, ..Setup::default() });
    let mut shown = desk.resize(width, height).keys(keys).wait(5.0).cells();
    let (mut next, mut output, mut times) = (Buffer::empty(shown.area), String::new(), Vec::new());
    for _ in 0..FRAMES {
        desk.wait(1.0);
        let started = Instant::now();
        next.reset();
        desk.controller.draw(&mut next);
        encode(&shown, &next, &mut output);
        times.push(started.elapsed());
        std::mem::swap(&mut shown, &mut next);
    }
    (median(times), output.len() as f64 / f64::from(FRAMES))
}

fn real_binary(machine: &str) -> Pty {
    let folder = tempfile::tempdir().expect("a temporary folder");
    std::fs::write(folder.path().join("machine.toml"), machine).expect("room for a file");
    Pty::start(folder, env!("CARGO_BIN_EXE_gpulinktop"), &["--demo=machine.toml"])
}

fn timed(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}

/// The slowest of a hundred keys, from the keyboard to the screen.
fn key_with_hung_driver() -> f64 {
    let mut pty = real_binary("base = 'hgx-h100'\n[[fault]]\nkind = 'stuck-calls'\nafter = '1s'");
    pty.shows("7 H100").shows("stale");
    let keys = [("2", "Overview"), ("1", "PCIe in")].into_iter().cycle().take(100);
    let slowest = keys.map(|(key, effect)| timed(|| _ = pty.keys(key).shows(effect))).max();
    slowest.unwrap_or_default().as_secs_f64() * 1e3
}

fn time_to_first_screen() -> Duration {
    let started = Instant::now();
    let mut pty = real_binary(IDLE);
    pty.shows("H100");
    started.elapsed()
}

fn start_up() -> f64 {
    median((0..9).map(|_| time_to_first_screen()).collect())
}

fn frame_time_on_sixteen(keys: &str) -> f64 {
    frames("pcie-16", (200, 50), keys).0
}

fn main() -> ExitCode {
    let (idle, loaded) = (frames(IDLE, (160, 48), ""), frames(IDLE, (160, 48), "c"));
    let figures = [
        ("one GPU at 160x48, idle", idle.0, 0.2, "ms a frame"),
        ("one GPU at 160x48, under load", loaded.0, 0.2, "ms a frame"),
        ("16 GPUs at 200x50, Traffic", frame_time_on_sixteen("1"), 2.0, "ms a frame"),
        ("16 GPUs at 200x50, Links", frame_time_on_sixteen("2"), 2.0, "ms a frame"),
        ("16 GPUs at 200x50, Memory", frame_time_on_sixteen("3"), 2.0, "ms a frame"),
        ("1,008 processes on 16 GPUs", frames(CROWDED, (200, 50), "3").0, 5.0, "ms a frame"),
        ("output, idle", idle.1, 200.0, "B/s"),
        ("output, steady load", loaded.1, 4000.0, "B/s"),
        ("output, a job's changing traffic", frames("h100-vm", (160, 48), "").1, 4000.0, "B/s"),
        ("slowest key, driver hung", key_with_hung_driver(), 20.0, "ms"),
        ("until the GPU is on screen", start_up(), 40.0, "ms"),
    ];
    for (name, value, target, unit) in figures {
        println!(
            "{name:34}{value:9.2} {unit:11} target {target}{}",
            if value > target { "  MISSED" } else { "" }
        );
    }
    ExitCode::from(u8::from(figures.iter().any(|figure| figure.1 > figure.2)))
}
