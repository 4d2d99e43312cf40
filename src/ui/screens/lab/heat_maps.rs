//! The results of GPU pairs as heat maps.

use ratatui::layout::Rect;

use crate::sample::{Measurement, Place, Verdict, grouped};
use crate::ui::layout::{Cut, framed, side_by_side};
use crate::ui::screens::Scene;
use crate::ui::theme::Role;
use crate::ui::widgets::grid::{Grid, heat};
use crate::ui::widgets::{Canvas, Pen};
use crate::ui::words;
use crate::units::{Rate, narrow};

const NARROWEST_CELL: u16 = 4;
const WIDEST_CELL: u16 = 8;
/// A panel's borders and margins take this many columns.
const PANEL_EDGES: u16 = 4;

/// Draws a map for each case, and takes the room for them off the top of `area`. Those that do not
/// fit are a page down.
pub fn draw(canvas: &mut Canvas<'_>, area: &mut Rect, scene: Scene<'_>, results: &[&Measurement]) {
    // The recorded text is the key, so that a case from another version gets its map too.
    let cases = grouped(results.iter().map(|result| (&result.case, *result)));
    let gpus = scene.model.gpus.len();
    let map_width = Grid::width(gpus, NARROWEST_CELL).saturating_add(PANEL_EDGES);
    let maps_across = usize::from(area.width / map_width).clamp(1, cases.len());
    let shown = scene.state.scroll.window(cases.len(), narrow(maps_across));
    let panels = side_by_side(area.cut_top(framed(gpus + 1)), maps_across);
    for (panel, case) in panels.zip(&cases[shown]) {
        heat_map(canvas, panel, scene, case.key, &case.members);
    }
}

fn heat_map(
    canvas: &mut Canvas<'_>,
    panel: Rect,
    scene: Scene<'_>,
    title: &str,
    results: &[&Measurement],
) {
    let ids = scene.model.machine.ids();
    let inside = canvas.titled(panel, title, Role::Text, "GB/s; ! slow");
    let best = results.iter().filter_map(|result| result.rate).fold(Rate::ZERO, Rate::max);
    let grid = Grid {
        rows: ids.iter().map(ToString::to_string).collect(),
        columns: ids.iter().map(|id| id.0.to_string()).collect(),
        selected: Some(scene.gpu_index()),
        narrowest_cell: NARROWEST_CELL,
        widest_cell: WIDEST_CELL,
    };
    let shown = grid.draw(canvas, inside, |pen, row, column| {
        let (from, to) = (Place::Gpu(ids[row]), Place::Gpu(ids[column]));
        match results.iter().find(|result| result.from == from && result.to == to) {
            Some(result) => measured_cell(pen, result, best),
            None => _ = pen.right(if row == column { "" } else { "·" }, Role::Faint),
        }
    });
    canvas.position(panel, &shown, ids.len());
}

fn measured_cell(pen: &mut Pen<'_>, result: &Measurement, best: Rate) {
    match (result.rate, result.judgement.verdict) {
        (None, _) | (_, Some(Verdict::Corrupt)) => _ = pen.right("✗", Role::Fault.bold()),
        (Some(rate), Some(Verdict::Slow)) => heat(pen, "!", rate, best, Role::Warning),
        (Some(rate), _) => heat(pen, "", rate, best, words::route_role(result.proof.route)),
    }
}
