//! Recordings with absurd values in them must not make the model or any export panic.

use std::io::sink;

use gpulinktop::doctor;
use gpulinktop::export::{BenchWriter, Format, Metrics, StatWriter, write_doctor, write_topo};
use gpulinktop::model::{History, Model, Series};
use gpulinktop::sample::Source;
use gpulinktop::units::Moment;
use serde_json::{Value, json};

use crate::recordings::open;
use crate::synthetic::Synthetic;

const HEADER: &str = "{\"format\":\"gpulinktop-recording\",\"version\":1}\n";

fn spoil(value: &mut Value, random: &mut fastrand::Rng) {
    let whole = [0, 1, 2, 127, u32::MAX.into(), 1 << 62, u64::MAX - 1, u64::MAX];
    let real = [0.0, -1.0, 1e-300, 1e308, -1e308];
    let words = [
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
    match value {
        Value::Number(number) if number.is_f64() => {
            *value = json!(real[random.usize(..real.len())]);
        }
        Value::Number(_) => *value = json!(whole[random.usize(..whole.len())]),
        Value::String(_) => *value = json!(words[random.usize(..words.len())]),
        Value::Bool(truth) => *truth = !*truth,
        Value::Object(fields) if fields.contains_key("Ok") => *value = json!({"Err": "denied"}),
        Value::Array(items) => match random.u8(..3) {
            0 => items.clear(),
            1 => items.reverse(),
            _ => items.extend(items.clone()),
        },
        _ => {}
    }
}

/// Spoils about one value in `odds`. A change that its type refuses is undone.
fn mutate(line: &mut Value, pointer: &str, odds: u32, random: &mut fastrand::Rng) {
    let Some(value) = line.pointer_mut(pointer) else { return };
    let keys: Vec<String> = match value {
        Value::Object(fields) => fields.keys().cloned().collect(),
        Value::Array(items) => (0..items.len()).map(|index| index.to_string()).collect(),
        _ => Vec::new(),
    };
    if random.u32(..odds) == 0 {
        let before = value.clone();
        spoil(value, random);
        if <gpulinktop::sample::Record as serde::Deserialize>::deserialize(&*line).is_err() {
            *line.pointer_mut(pointer).expect("it was there") = before;
        }
    }
    for key in keys {
        mutate(line, &format!("{pointer}/{key}"), odds, random);
    }
}

fn export_everything(model: &Model) -> std::io::Result<()> {
    let report = doctor::examine(model);
    for format in [Format::Table, Format::Json, Format::Csv] {
        StatWriter::new(format).write(&mut sink(), model)?;
        BenchWriter::new(format).finish(&mut sink(), model, &[])?;
    }
    for format in [Format::Table, Format::Json, Format::Markdown] {
        write_topo(&mut sink(), format, model, false)?;
        write_doctor(&mut sink(), format, Source::Replay, true, Some(model), &report)?;
    }
    Metrics::default().text(model, &report);
    for gpu in &model.gpus {
        gpu.history.columns(Series::HostIn, model.now(), History::LONGEST, 80);
    }
    Ok(())
}

#[test]
fn absurd_values_panic_nothing() {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(120, |rounds| rounds.parse().unwrap());
    let lines: Vec<Value> =
        Synthetic::new(2, 2).run(5).iter().map(|record| json!(record)).collect();
    let mut frames = 0;
    for seed in 0..rounds {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let odds = [4, 20, 100][random.usize(..3)];
        let mut lines = lines.clone();
        let count = lines.len();
        lines.swap(random.usize(1..count), random.usize(1..count));
        lines.insert(random.usize(1..count), lines[0].clone());
        let mut text = HEADER.to_owned();
        for mut line in lines {
            mutate(&mut line, "", odds, &mut random);
            text += &(line.to_string() + "\n");
        }
        let Ok(mut player) = open(&zstd::encode_all(text.as_bytes(), 1).unwrap()) else { continue };
        while player.step() {
            frames += 1;
            export_everything(&player.model).unwrap();
        }
        player.seek(Moment(random.u64(..) >> random.u32(..40)));
        player.next_event();
        export_everything(&player.model).unwrap();
    }
    assert!(frames > rounds * 2, "only {frames} frames got past the reader");
}
