//! The overview of a recording: its whole span in charts, its marks, and who was there at the cursor.

mod charts;
mod mark_list;
mod processes;
mod quantity;
mod strips;
mod timeline;

use ratatui::layout::Rect;

use self::quantity::ChartedQuantity;
use self::timeline::OverviewTimeline;
use super::scene::Scene;
use crate::ui::layout::{Cut, WIDE};
use crate::ui::widgets::Canvas;
use crate::units::narrow;

const LEAST_CHART_ROWS: u16 = 7;
/// The marks and the processes get this many rows when they lie one above the other.
const STACKED_LISTS_ROWS: u16 = 10;

pub fn draw(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    let Some(timeline) = OverviewTimeline::of(scene) else { return };
    let mut quantities = ChartedQuantity::recorded(timeline);
    let in_strips = quantities.remove(scene.state.overview.quantity % quantities.len());

    let gpu_count: u16 = narrow(scene.model.gpus.len());
    let is_wide = area.width >= WIDE;
    let room = area.height - rows_for_lists(area, gpu_count, is_wide);
    let mut strips_rows = strips::rows_within(room * 5 / 9, gpu_count).min(room);
    let has_network = charts::has_network_traffic(timeline);
    let wanted_charts: u16 = narrow(quantities.len() + usize::from(has_network));
    let chart_count = ((room - strips_rows) / LEAST_CHART_ROWS).min(wanted_charts);
    if chart_count == 0 {
        strips_rows = strips::rows_within(room, gpu_count).min(room);
    }

    strips::draw(canvas, area.cut_top(strips_rows), timeline, in_strips);
    let chart_rows = (room - strips_rows) / chart_count.max(1);
    // The key that chooses the strips' quantity cannot reach the network, so it keeps a chart.
    let shows_network = has_network && chart_count > 1;
    for quantity in quantities.into_iter().take((chart_count - u16::from(shows_network)).into()) {
        charts::draw(canvas, area.cut_top(chart_rows), timeline, quantity);
    }
    if shows_network {
        charts::draw_network(canvas, area.cut_top(chart_rows), timeline);
    }
    let marks_area =
        if is_wide { area.cut_left(area.width / 2) } else { area.cut_top(area.height.div_ceil(2)) };
    mark_list::draw(canvas, marks_area, timeline);
    processes::draw(canvas, area, timeline);
}

/// The lists give up a few rows if every GPU then gets a strip.
fn rows_for_lists(area: Rect, gpu_count: u16, is_wide: bool) -> u16 {
    let wanted = if is_wide { (area.height * 2 / 9).max(6) } else { STACKED_LISTS_ROWS };
    let left_by_strips = area.height.saturating_sub(strips::rows_within(0, gpu_count));
    left_by_strips.clamp(wanted * 4 / 5, wanted).min(area.height * 3 / 5)
}
