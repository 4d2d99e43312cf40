//! `bench`: results as each experiment ends, or as one document at the end.

use std::io::{self, Write};
use std::time::Duration;

use super::field::{Field, object};
use super::format::Format;
use super::heading::Heading;
use super::page::{Page, or_blank, provenance};
use super::table::TextTable;
use super::{bench_columns, bench_text, csv, gpu, result};
use crate::bench::baseline::Change;
use crate::model::Model;
use crate::sample::{Conclusion, ExperimentName};
use crate::units::{Rate, counted, short_time};

/// New columns go at the end, since scripts may read them by position.
const CSV_COLUMNS: &[&str] = &[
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

pub struct BenchWriter {
    format: Format,
    experiments_written: Vec<ExperimentName>,
}

impl BenchWriter {
    pub fn new(format: Format) -> Self {
        Self { format, experiments_written: Vec::new() }
    }

    /// Text and Markdown show an experiment at once. JSON and CSV wait for `finish`.
    pub fn experiment(
        &mut self,
        out: &mut dyn Write,
        model: &Model,
        conclusion: &Conclusion,
    ) -> io::Result<()> {
        self.write_section(out, model, &conclusion.experiment, Some(conclusion))
    }

    fn write_section(
        &mut self,
        out: &mut dyn Write,
        model: &Model,
        experiment: &ExperimentName,
        conclusion: Option<&Conclusion>,
    ) -> io::Result<()> {
        if matches!(self.format, Format::Json | Format::Csv) {
            return Ok(());
        }
        let mut page = Page::new(self.format);
        if !self.experiments_written.is_empty() {
            writeln!(out)?;
        } else if let Some(words) = provenance(model.machine.source, model.machine.simulated) {
            page.paragraph(words);
        }
        self.experiments_written.push(experiment.clone());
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
        match self.format {
            Format::Csv => {
                let heading = Field::document(model.machine.source, model.machine.simulated);
                let rows = results(model, changes).map(|result| heading.clone().and(result));
                csv::write(out, CSV_COLUMNS, true, rows)
            }
            Format::Json => {
                Heading::of(model).fields().and(document(model, changes)).write_indented(out)
            }
            Format::Table | Format::Markdown => {
                self.write_remaining_sections(out, model)?;
                self.write_comparison(out, changes)
            }
        }
    }

    fn write_remaining_sections(&mut self, out: &mut dyn Write, model: &Model) -> io::Result<()> {
        for experiment in bench_text::experiments(model) {
            if !self.experiments_written.contains(experiment) {
                self.write_section(
                    out,
                    model,
                    experiment,
                    model.conclusion_of(experiment.clone()),
                )?;
            }
        }
        Ok(())
    }

    fn write_comparison(&self, out: &mut dyn Write, changes: &[Change]) -> io::Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let mut page = Page::new(self.format);
        page.heading(3, "Against the baseline");
        let titles = ["experiment", "case", "flow", ">baseline", ">now", ">change", ""];
        page.table(&TextTable::new(&titles, changes.iter().map(change_row)));
        let dropped = changes.iter().filter(|change| change.dropped).count();
        let compared = counted(changes.len(), "result");
        page.paragraph(&format!("{dropped} of {compared} dropped by more than the noise."));
        writeln!(out)?;
        page.write(out)
    }
}

fn document(model: &Model, changes: &[Change]) -> Field {
    let (skipped, ran): (Vec<_>, Vec<_>) = model.conclusions.iter().partition(|end| end.skipped);
    object! {
        "driver_version": model.machine.host.driver_version.as_ref(),
        "gpus": Field::list(model.gpus.iter().map(|one| gpu::identity(model, one).with_reasons())),
        "results": Field::list(results(model, changes)),
        "conclusions": Field::list(ran.iter().map(|end| {
            object! { "experiment": end.experiment.word(), "sentence": &end.sentence }
        })),
        "skipped": Field::list(skipped.iter().map(|end| {
            object! { "experiment": end.experiment.word(), "reason": &end.sentence }
        })),
    }
}

/// Each result's fields, with how it compares with the baseline.
fn results(model: &Model, changes: &[Change]) -> impl Iterator<Item = Field> {
    model.results.iter().map(|one| {
        let change = changes.iter().find(|change| change.result == *one);
        result::fields(one).and(object! {
            "time": model.machine.time_of(one.at),
            "baseline": change.map(change_fields),
        })
    })
}

fn change_fields(change: &Change) -> Field {
    let is_rate = change.result.rate.is_some();
    object! {
        "payload_bytes_per_s": is_rate.then_some(Rate(change.baseline)),
        "seconds_per_op": (!is_rate).then_some(change.baseline),
        "ratio": change.ratio,
        "dropped": change.dropped,
    }
}

fn change_row(change: &Change) -> Vec<String> {
    let result = &change.result;
    let (before, now) = if let Some(rate) = result.rate {
        (Rate(change.baseline).to_string(), rate.to_string())
    } else {
        let before = Duration::try_from_secs_f64(change.baseline).ok();
        (or_blank(before.map(short_time)), or_blank(result.time_per_op().map(short_time)))
    };
    vec![
        result.experiment.to_string(),
        bench_columns::case(result),
        result.flow.label(),
        before,
        now,
        signed_percent(change.ratio - 1.0),
        or_blank(change.dropped.then_some("DROPPED")),
    ]
}

fn signed_percent(share: f64) -> String {
    // Adding zero turns a rounded -0.0 into 0.0.
    format!("{:+.1}%", (share * 1000.0).round() / 10.0 + 0.0)
}
