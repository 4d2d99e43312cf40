//! A chart of one quantity for the whole machine, over the time on screen.

use ratatui::layout::{Margin, Rect};

use super::quantity::ChartedQuantity;
use super::timeline::{FIGURE_WIDTH, OverviewTimeline, add_columns, mean_of};
use crate::model::{Port, RecordedDevice, Series};
use crate::sample::PortId;
use crate::ui::screens::traffic::compared_look::ComparedLook;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, HistoryChart};
use crate::units::{Rate, figure};

/// What a panel shows. The columns are in the unit of `look`.
struct MachineChart {
    look: ComparedLook,
    /// These words say whose figures they are.
    scope: &'static str,
    above: Vec<Option<f64>>,
    /// Traffic has its outward half below the axis.
    below: Option<Vec<Option<f64>>>,
}

fn column_count(canvas: &Canvas<'_>, panel: Rect) -> usize {
    let inside = panel.inner(Margin::new(1, 1));
    HistoryChart::value_count(canvas, OverviewTimeline::chart_area(inside))
}

pub fn draw(
    canvas: &mut Canvas<'_>,
    panel: Rect,
    timeline: OverviewTimeline<'_>,
    quantity: ChartedQuantity,
) {
    let mut parts = parts_of(timeline, quantity, column_count(canvas, panel));
    let below = if quantity.has_directions() { parts.pop() } else { None };
    let above = parts.into_iter().reduce(add_columns).unwrap_or_default();
    let scope = match quantity.adds_up() {
        _ if timeline.scene.model.gpus.len() == 1 => "",
        true => ", all GPUs together",
        false => ", the mean of all GPUs",
    };
    draw_chart(canvas, panel, timeline, &MachineChart { look: quantity.look, scope, above, below });
}

/// Whether any port was in use at some time of the span on screen.
pub fn has_network_traffic(timeline: OverviewTimeline<'_>) -> bool {
    const STRETCHES: usize = 64;
    timeline.overview.history.ports().any(|port| {
        let means = Series::of_port(PortId::default())
            .flat_map(|series| timeline.columns(port, series, STRETCHES));
        means.flatten().any(|mean| Rate(mean) >= Port::WORTH_SHOWING)
    })
}

pub fn draw_network(canvas: &mut Canvas<'_>, panel: Rect, timeline: OverviewTimeline<'_>) {
    let (look, count) = (ComparedLook::of_network(), column_count(canvas, panel));
    let mut sums = Series::of_port(PortId::default()).map(|series| {
        let ports = timeline.overview.history.ports();
        let sum = ports.map(|port| timeline.columns(port, series, count)).reduce(add_columns);
        sum.into_iter().flatten().map(|rate| rate.map(|rate| look.in_unit(rate))).collect()
    });
    let (above, below) = (sums.next().unwrap_or_default(), sums.next());
    let chart = MachineChart { look, scope: ", all ports together", above, below };
    draw_chart(canvas, panel, timeline, &chart);
}

fn draw_chart(
    canvas: &mut Canvas<'_>,
    panel: Rect,
    timeline: OverviewTimeline<'_>,
    chart: &MachineChart,
) {
    let inside = canvas.panel(panel, "", Role::Text);
    let area = OverviewTimeline::chart_area(inside);
    write_title(canvas, panel, chart);
    let (above, below, look) = (&chart.above, chart.below.as_deref(), chart.look);
    let axis =
        HistoryChart { above, below, reach: look.least_reach, role: look.role }.draw(canvas, area);
    let axis_row = axis.y.saturating_sub(inside.y);
    write_mean(canvas, inside, axis_row.saturating_sub(1), above);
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
            .map(|gpu| {
                let series = quantity.compared.series(gpu)[part];
                timeline.columns(&RecordedDevice::Gpu(gpu.id()), series, count)
            })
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

fn write_title(canvas: &mut Canvas<'_>, panel: Rect, chart: &MachineChart) {
    let MachineChart { look, scope, .. } = chart;
    let sides = if chart.below.is_some() { ", ▲ in ▼ out" } else { "" };
    let mut pen = canvas.top_edge(panel);
    pen.text(&format!(" {} ", look.name), look.role.bold());
    pen.text(&format!("{}{scope}{sides} ", look.unit), Role::Muted);
    pen.right(" mean ", Role::Muted);
}

fn write_mean(canvas: &mut Canvas<'_>, inside: Rect, row: u16, columns: &[Option<f64>]) {
    if let Some(mean) = mean_of(columns) {
        canvas.row(inside, row).last(FIGURE_WIDTH).right(&format!("{} ", figure(mean)), Role::Text);
    }
}
