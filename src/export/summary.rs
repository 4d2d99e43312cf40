//! `summary` and `run`: the totals of a span, as one document.

use std::io::{self, Write};

use super::field::{Field, NamedField, object};
use super::format::Format;
use super::heading::Heading;
use super::page::Page;
use super::summary_content::{CommandOutcome, Summary};
use super::summary_sentence::closing_sentence;
use super::{doctor, gpu, port, summary_text};
use crate::cluster::HostProfile;
use crate::model::Gpu;
use crate::model::job::Bound;
use crate::model::summary::{GpuSummary, PortSummary, SlowdownTotal, TimeSpent, WireTotal};
use crate::sample::{Keyword, Missing, Slowdown};

pub fn write_summary(out: &mut dyn Write, format: Format, summary: &Summary) -> io::Result<()> {
    let heading = Heading::of(&summary.model).interrupted(summary.was_interrupted);
    match format {
        Format::Csv | Format::Line => Err(format.refused_by("summary")),
        Format::Json => heading.fields().and(fields(summary)).write_indented(out),
        Format::Table | Format::Markdown => {
            let mut page = first_lines(format, &heading);
            summary_text::report(&mut page, summary);
            page.write(out)
        }
    }
}

/// Writes what is known of a command during which the GPUs could not be watched.
pub fn write_unwatched_run(
    out: &mut dyn Write,
    format: Format,
    heading: &Heading,
    command: &CommandOutcome,
    reason: &str,
) -> io::Result<()> {
    if format == Format::Json {
        let nothing = object! { "error": reason, "findings": Field::List(Vec::new()), "gpus": Field::List(Vec::new()) };
        let run = object! { "seconds": command.time }.and(command_fields(Some(command)));
        return heading.fields().and(run).and(nothing).write_indented(out);
    }
    let mut page = first_lines(format, heading);
    page.paragraph(&summary_text::outcome(command));
    page.paragraph(&format!("The GPUs were not watched: {reason}"));
    page.write(out)
}

fn first_lines(format: Format, heading: &Heading) -> Page {
    let mut page = Page::new(format);
    if page.is_markdown() {
        page.heading(1, "gpulinktop summary");
    }
    heading.introduce(&mut page);
    page
}

fn fields(summary: &Summary) -> Field {
    let Summary { model, span, findings, command, .. } = summary;
    let times = object! {
        "started": model.machine.time_of(span.start),
        "seconds": summary.time(),
        "interval_s": model.machine.interval,
    };
    let gpus =
        span.gpus.iter().filter_map(|one| Some(gpu_fields(summary, model.gpu(one.id)?, one)));
    times.and(command_fields(command.as_ref())).and(object! {
        "error": Field::None,
        "sentence": closing_sentence(summary),
        "findings": Field::list(findings.iter().map(|one| doctor::finding(Some(model), one))),
        "gpus": Field::list(gpus),
        "others_gpus": Field::list(span.others_gpus.iter().copied()),
        "unused_gpus": Field::list(span.unused_gpus.iter().copied()),
        "network": port::list(model, &span.ports, port_fields),
        "profile": &HostProfile::of_span(model, span),
    })
}

fn command_fields(command: Option<&CommandOutcome>) -> Field {
    object! {
        "command": command.map(|command| &command.line),
        "exit_status": command.map(|command| u32::from(command.exit_status)),
        "signal": command.and_then(|command| command.signal).map(u32::from),
        "unwatched_s": command.map(|command| command.unwatched),
    }
}

fn gpu_fields(whole: &Summary, gpu: &Gpu, summary: &GpuSummary) -> Field {
    let analysis = summary.verdict.map(|verdict| verdict.analysis);
    let totals = object! {
        "status": gpu.frame.status,
        "pcie": summary.host.map(|total| {
            both_directions(&total).and(object! { "kind": gpu.info.host_route() })
        }),
        "nvlink": summary.nvlink.map(|total| both_directions(&total)),
        "vram": summary.vram.map(|total| vram(&total)),
        "peak_memory_bytes": summary.peak_memory.map(|memory| memory.used),
        "total_memory_bytes": summary.peak_memory.map(|memory| memory.total),
        "energy_joules": summary.energy.map(|total| total.energy.in_joules()),
        "energy_estimated": summary.energy.map(|total| total.is_estimated),
        "energy_partial": summary.energy.map(|total| total.is_partial),
        "throttled_s": summary.slowdown.and_then(|total| total.longest()),
        "time_slowed": summary.slowdown.map(|total| time_slowed(&total)),
        "bound": summary.bound(),
        "bound_shares": bound_shares(&summary.time_spent),
        "possible_speedup": analysis.and_then(|analysis| analysis.possible_speedup()),
        "waits_for": analysis.map(|analysis| analysis.waits_for()),
        "what_to_do": analysis.map(|analysis| analysis.what_to_do()),
        "shared": summary.was_shared.ok_or(Missing::Denied),
        "presumed": whole.is_presumed(summary),
    };
    gpu::identity(&whole.model, gpu).and(totals).with_reasons()
}

fn port_fields(summary: &PortSummary) -> Field {
    let totals = object! {
        "traffic": summary.traffic.map(|total| both_directions(&total)),
        "errors_gained": summary.errors_gained,
        "errors_partial": summary.are_errors_partial,
    };
    port::identity(&summary.info).and(totals).with_reasons()
}

fn both_directions(total: &WireTotal) -> Field {
    let traffic = object! {
        "rx_bytes": total.bytes.rx,
        "tx_bytes": total.bytes.tx,
        "rx_mean_bytes_per_s": total.mean.rx,
        "tx_mean_bytes_per_s": total.mean.tx,
        "rx_peak_bytes_per_s": total.peak.rx,
        "tx_peak_bytes_per_s": total.peak.tx,
    };
    traffic.and(ceiling_and_coverage(total))
}

fn vram(total: &WireTotal) -> Field {
    let traffic = object! {
        "bytes": total.bytes.rx,
        "mean_bytes_per_s": total.mean.rx,
        "peak_bytes_per_s": total.peak.rx,
    };
    traffic.and(ceiling_and_coverage(total))
}

fn ceiling_and_coverage(total: &WireTotal) -> Field {
    object! {
        "ceiling_bytes_per_s": total.ceiling,
        "covered_s": total.covered,
        "estimated": total.is_estimated,
        "partial": total.is_partial,
    }
}

fn time_slowed(total: &SlowdownTotal) -> Field {
    object! {
        "power_cap_s": total.by(Slowdown::PowerCap),
        "heat_s": total.by(Slowdown::Heat),
        "power_brake_s": total.by(Slowdown::PowerBrake),
        "partial": total.is_partial,
    }
}

fn bound_shares(spent: &TimeSpent) -> Field {
    let verdicts = Bound::ALL.iter().map(|bound| NamedField {
        key: bound.word(),
        value: spent.share_of(spent.under(*bound)).into(),
    });
    Field::Object(verdicts.collect())
        .and(object! { "start-and-end": spent.share_of(spent.start_and_end) })
}
