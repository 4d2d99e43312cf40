//! A filled chart with labelled axes, and with two series mirrored about its time axis.

use ratatui::layout::Rect;

use super::canvas::Canvas;
use super::chart::{self, Grows};
use super::scales::{Sides, TimeScale, TimeTick, ValueScale};
use crate::ui::layout::Cut;
use crate::ui::theme::{Glyphs, Role};
use crate::units::narrow;

/// The gutter at the left holds a series' name or the unit, a figure, a space and the value axis.
const NAME_WIDTH: u16 = 4;
const FIGURE_WIDTH: u16 = 5;
const GUTTER_WIDTH: u16 = NAME_WIDTH + FIGURE_WIDTH + 2;

pub struct ChartSeries {
    pub name: &'static str,
    /// There are [`LabelledChart::value_count`] of them, oldest first. `None` is a gap.
    pub values: Vec<Option<f64>>,
    /// The axis reaches at least this far. At zero the series gets no room, and is not drawn.
    pub reach: f64,
}

impl ChartSeries {
    /// The reach, which is raised if a value would be clipped.
    fn safe_reach(&self) -> f64 {
        let values = self.values.iter().flatten().copied();
        if self.reach > 0.0 { values.fold(self.reach, f64::max) } else { 0.0 }
    }
}

pub struct LabelledChart {
    pub series: Sides<ChartSeries>,
    pub unit: &'static str,
    pub time: TimeScale,
    pub role: Role,
}

impl LabelledChart {
    /// How many values of each series a chart in `area` shows.
    pub fn value_count(canvas: &Canvas<'_>, area: Rect) -> usize {
        usize::from(area.width.saturating_sub(GUTTER_WIDTH))
            * chart::values_per_cell(canvas.theme.glyphs)
    }

    pub fn draw(&self, canvas: &mut Canvas<'_>, mut area: Rect) {
        let Sides { above, below } = &self.series;
        let mut time_labels = area.cut_bottom(1);
        let reach = Sides { above: above.safe_reach(), below: below.safe_reach() };
        let Some(scale) = ValueScale::fitting(reach, area.height.saturating_sub(1)) else { return };
        let ticks = self.time.ticks(area.width.saturating_sub(GUTTER_WIDTH));
        let plot = Plot { scale, ticks: &ticks, role: self.role };

        plot.draw_series(canvas, area.cut_top(scale.rows.above), above, Grows::Up);
        self.draw_time_axis(canvas, area.cut_top(1), &plot);
        plot.draw_series(canvas, area, below, Grows::Down);
        time_labels.cut_left(GUTTER_WIDTH);
        write_time_labels(canvas, time_labels, &ticks);
    }

    fn draw_time_axis(&self, canvas: &mut Canvas<'_>, mut area: Rect, plot: &Plot<'_>) {
        let mut gutter = canvas.row(area.cut_left(GUTTER_WIDTH), 0);
        gutter.right("┼", Role::Faint).right("0 ", Role::Muted).text(self.unit, Role::Muted);
        chart::axis(canvas, area, &self.series.above.values, self.role);
        for tick in plot.inner_ticks() {
            canvas.row(area, 0).skip(tick.column).repeat('┬', 1, self.role.shade(0.0));
        }
    }
}

/// What the two sides of a chart share.
struct Plot<'a> {
    scale: ValueScale,
    ticks: &'a [TimeTick],
    role: Role,
}

impl Plot<'_> {
    /// The value axis itself marks a tick at the left edge.
    fn inner_ticks(&self) -> impl Iterator<Item = &TimeTick> {
        self.ticks.iter().filter(|tick| tick.column > 0)
    }

    fn draw_series(
        &self,
        canvas: &mut Canvas<'_>,
        mut area: Rect,
        series: &ChartSeries,
        grows: Grows,
    ) {
        let gutter = area.cut_left(GUTTER_WIDTH);
        let top = self.scale.value_at(area.height);
        chart::filled_from_axis(canvas, area, &series.values, top, grows, self.role);
        for distance in 1..=area.height {
            let row = if grows == Grows::Up { area.height - distance } else { distance - 1 };
            let mut pen = canvas.row(gutter, row);
            pen.text(if distance == 1 { series.name } else { "" }, self.role);
            let Some(label) = self.scale.label_at(distance) else {
                pen.right("│", Role::Faint);
                continue;
            };
            pen.right(" ┤", Role::Faint).right(&label, Role::Muted);
            self.draw_grid(canvas, area, row);
        }
    }

    /// Puts a dot where two ticks meet and no bar is. In ASCII a dot would pass for a bar.
    fn draw_grid(&self, canvas: &mut Canvas<'_>, area: Rect, row: u16) {
        if canvas.theme.glyphs == Glyphs::Ascii {
            return;
        }
        for tick in self.inner_ticks() {
            if canvas.buffer.glyph_at(area.x + tick.column, area.y + row) == ' ' {
                canvas.row(area, row).skip(tick.column).repeat('·', 1, Role::Faint);
            }
        }
    }
}

/// Each label is centred on its tick as far as the edges allow. One that would touch the last is
/// left out.
fn write_time_labels(canvas: &mut Canvas<'_>, area: Rect, ticks: &[TimeTick]) {
    let mut first_free = 0;
    for TimeTick { column, label } in ticks {
        let width: u16 = narrow(label.len());
        let start = column.saturating_sub(width / 2).min(area.width.saturating_sub(width));
        if start >= first_free {
            canvas.row(area, 0).skip(start).text(label, Role::Muted);
            first_free = start + width + 1;
        }
    }
}
