//! Recording to a folder: its bounds, its restarts, and what it must never delete.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpulinktop::record::{
    KeepBound, RecordTarget, Recorder, RecorderNews, Recording, Retention, RotatingWriter,
};
use gpulinktop::sample::Record;
use gpulinktop::units::Moment;
use jiff::SignedDuration;
use tempfile::tempdir;

use crate::cli::Home;
use crate::digested::RunDigester;
use crate::recordings::{read, timed};
use crate::synthetic::{Synthetic, at};

const DAY: i64 = 86_400;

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

/// A run that starts this many seconds after the first one did, by its wall clock.
fn run_at(start: i64, seconds: u64) -> Vec<Record> {
    let mut source = Synthetic::new(1, 1);
    Arc::make_mut(&mut source.model.machine).started += SignedDuration::from_secs(start);
    source.run(seconds)
}

fn run_on_day(day: i64, seconds: u64) -> Vec<Record> {
    run_at(day * DAY, seconds)
}

fn size_of_folder(folder: &Path) -> u64 {
    recordings_in(folder).iter().map(|path| path.metadata().expect("a file").len()).sum()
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
fn a_folder_is_within_its_size_after_every_record_and_across_restarts() {
    let folder = tempdir().unwrap();
    for day in 0..3 {
        let retention = target(folder.path(), "64KiB").retention;
        let mut writer = RotatingWriter::open(folder.path(), retention).unwrap();
        // Each frame is larger than a file's share of the bound.
        let mut source = Synthetic::new(16, 18);
        Arc::make_mut(&mut source.model.machine).started += SignedDuration::from_secs(day * DAY);
        for record in source.run(8) {
            writer.write(&record).unwrap();
            assert!(size_of_folder(folder.path()) <= 64 << 10);
        }
        writer.finish().unwrap();
    }
    assert!((48 << 10..=64 << 10).contains(&size_of_folder(folder.path())));
    assert!(frame_times(folder.path()).ends_with(&[at(7), at(8)]));
}

#[test]
fn a_frame_that_can_never_fit_deletes_nothing() {
    let folder = tempdir().unwrap();
    record(folder.path(), "64KiB", &run_on_day(0, 10));
    let retention = target(folder.path(), "64KiB").retention;
    let mut writer = RotatingWriter::open(folder.path(), retention).unwrap();
    let records = Synthetic::new(64, 128).run(1);
    let refusal = records.iter().try_for_each(|one| writer.write(one).map(drop)).unwrap_err();
    assert!(refusal.to_string().contains("--keep"), "{refusal}");
    assert_eq!(frame_times(folder.path()).len(), 10);
}

#[test]
fn age_goes_by_the_calendar_however_little_of_it_was_recorded() {
    let folder = tempdir().unwrap();
    for day in 0..12 {
        record(folder.path(), "7d", &run_at(day * (DAY + 60), 3));
    }
    let files = recordings_in(folder.path());
    assert!(files.len() == 7 && format!("{:?}", files[0]).contains("-20260106T"), "{files:?}");
}

#[test]
fn one_wrong_clock_or_long_outage_ages_the_files_by_only_a_quarter_of_the_bound() {
    let folder = tempdir().unwrap();
    record(folder.path(), "160s", &run_at(0, 160));
    record(folder.path(), "160s", &run_on_day(400, 1));
    let left = frame_times(folder.path()).len();
    assert!((120..=131).contains(&left), "{left}");

    // The clock is put right, goes wrong in the same way again, and is then far behind.
    for start in [170, 400 * DAY + 10, -400 * DAY] {
        record(folder.path(), "160s", &run_at(start, 1));
    }
    assert!(frame_times(folder.path()).len() >= left - 10);

    // The files of this run have the earliest names, and yet it is all the others that must go.
    record(folder.path(), "160s", &run_at(-400 * DAY + 5, 170));
    let names = format!("{:?}", recordings_in(folder.path()));
    assert!(!names.contains("-2026") && !names.contains("-2027"), "{names}");
    assert!((160..=172).contains(&frame_times(folder.path()).len()));
}

#[test]
fn a_link_in_place_of_the_folders_id_is_not_written_through() {
    let (folder, home) = (tempdir().unwrap(), Home::new().with("notes", "mine"));
    let notes = home.path().join("notes");
    std::os::unix::fs::symlink(&notes, folder.path().join(".gpulinktop-folder")).unwrap();
    assert!(Recorder::create(&target(folder.path(), "7d")).is_err());
    assert_eq!(fs::read_to_string(notes).unwrap(), "mine");
}

#[test]
fn a_file_reads_the_same_by_its_index_and_without_it() {
    let (folder, mut source) = (tempdir().unwrap(), Synthetic::new(1, 1));
    let (mut records, mut digester) = (vec![source.machine()], RunDigester::default());
    for _ in 0..30 {
        records.extend(source.second(|_| {}));
        records.extend(digester.observe(&source.model));
    }
    record(folder.path(), "7d", &records);
    let path = &recordings_in(folder.path())[0];
    let (sound, expected) = (fs::read(path).unwrap(), read(path).unwrap());
    let digest_count = || Recording::open(path).unwrap().digests().count();
    assert_eq!((digest_count(), expected.1.as_str()), (28, ""));

    // A search finds each digest twice, which shows that the index was not used.
    let index = memchr::memmem::rfind(&sound, b"gpulinktop\x01\0I").unwrap();
    let mut damaged = sound.clone();
    damaged[index + 50] ^= 0xff;
    let empty_skippable_frame = [0x50, 0x2A, 0x4D, 0x18, 0, 0, 0, 0];
    let moved = [&empty_skippable_frame, &sound[..]].concat();
    for bytes in [damaged, moved] {
        fs::write(path, bytes).unwrap();
        assert_eq!((digest_count(), &read(path).unwrap()), (56, &expected));
    }
}

#[test]
fn a_copy_of_a_file_in_its_folder_is_not_played_twice() {
    let folder = tempdir().unwrap();
    record(folder.path(), "7d", &run_on_day(0, 10));
    let expected = read(folder.path()).unwrap();
    fs::copy(&recordings_in(folder.path())[0], folder.path().join("crash.rec.zst")).unwrap();
    assert_eq!(read(folder.path()).unwrap(), expected);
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
    assert!(matches!(recorder.standing_news(), Some(RecorderNews::Paused(_))));

    fs::remove_file(&in_its_place).unwrap();
    assert!(matches!(write_until_news(&mut source, &recorder), RecorderNews::Resumed));
    recorder.finish().unwrap();
    assert_eq!(frame_times(&folder).last(), Some(&source.model.now()));
}

#[test]
fn keep_takes_a_time_or_a_size_and_needs_a_folder() {
    assert_eq!("2 weeks".parse::<KeepBound>().ok(), "14d".parse().ok());
    assert!(matches!("30min".parse(), Ok(KeepBound::Time(_))));
    assert!(matches!("500mb".parse(), Ok(KeepBound::Size(_))));
    let home = Home::new();
    for bound in ["6m", "500M"] {
        home.refuses(&format!("--demo stat --record night/ --keep {bound}"), 2, "months");
    }
    home.refuses("--demo stat --record night/ --keep 7", 2, "with its unit");
    home.refuses("--demo stat --record night/ --keep 0d", 2, "at least");
    home.refuses("--demo stat --record night --keep 7d", 2, "needs a folder");
    let line = "--demo=h100-vm stat --count 1 --record a/night/ --keep 7d --keep 1GiB";
    home.text(line, 0);
    home.text(line, 0);
    assert_eq!(recordings_in(&home.path().join("a/night")).len(), 2);
}
