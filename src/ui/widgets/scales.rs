//! Where the round values of a chart's axes fall, in rows and in columns.

use std::time::Duration;

use crate::units::whole;

/// Each tick of a value axis is one of these times a power of ten.
const ROUND_VALUES: [f64; 4] = [1.0, 2.0, 2.5, 5.0];
const ROUND_TIMES: [f64; 3] = [1.0, 2.0, 5.0];
const SECONDS_IN_A_MINUTE: f64 = 60.0;
const SECONDS_IN_AN_HOUR: f64 = 3600.0;
/// Ticks that are further apart than this many seconds fall on what is round on a clock.
const LONGEST_DECIMAL_TICK: f64 = 20.0;
const ROUND_MINUTES: [f64; 12] =
    [0.5, 1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 180.0, 360.0, 720.0];
/// More labels than these would only clutter an axis, however long it is.
const MOST_VALUE_TICKS: u16 = 10;
const MOST_TIME_TICKS: u16 = 8;
/// This holds a label such as `-150 ms`, and some space.
const LEAST_COLUMNS_PER_TICK: f64 = 11.0;
/// From this span on, times are labelled in seconds.
const LABELLED_IN_SECONDS: Duration = Duration::from_secs(2);

/// The round numbers from the power of ten at or below `least` upwards, over a few decades.
fn round_numbers(least: f64, factors: &[f64]) -> impl Iterator<Item = f64> {
    let first = 10_f64.powf(least.log10().floor());
    (0..5).flat_map(move |power| factors.iter().map(move |of| of * first * 10_f64.powi(power)))
}

/// Writes a round number without the noise of its floating-point form.
fn round_figure(value: f64) -> String {
    let rounded = (value * 1000.0).round() / 1000.0;
    if rounded.fract() != 0.0 {
        return rounded.to_string();
    }
    // Most labels are whole, and writing them as floats would take several times as long.
    let digits = whole::<u64>(rounded.abs()).to_string();
    if rounded < 0.0 { ["-", &digits].concat() } else { digits }
}

/// Something that each side of a mirrored chart has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sides<T> {
    pub above: T,
    pub below: T,
}

/// One scale for both sides of an axis, each of which has only the rows that it needs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ValueScale {
    tick: f64,
    rows_per_tick: u16,
    pub rows: Sides<u16>,
}

impl ValueScale {
    /// The finest scale that shows each side up to its `reach`. There is none if the rows are too
    /// few, or if neither side reaches anywhere.
    pub fn fitting(reach: Sides<f64>, rows: u16) -> Option<Self> {
        Self::with_at_most(MOST_VALUE_TICKS, reach, rows)
    }

    /// The finest scale for one side alone, which has half as many labels.
    pub fn one_sided(reach: f64, rows: u16) -> Option<Self> {
        Self::with_at_most(MOST_VALUE_TICKS / 2, Sides { above: reach, below: 0.0 }, rows)
    }

    fn with_at_most(most_ticks: u16, reach: Sides<f64>, rows: u16) -> Option<Self> {
        let furthest = Some(reach.above.max(reach.below)).filter(|reach| *reach > 0.0)?;
        let least_spacing = rows.div_ceil(most_ticks).max(1);
        // A finer tick would need more rows than there are, and a coarser one would only waste them.
        let ticks = round_numbers(furthest / 20.0, &ROUND_VALUES)
            .skip_while(|tick| tick * f64::from(rows / least_spacing + 1) < furthest)
            .take_while(|tick| *tick <= furthest * 10.0);
        let scales = ticks.flat_map(|tick| {
            (least_spacing..=least_spacing * 2 + 1).map(move |apart| Self::new(tick, apart, reach))
        });
        let mut finest = scales
            .filter(|scale| scale.total_rows() <= rows)
            .min_by(|one, other| one.value_at(1).total_cmp(&other.value_at(1)))?;
        let spare = rows - finest.total_rows();
        if reach.above >= reach.below {
            finest.rows.above += spare;
        } else {
            finest.rows.below += spare;
        }
        Some(finest)
    }

    fn new(tick: f64, rows_per_tick: u16, reach: Sides<f64>) -> Self {
        let mut scale = Self { tick, rows_per_tick, rows: Sides { above: 0, below: 0 } };
        scale.rows = Sides {
            above: scale.rows_for(reach.above, reach.below),
            below: scale.rows_for(reach.below, reach.above),
        };
        scale
    }

    /// A side ends on a tick, unless it is the lesser one and a single row holds it.
    fn rows_for(&self, reach: f64, other_reach: f64) -> u16 {
        if reach < other_reach && reach <= self.value_at(1) {
            return u16::from(reach > 0.0);
        }
        whole::<u16>((reach / self.tick).ceil()).saturating_mul(self.rows_per_tick)
    }

