//! `bench`: results as each experiment ends, or as one document at the end.

use std::io::{self, Write};
use std::time::Duration;

use super::field::{Field, object};
use super::page::{Page, or_blank, provenance};
use super::table::Table;
use super::{Format, bench_text, csv, gpu, result};
use crate::bench::baseline::Change;
use crate::model::Model;
use crate::sample::{Conclusion, Text};
use crate::units::{Rate, counted, short_time};

/// New columns go at the end.
const COLUMNS: &[&str] = &[
    "time",
    "source",
    "simulated",
    "experiment",
    "case",
    "load",
    "from",
    "to",
    "size_bytes",
    "route",
    "route_basis",
    "payload_bytes_per_s",
    "seconds_per_op",
    "spread",
    "samples",
    "seen_bytes_per_s",
    "ceiling_bytes_per_s",
    "expected.low_bytes_per_s",
    "expected.high_bytes_per_s",
    "expected.from_link",
    "verified",
    "verdict",
    "verdict_reason",
    "error",
    "host_numa_node",
    "setup_s",
    "alloc.p99_s",
    "alloc.access_bytes_per_s",
    "alloc.pool.reserved_bytes",
    "alloc.pool.reserved_peak_bytes",
    "baseline.payload_bytes_per_s",
    "baseline.seconds_per_op",
    "baseline.ratio",
    "baseline.dropped",
    "state",
    "error_kind",
    "contended",
    "concurrent_flows",
    "alloc.median_s",
];

impl Change {
    fn fields(&self) -> Field {
        let is_rate = self.result.rate.is_some();
        object! {
            "payload_bytes_per_s": is_rate.then_some(Rate(self.baseline)),
            "seconds_per_op": (!is_rate).then_some(self.baseline),
            "ratio": self.ratio,
            "dropped": self.dropped,
        }
    }

    fn cells(&self) -> Vec<String> {
        let result = &self.result;
        let (before, now) = if let Some(rate) = result.rate {
            (Rate(self.baseline).to_string(), rate.to_string())
        } else {
            let before = Duration::try_from_secs_f64(self.baseline).ok();
            (or_blank(before.map(short_time)), or_blank(result.time_per_op().map(short_time)))
        };
        vec![
            result.experiment.to_string(),
            bench_text::case(result),
            result.flow.label(),
            before,
            now,
            // Adding zero turns a rounded -0.0 into 0.0.
            format!("{:+.1}%", ((self.ratio - 1.0) * 1000.0).round() / 10.0 + 0.0),
            or_blank(self.dropped.then_some("DROPPED")),
        ]
    }
}

pub struct BenchWriter {
    format: Format,
    written: Vec<Text>,
}

impl BenchWriter {
    pub fn new(format: Format) -> Self {
        Self { format, written: Vec::new() }
    }

    /// Text and Markdown show an experiment at once. JSON and CSV wait for `finish`.
    pub fn experiment(
        &mut self,
        out: &mut dyn Write,
        model: &Model,
        conclusion: &Conclusion,
    ) -> io::Result<()> {
        self.section(out, model, &conclusion.experiment, Some(conclusion))
    }

    fn section(
        &mut self,
        out: &mut dyn Write,
        model: &Model,
        experiment: &Text,
        conclusion: Option<&Conclusion>,
    ) -> io::Result<()> {
        if matches!(self.format, Format::Json | Format::Csv) {
            return Ok(());
        }
        let mut page = Page::new(self.format);
        if !self.written.is_empty() {
            writeln!(out)?;
        } else if let Some(words) = provenance(model.machine.source, model.machine.simulated) {
            page.paragraph(words);
        }
        self.written.push(experiment.clone());
        bench_text::experiment(&mut page, model, experiment, conclusion);
        page.write(out)
    }

    /// Writes whatever the model holds that is not out yet, such as an interrupted experiment.
    pub fn finish(
        mut self,
        out: &mut dyn Write,
        model: &Model,
        changes: &[Change],
    ) -> io::Result<()> {
        let machine = &model.machine;
        let head = || Field::document(machine.source, machine.simulated);
        let results = model.results.iter().map(|one| {
            let change = changes.iter().find(|change| change.result == *one);
            result::fields(one).and(object! {
                "time": machine.time_of(one.at),
                "baseline": change.map(Change::fields),
            })
        });
        match self.format {
            Format::Csv => csv::write(out, COLUMNS, true, results.map(|row| head().and(row))),
            Format::Json => head().and(document(model, Field::list(results))).write_indented(out),
            Format::Table | Format::Markdown => {
                for experiment in bench_text::experiments(model) {
                    if !self.written.contains(experiment) {
                        self.section(out, model, experiment, model.conclusion_of(experiment))?;
                    }
                }
                self.compare(out, changes)
            }
        }
    }

    fn compare(&self, out: &mut dyn Write, changes: &[Change]) -> io::Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let mut page = Page::new(self.format);
        page.heading(3, "Against the baseline");
        let titles = ["experiment", "case", "flow", ">baseline", ">now", ">change", ""];
        page.table(&Table::new(&titles, changes.iter().map(Change::cells)));
        let dropped = changes.iter().filter(|change| change.dropped).count();
        let compared = counted(changes.len(), "result");
        page.paragraph(&format!("{dropped} of {compared} dropped by more than the noise."));
        writeln!(out)?;
        page.write(out)
    }
}

fn document(model: &Model, results: Field) -> Field {
    let (skipped, ran): (Vec<_>, Vec<_>) = model.conclusions.iter().partition(|end| end.skipped);
    object! {
        "driver_version": model.machine.host.driver_version.as_ref(),
        "gpus": Field::list(model.gpus.iter().map(|one| gpu::identity(model, one).with_reasons())),
        "results": results,
        "conclusions": Field::list(ran.iter().map(|end| {
            object! { "experiment": &end.experiment, "sentence": &end.sentence }
        })),
        "skipped": Field::list(skipped.iter().map(|end| {
            object! { "experiment": &end.experiment, "reason": &end.sentence }
        })),
    }
}
