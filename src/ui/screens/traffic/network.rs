//! The network in a few rows: one for each set of like ports, with its history in and out.

use ratatui::layout::Rect;

use super::gpus::meter;
use crate::model::network::like_sets;
use crate::model::{LinkDirection, Port, TrafficSum, WireKind};
use crate::sample::{Missing, Reading};
use crate::ui::layout::framed;
use crate::ui::screens::scene::Scene;
use crate::ui::screens::traffic::channels;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Column, Pen, Table, strip};
use crate::ui::words::{self, Phrase, Qualifier, SeverityMark, phrase};
use crate::units::{Rate, narrow, rough_duration};

const MOST_ROWS: usize = 4;
/// A set with more ports than this shows only how many are up.
const MOST_PORT_CELLS: usize = 16;
const NARROWEST_HISTORY: u16 = 12;
const WIDEST_HISTORY: u16 = 90;

/// Like RDMA ports, or one interface.
struct PortSet<'a>(Vec<&'a Port>);

impl PortSet<'_> {
    fn name(&self) -> String {
        match self.0[..] {
            [port] => port.info.name.to_string(),
            ref ports => format!("{} {}", ports.len(), ports[0].info.kind.title()),
        }
    }

    fn active(&self) -> impl Iterator<Item = &Port> {
        self.0.iter().copied().filter(|port| port.frame.is_active())
    }

    fn traffic(&self) -> TrafficSum {
        TrafficSum::of(self.0.iter().map(|port| port.channel()))
    }

    fn ceiling(&self) -> Reading<Rate> {
        self.active().next().ok_or(Missing::Inactive)?;
        self.active().map(Port::ceiling).sum()
    }

    /// The speed of its fastest port.
    fn speed(&self) -> Phrase {
        let fastest =
            self.active().flat_map(|port| port.frame.speed).max_by_key(|speed| speed.megabits);
        phrase(fastest.map(|speed| speed.to_string()).unwrap_or_default(), Role::Muted)
    }

    fn errors(&self) -> Phrase {
        let counts = self.0.iter().map(|port| port.frame.errors_gained());
        let known = counts.flatten().reduce(u64::saturating_add);
        let is_partial = self.0.iter().any(|port| port.frame.are_errors_partial());
        words::error_sum(known.map_or_else(|| self.0[0].frame.errors_gained(), Ok), is_partial)
    }

    /// The sum of the ports' histories, which has a gap only where all of theirs do.
    fn history(
        &self,
        direction: LinkDirection,
        count: usize,
        scene: Scene<'_>,
    ) -> Vec<Option<f64>> {
        let (end, span) = (scene.model.now(), scene.state.span(scene.model));
        let mut sums: Vec<Option<f64>> = vec![None; count];
        for port in &self.0 {
            let columns = port.history.columns(port.series(direction), end, span, count);
            for (sum, rate) in sums.iter_mut().zip(columns) {
                *sum = rate.map(|rate| rate + sum.unwrap_or(0.0)).or(*sum);
            }
        }
        sums
    }
}

/// A port that is down stays in its set, so that it is missed there. Sets with a warning or a
/// fault come first, since a small window has room for only one.
fn sets(scene: Scene<'_>) -> Vec<PortSet<'_>> {
    let ports = &scene.model.ports;
    let interfaces = ports.iter().filter(|port| !port.is_rdma()).map(|port| vec![port]);
    let all = like_sets(ports).into_iter().chain(interfaces);
    let mut sets: Vec<PortSet<'_>> =
        all.filter(|set| set.iter().any(|port| port.is_worth_showing())).map(PortSet).collect();
    sets.sort_by_key(|set| {
        set.0.iter().all(|port| words::port_alarm(scene.view.report, port).is_none())
    });
    sets
}

/// The pane takes no room where no port is worth showing.
pub fn height(scene: Scene<'_>) -> u16 {
    match sets(scene).len() {
        0 => 0,
        count => framed(count.min(MOST_ROWS)),
    }
}

pub fn draw(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>) {
    if panel.is_empty() {
        return;
    }
    let sets = sets(scene);
    let table = Table::new(canvas, panel, columns(&sets, scene));
    let span = rough_duration(scene.state.span(scene.model));
    canvas.bottom_edge(panel).text(&format!(" GB/s now, and the last {span} "), Role::Muted);
    table.rows(canvas, &sets, &(0..sets.len().min(table.inside().height.into())));
}

fn columns<'a>(sets: &[PortSet<'a>], scene: Scene<'a>) -> Vec<Column<'a, PortSet<'a>>> {
    let widest_name = sets.iter().map(|set| set.name().chars().count()).max().unwrap_or(0);
    let most_cells = sets.iter().map(|set| set.0.len()).max().unwrap_or(0);
    vec![
        Column::text("Network", narrow(widest_name.clamp(7, 16)), |set: &PortSet<'_>| {
            phrase(set.name(), Role::Network)
        }),
        Column::text("speed", 8, PortSet::speed).rank(2),
        Column::new("ports", narrow(most_cells.clamp(5, MOST_PORT_CELLS)), move |pen, set| {
            write_port_cells(pen, set, scene);
        }),
        history_column("in", LinkDirection::In, scene),
        history_column("out", LinkDirection::Out, scene),
        Column::number("ceiling", 7, |set: &PortSet<'_>| {
            words::reading(set.ceiling(), words::ceiling)
        }),
        Column::number("errors", 6, PortSet::errors).rank(1),
    ]
}

/// Each port has a cell: the sign of its worst finding, or else whether it is up.
fn write_port_cells(pen: &mut Pen<'_>, set: &PortSet<'_>, scene: Scene<'_>) {
    if set.0.len() > MOST_PORT_CELLS {
        pen.text(&format!("{}/{} up", set.active().count(), set.0.len()), Role::Muted);
        return;
    }
    for port in &set.0 {
        match words::port_alarm(scene.view.report, port) {
            Some(SeverityMark { sign, role }) => pen.text(sign, role.bold()),
            None if port.frame.is_active() => pen.text("■", Role::Network),
            None if port.frame.state.is_ok() => pen.text("·", Role::Muted),
            None => pen.text("?", Role::Muted),
        };
    }
}

fn history_column<'a>(
    title: &str,
    direction: LinkDirection,
    scene: Scene<'a>,
) -> Column<'a, PortSet<'a>> {
    let column = Column::new(title, NARROWEST_HISTORY, move |pen, set: &PortSet<'_>| {
        let traffic = set.traffic();
        let mark = Qualifier::partial_if(traffic.is_partial).sign();
        let rate = traffic.rates.map(|rates| direction.of(rates));
        meter(pen, mark, rate, Err(Missing::Unsupported), Role::Network);
        let history = set.history(direction, pen.skip(1).room().into(), scene);
        // A full strip is a full port. Without a ceiling it is the highest that there has been.
        let least_top = set.ceiling().unwrap_or(channels::least_reach(WireKind::Network));
        let top = history.iter().flatten().copied().fold(least_top.0, f64::max);
        strip::write(pen, &history, top, Role::Network);
    });
    column.up_to(WIDEST_HISTORY)
}
