//! Whatever happens while something is recorded or saved, neither it nor an older file is lost.

use std::fs::{self, Permissions};
use std::io::Read;
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Output};
use std::sync::Arc;
use std::time::Duration;

use gpulinktop::model::Model;
use gpulinktop::record::{Draft, Recent, RecordTarget, Recorder, RecorderNews};
use gpulinktop::sample::{
    Duplex, Event, EventKind, Frame, GpuId, Identity, Omission, Process, Record, TracePiece,
    TraceSample, TrafficSource,
};
use gpulinktop::session::{Options, Session};
use gpulinktop::sim::{MachineFile, Simulator, VirtualClock};
use gpulinktop::units::{Bytes, Moment};
use jiff::SignedDuration;
use tempfile::tempdir;

use crate::cli::Home;
use crate::player::{playhead, replay};
use crate::recordings::{file_of, read, timed};
use crate::simulation::{Simulation, assert_near, quiet};
use crate::synthetic::{Synthetic, at};

fn forced(path: impl AsRef<Path>) -> RecordTarget {
    RecordTarget { force: true, ..RecordTarget::at(path.as_ref()) }
}

fn played(path: &Path) -> Session {
    let mut session = replay(path, &Options::default()).expect("it opens");
    while session.next_frame() {}
    session
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).expect("a folder");
    entries.map(|entry| entry.expect("an entry").file_name().display().to_string()).collect()
}

/// Runs a shell script in which `$0` is the binary.
fn shell(home: &Home, script: &str) -> Output {
    let mut shell = Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_gpulinktop")]);
    shell.current_dir(home.path()).env("XDG_CONFIG_HOME", home.path()).output().expect("it runs")
}

#[test]
fn no_command_takes_a_file_that_is_being_recorded() {
    let (home, records) = (Home::new(), Synthetic::new(1, 1).run(5));
    let path = home.path().join("night");
    let recorder = Recorder::create(&RecordTarget::at(&path)).unwrap();
    for record in &records {
        recorder.write(record);
    }
    home.refuses("--demo=h100-vm topo --record night", 2, "--force");
    for command in ["serve --listen 127.0.0.1:0 --record", "stat --record", "bench --save"] {
        home.refuses(&format!("--demo=h100-vm {command} night --force"), 2, "another gpulinktop");
    }
    recorder.finish().unwrap();
    assert_eq!(read(&path).unwrap(), (timed(records), String::new()));
}

#[test]
fn a_command_that_fails_to_start_leaves_files_as_they_were() {
    let home = Home::new().with("old", "precious");
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    for name in ["old", "new"] {
        let flags = format!("--demo=h100-vm --record {name} --force");
        let serve = format!("{flags} serve --listen {}", taken.local_addr().unwrap());
        home.refuses(&serve, 2, "cannot listen");
        home.refuses(&format!("{flags} run -- ./no-such-command"), 127, "cannot run");
    }
    assert_eq!(names_in(home.path()), ["old"]);
    assert_eq!(fs::read(home.path().join("old")).unwrap(), b"precious");
}

#[test]
fn an_overwritten_file_keeps_its_permissions() {
    for command in ["topo --record", "summary --for 200ms --record", "bench route --save"] {
        let home = Home::new().with("old", "precious");
        let path = home.path().join("old");
        fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
        home.text(&format!("--demo=h100-nvl {command} old --force"), 0);
        assert_ne!(fs::read(&path).unwrap(), b"precious", "{command}");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o640, "{command}");
    }
}

#[test]
fn a_draft_does_not_replace_a_file_that_appeared_meanwhile() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("results.json");
    let (draft, _file) = Draft::beside(&path).unwrap();
    fs::write(&path, "another run's").unwrap();
    assert!(draft.keep().unwrap_err().to_string().contains("it is kept as"));
    assert_eq!(fs::read(&path).unwrap(), b"another run's");
    assert_eq!(names_in(folder.path()).len(), 2);
}

#[test]
fn a_file_size_limit_is_an_error_and_the_results_are_still_printed() {
    let home = Home::new().with("old", "precious");
    let bench = "bench --load host:gpu0 --format json --save old --force";
    let output = shell(&home, &format!("ulimit -f 0; exec \"$0\" --demo=h100-vm {bench}"));
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot save to old"));
    assert!(serde_json::from_slice::<serde_json::Value>(&output.stdout).is_ok());
    assert_eq!(names_in(home.path()), ["old"]);
    assert_eq!(fs::read(home.path().join("old")).unwrap(), b"precious");
}

