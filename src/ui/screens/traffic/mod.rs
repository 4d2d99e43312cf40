//! The Traffic tab: a row per GPU, the selected GPU's charts, and our own loads.

pub mod channels;
pub mod charts;
pub mod gpus;
pub mod loads;
mod starved;
mod vitals;

use ratatui::layout::Rect;

use self::charts::ChannelChart;
use super::scene::Scene;
use super::{doctor, links, memory};
use crate::sample::Missing;
use crate::ui::layout::{Cut, TALL, VERY_WIDE, WIDE, framed};
use crate::ui::widgets::Canvas;

const LEAST_CHART_HEIGHT: u16 = 7;
/// At this width the table of GPUs has all its columns.
const FULL_TABLE_WIDTH: u16 = 124;
/// The heat map is shown only if it leaves this many rows for the other panes.
const ROWS_BELOW_HEAT_MAP: u16 = 24;
/// The processes and the findings are shown only if they and the charts have this many rows.
const ROWS_FOR_BRIEFS_AND_CHARTS: u16 = 17;

pub fn draw(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    let table_height = framed(scene.model.gpus.len());
    if !scene.model.has_frame() {
        return gpus::names(canvas, area.cut_top(table_height), scene);
    }
    starved::draw(canvas, &mut area, scene);
    let heat = links::heat::size(scene);
    let with_heat = scene.model.gpus.len() > 1
        && area.width >= VERY_WIDE.max(FULL_TABLE_WIDTH + heat.width)
        && area.height >= heat.height + ROWS_BELOW_HEAT_MAP;
    let top_height = if with_heat { heat.height } else { table_height };
    let loads_height = height_for_loads(area, scene, top_height);

    let room_on_top = area.height.saturating_sub(LEAST_CHART_HEIGHT + loads_height);
    let mut top = area.cut_top(top_height.min(room_on_top));
    if with_heat {
        links::heat::draw(canvas, top.cut_right(heat.width), scene);
    }
    gpus::draw(canvas, top, scene);

    if area.width >= WIDE && area.height >= loads_height + ROWS_FOR_BRIEFS_AND_CHARTS {
        let briefs_height = ((area.height - loads_height) * 3 / 10).clamp(6, 10);
        draw_briefs(canvas, area.cut_bottom(briefs_height), scene);
    }
    loads::draw(canvas, area.cut_bottom(loads_height), scene);
    draw_charts(canvas, area, scene);
}

/// Eight GPUs and the charts come before all but the first line of the loads.
fn height_for_loads(area: Rect, scene: Scene<'_>, top_height: u16) -> u16 {
    let spare = area.height.saturating_sub(top_height.min(framed(8)) + LEAST_CHART_HEIGHT);
    let wanted = loads::height(scene, area.width, area.height >= TALL);
    wanted.min(spare.max(4)).min(area.height / 3 + 1)
}

fn draw_briefs(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    doctor::brief(canvas, area.cut_right(area.width * 9 / 20), scene);
    memory::processes::brief(canvas, area, scene);
}

pub fn draw_charts(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    let has_nvlink = scene.gpu.info.has_active_links();
    let least_width_for_memory = if has_nvlink { VERY_WIDE } else { 80 };
    if area.width >= least_width_for_memory {
        let memory_width = if has_nvlink { area.width / 4 } else { area.width / 3 };
        draw_memory_charts(canvas, area.cut_right(memory_width.max(38)), scene);
    }
    charts::both(canvas, area, scene);
}

fn draw_memory_charts(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    let vram = scene.gpu.vram_channel();
    if vram.ceiling.is_ok() && vram.rates != Err(Missing::Unsupported) {
        let has_room_for_both = area.height >= 2 * LEAST_CHART_HEIGHT;
        let rows = if has_room_for_both { area.height / 2 } else { area.height };
        ChannelChart::of_vram(scene).draw(canvas, area.cut_top(rows));
    }
    memory::history::draw(canvas, area, scene);
}
