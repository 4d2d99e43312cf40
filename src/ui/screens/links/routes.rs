//! The matrix of routes with nvidia-smi's labels, and the selected GPU's routes in words.

use ratatui::layout::{Rect, Size};

use crate::model::topology::{self, Pair};
use crate::sample::{GpuId, Machine, PeerAccess, Place, Reading, grouped};
use crate::ui::layout::{Cut, framed};
use crate::ui::screens::scene::Scene;
use crate::ui::theme::Role;
use crate::ui::widgets::grid::Grid;
use crate::ui::widgets::{Canvas, Document, Pen};
use crate::ui::words::{self, phrase};
use crate::units::narrow;

/// Narrow cells hold the label alone, and wide ones its ceiling too.
const NARROWEST_CELL: u16 = 5;
const NARROWEST_CELL_WITH_CEILING: u16 = 9;
const WIDEST_CELL: u16 = 10;

pub fn size(scene: Scene<'_>) -> Size {
    let machine = scene.model.machine_as_trained();
    let places = machine.gpus.len() + 1;
    let width = panel_width(places, NARROWEST_CELL).max(60);
    let words_height = in_words(&machine, scene.gpu.id(), Rect::new(0, 0, width, 0)).height();
    Size::new(width, framed(places + 2).saturating_add(words_height.min(6)))
}

fn panel_width(places: usize, cell: u16) -> u16 {
    Grid::width(places, cell).saturating_add(4)
}

pub fn draw(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>) {
    let machine = &scene.model.machine_as_trained();
    let places = topology::places(machine);
    let with_ceilings = panel_width(places.len(), NARROWEST_CELL_WITH_CEILING) <= panel.width;
    let mut inside = canvas.titled(panel, "Routes", Role::Text, &legend(machine, with_ceilings));
    let page = in_words(machine, scene.gpu.id(), panel);
    let rows_for_words = page.height().min(inside.height / 3);
    let grid_height = (inside.height - rows_for_words).min(narrow(places.len() + 1));

    let grid = Grid {
        rows: places.iter().map(ToString::to_string).collect(),
        columns: places.iter().copied().map(words::place_number).collect(),
        selected: Some(scene.gpu_index()),
        narrowest_cell: NARROWEST_CELL,
        widest_cell: WIDEST_CELL,
    };
    let shown = grid.draw(canvas, inside.cut_top(grid_height), |pen, row, column| {
        cell(pen, &topology::pair(machine, places[row], places[column]), with_ceilings);
    });
    canvas.position(panel, &shown, places.len());
    inside.cut_top((inside.height > page.height()).into());
    page.draw(canvas, inside);
}

fn legend(machine: &Machine, with_ceilings: bool) -> String {
    let mut parts = Vec::new();
    if with_ceilings {
        parts.push("ceilings in GB/s");
    }
    if machine.gpus.iter().flat_map(|gpu| &gpu.peers).any(|peer| is_refused(peer.access)) {
        parts.push("* no peer access");
    }
    parts.join("; ")
}

fn cell(pen: &mut Pen<'_>, pair: &Pair, with_ceiling: bool) {
    if pair.from == pair.to {
        pen.right(&pair.label, Role::Faint);
        return;
    }
    if with_ceiling {
        let ceiling = pair.ceiling.map_or("?".to_owned(), |rate| format!("{:.0}", rate.in_gb()));
        pen.right(&format!("{ceiling:>4}"), Role::Muted);
    }
    if is_refused(pair.access) {
        pen.right(&format!("*{}", pair.label), Role::Warning);
    } else {
        pen.right(&pair.label, words::route_role(pair.route));
    }
}

fn is_refused(access: Reading<PeerAccess>) -> bool {
    access.is_ok_and(|access| access != PeerAccess::Allowed)
}

/// The routes from one GPU that are alike, and so share a line.
struct AlikeRoutes<'a> {
    example: &'a Pair,
    /// This is empty for the route to the host.
    targets: Vec<GpuId>,
}

impl AlikeRoutes<'_> {
    fn target_names(&self) -> String {
        if self.targets.is_empty() { "host".to_owned() } else { words::gpu_list(&self.targets) }
    }

    fn description(&self) -> String {
        let pair = self.example;
        let ceiling = pair
            .ceiling
            .map_or("unknown ceiling".to_owned(), |rate| format!("{} GB/s", words::ceiling(rate)));
        let access = match pair.access {
            _ if self.targets.is_empty() => String::new(),
            Ok(PeerAccess::Allowed) => "; peer access allowed".to_owned(),
            Ok(refusal) => format!("; no peer access: {}", refusal.reason()),
            Err(why) => format!("; peer access: {why}"),
        };
        format!("{ceiling} {}{access}", pair.route.phrase())
    }
}

fn group_alike(pairs: &[Pair]) -> Vec<AlikeRoutes<'_>> {
    let keyed = pairs.iter().map(|pair| ((&pair.label, pair.ceiling, pair.access), pair));
    (grouped(keyed).iter())
        .map(|group| AlikeRoutes {
            example: group.members[0],
            targets: group.members.iter().filter_map(|pair| pair.to.gpu()).collect(),
        })
        .collect()
}

/// Writes a line for each kind of route that `gpu` has.
fn in_words(machine: &Machine, gpu: GpuId, panel: Rect) -> Document {
    let from = Place::Gpu(gpu);
    let others = topology::places(machine).into_iter().filter(|to| *to != from);
    let pairs: Vec<Pair> = others.map(|to| topology::pair(machine, from, to)).collect();
    let kinds = group_alike(&pairs);
    let width = kinds.iter().map(|kind| kind.target_names().len()).max().unwrap_or(0).min(20);
    let mut page = Document::within(panel);
    for kind in &kinds {
        let lead = format!("→ {:width$} {:4} ", kind.target_names(), kind.example.label);
        let role = words::route_role(kind.example.route);
        page.hanging(phrase(lead, role), &phrase(kind.description(), Role::Text));
    }
    page
}
