//! The matrix of routes with nvidia-smi's labels, and the selected GPU's routes in words.

use ratatui::layout::{Rect, Size};

use super::route_words;
use crate::model::topology::{self, Pair};
use crate::sample::{Machine, PeerAccess, Reading};
use crate::ui::layout::{Cut, framed};
use crate::ui::screens::scene::Scene;
use crate::ui::theme::Role;
use crate::ui::widgets::grid::Grid;
use crate::ui::widgets::{Canvas, Document, Pen};
use crate::ui::words;
use crate::units::narrow;

/// Narrow cells hold the label alone, and wide ones its ceiling too.
const NARROWEST_CELL: u16 = 5;
const NARROWEST_CELL_WITH_CEILING: u16 = 9;
const WIDEST_CELL: u16 = 10;
/// With no rows to spare, the words stand beside the matrix if it leaves them this many columns.
const NARROWEST_WORDS: u16 = 56;
const GAP_BEFORE_WORDS: u16 = 4;

/// The size that shows the whole matrix, without any words below it.
pub fn size(machine: &Machine) -> Size {
    let places = machine.gpus.len() + 1;
    Size::new(panel_width(places, NARROWEST_CELL).max(60), framed(places + 1))
}

/// Draws routes that have been put into words, and takes the room for them off the top of `area`.
pub fn draw_words(canvas: &mut Canvas<'_>, area: &mut Rect, page: &Document) {
    if area.height >= framed(1) {
        let panel = area.cut_top(framed(page.height().into()));
        let inside = canvas.titled(panel, "Routes", Role::Text, "ceilings");
        canvas.position(panel, &(0..inside.height.into()), page.height().into());
        page.draw(canvas, inside);
    }
}

fn panel_width(places: usize, cell: u16) -> u16 {
    Grid::width(places, cell).saturating_add(4)
}

pub fn draw(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>, machine: &Machine) {
    let places = topology::places(machine);
    let with_ceilings = panel_width(places.len(), NARROWEST_CELL_WITH_CEILING) <= panel.width;
    let mut inside = canvas.titled(panel, "Routes", Role::Text, &legend(machine, with_ceilings));
    let beside = panel.width.saturating_sub(panel_width(places.len(), WIDEST_CELL));
    let has_rows_for_words = inside.height > narrow::<u16>(places.len() + 2);
    let page = if beside >= NARROWEST_WORDS && !has_rows_for_words {
        draw_words_beside(canvas, inside.cut_right(beside), scene, machine);
        Document::within(panel)
    } else {
        route_words::from_gpu(machine, scene.gpu.id(), panel)
    };
    let grid_height = match narrow::<u16>(places.len() + 1) {
        whole if whole <= inside.height => whole,
        _ => inside.height - page.height().min(inside.height / 3),
    };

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

fn draw_words_beside(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>, machine: &Machine) {
    let mut page = route_words::from_gpu(machine, scene.gpu.id(), area);
    page.gap();
    let pairs = topology::pairs(machine);
    let labels: Vec<&str> = pairs.iter().map(|pair| pair.label.as_str()).collect();
    for legend in topology::label_legends(&labels) {
        page.paragraph(legend, Role::Muted);
    }
    area.cut_left(GAP_BEFORE_WORDS);
    area.cut_top(1);
    page.draw(canvas, area);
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
