//! The process table, and one process in detail.

use std::time::Duration;

use ratatui::layout::Rect;

use crate::model::{Gpu, Model, Outlook};
use crate::sample::{Missing, NodeUse};
use crate::ui::keymap::Action;
use crate::ui::layout::{around, framed};
use crate::ui::screens::scene::Scene;
use crate::ui::state::Overlay;
use crate::ui::state::processes::{ProcessList, Row, Sort};
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Column, Document, Pen, Table};
use crate::ui::words::{self, Phrase, phrase};
use crate::units::{Bytes, narrow, rough_duration, whole};

/// A trend is scaled to at least this range, so that small changes stay small.
const LEAST_TREND_RANGE: Bytes = Bytes::mib(64);
const DETAIL_INDENT: usize = 12;

type ProcessColumn<'a> = Column<'a, Row<'a>>;

pub fn draw(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>) {
    let list = &scene.state.processes;
    let rows = list.rows(scene.model, Some(scene.gpu));
    let selected = list.position(&rows);
    let table = Table::new(canvas, panel, full_columns(scene.model, &rows))
        .selectable(selected, Action::PickProcess);
    write_order_and_filter(&mut canvas.bottom_edge(panel), scene);
    if rows.is_empty() {
        let is_filtered = !list.filter.text().is_empty();
        let remark = if is_filtered { "No process matches.".to_owned() } else { why_none(scene) };
        table.remark(canvas, &remark);
    }
    table.rows(canvas, &rows, &around(selected, rows.len(), table.inside().height));
}

fn write_order_and_filter(pen: &mut Pen<'_>, scene: Scene<'_>) {
    let list = &scene.state.processes;
    // Sizes are sorted largest first, and the keys from `Gpu` on smallest first.
    let is_ascending = (list.sort >= Sort::Gpu) != list.reversed;
    let arrow = if is_ascending { '▲' } else { '▼' };
    let scope = if list.one_gpu { scene.gpu.id().to_string() } else { "all GPUs".to_owned() };
    pen.text(&format!(" {scope}, by {} {arrow} ", list.sort), Role::Muted);

    let filter = list.filter.text();
    let is_typing = matches!(scene.state.overlay, Some(Overlay::Filter));
    if is_typing || !filter.is_empty() {
        pen.skip(1).text(&format!(" /{filter}"), Role::Key.bold());
        let cursor_width = u16::from(is_typing);
        pen.repeat(' ', cursor_width, Role::Key.reversed()).text(" ", Role::Text);
    }
}

/// Draws the processes, for the Traffic tab.
pub fn brief(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>) {
    let mut rows = ProcessList::default().rows(scene.model, None);
    // Sizes swing with every step, so the rows stand still only if they go by GPU first. Where some
    // are left out, the selected GPU's are not among those.
    let is_cut = framed(rows.len()) > panel.height;
    rows.sort_by_key(|row| (is_cut && row.gpu.id() != scene.gpu.id(), row.gpu.id()));
    let table = Table::new(canvas, panel, brief_columns(scene.model, &rows));
    if rows.is_empty() {
        table.remark(canvas, &why_none(scene));
    }
    table.rows(canvas, &rows, &around(0, rows.len(), table.inside().height));
}

fn why_none(scene: Scene<'_>) -> String {
    match scene.gpu.frame.processes {
        Ok(_) => "No process holds GPU memory.".to_owned(),
        Err(why) => format!("The list of processes cannot be read: {why}."),
    }
}

fn full_phrase(outlook: Outlook, hedge: &str) -> String {
    match outlook {
        Outlook::FullAlready => "full".to_owned(),
        Outlook::FullIn(time) => format!("full in {hedge}{}", rough_duration(time)),
    }
}

fn known(text: Option<impl ToString>) -> Phrase {
    text.map_or(phrase("–", Role::Muted), |text| phrase(text.to_string(), Role::Text))
}

