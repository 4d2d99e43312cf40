//! Results as a table of bars.

use std::ops::Range;

use ratatui::layout::Rect;

use crate::sample::{Judgement, Measurement};
use crate::ui::screens::Scene;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Column, Pen, Table};
use crate::ui::words::{self, Phrase, Qualifier, phrase};
use crate::units::{Rate, narrow, percent, short_time};

type BarColumn<'a> = Column<'a, &'a Measurement>;

pub fn draw(
    canvas: &mut Canvas<'_>,
    panel: Rect,
    scene: Scene<'_>,
    title: &str,
    results: &[&Measurement],
) {
    let scale = BarScale::of(results);
    let mut columns = main_columns(title, results, scale);
    columns.extend(DETAILS.iter().filter_map(|detail| detail.column(results)));
    let table = Table::new(canvas, panel, columns);
    let shown = rows_in_view(scene, results.len(), table.inside().height);
    if scale.highest_rate > Rate::ZERO {
        write_legend(&mut canvas.bottom_edge(panel), results);
    }
    table.rows(canvas, results, &shown);
}

pub fn write_legend(pen: &mut Pen<'_>, results: &[&Measurement]) {
    pen.text(" a full bar is the route's ceiling ", Role::Muted);
    if results.iter().any(|result| result.is_only_tolerated()) {
        let tolerance = percent(Judgement::TOLERANCE);
        pen.skip(1).text(&format!(" * within {tolerance} below its range "), Role::Muted);
    }
}

/// A result that is normal only by the tolerance has a star, as in the output of `bench`.
pub fn marked_verdict(result: &Measurement) -> Phrase {
    let mut verdict = words::verdict(&result.judgement);
    if result.is_only_tolerated() {
        verdict.text.push('*');
    }
    verdict
}

/// While results arrive, the newest stay in view.
fn rows_in_view(scene: Scene<'_>, count: usize, height: u16) -> Range<usize> {
    if scene.view.status.progress.is_some() {
        count.saturating_sub(height.into())..count
    } else {
        scene.state.scroll.window(count, height)
    }
}

/// What a full bar stands for, where a result has no ceiling of its own.
#[derive(Clone, Copy)]
struct BarScale {
    highest_rate: Rate,
    /// This is for the results whose figure is a time.
    longest_seconds: f64,
}

impl BarScale {
    fn of(results: &[&Measurement]) -> Self {
        let rates = results.iter().filter_map(|result| result.rate);
        let timed = results.iter().filter(|result| result.rate.is_none());
        Self {
            highest_rate: rates.fold(Rate::ZERO, Rate::max),
            longest_seconds: timed.filter_map(|result| result.seconds_per_op).fold(0.0, f64::max),
        }
    }

    fn draw_bar(self, pen: &mut Pen<'_>, result: &Measurement) {
        if let Some(failure) = &result.flow.failure {
            pen.text(&failure.message, Role::Fault);
        } else if let Some(rate) = result.rate {
            let full = result.judgement.ceiling.unwrap_or(self.highest_rate);
            pen.meter(rate / full, words::route_role(result.proof.route));
        } else if let Some(seconds) = result.seconds_per_op {
            pen.meter(seconds / self.longest_seconds, Role::Own);
        }
    }
}

/// The columns that stay however narrow the window is.
fn main_columns<'a>(title: &str, results: &[&Measurement], scale: BarScale) -> Vec<BarColumn<'a>> {
    let label_width =
        results.iter().map(|result| result.flow.label().len()).fold(title.len(), usize::max);
    let case_width = results.iter().map(|result| result.case.len()).max().unwrap_or(0);
    vec![
        BarColumn::text(title, narrow(label_width), |result| {
            phrase(result.flow.label(), Role::Text)
        }),
        BarColumn::text("case", narrow(case_width.clamp(4, 26)), |result| {
            phrase(&*result.case, Role::Text)
        }),
        BarColumn::new("", 10, move |pen, result| scale.draw_bar(pen, result)).up_to(60),
        BarColumn::number("median", 9, |result| median(result)),
    ]
}

