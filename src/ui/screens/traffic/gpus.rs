//! The main table: a row per GPU, with meters scaled to each link's ceiling.

use ratatui::layout::Rect;

use super::{channels, vitals};
use crate::doctor::Severity;
use crate::model::facts::LinksDown;
use crate::model::{Channel, Gpu, LinkDirection, PresentLink};
use crate::sample::{GpuStatus, Missing, Reading};
use crate::ui::keymap::Action;
use crate::ui::layout::{WIDE, around};
use crate::ui::screens::scene::Scene;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Column, Pen, Table};
use crate::ui::words::{self, Phrase, SeverityMark, phrase};
use crate::units::{Bytes, Rate, narrow, whole};

/// This holds a figure, a space and a meter.
const NARROWEST_METER: u16 = FIGURE_WIDTH + 1 + SHORTEST_METER;
const SHORTEST_METER: u16 = 4;
/// This holds a rate with the sign of an estimate, as in `~26.9`.
const FIGURE_WIDTH: u16 = 5;
const LONGEST_NAME: usize = 12;
const WIDEST_METER: u16 = 36;
/// The table writes which of its rows are shown in this many columns of its lower border.
const POSITION_WIDTH: u16 = 18;

pub fn draw(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>) {
    let gpus: Vec<&Gpu> = scene.model.gpus.iter().collect();
    let table = Table::new(canvas, panel, columns(scene, panel.width))
        .selectable(scene.gpu_index(), Action::PickGpu);
    let shown = around(scene.gpu_index(), gpus.len(), table.inside().height);

    let gpu = scene.gpu;
    let mut edge = canvas.bottom_edge(panel);
    if shown.len() == gpus.len() {
        let lacks_nvlink = has_no_nvlink(&scene.model.gpus);
        edge.caption(if lacks_nvlink { "GB/s; no NVLink" } else { "GB/s" }, Role::Muted);
    } else {
        edge.last(POSITION_WIDTH);
    }
    edge.text(&format!(" {} ", gpu.id()), Role::Text.bold());
    vitals::caption(&mut edge, gpu);
    table.rows(canvas, &gpus, &shown);
}

/// Draws all that is known before the first frame.
pub fn names(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>) {
    let inside = canvas.titled(panel, "GPU", Role::Text, "waiting for the first reading");
    for (row, gpu) in (0..inside.height).zip(&scene.model.gpus) {
        canvas
            .row(inside, row)
            .text(&format!("{} {}", gpu.id().0, gpu.info.full_name()), Role::Text);
    }
}

type GpuColumn<'a> = Column<'a, &'a Gpu>;

