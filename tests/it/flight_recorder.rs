//! Recording to a folder: its bounds, its restarts, and what it must never delete.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpulinktop::record::{KeepBound, RecordTarget, Recorder, RecorderNews, Retention};
use gpulinktop::sample::Record;
use gpulinktop::units::Moment;
use jiff::SignedDuration;
use tempfile::tempdir;

use crate::cli::Home;
use crate::recordings::{read, timed};
use crate::synthetic::{Synthetic, at};

fn target(folder: &Path, keep: &str) -> RecordTarget {
    let retention = Retention::of(&[keep.parse().expect("a bound")]);
    RecordTarget { retention, ..RecordTarget::at(folder) }
}

fn record(folder: &Path, keep: &str, records: &[Record]) {
    let recorder = Recorder::create(&target(folder, keep)).expect("the folder is free");
    for record in records {
        recorder.write(record);
    }
    recorder.finish().expect("it is written");
}

fn recordings_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).expect("a folder");
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.expect("an entry").path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "zst"));
    paths.sort();
    paths
}

/// Every file must be a whole recording by itself.
fn records_in(folder: &Path) -> Vec<Record> {
    let files = recordings_in(folder).into_iter().map(|path| read(&path).expect("a recording"));
    files.inspect(|(_, notices)| assert_eq!(notices, "")).flat_map(|(records, _)| records).collect()
}

fn frame_times(folder: &Path) -> Vec<Moment> {
    let records = records_in(folder);
    let frames = records.iter().filter(|record| matches!(record, Record::Frame(_)));
    frames.filter_map(Record::at).collect()
}

/// A run whose wall clock is off by so many days.
fn run_on_day(days: i64, seconds: u64) -> Vec<Record> {
    let mut source = Synthetic::new(1, 1);
    Arc::make_mut(&mut source.model.machine).started += SignedDuration::from_hours(24 * days);
    source.run(seconds)
}

#[test]
fn a_folder_keeps_the_latest_time_without_a_gap() {
    let (folder, records) = (tempdir().unwrap(), run_on_day(0, 400));
    record(folder.path(), "160s", &records);
    assert!(timed(records).ends_with(&records_in(folder.path())));
    let first = frame_times(folder.path())[0];
    assert!((at(230)..=at(240)).contains(&first), "{first:?}");
}

#[test]
fn a_folder_stays_within_its_size_across_restarts() {
    let folder = tempdir().unwrap();
    for day in 0..4 {
        record(folder.path(), "128KiB", &run_on_day(day, 300));
        let files = recordings_in(folder.path());
        let size: u64 = files.iter().map(|path| path.metadata().unwrap().len()).sum();
        assert!(size <= 128 << 10 && (day == 0 || size > 100 << 10), "{size} on day {day}");
    }
    assert_eq!(frame_times(folder.path()).last(), Some(&at(300)));
}

#[test]
fn age_is_the_time_recorded_whatever_the_wall_clock_does() {
    let folder = tempdir().unwrap();
    record(folder.path(), "160s", &run_on_day(0, 100));
    record(folder.path(), "160s", &run_on_day(400, 50));
    assert_eq!(frame_times(folder.path()).len(), 150);

    // The files of this run have the earliest names, and yet it is the first run's that must go.
    record(folder.path(), "160s", &run_on_day(-400, 130));
    let names = format!("{:?}", recordings_in(folder.path()));
    assert!(!names.contains("-2026") && names.contains("-2027"), "{names}");
    assert!((160..=172).contains(&frame_times(folder.path()).len()));
}

#[test]
fn only_files_that_were_recorded_there_under_their_name_are_deleted() {
    let (folder, elsewhere) = (tempdir().unwrap(), tempdir().unwrap());
    record(folder.path(), "16s", &run_on_day(0, 3));
    record(elsewhere.path(), "16s", &run_on_day(-1, 2));
    let (own, foreign) = (recordings_in(folder.path()), recordings_in(elsewhere.path()));
    let named = |day: u32| folder.path().join(format!("gpulinktop-200001{day:02}T000000Z.rec.zst"));
    let copied_in = folder.path().join(foreign[0].file_name().unwrap());
    fs::copy(&foreign[0], &copied_in).unwrap();
    fs::write(named(1), "notes").unwrap();
    fs::rename(&own[0], named(2)).unwrap();
    std::os::unix::fs::symlink(&foreign[1], named(3)).unwrap();
    fs::create_dir(named(4)).unwrap();

    record(folder.path(), "16s", &run_on_day(1, 40));
    assert!(!own[1].exists() && !own[2].exists());
    assert!(copied_in.exists() && (1..=4).all(|day| named(day).exists()));
}

#[test]
fn a_second_recorder_is_refused_and_one_that_never_starts_deletes_nothing() {
    let folder = tempdir().unwrap();
    record(folder.path(), "1h", &run_on_day(0, 10));
    record(folder.path(), "1h", &run_on_day(0, 10));
    let first = Recorder::provisional(&target(folder.path(), "1s")).unwrap();
    let refusal = Recorder::create(&target(folder.path(), "1h")).err().unwrap();
    assert!(refusal.to_string().contains("another gpulinktop"), "{refusal}");
    for record in &run_on_day(1, 10) {
        first.write(record);
    }
    first.finish().unwrap();
    assert_eq!(frame_times(folder.path()).len(), 20);
}

fn write_until_news(source: &mut Synthetic, recorder: &Recorder) -> RecorderNews {
    loop {
        source.second(|_| {}).iter().for_each(|record| recorder.write(record));
        match recorder.take_news() {
            None | Some(RecorderNews::Omitting(_)) => std::thread::yield_now(),
            Some(news) => return news,
        }
    }
}

#[test]
fn a_folder_that_cannot_be_written_pauses_the_recording_until_it_can() {
    let (parent, mut source) = (tempdir().unwrap(), Synthetic::new(1, 1));
    let folder = parent.path().join("night/");
    let recorder = Recorder::create(&target(&folder, "16h")).unwrap();
    let in_its_place = parent.path().join("night");
    fs::remove_dir_all(&folder).unwrap();
    fs::write(&in_its_place, "in the way").unwrap();
    recorder.write(&source.machine());
    assert!(matches!(write_until_news(&mut source, &recorder), RecorderNews::Paused(_)));
    assert!(recorder.failure().is_some());

    fs::remove_file(&in_its_place).unwrap();
    assert!(matches!(write_until_news(&mut source, &recorder), RecorderNews::Resumed));
    recorder.finish().unwrap();
    assert_eq!(frame_times(&folder).last(), Some(&source.model.now()));
}

#[test]
fn keep_takes_a_time_or_a_size_and_needs_a_folder() {
    assert!(matches!("30m".parse(), Ok(KeepBound::Time(_))));
    assert!(matches!("500M".parse(), Ok(KeepBound::Size(_))));
    let home = Home::new();
    home.refuses("--demo stat --record night/ --keep 7", 2, "with its unit");
    home.refuses("--demo stat --record night/ --keep 0d", 2, "at least");
    home.refuses("--demo stat --record night --keep 7d", 2, "needs a folder");
    let line = "--demo=h100-vm stat --count 1 --record a/night/ --keep 7d --keep 1GiB";
    home.text(line, 0);
    home.text(line, 0);
    assert_eq!(recordings_in(&home.path().join("a/night")).len(), 2);
}
