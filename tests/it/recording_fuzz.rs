//! Recordings with absurd values in them must not make the model or any export panic.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::sink;
use std::time::Duration;

use gpulinktop::doctor;
use gpulinktop::export::{
    BenchWriter, Format, Heading, Identities, Metrics, StatRows, StatWriter, Summary, write_doctor,
    write_scope, write_summary, write_topo,
};
use gpulinktop::model::summary::Subject;
use gpulinktop::model::{History, LinkDirection, Model, Series};
use gpulinktop::sample::{Duplex, GpuId, Record, TracePiece, TraceSample, TrafficSource};
use gpulinktop::session::Summariser;
use gpulinktop::source::Move;
use gpulinktop::units::{Bytes, Moment};
use proptest::collection::vec;
use proptest::prelude::{Strategy, any, prop_oneof};
use proptest::sample::Index;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::property::check;
use crate::recordings::open;
use crate::synthetic::Synthetic;

const HEADER: &str = "{\"format\":\"gpulinktop-recording\",\"version\":1}\n";

const WHOLE_NUMBERS: [u64; 8] = [0, 1, 2, 127, (1 << 32) - 1, 1 << 62, u64::MAX - 1, u64::MAX];
const REAL_NUMBERS: [f64; 5] = [0.0, -1.0, 1e-300, 1e308, -1e308];
const WORDS: [&str; 16] = [
    "",
    "=cmd|' /C calc'!A0",
    "\u{1b}[2J\n|`",
    "日本語日本語",
    "gpu4294967295",
    "host",
    "lost",
    "window",
    "inactive",
    "failed",
    "all:all",
    "host:host",
    "matrix",
    "nvlink",
    "local",
    "9999-12-30T00:00:00Z",
];

/// An absurd value of the same kind. `None` for a kind that has none.
fn absurd_value(value: &Value, choice: Index) -> Option<Value> {
    Some(match value {
        Value::Number(number) if number.is_f64() => json!(choice.get(&REAL_NUMBERS)),
        Value::Number(_) => json!(choice.get(&WHOLE_NUMBERS)),
        Value::String(_) => json!(choice.get(&WORDS)),
        Value::Bool(truth) => json!(!truth),
        Value::Object(fields) if fields.contains_key("Ok") => json!({"Err": "denied"}),
        Value::Array(items) => match choice.index(3) {
            0 => json!([]),
            1 => items.iter().rev().cloned().collect(),
            _ => items.iter().chain(items).cloned().collect(),
        },
        _ => return None,
    })
}

/// One value of a recording.
struct Place {
    line: usize,
    pointer: String,
    /// The pointer without its array indices, which is the same for all values of one field.
    field: String,
}

impl Place {
    /// Adds this place, which holds `value`, and every place within it.
    fn list(self, value: &Value, places: &mut Vec<Self>) {
        for (key, inner) in value.as_object().into_iter().flatten() {
            self.within(key, key).list(inner, places);
        }
        for (index, inner) in value.as_array().into_iter().flatten().enumerate() {
            self.within(&index.to_string(), "*").list(inner, places);
        }
        places.push(self);
    }

    fn within(&self, pointer_step: &str, field_step: &str) -> Self {
        Self {
            line: self.line,
            pointer: format!("{}/{pointer_step}", self.pointer),
            field: format!("{}/{field_step}", self.field),
        }
    }
}

#[derive(Debug)]
struct SpoiltValue {
    place: Index,
    choice: Index,
}

/// What is done to a sound recording.
#[derive(Debug)]
struct Damage {
    swapped_lines: [usize; 2],
    /// The line before which the machine is repeated.
    second_machine: usize,
    values: Vec<SpoiltValue>,
}

struct SoundRecording {
    lines: Vec<Value>,
    places: Vec<Place>,
    /// Whether a field's type takes a value. Finding out means parsing a whole record.
    accepted: RefCell<HashMap<String, bool>>,
}

/// Puts three pieces of a trace with short steps before the last frame.
fn add_trace(records: &mut Vec<Record>) {
    let last_frame =
        records.iter().rposition(|record| matches!(record, Record::Frame(_))).expect("a frame");
    let began = records[last_frame].at().expect("a time") - Duration::from_millis(100);
    let pieces = (1..=3).map(|number| TracePiece {
        gpu: GpuId(0),
        began,
        span: Duration::from_secs(2),
        at: began + Duration::from_millis(20 * number),
        source: Ok(TrafficSource::Counter),
        cost: Duration::from_millis(10),
        is_last: number == 3,
        samples: (0..20).map(sample_of_a_step).collect(),
    });
    records.splice(last_frame..last_frame, pieces.map(|piece| Record::Trace(piece.into())));
}

fn sample_of_a_step(index: u64) -> TraceSample {
    let rx = Bytes::mib(if index % 5 < 3 { 4 } else { 0 });
    TraceSample::new(Duration::from_millis(1), Duplex { rx, tx: Bytes::ZERO })
}

impl SoundRecording {
    fn new() -> Self {
        let mut records = Synthetic::new(2, 2).run(5);
        add_trace(&mut records);
        let lines: Vec<Value> = records.iter().map(|record| json!(record)).collect();
        let mut places = Vec::new();
        for (line, record) in lines.iter().enumerate() {
            Place { line, pointer: String::new(), field: String::new() }.list(record, &mut places);
        }
        Self { lines, places, accepted: RefCell::default() }
    }

