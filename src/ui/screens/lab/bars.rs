//! Results as a table of bars.

use ratatui::layout::Rect;

use crate::sample::{Experiment, Keyword, Measurement};
use crate::ui::screens::Scene;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Column, Pen, Table};
use crate::ui::words::{self, Phrase, phrase};
use crate::units::{Rate, narrow, short_time};

type ResultColumn<'a> = Column<'a, &'a Measurement>;

pub fn draw(
    canvas: &mut Canvas<'_>,
    panel: Rect,
    scene: Scene<'_>,
    title: &str,
    results: &[&Measurement],
) {
    let widest = |width: fn(&Measurement) -> usize| {
        narrow::<u16>(results.iter().map(|result| width(result)).max().unwrap_or(0))
    };
    let slowest = results
        .iter()
        .filter(|result| result.rate.is_none())
        .filter_map(|result| result.seconds_per_op)
        .fold(0.0, f64::max);
    let fastest = results.iter().filter_map(|result| result.rate).fold(Rate::ZERO, Rate::max);
    let bar = move |pen: &mut Pen<'_>, result: &&Measurement| match (
        &result.flow.failure,
        result.rate,
        result.seconds_per_op,
    ) {
        (Some(failure), ..) => _ = pen.text(&failure.message, Role::Fault),
        (None, Some(rate), _) => {
            _ = pen.meter(
                rate / result.judgement.ceiling.unwrap_or(fastest),
                words::route_role(result.proof.route),
            );
        }
        (None, None, Some(seconds)) => _ = pen.meter(seconds / slowest, Role::Own),
        (None, None, None) => {}
    };
    let mut columns: Vec<ResultColumn<'_>> = vec![
        Column::text(
            title,
            widest(|result| result.flow.label().len()).max(narrow(title.len())),
            |result: &&Measurement| phrase(result.flow.label(), Role::Text),
        ),
        Column::text(
            "case",
            widest(|result| case(result).len()).clamp(4, 26),
            |result: &&Measurement| phrase(case(result), Role::Text),
        ),
        Column::new("", 10, bar).up_to(60),
        Column::number("median", 9, |result: &&Measurement| median(result)),
    ];
    columns.extend(details(results));
    let table = Table::new(canvas, panel, columns);
    let room = table.inside().height;
    // While results arrive, the newest stay in view.
    let shown = if scene.view.status.progress.is_some() {
        results.len().saturating_sub(room.into())..results.len()
    } else {
        scene.state.scroll.window(results.len(), room)
    };
    if fastest.0 > 0.0 {
        canvas.bottom_edge(panel).text(" a full bar is the route's ceiling ", Role::Muted);
    }
    table.rows(canvas, results, &shown);
}

/// Along a curve the case stays the same, and the size tells the results apart.
fn case(result: &Measurement) -> String {
    if &*result.experiment == Experiment::Sizes.word() {
        result.flow.size.to_string()
    } else {
        result.case.to_string()
    }
}

fn median(result: &Measurement) -> Phrase {
    match (result.rate, result.time_per_op()) {
        (Some(rate), _) => phrase(rate.to_string(), Role::Text.bold()),
        (None, Some(time)) => phrase(short_time(time), Role::Text.bold()),
        (None, None) => phrase("failed", Role::Fault.bold()),
    }
}

/// The columns that any of `results` has something for.
fn details<'a>(results: &[&Measurement]) -> impl Iterator<Item = ResultColumn<'a>> {
    type Show = fn(&Measurement) -> Option<Phrase>;
    let all: [(&str, u8, Show); 10] = [
        ("spread", 6, |result| {
            result.spread.map(|spread| phrase(format!("{:.1}%", spread * 100.0), Role::Muted))
        }),
        ("ceiling", 2, |result| {
            result
                .rate
                .and(result.judgement.ceiling)
                .map(|rate| phrase(words::ceiling(rate), Role::Muted))
        }),
        ("expected", 3, |result| {
            let range = result.rate.and(result.judgement.expected)?;
            let mark = words::qualifier(range.from_link, false);
            Some(phrase(
                format!("{mark}{}-{}", words::ceiling(range.low), words::ceiling(range.high)),
                Role::Muted,
            ))
        }),
        ("held", 1, |result| {
            Some(phrase(result.flow.alloc?.pool?.reserved.to_string(), Role::Text))
        }),
        ("access", 4, |result| Some(phrase(result.flow.alloc?.access.to_string(), Role::Muted))),
        ("verdict", 1, |result| {
            result.judgement.verdict.map(|_| words::verdict(&result.judgement))
        }),
        ("route", 4, |result| {
            result.flow.spec.as_copy().map(|_| words::proved_route(&result.proof))
        }),
        ("bytes", 5, |result| result.flow.verified.map(|_| words::verified(result.flow.verified))),
        ("why", 8, |result| {
            result.judgement.reason.as_ref().map(|why| phrase(&**why, Role::Muted))
        }),
        ("node", 7, |result| result.flow.node.map(|node| phrase(node.to_string(), Role::Muted))),
    ];
    let column = |(title, rank, show): (&str, u8, Show)| {
        let width =
            results.iter().filter_map(|result| show(result)).map(|text| text.0.len()).max()?;
        let cell = move |result: &&Measurement| show(result).unwrap_or(phrase("", Role::Muted));
        let make = if matches!(title, "verdict" | "route" | "bytes" | "why") {
            Column::text
        } else {
            Column::number
        };
        Some(make(title, narrow(width.max(title.len())), cell).rank(rank))
    };
    all.map(column).into_iter().flatten()
}
