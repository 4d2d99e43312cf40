//! A summary as tables with a row for each GPU, its findings and its closing sentence.

use std::time::Duration;

use super::doctor_text;
use super::page::{Page, shown};
use super::summary_content::{CommandOutcome, Summary};
use super::summary_sentence::closing_sentence;
use super::table::TextTable;
use crate::doctor::names;
use crate::model::job::Bound;
use crate::model::summary::{
    GpuSummary, PortSummary, SlowdownTotal, SpanSummary, TimeSpent, WireTotal,
};
use crate::model::{LinkDirection, Model};
use crate::sample::{GpuId, Keyword, Missing, Reading};
use crate::units::{Bytes, Rate, figure, percent, rough_duration, short_time};

/// A longer command line is cut, since it only has to be recognised.
const MOST_COMMAND_CHARACTERS: usize = 40;
/// A smaller share would be written as 0%.
const LEAST_SHARE_SHOWN: f64 = 0.005;
const ESTIMATE_MARK: &str = "~";
const PARTIAL_MARK: &str = ">";

type WireOf = fn(&GpuSummary) -> Reading<WireTotal>;

pub fn report(page: &mut Page, summary: &Summary) {
    let Summary { model, span, findings, command, .. } = summary;
    page.paragraph(&command.as_ref().map_or_else(|| time_span(summary), outcome));
    let mut tables = if span.gpus.is_empty() { Vec::new() } else { tables(model, &span.gpus) };
    tables.extend(port_table(&ports_to_list(span)));
    if !tables.is_empty() {
        for table in &tables {
            page.gap();
            page.table(table);
        }
        page.gap();
        legend(page, model, &tables);
    }
    for remark in remarks(summary) {
        page.paragraph(&remark);
    }
    for finding in findings {
        page.heading(3, &doctor_text::title(finding));
        page.item("What", &finding.summary);
        page.own_item("Next step", &finding.next_step);
    }
    if !(span.gpus.is_empty() && findings.is_empty()) {
        page.gap();
    }
    page.own_paragraph(&closing_sentence(summary));
}

pub fn outcome(command: &CommandOutcome) -> String {
    let mut line: String = command.line.chars().take(MOST_COMMAND_CHARACTERS).collect();
    if line.len() < command.line.len() {
        line.push_str("...");
    }
    let ending = match command.signal {
        Some(signal) => format!("ended by signal {signal}"),
        None => format!("exit status {}", command.exit_status),
    };
    format!("{line}: {}, {ending}", length(command.time))
}

fn time_span(summary: &Summary) -> String {
    let machine = &summary.model.machine;
    let start = machine.time_of(summary.span.start).strftime("%F %T");
    format!("{} from {start} UTC", length(summary.time()))
}

fn length(time: Duration) -> String {
    if time < Duration::from_mins(10) { short_time(time) } else { rough_duration(time) }
}

fn tables(model: &Model, gpus: &[GpuSummary]) -> Vec<TextTable> {
    let has_c2c = model.machine.gpus.iter().any(|gpu| gpu.c2c.is_some());
    let mut tables = vec![link_table(if has_c2c { "C2C" } else { "PCIe" }, gpus, |gpu| gpu.host)];
    if !gpus.iter().all(|gpu| has_no_nvlink(gpu) || has_idle_nvlink(gpu)) {
        tables.push(link_table("NVLink", gpus, |gpu| gpu.nvlink));
    }
    tables.extend([resource_table(gpus), verdict_table(gpus)]);
    tables
}

fn has_no_nvlink(gpu: &GpuSummary) -> bool {
    matches!(gpu.nvlink, Err(Missing::Unsupported | Missing::Inactive))
}

fn has_idle_nvlink(gpu: &GpuSummary) -> bool {
    gpu.nvlink.is_ok_and(|total| total.bytes.larger() == Bytes::ZERO && !total.is_partial)
}

