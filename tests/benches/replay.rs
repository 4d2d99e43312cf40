//! A day of eight busy GPUs at 1 s: its size, and the time and memory that replaying it takes.
//! Then a week of the same in a folder, as the flight recorder leaves it: the time and memory that
//! opening it with its overview takes, with none of it in the page cache.
//!
//! `REPLAY_DAY_SECONDS` shortens the day, to try the benchmark itself.

#[path = "../it/digested.rs"]
mod digested;
#[path = "../it/player.rs"]
mod player;
#[path = "../it/synthetic.rs"]
#[expect(dead_code, reason = "only the tests need a run all at once")]
mod synthetic;

use std::error::Error;
use std::fs::{self, File};
use std::io::BufWriter;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;

use digested::{DigestingWriter, RunDigester, with_overview};
use gpulinktop::model::{HistoryPeriod, RecordedDevice, Series};
use gpulinktop::record::{Retention, RotatingWriter};
use gpulinktop::sample::{Frame, GpuId};
use gpulinktop::session::Options;
use gpulinktop::source::Move;
use gpulinktop::units::Bytes;
use player::{playhead, step};
use rustix::fs::{Advice, fadvise};
use synthetic::{Synthetic, at};

const DAYS_IN_A_WEEK: u64 = 7;
/// Every job ends after this many seconds and another starts, which gives the overview its marks.
const JOB_SECONDS: u64 = 600;

fn seconds_in_a_day() -> u64 {
    std::env::var("REPLAY_DAY_SECONDS").ok().and_then(|text| text.parse().ok()).unwrap_or(86_400)
}

fn record(path: &Path, day: u64) -> Result<(), Box<dyn Error>> {
    let mut source = Synthetic::new(8, 18);
    let mut writer = DigestingWriter::new(BufWriter::new(File::create(path)?), &source.model);
    let started = Instant::now();
    for second in 1..=day {
        let mut records = source.second(|_| {});
        if second % 3600 == 2 {
            records.extend(source.experiment("quick"));
        }
        writer.write(&records, &source.model);
    }
    let size = Bytes(writer.finish(&source.model).into_inner()?.metadata()?.len());
    let each = started.elapsed().as_secs_f64() * 1e3 / day as f64;
    println!("size on disk      {size}, {} B a frame", size.0 / day);
    println!("making and writing a frame  {each:.2} ms");
    Ok(())
}

fn replace_jobs(frame: &mut Frame) {
    for gpu in &mut frame.gpus {
        gpu.processes.iter_mut().flatten().for_each(|process| process.pid += 100);
    }
}

/// The last file is left unfinished, as it is while the recorder runs.
fn record_week(folder: &Path, week: u64) -> Result<(), Box<dyn Error>> {
    let (mut source, mut digester) = (Synthetic::new(8, 18), RunDigester::default());
    let mut writer = RotatingWriter::open(folder, Retention::default())?;
    writer.write(&source.machine())?;
    for second in 1..=week {
        let change = if second % JOB_SECONDS == 0 { replace_jobs } else { |_: &mut Frame| {} };
        let records = source.second(change);
        for record in records.iter().chain(&digester.observe(&source.model)) {
            writer.write(record)?;
        }
    }
    Ok(())
}

/// Nobody has read the recorder's files when an operator opens them.
fn drop_from_page_cache(folder: &Path) -> Result<(), Box<dyn Error>> {
    let mut size = Bytes::ZERO;
    for entry in fs::read_dir(folder)? {
        let file = File::open(entry?.path())?;
        file.sync_data()?;
        fadvise(&file, 0, None, Advice::DontNeed)?;
        size += Bytes(file.metadata()?.len());
    }
    println!("week: size on disk {size}");
    Ok(())
}

fn peak_resident() -> Option<Bytes> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    line.trim().trim_end_matches(" kB").parse().ok().map(Bytes::kib)
}

fn report(what: &str, figure: f64, target: f64, unit: &str) -> bool {
    let verdict = if figure < target { "ok" } else { "MISSED" };
    println!("{what:<17} {figure:.0} {unit}, target under {target} {unit}: {verdict}");
    figure < target
}