    fn total_rows(&self) -> u16 {
        self.rows.above.saturating_add(self.rows.below)
    }

    /// The value of a bar that fills this many rows.
    pub fn value_at(&self, rows: u16) -> f64 {
        self.tick * f64::from(rows) / f64::from(self.rows_per_tick)
    }

    /// The label of the row that is this far from the axis, if it has one.
    pub fn label_at(&self, rows: u16) -> Option<String> {
        rows.is_multiple_of(self.rows_per_tick).then(|| round_figure(self.value_at(rows)))
    }
}

/// The time that a chart shows.
#[derive(Clone, Copy, Debug)]
pub struct TimeScale {
    /// The time at the left edge. It is negative where the edge lies before the axis's zero.
    pub first_second: f64,
    pub span: Duration,
}

pub struct TimeTick {
    pub column: u16,
    pub label: String,
}

impl TimeScale {
    pub fn ticks(self, columns: u16) -> Vec<TimeTick> {
        let per_column = self.span.as_secs_f64() / f64::from(columns.max(1));
        let least = per_column * LEAST_COLUMNS_PER_TICK.max(f64::from(columns / MOST_TIME_TICKS));
        let Some(apart) = round_time_from(least) else {
            return Vec::new();
        };
        // The slack keeps a tick that rounding has put just outside an edge.
        let slack = per_column / 100.0;
        let first = ((self.first_second - slack) / apart).ceil();
        let end = self.first_second + self.span.as_secs_f64() + slack;
        let times = (0..columns).map(|count| (first + f64::from(count)) * apart);
        let ticks = times.take_while(|second| *second <= end).map(|second| TimeTick {
            column: whole::<u16>(((second + slack - self.first_second) / per_column).floor())
                .min(columns - 1),
            label: self.label(second),
        });
        ticks.collect()
    }

    fn label(self, second: f64) -> String {
        if is_several_whole(second, SECONDS_IN_AN_HOUR) {
            format!("{} h", round_figure(second / SECONDS_IN_AN_HOUR))
        } else if is_several_whole(second, SECONDS_IN_A_MINUTE) {
            format!("{} min", round_figure(second / SECONDS_IN_A_MINUTE))
        } else if self.span >= LABELLED_IN_SECONDS {
            format!("{} s", round_figure(second))
        } else {
            format!("{} ms", round_figure(second * 1000.0))
        }
    }
}

fn is_several_whole(second: f64, unit: f64) -> bool {
    second.abs() > unit && second % unit == 0.0
}

/// The shortest round time of at least this many seconds.
fn round_time_from(least: f64) -> Option<f64> {
    if least <= LONGEST_DECIMAL_TICK {
        return round_numbers(least, &ROUND_TIMES).find(|time| *time >= least);
    }
    ROUND_MINUTES.iter().map(|minutes| minutes * SECONDS_IN_A_MINUTE).find(|time| *time >= least)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_scale_uses_every_row_and_never_clips() {
        for rows in 2..60 {
            for above in [0.0, 0.3, 0.5, 4.4, 6.6, 55.0, 63.0, 900.0] {
                for below in [0.0, 0.21, 3.0, 63.0] {
                    let Some(scale) = ValueScale::fitting(Sides { above, below }, rows) else {
                        assert!(above + below == 0.0, "{above} and {below} in {rows} rows");
                        continue;
                    };
                    assert_eq!(scale.total_rows(), rows);
                    assert!(scale.value_at(scale.rows.above) >= above - 1e-9, "{scale:?}");
                    assert!(scale.value_at(scale.rows.below) >= below - 1e-9, "{scale:?}");
                    assert_eq!(scale.rows.below == 0, below == 0.0);
                }
            }
        }
    }

    #[test]
    fn long_spans_are_labelled_as_on_a_clock() {
        let scale = TimeScale { first_second: -21_600.0, span: Duration::from_hours(6) };
        let labels: Vec<String> = scale.ticks(40).into_iter().map(|tick| tick.label).collect();
        assert_eq!(labels, ["-6 h", "-4 h", "-2 h", "0 s"]);
    }

    #[test]
    fn time_ticks_fall_on_round_values() {
        let scale = TimeScale { first_second: -0.07, span: Duration::from_millis(200) };
        let ticks = scale.ticks(100);
        let placed: Vec<_> = ticks.iter().map(|tick| (tick.column, tick.label.as_str())).collect();
        assert_eq!(placed, [(10, "-50 ms"), (35, "0 ms"), (60, "50 ms"), (85, "100 ms")]);
    }
}
