//! The time axis that the overview's panels share, with its ticks, its marks and its cursor.

use std::time::Duration;

use ratatui::layout::Rect;

use crate::model::{HistoryPeriod, Overview, RecordedDevice, Series};
use crate::sample::Mark;
use crate::ui::keymap::Action;
use crate::ui::layout::Cut;
use crate::ui::marks;
use crate::ui::screens::scene::Scene;
use crate::ui::theme::Role;
use crate::ui::view::ReplayStatus;
use crate::ui::widgets::{Canvas, HistoryChart, TimeTick, write_ticks};
use crate::units::{Moment, whole};

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
/// Ticks are one of these numbers of seconds apart, or else a whole number of days.
const TICK_SPACINGS: [i64; 17] = [
    1,
    2,
    5,
    10,
    15,
    30,
    MINUTE,
    2 * MINUTE,
    5 * MINUTE,
    10 * MINUTE,
    15 * MINUTE,
    30 * MINUTE,
    HOUR,
    2 * HOUR,
    3 * HOUR,
    6 * HOUR,
    12 * HOUR,
];
const LEAST_COLUMNS_PER_TICK: u32 = 11;
/// Each panel keeps these columns at its right for a figure.
pub const FIGURE_WIDTH: u16 = 6;

#[derive(Clone, Copy)]
pub struct OverviewTimeline<'a> {
    pub scene: Scene<'a>,
    pub overview: &'a Overview,
    pub replay: &'a ReplayStatus,
    /// This is the time on screen.
    pub window: HistoryPeriod,
}

impl<'a> OverviewTimeline<'a> {
    pub fn of(scene: Scene<'a>) -> Option<Self> {
        let replay = scene.view.status.replay.as_ref()?;
        let window = scene.state.overview.window(replay, scene.model.now());
        Some(Self { scene, overview: scene.view.overview?, replay, window })
    }

    /// Where a panel's chart goes, with its gutter. All panels agree, so their times line up.
    pub fn chart_area(mut inside: Rect) -> Rect {
        inside.cut_left(1);
        inside.cut_right(FIGURE_WIDTH);
        inside
    }

    pub fn plot_area(inside: Rect) -> Rect {
        HistoryChart::plot_area(Self::chart_area(inside))
    }

    /// Writes a moment as a local time, in a `strftime` format.
    pub fn local_time(self, moment: Moment, format: &str) -> String {
        let time = self.overview.time_of(moment, &self.scene.model.machine);
        self.scene.view.status.zone.format(time, format)
    }

