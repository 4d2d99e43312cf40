//! The Memory tab: who holds each GPU's memory, and how that changes.

pub mod account;
mod allocations;
pub mod history;
pub mod processes;

use ratatui::layout::Rect;

use super::Scene;
use crate::sample::EventKind;
use crate::ui::keymap::Action;
use crate::ui::layout::{Cut, TALL, VERY_WIDE, WIDE, framed};
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Document};

const ACCOUNT_WIDTH: u16 = 40;

pub fn draw(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    let (tall, gpus) = (area.height >= TALL, scene.model.gpus.len());
    allocations::draw(
        canvas,
        area.cut_bottom(allocations::height(scene).min(area.height / 4)),
        scene,
    );

    let height = framed(gpus.max(if tall { 9 } else { 8 }))
        .min(area.height.saturating_sub(4).min(area.height / 2 + 1));
    let mut top = area.cut_top(height);
    let panel = top.cut_right(ACCOUNT_WIDTH.min(top.width / 2));
    let inside =
        canvas.titled(panel, &scene.gpu.id().to_string(), Role::Memory, &account::summary(scene));
    let mut page = Document::within(panel);
    account::write(&mut page, scene);
    page.draw(canvas, inside);
    if page.height() > inside.height {
        canvas.hints(panel, &[(Action::MemoryDetail, "more")]);
    }
    // Few GPUs leave room under their bars for the log.
    let log_on_top = top.height >= framed(gpus) + 4;
    if log_on_top {
        log(canvas, top.cut_bottom(top.height - framed(gpus)), scene);
    }
    account::bars(canvas, top, scene);

    if area.height >= 9 {
        let rows = framed(
            scene
                .model
                .gpus
                .iter()
                .map(|gpu| gpu.frame.listed_processes().len())
                .sum::<usize>()
                .max(2),
        );
        let mut row = area.cut_bottom(
            area.height.saturating_sub(rows).clamp(area.height * 2 / 5, area.height * 3 / 5).max(5),
        );
        let log_width = match row.width {
            VERY_WIDE.. => 76,
            WIDE.. => 56,
            _ => ACCOUNT_WIDTH,
        };
        if !log_on_top {
            log(canvas, row.cut_right(log_width), scene);
        }
        history::draw(canvas, row, scene);
    }
    processes::draw(canvas, area, scene);
}

fn log(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>) {
    let inside = canvas.titled(panel, "Log", Role::Text, "UTC");
    let mut page = Document::within(panel);
    super::doctor::events(&mut page, scene, &[EventKind::Memory], inside.height.into());
    page.draw(canvas, inside);
}
