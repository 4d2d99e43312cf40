//! The Traffic tab: what is wrong, a row per GPU, the network, every GPU's history, the selected GPU's charts,
//! our own loads, and the processes and events.

pub mod channels;
pub mod chart_grid;
pub mod charts;
pub mod compared_look;
pub mod gpus;
pub mod loads;
mod network;
mod odd_ones;
mod starved;
mod strips;
mod vitals;
mod worst_finding;

use ratatui::layout::Rect;

use self::chart_grid::{LEAST_CHART_HEIGHT, LEAST_CHART_WIDTH};
use self::strips::StripGrid;
use super::scene::Scene;
use super::{doctor, links, memory};
use crate::ui::layout::{Cut, TALL, VERY_WIDE, WIDE, framed};
use crate::ui::state::flows;
use crate::ui::widgets::Canvas;

/// At this width the table of GPUs has all its columns.
const FULL_TABLE_WIDTH: u16 = 124;
/// The heat map is shown only if it leaves this many rows for the other panes.
const ROWS_BELOW_HEAT_MAP: u16 = 24;
/// The strips of this many GPUs fit one column, and more GPUs share the same rows.
const GPUS_IN_A_COLUMN: usize = 8;
/// The processes get only the rows that leave this many to the strips and the charts.
const ROWS_KEPT_FOR_HISTORY: u16 = 10;
const LEAST_EVENTS_HEIGHT: u16 = 8;

pub fn draw(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    if !scene.model.has_frame() {
        return gpus::names(canvas, area.cut_top(framed(scene.model.gpus.len())), scene);
    }
    let is_crowded = scene.state.most_starved().is_some() || !flows(scene.model).is_empty();
    let has_spare_row = area.height >= TALL || !is_crowded;
    worst_finding::draw(canvas, &mut area, scene, 1 + u16::from(has_spare_row));
    starved::draw(canvas, &mut area, scene);

    let loads_height = height_for_loads(area, scene);
    draw_gpus(canvas, &mut area, scene, loads_height);
    network::draw(canvas, area.cut_top(height_for_network(area, scene, loads_height)), scene);
    let shared_rows = area.height.saturating_sub(loads_height);
    let briefs_height = height_for_briefs(area.width, scene, shared_rows);
    draw_briefs(canvas, area.cut_bottom(briefs_height), scene);
    loads::draw(canvas, area.cut_bottom(loads_height), scene);
    draw_history(canvas, area, scene);
}

/// Eight GPUs and the charts come before all but the first line of the loads.
fn height_for_loads(area: Rect, scene: Scene<'_>) -> u16 {
    let table_height = framed(scene.model.gpus.len().min(GPUS_IN_A_COLUMN));
    let spare = area.height.saturating_sub(table_height + LEAST_CHART_HEIGHT);
    loads::height(scene, area.width).min(spare.max(4)).min(area.height / 3 + 1)
}

/// Takes the rows for the table of GPUs from the top of `area`, with the heat map if that fits.
fn draw_gpus(canvas: &mut Canvas<'_>, area: &mut Rect, scene: Scene<'_>, loads_height: u16) {
    let gpus = scene.model.gpus.len();
    let heat = links::heat::size(scene);
    let with_heat = links::heat::has_pairs(scene.model)
        && area.width >= VERY_WIDE.max(FULL_TABLE_WIDTH + heat.width)
        && area.height >= heat.height + ROWS_BELOW_HEAT_MAP;
    let wanted = if with_heat { heat.height } else { framed(gpus) };
    // Where the table has to scroll anyway, the strips are what shows every GPU.
    let rows_for_history = if gpus > GPUS_IN_A_COLUMN && loads_height == 0 {
        framed(GPUS_IN_A_COLUMN)
    } else {
        LEAST_CHART_HEIGHT
    };
    let room = area.height.saturating_sub(rows_for_history + loads_height);
    let mut top = area.cut_top(wanted.min(room));
    if with_heat {
        links::heat::draw(canvas, top.cut_right(heat.width), scene);
    }
    gpus::draw(canvas, top, scene);
}

/// The GPUs' charts come before the network, and so do our own loads.
fn height_for_network(area: Rect, scene: Scene<'_>, loads_height: u16) -> u16 {
    let spare = area.height.saturating_sub(LEAST_CHART_HEIGHT + loads_height);
    if spare < framed(1) { 0 } else { network::height(scene).min(spare) }
}

/// Every process gets a row, as long as the history keeps half of the rows that the two share.
fn height_for_briefs(width: u16, scene: Scene<'_>, shared_rows: u16) -> u16 {
    let spare = shared_rows.saturating_sub(ROWS_KEPT_FOR_HISTORY);
    let processes: usize =
        scene.model.gpus.iter().map(|gpu| gpu.frame.listed_processes().len()).sum();
    let least = match (width >= WIDE, processes) {
        (true, _) => LEAST_EVENTS_HEIGHT.min(spare.max(framed(2))),
        (false, 0) => return 0,
        (false, _) => framed(1),
    };
    let beside_one_column_of_strips = shared_rows.saturating_sub(framed(scene.model.gpus.len()));
    let mut most = spare.min(shared_rows / 2);
    if beside_one_column_of_strips >= framed(GPUS_IN_A_COLUMN) {
        most = most.min(beside_one_column_of_strips);
    }
    if spare < least { 0 } else { framed(processes).min(most).max(least) }
}

fn draw_briefs(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    if area.is_empty() {
        return;
    }
    if area.width >= WIDE {
        let width = if area.width >= VERY_WIDE { area.width / 3 } else { area.width * 2 / 5 };
        doctor::brief(canvas, area.cut_right(width), scene);
    }
    memory::processes::brief(canvas, area, scene);
}

/// The strips stand at the left of the selected GPU's charts.
fn draw_history(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    let width = if area.width >= 3 * LEAST_CHART_WIDTH { area.width / 3 } else { area.width / 2 };
    let grid = StripGrid::fitting(scene.model.gpus.len(), Rect { width, ..area });
    if let Some(grid) = grid.filter(|_| has_room_for_strips(area, scene)) {
        strips::draw(canvas, area.cut_left(width), grid, scene);
    }
    chart_grid::draw(canvas, area, scene);
}

/// While our own loads run in a narrow window, both links' charts matter more than the strips.
fn has_room_for_strips(area: Rect, scene: Scene<'_>) -> bool {
    let least_columns = if flows(scene.model).is_empty() { 2 } else { 3 };
    scene.model.gpus.len() > 1 && area.width >= least_columns * LEAST_CHART_WIDTH
}
