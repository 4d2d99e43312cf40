//! `stat` as a table of fixed columns, 80 wide.

use std::collections::BTreeSet;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::page::{provenance, shown};
use super::{flow, port_text};
use crate::model::{Gpu, Model, Port};
use crate::sample::{Duplex, FlowEnds, FlowStatus, LoadId, Missing, Reading};
use crate::units::{Rate, figure};

const LINES_BETWEEN_HEADERS: usize = 22;
const NAME_WIDTH: usize = 5;
const ESTIMATED: &str = "~ is an estimate from 20 ms windows, which can miss bursts";
const DEGRADED: &str = "! is the ceiling of a link that runs below its best; see `doctor`";
const STRETCHED: &str =
    "the driver is too slow for this interval, so some rows repeat its last answer";
const PARTIAL: &str = "> is a sum that lacks a link which did not answer";

#[derive(Default)]
pub struct StatTable {
    /// It is `None` before the first header.
    lines_since_header: Option<usize>,
    legends_shown: BTreeSet<&'static str>,
    /// The flows that have ended, and were reported as such.
    ended_flows: BTreeSet<FlowIdentity>,
}

/// The flows of one load differ in their ends.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct FlowIdentity {
    load: LoadId,
    ends: Option<FlowEnds>,
}

impl FlowIdentity {
    fn of(flow: &FlowStatus) -> Self {
        Self { load: flow.id, ends: flow.ends }
    }
}

impl StatTable {
    /// The lines of the model's latest interval, after a header if one is due.
    pub fn interval(&mut self, model: &Model) -> String {
        let time = model.machine.time_of(model.now()).strftime("%H:%M:%S").to_string();
        let mut body: Vec<String> = model.gpus.iter().map(|gpu| row(&time, gpu)).collect();
        body.extend(self.port_lines(&model.ports_worth_showing()));
        body.extend(self.load_lines(model));
        body.extend(self.new_legends(model));

        let mut lines = self.header_if_due(model);
        *self.lines_since_header.get_or_insert(0) += body.len();
        lines.extend(body);
        lines.join("\n") + "\n"
    }

    /// The lines of every port, whether or not it is worth showing beside the GPUs.
    pub fn interval_of_ports(&mut self, model: &Model) -> String {
        let machine = &model.machine;
        let is_first = self.lines_since_header.replace(0).is_none();
        let label = provenance(machine.source, machine.simulated).filter(|_| is_first);
        let mut lines = Vec::from_iter(label.map(String::from));
        lines.push(machine.time_of(model.now()).strftime("%H:%M:%S UTC").to_string());
        lines.extend(self.port_lines(&model.ports.iter().collect::<Vec<_>>()));
        if model.ports.is_empty() {
            lines.push("  no network port has been read".to_owned());
        }
        lines.join("\n") + "\n"
    }

    /// Why traffic cannot be counted is explained only the first time.
    fn port_lines(&mut self, ports: &[&Port]) -> Vec<String> {
        let mut lines = port_text::interval_lines(ports);
        for port in ports {
            if port.why_uncounted().is_some_and(|why| self.legends_shown.insert(why.cause)) {
                lines.extend(port_text::why_uncounted(port).map(|why| format!("  ({why})")));
            }
        }
        lines
    }

    fn header_if_due(&mut self, model: &Model) -> Vec<String> {
        if self.lines_since_header.is_some_and(|count| count < LINES_BETWEEN_HEADERS) {
            return Vec::new();
        }
        self.lines_since_header = Some(0);
        header(model)
    }

    /// A flow that has ended stays in the model, but gets a line only once more.
    fn load_lines(&mut self, model: &Model) -> Vec<String> {
        let already_reported = std::mem::take(&mut self.ended_flows);
        let mut lines = Vec::new();
        for view in model.flows.iter().filter(|view| !view.status.test) {
            let identity = FlowIdentity::of(&view.status);
            if !already_reported.contains(&identity) {
                lines.push(format!("  load {}", flow::sentence(view)));
            }
            if view.status.state.is_over() {
                self.ended_flows.insert(identity);
            }
        }
        lines
    }

