//! The grid of every link of every GPU, with the doctor's findings about them below it.

use ratatui::layout::Rect;

use super::cell::{self, LinkCell, LinkCondition};
use super::rate_style::{LinkRate, RateStyle};
use crate::model::facts::LinksDown;
use crate::model::{Channel, Gpu, LinkDirection};
use crate::ui::keymap::Action;
use crate::ui::layout::{Cut, around, framed};
use crate::ui::screens::link_findings;
use crate::ui::screens::scene::Scene;
use crate::ui::screens::traffic::channels;
use crate::ui::theme::{Glyphs, Role};
use crate::ui::widgets::{Canvas, Column, Document, Pen, Table};
use crate::ui::words::{self, Phrase, phrase};
use crate::units::narrow;

/// The borders, and the columns that are always there beside the cells, take this much.
const WIDTH_BESIDE_CELLS: u16 = 30;
/// The sums of the NVLinks take this much, as figures.
const ROOM_FOR_SUMS: u16 = 21;
const ROOM_FOR_METERS: u16 = 80;
const MOST_ROWS_OF_FINDINGS: u16 = 4;

struct GpuLinks<'a> {
    gpu: &'a Gpu,
    cells: Vec<LinkCell>,
    links_up: Phrase,
}

type GridColumn<'a> = Column<'a, GpuLinks<'a>>;

pub fn height(scene: Scene<'_>, area: Rect) -> u16 {
    framed(scene.model.gpus.len()) + findings(scene, area).height().min(MOST_ROWS_OF_FINDINGS)
}

pub fn draw(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>) {
    let (rows, glyphs) = (rows(scene), canvas.theme.glyphs);
    let table = Table::new(canvas, panel, columns(&rows, panel.width, glyphs))
        .selectable(scene.gpu_index(), Action::PickGpu);
    let (mut inside, findings) = (table.inside(), findings(scene, panel));
    let mut below = inside.cut_bottom(findings.height().min(MOST_ROWS_OF_FINDINGS));
    below.cut_left(1);
    findings.draw(canvas, below);
    write_legend(&mut canvas.bottom_edge(panel), &rows, glyphs);
    table.rows(canvas, &rows, &around(scene.gpu_index(), rows.len(), inside.height));
}

fn findings(scene: Scene<'_>, panel: Rect) -> Document {
    let mut page = Document::within(panel);
    for finding in link_findings::ongoing(scene.view.report) {
        link_findings::describe(&mut page, finding);
    }
    page
}

fn rows(scene: Scene<'_>) -> Vec<GpuLinks<'_>> {
    let (model, down) = (scene.model, LinksDown::of(&scene.model.machine));
    let rows = model.gpus.iter().map(|gpu| {
        let (links, shortfall) = (gpu.info.all_links(), down.shortfall_of(gpu.id()));
        let cells = links.iter().map(|link| LinkCell::of(model, gpu, link, shortfall)).collect();
        GpuLinks { gpu, cells, links_up: words::links_up(gpu, &down) }
    });
    rows.collect()
}

fn columns<'a>(rows: &[GpuLinks<'a>], width: u16, glyphs: Glyphs) -> Vec<GridColumn<'a>> {
    let host = rows.first().map_or("", |row| words::route_name(row.gpu.info.host_route()));
    let replays = GridColumn::number("replays", 7, |row| {
        words::error_count(row.gpu.frame.pcie_errors.map(|errors| errors.replays))
    });
    let mut columns =
        vec![GridColumn::text("Links", 5, |row| phrase(row.gpu.id().to_string(), Role::Text))];
    if !rows.iter().any(GpuLinks::is_wired) {
        columns.push(GridColumn::text(host, 9, |row| words::host_link(row.gpu)));
        columns.extend(rate_columns(Gpu::host_channel, RateStyle::Meter, 0));
        columns.push(replays);
        return columns;
    }

    let link_count = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let cell_width = cell_width(rows, narrow(link_count), width);
    let room_for_sums =
        width.saturating_sub(WIDTH_BESIDE_CELLS + cell_width * narrow::<u16>(link_count));
    let style = if room_for_sums >= ROOM_FOR_METERS { RateStyle::Meter } else { RateStyle::Figure };
    columns.push(GridColumn::new(host, 11, move |pen, row| host_link(pen, row.gpu, glyphs)));
    columns.extend(rate_columns(Gpu::host_channel, style, 3));
    columns.extend([
        replays.rank(4),
        GridColumn::number("NVLinks", 7, |row| row.links_up.clone()),
        cells_column(link_count, cell_width, glyphs),
    ]);
    columns.extend(rate_columns(Gpu::nvlink_channel, style, 1));
    columns.push(
        GridColumn::number("errors", 6, |row| words::error_count(row.gpu.frame.nvlink_errors()))
            .rank(2),
    );
    columns
}