fn columns(scene: Scene<'_>, width: u16) -> Vec<GpuColumn<'_>> {
    let gpus = &scene.model.gpus;
    let mut columns =
        vec![GpuColumn::new("GPU", title_width(gpus), move |pen, gpu| title(pen, gpu, scene))];
    columns.extend(host_columns(gpus));
    columns.extend(nvlink_columns(scene));
    if gpus.iter().any(|gpu| gpu.traffic.vram != Err(Missing::Unsupported)) {
        columns.push(channel_column("VRAM GB/s", Gpu::vram_channel, LinkDirection::In).rank(5));
    }
    columns.extend([memory_column(gpus).rank(2), kernel_column(gpus, width).rank(1)]);
    if !gpus.iter().all(Gpu::has_only_utilization) {
        columns.push(GpuColumn::number("util", 4, |gpu| vitals::utilization(gpu)).rank(8));
    }
    columns.extend([
        GpuColumn::number("MHz", 5, |gpu| vitals::clock(gpu)).rank(5),
        GpuColumn::number("power", 5, |gpu| vitals::power(gpu)).rank(4),
        GpuColumn::number("temp", 5, |gpu| vitals::temperature(gpu)).rank(4),
    ]);
    columns
}

fn index_digits(gpus: &[Gpu]) -> usize {
    gpus.iter().map(|gpu| gpu.id().0.to_string().len()).max().unwrap_or(1)
}

pub fn title_width(gpus: &[Gpu]) -> u16 {
    let longest_name = gpus.iter().map(|gpu| gpu.info.short_name().chars().count()).max();
    narrow(index_digits(gpus) + longest_name.unwrap_or(0).min(LONGEST_NAME) + 3)
}

/// The share of the time in which kernels run. Where no GPU tells it, this is the utilisation.
fn kernel_column<'a>(gpus: &[Gpu], table_width: u16) -> GpuColumn<'a> {
    if gpus.iter().all(Gpu::has_only_utilization) {
        return GpuColumn::number("util", 4, |gpu| vitals::utilization(gpu));
    }
    let title = if table_width >= WIDE { "kernels" } else { "kern" };
    let widest_figure = if gpus.iter().any(Gpu::has_only_utilization) { 5 } else { 4 };
    GpuColumn::number(title, narrow(title.len().max(widest_figure)), |gpu| vitals::kernels(gpu))
}

fn host_columns<'a>(gpus: &[Gpu]) -> Vec<GpuColumn<'a>> {
    let wire = if gpus.iter().all(|gpu| gpu.info.c2c.is_some()) { "C2C" } else { "PCIe" };
    // A degraded link needs room for its mark, and its column never gives way.
    let link = if gpus.iter().any(Gpu::has_degraded_link) {
        GpuColumn::text("link", 5, |gpu| host_link(gpu))
    } else {
        GpuColumn::text("link", 4, |gpu| host_link(gpu)).rank(3)
    };
    let mut columns = vec![
        link,
        channel_column(&format!("{wire} in"), Gpu::host_channel, LinkDirection::In),
        channel_column("out", Gpu::host_channel, LinkDirection::Out),
    ];
    // The chart names the selected GPU's source, which is enough while all have the same.
    let mut sources = gpus.iter().filter_map(|gpu| Some(gpu.frame.host_traffic.ok()?.source));
    if sources.next().is_some_and(|first| sources.any(|other| other != first)) {
        columns.push(GpuColumn::text("source", 7, |gpu| traffic_source(gpu)).rank(6));
    }
    columns
}

/// Whether every GPU answers that it has no NVLink up.
fn has_no_nvlink(gpus: &[Gpu]) -> bool {
    gpus.iter().all(|gpu| {
        let is_known = matches!(gpu.nvlinks(), Ok(_) | Err(Missing::Unsupported));
        is_known && gpu.frame.status == GpuStatus::Ok && !gpu.info.has_active_links()
    })
}

/// Links are counted only where some are missing, and that column never gives way.
fn nvlink_columns(scene: Scene<'_>) -> Vec<GpuColumn<'_>> {
    let gpus = &scene.model.gpus;
    let down = LinksDown::of(&scene.model.machine);
    let mut columns = Vec::new();
    if !down.shortfalls.is_empty() {
        columns.push(GpuColumn::number("links", 5, move |gpu| words::links_up(gpu, &down)));
    }
    if gpus.iter().any(|gpu| gpu.info.has_active_links()) {
        columns.extend([
            meter_column("NVLink in", |pen, gpu| nvlink_meter(pen, gpu, LinkDirection::In)),
            meter_column("out", |pen, gpu| nvlink_meter(pen, gpu, LinkDirection::Out)),
        ]);
    } else if !has_no_nvlink(gpus) {
        columns.push(GpuColumn::text("NVLink", 9, |gpu| words::no_nvlink(gpu)));
    }
    columns
}

fn channel_column<'a>(
    title: &str,
    channel_of: fn(&Gpu) -> Channel,
    direction: LinkDirection,
) -> GpuColumn<'a> {
    meter_column(title, move |pen, gpu| channel_meter(pen, &channel_of(gpu), direction))
}

fn meter_column<'a>(title: &str, paint: impl Fn(&mut Pen<'_>, &Gpu) + 'a) -> GpuColumn<'a> {
    GpuColumn::new(title, NARROWEST_METER, move |pen, gpu| paint(pen, gpu)).up_to(WIDEST_METER)
}

pub fn title(pen: &mut Pen<'_>, gpu: &Gpu, scene: Scene<'_>) {
    let digits = index_digits(&scene.model.gpus);
    let ink = match gpu.frame.status {
        GpuStatus::Lost => Role::Fault.bold(),
        _ if gpu.id() == scene.gpu.id() => Role::Key.bold(),
        GpuStatus::Stale => Role::Muted.into(),
        GpuStatus::Ok => Role::Text.into(),
    };
    sign_of_findings(pen, gpu, scene);
    pen.text(&format!("{:>digits$} {}", gpu.id().0, gpu.info.short_name()), ink);
}

/// Marks a GPU that has a warning or a fault, and more loudly while one of its findings is new.
fn sign_of_findings(pen: &mut Pen<'_>, gpu: &Gpu, scene: Scene<'_>) {
    let report = scene.view.report;
    let Some(worst) = report.worst_now_for(gpu.id()).filter(|worst| *worst > Severity::Note) else {
        return;
    };
    let SeverityMark { sign, role } = words::severity(worst);
    let mut findings = report.findings.iter().filter(|finding| finding.gpus.contains(&gpu.id()));
    let is_new = findings.any(|finding| scene.state.is_new(finding));
    pen.right(sign, if is_new { role.reversed() } else { role.bold() });
}

