//! The output formats, on made-up records.

use std::io::{self, Write};

use gpulinktop::bench::baseline::{BaselineComparison, Change};
use gpulinktop::doctor::{Finding, FindingId, NotChecked, Report, Severity};
use gpulinktop::export::{
    BenchWriter, Format, Heading, Identities, Metrics, StatRows, StatWriter, write_doctor,
    write_topo,
};
use gpulinktop::model::Model;
use gpulinktop::sample::{
    Conclusion, Experiment, Failure, FlowState, GpuFrame, GpuId, GpuStatus, LinkState, Missing,
    Record, Source, TrafficSource, Verdict,
};
use serde_json::{Value, json};

use crate::synthetic::{SECRET, Synthetic, at, result};

pub fn text(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes).expect("memory takes all");
    String::from_utf8(bytes).expect("UTF-8")
}

pub fn stat(format: Format, model: &Model) -> String {
    text(|out| StatWriter::new(format, StatRows::Gpus).write(out, model))
}

pub fn parsed(text: &str) -> Value {
    serde_json::from_str(text).expect("JSON")
}

/// Calls `visit` with the path and the value of everything inside `value`.
pub fn walk(value: &Value, path: &str, visit: &mut dyn FnMut(&str, &Value)) {
    let inner: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), field)).collect(),
        Value::Array(items) => (0..).map(|index: u32| index.to_string()).zip(items).collect(),
        _ => Vec::new(),
    };
    for (key, field) in inner.into_iter().filter(|(key, _)| key != "unavailable") {
        let path = if path.is_empty() { key } else { format!("{path}.{key}") };
        visit(&path, field);
        walk(field, &path, visit);
    }
}

/// GPU 0 is well, GPU 1 has only estimates and a silent link, GPU 2 denies, and GPU 3 is lost.
fn troubled() -> Synthetic {
    let mut source = Synthetic::new(4, 2);
    source.run(5);
    source.second(|frame| {
        if let Ok(traffic) = &mut frame.gpus[1].host_traffic {
            traffic.source = TrafficSource::Window;
            traffic.estimated = std::mem::take(&mut traffic.counted);
        }
        frame.gpus[1].links[1].traffic = Err(Missing::Failed);
        frame.gpus[2].host_traffic = Err(Missing::Denied);
        frame.gpus[2].vram_traffic = Err(Missing::Unsupported);
        frame.gpus[2].processes = Err(Missing::Denied);
        frame.gpus[3] = GpuFrame::silent(GpuId(3), GpuStatus::Lost, frame.at);
    });
    source
}

fn report() -> Report {
    let gpus = [GpuId(1), GpuId(2)];
    let finding = Finding::new(
        FindingId::PcieLinkSlow,
        Severity::Warning,
        gpus,
        "The link is <b>slow</b>.",
    )
    .evidence(
        "Gen3 x8 under load, where card and slot can both do Gen5 x16, as they do on the others.",
    )
    .next("Reseat the card.");
    let not_checked = vec![NotChecked { check: "copies", reason: "needs --active".to_owned() }];
    Report {
        findings: vec![finding],
        checked: vec!["links", "memory"],
        not_checked,
        ignored: Vec::new(),
    }
}

#[test]
fn the_stat_table_tells_estimates_partial_sums_and_gaps_apart_in_80_columns() {
    let table = stat(Format::Table, &troubled().model);
    assert!(table.lines().all(|line| line.len() <= 80), "{table}");
    insta::assert_snapshot!(table);
    let mut plain = Synthetic::new(1, 0);
    plain.run(2);
    assert!(stat(Format::Table, &plain.model).contains("no NVLink"));
    let gpu = &parsed(&stat(Format::Json, &plain.model))["gpus"][0];
    assert_eq!(
        (&gpu["nvlink"], &gpu["unavailable"]["nvlink"]),
        (&json!(null), &json!("unsupported"))
    );
}

#[test]
fn stat_json_has_whole_rates_and_a_reason_for_every_null() {
    let model = troubled().model;
    let line = parsed(&stat(Format::Json, &model));
    assert_eq!(
        (&line["time"], &line["interval_s"]),
        (&json!("2026-01-01T00:00:06.000Z"), &json!(1.0))
    );
    for gpu in line["gpus"].as_array().unwrap() {
        let mut nulls = 0;
        walk(gpu, "", &mut |path, value| {
            nulls += usize::from(value.is_null());
            assert_eq!(value.is_null(), gpu["unavailable"][path].is_string(), "{path}");
            assert!(!path.ends_with("bytes_per_s") || !value.is_f64(), "{path}");
        });
        assert_eq!(gpu["unavailable"].as_object().unwrap().len(), nulls);
    }
    let (gpus, rates) = (&line["gpus"], model.gpus[0].traffic.nvlink.unwrap());
    assert!((gpus[0]["nvlink"]["tx_bytes_per_s"].as_f64().unwrap() - rates.tx.0).abs() < 1.0);
    assert!(gpus[1]["pcie"]["estimated"] == true && gpus[1]["nvlink"]["partial"] == true);
    assert_eq!(gpus[2]["unavailable"]["pcie.rx_bytes_per_s"], "denied");
    assert_eq!(gpus[2]["unavailable"]["memory.processes_bytes"], "denied");
    assert_eq!(gpus[3]["unavailable"]["nvlink.links.0.rx_bytes_per_s"], "lost");
    assert_eq!(line["loads"][0]["payload_bytes_per_s"], 35_000_000_000_u64);
}

