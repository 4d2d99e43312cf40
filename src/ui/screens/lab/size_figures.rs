//! The figures of `sizes`, with a row for each size and a column for each direction.

use ratatui::layout::Rect;

use crate::sample::{Measurement, grouped};
use crate::ui::screens::Scene;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Column, Table};
use crate::ui::words::{self, Phrase, phrase};
use crate::units::{Bytes, narrow, short_time};

const SIZE_WIDTH: u16 = 7;
const RATE_WIDTH: u16 = 6;
const TIME_WIDTH: u16 = 8;
/// Two borders, the pointer's column and a margin.
const TABLE_EDGES: u16 = 4;

/// The time that one copy takes is shown too, unless the curves would keep less than half of `room`.
pub fn width(results: &[&Measurement], room: u16) -> u16 {
    let cases: u16 = narrow(grouped(results.iter().map(|result| (&result.case, ()))).len());
    let with_rates = TABLE_EDGES + SIZE_WIDTH + cases * (RATE_WIDTH + 1);
    let with_times = with_rates + cases * (TIME_WIDTH + 1);
    if with_times <= room / 2 { with_times } else { with_rates }
}

pub fn draw(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>, results: &[&Measurement]) {
    let mut sizes: Vec<Bytes> = results.iter().map(|result| result.flow.size).collect();
    sizes.sort();
    sizes.dedup();
    let cases = grouped(results.iter().map(|result| (&result.case, *result)));
    let mut columns = vec![Column::number("GB/s", SIZE_WIDTH, |size: &Bytes| {
        phrase(size.to_string(), Role::Text)
    })];
    for case in &cases {
        columns.extend([
            Column::number(case.key, RATE_WIDTH, |size| cell(&case.members, *size, rate)),
            Column::number("a copy", TIME_WIDTH, |size| cell(&case.members, *size, time)).rank(1),
        ]);
    }
    let table = Table::new(canvas, panel, columns);
    table.rows(canvas, &sizes, &scene.state.scroll.window(sizes.len(), table.inside().height));
}

fn cell(results: &[&Measurement], size: Bytes, show: fn(&Measurement) -> Phrase) -> Phrase {
    let result = results.iter().find(|result| result.flow.size == size);
    result.map_or(phrase("", Role::Muted), |result| show(result))
}

fn rate(result: &Measurement) -> Phrase {
    match result.rate {
        Some(rate) => phrase(rate.figure(), words::route_role(result.proof.route).bold()),
        None => phrase("failed", Role::Fault.bold()),
    }
}

fn time(result: &Measurement) -> Phrase {
    phrase(result.time_per_op().map(short_time).unwrap_or_default(), Role::Muted)
}
