//! Our own flows: each one's payload beside what the counters saw, with its route and verdict.

use ratatui::layout::Rect;

use crate::model::FlowView;
use crate::sample::{AllocStats, FlowState, Judgement, Missing, Route};
use crate::spec::Lifetime;
use crate::ui::keymap::Action;
use crate::ui::layout::{Cut, WIDE, around, framed};
use crate::ui::screens::scene::Scene;
use crate::ui::state::flows;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Column, Document, KeyHint, Pen, Table};
use crate::ui::words::{self, Phrase, Qualifier, phrase};
use crate::units::{Bytes, Rate, narrow, rough_duration, short_time};

const MOST_FLOWS_LISTED: usize = 8;

type FlowColumn<'a> = Column<'a, &'a FlowView>;

/// The height that would show everything.
pub fn height(scene: Scene<'_>, width: u16) -> u16 {
    let flows = flows(scene.model);
    if flows.is_empty() {
        return 0;
    }
    // The sentence gets a fixed number of rows, so that the charts do not jump as its words change.
    let has_failure = flows.iter().any(|flow| flow.status.failure.is_some());
    let sentence_rows = 1 + u16::from(width < WIDE) + u16::from(has_failure);
    framed(flows.len().min(MOST_FLOWS_LISTED)) + sentence_rows
}

pub fn draw(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>) {
    let Some(flow) = scene.state.selected_flow(scene.model) else {
        return;
    };
    let flows = flows(scene.model);
    let selected = scene.state.flow.min(flows.len() - 1);
    let table =
        Table::new(canvas, panel, columns(scene, &flows)).selectable(selected, Action::PickFlow);
    let mut inside = table.inside();
    let mut page = Document::new(inside.width.saturating_sub(1));
    page.entry("", 3, &sentence(flow));
    let rows_for_flows = inside.height.saturating_sub(page.height()).clamp(1, narrow(flows.len()));
    let list = inside.cut_top(rows_for_flows);
    page.draw(canvas, inside);
    if scene.view.status.can_load() {
        let hints = [
            KeyHint { action: Action::NextFlow(1), caption: "select" },
            KeyHint { action: Action::EditLoad, caption: "change" },
            KeyHint { action: Action::StopLoad, caption: "stop" },
        ];
        canvas.hints(panel, &hints);
    }
    table.rows(canvas, &flows, &around(selected, flows.len(), list.height));
}

fn columns<'a>(scene: Scene<'a>, flows: &[&FlowView]) -> Vec<FlowColumn<'a>> {
    let label_width = flows.iter().map(|flow| flow.status.label().len()).max().unwrap_or(0).min(16);
    let route_width = flows.iter().map(|flow| route(flow).text.len()).fold(18, usize::max);
    vec![
        FlowColumn::new("Loads", narrow(label_width + 2), |pen, flow| title(pen, flow)),
        FlowColumn::number("payload", 8, |flow| payload(flow)),
        FlowColumn::number("seen", 5, move |flow| seen(scene, flow)),
        FlowColumn::new("ceiling", 10, |pen, flow| share_of_ceiling(pen, flow)).up_to(80).rank(2),
        FlowColumn::text("route", narrow(route_width), |flow| route(flow)),
        FlowColumn::text("verdict", 7, |flow| words::verdict(&flow.judgement)).up_to(12),
        FlowColumn::text("bytes", 8, |flow| words::verified(flow.status.verified)).rank(1),
        FlowColumn::number("size", 8, |flow| for_copy(flow, size(flow.status.size))).rank(4),
        FlowColumn::number("moved", 9, |flow| for_copy(flow, size(flow.status.moved))).rank(5),
        FlowColumn::number("time", 13, move |flow| time(scene, flow)).rank(3),
    ]
}

/// The cell is left empty for an allocation load, and until a copy has been planned.
fn for_copy(flow: &FlowView, cell: Phrase) -> Phrase {
    let is_planned_copy =
        flow.status.spec.as_copy().is_some() && flow.status.route != Route::Unknown;
    if is_planned_copy { cell } else { phrase("", Role::Muted) }
}

fn route(flow: &FlowView) -> Phrase {
    for_copy(flow, words::proved_route(&flow.proof))
}

fn size(bytes: Bytes) -> Phrase {
    phrase(bytes.to_string(), Role::Muted)
}

