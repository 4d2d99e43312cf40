//! What the dashboard costs on the simulator: time to draw, bytes written, and time to answer.

#[path = "../it/screens/desk.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod desk;
#[path = "../it/terminal/pty.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod pty;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use desk::Desk;
use gpulinktop::dashboard::Frontend;
use gpulinktop::terminal::encode;
use gpulinktop::ui::ScreenBuffer;
use pty::Pty;
use ratatui::layout::Size;

const FRAMES: u32 = 120;
const USUAL: Size = Size::new(160, 48);
const LARGE: Size = Size::new(200, 50);
const IDLE: &str = "base = 'h100-vm'\nbackground = false";
const CROWDED: &str =
    "base = 'pcie-16'\n[[job]]\ncount = 63\nmemory = '200MiB'\ncommand = 'python worker.py'";

fn median(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e3
}

/// One line of the benchmark's output.
struct Figure {
    name: &'static str,
    value: f64,
    target: f64,
    unit: &'static str,
}

impl Figure {
    fn frame_time(name: &'static str, mut desk: Desk, target: f64) -> Self {
        Self { name, value: frame_time(&mut desk), target, unit: "ms a frame" }
    }

    fn output(name: &'static str, mut desk: Desk, target: f64) -> Self {
        Self { name, value: desk.output_rate(FRAMES) as f64, target, unit: "B/s" }
    }

    fn delay(name: &'static str, milliseconds: f64, target: f64) -> Self {
        Self { name, value: milliseconds, target, unit: "ms" }
    }

    fn is_missed(&self) -> bool {
        self.value > self.target
    }
}

/// A dashboard that has had these keys, with a frame each second.
fn desk(machine: &str, window: Size, keys: &str) -> Desk {
    let mut desk = Desk::every_second(machine);
    desk.resize(window.width, window.height).keys(keys).wait(5.0);
    desk
}

/// A dashboard whose charts have filled, so that every column of them scrolls.
fn settled(machine: &str, keys: &str) -> Desk {
    let mut desk = desk(machine, USUAL, keys);
    desk.wait(FRAMES.into());
    desk
}

/// Milliseconds to draw and encode a frame.
fn frame_time(desk: &mut Desk) -> f64 {
    let (mut shown, mut next) = (desk.cells(), ScreenBuffer::default());
    let (mut output, mut times) = (String::new(), Vec::new());
    for _ in 0..FRAMES {
        desk.wait(1.0);
        times.push(timed(|| draw_frame(desk, &shown, &mut next, &mut output)));
        std::mem::swap(&mut shown, &mut next);
    }
    median(times)
}

/// It is never inlined, so that a profile can tell it from the simulator.
#[inline(never)]
fn draw_frame(desk: &mut Desk, shown: &ScreenBuffer, next: &mut ScreenBuffer, output: &mut String) {
    next.clear_to(shown.size());
    desk.controller.draw(next);
    encode(shown, next, output);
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

fn main() -> ExitCode {
    let figures = [
        Figure::frame_time("one GPU at 160x48, idle", desk(IDLE, USUAL, ""), 0.2),
        Figure::frame_time("one GPU at 160x48, under load", desk(IDLE, USUAL, "c"), 0.2),
        Figure::frame_time("16 GPUs at 200x50, Traffic", desk("pcie-16", LARGE, "1"), 2.0),
        Figure::frame_time("16 GPUs at 200x50, Links", desk("pcie-16", LARGE, "2"), 2.0),
        Figure::frame_time("16 GPUs at 200x50, Memory", desk("pcie-16", LARGE, "3"), 2.0),
        Figure::frame_time("1,008 processes on 16 GPUs", desk(CROWDED, LARGE, "3"), 5.0),
        Figure::output("output, idle", desk(IDLE, USUAL, ""), 200.0),
        Figure::output("output, steady load", desk(IDLE, USUAL, "c"), 4000.0),
        Figure::output("output, a job's changing traffic", settled("h100-vm", ""), 4000.0),
        Figure::output("output, a training node of 8 GPUs", settled("hgx-h100", ""), 4000.0),
        Figure::output("output, the Job tab", settled("pageable-job", "6"), 4000.0),
        Figure::delay("slowest key, driver hung", key_with_hung_driver(), 20.0),
        Figure::delay("until the GPU is on screen", start_up(), 40.0),
    ];
    for figure @ Figure { name, value, target, unit } in &figures {
        let mark = if figure.is_missed() { "  MISSED" } else { "" };
        println!("{name:34}{value:9.2} {unit:11} target {target}{mark}");
    }
    ExitCode::from(u8::from(figures.iter().any(Figure::is_missed)))
}
