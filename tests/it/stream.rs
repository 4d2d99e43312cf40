//! The stream of records: pipes, reworded recordings, words from a later version, and threads that die.

use std::io::Write;
use std::process::{Command, Output, Stdio};

use gpulinktop::runtime::Signal;
use gpulinktop::sample::{Missing, Record, Slowdown};
use gpulinktop::session::{Options, Session, SessionError};
use gpulinktop::sim::Injected;
use gpulinktop::source::SourceError;
use serde_json::{Value, json};

use crate::cli::Home;
use crate::diagnosis::fault;
use crate::recordings::{encoded, open};
use crate::simulation::{Simulation, demo, quiet, simulate};
use crate::synthetic::Synthetic;

const FRAMES: usize = 6;

fn recording() -> Vec<u8> {
    encoded(&Synthetic::new(2, 2).run(FRAMES as u64))
}

fn text_of(recording: &[u8]) -> Vec<u8> {
    zstd::decode_all(recording).expect("a sound recording")
}

/// The recording as a program like jq leaves it, after it has changed each line.
fn rewritten(change: impl Fn(&mut Value)) -> Vec<u8> {
    let mut text = Vec::new();
    for line in text_of(&recording()).split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
        let mut value: Value = serde_json::from_slice(line).expect("JSON");
        change(&mut value);
        writeln!(text, "{value}").expect("memory takes all");
    }
    text
}

fn with_value_at(pointer: &str, new: &Value) -> Vec<u8> {
    rewritten(|line| line.pointer_mut(pointer).into_iter().for_each(|old| *old = new.clone()))
}

/// Plays the whole recording, which must still have every frame.
#[track_caller]
fn played(bytes: &[u8]) -> Session {
    let mut session = open(bytes).unwrap_or_else(|refusal| panic!("{refusal}"));
    let frames = std::iter::from_fn(|| session.next_frame().then_some(())).count();
    assert_eq!(frames, FRAMES, "{:?}", session.notices());
    session
}

fn piped(arguments: &str, input: &[u8]) -> Output {
    let home = tempfile::tempdir().expect("a folder");
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpulinktop"));
    command.args(arguments.split(' ')).env("XDG_CONFIG_HOME", home.path());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().expect("it runs");
    child.stdin.take().expect("a pipe").write_all(input).expect("it reads its input");
    child.wait_with_output().expect("it ends")
}

#[test]
fn a_pipe_replays_as_the_file_does() {
    let home = Home::new().with("run.zst", recording());
    for command in ["stat --format json", "doctor --format json", "topo"] {
        let from_file = home.run(&format!("{command} --replay run.zst"));
        assert!(!from_file.stdout.is_empty(), "{from_file:?}");
        for (name, input) in [("-", recording()), ("/dev/stdin", text_of(&recording()))] {
            assert_eq!(
                piped(&format!("{command} --replay {name}"), &input),
                from_file,
                "{command} {name}"
            );
        }
    }
}

#[test]
fn a_pipe_that_is_cut_or_foreign_says_so() {
    let whole = recording();
    let cut = piped("stat --replay -", &whole[..whole.len() * 2 / 3]);
    assert!(
        cut.status.success() && String::from_utf8_lossy(&cut.stderr).contains("truncated"),
        "{cut:?}"
    );
    let foreign = piped("stat --replay -", b"hello\n");
    assert_eq!(foreign.status.code(), Some(2));
    assert!(
        String::from_utf8_lossy(&foreign.stderr).contains("standard input: it is text"),
        "{foreign:?}"
    );
}

fn compressed_with_window(text: &[u8], window_log: u32) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).expect("an encoder");
    encoder.window_log(window_log).expect("a valid window");
    // A flush fixes the window before zstd knows that the text is short.
    encoder.write_all(text).and_then(|()| encoder.flush()).expect("memory takes all");
    encoder.finish().expect("memory takes all")
}

