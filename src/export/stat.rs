//! `stat`: one interval at a time.

use std::io::{self, Write};
use std::time::Duration;

use super::field::{Field, object, write_all};
use super::format::Format;
use super::stat_text::StatTable;
use super::{csv, flow, gpu, port};
use crate::model::Model;

/// New columns go at the end, since scripts may read them by position.
const CSV_COLUMNS: &[&str] = &[
    "time",
    "source",
    "simulated",
    "interval_s",
    "index",
    "uuid",
    "name",
    "bus_id",
    "status",
    "pcie.rx_bytes_per_s",
    "pcie.tx_bytes_per_s",
    "pcie.ceiling_bytes_per_s",
    "pcie.source",
    "pcie.basis",
    "pcie.estimated",
    "pcie.kind",
    "pcie.generation",
    "pcie.width",
    "pcie.errors.replays",
    "nvlink.rx_bytes_per_s",
    "nvlink.tx_bytes_per_s",
    "nvlink.ceiling_bytes_per_s",
    "nvlink.partial",
    "nvlink.links_up",
    "vram.bytes_per_s",
    "vram.ceiling_bytes_per_s",
    "memory.total_bytes",
    "memory.used_bytes",
    "memory.reserved_bytes",
    "memory.unattributed_bytes",
    "bar1.total_bytes",
    "bar1.used_bytes",
    "utilization_percent",
    "power_watts",
    "temperature_celsius",
    "clocks.sm_mhz",
    "clocks.max_sm_mhz",
    "clocks.slowed_by",
    "power_limit_watts",
    "time_slowed.power_cap_s",
    "time_slowed.heat_s",
    "time_slowed.power_brake_s",
    "ecc.correctable.gained",
    "ecc.correctable.driver_total",
    "ecc.uncorrectable.gained",
    "ecc.uncorrectable.driver_total",
    "row_remapping.pending",
    "row_remapping.failed",
    "recovery_action",
    "fabric.state",
    "fabric.problems",
    "compute_mode",
    "confidential",
    "pcie.degraded",
    "pcie.errors.driver_total_replays",
    "stretched_interval_s",
    "kernel_percent",
    "rdma.rx_bytes_per_s",
    "rdma.tx_bytes_per_s",
    "rdma.partial",
    "ethernet.rx_bytes_per_s",
    "ethernet.tx_bytes_per_s",
    "ethernet.partial",
];

const PORT_CSV_COLUMNS: &[&str] = &[
    "time",
    "source",
    "simulated",
    "interval_s",
    "name",
    "port",
    "kind",
    "state",
    "rx_bytes_per_s",
    "tx_bytes_per_s",
    "ceiling_bytes_per_s",
    "speed_bits_per_s",
    "errors_gained",
    "congestion.sign",
    "congestion.per_s",
    "nearest_gpus",
    "bus_id",
    "pcie.generation",
    "pcie.width",
    "errors_partial",
];

/// What a table or CSV has a row for. JSON always has both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatRows {
    Gpus,
    Ports,
}

impl StatRows {
    pub(super) fn columns(self) -> &'static [&'static str] {
        match self {
            Self::Gpus => CSV_COLUMNS,
            Self::Ports => PORT_CSV_COLUMNS,
        }
    }

    pub(super) fn of(self, model: &Model) -> Vec<Field> {
        match self {
            Self::Gpus => csv_rows(model).collect(),
            Self::Ports => port_rows(model).collect(),
        }
    }
}

pub struct StatWriter {
    format: Format,
    rows: StatRows,
    has_written: bool,
    table: StatTable,
}

impl StatWriter {
    pub fn new(format: Format, rows: StatRows) -> Self {
        Self { format, rows, has_written: false, table: StatTable::default() }
    }

    /// Writes the model's latest interval, after a header if one is due.
    pub fn write(&mut self, out: &mut dyn Write, model: &Model) -> io::Result<()> {
        let is_first = !std::mem::replace(&mut self.has_written, true);
        match self.format {
            Format::Table if self.rows == StatRows::Ports => {
                write_all(out, self.table.interval_of_ports(model))
            }
            Format::Table => write_all(out, self.table.interval(model)),
            Format::Json => document(model, object! {}).write_line(out),
            Format::Csv => {
                csv::write(out, self.rows.columns(), is_first, self.rows.of(model).into_iter())
            }
            Format::Markdown | Format::Line => Err(self.format.refused_by("stat")),
        }
    }
}

/// The fields that every JSON document and CSV row starts with.
fn heading(model: &Model) -> Field {
    let machine = &model.machine;
    Field::document(machine.source, machine.simulated).and(object! {
        "time": machine.time_of(model.now()),
        "interval_s": model.interval.map(seconds_to_the_microsecond),
    })
}

/// Anything finer than a microsecond is only the clock's noise.
fn seconds_to_the_microsecond(time: Duration) -> f64 {
    time.as_micros() as f64 / 1e6
}

fn csv_rows(model: &Model) -> impl Iterator<Item = Field> {
    let host =
        object! { "confidential": model.machine.host.confidential }.and(port::host_totals(model));
    let shared = heading(model).and(host);
    model.gpus.iter().map(move |one| shared.clone().and(gpu::summary(model, one)))
}

fn port_rows(model: &Model) -> impl Iterator<Item = Field> {
    let shared = heading(model);
    model.ports.iter().map(move |one| shared.clone().and(port::whole(one)))
}

/// `more_of_host` is added to the `host` object.
pub(super) fn document(model: &Model, more_of_host: Field) -> Field {
    let host = &model.machine.host;
    let nodes = model.frame.nodes.iter().map(|node| {
        object! { "node": node.node, "total_bytes": node.total, "free_bytes": node.free }
    });
    let loads = model.flows.iter().filter(|flow| !flow.status.test).map(flow::load);
    heading(model).and(object! {
        "host": object! {
            "name": &host.name,
            "driver_version": host.driver_version.as_ref(),
            "nodes": Field::list(nodes),
            "confidential": host.confidential,
        }.and(more_of_host),
        "gpus": Field::list(model.gpus.iter().map(|one| gpu::whole(model, one))),
        "loads": Field::list(loads),
        "network": port::list(model, &model.ports, port::whole),
    })
}
