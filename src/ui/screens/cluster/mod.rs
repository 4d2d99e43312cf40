//! The overview of a cluster: its worst finding, every host, and the selected one in more detail.

mod bars;
mod cells;
mod charts;
mod findings;
mod gpus;
mod heat_map;
mod scene;
mod sheets;
mod table;

use ratatui::layout::Rect;

use self::scene::ClusterScene;
use super::window::view_if_drawable;
use crate::cluster::WatchedHost;
use crate::ui::cluster::state::ClusterState;
use crate::ui::cluster::view::ClusterView;
use crate::ui::layout::{Cut, WIDE, framed};
use crate::ui::widgets::Canvas;

/// However many hosts there are, one that has failed gets this many rows for its cause and remedy.
const ROWS_FOR_TROUBLE: u16 = 7;
const ROWS_FOR_ANY_HOST: u16 = 3;
const LOWEST_CHARTS: u16 = 9;
const GPU_TABLE_WIDTH: u16 = 86;

pub fn draw(canvas: &mut Canvas<'_>, state: &ClusterState, view: Option<ClusterView<'_>>) {
    let Some(view) = view_if_drawable(canvas, view) else { return };
    let listed = state.listed(view.model);
    let scene = ClusterScene { state, view, model: view.model, listed: &listed };
    let body = bars::draw(canvas, canvas.buffer.area(), scene);
    let first_click_target = canvas.click_targets.len();
    draw_body(canvas, body, scene);
    if let Some(sheet) = state.sheet {
        canvas.fade(body);
        canvas.click_targets.truncate(first_click_target);
        sheets::draw(canvas, body, scene, sheet);
    }
}

fn draw_body(canvas: &mut Canvas<'_>, mut area: Rect, scene: ClusterScene<'_>) {
    findings::draw_worst(canvas, area.cut_top(1), scene);
    let host = scene.selected_host();
    let reserved = match host {
        Some(host) if host.current_brief().is_none() => {
            framed(findings::of_host(area, scene, host).height().into()).min(ROWS_FOR_TROUBLE)
        }
        _ => ROWS_FOR_ANY_HOST,
    };
    let room = Rect { height: area.height.saturating_sub(reserved), ..area };
    let used = if scene.state.shows_heat_map(scene.model) {
        heat_map::draw(canvas, room, scene)
    } else {
        table::draw(canvas, room, scene)
    };
    area.cut_top(used);
    if let Some(host) = host {
        draw_host(canvas, area, scene, host);
    }
}

fn draw_host(canvas: &mut Canvas<'_>, mut area: Rect, scene: ClusterScene<'_>, host: &WatchedHost) {
    let gpu_rows = host.current_brief().map_or(0, |brief| framed(brief.gpus.len()));
    let has_gpu_table = area.width >= WIDE + 30 && (1..=area.height).contains(&gpu_rows);
    let text_width = area.width - if has_gpu_table { GPU_TABLE_WIDTH } else { 0 };
    let page = findings::of_host(Rect { width: text_width, ..area }, scene, host);
    let wanted = framed(page.height().into()).min(area.height / 2);
    let wanted = wanted.max(if has_gpu_table { gpu_rows } else { ROWS_FOR_ANY_HOST });
    let has_charts = area.height >= wanted + LOWEST_CHARTS;
    let mut upper = area.cut_top(if has_charts { wanted } else { area.height });
    if let Some(brief) = host.current_brief().filter(|_| has_gpu_table) {
        gpus::draw(canvas, upper.cut_left(GPU_TABLE_WIDTH), scene, host, brief);
    }
    findings::draw_host_panel(canvas, upper, host, &page);
    if has_charts {
        charts::draw(canvas, area, scene, host);
    }
}