    /// The format for a moment in a list, which has the date if the time alone could be ambiguous.
    pub fn list_format(self) -> &'static str {
        let is_long = self.replay.end.since(self.replay.start) >= Duration::from_hours(24);
        if is_long { "%b %e %H:%M:%S" } else { "%H:%M:%S" }
    }

    fn moment_at(self, share: f64) -> Moment {
        self.window.start + self.window.length().mul_f64(share)
    }

    /// The means of a series in `count` equal columns, oldest first. `None` is a gap.
    pub fn columns(
        self,
        device: &RecordedDevice,
        series: Series,
        count: usize,
    ) -> Vec<Option<f64>> {
        let means = (0..count).map(|column| {
            let [start, end] =
                [column, column + 1].map(|edge| self.moment_at(edge as f64 / count as f64));
            let summary =
                self.overview.history.summary(device, series, HistoryPeriod { start, end });
            summary.map(|summary| summary.mean)
        });
        means.collect()
    }

    fn column_of(self, moment: Moment, plot: Rect) -> Option<u16> {
        let share = moment.since(self.window.start).div_duration_f64(self.window.length());
        let column: u16 = whole((share * f64::from(plot.width)).floor());
        let is_shown = (self.window.start..=self.window.end).contains(&moment);
        plot.width.checked_sub(1).filter(|_| is_shown).map(|last| column.min(last))
    }

    /// Draws the signs of marks on the first row of `plot`. The gravest in a column lies on top.
    pub fn draw_marks(self, canvas: &mut Canvas<'_>, plot: Rect, is_shown: impl Fn(&Mark) -> bool) {
        let mut gravest = vec![None; plot.width.into()];
        for mark in self.overview.marks().iter().filter(|mark| is_shown(mark)) {
            if let Some(column) = self.column_of(mark.at, plot).map(usize::from) {
                gravest[column] = gravest[column].max(Some(mark.kind));
            }
        }
        for (column, kind) in (0..).zip(gravest) {
            if let Some(sign) = kind.map(marks::sign) {
                canvas.row(plot, 0).skip(column).text(sign.sign, sign.role.bold());
            }
        }
    }

    /// Draws a line at the moment that is being played, behind whatever is in `plot`, and a
    /// highlight where it crosses the `axis`.
    pub fn draw_cursor(self, canvas: &mut Canvas<'_>, plot: Rect, axis: Rect) {
        let Some(column) = self.column_of(self.scene.model.now(), plot) else { return };
        for row in 0..plot.height {
            let glyph = canvas.buffer.glyph_at(plot.x + column, plot.y + row);
            let (glyph, ink) = match glyph {
                _ if plot.y + row == axis.y => (glyph, Role::Key.reversed()),
                ' ' | '\u{2800}' => ('│', Role::Key.into()),
                _ => (glyph, Role::Key.into()),
            };
            canvas.row(plot, row).skip(column).repeat(glyph, 1, ink);
        }
    }

    /// Makes each column of `plot` a place to go to.
    pub fn go_on_click(self, canvas: &mut Canvas<'_>, mut plot: Rect) {
        let width = plot.width;
        for column in 0..width {
            let moment = self.moment_at((f64::from(column) + 0.5) / f64::from(width));
            canvas.on_click(plot.cut_left(1), Action::GoTo(moment));
        }
    }

    /// Labels round local times in the lower border of `panel`.
    pub fn write_times(self, canvas: &mut Canvas<'_>, panel: Rect, plot: Rect) {
        let per_tick = self.window.length() / u32::from(plot.width.max(1)) * LEAST_COLUMNS_PER_TICK;
        let least = i64::try_from(per_tick.as_secs()).unwrap_or(DAY) + 1;
        let round = TICK_SPACINGS.into_iter().find(|spacing| *spacing >= least);
        let spacing = round.unwrap_or((least / DAY + 1) * DAY);
        let start = self.overview.time_of(self.window.start, &self.scene.model.machine);
        let local_second = self.scene.view.status.zone.local_second(start);
        let whole_second = self.window.start + Duration::from_secs(1)
            - Duration::from_nanos(start.subsec_nanosecond().unsigned_abs().into());
        let first = (local_second.div_euclid(spacing) + 1) * spacing;
        let ticks = (0..).map(|index| first + index * spacing).map_while(|second| {
            let moment = whole_second + Duration::from_secs(second.abs_diff(local_second + 1));
            let label = self.local_time(moment, tick_format(second, spacing));
            Some(TimeTick { column: self.column_of(moment, plot)?, label })
        });
        write_ticks(canvas, panel, plot, &ticks.take(plot.width.into()).collect::<Vec<_>>());
    }
}

fn tick_format(local_second: i64, spacing: i64) -> &'static str {
    match spacing {
        ..MINUTE => "%H:%M:%S",
        _ if local_second % DAY == 0 => "%b %-d",
        _ => "%H:%M",
    }
}

/// Adds the columns of one series to those of others. Only where all are gaps is the sum a gap.
pub fn add_columns(sum: Vec<Option<f64>>, more: Vec<Option<f64>>) -> Vec<Option<f64>> {
    let pairs = sum.into_iter().zip(more);
    pairs.map(|(sum, more)| sum.into_iter().chain(more).reduce(|one, other| one + other)).collect()
}

/// The mean of the columns that are not gaps.
pub fn mean_of(columns: &[Option<f64>]) -> Option<f64> {
    let count = columns.iter().flatten().count();
    (count > 0).then(|| columns.iter().flatten().sum::<f64>() / count as f64)
}
