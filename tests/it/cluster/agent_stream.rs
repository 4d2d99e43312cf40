//! What a host sends, whole and damaged.

use std::io::Write;
use std::process::Stdio;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use gpulinktop::cluster::{ClusterModel, GpuCounts, HostStanding, HostState};
use gpulinktop::remote::protocol::{AgentMessage, GREETING_START, WINDOW_LOG};
use gpulinktop::remote::{Received, StreamDecoder, StreamEncoder, StreamError};
use gpulinktop::sample::Record;
use gpulinktop::units::Moment;
use proptest::collection::vec;
use proptest::prelude::any;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use super::findings::brief_of;
use crate::cli::Home;
use crate::property::check;
use crate::simulation::based;
use crate::synthetic::{Synthetic, at};

static BRIEF: LazyLock<AgentMessage> =
    LazyLock::new(|| AgentMessage::Brief(Arc::new(brief_of(&based("slow-link", "")))));

fn records() -> Vec<Record> {
    Synthetic::new(2, 2).run(3)
}

fn sound_stream() -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = StreamEncoder::greet(&mut bytes).expect("memory takes every write");
    encoder.write_message(BRIEF.clone()).expect("memory takes every write");
    for record in records() {
        encoder.write_record(&record).expect("memory takes every write");
    }
    encoder.flush().expect("memory takes every write");
    drop(encoder);
    bytes
}

fn stream_of(text: &[u8]) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(format!("{GREETING_START}1 0.1.0\n").into_bytes(), 1)
        .expect("memory takes every write");
    encoder
        .window_log(WINDOW_LOG)
        .and_then(|()| encoder.write_all(text))
        .expect("memory takes every write");
    encoder.finish().expect("memory takes every write")
}

fn decoded(bytes: &[u8], piece: usize) -> Result<Vec<Received>, StreamError> {
    let (mut decoder, mut received) = (StreamDecoder::default(), Vec::new());
    for piece in bytes.chunks(piece) {
        decoder.feed(piece, Moment::START, &mut |item| received.push(item))?;
    }
    Ok(received)
}

#[test]
fn a_stream_reads_alike_in_pieces_of_any_size_and_after_any_chatter() {
    let stream = sound_stream();
    let whole = decoded(&stream, stream.len()).unwrap();
    assert_eq!(whole[1], Received::Message(BRIEF.clone()));
    assert_eq!(whole[2..], records().into_iter().map(Received::Record).collect::<Vec<_>>());
    check("chatter", 40, &(vec(any::<u8>(), 0..300), 1..200_usize), |(chatter, piece)| {
        assert_eq!(decoded(&[&chatter[..], &stream].concat(), piece).as_ref(), Ok(&whole));
    });
}

#[test]
fn each_limit_ends_the_stream_with_its_own_cause() {
    assert_eq!(decoded(&vec![b'x'; 2 << 20], 4096), Err(StreamError::NoGreeting));
    assert_eq!(decoded(&stream_of(&vec![b'x'; 9 << 20]), 4096), Err(StreamError::TooLong));
    assert_eq!(decoded(&stream_of(&vec![b'\n'; 40_000]), 4096), Err(StreamError::TooFast));
    let newer = decoded(format!("{GREETING_START}2 9.1.0\n").as_bytes(), 7).unwrap_err();
    assert!(newer.to_string().contains("9.1.0 there speaks protocol 2"), "{newer}");
    let mut large_window =
        zstd::Encoder::new(format!("{GREETING_START}1 0.1.0\n").into_bytes(), 1).unwrap();
    large_window.window_log(27).and_then(|()| large_window.write_all(b"\n")).unwrap();
    large_window.flush().unwrap();
    assert_eq!(decoded(large_window.get_ref(), 4096), Err(StreamError::Damaged));
}

#[test]
fn a_host_that_keeps_to_the_rate_is_never_cut_off() {
    let mut decoder = StreamDecoder::default();
    let lines = stream_of(&[b'\n'; 3000]).split_off(GREETING_START.len() + "1 0.1.0\n".len());
    decoder.feed(&stream_of(b""), Moment::START, &mut drop).unwrap();
    assert!((1..60).all(|second| decoder.feed(&lines, at(second), &mut drop).is_ok()));
    assert!((0..60).any(|_| decoder.feed(&lines, at(60), &mut drop) == Err(StreamError::TooFast)));
}

#[test]
fn damaged_bytes_never_give_a_record_that_was_not_sent() {
    let (stream, sent) = (sound_stream(), records());
    check("damaged streams", 300, &vec((any::<Index>(), any::<u8>()), 1..4), |damage| {
        let mut stream = stream.clone();
        for (place, byte) in damage {
            *place.get_mut(&mut stream) = byte;
        }
        for item in decoded(&stream, 512).unwrap_or_default() {
            assert!(!matches!(item, Received::Record(record) if !sent.contains(&record)));
        }
    });
}

fn leaves(value: &Value, path: &str, found: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, one)| leaves(one, &format!("{path}/{key}"), found));
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(at, one)| leaves(one, &format!("{path}/{at}"), found)),
        _ => found.push(path.to_owned()),
    }
}

#[test]
fn absurd_briefs_are_refused_or_shown_as_text() {
    let (sound, mut paths) = (json!({ "agent": *BRIEF }), Vec::new());
    leaves(&sound, "", &mut paths);
    let values = [
        json!(0),
        json!(u32::MAX),
        json!(u64::MAX),
        json!(-1),
        json!(1e308),
        json!(null),
        json!("\u{1b}]0;x\u{7}\n日本"),
    ];
    let shown = std::cell::Cell::new(0);
    check("absurd briefs", 300, &vec((select(paths), select(values.to_vec())), 1..3), |changes| {
        let mut line = sound.clone();
        for (path, value) in changes {
            *line.pointer_mut(&path).unwrap() = value;
        }
        let mut received =
            decoded(&stream_of(format!("{line}\n").as_bytes()), 4096).unwrap_or_default();
        let Some(Received::Message(AgentMessage::Brief(odd))) = received.pop() else { return };
        let AgentMessage::Brief(usual) = BRIEF.clone() else { return };
        let standing = |brief| HostStanding {
            state: HostState::Answering,
            brief: Some(brief),
            ..HostStanding::default()
        };
        let mut model = ClusterModel::new(
            vec!["a".into(), "b".into()],
            Duration::from_secs(1),
            GpuCounts::Alike,
        );
        model.update(vec![standing(odd), standing(usual)]);
        model.extend_history(at(1), Duration::from_secs(1));
        assert!(!crate::screens::cluster::every_view_of(&model).contains(['\u{1b}', '\u{7}']));
        shown.set(shown.get() + 1);
    });
    assert!(shown.get() > 30, "only {} briefs got through", shown.get());
}

#[test]
fn an_agent_without_a_viewer_writes_a_recording_until_its_input_ends() {
    let home = Home::new();
    let mut agent = home.command("--demo=h100-vm --interval 100ms agent");
    let mut agent = agent.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut reader = home.command("--replay - stat --count 3 --format json");
    let replayed = reader.stdin(agent.stdout.take().unwrap()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&replayed.stdout).lines().count(), 3, "{replayed:?}");
    drop(agent.stdin.take());
    assert!(agent.wait().unwrap().success());
}

#[test]
fn an_agent_whose_viewer_falls_silent_ends_although_its_pipes_stay_open() {
    let home = Home::new();
    let mut agent = home.command("--demo=h100-vm agent --protocol 1");
    let mut agent = agent.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let held_open = agent.stdin.take();
    assert!(agent.wait().unwrap().success());
    drop(held_open);
}