/// The link as it is, such as `5x16`, with a mark if it runs below its best.
fn host_link(gpu: &Gpu) -> Phrase {
    match (gpu.info.c2c, gpu.present_link()) {
        (Some(_), _) => phrase("C2C", Role::Muted),
        (None, Err(Missing::Unsupported)) => words::missing(Missing::Unsupported),
        (None, Err(_)) => phrase("?", Role::Muted),
        (None, Ok(PresentLink { link, is_degraded: true })) => {
            phrase(format!("{}x{}!", link.generation, link.width), Role::Warning.bold())
        }
        (None, Ok(PresentLink { link, is_degraded: false })) => {
            phrase(format!("{}x{}", link.generation, link.width), Role::Muted)
        }
    }
}

fn traffic_source(gpu: &Gpu) -> Phrase {
    match gpu.frame.host_traffic {
        Ok(host) => phrase(host.source.to_string(), Role::Muted),
        Err(why) => words::missing(why),
    }
}

fn nvlink_meter(pen: &mut Pen<'_>, gpu: &Gpu, direction: LinkDirection) {
    let channel = gpu.nvlink_channel();
    match channel.rates {
        // Beside GPUs whose links are up, links that are not are news.
        Err(Missing::Inactive) if !gpu.info.mig && !gpu.info.all_links().is_empty() => {
            _ = pen.skip(1).say(&words::missing(Missing::Inactive));
        }
        Err(_) if !gpu.info.has_active_links() => _ = pen.skip(1).say(&words::no_nvlink(gpu)),
        _ => channel_meter(pen, &channel, direction),
    }
}

pub fn channel_meter(pen: &mut Pen<'_>, channel: &Channel, direction: LinkDirection) {
    let (mark, role) = (channels::mark(channel), channels::role(channel));
    meter(pen, mark, channel.rate(direction), channel.ceiling, role);
}

/// Draws a figure and then its meter. With no ceiling there is nothing to scale to, so there is no
/// meter.
pub fn meter(
    pen: &mut Pen<'_>,
    mark: &str,
    rate: Reading<Rate>,
    ceiling: Reading<Rate>,
    role: Role,
) {
    let Phrase { text, ink } = match rate {
        Err(why) => words::missing(why),
        Ok(rate) => {
            let role = if words::is_idle(rate) { Role::Muted } else { Role::Text };
            phrase(format!("{mark}{}", rate.figure()), role)
        }
    };
    pen.text(&format!("{text:>width$}", width = FIGURE_WIDTH.into()), ink);
    if let (Ok(rate), Ok(ceiling)) = (rate, ceiling) {
        meter_after_figure(pen, rate / ceiling, role);
    }
}

pub fn meter_after_figure(pen: &mut Pen<'_>, share: f64, role: Role) {
    pen.skip(1).meter(share, role);
}

fn memory_column<'a>(gpus: &[Gpu]) -> GpuColumn<'a> {
    let totals = gpus.iter().filter_map(|gpu| Some(gpu.frame.memory.ok()?.total));
    let largest = totals.max().unwrap_or_default();
    let figure_width = 1 + memory_figure(largest, largest).len();
    let width = (narrow::<u16>(figure_width) + 1 + SHORTEST_METER).max(NARROWEST_METER + 1);
    GpuColumn::new("Memory used", width, move |pen, gpu| memory(pen, gpu, figure_width))
        .up_to(WIDEST_METER)
}

fn memory_figure(used: Bytes, total: Bytes) -> String {
    format!("{}/{}G", whole::<u64>(used.in_gib()), whole::<u64>(total.in_gib()))
}

fn memory(pen: &mut Pen<'_>, gpu: &Gpu, figure_width: usize) {
    let memory = match gpu.frame.memory {
        Ok(memory) => memory,
        Err(why) => {
            pen.skip(1).say(&words::missing(why));
            return;
        }
    };
    let figure = format!("{:>figure_width$}", memory_figure(memory.used, memory.total));
    if memory.is_full() {
        pen.text(&figure, Role::Warning.bold()).skip(1);
        pen.text("FULL", Role::Warning.reversed()).fill(' ', Role::Warning.reversed());
    } else {
        let share = memory.used.share_of(memory.total);
        meter_after_figure(pen.text(&figure, Role::Text), share, Role::Memory);
    }
}