fn link_table(wire: &str, gpus: &[GpuSummary], total_of: WireOf) -> TextTable {
    // The titles are padded, so that the columns of PCIe and of NVLink stand above each other.
    let (inward, outward) = (format!(">{wire:>6} in"), format!(">{wire:>8} out"));
    let titles = [">gpu", &inward, "> mean", "> peak", &outward, "> mean", "> peak", ">ceiling"];
    let rows = gpus.iter().map(|gpu| {
        let total = total_of(gpu);
        let mut row = vec![gpu.id.0.to_string()];
        row.extend(traffic_cells(total, LinkDirection::In));
        row.extend(traffic_cells(total, LinkDirection::Out));
        row.push(ceiling_cell(total));
        row
    });
    TextTable::new(&titles, rows)
}

/// An idle port is news only beside a GPU job, which might have been expected to use it.
fn ports_to_list(span: &SpanSummary) -> Vec<&PortSummary> {
    let shown = span.ports.iter().filter(|port| port.was_worth_showing);
    shown.filter(|port| !span.gpus.is_empty() || port.was_busy).collect()
}

fn port_table(ports: &[&PortSummary]) -> Option<TextTable> {
    let titles = [
        "port",
        ">      in",
        "> mean",
        "> peak",
        ">     out",
        "> mean",
        "> peak",
        ">ceiling",
        ">errors",
    ];
    let rows = ports.iter().map(|port| {
        let mut row = vec![port.info.name.to_string()];
        row.extend(traffic_cells(port.traffic, LinkDirection::In));
        row.extend(traffic_cells(port.traffic, LinkDirection::Out));
        row.push(ceiling_cell(port.traffic));
        row.push(marks(false, port.are_errors_partial) + &shown(port.errors_gained));
        row
    });
    Some(TextTable::new(&titles, rows)).filter(|table| !table.rows.is_empty())
}

fn resource_table(gpus: &[GpuSummary]) -> TextTable {
    let titles = [
        ">gpu",
        ">     VRAM",
        "> mean",
        "> peak",
        ">ceiling",
        ">peak memory",
        ">energy",
        ">throttled",
    ];
    let rows = gpus.iter().map(|gpu| {
        let mut row = vec![gpu.id.0.to_string()];
        row.extend(traffic_cells(gpu.vram, LinkDirection::In));
        row.extend([
            ceiling_cell(gpu.vram),
            shown(gpu.peak_memory.map(|memory| memory.used)),
            shown(gpu.energy.map(|total| {
                format!("{}{}", marks(total.is_estimated, total.is_partial), total.energy)
            })),
            shown(gpu.slowdown.and_then(|total| throttled(&total))),
        ]);
        row
    });
    TextTable::new(&titles, rows)
}

/// The bytes, the mean and the peak.
fn traffic_cells(total: Reading<WireTotal>, direction: LinkDirection) -> [String; 3] {
    let Ok(total) = total else { return [shown(total.map(|_| "")), String::new(), String::new()] };
    let marks = marks(total.is_estimated, total.is_partial);
    [
        format!("{marks}{}", direction.of(total.bytes).decimal()),
        direction.of(total.mean).figure(),
        direction.of(total.peak).figure(),
    ]
}

fn ceiling_cell(total: Reading<WireTotal>) -> String {
    total.map(|total| shown(total.ceiling.map(Rate::figure))).unwrap_or_default()
}

fn marks(is_estimated: bool, is_partial: bool) -> String {
    let marks = [is_partial.then_some(PARTIAL_MARK), is_estimated.then_some(ESTIMATE_MARK)];
    marks.into_iter().flatten().collect()
}

fn throttled(total: &SlowdownTotal) -> Reading<String> {
    let time = total.longest()?;
    let mark = marks(false, total.is_partial);
    Ok(match total.main_cause() {
        Some(cause) if time < Duration::from_mins(2) => {
            format!("{mark}{} s {}", figure(time.as_secs_f64()), cause.phrase())
        }
        Some(cause) => format!("{mark}{} {}", rough_duration(time), cause.phrase()),
        None => format!("{mark}0 s"),
    })
}

