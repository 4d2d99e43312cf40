//! The live figures of our allocation loads.

use std::time::Duration;

use ratatui::layout::Rect;

use crate::model::FlowView;
use crate::sample::{AllocStats, Missing, PoolUse};
use crate::spec::{Allocator, Keep, LoadSpec};
use crate::ui::keymap::Action;
use crate::ui::layout::framed;
use crate::ui::screens::scene::Scene;
use crate::ui::screens::traffic::loads::operations;
use crate::ui::state::flows;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Column, KeyHint, Pen, Table};
use crate::ui::words::{self, Phrase, phrase};
use crate::units::{Bytes, short_time};

type AllocationColumn<'a> = Column<'a, &'a FlowView>;

fn running(scene: Scene<'_>) -> Vec<&FlowView> {
    let mut flows = flows(scene.model);
    flows.retain(|flow| flow.status.spec.as_copy().is_none() && !flow.status.state.is_over());
    flows
}

pub fn height(scene: Scene<'_>) -> u16 {
    match running(scene).len() {
        0 => 0,
        count => framed(count),
    }
}

pub fn draw(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>) {
    let flows = running(scene);
    if flows.is_empty() {
        return;
    }
    let table = Table::new(canvas, panel, columns());
    if scene.view.status.can_load() {
        canvas.hints(
            panel,
            &[
                KeyHint { action: Action::Threshold, caption: "release threshold" },
                KeyHint { action: Action::Trim, caption: "trim the pool" },
            ],
        );
    }
    canvas.bottom_edge(panel).caption("MiB", Role::Muted);
    table.rows(canvas, &flows, &(0..flows.len().min(table.inside().height.into())));
}

fn columns<'a>() -> Vec<AllocationColumn<'a>> {
    vec![
        AllocationColumn::text("Allocations", 11, |flow| phrase(title(flow), Role::Own.bold())),
        AllocationColumn::number("rate", 6, |flow| rate(flow)),
        time_column("median", |stats| stats.median),
        time_column("p99", |stats| stats.p99).rank(1),
        pool_column("used/peak", |pool| with_peak(pool.used, pool.used_peak)),
        pool_column("held/peak", |pool| with_peak(pool.reserved, pool.reserved_peak)),
        AllocationColumn::new("", 8, |pen, flow| pool_meter(pen, flow)).up_to(40).rank(2),
        AllocationColumn::number("keep", 9, |flow| phrase(threshold(flow), Role::Text)).rank(1),
    ]
}

fn time_column<'a>(title: &str, time: fn(AllocStats) -> Duration) -> AllocationColumn<'a> {
    AllocationColumn::number(title, 7, move |flow| {
        words::reading(flow.status.alloc.map(time).ok_or(Missing::Gap), short_time)
    })
}

fn pool_column<'a>(title: &str, show: fn(PoolUse) -> String) -> AllocationColumn<'a> {
    AllocationColumn::number(title, 11, move |flow| {
        words::reading(pool_of(flow).ok_or(Missing::Unsupported), show)
    })
}

fn rate(flow: &FlowView) -> Phrase {
    words::reading(flow.operations_per_second.ok_or(Missing::Gap), operations)
}

fn with_peak(now: Bytes, peak: Bytes) -> String {
    format!("{:.0}/{:.0}", now.in_mib(), peak.in_mib())
}

fn pool_of(flow: &FlowView) -> Option<PoolUse> {
    flow.status.alloc?.pool
}

fn pool_meter(pen: &mut Pen<'_>, flow: &FlowView) {
    if let Some(pool) = pool_of(flow) {
        pen.meter(pool.reserved.share_of(pool.reserved_peak), Role::Own);
    }
}

fn title(flow: &FlowView) -> String {
    match (&flow.status.spec, flow.status.ends) {
        (LoadSpec::Alloc(alloc), Some(ends)) => format!("{} {}", ends.from, alloc.allocator),
        _ => flow.status.label(),
    }
}

/// How much a pool keeps when memory is freed. Other allocators have no such setting.
fn threshold(flow: &FlowView) -> String {
    match &flow.status.spec {
        LoadSpec::Alloc(alloc) if alloc.allocator != Allocator::Pool => String::new(),
        LoadSpec::Alloc(alloc) if alloc.keep == Keep::ALL => alloc.keep.to_string(),
        LoadSpec::Alloc(alloc) => alloc.keep.0.to_string(),
        LoadSpec::Copy(_) => String::new(),
    }
}