fn milliseconds_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

fn replay(path: &Path, day: u64) -> Result<bool, Box<dyn Error>> {
    let started = Instant::now();
    let mut player = player::replay(path, &Options::default())?;
    assert!(step(&mut player) && playhead(&player).end == Some(at(day)));
    let open = milliseconds_since(started);

    let mut random = fastrand::Rng::with_seed(1);
    let (mut seek, mut next) = (0.0_f64, 0.0_f64);
    for target in (0..40).map(|_| random.u64(1..day)).chain([day, 1]).map(at) {
        let started = Instant::now();
        player.seek(Move::Jump(target));
        seek = seek.max(milliseconds_since(started));
        assert_eq!(player.model.now(), target);
        let started = Instant::now();
        player.seek(Move::ToNextEvent);
        next = next.max(milliseconds_since(started));
    }

    player.seek(Move::Jump(at(1)));
    let started = Instant::now();
    while player.next_frame() {}
    assert!(player.model.now() == at(day) && player.notices().is_empty());
    println!("playing all of it {:.0} s", started.elapsed().as_secs_f64());
    let resident = peak_resident().ok_or("no VmHWM in /proc/self/status")?;
    Ok(report("open", open, 2000.0, "ms")
        & report("slowest seek", seek, 200.0, "ms")
        & report("slowest next event", next, 200.0, "ms")
        & report("peak resident", resident.in_mib(), 100.0, "MiB"))
}

fn open_week(folder: &Path, week: u64) -> Result<bool, Box<dyn Error>> {
    drop_from_page_cache(folder)?;
    let started = Instant::now();
    let (mut player, mut built) = with_overview(folder, &Options::default());
    assert!(step(&mut player));
    let open = milliseconds_since(started);

    assert_eq!(playhead(&player).end, Some(at(week)));
    let last_minute = HistoryPeriod { start: at(week - 60), end: at(week) };
    let series = Series::all_of(GpuId(7)).next().ok_or("a GPU has no series")?;
    assert!(
        built
            .overview()
            .history
            .summary(&RecordedDevice::Gpu(GpuId(7)), series, last_minute)
            .is_some()
    );
    assert!(built.overview().marks().len() as u64 >= week / JOB_SECONDS);

    let (mut random, mut seek) = (fastrand::Rng::with_seed(1), 0.0_f64);
    for target in (0..20).map(|_| random.u64(1..week)).chain([week]).map(at) {
        let started = Instant::now();
        player.seek(Move::Jump(target));
        built.pump(&mut player)?;
        seek = seek.max(milliseconds_since(started));
        assert_eq!(player.model.now(), target);
    }
    let resident = peak_resident().ok_or("no VmHWM in /proc/self/status")?;
    Ok(report("week: open with its overview", open, 2000.0, "ms")
        & report("week: slowest seek with its past", seek, 200.0, "ms")
        & report("week: peak resident", resident.in_mib(), 100.0, "MiB"))
}

/// Each replay gets a process of its own, so that the peak is its alone.
fn replay_in_a_process(path: &Path) -> Result<bool, Box<dyn Error>> {
    Ok(Command::new(std::env::current_exe()?).env("REPLAY_PATH", path).status()?.success())
}

fn make_and_replay(day: u64) -> Result<bool, Box<dyn Error>> {
    let scratch = tempfile::tempdir()?;
    let (file, folder) = (scratch.path().join("day.rec.zst"), scratch.path().join("week"));
    record(&file, day)?;
    let is_day_met = replay_in_a_process(&file)?;
    record_week(&folder, day * DAYS_IN_A_WEEK)?;
    Ok(replay_in_a_process(&folder)? && is_day_met)
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let day = seconds_in_a_day();
    let met = match std::env::var_os("REPLAY_PATH").as_deref().map(Path::new) {
        Some(folder) if folder.is_dir() => open_week(folder, day * DAYS_IN_A_WEEK)?,
        Some(file) => replay(file, day)?,
        None => make_and_replay(day)?,
    };
    Ok(if met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
