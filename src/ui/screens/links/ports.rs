//! Every network port, a row each, and charts of as many as there is room for.

use ratatui::layout::Rect;

use super::rate_style::{LinkRate, RateStyle};
use crate::model::{LinkDirection, Port};
use crate::sample::{Missing, Pairing, PortState, grouped};
use crate::ui::layout::{Cut, framed, side_by_side, stacked};
use crate::ui::screens::scene::Scene;
use crate::ui::screens::traffic::chart_grid::{LEAST_CHART_HEIGHT, LEAST_CHART_WIDTH};
use crate::ui::screens::traffic::charts::ChannelChart;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Column, Document, Table};
use crate::ui::words::{self, Phrase, SeverityMark, phrase};
use crate::units::{Rate, narrow, with_decimal_prefix};

const MOST_CHART_COLUMNS: u16 = 4;

type PortColumn<'a> = Column<'a, &'a Port>;

pub fn draw(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    let ports: Vec<&Port> = scene.model.ports.iter().collect();
    let remarks = remarks(scene, area.width);
    let table_height = framed(ports.len().max(1)).min(area.height.saturating_sub(remarks.height()));
    draw_table(canvas, area.cut_top(table_height), &ports, scene);
    remarks.draw(canvas, area.cut_top(remarks.height()));
    draw_charts(canvas, area, scene);
}

fn draw_table(canvas: &mut Canvas<'_>, panel: Rect, ports: &[&Port], scene: Scene<'_>) {
    let table = Table::new(canvas, panel, columns(ports, scene));
    match &scene.model.machine.network {
        None => table.remark(canvas, "The network ports have not been read."),
        Some(_) if ports.is_empty() => table.remark(canvas, "This machine has no network port."),
        Some(_) => table.rows(
            canvas,
            ports,
            &scene.state.scroll.window(ports.len(), table.inside().height),
        ),
    }
}

/// Says why figures are missing from the table.
fn remarks(scene: Scene<'_>, width: u16) -> Document {
    let (mut page, ports) = (Document::new(width), &scene.model.ports);
    for group in grouped(ports.iter().filter_map(|port| Some((port.why_uncounted()?, port)))) {
        let (first, others) = (&group.members[0].info.name, group.members.len() - 1);
        let lead =
            if others == 0 { format!(" {first}: ") } else { format!(" {first} +{others}: ") };
        let text = format!("{} {}", group.key.cause, group.key.remedy);
        page.hanging(phrase(lead, Role::Warning), &phrase(text, Role::Text));
    }
    let pairing = scene.model.machine.network.as_ref().map(|network| network.pairing);
    if pairing == Some(Pairing::Unknown) && !ports.is_empty() {
        let text =
            "Which GPU is nearest is unknown in a virtual machine without NCCL's topology file.";
        page.hanging(phrase(" ", Role::Muted), &phrase(text, Role::Muted));
    }
    page
}

fn columns<'a>(ports: &[&Port], scene: Scene<'a>) -> Vec<PortColumn<'a>> {
    let widest_name = ports.iter().map(|port| port.info.name.to_string().chars().count()).max();
    let mut columns = vec![
        PortColumn::text("port", narrow(widest_name.unwrap_or(0).clamp(6, 18)), |port| {
            phrase(port.info.name.to_string(), Role::Network)
        }),
        PortColumn::text("kind", 10, |port| phrase(port.info.kind.title(), Role::Muted)).rank(1),
        PortColumn::text("state", 8, move |port| state(port, scene)),
        PortColumn::text("nearest", 7, |port| nearest(port)).rank(2),
    ];
    let figures = figure_columns().into_iter();
    // A port that is down says so once, and not in every column.
    columns.extend(figures.map(|column| column.blank_where(|port| is_out_of_service(port))));
    columns
}

fn is_out_of_service(port: &Port) -> bool {
    matches!(port.frame.state, Ok(PortState::Down | PortState::Initializing) | Err(Missing::Lost))
}

