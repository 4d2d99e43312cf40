//! `stat` on several hosts. Each host's interval is made into text on that host's own thread.

use std::io;

use jiff::Timestamp;

use super::section::{HostStatus, standing};
use crate::cluster::{HostBrief, HostQuantity, WireBrief};
use crate::doctor::Report;
use crate::export::field::{Field, object};
use crate::export::format::Format;
use crate::export::page::{provenance, shown};
use crate::export::stat::{self, StatRows};
use crate::export::{csv, flow, port_text};
use crate::model::Model;
use crate::sample::{Duplex, HostTrouble, Source, Text};
use crate::units::percent;

#[derive(Clone, Copy)]
pub struct ClusterStatWriter {
    pub format: Format,
    pub rows: StatRows,
    pub source: Source,
    /// This is the length of the longest address.
    pub address_width: usize,
}

impl ClusterStatWriter {
    /// A table's header is repeated now and then, and any other is written once.
    pub fn repeats_header(self) -> bool {
        self.format == Format::Table
    }

    pub fn header(self, simulated: bool) -> io::Result<String> {
        let label = provenance(self.source, simulated)
            .map(|words| format!("{words}\n"))
            .unwrap_or_default();
        let width = self.address_width.max("host".len());
        match (self.format, self.rows) {
            (Format::Csv, _) => self.csv(true, Vec::new()),
            (Format::Table, StatRows::Gpus) => Ok(format!(
                "{label}{:start$}{:-^13} {:-^13} {:-^13}\nUTC      {:width$} GPUs kern     in    out     in    out     in    out finding\n",
                "",
                " PCIe GB/s ",
                " NVLink ",
                " network ",
                "host",
                start = width + 20,
            )),
            (Format::Table, StatRows::Ports) => Ok(label),
            _ => Ok(String::new()),
        }
    }

    pub fn interval(self, address: &Text, model: &Model, report: &Report) -> io::Result<String> {
        let host = standing(address, HostStatus::Ok, None);
        match self.format {
            Format::Csv => {
                let rows = self.rows.of(model).into_iter();
                self.csv(false, rows.map(|row| row.and(object! { "host": host.clone() })).collect())
            }
            Format::Table => Ok(self.table_lines(address, model, report).join("\n") + "\n"),
            _ => Ok(serde_json::to_string(&stat::document(model, host))? + "\n"),
        }
    }

    /// The line of a host that gives no figures.
    pub fn absence(
        self,
        address: &Text,
        status: HostStatus,
        trouble: &HostTrouble,
        time: Timestamp,
        simulated: bool,
    ) -> io::Result<String> {
        let start = Field::document(self.source, simulated).and(object! { "time": time });
        let host = standing(address, status, Some(trouble));
        match self.format {
            Format::Csv => self.csv(
                false,
                vec![start.and(object! { "host": host }).padded_for(self.rows.columns())],
            ),
            Format::Table => {
                let HostTrouble { kind, cause, remedy } = trouble;
                let cause = cause.trim_end_matches('.');
                Ok(format!("{} {kind}: {cause}. {remedy}\n", self.line_start(time, address)))
            }
            _ => {
                let nothing = object! {
                    "interval_s": Field::None,
                    "host": object! { "name": Field::None }.and(host),
                    "gpus": Field::List(Vec::new()),
                    "loads": Field::List(Vec::new()),
                    "network": Field::None,
                };
                Ok(serde_json::to_string(&start.and(nothing))? + "\n")
            }
        }
    }

    fn csv(self, with_header: bool, rows: Vec<Field>) -> io::Result<String> {
        let mut text = Vec::new();
        let columns = [self.rows.columns(), csv::HOST_COLUMNS].concat();
        csv::write(&mut text, &columns, with_header, rows.into_iter())?;
        String::from_utf8(text).map_err(io::Error::other)
    }

    fn line_start(self, time: Timestamp, address: &Text) -> String {
        format!(
            "{} {address:width$}",
            time.strftime("%H:%M:%S"),
            width = self.address_width.max("host".len())
        )
    }

    fn table_lines(self, address: &Text, model: &Model, report: &Report) -> Vec<String> {
        let start = self.line_start(model.machine.time_of(model.now()), address);
        if self.rows == StatRows::Ports {
            return std::iter::once(start)
                .chain(port_text::interval_lines(&Vec::from_iter(&model.ports)))
                .collect();
        }
        let brief = HostBrief::of(model, report);
        let alarm = brief.findings.iter().find(|finding| finding.is_alarm());
        let row = format!(
            "{start} {:>4} {:>4} {} {} {} {}",
            brief.gpus.len(),
            kernel_share(&brief),
            both_ways(&brief.pcie),
            both_ways(&brief.nvlink),
            both_ways(&brief.network),
            alarm.map(|alarm| format!("{} {}", alarm.id, alarm.devices())).unwrap_or_default()
        );
        let loads = model.flows.iter().filter(|view| !view.status.test);
        let load_lines = loads.map(|view| format!("  load {}", flow::sentence(view)));
        std::iter::once(row.trim_end().to_owned()).chain(load_lines).collect()
    }
}

/// `<` marks a utilisation, which counts copies too.
fn kernel_share(brief: &HostBrief) -> String {
    let mark = if brief.gpus.iter().any(|gpu| gpu.has_only_utilization) { "<" } else { "" };
    shown(brief.mean_share(HostQuantity::Kernels).map(|share| format!("{mark}{}", percent(share))))
}

fn both_ways(wire: &WireBrief) -> String {
    let mark = match (wire.traffic.is_partial, wire.traffic.is_estimated) {
        (true, _) => ">",
        (_, true) => "~",
        _ => "",
    };
    let marked =
        wire.traffic.rates.map(|rates| rates.map(|rate| format!("{mark}{}", rate.figure())));
    format!("{:>13}", shown(marked.map(|Duplex { rx, tx }| format!("{rx:>6} {tx:>6}"))))
}
