//! What the viewer of a large cluster costs, and what each host sends.
//!
//! `cargo bench --bench cluster`. A real agent's stream is recorded first. The real dashboard then
//! watches hundreds of hosts, each a small process that plays that stream at its own pace.

#[path = "../it/terminal/pty.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod pty;

use std::error::Error;
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use gpulinktop::cluster::{ClusterModel, GpuCounts, HostStanding, HostState};
use gpulinktop::driver::read_kib_field;
use gpulinktop::remote::protocol::{AgentMessage, Assignment, HEARTBEAT_EVERY, Request};
use gpulinktop::remote::{Received, StreamDecoder};
use gpulinktop::units::Moment;
use pty::Pty;
use serde::{Deserialize, Serialize};

type Outcome<T> = Result<T, Box<dyn Error>>;

const BINARY: &str = env!("CARGO_BIN_EXE_gpulinktop");
const INTERVAL: Duration = Duration::from_secs(1);
const RECORDED_FOR: Duration = Duration::from_secs(30);
const SETTLING: Duration = Duration::from_secs(3);
const MEASURED_FOR: Duration = Duration::from_secs(12);
const HOSTS: usize = 256;
const PAIRS: usize = 7;

#[derive(Serialize, Deserialize)]
struct StreamPiece {
    at: Duration,
    bytes: Vec<u8>,
}

