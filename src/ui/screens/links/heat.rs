//! The live heat map of traffic between GPUs, with each GPU's totals.

use ratatui::layout::{Rect, Size};

use crate::model::{Gpu, LinkDirection, Model, PairTraffic, topology};
use crate::sample::{FlowEnds, GpuInfo, Machine, Place, Reading, Route};
use crate::ui::layout::{Cut, framed};
use crate::ui::screens::scene::Scene;
use crate::ui::screens::traffic::channels;
use crate::ui::theme::Role;
use crate::ui::widgets::grid::{Grid, heat};
use crate::ui::widgets::{Canvas, Document, Pen};
use crate::ui::words;
use crate::units::{Rate, narrow};

const NARROWEST_CELL: u16 = 4;
const WIDEST_CELL: u16 = 9;

/// How the GPUs are joined, which decides what their counters can say of a pair.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Interconnect {
    SwitchedNvlink,
    DirectNvlink,
    Pcie,
}

impl Interconnect {
    fn of(gpus: &[Gpu]) -> Self {
        if gpus.iter().any(|gpu| gpu.info.active_links().any(GpuInfo::is_switched)) {
            Self::SwitchedNvlink
        } else if gpus.iter().any(|gpu| gpu.info.has_active_links()) {
            Self::DirectNvlink
        } else {
            Self::Pcie
        }
    }

    fn wire_name(self) -> &'static str {
        if self == Self::Pcie { "PCIe" } else { "NVLink" }
    }

    fn short_note(self) -> &'static str {
        match self {
            Self::SwitchedNvlink => "switched: only our loads have a pair",
            Self::DirectNvlink => "from each link's counters",
            Self::Pcie => "PCIe: only our loads have a pair",
        }
    }

    fn long_note(self) -> &'static str {
        match self {
            Self::SwitchedNvlink => {
                "Behind a switch, counters cannot say which peer the bytes went to. Pairs show our \
                 own loads; other traffic cannot be attributed, and is only in the totals."
            }
            Self::DirectNvlink => {
                "Pairs joined by NVLink come from each link's counters. The others, marked with a \
                 dot, show only our own loads."
            }
            Self::Pcie => {
                "PCIe counters cannot say where the bytes went. Pairs show our own loads; other \
                 traffic cannot be attributed, and is only in the totals."
            }
        }
    }
}

pub fn size(scene: Scene<'_>) -> Size {
    let gpus = scene.model.gpus.len();
    let cell = if gpus > 8 { 4 } else { 5 };
    Size::new(Grid::width(gpus + 1, cell).saturating_add(4).max(48), framed(gpus + 2))
}

/// Whether any pair has a figure. Without counters for each pair, only our own copies give one.
pub fn has_pairs(model: &Model) -> bool {
    let running = model.flows.iter().filter(|flow| flow.rate.is_some());
    let mut ends = running.filter_map(|flow| flow.status.ends);
    Interconnect::of(&model.gpus) == Interconnect::DirectNvlink
        || ends.any(|FlowEnds { from, to }| from != to && from != Place::Host && to != Place::Host)
}

pub fn draw(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>) {
    draw_as_trained(canvas, panel, scene, &scene.model.machine_as_trained());
}

pub(super) fn draw_as_trained(
    canvas: &mut Canvas<'_>,
    panel: Rect,
    scene: Scene<'_>,
    machine: &Machine,
) {
    let interconnect = Interconnect::of(&scene.model.gpus);
    let remark = format!("GB/s; all: {} totals", interconnect.wire_name());
    let mut inside = canvas.titled(panel, "Between GPUs", Role::Text, &remark);
    let grid = inside.cut_top(narrow(scene.model.gpus.len() + 2));
    draw_grid(canvas, grid, scene, machine, interconnect);
    draw_note(canvas, panel, inside, interconnect);
}

/// The last row and the last column hold the totals.
fn draw_grid(
    canvas: &mut Canvas<'_>,
    area: Rect,
    scene: Scene<'_>,
    machine: &Machine,
    interconnect: Interconnect,
) {
    let gpus = &scene.model.gpus;
    let grid = Grid {
        rows: headings(gpus, |gpu| gpu.id().to_string()),
        columns: headings(gpus, |gpu| gpu.id().0.to_string()),
        selected: Some(scene.gpu_index()),
        narrowest_cell: NARROWEST_CELL,
        widest_cell: WIDEST_CELL,
    };
    grid.draw(canvas, area, |pen, row, column| match (gpus.get(row), gpus.get(column)) {
        (Some(from), Some(to)) if row != column => pair_cell(pen, scene.model, machine, from, to),
        (Some(from), None) => total_cell(pen, from, interconnect, LinkDirection::Out),
        (None, Some(to)) => total_cell(pen, to, interconnect, LinkDirection::In),
        _ => {}
    });
}

fn headings(gpus: &[Gpu], name: fn(&Gpu) -> String) -> Vec<String> {
    gpus.iter().map(name).chain(["all".to_owned()]).collect()
}

/// The long note goes in `room` if it fits there, and otherwise the short one goes in the border.
fn draw_note(canvas: &mut Canvas<'_>, panel: Rect, mut room: Rect, interconnect: Interconnect) {
    let mut note = Document::within(panel);
    note.paragraph(interconnect.long_note(), Role::Muted);
    if note.height() <= room.height {
        room.cut_top((room.height > note.height()).into());
        note.draw(canvas, room);
    } else {
        canvas.bottom_edge(panel).text(&format!(" {} ", interconnect.short_note()), Role::Muted);
    }
}

fn total_cell(pen: &mut Pen<'_>, gpu: &Gpu, interconnect: Interconnect, direction: LinkDirection) {
    let channel =
        if interconnect == Interconnect::Pcie { gpu.host_channel() } else { gpu.nvlink_channel() };
    let (mark, role) = (channels::mark(&channel), channels::role(&channel));
    cell(pen, mark, channel.rate(direction), channel.ceiling.ok(), role);
}

fn pair_cell(pen: &mut Pen<'_>, model: &Model, machine: &Machine, from: &Gpu, to: &Gpu) {
    let (source, target) = (Place::Gpu(from.id()), Place::Gpu(to.id()));
    let (rate, route) = match model.pair_traffic(from, to.id()) {
        // A zero would mislead, since someone else's bytes may be going this way.
        PairTraffic::Own(rate) if rate == Rate::ZERO => {
            pen.right("·", Role::Faint);
            return;
        }
        PairTraffic::Own(rate) => (Ok(rate), route_of_own_flow(model, source, target)),
        PairTraffic::Counted(rate) => (rate, Route::Nvlink),
    };
    let ceiling = topology::route_ceiling(machine, source, target, route);
    cell(pen, "", rate, ceiling, words::route_role(route));
}

fn route_of_own_flow(model: &Model, source: Place, target: Place) -> Route {
    let mut running = model.flows.iter().filter(|flow| flow.rate.is_some());
    let ends = FlowEnds { from: source, to: target };
    let flow = running.find(|flow| flow.status.ends == Some(ends));
    flow.map_or(Route::Unknown, |flow| flow.proof.route)
}

fn cell(pen: &mut Pen<'_>, mark: &str, rate: Reading<Rate>, ceiling: Option<Rate>, role: Role) {
    match rate {
        Ok(rate) => heat(pen, mark, rate, ceiling.unwrap_or(rate), role),
        Err(why) => _ = pen.skip(1).say_right(&words::missing(why)),
    }
}