impl GpuLinks<'_> {
    fn is_wired(&self) -> bool {
        self.cells.iter().any(|cell| cell.condition != LinkCondition::Unwired)
    }
}

/// Cells widen only while that leaves room for the sums beside them.
fn cell_width(rows: &[GpuLinks<'_>], link_count: u16, panel_width: u16) -> u16 {
    let room = panel_width.saturating_sub(WIDTH_BESIDE_CELLS);
    let roomy_width = room.saturating_sub(ROOM_FOR_SUMS) / link_count;
    let has_far_gpus = rows.iter().flat_map(|row| &row.cells).any(LinkCell::leads_to_a_gpu);
    match roomy_width {
        cell::WIDTH_WITH_FAR_END.. if has_far_gpus => cell::WIDTH_WITH_FAR_END,
        cell::WIDTH_WITH_RATE.. => cell::WIDTH_WITH_RATE,
        3.. => 3,
        _ => (room / link_count).clamp(1, 2),
    }
}

fn cells_column<'a>(link_count: usize, cell_width: u16, glyphs: Glyphs) -> GridColumn<'a> {
    // A heading of two digits and a space needs three columns, so narrow cells share one.
    let cells_per_heading = usize::from(3_u16.div_ceil(cell_width));
    let spacing = cells_per_heading * usize::from(cell_width);
    let numbers = (0..link_count).step_by(cells_per_heading);
    let headings: Vec<String> = numbers.map(|link| format!("{link:<spacing$}")).collect();
    let width = narrow::<u16>(link_count).saturating_mul(cell_width);
    GridColumn::new(headings.concat().trim_end(), width, move |pen, row| {
        for cell in &row.cells {
            cell.draw(&mut pen.field(cell_width), glyphs);
        }
    })
}

fn rate_columns<'a>(
    channel_of: fn(&Gpu) -> Channel,
    style: RateStyle,
    rank: u8,
) -> [GridColumn<'a>; 2] {
    [("in", LinkDirection::In), ("out", LinkDirection::Out)].map(|(title, direction)| {
        let column = style.column(title, move |row: &GpuLinks<'_>| {
            let channel = channel_of(row.gpu);
            LinkRate {
                mark: channels::mark(&channel),
                rate: channel.rate(direction),
                ceiling: channel.ceiling,
                role: channels::role(&channel),
            }
        });
        column.rank(rank)
    })
}

fn host_link(pen: &mut Pen<'_>, gpu: &Gpu, glyphs: Glyphs) {
    let channel = gpu.host_channel();
    match (gpu.frame.pcie_errors.map(|errors| errors.replays), channel.rates, channel.ceiling) {
        (Ok(1..), ..) => pen.text("!", Role::Warning.reversed()),
        (_, Ok(rates), Ok(ceiling)) => {
            let share = cell::busier_direction(rates) / ceiling;
            pen.repeat(cell::load_bar(share, glyphs), 1, Role::Pcie.shade(share))
        }
        _ => pen.skip(1),
    };
    pen.skip(1).say(&words::host_link(gpu));
}

/// Explains the bars, and those of the other signs that are on screen.
fn write_legend(pen: &mut Pen<'_>, rows: &[GpuLinks<'_>], glyphs: Glyphs) {
    if !rows.iter().any(GpuLinks::is_wired) {
        let why = rows.first().map(|row| words::no_nvlink(row.gpu).text).unwrap_or_default();
        pen.text(&format!(" {why} "), Role::Muted);
        return;
    }
    let bars = [0.0, 0.5, 1.0].map(|share| cell::load_bar(share, glyphs));
    pen.text(" ", Role::Muted).glyphs(bars.into_iter(), Role::Muted);
    pen.text(" load in the busier direction ", Role::Muted);
    let cells = rows.iter().filter(|row| row.is_wired()).flat_map(|row| &row.cells);
    let mut entries: Vec<&str> = cells.filter_map(|cell| cell.condition.legend()).collect();
    entries.sort_unstable();
    entries.dedup();
    for entry in entries {
        pen.text(&format!(" {entry} "), Role::Muted);
    }
}
