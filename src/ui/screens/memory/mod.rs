//! The Memory tab: who holds each GPU's memory, and how that changes.

pub mod account;
mod allocations;
mod bars;
pub mod history;
pub mod processes;
mod swatches;

use ratatui::layout::Rect;

use super::scene::Scene;
use crate::sample::EventKind;
use crate::ui::keymap::Action;
use crate::ui::layout::{Cut, TALL, VERY_WIDE, WIDE, framed};
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Document, KeyHint};

const ACCOUNT_WIDTH: u16 = 40;
/// The history is shown only if it and the processes have this many rows between them.
const ROWS_FOR_HISTORY_AND_PROCESSES: u16 = 9;
const LEAST_LOG_HEIGHT: u16 = 4;

pub fn draw(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    let (is_tall, gpus) = (area.height >= TALL, scene.model.gpus.len());
    let allocations_height = allocations::height(scene).min(area.height / 4);
    allocations::draw(canvas, area.cut_bottom(allocations_height), scene);

    let mut top = area.cut_top(top_height(area, gpus, is_tall));
    draw_account(canvas, top.cut_right(ACCOUNT_WIDTH.min(top.width / 2)), scene);
    // Few GPUs leave room under their bars for the log.
    let is_log_on_top = top.height >= framed(gpus) + LEAST_LOG_HEIGHT;
    if is_log_on_top {
        draw_log(canvas, top.cut_bottom(top.height - framed(gpus)), scene);
    }
    bars::draw(canvas, top, scene);

    if area.height >= ROWS_FOR_HISTORY_AND_PROCESSES {
        let mut bottom = area.cut_bottom(history_height(area, scene));
        if !is_log_on_top {
            draw_log(canvas, bottom.cut_right(log_width(bottom.width)), scene);
        }
        history::draw(canvas, bottom, scene);
    }
    processes::draw(canvas, area, scene);
}

/// The top has a row for each GPU or for each line of the account, but takes about half at most.
fn top_height(area: Rect, gpus: usize, is_tall: bool) -> u16 {
    let account_lines = if is_tall { 9 } else { 8 };
    framed(gpus.max(account_lines)).min(area.height.saturating_sub(4)).min(area.height / 2 + 1)
}

/// The history gets what the processes leave over, from two fifths of the area to three quarters.
fn history_height(area: Rect, scene: Scene<'_>) -> u16 {
    let processes: usize =
        scene.model.gpus.iter().map(|gpu| gpu.frame.listed_processes().len()).sum();
    let left_over = area.height.saturating_sub(framed(processes.max(2)));
    left_over.clamp(area.height * 2 / 5, area.height * 3 / 4).max(5)
}

fn log_width(window_width: u16) -> u16 {
    match window_width {
        VERY_WIDE.. => 76,
        WIDE.. => 56,
        _ => ACCOUNT_WIDTH,
    }
}

fn draw_account(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>) {
    let title = scene.gpu.id().to_string();
    let inside = canvas.titled(panel, &title, Role::Memory, &account::summary(scene));
    let mut page = Document::within(panel);
    account::write(&mut page, scene);
    page.draw(canvas, inside);
    if page.height() > inside.height {
        canvas.hints(panel, &[KeyHint { action: Action::MemoryDetail, caption: "more" }]);
    }
}

fn draw_log(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>) {
    let inside = canvas.titled(panel, "Log", Role::Text, &scene.zone_name());
    let mut page = Document::within(panel);
    super::doctor::folded_events(&mut page, scene, &[EventKind::Memory], inside.height);
    page.draw(canvas, inside);
}
