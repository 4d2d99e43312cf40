//! The Traffic tab: a row per GPU, the selected GPU's charts, and our own loads.

pub mod charts;
pub mod gpus;
pub mod loads;

use ratatui::layout::Rect;

use super::{Scene, doctor, links, memory};
use crate::ui::layout::{Cut, TALL, VERY_WIDE, WIDE, framed, side_by_side};
use crate::ui::widgets::Canvas;

const LEAST_CHART: u16 = 7;
/// The width at which the table has all its columns.
const FULL_TABLE: u16 = 124;

pub fn draw(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    let tall = area.height >= TALL;
    let gpus = scene.model.gpus.len();
    let heat = links::heat::size(scene);
    let with_heat = gpus > 1
        && area.width >= VERY_WIDE.max(FULL_TABLE + heat.width)
        && area.height >= heat.height + 24;
    let wanted = if with_heat { heat.height } else { framed(gpus) };

    // Eight GPUs and the charts come before all but the first line of the loads.
    let spare = area.height.saturating_sub(wanted.min(framed(8)) + LEAST_CHART);
    let loads = loads::height(scene, area.width, tall).min(spare.max(4)).min(area.height / 3 + 1);
    let mut top = area.cut_top(wanted.min(area.height.saturating_sub(LEAST_CHART + loads)));
    if with_heat {
        links::heat::draw(canvas, top.cut_right(heat.width), scene);
    }
    gpus::draw(canvas, top, scene);

    if area.width >= WIDE && area.height >= loads + 17 {
        let mut bottom = area.cut_bottom(((area.height - loads) * 3 / 10).clamp(6, 10));
        doctor::brief(canvas, bottom.cut_right(bottom.width * 9 / 20), scene);
        memory::processes::brief(canvas, bottom, scene);
    }
    loads::draw(canvas, area.cut_bottom(loads), scene);

    let mut wires = vec![charts::Link::Host];
    if scene.gpu.info.active_links().next().is_some() {
        wires.push(charts::Link::Nvlink);
    }
    let has_vram = scene.gpu.info.vram_peak.is_ok()
        && scene.gpu.traffic.vram != Err(crate::sample::Missing::Unsupported);
    if has_vram && (wires.len() == 1 || area.width >= VERY_WIDE) {
        let mut side = area.cut_right(
            (area.width / if wires.len() == 1 { 3 } else { 4 }).max(38).min(area.width / 2),
        );
        if side.height >= 18 {
            memory::history::draw(canvas, side.cut_bottom(side.height / 2), scene);
        }
        charts::vram(canvas, side, scene);
    }
    for (pane, link) in side_by_side(area, wires.len()).zip(wires) {
        charts::mirrored(canvas, pane, scene, link);
    }
}
