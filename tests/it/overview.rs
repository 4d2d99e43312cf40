//! Folders played as one, and the overview of a recording: stored, worked out, damaged and redacted.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use gpulinktop::doctor::Severity;
use gpulinktop::model::{
    History, HistoryPeriod, MemoryHolder, Overview, RecordedDevice, Series, WireKind,
};
use gpulinktop::record::Recording;
use gpulinktop::sample::{Frame, GpuId, MarkKind, Missing, Record, RecordingTime, Xid};
use gpulinktop::session::Options;
use gpulinktop::source::Move;
use gpulinktop::units::{Bytes, Moment};
use jiff::tz::TimeZone;
use tempfile::{TempDir, tempdir};

use crate::digested::{DigestingWriter, with_overview};
use crate::player::{playhead, replay, step};
use crate::recordings::{encoded, file_of};
use crate::synthetic::{SECRET, Synthetic, at};

const GPU: GpuId = GpuId(0);
const HELD: Series = Series::Memory(MemoryHolder::OtherProcesses);
const NIGHT: u64 = 600;

fn host_in() -> Series {
    Series::of_wire(GPU, WireKind::HostLink).next().expect("an inbound direction")
}

fn mean(overview: &Overview, series: Series, start: Moment, end: Moment) -> Option<f64> {
    let summary =
        overview.history.summary(&RecordedDevice::Gpu(GPU), series, HistoryPeriod { start, end });
    summary.map(|summary| summary.mean)
}

/// An Xid comes at 100 s, gpu0 is full from 200 s on, and its process has gone at 590 s.
fn spoil_night(frame: &mut Frame) {
    let (now, gpu) = (frame.at, &mut frame.gpus[0]);
    if now == at(100) {
        gpu.xids = Ok(vec![Xid { at: now, code: 79 }]);
    }
    if let (true, Ok(memory)) = ((at(200)..at(590)).contains(&now), &mut gpu.memory) {
        memory.used = memory.total - Bytes::mib(510);
        gpu.processes.iter_mut().flatten().for_each(|process| process.used = Ok(memory.used));
    }
    if let (true, Ok(memory)) = (now >= at(590), &mut gpu.memory) {
        memory.used = Bytes::ZERO;
        gpu.processes = Ok(Vec::new());
    }
}

struct RecordedNight {
    with_digests: Vec<u8>,
    /// This is how the first release recorded it.
    without_digests: Vec<u8>,
}

fn night() -> RecordedNight {
    let mut source = Synthetic::new(2, 1);
    let (mut writer, mut all) = (DigestingWriter::new(Vec::new(), &source.model), vec![]);
    all.push(source.machine());
    for _ in 0..NIGHT {
        let records = source.second(spoil_night);
        writer.write(&records, &source.model);
        all.extend(records);
    }
    RecordedNight { with_digests: writer.finish(&source.model), without_digests: encoded(&all) }
}

fn moments_of(overview: &Overview, kind: MarkKind) -> Vec<Moment> {
    overview.marks().iter().filter(|mark| mark.kind == kind).map(|mark| mark.at).collect()
}

#[test]
fn the_overview_is_the_same_whether_it_was_stored_cut_off_damaged_or_never_stored() {
    let RecordedNight { with_digests, without_digests } = night();
    let markers: Vec<usize> =
        memchr::memmem::find_iter(&with_digests, b"gpulinktop\x01\0O").collect();
    let killed = with_digests[..markers[markers.len() - 1] - 8].to_vec();
    let mut damaged = with_digests.clone();
    markers.iter().step_by(2).skip(16).for_each(|marker| damaged[marker + 40] ^= 0xff);

    let stored = file_of(&with_digests);
    assert_eq!(Recording::open(stored.path()).unwrap().digests().last().unwrap().end, at(NIGHT));
    let (_session, expected) = with_overview(stored.path(), &Options::default());
    let expected = expected.overview();
    assert_eq!(moments_of(expected, MarkKind::Fault), [at(100)]);
    assert_eq!(moments_of(expected, MarkKind::Full), [at(200)]);
    assert_eq!(moments_of(expected, MarkKind::Exit), [at(590)]);
    for bytes in [killed, damaged, without_digests] {
        let (_session, built) = with_overview(file_of(&bytes).path(), &Options::default());
        for kind in [MarkKind::Fault, MarkKind::Full, MarkKind::Exit] {
            assert_eq!(moments_of(built.overview(), kind), moments_of(expected, kind));
        }
        for (start, end) in [(1, 150), (250, 550), (570, 600)].map(|(a, b)| (at(a), at(b))) {
            let [found, wanted] =
                [built.overview(), expected].map(|one| mean(one, host_in(), start, end).unwrap());
            assert!((found / wanted - 1.0).abs() < 0.02, "{found} against {wanted}");
        }
    }
}