    /// Each spoils up to a half, a tenth or a fiftieth of the values.
    fn damages(&self) -> impl Strategy<Value = Damage> + use<> {
        let value =
            any::<(Index, Index)>().prop_map(|(place, choice)| SpoiltValue { place, choice });
        let [many, some, few] =
            [2, 10, 50].map(|share| vec(value.clone(), 0..self.places.len() / share));
        let line = 1..self.lines.len();
        ([line.clone(), line.clone()], line, prop_oneof![few, some, many]).prop_map(
            |(swapped_lines, second_machine, values)| Damage {
                swapped_lines,
                second_machine,
                values,
            },
        )
    }

    fn accepts(&self, place: &Place, value: &Value) -> bool {
        let question = match value.as_array() {
            Some(items) => format!("{} = {} items", place.field, items.len()),
            None => format!("{} = {value}", place.field),
        };
        *self.accepted.borrow_mut().entry(question).or_insert_with(|| {
            let mut line = self.lines[place.line].clone();
            *line.pointer_mut(&place.pointer).expect("the place was listed") = value.clone();
            Record::deserialize(&line).is_ok()
        })
    }

    /// A change that the value's type refuses is left out, since it would only end the reading.
    fn spoil(&self, lines: &mut [Value], spoilt: &SpoiltValue) {
        let place = spoilt.place.get(&self.places);
        // An earlier change may have taken the place away.
        let Some(value) = lines[place.line].pointer_mut(&place.pointer) else { return };
        let absurd = absurd_value(value, spoilt.choice);
        if let Some(absurd) = absurd.filter(|absurd| self.accepts(place, absurd)) {
            *value = absurd;
        }
    }

    fn damaged(&self, damage: &Damage) -> Vec<u8> {
        let mut lines = self.lines.clone();
        for spoilt in &damage.values {
            self.spoil(&mut lines, spoilt);
        }
        let [one, other] = damage.swapped_lines;
        lines.swap(one, other);
        // One of the two machines is sound, so that they disagree.
        lines.insert(damage.second_machine, self.lines[0].clone());
        let mut text = HEADER.to_owned();
        text.extend(lines.iter().map(|line| line.to_string() + "\n"));
        zstd::encode_all(text.as_bytes(), 1).expect("memory takes it")
    }
}

fn export_everything(model: &Model) -> std::io::Result<()> {
    let (report, heading) = (doctor::examine(model), &Heading::of(model));
    for format in [Format::Table, Format::Json, Format::Csv] {
        StatWriter::new(format, StatRows::Gpus).write(&mut sink(), model)?;
        write_scope(&mut sink(), format, heading, model)?;
        BenchWriter::new(format).finish(&mut sink(), heading, model, None)?;
    }
    for format in [Format::Table, Format::Json, Format::Markdown] {
        write_topo(&mut sink(), format, heading, model, false)?;
        write_doctor(&mut sink(), format, heading, Some(model), &report, Identities::Shown)?;
    }
    Metrics::default().text(model, &report);
    for gpu in &model.gpus {
        gpu.history.columns(
            Series::Traffic(gpu.host_channel().id, LinkDirection::In),
            model.now(),
            History::LONGEST,
            80,
        );
    }
    Ok(())
}

fn summarise(recording: &[u8]) -> std::io::Result<()> {
    let mut player = open(recording).expect("it has opened before");
    player.next_frame();
    let mut summariser = Summariser::begin(&player, Subject::Machine, false);
    summariser.follow_recording(&mut player, Moment::NEVER);
    let summary = Summary {
        model: player.model.clone(),
        span: summariser.totals(&player),
        findings: summariser.findings(&player),
        command: None,
        was_interrupted: false,
    };
    let mut formats = [Format::Table, Format::Json, Format::Markdown].into_iter();
    formats.try_for_each(|format| write_summary(&mut sink(), format, &summary))
}

/// Exports the model after each frame and after a seek, and says how many frames there were.
fn play(recording: &[u8], seek_to: Moment) -> u32 {
    let Ok(mut player) = open(recording) else { return 0 };
    let mut frames = 0;
    while crate::player::step(&mut player) {
        frames += 1;
        export_everything(&player.model).expect("a sink takes it");
    }
    summarise(recording).expect("a sink takes it");
    player.seek(Move::Jump(seek_to));
    player.seek(Move::ToNextEvent);
    export_everything(&player.model).expect("a sink takes it");
    frames
}

#[test]
fn absurd_values_panic_nothing() {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(120, |rounds| rounds.parse().unwrap());
    let recording = SoundRecording::new();
    let moments = (any::<u64>(), 0..40_u32).prop_map(|(nanos, shift)| Moment(nanos >> shift));
    let frames = Cell::new(0);
    check("absurd values", rounds, &(recording.damages(), moments), |(damage, seek_to)| {
        frames.set(frames.get() + play(&recording.damaged(&damage), seek_to));
    });
    assert!(frames.get() > rounds * 2, "only {} frames got past the reader", frames.get());
}