fn record_agent(is_recorded: bool) -> std::io::Result<Vec<StreamPiece>> {
    let mut command = Command::new(BINARY);
    command.args(["--demo", "agent", "--protocol=1"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut agent = command.spawn()?;
    let (mut input, mut output) =
        agent.stdin.take().zip(agent.stdout.take()).ok_or(std::io::ErrorKind::BrokenPipe)?;
    let assignment = Assignment {
        interval: INTERVAL,
        eager: true,
        sends_briefs: true,
        is_recorded,
        ..Assignment::default()
    };
    let began = Instant::now();
    std::thread::spawn(move || -> std::io::Result<()> {
        writeln!(input, "{}", serde_json::to_string(&Request::Begin(assignment))?)?;
        while began.elapsed() < RECORDED_FOR {
            std::thread::sleep(HEARTBEAT_EVERY);
            writeln!(input, "{}", serde_json::to_string(&Request::Heartbeat)?)?;
        }
        Ok(())
    });
    let (mut pieces, mut bytes) = (Vec::new(), vec![0; 1 << 16]);
    while let count @ 1.. = output.read(&mut bytes)? {
        pieces.push(StreamPiece { at: began.elapsed(), bytes: bytes[..count].to_vec() });
    }
    agent.wait()?;
    Ok(pieces)
}

/// This is what each host runs in place of an agent.
fn play_stream(path: &str) -> Outcome<()> {
    let pieces: Vec<StreamPiece> = serde_json::from_slice(&std::fs::read(path)?)?;
    std::thread::spawn(|| {
        _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        std::process::exit(0);
    });
    let (began, mut out) = (Instant::now(), std::io::stdout());
    for piece in pieces {
        std::thread::sleep(piece.at.saturating_sub(began.elapsed()));
        out.write_all(&piece.bytes).and_then(|()| out.flush())?;
    }
    Ok(())
}

fn kilobytes_a_second(pieces: &[StreamPiece]) -> f64 {
    pieces.iter().map(|piece| piece.bytes.len()).sum::<usize>() as f64
        / 1e3
        / RECORDED_FOR.as_secs_f64()
}

fn cpu_seconds(pid: u32) -> Outcome<f64> {
    let mut nanoseconds = 0.0;
    for thread in std::fs::read_dir(format!("/proc/{pid}/task"))? {
        let times = std::fs::read_to_string(thread?.path().join("schedstat"))?;
        nanoseconds += times.split(' ').next().unwrap_or_default().parse::<f64>()?;
    }
    Ok(nanoseconds / 1e9)
}

fn resident_mib(pid: u32) -> Outcome<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    Ok(read_kib_field(&status, "VmRSS").ok_or("no VmRSS")?.in_mib())
}

struct ViewerCost {
    percent_of_core: f64,
    resident_mib: f64,
    slowest_key_ms: f64,
}

fn slowest_key(pty: &mut Pty) -> Duration {
    let legends = ["NVLink, of its", "PCIe, of its", "memory used", "clock, of its", "kernels run"];
    let times = legends.into_iter().cycle().take(100).map(|legend| {
        std::thread::sleep(Duration::from_millis(20));
        let pressed = Instant::now();
        pty.keys("\t").shows(legend);
        pressed.elapsed()
    });
    times.max().unwrap_or_default()
}

fn watch(hosts: usize, stream: &Path, more: &[&str]) -> Outcome<ViewerCost> {
    let via =
        format!("--via={} play {} {{}}", std::env::current_exe()?.display(), stream.display());
    let list = format!("--hosts=n[001-{hosts}]");
    let mut pty =
        Pty::start(tempfile::tempdir()?, BINARY, &[&[&list, &via, "--interval=1s"], more].concat());
    let all_there = format!(" {hosts} hosts  {} GPUs", hosts * 8);
    pty.resize(200, 50).shows(&all_there);
    let (pid, settled) = (pty.pid(), Instant::now() + SETTLING);
    pty.until("it to settle", |_| Instant::now() >= settled);
    let (spent, began) = (cpu_seconds(pid)?, Instant::now());
    pty.until("the time to pass", |_| began.elapsed() >= MEASURED_FOR);
    let percent_of_core = (cpu_seconds(pid)? - spent) / began.elapsed().as_secs_f64() * 100.0;
    let slowest_key_ms = slowest_key(&mut pty).as_secs_f64() * 1e3;
    let cost = ViewerCost { percent_of_core, resident_mib: resident_mib(pid)?, slowest_key_ms };
    pty.shows(&all_there).keys("q").exits_with(0);
    Ok(cost)
}

/// The costs of a viewer of all the hosts, and of one with a quarter of them.
struct PairOfViewers {
    few: ViewerCost,
    many: ViewerCost,
}

impl PairOfViewers {
    fn growth_of_cpu(&self) -> f64 {
        self.many.percent_of_core / self.few.percent_of_core
    }
}

/// A shared machine's speed drifts by more than the margin of the target, so one pair says little.
fn median_pair(stream: &Path) -> Outcome<PairOfViewers> {
    let mut pairs = Vec::new();
    for _ in 0..PAIRS {
        let (few, many) = (watch(HOSTS / 4, stream, &[])?, watch(HOSTS, stream, &[])?);
        println!("CPU of a pair: {:.2}% and {:.2}%", few.percent_of_core, many.percent_of_core);
        pairs.push(PairOfViewers { few, many });
    }
    pairs.sort_by(|one, other| one.growth_of_cpu().total_cmp(&other.growth_of_cpu()));
    Ok(pairs.swap_remove(PAIRS / 2))
}

/// The memory that the hosts' histories gain until they are full, after six hours.
fn growth_of_history(pieces: &[StreamPiece]) -> Outcome<f64> {
    let (mut decoder, mut brief) = (StreamDecoder::default(), None);
    for piece in pieces {
        decoder.feed(&piece.bytes, Moment::START + piece.at, &mut |received| {
            if let Received::Message(AgentMessage::Brief(latest)) = received {
                brief = Some(latest);
            }
        })?;
    }
    let mut model = ClusterModel::new(vec!["n".into(); HOSTS], INTERVAL, GpuCounts::Alike);
    model.update(vec![
        HostStanding { state: HostState::Answering, brief, recording_trouble: None };
        HOSTS
    ]);
    let before = resident_mib(std::process::id())?;
    for second in 1..7 * 3600 {
        model.extend_history(Moment::START + INTERVAL * second, INTERVAL);
    }
    Ok(resident_mib(std::process::id())? - before)
}

/// Returns whether the target was met.
fn report(name: &str, value: f64, unit: &str, target: f64) -> bool {
    let mark = if value > target { "  MISSED" } else { "" };
    println!("{name:52}{value:8.2} {unit:12} target {target}{mark}");
    value <= target
}

fn main() -> Outcome<ExitCode> {
    if let [_, command, path, ..] = &std::env::args().collect::<Vec<_>>()[..]
        && command == "play"
    {
        return play_stream(path).map(|()| ExitCode::SUCCESS);
    }
    let whole = std::thread::spawn(|| record_agent(true));
    let (briefs, whole) = (record_agent(false)?, whole.join().map_err(|_| "a panic")??);
    let folder = tempfile::tempdir()?;
    let [briefs_file, whole_file] = ["briefs", "whole"].map(|name| folder.path().join(name));
    std::fs::write(&briefs_file, serde_json::to_vec(&briefs)?)?;
    std::fs::write(&whole_file, serde_json::to_vec(&whole)?)?;
    let pair = median_pair(&briefs_file)?;
    let PairOfViewers { few, many } = &pair;
    let growth = growth_of_history(&briefs)?;
    let met = [
        report("a host sends, for the overview", kilobytes_a_second(&briefs), "kB/s", 5.0),
        report("a host sends, while open or recorded", kilobytes_a_second(&whole), "kB/s", 5.0),
        report("256 hosts: CPU", many.percent_of_core, "% of a core", 10.0),
        report("256 hosts: resident memory", many.resident_mib, "MiB", 300.0),
        report(
            "256 hosts: the same with six hours of history",
            many.resident_mib + growth,
            "MiB",
            300.0,
        ),
        report("256 hosts: the slowest of 100 keys", many.slowest_key_ms, "ms", 20.0),
        report("CPU for 256 hosts over that for 64", pair.growth_of_cpu(), "times", 4.0),
        report(
            "memory for 256 hosts over that for 64",
            many.resident_mib / few.resident_mib,
            "times",
            4.0,
        ),
    ];
    let recording = watch(HOSTS / 4, &whole_file, &["--record=run"])?;
    println!(
        "64 hosts, all recorded: {:.1}% of a core, {:.0} MiB",
        recording.percent_of_core, recording.resident_mib
    );
    Ok(ExitCode::from(u8::from(met.contains(&false))))
}