#[test]
fn digests_are_hidden_from_zstd_and_so_from_jq() {
    let RecordedNight { with_digests, without_digests } = night();
    assert!(with_digests.len() > without_digests.len());
    assert!(
        zstd::decode_all(&with_digests[..]).unwrap()
            == zstd::decode_all(&without_digests[..]).unwrap()
    );
}

#[test]
fn a_released_recording_gets_an_overview() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/h100-v1.rec.zst");
    let (session, built) = with_overview(&path, &Options::default());
    let (start, end) = (playhead(&session).start, playhead(&session).end.unwrap());
    assert!(mean(built.overview(), host_in(), start, end).unwrap() > 1e9);
}

#[test]
fn after_a_seek_the_history_holds_what_led_up_to_it() {
    let file = file_of(&night().with_digests);
    let (mut session, mut built) = with_overview(file.path(), &Options::default());
    session.seek(Move::Jump(at(550)));
    assert!(session.model.gpus[0].history.start().unwrap() > at(300));
    built.pump(&mut session).unwrap();
    let history = &session.model.gpus[0].history;
    for span in [Duration::from_mins(15), History::LONGEST] {
        let oldest = history.columns(HELD, at(550), span, 720).into_iter().flatten().next();
        assert!((20.0..=21.0).contains(&(oldest.unwrap() / Bytes::gib(1).as_f64())));
    }
    let full = history.summary(HELD, at(300), Duration::from_secs(90)).unwrap();
    assert!(full.mean > Bytes::gib(79).as_f64());
}

#[test]
fn marks_are_redacted_and_narrowed_to_the_chosen_gpus() {
    let file = file_of(&night().with_digests);
    let marks_with =
        |options| format!("{:?}", with_overview(file.path(), &options).1.overview().marks());
    assert!(marks_with(Options::default()).contains(SECRET));
    let redacted = marks_with(Options { redact: true, ..Options::default() });
    assert!(redacted.contains("redacted-") && !redacted.contains(SECRET));
    assert_eq!(marks_with(Options { gpus: "1".parse().unwrap(), ..Options::default() }), "[]");
}

/// Writes the frames of `seconds` of a run that started so many hours into the year.
fn write_part(folder: &TempDir, name: &str, hour: u64, seconds: std::ops::RangeInclusive<u64>) {
    let mut records = Synthetic::new(2, 1).run(*seconds.end());
    records.retain(|record| record.at().is_none_or(|time| time >= at(*seconds.start())));
    if let Record::Machine(machine) = &mut records[0] {
        Arc::make_mut(machine).started += Duration::from_hours(hour);
    }
    fs::write(folder.path().join(format!("{name}.rec.zst")), encoded(&records)).expect("a file");
}

/// The second run's totals are above the first's, so their difference would look like traffic.
fn two_runs() -> TempDir {
    let folder = tempdir().expect("a scratch folder");
    write_part(&folder, "a", 0, 1..=10);
    write_part(&folder, "a-2", 0, 11..=20);
    write_part(&folder, "b", 3, 30..=40);
    write_part(&folder, "c", 3, 60..=70);
    folder
}

#[test]
fn a_folder_plays_as_one_with_gaps_for_restarts_and_holes_and_none_between_its_files() {
    let folder = two_runs();
    fs::write(folder.path().join("empty.rec.zst"), "").unwrap();
    fs::write(folder.path().join("notes.txt"), "not ours").unwrap();
    let mut session = replay(folder.path(), &Options::default()).unwrap();
    assert_eq!(session.notices(), ["left out 1 file of the folder; empty.rec.zst: it is empty"]);
    let mut with_rates = Vec::new();
    while session.next_frame() {
        let model = &session.model;
        match model.gpus[0].traffic.host {
            Ok(_) => with_rates.push(model.machine.time_of(model.now()).as_second() % 86_400),
            Err(why) => assert_eq!(why, Missing::Gap),
        }
        assert_eq!(
            session.findings.report(model).worst().filter(|worst| *worst > Severity::Note),
            None
        );
    }
    assert_eq!(
        with_rates,
        (2..=20).chain(10_831..=10_840).chain(10_861..=10_870).collect::<Vec<_>>()
    );

    let (_session, built) = with_overview(folder.path(), &Options::default());
    for series in [host_in(), HELD] {
        assert_eq!(mean(built.overview(), series, at(30), at(10_820)), None);
        assert!(mean(built.overview(), series, at(10_830), at(10_840)).is_some());
    }
    assert_eq!(built.overview().marks(), []);
}

