//! What surrounds every screen: the header, banners, the replay bar, notices and the footer.

pub mod footer;
pub mod header;
pub mod replay_bar;

use ratatui::layout::Rect;

use super::scene::Scene;
use crate::ui::layout::Cut;
use crate::ui::state::{Notice, Tone};
use crate::ui::theme::{Ink, Role};
use crate::ui::view::Status;
use crate::ui::widgets::{Canvas, Document};
use crate::ui::words::phrase;

const MOST_BANNER_ROWS: u16 = 2;
const MOST_NOTICE_ROWS: u16 = 3;

/// Returns the room that is left for the screen.
pub fn draw(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) -> Rect {
    let status = scene.view.status;
    header::draw(canvas, area.cut_top(1), scene);
    footer::draw(canvas, area.cut_bottom(1), scene);
    if let Some(replay) = &status.replay {
        replay_bar::draw(canvas, area.cut_bottom(1), scene, replay);
    }
    draw_banners(canvas, &mut area, status);
    if let Some(notice) = &scene.state.notice {
        draw_notice(canvas, &mut area, notice);
    }
    area
}

fn draw_banners(canvas: &mut Canvas<'_>, area: &mut Rect, status: &Status) {
    for text in status.banner.iter().chain(&status.recording_banner) {
        let page = indented(text, area.width, Role::Warning.bold());
        page.draw(canvas, area.cut_top(page.height().min(MOST_BANNER_ROWS)));
    }
}

pub fn draw_notice(canvas: &mut Canvas<'_>, area: &mut Rect, notice: &Notice) {
    let role = if notice.tone == Tone::Trouble { Role::Warning } else { Role::Key };
    let page = indented(&notice.text, area.width, role.bold());
    page.draw(canvas, area.cut_bottom(page.height().min(MOST_NOTICE_ROWS)));
}

/// Wraps `text` so that it leaves a column free on each side.
fn indented(text: &str, width: u16, ink: Ink) -> Document {
    let mut page = Document::new(width.saturating_sub(1));
    page.entry("", 1, &phrase(text, ink));
    page
}
