//! Replays: stepping, seeking, choosing GPUs and redacting.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Output, Stdio};

use gpulinktop::model::Model;
use gpulinktop::record::Redactor;
use gpulinktop::sample::{
    Event, EventKind, GpuId, GpuStatus, Keyword, Missing, Record, Source, Xid,
};
use gpulinktop::session::Options;
use gpulinktop::source::{Move, MoveOutcome};
use serde_json::Value;

use crate::cli::Home;
use crate::exports::parsed;
use crate::player::{playhead, replay, step};
use crate::recordings::{encoded, file_of, open};
use crate::synthetic::{SECRET, Synthetic, at};

fn events(model: &Model) -> Vec<&Event> {
    EventKind::ALL.iter().flat_map(|kind| model.journal.of_kind(*kind)).collect()
}

fn only(gpus: &str) -> Options {
    Options { gpus: gpus.parse().expect("a valid selection"), ..Options::default() }
}

#[track_caller]
fn assert_alike(replayed: &Model, live: &Model) {
    assert_eq!(replayed.frame, live.frame);
    assert_eq!(replayed.gpus[1].traffic, live.gpus[1].traffic);
    assert_eq!(replayed.flows, live.flows);
    assert_eq!(events(replayed), events(live));
    assert_eq!((&replayed.results, &replayed.conclusions), (&live.results, &live.conclusions));
}

#[test]
fn steps_and_seeks_give_the_figures_and_events_of_the_live_run() {
    let mut live = Synthetic::new(2, 2);
    let (mut records, mut seen) = (live.run(3), Vec::new());
    for second in 4..=1500 {
        records.extend(live.second(|_| {}));
        if second % 311 == 4 {
            seen.push(live.model.clone());
        }
    }
    records.extend(live.experiment("pool"));
    let mut player = open(&encoded(&records)).unwrap();
    assert_eq!((playhead(&player).start, playhead(&player).end), (at(1), Some(at(1500))));
    assert_eq!(player.model.machine.source, Source::Replay);
    assert!(player.model.machine.simulated && !player.model.has_frame());

    for second in 1..=1500 {
        assert!(step(&mut player));
        if let Some(model) = seen.iter().find(|model| model.now() == at(second)) {
            assert_alike(&player.model, model);
        }
    }
    assert_alike(&player.model, &live.model);
    assert!(!step(&mut player));

    for model in seen.iter().rev().chain([&live.model]) {
        player.seek(Move::Jump(model.now()));
        assert_alike(&player.model, model);
    }
    player.seek(Move::Jump(at(0)));
    player.seek(Move::Play(seen[1].now().since(at(1))));
    assert_alike(&player.model, &seen[1]);
}

#[test]
fn the_next_event_is_found_across_quiet_stretches_and_in_an_unfinished_chunk() {
    let mut live = Synthetic::new(2, 1);
    let mut records = vec![live.machine()];
    for second in 1..=900 {
        records.extend(live.second(|frame| {
            frame.loads.flows.clear();
            frame.gpus.iter_mut().for_each(|gpu| gpu.processes = Err(Missing::Denied));
            if [40, 700, 899].contains(&second) {
                let at = at(second) - std::time::Duration::from_millis(300);
                frame.gpus[usize::from(second == 700)].xids = Ok(vec![Xid { at, code: 79 }]);
            }
        }));
    }
    let bytes = encoded(&records);
    // The end marker and the last notes go, as when the recorder is killed.
    let notes = memchr::memmem::rfind_iter(&bytes, b"gpulinktop").nth(1).unwrap();
    let file = file_of(&bytes[..notes - 12]);
    for (gpus, expected) in [("0,1", vec![40, 700, 899]), ("0", vec![40, 899])] {
        let mut player = replay(file.path(), &only(gpus)).unwrap();
        for (before, second) in expected.into_iter().enumerate() {
            player.seek(Move::ToNextEvent);
            assert_eq!(playhead(&player).last_move, MoveOutcome::AtEvent);
            assert_eq!(playhead(&player).position, at(second));
            assert_eq!(events(&player.model).len(), before + 1);
        }
        player.seek(Move::ToNextEvent);
        assert_eq!(playhead(&player).last_move, MoveOutcome::Arrived);
    }
}

