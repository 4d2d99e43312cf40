//! As many of the selected GPU's charts as an area holds, the most telling first.

use ratatui::layout::Rect;

use super::charts::ChannelChart;
use super::compared_look::{ComparedHistory, ComparedLook};
use crate::ui::layout::{Cut, side_by_side};
use crate::ui::screens::memory;
use crate::ui::screens::scene::Scene;
use crate::ui::state::Compared;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, HistoryChart, history_chart};
use crate::units::narrow;

pub const LEAST_CHART_HEIGHT: u16 = 7;
pub const LEAST_CHART_WIDTH: u16 = 38;
/// A chart with two sides shares its column only if it keeps this many rows.
const LEAST_STACKED_MIRROR_HEIGHT: u16 = 11;
const MOST_COLUMNS: u16 = 3;

pub fn draw(canvas: &mut Canvas<'_>, area: Rect, scene: Scene<'_>) {
    let columns = arrange(area, scene);
    for (mut place, charts) in side_by_side(area, columns.len()).zip(columns) {
        let height = place.height / narrow::<u16>(charts.len());
        for compared in charts.iter().skip(1).rev() {
            draw_chart(canvas, place.cut_bottom(height), *compared, scene);
        }
        draw_chart(canvas, place, charts[0], scene);
    }
}

/// Lists the charts of each column. The compared quantity is always among them, if the GPU has it.
fn arrange(area: Rect, scene: Scene<'_>) -> Vec<Vec<Compared>> {
    let chosen = scene.state.compared();
    let wanted: Vec<Compared> = (Compared::ALL.into_iter())
        .filter(|compared| compared.exists_on(scene.gpu))
        // The clock seldom moves, so it gets a chart only when it is asked for.
        .filter(|compared| *compared != Compared::Clock || *compared == chosen)
        .collect();
    let most_columns = usize::from((area.width / LEAST_CHART_WIDTH).clamp(1, MOST_COLUMNS));
    let mut columns: Vec<Vec<Compared>> = Vec::new();
    for (position, compared) in wanted.iter().copied().enumerate() {
        // With an odd number of charts, the first has a column to itself.
        let starts_pairs =
            position == 1 && wanted.len() % 2 == 1 && wanted.len() < most_columns * 2;
        match columns.last_mut() {
            Some(last) if !starts_pairs && has_room_below(last, area) => last.push(compared),
            _ => columns.push(vec![compared]),
        }
    }
    columns.truncate(most_columns);
    if wanted.contains(&chosen)
        && !columns.iter().flatten().any(|shown| *shown == chosen)
        && let Some(last) = columns.iter_mut().flatten().last()
    {
        *last = chosen;
    }
    columns
}

fn has_room_below(column: &[Compared], area: Rect) -> bool {
    match column {
        [Compared::HostLink | Compared::Nvlink] => area.height >= 2 * LEAST_STACKED_MIRROR_HEIGHT,
        [_] => area.height >= 2 * LEAST_CHART_HEIGHT,
        _ => false,
    }
}

fn draw_chart(canvas: &mut Canvas<'_>, panel: Rect, compared: Compared, scene: Scene<'_>) {
    match compared {
        Compared::HostLink => ChannelChart::of_host_link(scene).draw(canvas, panel),
        Compared::Nvlink => ChannelChart::of_nvlink(scene).draw(canvas, panel),
        Compared::Vram => ChannelChart::of_vram(scene).draw(canvas, panel),
        Compared::Memory => memory::history::draw(canvas, panel, scene),
        Compared::Kernels | Compared::Clock => draw_plain_chart(canvas, panel, compared, scene),
    }
}

fn draw_plain_chart(canvas: &mut Canvas<'_>, panel: Rect, compared: Compared, scene: Scene<'_>) {
    let look = ComparedLook::of(compared, scene.gpu);
    let inside = canvas.panel(panel, "", Role::Text);
    let count = HistoryChart::value_count(canvas, inside);
    let history = ComparedHistory::of(compared, scene.gpu, scene, count);

    let mut edge = canvas.top_edge(panel);
    edge.text(&format!(" {} {} ", scene.gpu.id(), look.name), look.role.bold());
    edge.text(look.unit, Role::Muted).text(" ", Role::Muted);
    if let Some(mean) = history.mean {
        edge.caption(&format!("mean {}", look.figure(mean)), Role::Muted);
    }
    let chart = HistoryChart {
        above: &history.columns,
        below: None,
        reach: look.least_reach,
        role: look.role,
    };
    let axis = chart.draw(canvas, inside);
    history_chart::write_ages(canvas, panel, axis, scene.state.span(scene.model));
}
