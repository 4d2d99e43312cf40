//! `scope`: the figures of each GPU's trace and the verdict on its job, or the samples themselves.

use std::io::{self, Write};
use std::time::Duration;

use super::field::{Field, object};
use super::format::Format;
use super::heading::Heading;
use super::{csv, gpu, scope_text};
use crate::model::job::{Bound, DirectionUse, JobAnalysis, LikelyCause, Trace, TracePoint};
use crate::model::{Gpu, Model};
use crate::sample::{Missing, Reading};

/// New columns go at the end, since scripts may read them by position.
const CSV_COLUMNS: &[&str] = &[
    "time",
    "source",
    "simulated",
    "index",
    "offset_s",
    "duration_s",
    "rx_bytes_per_s",
    "tx_bytes_per_s",
    "in_bytes_per_s",
    "out_bytes_per_s",
    "trace_source",
];

pub fn write_scope(
    out: &mut dyn Write,
    format: Format,
    heading: &Heading,
    model: &Model,
) -> io::Result<()> {
    match format {
        Format::Table => scope_text::page(heading, model).write(out),
        Format::Json => document(heading, model).write_indented(out),
        Format::Csv => csv::write(out, CSV_COLUMNS, true, sample_rows(model)),
        Format::Markdown | Format::Line => Err(format.refused_by("scope")),
    }
}

fn document(heading: &Heading, model: &Model) -> Field {
    let gpus = model.gpus.iter().map(|gpu| describe(model, gpu).with_reasons());
    heading.fields().and(object! { "gpus": Field::list(gpus) })
}

fn describe(model: &Model, gpu: &Gpu) -> Field {
    let why_unknown = gpu.frame.status.missing().unwrap_or(Missing::Gap);
    let analysis = gpu.job.best_analysis().ok_or(why_unknown);
    (gpu::identity(model, gpu).and(object! { "status": gpu.frame.status }))
        .and(trace_fields(model, gpu.job.trace()))
        .and(figures(gpu, analysis.as_ref().map_err(|why| *why)))
        .and(verdict(analysis.as_ref().map_err(|why| *why)))
}

fn trace_fields(model: &Model, trace: Option<&Trace>) -> Field {
    object! {
        "trace_source": trace.map(Trace::source),
        "trace_start": trace.map(|trace| model.machine.time_of(trace.start())),
        "trace_s": trace.map(|trace| trace.end().since(trace.start())),
        "resolution_s": trace.map(resolution),
        "period_s": trace.and_then(Trace::steps).map(|steps| steps.period),
    }
}

fn resolution(trace: &Trace) -> Reading<Duration> {
    trace.resolution().ok_or(trace.source().err().unwrap_or(Missing::Gap))
}

fn figures(gpu: &Gpu, analysis: Reading<&JobAnalysis>) -> Field {
    let activity = analysis.map(|analysis| *analysis.activity());
    let link = analysis.and_then(|analysis| analysis.link_use().ok_or(Missing::Gap));
    object! {
        "kernel_share": activity.and_then(|activity| activity.kernel_share()).map(rounded),
        "utilization_share": activity.and_then(|activity| activity.utilization).map(rounded),
        "in": direction(link.map(|link| link.directions.rx)),
        "out": direction(link.map(|link| link.directions.tx)),
        "ceiling_bytes_per_s": gpu.present_host_ceiling(),
        "nvlink_share": activity.and_then(|activity| activity.nvlink_share).map(rounded),
        "vram_share": activity.and_then(|activity| activity.vram_share).map(rounded),
    }
}

fn direction(direction: Reading<DirectionUse>) -> Field {
    object! {
        "active_share": direction.map(|direction| rounded(direction.active_share)),
        "active_bytes_per_s": direction.map(|direction| direction.active_rate),
    }
}

fn verdict(analysis: Reading<&JobAnalysis>) -> Field {
    let causes = analysis.into_iter().flat_map(JobAnalysis::causes);
    object! {
        "bound": analysis.map_or(Bound::Unclear, JobAnalysis::bound),
        "shared": analysis.map(JobAnalysis::is_shared),
        "possible_speedup": analysis.map(|analysis| analysis.possible_speedup().map(rounded)),
        "waits_for": analysis.map(JobAnalysis::waits_for),
        "what_to_do": analysis.map(JobAnalysis::what_to_do),
        "causes": Field::list(causes.map(cause)),
    }
}

fn cause(cause: LikelyCause) -> Field {
    let advice = cause.advice();
    object! {
        "id": cause,
        "cause": advice.cause,
        "remedy": advice.remedy,
        "experiment": advice.experiment,
    }
}

/// More than three decimals would claim a precision that no share has.
fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

fn sample_rows(model: &Model) -> impl Iterator<Item = Field> {
    model.gpus.iter().flat_map(move |gpu| {
        gpu.job.trace().into_iter().flat_map(move |trace| {
            trace.points().iter().map(move |point| sample_row(model, gpu, trace, point))
        })
    })
}

fn sample_row(model: &Model, gpu: &Gpu, trace: &Trace, point: &TracePoint) -> Field {
    let machine = &model.machine;
    Field::document(machine.source, machine.simulated).and(object! {
        "time": machine.time_of(point.start),
        "index": gpu.id(),
        "offset_s": point.start.since(trace.start()),
        "duration_s": point.time,
        "rx_bytes_per_s": point.wire.rx,
        "tx_bytes_per_s": point.wire.tx,
        "in_bytes_per_s": point.copies.rx,
        "out_bytes_per_s": point.copies.tx,
        "trace_source": trace.source(),
    })
}