/// The Traffic tab leaves the past to the Memory tab, and gives the room to the command.
fn brief_columns<'a>(model: &'a Model, rows: &[Row<'a>]) -> Vec<ProcessColumn<'a>> {
    let mut columns = present_columns();
    columns.extend(origin_columns(model, rows));
    columns
}

fn full_columns<'a>(model: &'a Model, rows: &[Row<'a>]) -> Vec<ProcessColumn<'a>> {
    let mut columns = present_columns();
    columns.extend([
        ProcessColumn::number("peak", 10, peak).rank(4),
        ProcessColumn::number("per min", 9, change).rank(2),
        ProcessColumn::new("trend", 8, trend).up_to(12).rank(3),
        ProcessColumn::number("RSS", 8, |row| known(row.process.resident)).rank(5),
        ProcessColumn::text("type", 8, |row| phrase(row.process.kind.to_string(), Role::Muted))
            .rank(7),
    ]);
    columns.extend(origin_columns(model, rows));
    columns
}

/// These say whose process it is, and what it uses now.
fn present_columns<'a>() -> Vec<ProcessColumn<'a>> {
    vec![
        ProcessColumn::number("Process", 7, |row| known(Some(row.process.pid))),
        ProcessColumn::number("GPU", 3, |row| known(Some(row.gpu.id().0))),
        ProcessColumn::text("user", 8, user).rank(1),
        ProcessColumn::number("memory", 10, memory),
        ProcessColumn::number("util", 4, utilization).rank(1),
        ProcessColumn::number("CPU", 5, cpu).rank(1),
    ]
}

/// These are the job, if any process has one, and the command.
fn origin_columns<'a>(model: &'a Model, rows: &[Row<'a>]) -> Vec<ProcessColumn<'a>> {
    let mut columns = Vec::new();
    let jobs = rows.iter().filter_map(|row| row.identity(|who| &who.job));
    if let Some(widest) = jobs.map(str::len).max() {
        columns.push(ProcessColumn::text("job", narrow(widest.clamp(3, 22)), job).rank(6));
    }
    columns
        .push(ProcessColumn::new("command", 20, |pen, row| command(pen, model, row)).up_to(1000));
    columns
}

/// Writes the command, after a warning if the process keeps growing.
fn command(pen: &mut Pen<'_>, model: &Model, row: &Row<'_>) {
    if let Some(outlook) = row.gpu.outlook(row.process) {
        pen.text(&format!("▲ {} ", full_phrase(outlook, "")), Role::Warning.bold());
    } else if row.track.is_some_and(|track| track.growth.is_some()) {
        pen.text("▲ growing ", Role::Warning.bold());
    }
    if model.is_own(row.process) {
        pen.text("our loads", Role::Own);
    } else {
        pen.say(&words::command(row.process));
    }
}

fn user(row: &Row<'_>) -> Phrase {
    known(row.identity(|who| &who.user))
}

fn job(row: &Row<'_>) -> Phrase {
    known(row.identity(|who| &who.job))
}

fn memory(row: &Row<'_>) -> Phrase {
    words::reading(row.process.used, words::mebibytes)
}

fn utilization(row: &Row<'_>) -> Phrase {
    words::reading(row.gpu.utilization_percent_of(row.process), |percent| format!("{percent}%"))
}

fn cpu(row: &Row<'_>) -> Phrase {
    known(row.process.cpu_percent.map(|percent| format!("{percent}%")))
}

fn peak(row: &Row<'_>) -> Phrase {
    known(row.track.map(|track| words::mebibytes(track.peak)))
}

fn change(row: &Row<'_>) -> Phrase {
    let Some(change) = row.change() else { return words::missing(Missing::Gap) };
    match Bytes(whole(change.abs())) {
        Bytes::ZERO => phrase("0", Role::Muted),
        size => phrase(format!("{}{size}", if change < 0.0 { '-' } else { '+' }), Role::Text),
    }
}

/// The line lies flat at the bottom for a steady process, so that only change draws the eye.
fn trend(pen: &mut Pen<'_>, row: &Row<'_>) {
    let Some(track) = row.track else { return };
    let mut sizes: Vec<Bytes> = track.sizes().rev().take(pen.room().into()).collect();
    sizes.reverse();
    let low = sizes.iter().copied().min().unwrap_or_default();
    let range = sizes.iter().copied().max().unwrap_or_default() - low;
    let shares: Vec<f64> =
        sizes.iter().map(|size| (*size - low).share_of(range.max(LEAST_TREND_RANGE))).collect();
    pen.sparkline(&shares, if range == Bytes::ZERO { Role::Faint } else { Role::Memory });
}

pub fn detail(page: &mut Document, scene: Scene<'_>, row: Row<'_>) {
    for (label, text) in [
        ("Command", words::command(row.process)),
        ("User", user(&row)),
        ("Job", job(&row)),
        ("Type", known(Some(row.process.kind))),
        ("GPU", gpu_and_node(row.gpu)),
        ("GPU memory", memory(&row)),
        ("GPU use", utilization(&row)),
        ("CPU use", cpu(&row)),
        ("Peak", peak(&row)),
        ("A minute", change(&row)),
        ("Growth", growth(&row)),
        ("Host RSS", known(row.process.resident)),
    ] {
        page.entry(label, DETAIL_INDENT, &text);
    }
    write_host_memory(page, scene, row.gpu);
}

fn gpu_and_node(gpu: &Gpu) -> Phrase {
    let node = gpu.info.node.map(|node| format!(", on NUMA node {node}")).unwrap_or_default();
    phrase(format!("{} {}{node}", gpu.id(), gpu.info.full_name()), Role::Text)
}

fn growth(row: &Row<'_>) -> Phrase {
    let Some(growth) = row.track.and_then(|track| track.growth) else {
        return phrase("none that is steady", Role::Muted);
    };
    let (gain, time) = (growth.rate.bytes_in(Duration::from_secs(1)), rough_duration(growth.over));
    let outlook = (row.gpu.outlook(row.process))
        .map(|outlook| format!("; the GPU is {}", full_phrase(outlook, "about ")))
        .unwrap_or_default();
    phrase(format!("{gain} a second for {time}{outlook}"), Role::Warning.bold())
}

fn write_host_memory(page: &mut Document, scene: Scene<'_>, gpu: &Gpu) {
    page.heading("Host memory by NUMA node");
    let placement = scene.view.status.placement.as_deref().unwrap_or_default();
    if placement.is_empty() {
        let why = "Not known. It is read from a live process that this user may inspect.";
        page.paragraph(why, Role::Muted);
    }
    let total: Bytes = placement.iter().map(|used| used.resident).sum();
    for NodeUse { node, resident } in placement {
        let (side, role) = match gpu.info.node {
            Some(own) if own == *node => ("the GPU's node", Role::Good),
            Some(_) => ("far from the GPU", Role::Warning),
            None => ("", Role::Text),
        };
        let text = format!("{resident}, {:.0}%  {side}", resident.share_of(total) * 100.0);
        page.entry(&format!("Node {node}"), DETAIL_INDENT, &phrase(text, role));
    }
}