#[test]
fn a_folder_is_sought_by_time_of_day_and_playing_skips_its_gaps() {
    let folder = two_runs();
    let mut session = replay(folder.path(), &Options::default()).unwrap();
    for (typed, second) in [("03:00:35", 10_835), ("2026-01-01 00:00:15", 15), ("01:00", 20)] {
        session.seek(Move::ToTime(RecordingTime::parse(typed, &TimeZone::UTC).unwrap()));
        assert_eq!(session.model.now(), at(second), "{typed}");
    }
    session.seek(Move::Play(Duration::from_secs(1)));
    session.seek(Move::Play(Duration::from_secs(1)));
    assert_eq!(session.model.now(), at(10_830));
}

#[test]
fn a_clock_that_steps_just_before_a_new_file_leaves_no_gap() {
    let (folder, mut records) = (tempdir().unwrap(), Synthetic::new(2, 1).run(20));
    write_part(&folder, "a", 0, 1..=10);
    records.retain(|record| record.at().is_none_or(|time| time > at(10)));
    if let Record::Machine(machine) = &mut records[0] {
        let stepped = machine.started + Duration::from_hours(1);
        Arc::make_mut(machine).step_clock(at(10), stepped);
    }
    fs::write(folder.path().join("b.rec.zst"), encoded(&records)).unwrap();
    assert_eq!(playhead(&replay(folder.path(), &Options::default()).unwrap()).end, Some(at(20)));
}

#[test]
fn a_file_that_vanishes_during_a_replay_leaves_a_gap() {
    let folder = two_runs();
    let mut session = replay(folder.path(), &Options::default()).unwrap();
    for name in ["a.rec.zst", "b.rec.zst"] {
        fs::remove_file(folder.path().join(name)).unwrap();
    }
    session.seek(Move::Jump(at(20)));
    assert_eq!(session.model.now(), at(20));
    assert!(step(&mut session) && step(&mut session));
    assert_eq!(session.model.now(), at(10_860));
    assert_eq!(session.model.gpus[0].traffic.host, Err(Missing::Gap));
}

#[test]
fn from_starts_every_command_at_a_local_time() {
    let folder = two_runs();
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_gpulinktop"))
        .args(["stat", "--format=json", "--count=1", "--from=05:00:35", "--replay=."])
        .current_dir(&folder)
        .env("XDG_CONFIG_HOME", folder.path())
        .env("TZ", "EET-2")
        .output()
        .unwrap();
    let line: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(line["time"].as_str().unwrap().starts_with("2026-01-01T03:00:36"), "{line}");
}

/// The recording runs for two nights, and the local zone is two hours east of UTC.
fn resolved(text: &str, has_end: bool) -> String {
    let zone = TimeZone::fixed(jiff::tz::offset(2));
    let Ok(RecordingTime::Wall(time)) = RecordingTime::parse(text, &zone) else {
        return "no time".to_owned();
    };
    let end = has_end.then(|| "2026-12-25T06:00:00Z".parse().expect("a time"));
    time.within("2026-12-23T18:00:20Z".parse().expect("a time"), end).to_string()
}

#[test]
fn a_time_is_local_unless_it_says_otherwise_and_means_the_last_night() {
    for text in [
        "3:00",
        "3am",
        "3:00 AM",
        "2026-12-25 02:00:00 +0100",
        "03:00:00",
        "01:00 utc",
        "01:00Z",
        "2026-12-25 03:00",
    ] {
        assert_eq!(resolved(text, true), "2026-12-25T01:00:00Z", "{text}");
    }
    assert_eq!(resolved("2026-12-25T03:00:00-01:00", true), "2026-12-25T04:00:00Z");
    assert_eq!(resolved("23:00", true), "2026-12-24T21:00:00Z");
    assert_eq!(resolved("20:00", false), "2026-12-23T18:00:00Z");
    for text in ["25:00", "0300", "3.30"] {
        assert!(RecordingTime::parse(text, &TimeZone::UTC).is_err(), "{text}");
    }
}
