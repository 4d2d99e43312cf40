//! The GPUs of the selected host, in figures.

use ratatui::layout::Rect;

use super::cells;
use super::scene::ClusterScene;
use crate::cluster::{GpuBrief, HostBrief, WatchedHost, WireBrief};
use crate::model::LinkDirection;
use crate::sample::Missing;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Column, Table};
use crate::ui::words::{self, phrase};
use crate::units::narrow;

type BriefColumn<'a> = Column<'a, GpuBrief>;

pub fn draw(
    canvas: &mut Canvas<'_>,
    panel: Rect,
    scene: ClusterScene<'_>,
    host: &WatchedHost,
    brief: &HostBrief,
) {
    let mut columns = vec![
        BriefColumn::new("GPU", 11, move |pen, gpu| {
            pen.text(&format!("{} {}", gpu.id.0, gpu.short_name), Role::Text);
            if let Some(mark) = cells::alarm_on(scene, host, gpu.id).map(words::severity) {
                pen.right(mark.sign, mark.role.bold());
            }
        }),
        BriefColumn::text("link", 8, |gpu| {
            let profile = brief.profile.gpus.iter().find(|profile| profile.index == gpu.id);
            let link = profile.and_then(|profile| profile.pcie);
            phrase(link.map(|link| link.to_string()).unwrap_or_default(), Role::Muted)
        }),
        BriefColumn::number("kern", 5, |gpu| {
            cells::share(gpu.kernel_share, gpu.has_only_utilization)
        }),
    ];
    columns.extend(wire_columns("PCIe in", Role::Pcie, |gpu| &gpu.pcie));
    if brief.nvlink.traffic.rates != Err(Missing::Unsupported) {
        columns.extend(wire_columns("NVLink in", Role::Nvlink, |gpu| &gpu.nvlink));
    }
    columns.push(BriefColumn::number("mem", 4, |gpu| cells::share(gpu.memory_share, false)));
    Table::new(canvas, panel, columns).rows(canvas, &brief.gpus, &(0..brief.gpus.len()));
    canvas
        .bottom_edge(panel)
        .text(&format!(" {} ", host.name), Role::Muted)
        .caption("GB/s", Role::Muted);
}

fn wire_columns<'a>(
    title: &str,
    role: Role,
    wire: fn(&GpuBrief) -> &WireBrief,
) -> [BriefColumn<'a>; 3] {
    let meter = BriefColumn::new("", 5, move |pen, gpu| {
        if let Ok(share) = wire(gpu).share() {
            pen.meter(share, role);
        }
    });
    [
        BriefColumn::number(title, narrow(title.len()), move |gpu| {
            cells::rate(wire(gpu), LinkDirection::In)
        }),
        BriefColumn::number("out", 5, move |gpu| cells::rate(wire(gpu), LinkDirection::Out)),
        meter.up_to(16),
    ]
}
