//! A row of figures for each host, for the reports that have figures.

use serde_json::Value;

use super::section::HostSection;
use crate::cluster::{HostReport, ReportKind};
use crate::export::page::Page;
use crate::export::table::TextTable;
use crate::sample::{Group, Text, grouped};
use crate::units::{Rate, with_decimal_prefix};

const MOST_CASES: usize = 6;

pub fn of_hosts(page: &mut Page, hosts: &[HostSection]) {
    let Some(report) = hosts.iter().find_map(|host| host.report.as_ref()) else { return };
    let (table, legend) = match report.kind {
        ReportKind::Doctor => return,
        ReportKind::Bench => {
            (lowest_rates(hosts), "Each figure is the host's lowest result of that kind, in GB/s.")
        }
        ReportKind::Summary => {
            (totals(hosts), "Rates are mean GB/s, summed over each host's used GPUs and its ports.")
        }
    };
    page.gap();
    page.table(&table);
    page.gap();
    page.paragraph(&format!("{legend} --format json has each host's whole report."));
}

fn first_cells(host: &HostSection) -> Vec<String> {
    let kind = host.trouble.as_ref().map(|trouble| trouble.kind.to_string());
    vec![host.address.to_string(), kind.unwrap_or_else(|| host.status().to_string())]
}

/// A kind of result, which has one for each GPU or pair.
#[derive(PartialEq)]
struct ResultKind<'a> {
    experiment: &'a Text,
    case: &'a Text,
}

impl ResultKind<'_> {
    fn title(&self) -> String {
        format!(">{}", if self.case.is_empty() { self.experiment } else { self.case })
    }

    fn lowest_in(&self, report: &HostReport) -> Option<Rate> {
        let alike = report
            .copies
            .iter()
            .filter(|copy| (&copy.experiment, &copy.case) == (self.experiment, self.case));
        alike.filter_map(|copy| copy.rate).reduce(Rate::min)
    }
}

fn lowest_rates(hosts: &[HostSection]) -> TextTable {
    let copies = hosts.iter().flat_map(|host| &host.report).flat_map(|report| &report.copies);
    let with_rates = copies.filter(|copy| copy.rate.is_some());
    let kinds = grouped(
        with_rates.map(|copy| (ResultKind { experiment: &copy.experiment, case: &copy.case }, ())),
    );
    let kinds: Vec<ResultKind<'_>> =
        kinds.into_iter().take(MOST_CASES).map(|Group { key, .. }| key).collect();
    let titles = ["host", "status", ">results"]
        .map(String::from)
        .into_iter()
        .chain(kinds.iter().map(ResultKind::title));
    let rows = hosts.iter().map(|host| {
        let mut row = first_cells(host);
        if let Some(report) = &host.report {
            row.push(report.copies.len().to_string());
            row.extend(
                kinds
                    .iter()
                    .map(|kind| kind.lowest_in(report).map_or("-".to_owned(), Rate::figure)),
            );
        }
        row
    });
    TextTable { titles: titles.collect(), rows: rows.collect() }
}

/// The mean of a partial total is over the time that it covers, which would overstate its part in a
/// sum. Its bytes are spread over the whole span instead, so that the sum is a lower bound.
fn mean_over_span(total: &Value, direction: &str, seconds: f64) -> Option<f64> {
    if total["partial"] == true && seconds > 0.0 {
        Some(total[format!("{direction}_bytes")].as_f64()? / seconds)
    } else {
        total[format!("{direction}_mean_bytes_per_s")].as_f64()
    }
}

/// The sum of one direction over some GPUs or ports, with the marks that `summary` itself would give it.
fn mean_rate(devices: &[&Value], wire: &str, direction: &str, seconds: f64) -> String {
    let known =
        devices.iter().filter_map(|device| mean_over_span(&device[wire], direction, seconds));
    let Some(sum) = known.reduce(|one, other| one + other) else { return String::new() };
    let is_partial = devices.iter().any(|device| {
        let why = device["unavailable"][wire].as_str();
        device[wire]["partial"] == true
            || why.is_some_and(|why| !["inactive", "unsupported"].contains(&why))
    });
    let is_estimated = devices.iter().any(|device| device[wire]["estimated"] == true);
    let marks = [(is_partial, ">"), (is_estimated, "~")]
        .map(|(applies, mark)| if applies { mark } else { "" });
    marks.concat() + &Rate(sum).figure()
}

fn total_cells(summary: &Value) -> Vec<String> {
    let gpus: Vec<&Value> = summary["gpus"].as_array().into_iter().flatten().collect();
    let ports = summary["network"].as_array().into_iter().flatten();
    let wires: Vec<&Value> = ports.filter(|port| port["kind"] != "ipoib").collect();
    let seconds = summary["seconds"].as_f64().unwrap_or_default();
    let joules: Option<f64> = gpus.iter().map(|gpu| gpu["energy_joules"].as_f64()).sum();
    let verdicts = grouped(gpus.iter().filter_map(|gpu| Some((gpu["bound"].as_str()?, ()))));
    vec![
        gpus.len().to_string(),
        mean_rate(&gpus, "pcie", "rx", seconds),
        mean_rate(&gpus, "pcie", "tx", seconds),
        mean_rate(&gpus, "nvlink", "tx", seconds),
        mean_rate(&wires, "traffic", "rx", seconds),
        mean_rate(&wires, "traffic", "tx", seconds),
        joules
            .filter(|_| !gpus.is_empty())
            .map(|joules| with_decimal_prefix(joules, "J"))
            .unwrap_or_default(),
        verdicts.iter().map(|verdict| verdict.key).collect::<Vec<_>>().join(", "),
    ]
}

fn totals(hosts: &[HostSection]) -> TextTable {
    let titles = [
        "host",
        "status",
        ">GPUs",
        ">PCIe in",
        ">out",
        ">NVLink out",
        ">net in",
        ">out",
        ">energy",
        "bound",
    ];
    let rows = hosts.iter().map(|host| {
        let mut row = first_cells(host);
        row.extend(host.document.iter().flat_map(total_cells));
        row
    });
    TextTable::new(&titles, rows)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_gpu_that_was_lost_early_adds_only_the_bytes_that_it_moved() {
        let whole =
            json!({"pcie": {"rx_bytes": 100e9, "rx_mean_bytes_per_s": 10e9, "partial": false}});
        let lost =
            json!({"pcie": {"rx_bytes": 10e9, "rx_mean_bytes_per_s": 10e9, "partial": true}});
        assert_eq!(mean_rate(&[&whole, &lost], "pcie", "rx", 10.0), ">11.0");
    }
}
