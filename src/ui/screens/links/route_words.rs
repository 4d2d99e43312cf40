//! Routes in words, with a line for each kind.

use ratatui::layout::Rect;

use crate::model::topology::{self, Pair};
use crate::sample::{GpuId, Machine, PeerAccess, Place, Reading, grouped};
use crate::ui::theme::Role;
use crate::ui::widgets::Document;
use crate::ui::words::{self, phrase};
use crate::units::Rate;

#[derive(PartialEq)]
struct RouteKind<'a> {
    label: &'a str,
    ceiling: Option<Rate>,
    access: Reading<PeerAccess>,
}

impl<'a> RouteKind<'a> {
    fn of(pair: &'a Pair) -> Self {
        Self { label: &pair.label, ceiling: pair.ceiling, access: pair.access }
    }
}

/// Routes of one kind, which share a line.
struct AlikeRoutes<'a> {
    example: &'a Pair,
    /// These are the GPUs that the routes lead to, so it is empty for a route to the host.
    targets: Vec<GpuId>,
}

impl AlikeRoutes<'_> {
    fn target_names(&self) -> String {
        if self.targets.is_empty() { "host".to_owned() } else { words::gpu_list(&self.targets) }
    }
}

fn group_alike(pairs: &[Pair]) -> Vec<AlikeRoutes<'_>> {
    let keyed = pairs.iter().map(|pair| (RouteKind::of(pair), pair));
    (grouped(keyed).iter())
        .map(|group| AlikeRoutes {
            example: group.members[0],
            targets: group.members.iter().filter_map(|pair| pair.to.gpu()).collect(),
        })
        .collect()
}

fn ceiling(pair: &Pair) -> String {
    pair.ceiling
        .map_or("an unknown ceiling".to_owned(), |rate| format!("{} GB/s", words::ceiling(rate)))
}

fn description(pair: &Pair) -> String {
    let access = match pair.access {
        _ if pair.to == Place::Host => String::new(),
        Ok(PeerAccess::Allowed) => "; peer access allowed".to_owned(),
        Ok(refusal) => format!("; no peer access: {}", refusal.reason()),
        Err(why) => format!("; peer access: {why}"),
    };
    format!("{} {}{access}", ceiling(pair), pair.route.phrase())
}

/// Writes a line for each kind of route that `gpu` has.
pub fn from_gpu(machine: &Machine, gpu: GpuId, panel: Rect) -> Document {
    let from = Place::Gpu(gpu);
    let others = topology::places(machine).into_iter().filter(|to| *to != from);
    let pairs: Vec<Pair> = others.map(|to| topology::pair(machine, from, to)).collect();
    let kinds = group_alike(&pairs);
    let width = kinds.iter().map(|kind| kind.target_names().len()).max().unwrap_or(0).min(20);
    let mut page = Document::within(panel);
    for kind in &kinds {
        let lead = format!("{gpu} → {:width$} {:4} ", kind.target_names(), kind.example.label);
        let role = words::route_role(kind.example.route);
        page.hanging(phrase(lead, role), &phrase(description(kind.example), Role::Text));
    }
    page
}

/// Puts the whole table of routes into two sentences, unless the routes between GPUs differ.
pub fn for_every_gpu(machine: &Machine, panel: Rect) -> Option<Document> {
    let places: Vec<Place> = machine.ids().into_iter().map(Place::Gpu).collect();
    let mut between_gpus = places.iter().flat_map(|from| {
        let others = places.iter().filter(move |to| *to != from);
        others.map(|to| topology::pair(machine, *from, *to))
    });
    let mut page = Document::within(panel);
    if let Some(first) = between_gpus.next() {
        if !between_gpus.all(|pair| RouteKind::of(&pair) == RouteKind::of(&first)) {
            return None;
        }
        add_sentence(&mut page, &first, format!("Every pair of GPUs: {}.", description(&first)));
    }
    let from_host: Vec<Pair> =
        places.iter().map(|to| topology::pair(machine, Place::Host, *to)).collect();
    let kinds = group_alike(&from_host);
    let clauses: Vec<String> = (kinds.iter())
        .map(|kind| format!("{} at {}", kind.target_names(), ceiling(kind.example)))
        .collect();
    let sentence = format!("The host reaches {}.", clauses.join(", and "));
    add_sentence(&mut page, kinds.first()?.example, sentence);
    Some(page)
}

fn add_sentence(page: &mut Document, example: &Pair, sentence: String) {
    let label = phrase(format!("{:4} ", example.label), words::route_role(example.route));
    page.hanging(label, &phrase(sentence, Role::Text));
}
