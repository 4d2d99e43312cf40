//! `bench`: results as each experiment ends, or as one document at the end.

use std::io::{self, Write};

use serde_json::Value;

use super::cluster::HostSection;
use super::field::{Field, NamedField, object};
use super::format::Format;
use super::heading::Heading;
use super::page::Page;
use super::{baseline_text, bench_text, csv, gpu, result};
use crate::bench::baseline::{BaselineComparison, Change};
use crate::bench::{SiblingComparison, SiblingShortfall};
use crate::cluster::HostProfile;
use crate::model::Model;
use crate::sample::{Conclusion, ExperimentName};
use crate::units::Rate;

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
    "only_tolerated",
    "below_siblings.loss",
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
        if !matches!(self.format, Format::Table | Format::Markdown) {
            return Ok(());
        }
        let mut page = self.next_page(out, &Heading::of(model))?;
        self.experiments_written.push(conclusion.experiment.clone());
        bench_text::experiment(&mut page, model, &conclusion.experiment, Some(conclusion));
        page.write(out)
    }

    /// The first page starts with the heading, and each later one with a blank line.
    fn next_page(&self, out: &mut dyn Write, heading: &Heading) -> io::Result<Page> {
        let mut page = Page::new(self.format);
        if self.experiments_written.is_empty() {
            heading.introduce(&mut page);
        } else {
            writeln!(out)?;
            heading.warn_if_interrupted(&mut page);
        }
        Ok(page)
    }

    /// Writes whatever the model holds that is not out yet, such as an interrupted experiment. A
    /// comparison comes first, so no experiment should have been written before one.
    pub fn finish(
        self,
        out: &mut dyn Write,
        heading: &Heading,
        model: &Model,
        comparison: Option<&BaselineComparison>,
    ) -> io::Result<()> {
        match self.format {
            Format::Csv => {
                let start = Field::document(heading.source, heading.simulated);
                let rows = results(model, comparison).into_iter().map(|row| start.clone().and(row));
                csv::write(out, CSV_COLUMNS, true, rows)
            }
            Format::Json => heading.fields().and(document(model, comparison)).write_indented(out),
            Format::Table | Format::Markdown => self.finish_text(out, heading, model, comparison),
            Format::Line => Err(self.format.refused_by("bench")),
        }
    }

    fn finish_text(
        &self,
        out: &mut dyn Write,
        heading: &Heading,
        model: &Model,
        comparison: Option<&BaselineComparison>,
    ) -> io::Result<()> {
        let mut remaining = bench_text::experiments(model);
        remaining.retain(|experiment| !self.experiments_written.contains(experiment));
        if remaining.is_empty() && comparison.is_none() && !heading.was_interrupted {
            return Ok(());
        }
        let mut page = self.next_page(out, heading)?;
        if let Some(comparison) = comparison {
            baseline_text::comparison(&mut page, comparison);
            folded_experiments(&mut page, model, &remaining);
        } else {
            whole_experiments(&mut page, model, &remaining);
        }
        page.write(out)
    }
}

/// One host's rows of the CSV of several. A host without results has a row that says why.
pub fn write_bench_rows_of_host(
    out: &mut dyn Write,
    with_header: bool,
    heading: &Heading,
    host: &HostSection,
) -> io::Result<()> {
    let start =
        Field::document(heading.source, heading.simulated).and(object! { "host": host.standing() });
    let results = host.document.iter().filter_map(|report| report["results"].as_array()).flatten();
    let mut rows: Vec<Field> =
        results.map(|result| start.clone().and(columns_of(result))).collect();
    if rows.is_empty() {
        rows.push(start.padded_for(CSV_COLUMNS));
    }
    csv::write(out, &[CSV_COLUMNS, csv::HOST_COLUMNS].concat(), with_header, rows.into_iter())
}

/// Turns a result's JSON back into the fields that the columns are paths into.
fn columns_of(result: &Value) -> Field {
    let keys = CSV_COLUMNS.iter().filter_map(|path| path.split('.').next());
    let known = keys
        .filter_map(|key| Some(NamedField { key, value: Field::Known(result.get(key)?.clone()) }));
    Field::Object(known.collect())
}

fn whole_experiments(page: &mut Page, model: &Model, experiments: &[&ExperimentName]) {
    for name in experiments.iter().copied() {
        bench_text::experiment(page, model, name, model.conclusion_of(name.clone()));
    }
}

/// Plain text cannot be unfolded, so it says where the figures are to be had.
fn folded_experiments(page: &mut Page, model: &Model, experiments: &[&ExperimentName]) {
    for name in experiments {
        bench_text::experiment_in_brief(page, model, name);
    }
    if page.is_markdown() {
        page.folded("Every result", |page| whole_experiments(page, model, experiments));
    } else {
        page.gap();
        page.paragraph("--format markdown, json or csv gives every result.");
    }
}

fn document(model: &Model, comparison: Option<&BaselineComparison>) -> Field {
    let (skipped, ran): (Vec<_>, Vec<_>) = model.conclusions.iter().partition(|end| end.skipped);
    object! {
        "driver_version": model.machine.host.driver_version.as_ref(),
        "gpus": Field::list(model.gpus.iter().map(|one| gpu::identity(model, one).with_reasons())),
        "results": Field::list(results(model, comparison)),
        "conclusions": Field::list(ran.iter().map(|end| {
            object! { "experiment": end.experiment.word(), "sentence": &end.sentence }
        })),
        "skipped": Field::list(skipped.iter().map(|end| {
            object! { "experiment": end.experiment.word(), "reason": &end.sentence }
        })),
        "baseline": comparison.map(|comparison| object! {
            "compared": comparison.changes.len(),
            "dropped": comparison.drops().count(),
            "unmatched": comparison.unmatched.len(),
        }),
        "profile": &HostProfile::of(model),
    }
}

/// Each result's fields, with how it compares with the baseline and with its siblings.
fn results(model: &Model, comparison: Option<&BaselineComparison>) -> Vec<Field> {
    let siblings = SiblingComparison::for_each_experiment(model);
    let fields = model.results.iter().map(|one| {
        result::fields(one).and(object! {
            "time": model.machine.time_of(one.at),
            "baseline": comparison.and_then(|all| all.change_of(one)).map(change_fields),
            "below_siblings": siblings.shortfall_of(one).map(shortfall_fields),
        })
    });
    fields.collect()
}

fn shortfall_fields(shortfall: &SiblingShortfall<'_>) -> Field {
    object! {
        "gpus": Field::list(shortfall.suspect.gpus()),
        "loss": shortfall.loss(),
        "usual_bytes_per_s": shortfall.usual,
    }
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