#[test]
fn a_recording_that_was_decompressed_or_compressed_again_replays() {
    let (original, text) = (played(&recording()), text_of(&recording()));
    let from_windows =
        format!("\u{feff}{}\r\n", String::from_utf8_lossy(&text).replace('\n', "\r\n"));
    for bytes in [text.clone(), from_windows.into_bytes(), compressed_with_window(&text, 27)] {
        let session = played(&bytes);
        assert_eq!(session.model.frame, original.model.frame);
        assert_eq!(session.notices(), [""; 0]);
    }
    let refusal = open(&compressed_with_window(&text, 28)).err().unwrap().to_string();
    assert!(refusal.contains("window above 128 MiB"), "{refusal}");
}

#[test]
fn a_recording_that_jq_has_respelt_replays_with_a_notice() {
    let total = "/frame/gpus/0/host_traffic/Ok/counted/rx";
    let session = played(&with_value_at(total, &json!(1e17)));
    let counted = session.model.frame.gpus[0].host_traffic.unwrap().counted;
    assert_eq!(counted.rx.0, 100_000_000_000_000_000);
    assert!(matches!(&session.notices()[..], [only] if only.contains("rewritten")));

    let sorted = played(&rewritten(Value::sort_all_objects));
    assert_eq!(sorted.model.frame, played(&recording()).model.frame);
}

#[test]
fn an_unknown_word_costs_that_one_value() {
    let mut expected = played(&recording()).model.frame.as_ref().clone();
    for pointer in ["/frame/gpus/1/status", "/frame/gpus/0/processes/Ok/0/kind"] {
        let session = played(&with_value_at(pointer, &json!("newfangled")));
        assert_eq!(*session.model.frame, expected, "{pointer}");
        assert!(session.notices().concat().contains("`newfangled`"), "{pointer}");
    }

    expected.gpus[1].host_traffic = Err(Missing::Failed);
    let traffic = "/frame/gpus/1/host_traffic";
    assert_eq!(
        *played(&with_value_at(&format!("{traffic}/Ok/source"), &json!("new"))).model.frame,
        expected
    );
    assert_eq!(*played(&with_value_at(traffic, &json!({"Err": "new"}))).model.frame, expected);
}

#[test]
fn unknown_words_in_lists_and_with_data_of_their_own_are_not_taken_for_health() {
    let clocks = json!({"Ok": {"at": 0, "sm": {"Ok": 900}, "max_sm": {"Ok": 1980}, "slowed_by": {"Ok": ["one", "two"]}}});
    let session = played(&rewritten(|line| {
        if let Some(gpu) = line.pointer_mut("/frame/gpus/0") {
            gpu["health"]["clocks"] = clocks.clone();
            gpu["fabric"] = json!({"Ok": {"melted": 3}});
            gpu["links"][0]["state"] = json!({"Ok": "dozing"});
        }
    }));
    let gpu = &session.model.frame.gpus[0];
    assert_eq!(gpu.health.slowed_by(), Ok(&[Slowdown::Other; 2][..]));
    assert_eq!((gpu.fabric, gpu.links[0].state), (Err(Missing::Failed), Err(Missing::Failed)));
    assert!(gpu.links[1].state.is_ok() && gpu.links[0].traffic.is_ok());
}

#[test]
fn an_unknown_record_costs_that_one_record() {
    let event = r#"{"event":{"at":1,"kind":"eclipse","gpus":[],"text":"it went dark"}}"#;
    let strangers = format!("{}{event}\n", "{\"network\":{\"at\":1}}\n".repeat(200));
    let text = String::from_utf8(text_of(&recording())).unwrap();
    let session =
        played(text.replacen("{\"frame\"", &format!("{strangers}{{\"frame\""), 1).as_bytes());
    let notices = session.notices().join("; ");
    assert!(notices.contains("`network`") && notices.contains("`eclipse`"), "{notices}");
    assert!(!notices.contains("damaged"), "{notices}");
}

