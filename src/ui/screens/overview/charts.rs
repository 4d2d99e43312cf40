//! A chart of one quantity for the whole machine, over the time on screen.

use ratatui::layout::Rect;

use super::quantity::ChartedQuantity;
use super::timeline::{FIGURE_WIDTH, OverviewTimeline, add_columns, mean_of};
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, HistoryChart};
use crate::units::figure;

pub fn draw(
    canvas: &mut Canvas<'_>,
    panel: Rect,
    timeline: OverviewTimeline<'_>,
    quantity: ChartedQuantity,
) {
    let inside = canvas.panel(panel, "", Role::Text);
    let area = OverviewTimeline::chart_area(inside);
    let mut parts = parts_of(timeline, quantity, HistoryChart::value_count(canvas, area));
    let below = if quantity.has_directions() { parts.pop() } else { None };
    let above = parts.into_iter().reduce(add_columns).unwrap_or_default();
    write_title(canvas, panel, timeline, quantity);

    let (below, role) = (below.as_deref(), quantity.look.role);
    let axis = HistoryChart { above: &above, below, reach: quantity.look.least_reach, role }
        .draw(canvas, area);
    let axis_row = axis.y.saturating_sub(inside.y);
    write_mean(canvas, inside, axis_row.saturating_sub(1), &above);
    write_mean(canvas, inside, axis_row + 1, below.unwrap_or_default());
    let plot = HistoryChart::plot_area(area);
    timeline.draw_cursor(canvas, plot, Rect::default());
    timeline.write_times(canvas, panel, plot);
    timeline.go_on_click(canvas, plot);
}

/// Gives the whole machine's columns for each of the quantity's series, in its unit.
fn parts_of(
    timeline: OverviewTimeline<'_>,
    quantity: ChartedQuantity,
    count: usize,
) -> Vec<Vec<Option<f64>>> {
    let part_count = quantity.compared.series(timeline.scene.gpu).len();
    let parts = (0..part_count).map(|part| {
        let by_gpu: Vec<Vec<Option<f64>>> = (timeline.scene.model.gpus.iter())
            .map(|gpu| timeline.columns(gpu.id(), quantity.compared.series(gpu)[part], count))
            .collect();
        (0..count).map(|column| of_all_gpus(&by_gpu, column, quantity)).collect()
    });
    parts.collect()
}

fn of_all_gpus(
    by_gpu: &[Vec<Option<f64>>],
    column: usize,
    quantity: ChartedQuantity,
) -> Option<f64> {
    let values = by_gpu.iter().filter_map(|columns| columns[column]);
    let sum = values.clone().reduce(|sum, value| sum + value)?;
    Some(quantity.look.in_unit(if quantity.adds_up() { sum } else { sum / values.count() as f64 }))
}

fn write_title(
    canvas: &mut Canvas<'_>,
    panel: Rect,
    timeline: OverviewTimeline<'_>,
    quantity: ChartedQuantity,
) {
    let scope = match quantity.adds_up() {
        _ if timeline.scene.model.gpus.len() == 1 => "",
        true => ", all GPUs together",
        false => ", the mean of all GPUs",
    };
    let sides = if quantity.has_directions() { ", ▲ in ▼ out" } else { "" };
    let mut pen = canvas.top_edge(panel);
    pen.text(&format!(" {} ", quantity.look.name), quantity.look.role.bold());
    pen.text(&format!("{}{scope}{sides} ", quantity.look.unit), Role::Muted);
    pen.right(" mean ", Role::Muted);
}

fn write_mean(canvas: &mut Canvas<'_>, inside: Rect, row: u16, columns: &[Option<f64>]) {
    if let Some(mean) = mean_of(columns) {
        canvas.row(inside, row).last(FIGURE_WIDTH).right(&format!("{} ", figure(mean)), Role::Text);
    }
}
