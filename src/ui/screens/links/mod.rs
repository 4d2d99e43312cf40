//! The Links tab: every link, every route, traffic between GPUs, the PCIe tree and the network.

mod cell;
mod every_link;
pub mod heat;
mod names;
mod ports;
mod rate_style;
mod route_words;
mod routes;
mod rows;
mod table;
mod tree;

use ratatui::layout::Rect;
use rate_style::RateStyle;

use super::scene::Scene;
use super::traffic::charts;
use crate::sample::Machine;
use crate::ui::keymap::Action;
use crate::ui::layout::{Cut, WIDE, framed};
use crate::ui::state::LinksPane;
use crate::ui::theme::Role;
use crate::ui::widgets::Canvas;
use crate::units::narrow;

/// A list of links or branches is left out unless this many of its rows can be shown.
const LEAST_LIST_ROWS: usize = 2;
const LEAST_CHART_HEIGHT: u16 = 8;
/// The table of one GPU's links shows every column at this width.
const WIDEST_TABLE: u16 = 104;

pub fn draw(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    draw_pane_names(canvas, area.cut_top(1), scene);
    let machine = &scene.model.machine_as_trained();
    match scene.state.links_pane {
        LinksPane::Overview => overview(canvas, area, scene, machine),
        LinksPane::Links => table::draw(canvas, area, scene, RateStyle::Meter),
        LinksPane::Routes => routes::draw(canvas, area, scene, machine),
        LinksPane::Heat => heat::draw_as_trained(canvas, area, scene, machine),
        LinksPane::Tree => tree::draw(canvas, area, scene, machine),
        LinksPane::Network => ports::draw(canvas, area, scene),
    }
}

/// Draws the grid of links, and below it as many of the other panes as the window has room for.
fn overview(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>, machine: &Machine) {
    let grid_height = every_link::height(scene, area);
    every_link::draw(canvas, area.cut_top(grid_height), scene);
    let in_words = route_words::for_every_gpu(machine, area);
    match in_words {
        None if area.height >= routes::size(machine).height => {
            draw_routes_and_heat(canvas, &mut area, scene, machine);
        }
        _ => {
            let page =
                in_words.unwrap_or_else(|| route_words::from_gpu(machine, scene.gpu.id(), area));
            routes::draw_words(canvas, &mut area, &page);
            draw_heat_beside_lists(canvas, &mut area, scene, machine);
        }
    }
    draw_lists_and_charts(canvas, area, scene, machine);
}

fn draw_routes_and_heat(
    canvas: &mut Canvas<'_>,
    area: &mut Rect,
    scene: Scene<'_>,
    machine: &Machine,
) {
    let (routes, heat_width) = (routes::size(machine), heat::size(scene).width);
    let mut row = area.cut_top(routes.height);
    if heat::has_pairs(scene.model) && row.width >= routes.width + heat_width {
        let spare = row.width - routes.width - heat_width;
        heat::draw_as_trained(canvas, row.cut_right(heat_width + spare / 3), scene, machine);
    }
    routes::draw(canvas, row, scene, machine);
}

/// With no matrix of routes to stand beside, the heat map takes a column of its own.
fn draw_heat_beside_lists(
    canvas: &mut Canvas<'_>,
    area: &mut Rect,
    scene: Scene<'_>,
    machine: &Machine,
) {
    let heat = heat::size(scene);
    if !heat::has_pairs(scene.model) || area.width < WIDE || area.height < heat.height {
        return;
    }
    let mut column = area.cut_right(heat.width.max(area.width / 3));
    if area.width < WIDE && column.height >= heat.height + framed(LEAST_LIST_ROWS) {
        tree::draw(canvas, column.cut_bottom(column.height - heat.height), scene, machine);
    }
    heat::draw_as_trained(canvas, column, scene, machine);
}

fn draw_lists_and_charts(
    canvas: &mut Canvas<'_>,
    mut area: Rect,
    scene: Scene<'_>,
    machine: &Machine,
) {
    if area.height < framed(LEAST_LIST_ROWS) {
        return;
    }
    // Without NVLink the table of the selected GPU's links would only repeat its row of the grid.
    let has_table = !scene.gpu.info.all_links().is_empty();
    let has_tree = !has_table || area.width >= WIDE;
    let table_height = if has_table { table::height(scene) } else { 0 };
    let lists_height = table_height.max(if has_tree { tree::height(machine) } else { 0 });
    if area.height >= lists_height + LEAST_CHART_HEIGHT {
        charts::both(canvas, area.cut_bottom(area.height - lists_height), scene);
    }
    if !has_table {
        return tree::draw(canvas, area, scene, machine);
    }
    if has_tree {
        let width = (area.width * 2 / 5).max(area.width.saturating_sub(WIDEST_TABLE));
        tree::draw(canvas, area.cut_right(width), scene, machine);
    }
    table::draw(canvas, area, scene, RateStyle::Figure);
}

/// Draws the row from which a pane is chosen, with the selected GPU's names at its right end.
fn draw_pane_names(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    for pane in LinksPane::ALL {
        let place = area.cut_left(narrow(pane.name().len() + 2));
        let ink =
            if pane == scene.state.links_pane { Role::Text.reversed() } else { Role::Muted.into() };
        canvas.row(place, 0).text(&format!(" {} ", pane.name()), ink);
        canvas.on_click(place, Action::PickPane(pane));
    }
    let names = names::all_names(scene.model, scene.gpu, area.width.saturating_sub(2));
    canvas.row(area, 0).caption(&names, Role::Text);
}