#[test]
fn the_names_of_the_records_are_all_known_to_the_reader() {
    let mut source = Synthetic::new(1, 1);
    let mut records: Vec<Record> = source.run(400);
    records.extend(source.experiment("quick"));
    // A key before the record's own sends each line the slow way, which goes by the names.
    let lines = records.iter().map(|record| {
        format!("{{\"check\":\"\",{}\n", &serde_json::to_string(record).unwrap()[1..])
    });
    let header = "{\"format\":\"gpulinktop-recording\",\"version\":1}\n".to_owned();
    let mut session =
        open([header].into_iter().chain(lines).collect::<String>().as_bytes()).unwrap();
    while session.next_frame() {}
    assert_eq!(session.notices(), [""; 0]);
    assert_eq!(session.model.conclusions, source.model.conclusions);
}

fn is_our_bug(error: &SessionError, thread: &str) -> bool {
    matches!(error, SessionError::Source(SourceError::Bug(bug)) if bug.to_string().contains(thread))
}

#[test]
fn a_thread_that_dies_ends_the_session_as_our_bug_and_blames_no_gpu() {
    for (call, thread) in [("nvmlDeviceGetUtilizationRates", "`poll-gpu"), ("read", "`network`")] {
        let mut simulation = Simulation::new(&quiet("h100-nvl", ""));
        simulation.wait(1.0);
        simulation.sim.inject(call, 0, 1, Injected::Panic);
        while simulation.session.next_frame() {
            assert!(simulation.model().now().seconds() < 20.0, "{call} did not end it");
        }
        assert_eq!(simulation.session.findings.report(simulation.model()).findings, []);
        let error = simulation.session.close().unwrap_err();
        assert!(is_our_bug(&error, thread), "{error}");
    }
}

#[test]
fn a_thread_that_dies_during_discovery_is_not_taken_for_a_dead_driver() {
    let sim = simulate(&quiet("h100-vm", ""));
    sim.inject("nvmlInit", 0, 1, Injected::Panic);
    let error = Session::open(&demo(&sim), &Options::default(), Signal::default()).err().unwrap();
    assert!(is_our_bug(&error, "`discover`"), "{error}");
}

#[test]
fn a_recording_that_fails_makes_every_command_exit_1_after_its_output() {
    let commands = ["stat --count 1", "topo", "doctor --for 200ms", "bench --load host:gpu0"];
    std::thread::scope(|scope| {
        for command in commands {
            scope.spawn(move || {
                let home = tempfile::tempdir().unwrap();
                // The limit of one block lets the header be written, and nothing after it.
                let script =
                    format!("ulimit -f 1; exec \"$0\" --demo=h100-nvl {command} --record run.zst");
                let mut shell = Command::new("sh");
                shell.args(["-c", &script, env!("CARGO_BIN_EXE_gpulinktop")]);
                let output =
                    shell.current_dir(&home).env("XDG_CONFIG_HOME", home.path()).output().unwrap();
                assert_eq!(output.status.code(), Some(1), "{command}: {output:?}");
                assert!(!output.stdout.is_empty(), "{command}: {output:?}");
                assert!(
                    String::from_utf8_lossy(&output.stderr).contains("cannot record to run.zst")
                );
            });
        }
    });
}

#[test]
fn the_log_keeps_each_code_once_and_each_change_of_source() {
    let faults = [fault("lost-gpu", "gpus = [1]; code = 999"), fault("gpm-denied", "")].concat();
    let home = Home::new().with("m.toml", quiet("h100-nvl", &faults)).with("gpu.log", "earlier\n");
    home.text("--demo=m.toml stat --interval 100ms --count 4 --log gpu.log", 0);
    let log = std::fs::read_to_string(home.path().join("gpu.log")).unwrap();
    assert!(log.starts_with("earlier\n"), "{log}");
    assert_eq!(log.matches("gpu=1 call=memory code=999").count(), 1, "{log}");
    assert!(
        log.contains("gpu=0 call=GPM sample code=4") && log.contains("gpu=0 source=counter"),
        "{log}"
    );
    assert_eq!(home.run("--demo topo --log missing/gpu.log").status.code(), Some(2));
}
