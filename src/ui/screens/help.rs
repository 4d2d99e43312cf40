//! The text of the help: the keys, and how to read the figures.

use super::scene::Scene;
use crate::ui::keymap::{self, Scope};
use crate::ui::tab::Tab;
use crate::ui::theme::{Ink, Role};
use crate::ui::widgets::Document;
use crate::ui::words::phrase;

struct LegendEntry {
    sign: &'static str,
    meaning: &'static str,
}

const LEGEND: [LegendEntry; 11] = [
    LegendEntry { sign: "GB/s", meaning: "decimal, in one direction; in is into the GPU" },
    LegendEntry { sign: "meters", meaning: "full at the link's ceiling" },
    LegendEntry { sign: "payload", meaning: "the bytes that a copy delivered" },
    LegendEntry { sign: "seen", meaning: "what the counters saw; on PCIe, with headers" },
    LegendEntry {
        sign: "proved",
        meaning: "the counters show the route; if not, it is \"configured\"",
    },
    LegendEntry { sign: "~  ≥", meaning: "an estimate; a sum with a part missing" },
    LegendEntry { sign: "kern", meaning: "the share of the time in which kernels run" },
    LegendEntry { sign: "util  ≤", meaning: "utilisation, which counts copies as well" },
    LegendEntry { sign: "▲ ▼", meaning: "beside a mean: far above or below the other GPUs" },
    LegendEntry { sign: "n/a  …", meaning: "not reported; not known yet. Neither is zero" },
    LegendEntry {
        sign: "▸ ◂ ·", meaning: "on an axis: a load started, a load stopped, a gap"
    },
];

/// Writes the keys that work on the screen underneath, and then the legend.
pub fn describe_current_screen(page: &mut Document, scene: Scene<'_>) {
    list_keys(page, &[current_scope(scene)]);
    if scene.view.status.cluster_host.is_some() {
        list_keys(page, &[Scope::Host]);
    }
    list_keys(page, &[Scope::of_source(scene.view.status)]);
    list_keys(page, &[Scope::Screens, Scope::Always]);
    page.heading("Reading the figures");
    for entry in LEGEND {
        explain(page, entry.sign, Role::Key.into(), entry.meaning);
    }
}

pub fn describe_other_screens(page: &mut Document, scene: Scene<'_>) {
    let screens = Tab::ALL.map(Scope::Tab).into_iter().chain([Scope::Versus, Scope::Editor]);
    for scope in screens.filter(|scope| *scope != current_scope(scene)) {
        list_keys(page, &[scope]);
    }
}

fn current_scope(scene: Scene<'_>) -> Scope {
    match scene.state.versus {
        Some(_) => Scope::Versus,
        None if scene.state.overview.is_open => Scope::Overview,
        None => Scope::Tab(scene.state.tab),
    }
}

/// The scopes share one heading, which is left out if they have no keys.
pub fn list_keys(page: &mut Document, scopes: &[Scope]) {
    let mut bindings = keymap::bindings(scopes).peekable();
    if let Some(first) = bindings.peek() {
        page.heading(first.scope.title());
    }
    for binding in bindings {
        explain(page, binding.label, Role::Key.bold(), binding.help);
    }
}

pub fn explain(page: &mut Document, term: &str, term_ink: Ink, meaning: &str) {
    page.hanging(phrase(format!("  {term:11}"), term_ink), &phrase(meaning, Role::Text));
}
