//! Who was on the GPUs at the cursor: first those who exited just then, and then those who grew.

use std::cmp::Reverse;

use ratatui::layout::Rect;

use super::timeline::OverviewTimeline;
use crate::model::Gpu;
use crate::sample::{GpuId, Identity, Mark, Process, Text};
use crate::ui::layout::around;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Column, Table};
use crate::ui::words::{self, Phrase, phrase};
use crate::units::{Bytes, narrow};

/// A smaller gain is the ordinary coming and going of buffers.
const LEAST_GAIN: Bytes = Bytes::gib(1);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ProcessFate {
    Stayed,
    /// It has gained this much in the last two minutes or so.
    Grew(Bytes),
    Exited,
    /// It exited from a full GPU. The driver never says why a process has gone.
    LikelyOutOfMemory,
}

struct ProcessAtCursor<'a> {
    process: &'a Process,
    gpus: Vec<GpuId>,
    fate: ProcessFate,
}

type FateColumn<'a> = Column<'a, ProcessAtCursor<'a>>;

pub fn draw(canvas: &mut Canvas<'_>, panel: Rect, timeline: OverviewTimeline<'_>) {
    let model = timeline.scene.model;
    let marks = timeline.overview.marks_at(model.now());
    let marked: Vec<GpuId> = marks.iter().flat_map(|mark| mark.gpus.clone()).collect();
    let gpus = model.gpus.iter().filter(|gpu| marked.is_empty() || marked.contains(&gpu.id()));
    let mut rows: Vec<ProcessAtCursor<'_>> =
        marks.iter().filter_map(exited).chain(gpus.flat_map(living_on)).collect();
    rows.sort_by_key(|row| Reverse((row.fate, row.process.used.ok())));

    let table = Table::new(canvas, panel, columns(&rows));
    if rows.is_empty() {
        table.remark(canvas, "No process is listed at this moment.");
    }
    table.rows(canvas, &rows, &around(0, rows.len(), table.inside().height));
}

fn exited(mark: &Mark) -> Option<ProcessAtCursor<'_>> {
    let process = mark.process.as_ref()?;
    let fate = mark.full_gpu.map_or(ProcessFate::Exited, |_| ProcessFate::LikelyOutOfMemory);
    Some(ProcessAtCursor { process, gpus: mark.gpus.clone(), fate })
}

fn living_on(gpu: &Gpu) -> impl Iterator<Item = ProcessAtCursor<'_>> {
    gpu.frame.listed_processes().iter().map(|process| {
        let oldest_size = gpu.track(process).and_then(|track| track.sizes().next());
        let gain = oldest_size.zip(process.used.ok()).map(|(was, is)| is - was);
        let fate = gain.filter(|gain| *gain >= LEAST_GAIN);
        let fate = fate.map_or(ProcessFate::Stayed, ProcessFate::Grew);
        ProcessAtCursor { process, gpus: vec![gpu.id()], fate }
    })
}

fn columns<'a>(rows: &[ProcessAtCursor<'a>]) -> Vec<FateColumn<'a>> {
    let widest_job = rows.iter().map(|row| named(row, |who| &who.job).text.len()).max();
    let job_width = narrow(widest_job.unwrap_or_default().clamp(3, 22));
    vec![
        FateColumn::text("Processes", 14, fate_in_words),
        FateColumn::text("GPU", 6, |row| phrase(words::gpu_list(&row.gpus), Role::Text)),
        FateColumn::number("PID", 7, |row| phrase(row.process.pid.to_string(), Role::Text)),
        FateColumn::text("user", 8, |row| named(row, |who| &who.user)),
        FateColumn::text("job", job_width, |row| named(row, |who| &who.job)),
        FateColumn::number("memory", 9, |row| {
            words::reading(row.process.used, |used| used.to_string())
        })
        .rank(1),
        FateColumn::text("command", 14, |row| words::command(row.process)).up_to(1000).rank(2),
    ]
}

fn fate_in_words(row: &ProcessAtCursor<'_>) -> Phrase {
    match row.fate {
        ProcessFate::LikelyOutOfMemory => phrase("exited, OOM?", Role::Warning.bold()),
        ProcessFate::Exited => phrase("exited", Role::Text.bold()),
        ProcessFate::Grew(gain) => phrase(format!("grew {gain}"), Role::Warning.bold()),
        ProcessFate::Stayed => phrase("running", Role::Muted),
    }
}

fn named(row: &ProcessAtCursor<'_>, part: fn(&Identity) -> &Option<Text>) -> Phrase {
    let identity = row.process.identity.as_deref();
    match identity.and_then(|who| Some((part(who).as_deref()?, who.certain))) {
        Some((name, true)) => phrase(name, Role::Text),
        Some((name, false)) => phrase(format!("{name}?"), Role::Muted),
        None => phrase("–", Role::Muted),
    }
}