#[test]
fn a_command_that_run_starts_meets_a_file_size_limit_as_it_would_alone() {
    let home = Home::new();
    let command = "sh -c 'echo text > file'; echo $?";
    let statuses = ["", "trap '' XFSZ;"].map(|trap| {
        let [alone, watched] = ["", "\"$0\" --demo=h100-vm run --"]
            .map(|run| shell(&home, &format!("{trap} ulimit -f 0; {run} {command}")).stdout);
        assert_eq!(alone, watched, "{trap}");
        alone
    });
    assert_ne!(statuses[0], statuses[1]);
}

/// Gives each GPU so many processes. The last one is the largest.
fn crowd(frame: &mut Frame, count: u32, command: &str) {
    let identity = Arc::new(Identity {
        user: Some("ada".into()),
        command: Some(command.into()),
        job: None,
        start_ticks: 1,
        certain: true,
    });
    for listed in frame.gpus.iter_mut().flat_map(|gpu| &mut gpu.processes) {
        let model = Process { identity: Some(Arc::clone(&identity)), ..listed[0].clone() };
        let numbered =
            |pid: u32| Process { pid, used: Ok(Bytes::kib(pid.into())), ..model.clone() };
        *listed = (1..=count).map(numbered).collect();
    }
}

#[test]
fn thousands_of_starts_with_long_commands_cost_only_the_ends_of_small_commands() {
    let (file, mut source) = (file_of(b""), Synthetic::new(8, 1));
    let recorder = Recorder::create(&forced(&file)).unwrap();
    let mut records = source.run(1);
    records.extend(source.second(|frame| crowd(frame, 1000, &"x".repeat(1024))));
    for record in &records {
        recorder.write(record);
    }
    recorder.finish().unwrap();
    assert!(matches!(recorder.take_news(), Some(RecorderNews::Omitting(Omission::Commands))));
    assert_eq!(read(file.path()).unwrap().0.len(), timed(records).len());

    let replayed = played(file.path());
    assert_eq!(replayed.notices(), [Omission::Commands.notice()]);
    let (gpu, recorded) = (&replayed.model.gpus[7], &source.model.gpus[7]);
    assert_eq!(gpu.frame.host_traffic, recorded.frame.host_traffic);
    assert_eq!(gpu.frame.unattributed(), recorded.frame.unattributed());
    assert_eq!(gpu.frame.listed_processes()[984..], recorded.frame.listed_processes()[984..]);
    assert!(gpu.frame.listed_processes()[0].command().unwrap().ends_with("x..."));
}

/// A recorder whose disk is a pipe, and the pipe's other end.
fn piped() -> (Recorder, std::io::PipeReader) {
    let (reader, writer) = std::io::pipe().expect("a pipe");
    let target = forced(format!("/proc/self/fd/{}", writer.as_raw_fd()));
    (Recorder::create(&target).expect("a recorder"), reader)
}

fn write_until_news(source: &mut Synthetic, recorder: &Recorder) -> RecorderNews {
    recorder.write(&source.machine());
    loop {
        source.second(|_| {}).iter().for_each(|record| recorder.write(record));
        if let Some(news) = recorder.take_news() {
            return news;
        }
    }
}

#[test]
fn a_disk_that_falls_behind_costs_frames_but_no_event_and_no_traffic() {
    let ((recorder, mut disk), mut source) = (piped(), Synthetic::new(4, 18));
    let news = write_until_news(&mut source, &recorder);
    assert!(matches!(news, RecorderNews::Omitting(Omission::Frames)), "{news}");
    source.run(20).iter().for_each(|record| recorder.write(record));
    let (kind, text) = (EventKind::Health, "Xid 79".into());
    let xid = Event { at: source.model.now(), kind, gpus: vec![GpuId(0)], text };
    recorder.write(&Record::Event(xid.clone()));

    let reading = std::thread::spawn(move || {
        let mut bytes = Vec::new();
        disk.read_to_end(&mut bytes).map(|_| bytes)
    });
    recorder.finish().unwrap();
    let replayed = played(file_of(&reading.join().unwrap().unwrap()).path());
    assert_eq!(replayed.notices(), [Omission::Frames.notice()]);
    assert_eq!(replayed.model.frame.gpus, source.model.frame.gpus);
    assert!(replayed.model.journal.of_kind(kind).eq([&xid]));
    let [found, happened] =
        [&replayed.model, &source.model].map(|model| model.journal.of_kind(EventKind::Memory));
    assert!(found.eq(happened));
}