fn title(pen: &mut Pen<'_>, flow: &FlowView) {
    let (sign, role, ink) = match flow.status.state {
        FlowState::Running => ("● ", Role::Own, Role::Text.bold()),
        FlowState::Failed => ("✗ ", Role::Fault, Role::Text.into()),
        _ => ("○ ", Role::Muted, Role::Muted.into()),
    };
    pen.text(sign, role).text(&flow.status.label(), ink);
}

fn payload(flow: &FlowView) -> Phrase {
    match (flow.status.state, flow.rate, flow.operations_per_second) {
        (FlowState::Running, Some(rate), _) => phrase(rate.figure(), Role::Text.bold()),
        (FlowState::Running, None, Some(count)) => phrase(operations(count), Role::Text.bold()),
        (FlowState::Running, None, None) => words::missing(Missing::Gap),
        (FlowState::Failed, ..) => phrase("failed", Role::Fault.bold()),
        (state, ..) => phrase(state.to_string(), Role::Muted),
    }
}

pub fn operations(per_second: f64) -> String {
    match per_second {
        count if count >= 1e6 => format!("{:.1}M/s", count / 1e6),
        count if count >= 1e4 => format!("{:.0}k/s", count / 1e3),
        count => format!("{count:.0}/s"),
    }
}

/// What the counters saw on the flow's route.
fn seen(scene: Scene<'_>, flow: &FlowView) -> Phrase {
    let Some(counted) = flow.proof.seen.filter(|_| flow.rate.is_some()) else {
        return phrase("–", Role::Muted);
    };
    let windowed =
        scene.model.gpus.iter().any(|gpu| flow.status.touches(gpu.id()) && gpu.traffic.estimated);
    let estimated = windowed && words::route_role(flow.proof.route) == Role::Pcie;
    phrase(format!("{}{}", Qualifier::estimated_if(estimated).sign(), counted.figure()), Role::Text)
}

fn share_of_ceiling(pen: &mut Pen<'_>, flow: &FlowView) {
    let (Some(rate), Some(ceiling)) = (flow.rate, flow.judgement.ceiling) else { return };
    let share = rate / ceiling;
    pen.right(&format!("{:>2.0}% of {:<3.0}", share * 100.0, ceiling.in_gb()), Role::Text);
    if pen.room() > 4 {
        pen.field(pen.room() - 1).meter(share, words::route_role(flow.proof.route));
    }
}

fn time(scene: Scene<'_>, flow: &FlowView) -> Phrase {
    let run = rough_duration(scene.model.now().since(flow.status.started));
    let text = match flow.status.spec.lifetime() {
        _ if flow.status.state.is_over() => rough_duration(flow.status.covered),
        Lifetime::For(limit) if !flow.status.test => format!("{run}/{}", rough_duration(limit)),
        _ => run,
    };
    phrase(text, Role::Muted)
}

/// What there is to say of a judgement beyond its verdict.
pub fn expectation(judgement: &Judgement) -> Option<String> {
    let range = judgement.expected.map(|range| {
        let origin = if range.from_link { ", going by the link" } else { "" };
        format!("Expected {} to {}{origin}.", range.low.figure(), range.high)
    });
    judgement.reason.as_ref().map(|reason| format!("Inconclusive, {reason}.")).or(range)
}

pub fn allocation_figures(stats: &AllocStats) -> String {
    format!("median {}, p99 {}", short_time(stats.median), short_time(stats.p99))
}

/// The selected flow in words, with what the columns have no room for.
fn sentence(flow: &FlowView) -> Phrase {
    let status = &flow.status;
    if let Some(failure) = &status.failure {
        return phrase(failure.to_string(), Role::Fault);
    }
    let parts = [
        Some(format!("{}.", status.spec)).filter(|_| status.spec.to_string() != status.label()),
        status.note.as_ref().map(|note| format!("Note: {}.", note.trim_end_matches('.'))),
        Some(progress(flow)),
        expectation(&flow.judgement).filter(|_| status.state == FlowState::Running),
        status.node.map(|node| format!("Host buffer on node {node}.")),
    ];
    phrase(parts.into_iter().flatten().collect::<Vec<_>>().join(" "), Role::Muted)
}

fn progress(flow: &FlowView) -> String {
    let status = &flow.status;
    match (&status.alloc, status.state) {
        (Some(figures), _) => format!("Allocation and free: {}.", allocation_figures(figures)),
        (None, FlowState::Running) => format!("Goes {}.", words::route_sentence(&flow.proof)),
        (None, FlowState::Done) => Rate::of(status.moved, status.covered)
            .map(|mean| format!("Moved {} at a mean of {mean}.", status.moved))
            .unwrap_or_default(),
        (None, _) => String::new(),
    }
}