fn figure_columns<'a>() -> Vec<PortColumn<'a>> {
    vec![
        PortColumn::number("speed", 8, |port| {
            words::reading(port.frame.speed, |speed| speed.to_string())
        }),
        PortColumn::number("GB/s", 4, |port| words::reading(port.ceiling(), words::ceiling)),
        rate_column("in", LinkDirection::In),
        rate_column("out", LinkDirection::Out),
        PortColumn::number("errors", 6, |port| errors(port)),
        PortColumn::number("congestion", 16, |port| congestion(port)).rank(3),
        PortColumn::text("PCIe", 9, |port| pcie_link(port)).rank(4),
    ]
}

fn rate_column<'a>(title: &str, direction: LinkDirection) -> PortColumn<'a> {
    RateStyle::Meter.column(title, move |port: &&Port| LinkRate {
        mark: "",
        rate: port.channel().rate(direction),
        ceiling: port.ceiling(),
        role: Role::Network,
    })
}

fn state(port: &Port, scene: Scene<'_>) -> Phrase {
    let word = match port.frame.state {
        Ok(PortState::Active) => "active",
        Ok(PortState::Initializing) => "init",
        Ok(PortState::Down) => "down",
        Err(why) => return words::missing(why),
    };
    match words::port_alarm(scene.view.report, port) {
        Some(SeverityMark { sign, role }) => phrase(format!("{word} {sign}"), role.bold()),
        None => phrase(word, if port.frame.is_active() { Role::Good } else { Role::Muted }),
    }
}

fn nearest(port: &Port) -> Phrase {
    let gpus = port.info.nearest_gpus();
    phrase(if gpus.is_empty() { "?".to_owned() } else { words::gpu_list(&gpus) }, Role::Muted)
}

fn errors(port: &Port) -> Phrase {
    words::error_sum(port.frame.errors_gained(), port.frame.are_errors_partial())
}

fn congestion(port: &Port) -> Phrase {
    port.congestion.map_or_else(words::missing, |rate| {
        let count = with_decimal_prefix(rate.per_second, "").replace(' ', "");
        phrase(format!("{count} {}/s", rate.sign), Role::Muted)
    })
}

fn pcie_link(port: &Port) -> Phrase {
    match port.frame.pcie_link {
        Ok(link) if port.has_degraded_link() => phrase(format!("{link}!"), Role::Warning.bold()),
        Ok(link) => phrase(link.to_string(), Role::Muted),
        Err(_) => phrase("", Role::Muted),
    }
}

/// Where not all fit, the ports nearest to the selected GPU come first. All charts share one scale.
fn draw_charts(canvas: &mut Canvas<'_>, area: Rect, scene: Scene<'_>) {
    let mut ports = scene.model.ports_worth_showing();
    if ports.is_empty() {
        ports.extend(scene.model.ports.iter().filter(|port| port.frame.is_active()));
    }
    let columns = usize::from((area.width / LEAST_CHART_WIDTH).clamp(1, MOST_CHART_COLUMNS));
    let most_charts = columns * usize::from(area.height / LEAST_CHART_HEIGHT);
    if ports.len() > most_charts {
        ports.sort_by_key(|port| !port.info.nearest_gpus().contains(&scene.gpu.id()));
        ports.truncate(most_charts);
    }
    let mut charts: Vec<ChannelChart<'_>> =
        ports.iter().map(|port| ChannelChart::of_port(scene, port)).collect();
    let reach = charts.iter().map(ChannelChart::peak).fold(Rate::ZERO, Rate::max);
    for chart in &mut charts {
        chart.least_reach = chart.least_reach.max(reach);
    }
    for (row, charts) in stacked(area, charts.len().div_ceil(columns)).zip(charts.chunks(columns)) {
        for (panel, chart) in side_by_side(row, charts.len()).zip(charts) {
            chart.draw(canvas, panel);
        }
    }
}
