//! The doctor's findings as text, and the report for a ticket that Markdown adds to them.

use super::page::{Page, or_blank, shown};
use super::table::TextTable;
use super::{bench_text, topo_text};
use crate::doctor::{Cause, Finding, Report, Seen, Severity};
use crate::model::{Gpu, Model};
use crate::sample::{Duplex, GpuFrame, Keyword, LinkErrors, Missing, Reading};
use crate::units::{Rate, counted, ranges};

pub fn findings(page: &mut Page, model: Option<&Model>, report: &Report) {
    if page.is_markdown() {
        page.heading(2, "Findings");
    }
    page.paragraph(&count_by_severity(report));
    for one in &report.findings {
        finding(page, model, one);
    }
    coverage(page, report);
}

fn count_by_severity(report: &Report) -> String {
    let mut counts = Vec::new();
    for severity in Severity::ALL.iter().rev() {
        let count = report.findings.iter().filter(|finding| finding.severity == *severity).count();
        if count > 0 {
            counts.push(counted(count, severity.word()));
        }
    }
    if counts.is_empty() {
        "No findings.".to_owned()
    } else {
        format!("Found {}.", counts.join(", "))
    }
}

fn finding(page: &mut Page, model: Option<&Model>, finding: &Finding) {
    page.heading(3, &title(finding));
    page.item("What", &finding.summary);
    if let Some(model) = model.filter(|_| !finding.ongoing) {
        page.item("When", &time_span(model, finding.seen));
    }
    page.item("Evidence", &finding.evidence);
    page.item("Cause", if finding.cause == Cause::Seen { "seen" } else { "suspected, not seen" });
    page.item("Next step", &finding.next_step);
}

pub fn title(finding: &Finding) -> String {
    let severity = finding.severity.word().to_uppercase();
    let gpus = if finding.gpus.is_empty() {
        String::new()
    } else {
        format!(" on GPU {}", ranges(finding.gpus.iter().map(|gpu| gpu.0)))
    };
    let ended = if finding.ongoing { "" } else { " (ended)" };
    format!("{severity} {}{gpus}{ended}", finding.id)
}

/// When a finding that has ended was seen. The date is given once, unless it spans two days.
fn time_span(model: &Model, seen: Seen) -> String {
    let [first, last] = [seen.first, seen.last].map(|moment| model.machine.time_of(moment));
    let is_one_day = first.strftime("%F").to_string() == last.strftime("%F").to_string();
    let last = last.strftime(if is_one_day { "%T" } else { "%F %T" });
    format!("from {} to {last} UTC; it has ended", first.strftime("%F %T"))
}

/// Lists what was checked and what was not.
fn coverage(page: &mut Page, report: &Report) {
    if !report.checked.is_empty() {
        page.gap();
        page.paragraph(&format!("Checked: {}.", report.checked.join(", ")));
    }
    if !report.not_checked.is_empty() {
        page.gap();
        page.paragraph("Not checked:");
    }
    for omitted in &report.not_checked {
        page.item(omitted.check, &omitted.reason);
    }
}

/// Reads no host name, user, UUID or command line from the model, so none can leak.
pub fn ticket(page: &mut Page, model: &Model, report: &Report) {
    findings(page, Some(model), report);
    machine(page, model);
    page.heading(2, "Topology");
    topo_text::wiring(page, model, true);
    page.heading(2, "Measurements");
    last_interval(page, model);
    for experiment in bench_text::experiments(model) {
        bench_text::experiment(page, model, experiment, model.conclusion_of(experiment.clone()));
    }
}

fn machine(page: &mut Page, model: &Model) {
    let host = &model.machine.host;
    page.heading(2, "Machine");
    page.item("Time", &format!("{:.0}", model.machine.time_of(model.now())));
    page.item("gpulinktop", env!("CARGO_PKG_VERSION"));
    page.item("Driver", host.driver_version.as_deref().unwrap_or("not known"));
    page.item("Virtual machine", yes_or_no(host.virtual_machine));
    page.item("Container", yes_or_no(host.container));
    page.item("IOMMU", yes_or_no(host.iommu));
    for node in &host.nodes {
        let cpus = if node.cpus.is_empty() { "none" } else { &node.cpus };
        page.item(&format!("NUMA node {}", node.id), &format!("CPUs {cpus}"));
    }
    topo_text::gpus(page, model);
}

fn yes_or_no(fact: bool) -> &'static str {
    if fact { "yes" } else { "no" }
}

fn last_interval(page: &mut Page, model: &Model) {
    page.heading(3, "The last interval watched");
    let titles = [
        ">gpu",
        "link now",
        "link under load",
        ">host in / out GB/s",
        ">NVLink in / out GB/s",
        ">memory used",
        ">PCIe replays",
        ">NVLink errors",
    ];
    page.table(&TextTable::new(&titles, model.gpus.iter().map(last_interval_row)));
    page.paragraph(
        "Errors are those gained while watching, with the driver's own total in brackets. ~ is an \
         estimate, and > a partial sum.",
    );
}

fn last_interval_row(gpu: &Gpu) -> Vec<String> {
    let (frame, traffic) = (&gpu.frame, &gpu.traffic);
    vec![
        gpu.id().0.to_string(),
        shown(frame.pcie_link),
        or_blank(gpu.watch.link_under_load()),
        in_and_out(traffic.host, if traffic.estimated { "~" } else { "" }),
        in_and_out(traffic.nvlink, if traffic.nvlink_partial { ">" } else { "" }),
        shown(frame.memory.map(|memory| format!("{} of {}", memory.used, memory.total))),
        shown(
            frame.pcie_errors.map(|errors| with_total(errors.replays, errors.driver_total_replays)),
        ),
        shown(nvlink_errors(frame)),
    ]
}

fn in_and_out(rates: Reading<Duplex<Rate>>, mark: &str) -> String {
    shown(rates.map(|rates| format!("{mark}{} / {mark}{}", rates.rx.figure(), rates.tx.figure())))
}

/// The errors of all the links that give a count.
fn nvlink_errors(frame: &GpuFrame) -> Reading<String> {
    let by_link = frame.links.iter().filter_map(|link| link.errors.ok());
    let gained = by_link.clone().map(LinkErrors::total).reduce(u64::saturating_add);
    let driver_total = by_link.filter_map(|errors| errors.driver_total).reduce(u64::saturating_add);
    let gained = gained.ok_or(frame.status.missing().unwrap_or(Missing::Unsupported))?;
    Ok(with_total(gained, driver_total))
}

fn with_total(gained: u64, driver_total: Option<u64>) -> String {
    driver_total.map_or(gained.to_string(), |total| format!("{gained} ({total})"))
}
