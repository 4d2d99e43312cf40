//! A strip of history for each GPU, all on one scale, above the axis that carries the marks.

use ratatui::layout::Rect;

use super::quantity::ChartedQuantity;
use super::timeline::{FIGURE_WIDTH, OverviewTimeline, add_columns, mean_of};
use crate::model::{Gpu, RecordedDevice};
use crate::sample::MarkKind;
use crate::ui::keymap::Action;
use crate::ui::layout::{Cut, around};
use crate::ui::state::Compared;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, strip};
use crate::units::{narrow, percent, rough_duration};

/// These are the two borders and the axis.
const OTHER_ROWS: u16 = 3;
const TALLEST_STRIP: u16 = 6;

/// The height of the panel with the tallest strips that fit into `room`, or else the lowest.
pub fn rows_within(room: u16, gpu_count: u16) -> u16 {
    strip_height(room.saturating_sub(OTHER_ROWS), gpu_count) * gpu_count + OTHER_ROWS
}

fn strip_height(rows: u16, gpu_count: u16) -> u16 {
    (rows / gpu_count.max(1)).clamp(1, TALLEST_STRIP)
}

pub fn draw(
    canvas: &mut Canvas<'_>,
    panel: Rect,
    timeline: OverviewTimeline<'_>,
    quantity: ChartedQuantity,
) {
    let (scene, gpus) = (timeline.scene, &timeline.scene.model.gpus);
    let mut inside = canvas.panel(panel, "", Role::Text);
    let plot = OverviewTimeline::plot_area(inside);
    let axis = OverviewTimeline::plot_area(inside.cut_bottom(1));
    let columns: Vec<Vec<Option<f64>>> =
        gpus.iter().map(|gpu| columns_of(gpu, timeline, quantity, plot.width)).collect();
    let top = scale_top(&columns, quantity);
    write_title(canvas, panel, timeline, quantity, top);

    let height = strip_height(inside.height, narrow(gpus.len()));
    for index in around(scene.gpu_index(), gpus.len(), inside.height / height) {
        let (strip, id) = (inside.cut_top(height), gpus[index].id());
        let mut pen = canvas.row(strip, height - 1);
        pen.pointer(index == scene.gpu_index()).text(&id.to_string(), Role::Text);
        let mean =
            mean_of(&columns[index]).map_or("…".to_owned(), |mean| quantity.look.figure(mean));
        pen.last(FIGURE_WIDTH).right(" ", Role::Text).right(&mean, Role::Text);
        canvas.on_click(strip, Action::PickGpu(index));
        let bars = OverviewTimeline::plot_area(strip);
        strip::draw(canvas, bars, &columns[index], top, quantity.look.role);
        timeline.draw_marks(canvas, bars, |mark| {
            mark.kind != MarkKind::Exit && mark.gpus.contains(&id)
        });
    }
    draw_axis(canvas, panel, axis, timeline);
    timeline.draw_cursor(canvas, plot, axis);
    timeline.go_on_click(canvas, plot);
}

fn columns_of(
    gpu: &Gpu,
    timeline: OverviewTimeline<'_>,
    quantity: ChartedQuantity,
    width: u16,
) -> Vec<Option<f64>> {
    let parts = quantity.compared.series(gpu).into_iter();
    let parts =
        parts.map(|series| timeline.columns(&RecordedDevice::Gpu(gpu.id()), series, width.into()));
    let sums = parts.reduce(add_columns).unwrap_or_default();
    sums.into_iter().map(|sum| sum.map(|sum| quantity.look.in_unit(sum))).collect()
}

/// Memory is shown against the size of the GPU, so that a full one looks full.
fn scale_top(columns: &[Vec<Option<f64>>], quantity: ChartedQuantity) -> f64 {
    let least = quantity.look.least_reach.max(f64::MIN_POSITIVE);
    let peak = columns.iter().flatten().flatten().copied().fold(least, f64::max);
    if quantity.compared == Compared::Memory { peak } else { strip::scale_top(peak, least) }
}

fn write_title(
    canvas: &mut Canvas<'_>,
    panel: Rect,
    timeline: OverviewTimeline<'_>,
    quantity: ChartedQuantity,
    top: f64,
) {
    let both_ways = if quantity.has_directions() { "in + out, " } else { "" };
    let scale = format!("{both_ways}0 to {} {} ", quantity.look.figure(top), quantity.look.unit);
    let mut pen = canvas.top_edge(panel);
    pen.text(&format!(" {} ", quantity.look.name), quantity.look.role.bold());
    pen.text(&scale, Role::Muted).right(" mean ", Role::Muted).last(1);
    match reading_progress(timeline) {
        Some(progress) => pen.caption(&progress, Role::Key.bold()),
        None => pen.caption(&span_in_words(timeline), Role::Text),
    };
}

fn reading_progress(timeline: OverviewTimeline<'_>) -> Option<String> {
    let OverviewTimeline { overview, replay, .. } = timeline;
    let read = overview.complete_until.min(replay.end).since(replay.start);
    let share = read.as_secs_f64() / replay.end.since(replay.start).as_secs_f64().max(1e-9);
    (!overview.is_complete()).then(|| format!("still reading, {}", percent(share)))
}

fn span_in_words(timeline: OverviewTimeline<'_>) -> String {
    let start = timeline.local_time(timeline.window.start, "%a %b %-d %H:%M %Z");
    format!("{} from {start}", rough_duration(timeline.window.length()))
}

fn draw_axis(canvas: &mut Canvas<'_>, panel: Rect, axis: Rect, timeline: OverviewTimeline<'_>) {
    canvas.row(Rect { x: panel.x + 1, ..axis }, 0).text("marks", Role::Muted);
    canvas.row(axis, 0).fill('─', Role::Faint);
    timeline.draw_marks(canvas, axis, |_| true);
    timeline.write_times(canvas, panel, axis);
}