#[test]
fn chosen_gpus_keep_their_own_figures_and_an_absent_one_is_stale() {
    let mut live = Synthetic::new(3, 1);
    let mut records = live.run(3);
    let third = live.model.gpus[2].traffic.clone();
    records.extend(live.second(|frame| frame.gpus.truncate(2)));
    let file = file_of(&encoded(&records));
    let mut player = replay(file.path(), &only("2")).unwrap();
    player.seek(Move::Jump(at(3)));
    assert_eq!(player.model.machine.ids(), [GpuId(2)]);
    assert_eq!(player.model.gpus[0].traffic, third);
    assert!(player.model.flows.is_empty() && player.model.results.is_empty());
    step(&mut player);
    assert_eq!(player.model.gpus[0].frame.status, GpuStatus::Stale);
}

#[test]
fn a_copy_between_gpus_never_gets_the_ceiling_of_the_link_to_the_host() {
    fn ceilings_shown(home: &Home, gpus: &str) -> BTreeSet<Option<u64>> {
        let printed = home.text(&format!("--replay r.zst --gpus {gpus} stat --format json"), 0);
        let lines: Vec<Value> = printed.lines().map(parsed).collect();
        let loads = lines.iter().flat_map(|line| line["loads"].as_array().unwrap());
        loads.map(|load| load["ceiling_bytes_per_s"].as_u64()).collect()
    }

    let home = Home::new();
    home.text("--demo=h100-nvl --interval 100ms --record r.zst stat --count 2 --load 0:1", 0);
    // While the load starts, its route is not known yet.
    let known: Vec<u64> = ceilings_shown(&home, "0,1").into_iter().flatten().collect();
    assert_eq!(known, [300_000_000_000]);
    for one_end in ["0", "1"] {
        assert_eq!(ceilings_shown(&home, one_end), BTreeSet::from([None]));
    }
}

fn is_event_with_a_name(record: &Record) -> bool {
    matches!(record, Record::Event(e) if e.text.contains(SECRET))
}

#[test]
fn redaction_leaves_no_name_in_a_recording_or_in_a_replay() {
    let records = Synthetic::new(2, 1).run(400);
    assert!(records.iter().any(is_event_with_a_name));

    let mut redactor = Redactor::default();
    let redacted: Vec<Record> = records.iter().map(|one| redactor.redact(one.clone())).collect();
    assert!(!serde_json::to_string(&redacted).unwrap().contains(SECRET));

    let file = file_of(&encoded(&records));
    let mut player = replay(file.path(), &Options { redact: true, ..Options::default() }).unwrap();
    assert!(!format!("{:?}", player.model).contains(SECRET));
    player.seek(Move::Jump(at(400)));
    assert!(!format!("{:?}", player.model).contains(SECRET));
    assert!(events(&player.model).iter().any(|event| event.text.starts_with("redacted 4001 ")));
}

fn json_stat(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpulinktop"));
    command.args(["stat", "--format=json"]).args(arguments);
    command.current_dir(folder).env("XDG_CONFIG_HOME", folder);
    command
}

fn replay_of_run(folder: &Path) -> Output {
    json_stat(folder, &["--replay=run"]).output().expect("a run")
}

fn has_line(output: &Output, wanted: &str) -> bool {
    String::from_utf8_lossy(&output.stdout).lines().any(|line| line == wanted)
}

#[test]
fn a_killed_stat_replays_the_lines_that_it_printed() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = ["--demo=h100-nvl", "--load=gpu0:gpu1", "--interval=100ms", "--record=run"];
    let mut live = json_stat(folder.path(), &arguments).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(live.stdout.take().unwrap()).lines().map(Result::unwrap);
    let printed = lines.nth(2).unwrap().replace("\"source\":\"demo\"", "\"source\":\"replay\"");
    let was_written =
        lines.by_ref().take(100).any(|_| has_line(&replay_of_run(folder.path()), &printed));
    live.kill().unwrap();
    live.wait().unwrap();

    let after = replay_of_run(folder.path());
    assert!(was_written && after.status.success() && has_line(&after, &printed));
    assert!(String::from_utf8_lossy(&after.stderr).contains("truncated"));
}