/// A verdict that no GPU ever had gets no column.
fn verdict_table(gpus: &[GpuSummary]) -> TextTable {
    let mut titles = vec![">gpu".to_owned(), "bound".to_owned()];
    titles.extend(Bound::ALL.iter().map(|bound| format!(">{bound}")));
    titles.push(">start/end".to_owned());
    let rows = gpus.iter().map(|gpu| {
        let spent = &gpu.time_spent;
        let mut row = vec![gpu.id.0.to_string(), gpu.bound().to_string()];
        row.extend(Bound::ALL.iter().map(|bound| share_cell(spent, spent.under(*bound))));
        row.push(share_cell(spent, spent.start_and_end));
        row
    });
    TextTable { titles, rows: rows.collect() }
}

fn share_cell(spent: &TimeSpent, time: Duration) -> String {
    let share = spent.share_of(time);
    if share < LEAST_SHARE_SHOWN { String::new() } else { percent(share) }
}

fn legend(page: &mut Page, model: &Model, tables: &[TextTable]) {
    let interval = short_time(model.machine.interval);
    page.paragraph(&format!(
        "Rates are GB/s, shares are of the time, and peaks are of samples {interval} apart."
    ));
    if is_marked(tables, ESTIMATE_MARK) {
        page.paragraph(&format!("A figure with {ESTIMATE_MARK} is an estimate."));
    }
    if is_marked(tables, PARTIAL_MARK) {
        page.paragraph(&format!(
            "A total with {PARTIAL_MARK} lacks a link, a counter or some of the time."
        ));
    }
}

fn is_marked(tables: &[TextTable], mark: &str) -> bool {
    tables.iter().flat_map(|table| table.rows.iter().flatten()).any(|cell| cell.contains(mark))
}

/// Sentences on what the figures hold that is not the subject's, and on what they leave out.
fn remarks(summary: &Summary) -> Vec<String> {
    let span = &summary.span;
    let mut remarks = Vec::new();
    if !summary.unwatched().is_zero() {
        let unwatched = length(summary.unwatched());
        remarks
            .push(format!("The driver was slow to start, so the first {unwatched} are left out."));
    }
    if let Some(gpus) = gpus_where(summary, has_idle_nvlink) {
        remarks.push(format!("NVLink carried nothing on {gpus}."));
    }
    if let Some(gpus) = gpus_where(summary, |gpu| gpu.was_shared == Some(true)) {
        remarks.push(format!("Another job shared {gpus}, and the figures include its work."));
    }
    if let Some(gpus) = gpus_where(summary, |gpu| gpu.was_shared.is_none()) {
        remarks.push(format!("There is no telling whether another job shared {gpus}."));
    }
    if let Some(gpus) = gpus_where(summary, |gpu| summary.is_presumed(gpu)) {
        remarks
            .push(format!("The work on {gpus} is presumed to be the command's; no PID shows it."));
    }
    if summary.command.is_some() && !ports_to_list(span).is_empty() {
        remarks.push("The ports' figures are those of the whole machine.".to_owned());
    }
    if let Some(gpus) = listed(&span.others_gpus) {
        remarks.push(format!("Only other jobs used {gpus}."));
    }
    if let Some(gpus) = listed(&span.unused_gpus).filter(|_| !span.gpus.is_empty()) {
        remarks.push(format!("Nothing used {gpus}."));
    }
    remarks
}

fn gpus_where(summary: &Summary, holds: impl Fn(&GpuSummary) -> bool) -> Option<String> {
    let gpus = summary.span.gpus.iter().filter(|gpu| holds(gpu));
    listed(&gpus.map(|gpu| gpu.id).collect::<Vec<_>>())
}

fn listed(gpus: &[GpuId]) -> Option<String> {
    (!gpus.is_empty()).then(|| names(gpus))
}