fn median(result: &Measurement) -> Phrase {
    match (result.rate, result.time_per_op()) {
        (Some(rate), _) => phrase(rate.to_string(), Role::Text.bold()),
        (None, Some(time)) => phrase(short_time(time), Role::Text.bold()),
        (None, None) => phrase("failed", Role::Fault.bold()),
    }
}

/// A column that is shown only if some result has something for it, and there is room.
struct DetailColumn {
    title: &'static str,
    /// The column of the highest rank is the first to give way.
    rank: u8,
    is_number: bool,
    cell: DetailCell,
}

type DetailCell = fn(&Measurement) -> Option<Phrase>;

const DETAILS: [DetailColumn; 10] = [
    DetailColumn::number("spread", 6, spread),
    DetailColumn::number("ceiling", 2, ceiling),
    DetailColumn::number("expected", 3, expected),
    DetailColumn::number("held", 1, held_by_pool),
    DetailColumn::number("access", 4, access_rate),
    DetailColumn::text("verdict", 1, verdict),
    DetailColumn::text("route", 4, route),
    DetailColumn::text("bytes", 5, bytes_verified),
    DetailColumn::text("why", 8, why_inconclusive),
    DetailColumn::number("node", 7, host_node),
];

impl DetailColumn {
    const fn number(title: &'static str, rank: u8, cell: DetailCell) -> Self {
        Self { title, rank, is_number: true, cell }
    }

    const fn text(title: &'static str, rank: u8, cell: DetailCell) -> Self {
        Self { title, rank, is_number: false, cell }
    }

    fn column<'a>(&'a self, results: &[&Measurement]) -> Option<BarColumn<'a>> {
        let cells = results.iter().filter_map(|result| (self.cell)(result));
        let width =
            narrow(cells.map(|Phrase { text, .. }| text.len()).max()?.max(self.title.len()));
        let column = if self.is_number {
            BarColumn::number(self.title, width, |result| self.cell_or_blank(result))
        } else {
            BarColumn::text(self.title, width, |result| self.cell_or_blank(result))
        };
        Some(column.rank(self.rank))
    }

    fn cell_or_blank(&self, result: &Measurement) -> Phrase {
        (self.cell)(result).unwrap_or(phrase("", Role::Muted))
    }
}

fn spread(result: &Measurement) -> Option<Phrase> {
    Some(phrase(format!("{:.1}%", result.spread? * 100.0), Role::Muted))
}

fn ceiling(result: &Measurement) -> Option<Phrase> {
    let ceiling = result.rate.and(result.judgement.ceiling)?;
    Some(phrase(words::ceiling(ceiling), Role::Muted))
}

fn expected(result: &Measurement) -> Option<Phrase> {
    let range = result.rate.and(result.judgement.expected)?;
    let mark = Qualifier::estimated_if(range.from_link).sign();
    let (low, high) = (words::ceiling(range.low), words::ceiling(range.high));
    Some(phrase(format!("{mark}{low}-{high}"), Role::Muted))
}

fn held_by_pool(result: &Measurement) -> Option<Phrase> {
    Some(phrase(result.flow.alloc?.pool?.reserved.to_string(), Role::Text))
}

fn access_rate(result: &Measurement) -> Option<Phrase> {
    Some(phrase(result.flow.alloc?.access.to_string(), Role::Muted))
}

fn verdict(result: &Measurement) -> Option<Phrase> {
    result.judgement.verdict.map(|_| marked_verdict(result))
}

fn route(result: &Measurement) -> Option<Phrase> {
    result.flow.spec.as_copy().map(|_| words::proved_route(&result.proof))
}

fn bytes_verified(result: &Measurement) -> Option<Phrase> {
    result.flow.verified.map(|_| words::verified(result.flow.verified))
}

fn why_inconclusive(result: &Measurement) -> Option<Phrase> {
    Some(phrase(result.judgement.reason.as_deref()?, Role::Muted))
}

fn host_node(result: &Measurement) -> Option<Phrase> {
    Some(phrase(result.flow.node?.to_string(), Role::Muted))
}
