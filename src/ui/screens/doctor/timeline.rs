//! The journal's events as lines of text.

use std::cmp::Reverse;

use crate::sample::{Event, EventKind};
use crate::ui::screens::scene::Scene;
use crate::ui::theme::Role;
use crate::ui::widgets::Document;
use crate::ui::words::{self, phrase};

/// Writes the latest events of some kinds, newest first, and no more than `most` of them.
pub fn events(page: &mut Document, scene: Scene<'_>, kinds: &[EventKind], most: usize) {
    let journal = &scene.model.journal;
    let mut events: Vec<&Event> =
        kinds.iter().flat_map(|kind| journal.of_kind(*kind).rev().take(most)).collect();
    events.sort_by_key(|event| Reverse(event.at));
    if events.is_empty() && kinds.len() == 1 {
        page.paragraph("Nothing so far.", Role::Muted);
    }
    for event in events.into_iter().take(most) {
        let time = scene.time_of_day(event.at);
        let lead = format!("{time} {} ", words::gpu_list(&event.gpus));
        let role = if event.kind == EventKind::Health { Role::Warning } else { Role::Text };
        page.hanging(phrase(lead, Role::Muted), &phrase(&*event.text, role));
    }
}
