//! Network ports as lines and tables.

use std::ops::RangeInclusive;

use super::page::{Page, or_blank, shown};
use super::table::TextTable;
use crate::model::{Model, Port};
use crate::sample::{Duplex, Keyword, NetworkInfo, Pairing, PortInfo};
use crate::units::{Rate, counted, ranges};

/// A line of `stat` for each port.
pub fn interval_lines(ports: &[&Port]) -> Vec<String> {
    const NAME_WIDTHS: RangeInclusive<usize> = 9..=20;
    let longest = ports.iter().map(|port| port.info.name.to_string().chars().count()).max();
    let width = longest.unwrap_or(0).clamp(*NAME_WIDTHS.start(), *NAME_WIDTHS.end());
    ports.iter().map(|port| interval_line(port, width)).collect()
}

fn interval_line(port: &Port, name_width: usize) -> String {
    let PortInfo { name, kind, .. } = port.info.as_ref();
    let start = format!("  net {name:<name_width$} {:<10}", kind.title());
    if !port.frame.is_active() {
        return format!("{start} {}", shown(port.frame.state));
    }
    let rates = port.rates.map(|rates| {
        let Duplex { rx, tx } = rates.map(Rate::figure);
        format!("in {rx:>5} out {tx:>5}")
    });
    let ceiling = port.ceiling().map_or("?".to_owned(), Rate::figure);
    let speed = or_blank(port.frame.speed.ok().map(|speed| format!(" ({speed})")));
    let errors = port.frame.errors_gained().ok().filter(|errors| *errors > 0);
    let errors = or_blank(errors.map(|errors| format!(", errors +{errors}")));
    format!("{start} {:>18} of {ceiling} GB/s{speed}{errors}", shown(rates))
}

/// Why a port's traffic is not known, if it is not.
pub fn why_uncounted(port: &Port) -> Option<String> {
    let why = port.why_uncounted()?;
    Some(format!("{}: {} {}", shown(port.frame.traffic.map(|_| "")), why.cause, why.remedy))
}

pub fn nearest_gpus(info: &PortInfo) -> String {
    if info.gpus.is_empty() {
        "?".to_owned()
    } else {
        ranges(info.nearest_gpus().iter().map(|gpu| gpu.0))
    }
}

/// The section of `topo` and of the ticket. It is left out of a recording that has no ports.
pub fn ports(page: &mut Page, model: &Model) {
    let Some(network) = &model.machine.network else { return };
    page.heading(3, "Network ports");
    if model.ports.is_empty() {
        page.paragraph("There are none.");
    } else {
        let titles = ["port", "kind", "state", ">speed", ">GB/s", "PCIe", ">node", "nearest GPUs"];
        page.table(&TextTable::new(&titles, model.ports.iter().map(port_row)));
    }
    for remark in remarks(network) {
        page.paragraph(&remark);
    }
}

fn port_row(port: &Port) -> Vec<String> {
    let mark = if port.has_degraded_link() { " !" } else { "" };
    vec![
        port.info.name.to_string(),
        port.info.kind.title().to_owned(),
        shown(port.frame.state),
        or_blank(port.frame.speed.ok()),
        or_blank(port.ceiling().ok().map(Rate::figure)),
        or_blank(port.frame.pcie_link.ok().map(|link| format!("{link}{mark}"))),
        or_blank(port.info.node),
        nearest_gpus(&port.info),
    ]
}

fn remarks(network: &NetworkInfo) -> Vec<String> {
    let pairing = match network.pairing {
        _ if network.ports.is_empty() => None,
        Pairing::Sysfs => None,
        Pairing::NcclFile => Some("The pairing of ports with GPUs is from NCCL's topology file."),
        Pairing::Unknown => Some(
            "The pairing of ports with GPUs is unknown: a virtual machine hides its PCIe tree, and \
             there is no NCCL topology file that can be read.",
        ),
    };
    let mut remarks = Vec::from_iter(pairing.map(String::from));
    if network.management_devices > 0 {
        let devices = counted(network.management_devices, "device");
        remarks.push(format!("Left out: {devices} for managing the NVSwitch."));
    }
    if network.unwatched_ports > 0 {
        let ports = counted(network.unwatched_ports, "port");
        remarks.push(format!("Left out: {ports} more than can be watched."));
    }
    remarks
}

/// How near each port is to each GPU, as `nvidia-smi topo -m` puts it. It is `None` where no port's
/// place is known.
pub fn closeness_grid(model: &Model) -> Option<TextTable> {
    let gpus = model.machine.ids();
    let titles = ["port".to_owned()].into_iter().chain(gpus.iter().map(|gpu| format!(">{gpu}")));
    let placed = model.ports.iter().map(|port| &port.info).filter(|info| !info.gpus.is_empty());
    let rows: Vec<Vec<String>> = placed
        .map(|info| {
            let labels = gpus.iter().map(|gpu| info.closeness_to(*gpu).map_or("?", Keyword::word));
            [info.name.to_string()].into_iter().chain(labels.map(str::to_uppercase)).collect()
        })
        .collect();
    (!rows.is_empty()).then(|| TextTable { titles: titles.collect(), rows })
}

/// The ticket's table of the ports that have findings, beside one like them that has none.
pub fn side_by_side(concerned: &[&Port], healthy: Option<&Port>) -> TextTable {
    let ports: Vec<&Port> = concerned.iter().copied().chain(healthy).collect();
    let mut titles = vec![String::new()];
    titles.extend(concerned.iter().map(|port| port.info.name.to_string()));
    titles.extend(healthy.map(|port| format!("{} (healthy)", port.info.name)));
    let figures: [(&str, PortFigure); 7] = [
        ("card", |port| or_blank(port.info.board.as_ref())),
        ("bus id", |port| or_blank(port.info.bus_id.as_ref())),
        ("nearest GPUs", |port| nearest_gpus(&port.info)),
        ("state", |port| shown(port.frame.state)),
        ("speed", |port| shown(port.frame.speed)),
        ("PCIe link", |port| shown(port.frame.pcie_link)),
        ("errors while watched", errors_while_watched),
    ];
    let rows = figures.map(|(name, figure)| {
        [name.to_owned()].into_iter().chain(ports.iter().map(|port| figure(port))).collect()
    });
    TextTable { titles, rows: rows.into() }
}

type PortFigure = fn(&Port) -> String;

fn errors_while_watched(port: &Port) -> String {
    let caveat = if port.frame.are_errors_partial() { " (a counter is stuck)" } else { "" };
    shown(port.frame.errors_gained()) + caveat
}