#[test]
fn a_disk_that_fails_stops_the_recording_and_not_the_caller() {
    let ((broken, _), mut source) = (piped(), Synthetic::new(1, 1));
    while !matches!(write_until_news(&mut source, &broken), RecorderNews::Stopped(_)) {}
    assert!(broken.finish().unwrap_err().to_string().contains("cannot record"));
}

fn results_on_screen(model: &Model) -> Vec<Record> {
    let results = model.results.iter().cloned().map(Record::Result);
    results.chain(model.conclusions.iter().cloned().map(Record::Conclusion)).collect()
}

#[test]
fn a_save_has_the_last_five_minutes_and_the_results_on_screen_and_may_be_repeated() {
    let (mut recent, folder) = (Recent::default(), tempdir().unwrap());
    assert!(recent.save(folder.path(), "saved", &[]).is_err());
    let mut source = Synthetic::new(1, 1);
    let mut records = source.run(1000);
    records.extend(source.experiment("sizes"));
    for record in &records {
        recent.push(record);
    }

    let results = results_on_screen(&source.model);
    let [first, second] = [(); 2].map(|()| recent.save(folder.path(), "saved", &results).unwrap());
    assert_eq!((first.span, first.omitted.len()), (Duration::from_mins(5), 0));
    assert_eq!(second.path, folder.path().join("saved-2.jsonl.zst"));
    assert_eq!(names_in(folder.path()).len(), 2);
    let replayed = played(&first.path);
    assert_eq!((playhead(&replayed).start, playhead(&replayed).end), (at(700), Some(at(1000))));
    assert_eq!(results_on_screen(&replayed.model), results);
    assert!(records.ends_with(&read(&first.path).unwrap().0[3..]));
}

fn second_of_trace(at: Moment) -> Record {
    let sample = TraceSample::new(Duration::from_millis(1), Duplex::default());
    Record::Trace(Arc::new(TracePiece {
        gpu: GpuId(0),
        began: Moment::START,
        span: Duration::from_secs(4),
        at,
        source: Ok(TrafficSource::Counter),
        cost: Duration::ZERO,
        is_last: false,
        samples: vec![sample; 1000],
    }))
}

#[test]
fn a_busy_machine_with_the_scope_on_keeps_five_minutes_in_bounded_memory() {
    let (mut recent, folder) = (Recent::default(), tempdir().unwrap());
    let mut source = Synthetic::new(8, 18);
    recent.push(&source.machine());
    for second in 1..=330 {
        let records = source.second(|frame| crowd(frame, 150 + second % 2 * 5, "a"));
        for record in &records {
            recent.push(record);
        }
        recent.push(&second_of_trace(source.model.now()));
        assert!(recent.memory() <= Bytes::mib(48));
    }
    let saved = recent.save(folder.path(), "busy", &[]).unwrap();
    assert!((300..305).contains(&saved.span.as_secs()), "{saved:?}");
    assert!(saved.omitted.contains(&Omission::Frames), "{saved:?}");
    assert!(!saved.omitted.contains(&Omission::Traces), "{saved:?}");
    assert!(!saved.omitted.contains(&Omission::MemoryEvents), "{saved:?}");
    let mut replayed = replay(&saved.path, &Options::default()).unwrap();
    replayed.next_frame();
    assert!(replayed.notices().contains(&Omission::Frames.notice().to_owned()));
}

#[test]
fn times_of_day_follow_a_clock_that_steps_while_rates_and_earlier_times_stay() {
    let (clock, file) = (VirtualClock::new(), file_of(b""));
    let machine = MachineFile::parse(&quiet("h100-vm", "")).unwrap();
    let options = Options { record: Some(forced(&file)), eager: false, ..Options::default() };
    let mut run = Simulation::open(Simulator::new(&machine, clock.clone()), &options).unwrap();
    let load = run.load("host:gpu0,rate=5GB/s");
    let mut seen = Vec::new();
    for hours in [0, 8, -30] {
        clock.step_wall_clock(SignedDuration::from_hours(hours));
        run.wait(0.4);
        assert_near(run.flows(load)[0].rate.unwrap().0, 5e9, 0.05);
        let now = run.model().now();
        seen.push((now, run.session.clock().started() + now.since(Moment::START)));
    }
    let live = Arc::clone(&run.model().machine);
    run.session.close().unwrap();
    for machine in [live, played(file.path()).model.machine] {
        for (moment, time) in &seen {
            assert_eq!(machine.time_of(*moment), *time);
        }
    }
}