    /// Each mark is explained only the first time that it is used.
    fn new_legends(&mut self, model: &Model) -> Vec<String> {
        (model.gpus.iter().flat_map(legends_for))
            .filter(|legend| self.legends_shown.insert(legend))
            .map(|legend| format!("  ({legend})"))
            .collect()
    }
}

fn legends_for(gpu: &Gpu) -> impl Iterator<Item = &'static str> {
    let legends = [
        gpu.traffic.estimated.then_some(ESTIMATED),
        gpu.traffic.nvlink_partial.then_some(PARTIAL),
        gpu.has_degraded_link().then_some(DEGRADED),
        gpu.watch.stretched_interval().map(|_| STRETCHED),
    ];
    legends.into_iter().flatten()
}

fn header(model: &Model) -> Vec<String> {
    let machine = &model.machine;
    let host = if machine.gpus.iter().any(|gpu| gpu.c2c.is_some()) { " C2C" } else { " PCIe" };
    let host = format!("{host} GB/s ");
    let mut lines: Vec<String> =
        provenance(machine.source, machine.simulated).map(String::from).into_iter().collect();
    lines.push(format!("{:17} {host:-^26} {:-^19} VRAM memory GiB", "", " NVLink GB/s "));
    lines.push(
        "UTC     gpu name     in   out ceiling source    in   out ceiling GB/s used total".into(),
    );
    lines
}

fn both_ways(rates: Reading<Duplex<Rate>>, mark: &str) -> String {
    let marked = rates.map(|rates| rates.map(|rate| format!("{mark}{}", rate.figure())));
    shown(marked.map(|Duplex { rx, tx }| format!("{rx:>5} {tx:>5}")))
}

/// The reason for a missing ceiling is too long for its column, and stands beside it anyway.
fn ceiling(rate: Reading<Rate>) -> String {
    rate.map_or("?".to_owned(), Rate::figure)
}

fn nvlink(gpu: &Gpu) -> String {
    match (gpu.nvlinks(), gpu.traffic.nvlink) {
        (Err(Missing::Unsupported), _) => "no NVLink".to_owned(),
        (_, Err(Missing::Inactive)) => "no NVLink is up".to_owned(),
        (_, rates) => {
            let rates = both_ways(rates, if gpu.traffic.nvlink_partial { ">" } else { "" });
            format!("{rates:>11} {:>5}", ceiling(gpu.nvlink_ceiling()))
        }
    }
}

/// The GPU's name, cut or padded to its column's width on the screen.
fn name(gpu: &Gpu) -> String {
    let mut name = String::new();
    for c in gpu.info.name.as_ref().map_or("?", |_| gpu.info.model_number()).chars() {
        if name.width() + c.width().unwrap_or(0) > NAME_WIDTH {
            break;
        }
        name.push(c);
    }
    let padding = " ".repeat(NAME_WIDTH.saturating_sub(name.width()));
    name + &padding
}

fn row(time: &str, gpu: &Gpu) -> String {
    let start = format!("{time} {:>2} {}", gpu.id().0, name(gpu));
    match gpu.frame.status.missing() {
        Some(Missing::Lost) => return format!("{start} lost: the GPU has gone from the bus"),
        Some(_) => return format!("{start} stale: the driver does not answer"),
        None => {}
    }
    let traffic = &gpu.traffic;
    let degraded_mark = if gpu.has_degraded_link() { '!' } else { ' ' };
    let memory = gpu.frame.memory.map(|memory| {
        format!("{:>4} {:>5}", figure(memory.used.in_gib()), figure(memory.total.in_gib()))
    });
    format!(
        "{start} {:>11} {:>5}{degraded_mark} {:>7} {:>17} {:>6} {:>10}",
        both_ways(traffic.host, if traffic.estimated { "~" } else { "" }),
        ceiling(gpu.present_host_ceiling()),
        gpu.frame.host_traffic.map_or("-".to_owned(), |host| host.source.to_string()),
        nvlink(gpu),
        shown(traffic.vram.map(Rate::figure)),
        shown(memory),
    )
}
