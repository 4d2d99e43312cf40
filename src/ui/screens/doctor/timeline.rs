//! The journal's events as lines of text.

use std::cmp::Reverse;

use crate::model::RepeatedEvent;
use crate::sample::{Event, EventKind, GpuId};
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
        write_event(page, scene, event, &event.gpus, &event.text);
    }
}

/// Fills a pane of `rows` with events, each once however often it was repeated. Health events come
/// first, so that no amount of other news pushes them out.
pub fn folded_events(page: &mut Document, scene: Scene<'_>, kinds: &[EventKind], rows: u16) {
    let journal = &scene.model.journal;
    let mut events: Vec<RepeatedEvent<'_>> =
        kinds.iter().flat_map(|kind| journal.folded(*kind, rows.into())).collect();
    events.sort_by_key(|event| (event.latest.kind != EventKind::Health, Reverse(event.latest.at)));
    if events.is_empty() && kinds.len() == 1 {
        page.paragraph("Nothing so far.", Role::Muted);
    }
    for RepeatedEvent { latest, gpus, count } in events {
        if page.height() >= rows {
            break;
        }
        let repeats = if count > 1 { format!(", {count} like this") } else { String::new() };
        write_event(page, scene, latest, &gpus, &format!("{}{repeats}", latest.text));
    }
}

fn write_event(page: &mut Document, scene: Scene<'_>, event: &Event, gpus: &[GpuId], text: &str) {
    let lead = format!("{} {} ", scene.time_of_day(event.at), words::gpu_list(gpus));
    let role = if event.kind == EventKind::Health { Role::Warning } else { Role::Text };
    page.hanging(phrase(lead, Role::Muted), &phrase(text, role));
}
