//! The two large bars, and the factor between them.

use ratatui::layout::{Margin, Rect};

use super::compared_copy::ComparedCopy;
use crate::sample::Measurement;
use crate::ui::layout::{Cut, centered};
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Pen, big};
use crate::ui::words::{self, Phrase, phrase};
use crate::units::{Bytes, Rate, figure, narrow, short_time};

/// Each rate is also given as the time that it takes to copy this much.
const HUNDRED_GB: Bytes = Bytes(100_000_000_000);
/// A bar has a heading above it and a caption below it.
const TEXT_ROWS_OF_A_BAR: u16 = 2;

#[derive(Clone, Copy)]
pub struct BarSize {
    bar_rows: u16,
    /// A figure that is taller than its bar stands beside the heading and the caption too.
    figure_rows: u16,
}

impl BarSize {
    pub const LARGE: Self = Self { bar_rows: 5, figure_rows: 5 };
    pub const MEDIUM: Self = Self { bar_rows: 3, figure_rows: 3 };
    pub const COMPACT: Self = Self { bar_rows: 1, figure_rows: 3 };
    pub const SMALL: Self = Self { bar_rows: 1, figure_rows: 1 };

    /// The rows that both bars and the factor need, without gaps between them.
    pub fn height(self) -> u16 {
        2 * self.rows_of_a_copy() + self.figure_rows
    }

    fn rows_of_a_copy(self) -> u16 {
        self.bar_rows + TEXT_ROWS_OF_A_BAR
    }

    fn largest_within(rows: u16) -> Self {
        let mut sizes = [Self::LARGE, Self::MEDIUM, Self::COMPACT].into_iter();
        sizes.find(|size| size.height() <= rows).unwrap_or(Self::SMALL)
    }

    fn figure_width(self, room: u16) -> u16 {
        if self.figure_rows >= Self::LARGE.figure_rows && room >= 90 { 40 } else { 22 }
    }
}

pub fn draw(
    canvas: &mut Canvas<'_>,
    mut area: Rect,
    copies: &[ComparedCopy<'_>; 2],
    full_scale: Rate,
    caveat: Option<&Phrase>,
) {
    let size = BarSize::largest_within(area.height);
    // The spare rows are shared by four gaps. Odd rows go first to the gap at the top, then to the
    // one between the bars, then to the one above the factor, and never to the one at the bottom.
    let spare_rows = area.height.saturating_sub(size.height());
    let [fast, slow] = copies;
    area.cut_top(spare_rows.div_ceil(4));
    draw_copy(canvas, area.cut_top(size.rows_of_a_copy()), size, fast, full_scale);
    area.cut_top((spare_rows + 2) / 4);
    draw_copy(canvas, area.cut_top(size.rows_of_a_copy()), size, slow, full_scale);
    area.cut_top((spare_rows + 1) / 4);
    draw_factor(canvas, area.cut_top(size.figure_rows), copies, caveat);
}

fn draw_copy(
    canvas: &mut Canvas<'_>,
    mut area: Rect,
    size: BarSize,
    copy: &ComparedCopy<'_>,
    full_scale: Rate,
) {
    let figure_width = size.figure_width(area.width);
    let beside_text = (size.figure_rows > size.bar_rows).then(|| area.cut_right(figure_width));
    write_heading(&mut canvas.row(area.cut_top(1), 0), copy);
    let caption = area.cut_bottom(1);
    if let Some(result) = copy.result {
        write_caption(&mut canvas.row(caption, 0), result);
    }
    let figure_area =
        beside_text.unwrap_or_else(|| area.cut_right(figure_width)).inner(Margin::new(1, 0));
    let share = copy.rate.map_or(0.0, |rate| rate / full_scale);
    for row in 0..area.height {
        canvas.row(area, row).bar(share, copy.role);
    }
    if let Some(rate) = copy.rate {
        let unit = phrase("GB/s", Role::Muted);
        draw_large_figure(canvas, figure_area, &rate.figure(), copy.role, &unit);
    }
}

fn write_heading(pen: &mut Pen<'_>, copy: &ComparedCopy<'_>) {
    pen.text(&format!(" {} ", copy.name), copy.role.reversed());
    pen.text(&format!("  {}", copy.setting), Role::Muted);
    if copy.is_running {
        pen.text("  ● copying", copy.role.bold());
    }
    let time = copy.rate.filter(|rate| *rate > Rate::ZERO).map(|rate| rate.time_for(HUNDRED_GB));
    if let Some(time) = time.map(short_time)
        && pen.fits(&format!(" 100 GB in {time}"))
    {
        pen.right(&time, Role::Text.bold()).right("100 GB in ", Role::Muted);
    }
}

fn write_caption(pen: &mut Pen<'_>, result: &Measurement) {
    if let Some(failure) = &result.flow.failure {
        pen.text(&failure.message, Role::Fault);
        return;
    }
    pen.say_right(&words::verified(result.flow.verified)).right("  bytes ", Role::Muted);
    let sentence = words::route_sentence(&result.proof);
    let route =
        if pen.fits(&sentence) { sentence } else { words::proved_route(&result.proof).text };
    pen.text(&route, Role::Muted);
    let ceiling =
        result.judgement.ceiling.map(|rate| format!("; ceiling {}", words::ceiling(rate)));
    if let Some(ceiling) = ceiling.filter(|ceiling| pen.fits(ceiling)) {
        pen.text(&ceiling, Role::Muted);
    }
}

fn draw_factor(
    canvas: &mut Canvas<'_>,
    area: Rect,
    [first, second]: &[ComparedCopy<'_>; 2],
    caveat: Option<&Phrase>,
) {
    let (Some(first_rate), Some(second_rate)) = (first.final_rate(), second.final_rate()) else {
        return;
    };
    if first_rate >= second_rate {
        draw_winner(canvas, area, first, second, first_rate / second_rate, caveat);
    } else {
        draw_winner(canvas, area, second, first, second_rate / first_rate, caveat);
    }
}

fn draw_winner(
    canvas: &mut Canvas<'_>,
    area: Rect,
    winner: &ComparedCopy<'_>,
    loser: &ComparedCopy<'_>,
    factor: f64,
    caveat: Option<&Phrase>,
) {
    let sentence = format!(" {} is {factor:.1} times as fast as {}", winner.name, loser.name);
    let figure_width = if area.height >= BarSize::LARGE.figure_rows { 38 } else { 20 };
    let area = centered(area, figure_width + narrow::<u16>(sentence.len()), area.height);
    let figure = format!("{}x", figure(factor));
    let label =
        draw_large_figure(canvas, area, &figure, winner.role, &phrase(sentence, Role::Text.bold()));
    if let Some(caveat) = caveat {
        canvas.row(label, label.height / 2 + 1).skip(1).say(caveat);
    }
}

/// The label is ordinary text, which follows the figure on its middle row. Returns the area to the
/// right of the figure.
fn draw_large_figure(
    canvas: &mut Canvas<'_>,
    mut area: Rect,
    figure: &str,
    role: Role,
    label: &Phrase,
) -> Rect {
    area.cut_left(1);
    let width = big::figure(canvas, area, figure, role.bold());
    area.cut_left(width);
    canvas.row(area, area.height / 2).say(label);
    area
}
