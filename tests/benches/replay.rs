//! A day of eight busy GPUs at 1 s: its size, and the time and memory that replaying it takes.

#[path = "../it/player.rs"]
mod player;
#[path = "../it/synthetic.rs"]
mod synthetic;

use std::error::Error;
use std::fs::File;
use std::io::BufWriter;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;

use gpulinktop::record::Writer;
use gpulinktop::session::Options;
use gpulinktop::source::Move;
use gpulinktop::units::Bytes;
use player::{playhead, step};
use synthetic::{Synthetic, at};

const DAY: u64 = 86_400;

fn record(path: &Path) -> Result<(), Box<dyn Error>> {
    let mut source = Synthetic::new(8, 18);
    let mut writer = Writer::new(BufWriter::new(File::create(path)?))?;
    let started = Instant::now();
    source.run(2).iter().try_for_each(|record| writer.write(record))?;
    for second in 3..=DAY {
        let mut records = source.second(|_| {});
        if second % 3600 == 0 {
            records.extend(source.experiment("quick"));
        }
        records.iter().try_for_each(|record| writer.write(record))?;
    }
    let size = Bytes(writer.finish()?.into_inner()?.metadata()?.len());
    let each = started.elapsed().as_secs_f64() * 1e3 / DAY as f64;
    println!("size on disk      {size}, {} B a frame", size.0 / DAY);
    println!("making and writing a frame  {each:.2} ms");
    Ok(())
}

fn peak_resident() -> Option<Bytes> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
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

fn replay(path: &Path) -> Result<bool, Box<dyn Error>> {
    let started = Instant::now();
    let mut player = player::replay(path, &Options::default())?;
    assert!(step(&mut player) && playhead(&player).end == Some(at(DAY)));
    let open = milliseconds_since(started);

    let mut random = fastrand::Rng::with_seed(1);
    let (mut seek, mut next) = (0.0_f64, 0.0_f64);
    for target in (0..40).map(|_| random.u64(1..DAY)).chain([DAY, 1]).map(at) {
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
    assert!(player.model.now() == at(DAY) && player.notices().is_empty());
    println!("playing all of it {:.0} s", started.elapsed().as_secs_f64());
    let resident = peak_resident().ok_or("no VmHWM in /proc/self/status")?;
    Ok(report("open", open, 2000.0, "ms")
        & report("slowest seek", seek, 200.0, "ms")
        & report("slowest next event", next, 200.0, "ms")
        & report("peak resident", resident.in_mib(), 100.0, "MiB"))
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let met = if let Some(path) = std::env::var_os("REPLAY_FILE") {
        replay(Path::new(&path))?
    } else {
        let file = tempfile::NamedTempFile::new()?;
        record(file.path())?;
        // A process of its own, so that the peak is the replay's alone.
        Command::new(std::env::current_exe()?).env("REPLAY_FILE", file.path()).status()?.success()
    };
    Ok(if met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