fn next_interval(writer: &mut StatWriter, model: &Model) -> String {
    text(|out| writer.write(out, model))
}

#[test]
fn a_failed_load_is_reported_once_and_test_copies_never() {
    let (mut source, mut writer) =
        (Synthetic::new(1, 0), StatWriter::new(Format::Table, StatRows::Gpus));
    source.second(|frame| {
        let flow = &mut frame.loads.flows[0];
        (flow.state, flow.failure) = (FlowState::Failed, Some(Failure::refused("no room")));
    });
    assert!(next_interval(&mut writer, &source.model).contains("load host:gpu0 failed: no room"));
    assert!(!next_interval(&mut writer, &source.model).contains("load"));
    source.second(|frame| frame.loads.flows[0].test = true);
    assert_eq!(parsed(&stat(Format::Json, &source.model))["loads"], json!([]));
}

#[test]
fn csv_has_the_documented_columns_one_header_and_empty_cells_for_gaps() {
    let manual = include_str!("../../docs/formats.md").replace(",\n", ",");
    let (model, mut writer) = (troubled().model, StatWriter::new(Format::Csv, StatRows::Gpus));
    let stat = text(|out| writer.write(out, &model).and_then(|()| writer.write(out, &model)));
    let bench =
        text(|out| BenchWriter::new(Format::Csv).finish(out, &Heading::of(&model), &model, None));
    for (table, rows) in [(&stat, 8), (&bench, 2)] {
        assert!(manual.lines().any(|line| Some(line) == table.lines().next()), "{table}");
        assert_eq!(csv::Reader::from_reader(table.as_bytes()).records().flatten().count(), rows);
    }
    assert!(stat.lines().nth(3).unwrap().contains(",ok,,,63015384615,,wire,"), "{stat}");
}

#[test]
fn a_closed_pipe_is_reported_as_one() {
    let model = troubled().model;
    for format in [Format::Table, Format::Json, Format::Csv] {
        let (_, mut pipe) = io::pipe().unwrap();
        // Another test's fork may hold the reading end for a moment.
        let mut attempts = std::iter::repeat_with(|| {
            StatWriter::new(format, StatRows::Gpus).write(&mut pipe, &model)
        });
        assert_eq!(attempts.find_map(Result::err).unwrap().kind(), io::ErrorKind::BrokenPipe);
    }
}

/// Snapshots must outlast a release.
pub fn without_version(report: &str) -> String {
    report.replace(concat!("gpulinktop ", env!("CARGO_PKG_VERSION")), "gpulinktop VERSION")
}

/// A finished, a skipped and an interrupted experiment.
fn three_experiments() -> Model {
    let mut model = troubled().model;
    let mut failed = result(at(8), "matrix", "gpu1:gpu0");
    (failed.rate, failed.judgement.verdict) = (None, None);
    failed.flow.failure = Some(Failure::refused("=no | room"));
    let mut unsure = result(at(8), "matrix", "gpu0:gpu2");
    unsure.judgement.verdict = Some(Verdict::Inconclusive);
    unsure.judgement.reason = Some("too noisy".into());
    let sentence = "There is one NUMA node.".into();
    let skipped =
        Conclusion { at: at(7), experiment: Experiment::Numa.into(), sentence, skipped: true };
    model.apply(&Record::Conclusion(skipped));
    for result in [result(at(8), "matrix", "gpu0:gpu1"), failed, unsure] {
        model.apply(&Record::Result(result.into()));
    }
    model
}

fn bench(format: Format) -> String {
    let (model, mut writer) = (three_experiments(), BenchWriter::new(format));
    text(|out| {
        writer.experiment(out, &model, &model.conclusions[0])?;
        writer.finish(out, &Heading::of(&model).interrupted(true), &model, None)
    })
}

fn bench_with_a_drop(format: Format) -> String {
    let model = three_experiments();
    let change =
        Change { result: model.results[0].clone(), baseline: 62.5e9, ratio: 0.8, dropped: true };
    let unmatched = model.results[1..3].to_vec();
    let comparison =
        BaselineComparison { changes: vec![change], unmatched, ..BaselineComparison::default() };
    text(|out| {
        BenchWriter::new(format).finish(out, &Heading::of(&model), &model, Some(&comparison))
    })
}

#[test]
fn bench_shows_results_failures_skips_and_baseline_changes() {
    let tables = [bench(Format::Table), bench_with_a_drop(Format::Table)];
    insta::assert_snapshot!(without_version(&tables.join("\n=====\n")));
    assert!(bench(Format::Markdown).contains("failed: =no \\| room"));
    assert!(bench(Format::Csv).contains(",'=no | room,"));
    let document = parsed(&bench_with_a_drop(Format::Json));
    let results = document["results"].as_array().unwrap();
    assert_eq!((results.len(), &document["skipped"][0]["experiment"]), (5, &json!("numa")));
    assert_eq!(results[0]["baseline"]["payload_bytes_per_s"], 62_500_000_000_u64);
    assert!(results[1]["payload_bytes_per_s"].is_null() && results[1]["seconds_per_op"] == 2e-6);
}

