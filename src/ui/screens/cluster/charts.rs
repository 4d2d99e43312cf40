//! The selected host's traffic over time, with a chart for each kind of wire that it has.

use ratatui::layout::Rect;

use super::scene::ClusterScene;
use crate::cluster::WatchedHost;
use crate::model::{History, LinkDirection, WireKind};
use crate::ui::layout::side_by_side;
use crate::ui::theme::Role;
use crate::ui::widgets::history_chart::write_ages;
use crate::ui::widgets::{Canvas, HistoryChart};
use crate::units::{Rate, narrow};

/// An idle wire's noise is not blown up to fill its chart.
const LEAST_REACH: Rate = Rate::gb(1.0);

struct ChartedWire {
    kind: WireKind,
    title: &'static str,
    role: Role,
}

const WIRES: [ChartedWire; 3] = [
    ChartedWire { kind: WireKind::Nvlink, title: "NVLink", role: Role::Nvlink },
    ChartedWire { kind: WireKind::HostLink, title: "PCIe", role: Role::Pcie },
    ChartedWire { kind: WireKind::Network, title: "network", role: Role::Network },
];

pub fn draw(canvas: &mut Canvas<'_>, area: Rect, scene: ClusterScene<'_>, host: &WatchedHost) {
    let charted: Vec<&ChartedWire> =
        WIRES.iter().filter(|wire| is_charted(wire.kind, scene, host)).collect();
    for (panel, wire) in side_by_side(area, charted.len()).zip(charted) {
        draw_chart(canvas, panel, scene, host, wire);
    }
}

fn is_charted(wire: WireKind, scene: ClusterScene<'_>, host: &WatchedHost) -> bool {
    let series = WatchedHost::series(wire, LinkDirection::In);
    wire == WireKind::HostLink
        || host.history.summary(series, scene.model.now, History::LONGEST).is_some()
}

fn draw_chart(
    canvas: &mut Canvas<'_>,
    panel: Rect,
    scene: ClusterScene<'_>,
    host: &WatchedHost,
    wire: &ChartedWire,
) {
    let title = format!("{} {} GB/s", host.name, wire.title);
    let inside = canvas.panel(panel, &title, wire.role.bold());
    canvas.top_edge(panel).skip(narrow(title.len() + 2)).caption("in ▲ out ▼", Role::Muted);
    let (span, count) = (scene.state.span(scene.model), HistoryChart::value_count(canvas, inside));
    let [inward, outward] = [LinkDirection::In, LinkDirection::Out].map(|direction| {
        let rates = host.history.columns(
            WatchedHost::series(wire.kind, direction),
            scene.model.now,
            span,
            count,
        );
        rates.into_iter().map(|rate| rate.map(|rate| Rate(rate).in_gb())).collect::<Vec<_>>()
    });
    let chart = HistoryChart {
        above: &inward,
        below: Some(&outward),
        reach: LEAST_REACH.in_gb(),
        role: wire.role,
    };
    let axis = chart.draw(canvas, inside);
    write_ages(canvas, panel, axis, span);
}
