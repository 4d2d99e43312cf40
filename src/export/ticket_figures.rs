//! The tables of a ticket that say how each GPU is doing.

use super::page::{or_blank, shown};
use super::table::TextTable;
use super::topo_text;
use crate::bench::{Case, median};
use crate::model::{Gpu, Model};
use crate::sample::{
    Duplex, ExperimentName, GpuFrame, LinkErrors, Measurement, Missing, Place, Reading,
};
use crate::units::{Rate, ranges};

/// A row of the comparison. One that none of the GPUs supports is left out.
struct GpuFigure {
    title: &'static str,
    cell: fn(&Model, &Gpu) -> Reading<String>,
}

const fn figure(title: &'static str, cell: fn(&Model, &Gpu) -> Reading<String>) -> GpuFigure {
    GpuFigure { title, cell }
}

const FIGURES: &[GpuFigure] = &[
    figure("Bus id", |_, gpu| Ok(or_blank(gpu.info.bus_id.as_ref()))),
    figure("Link to the host", |_, gpu| host_link(gpu)),
    figure("PCIe replays", |_, gpu| pcie_replays(&gpu.frame)),
    figure("NVLinks up", |_, gpu| nvlinks_up(gpu)),
    figure("NVLink errors", |_, gpu| nvlink_errors(&gpu.frame)),
    figure("Uncorrectable ECC errors", |_, gpu| {
        let count = gpu.frame.health.ecc?.uncorrectable;
        Ok(with_total(count.gained, Some(count.driver_total)))
    }),
    figure("Row remapping", |_, gpu| row_remapping(gpu)),
    figure("Xids", |_, gpu| xids(gpu)),
    figure("Temperature", |_, gpu| Ok(format!("{} °C", gpu.frame.temperature_celsius?))),
    figure("Clock", |_, gpu| Ok(gpu.frame.health.sm_clock()?.to_string())),
    figure("Power limit", |_, gpu| Ok(gpu.frame.health.power_limit?.to_string())),
    figure("Copies from the host", |model, gpu| {
        tested_rate(model, gpu, Case::Alone, |result| result.from == Place::Host)
    }),
    figure("Copies to the host", |model, gpu| {
        tested_rate(model, gpu, Case::Alone, |result| result.to == Place::Host)
    }),
    figure("Copies with peers, median", |model, gpu| tested_rate(model, gpu, Case::Pair, |_| true)),
];

/// Has a column for each GPU, and last for the sibling.
pub fn side_by_side(model: &Model, concerned: &[&Gpu], sibling: Option<&Gpu>) -> TextTable {
    let mut titles = vec![String::new()];
    titles.extend(concerned.iter().map(|gpu| format!("GPU {}", gpu.id().0)));
    titles.extend(sibling.map(|gpu| format!("GPU {}, a healthy sibling", gpu.id().0)));
    let gpus: Vec<&Gpu> = concerned.iter().copied().chain(sibling).collect();
    let mut rows = Vec::new();
    for GpuFigure { title, cell } in FIGURES {
        let cells: Vec<Reading<String>> = gpus.iter().map(|gpu| cell(model, gpu)).collect();
        if cells.iter().any(|cell| *cell != Err(Missing::Unsupported)) {
            rows.push(
                [(*title).to_owned()].into_iter().chain(cells.into_iter().map(shown)).collect(),
            );
        }
    }
    TextTable { titles, rows }
}

/// What was last known of the wiring must not pass for the state of a GPU that has gone.
fn answers(gpu: &Gpu) -> Reading<()> {
    gpu.frame.status.missing().map_or(Ok(()), Err)
}

fn host_link(gpu: &Gpu) -> Reading<String> {
    answers(gpu)?;
    if gpu.info.c2c.is_some() {
        return Ok(topo_text::host_link(gpu));
    }
    let (now, best) = (gpu.frame.pcie_link?, gpu.info.best_pcie_link()?);
    Ok(if now == best { now.to_string() } else { format!("{now} (can do {best})") })
}

fn nvlinks_up(gpu: &Gpu) -> Reading<String> {
    answers(gpu)?;
    let down = gpu.nvlinks()?.iter().filter(|link| !link.active).map(|link| link.link);
    Ok(match ranges(down).as_str() {
        "" => topo_text::nvlinks_up(gpu),
        down => format!("{} (down: {down})", topo_text::nvlinks_up(gpu)),
    })
}

fn row_remapping(gpu: &Gpu) -> Reading<String> {
    let rows = gpu.frame.health.row_remapping?;
    Ok(match rows.failed {
        Ok(true) => "failed",
        _ if rows.pending => "pending",
        _ => "none pending",
    }
    .to_owned())
}

fn xids(gpu: &Gpu) -> Reading<String> {
    let seen = gpu.frame.xids.as_ref().map_err(|why| *why)?;
    let mut codes: Vec<String> = seen.iter().map(|xid| xid.code.to_string()).collect();
    codes.dedup();
    Ok(if codes.is_empty() { "none".to_owned() } else { codes.join(", ") })
}

/// The median rate of the GPU's test copies of one kind.
fn tested_rate(
    model: &Model,
    gpu: &Gpu,
    case: Case,
    is_wanted: fn(&Measurement) -> bool,
) -> Reading<String> {
    let results = model.results_of(ExperimentName::Doctor).filter(|result| {
        case.describes(result) && result.flow.touches(gpu.id()) && is_wanted(result)
    });
    let rate = median(results.filter_map(|result| Some(result.rate?.0)));
    rate.map(|rate| Rate(rate).to_string()).ok_or(Missing::Unsupported)
}

pub fn last_interval(model: &Model) -> TextTable {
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
    TextTable::new(&titles, model.gpus.iter().map(last_interval_row))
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
        shown(pcie_replays(frame)),
        shown(nvlink_errors(frame)),
    ]
}

fn in_and_out(rates: Reading<Duplex<Rate>>, mark: &str) -> String {
    shown(rates.map(|rates| format!("{mark}{} / {mark}{}", rates.rx.figure(), rates.tx.figure())))
}

fn pcie_replays(frame: &GpuFrame) -> Reading<String> {
    frame.pcie_errors.map(|errors| with_total(errors.replays, errors.driver_total_replays))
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
