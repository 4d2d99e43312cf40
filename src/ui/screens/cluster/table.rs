//! A row for each host.

use ratatui::layout::Rect;

use super::cells;
use super::scene::ClusterScene;
use crate::cluster::WatchedHost;
use crate::model::{LinkDirection, Series, WireKind};
use crate::sample::Missing;
use crate::ui::cluster::order::state_word;
use crate::ui::keymap::Action;
use crate::ui::layout::{VERY_WIDE, WIDE, around, framed};
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Column, Pen, Table, strip};
use crate::ui::words::{self, SeverityMark, phrase};
use crate::units::{narrow, rough_duration};

const WIDEST_NAME: usize = 24;
const MOST_CELLS: usize = 16;
const FIGURE_WIDTH: u16 = 6;
/// The cells get a space between them if this much is left for the figures and the finding.
const WIDTH_OF_THE_REST: usize = 54;

type HostColumn<'a> = Column<'a, &'a WatchedHost>;

/// Takes from the top of `room` as many rows as the hosts need, and returns how many that is.
pub fn draw(canvas: &mut Canvas<'_>, room: Rect, scene: ClusterScene<'_>) -> u16 {
    let hosts = scene.listed_hosts();
    let panel = Rect { height: framed(hosts.len().max(1)).min(room.height), ..room };
    scene.state.hosts_in_a_row.set(1);
    let selected = scene.selected_place();
    let table = Table::new(canvas, panel, columns(scene, panel.width))
        .selectable(selected, Action::PickItem);
    let mut edge = canvas.bottom_edge(panel);
    cells::write_legend(&mut edge, scene);
    let shown = around(selected, hosts.len(), table.inside().height);
    if shown.len() == hosts.len() {
        edge.caption("GB/s", Role::Muted);
    }
    table.rows(canvas, &hosts, &shown);
    if hosts.is_empty() {
        table.remark(canvas, "No host matches the filter.");
    }
    panel.height
}

fn columns(scene: ClusterScene<'_>, width: u16) -> Vec<HostColumn<'_>> {
    let states = scene.model.hosts.iter().map(|host| state_word(&host.standing.state).len());
    let state_width = states.max().unwrap_or(0).max(5);
    let name_width = scene.longest_name().clamp(4, WIDEST_NAME);
    let widths = name_width + state_width + scene.most_gpus_on_a_host() * 2;
    let spacing = u16::from(usize::from(width) >= widths + WIDTH_OF_THE_REST);
    let cells_width = narrow::<u16>(scene.most_gpus_on_a_host().min(MOST_CELLS)) * (1 + spacing);
    let quantity = scene.state.quantity;
    let mut columns = vec![
        HostColumn::text("Host", narrow(name_width), |host| phrase(&*host.name, Role::Text)),
        HostColumn::text("state", narrow(state_width), |host| cells::state(host)),
        HostColumn::new("GPUs", cells_width.saturating_sub(spacing).max(4), move |pen, host| {
            cells::write_gpu_cells(pen, scene, host, spacing);
        }),
        HostColumn::number(cells::short_title(quantity), 5, move |host| {
            host.current_brief()
                .map_or(phrase("", Role::Text), |brief| cells::mean_share(brief, quantity))
        })
        .rank(2),
    ];
    if width >= WIDE {
        columns.push(history_column(scene).rank(3));
    }
    for (wire, title) in
        [(WireKind::Nvlink, "NVLink"), (WireKind::HostLink, "PCIe"), (WireKind::Network, "net")]
    {
        if has_wire(scene, wire) {
            columns.extend(wire_columns(wire, title, width >= VERY_WIDE));
        }
    }
    columns.push(
        HostColumn::new("worst finding", 14, move |pen, host| write_finding(pen, scene, host))
            .up_to(44),
    );
    columns
}

/// A kind of wire that no host has gets no column.
fn has_wire(scene: ClusterScene<'_>, wire: WireKind) -> bool {
    let mut rates =
        scene.model.current_briefs().filter_map(|brief| Some(brief.wire(wire)?.traffic.rates));
    rates.any(|rates| !matches!(rates, Err(Missing::Unsupported | Missing::Inactive)))
}

/// A narrow window has one column, for the busier direction.
fn wire_columns<'a>(wire: WireKind, title: &str, has_both: bool) -> Vec<HostColumn<'a>> {
    let rank = u8::from(wire != WireKind::Nvlink);
    if !has_both {
        return vec![rate_column(title, wire, None).rank(rank)];
    }
    let inward = rate_column(&format!("{title} in"), wire, Some(LinkDirection::In));
    vec![inward, rate_column("out", wire, Some(LinkDirection::Out))]
}

fn rate_column<'a>(
    title: &str,
    wire: WireKind,
    direction: Option<LinkDirection>,
) -> HostColumn<'a> {
    HostColumn::number(title, FIGURE_WIDTH.max(narrow(title.len())), move |host| {
        let Some(wire) = host.current_brief().and_then(|brief| brief.wire(wire)) else {
            return phrase("", Role::Text);
        };
        let is_outward = wire.traffic.rates.is_ok_and(|rates| rates.tx > rates.rx);
        let busier = if is_outward { LinkDirection::Out } else { LinkDirection::In };
        cells::rate(wire, direction.unwrap_or(busier))
    })
}

fn history_column(scene: ClusterScene<'_>) -> HostColumn<'_> {
    let span = scene.state.span(scene.model);
    let column = HostColumn::new(
        &format!("kernels, last {}", rough_duration(span)),
        20,
        move |pen, host| {
            let shares =
                host.history.columns(Series::Kernels, scene.model.now, span, pen.room().into());
            strip::write(pen, &shares, 1.0, Role::Kernels);
        },
    );
    column.up_to(60)
}

fn write_finding(pen: &mut Pen<'_>, scene: ClusterScene<'_>, host: &WatchedHost) {
    let Some(finding) = scene.model.worst_alarm_of(host).map(|alarm| &alarm.finding) else {
        return;
    };
    let SeverityMark { sign, role } = words::severity(finding.severity);
    let ink = if finding.ongoing { role } else { Role::Muted };
    pen.text(sign, role.bold())
        .skip(1)
        .text(format!("{} {}", finding.devices(), finding.id).trim_start(), ink);
    if !finding.ongoing {
        pen.text(" (ended)", Role::Muted);
    }
}
