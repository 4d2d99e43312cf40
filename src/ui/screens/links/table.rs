//! The selected GPU's links, a row each: the link to the host, then every NVLink.

use ratatui::layout::Rect;

use super::rate_style::{LinkRate, RateStyle};
use super::rows::{LinkErrorFigures, LinkRow};
use crate::model::{Gpu, LinkDirection};
use crate::sample::Missing;
use crate::ui::layout::framed;
use crate::ui::screens::scene::Scene;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Column, Table};
use crate::ui::words::{self, Phrase, phrase};
use crate::units::narrow;

type LinkColumn = Column<'static, LinkRow>;

pub fn height(scene: Scene<'_>) -> u16 {
    framed(scene.gpu.info.all_links().len() + 1)
}

pub fn draw(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>, style: RateStyle) {
    let gpu = scene.gpu;
    let mut rows = vec![LinkRow::of_host_link(gpu)];
    rows.extend(gpu.info.all_links().iter().map(|link| LinkRow::of_nvlink(gpu, link)));
    let table = Table::new(canvas, panel, columns(gpu, &rows, style));
    canvas.bottom_edge(panel).text(&format!(" {} ", nvlink_summary(gpu)), Role::Muted);
    table.rows(canvas, &rows, &scene.state.scroll.window(rows.len(), table.inside().height));
}

fn nvlink_summary(gpu: &Gpu) -> String {
    match gpu.nvlinks() {
        Err(Missing::Unsupported) => "no NVLink".to_owned(),
        Err(why) => format!("NVLink: {why}"),
        Ok(links) => format!("{} of {} NVLinks up", gpu.info.active_links().count(), links.len()),
    }
}

fn columns(gpu: &Gpu, rows: &[LinkRow], style: RateStyle) -> Vec<LinkColumn> {
    let state_width = if gpu.has_degraded_link() { 9 } else { 8 };
    let mut columns = vec![
        LinkColumn::text(&gpu.id().to_string(), 5, |row| phrase(&row.name, row.role)),
        LinkColumn::text("state", state_width, |row| row.state.clone()),
    ];
    // A link that is down says so once, and not in every column.
    let figures = figure_columns(rows, style).into_iter();
    columns.extend(figures.map(|column| column.blank_where(|row| row.is_down)));
    columns
}

fn figure_columns(rows: &[LinkRow], style: RateStyle) -> Vec<LinkColumn> {
    let mut columns = vec![
        LinkColumn::text("ver.", 4, |row| row.version.clone()).rank(2),
        LinkColumn::number("GB/s", 4, |row| words::reading(row.speed, words::ceiling)),
        LinkColumn::text("far end", 12, |row| phrase(&row.far_end, Role::Text)).rank(1),
        rate_column("in", LinkDirection::In, style),
        rate_column("out", LinkDirection::Out, style),
        error_column("errors", |errors| errors.since_watching),
        error_column("1 min", |errors| errors.last_minute),
        LinkColumn::number("total", 6, driver_total).rank(3),
    ];
    if let Some(widest @ 1..) = rows.iter().map(|row| row.error_kinds.len()).max() {
        columns.push(LinkColumn::text("of which", narrow(widest.max(8)), error_kinds).rank(3));
    }
    columns
}

fn rate_column(title: &str, direction: LinkDirection, style: RateStyle) -> LinkColumn {
    style.column(title, move |row: &LinkRow| LinkRate {
        mark: row.mark,
        rate: row.rates.map(|rates| direction.of(rates)),
        ceiling: row.speed,
        role: row.role,
    })
}

fn error_column(title: &str, count: fn(LinkErrorFigures) -> u64) -> LinkColumn {
    LinkColumn::number(title, 6, move |row| words::error_count(row.errors.map(count)))
}

fn error_kinds(row: &LinkRow) -> Phrase {
    phrase(&row.error_kinds, Role::Muted)
}

/// The driver's total includes errors from long ago, so it is never shown as an alarm.
fn driver_total(row: &LinkRow) -> Phrase {
    let total = row.errors.and_then(|errors| errors.driver_total.ok_or(Missing::Unsupported));
    total.map_or_else(words::missing, |total| phrase(total.to_string(), Role::Muted))
}
