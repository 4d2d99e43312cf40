//! The pages that lie over the overview of a cluster: its help, and all its findings.

use ratatui::layout::Rect;

use super::findings;
use super::scene::ClusterScene;
use crate::ui::cluster::state::{ClusterSheet, scope_of_source};
use crate::ui::keymap::Scope;
use crate::ui::layout::centered;
use crate::ui::screens::help::{explain, list_keys};
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Document};

const WIDEST: u16 = 100;

pub fn draw(canvas: &mut Canvas<'_>, area: Rect, scene: ClusterScene<'_>, sheet: ClusterSheet) {
    let width = WIDEST.min(area.width);
    let mut page = Document::within(Rect { width, ..area });
    let title = match sheet {
        ClusterSheet::Help => {
            write_help(&mut page, scene);
            "Help"
        }
        ClusterSheet::Findings => {
            findings::write_all(&mut page, &scene.model.report);
            "Findings"
        }
    };
    let panel = centered(area, width, page.height().saturating_add(2));
    canvas.clear(panel);
    let inside = canvas.titled(panel, title, Role::Key, "");
    page.draw_scrolled(canvas, panel, inside, &scene.state.scroll);
}

fn write_help(page: &mut Document, scene: ClusterScene<'_>) {
    list_keys(page, &[Scope::Cluster, scope_of_source(Some(scene.view)), Scope::Always]);
    page.heading("Reading the figures");
    let ink = Role::Key.into();
    explain(
        page,
        "GB/s",
        ink,
        "the sum for a whole host; a single column has the busier direction",
    );
    explain(
        page,
        "✗ !",
        ink,
        "a fault or a warning, in place of the cell of the GPU that it concerns",
    );
    explain(page, "·", ink, "no figure; in a history, a time in which the host gave none");
    explain(
        page,
        "~  ≥  ≤",
        ink,
        "an estimate; a sum with a part missing; utilisation, which counts copies too",
    );
}