fn doctor(format: Format, model: Option<&Model>) -> String {
    let without_machine = Heading {
        source: Source::Demo,
        simulated: true,
        host_name: None,
        time: jiff::Timestamp::UNIX_EPOCH,
        was_interrupted: false,
    };
    let heading = model.map_or(without_machine, Heading::of);
    text(|out| write_doctor(out, format, &heading, model, &report(), Identities::Hidden))
}

#[test]
fn the_ticket_report_names_no_host_user_uuid_or_command() {
    let model = troubled().model;
    let ticket = doctor(Format::Markdown, Some(&model));
    assert!(!ticket.contains(SECRET));
    insta::assert_snapshot!(without_version(&ticket));
    assert!(doctor(Format::Table, None).contains("WARNING pcie-link-slow on GPU 1-2"));
    assert_eq!(parsed(&doctor(Format::Json, None))["findings"][0]["gpus"], json!([1, 2]));
}

fn topo(format: Format, model: &Model) -> String {
    text(|out| write_topo(out, format, &Heading::of(model), model, true))
}

fn every_document(format: Format, model: &Model) -> [String; 4] {
    [
        stat(format, model),
        topo(format, model),
        bench_with_a_drop(format),
        doctor(format, Some(model)),
    ]
}

#[test]
fn every_format_says_simulated_and_every_json_field_is_documented() {
    let (model, manual) = (troubled().model, include_str!("../../docs/formats.md"));
    assert!(
        every_document(Format::Table, &model).iter().all(|table| table.starts_with("SIMULATED"))
    );
    assert!(bench(Format::Markdown).starts_with("SIMULATED"));
    assert!(stat(Format::Csv, &model).contains("Z,demo,true,"));
    for document in every_document(Format::Json, &model).map(|text| parsed(&text)) {
        assert!(document["simulated"] == true && document["schema"] == 1);
        walk(&document, "", &mut |path, _| {
            let key = path.rsplit('.').next().unwrap();
            let is_named = ["`", "[]"].iter().any(|end| manual.contains(&format!("{key}{end}")));
            assert!(is_named || key.parse::<u32>().is_ok(), "{path} is not in docs/formats.md");
        });
    }
}

pub fn series(metrics: &str, name: &str) -> Option<f64> {
    metrics
        .lines()
        .find_map(|line| line.strip_prefix("gpulinktop_")?.strip_prefix(name)?.trim().parse().ok())
}

fn rx_series(metrics: &str, name: &str, gpu: u32) -> Option<f64> {
    series(metrics, &format!("{name}{{gpu=\"{gpu}\",direction=\"rx\"}}"))
}

#[test]
fn metrics_leave_out_the_unknown_keep_estimates_apart_and_are_documented() {
    let model = troubled().model;
    let metrics = Metrics::default().text(&model, &report());
    let counted = model.gpus[0].frame.host_traffic.unwrap().counted.rx.as_f64();
    assert_eq!(
        [0, 1, 2, 3].map(|gpu| rx_series(&metrics, "pcie_bytes_total", gpu)),
        [Some(counted), None, None, None]
    );
    assert_eq!(
        [0, 1].map(|gpu| rx_series(&metrics, "pcie_estimated_bytes_total", gpu).is_some()),
        [false, true]
    );
    assert_eq!(series(&metrics, "gpu_status{gpu=\"3\",status=\"lost\"}"), Some(1.0));
    assert_eq!(
        series(&metrics, "finding{id=\"pcie-link-slow\",severity=\"warning\",gpu=\"2\"}"),
        Some(1.0)
    );
    assert!(metrics.contains("simulated=\"true\"") && !metrics.contains("pid"));

    let manual = include_str!("../../docs/prometheus.md");
    for line in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE gpulinktop_")) {
        let name = line.split(' ').next().unwrap();
        assert!(manual.contains(&format!("`{name}`")), "{name} is not in docs/prometheus.md");
    }
}

fn nvlink_bytes_sent(metrics: &mut Metrics, model: &Model) -> f64 {
    let text = metrics.text(model, &Report::default());
    series(&text, "nvlink_bytes_total{gpu=\"0\",direction=\"tx\"}").expect("the series")
}

#[test]
fn a_gpus_nvlink_counter_does_not_fall_when_a_link_goes_down() {
    let (mut source, mut metrics) = (Synthetic::new(1, 2), Metrics::default());
    source.run(50);
    let before = nvlink_bytes_sent(&mut metrics, &source.model);
    source.second(|frame| {
        let link = &mut frame.gpus[0].links[1];
        (link.state, link.traffic) = (Ok(LinkState::Inactive), Err(Missing::Inactive));
    });
    assert!((11e9..22e9).contains(&(nvlink_bytes_sent(&mut metrics, &source.model) - before)));
}
