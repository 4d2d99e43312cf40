//! The PCIe tree, with the traffic summed on each uplink.

use ratatui::layout::Rect;

use super::names::cuda_name;
use crate::model::topology::{self, Branch, BranchKind, GuideGlyphs};
use crate::model::{LinkDirection, Model};
use crate::sample::{Machine, Missing, PcieLink, Reading};
use crate::ui::layout::{around, framed};
use crate::ui::screens::scene::Scene;
use crate::ui::screens::traffic::gpus::meter;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Column, Pen, Table};
use crate::ui::words::{AT_MOST, Phrase, Qualifier, phrase, port_alarm};
use crate::units::{Rate, narrow};

const GUIDES: GuideGlyphs = GuideGlyphs { fork: "├ ", last: "└ ", trunk: "│ ", blank: "  " };

struct TreeRow<'a> {
    branch: &'a Branch,
    guides: String,
    name: String,
}

type TreeColumn<'a> = Column<'a, TreeRow<'a>>;

pub fn height(machine: &Machine) -> u16 {
    framed(topology::tree(machine).len())
}

pub fn draw(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>, machine: &Machine) {
    let branches = topology::tree(machine);
    let (rows, selected) = (rows(scene.model, &branches), scene.gpu.id());
    let table = Table::new(canvas, panel, columns(scene, &rows));
    if branches.iter().any(Branch::is_shared_uplink) {
        // What passes between two devices under one switch is in their counters, but never on the uplink.
        let has_ports = branches.iter().any(Branch::may_keep_traffic_below);
        let remark =
            if has_ports { " sums include GPUDirect " } else { " sums include peer copies " };
        canvas.bottom_edge(panel).text(remark, Role::Muted);
    }
    let position = branches.iter().position(|branch| branch.gpu() == Some(selected)).unwrap_or(0);
    table.rows(canvas, &rows, &around(position, rows.len(), table.inside().height));
}

fn rows<'a>(model: &Model, branches: &'a [Branch]) -> Vec<TreeRow<'a>> {
    (branches.iter().enumerate())
        .map(|(index, branch)| TreeRow {
            branch,
            guides: topology::guides(branches, index, &GUIDES),
            name: name(model, branch),
        })
        .collect()
}

fn columns<'a>(scene: Scene<'a>, rows: &[TreeRow<'a>]) -> Vec<TreeColumn<'a>> {
    let model = scene.model;
    let widest = rows.iter().map(|row| row.guides.chars().count() + row.name.len()).max();
    let width = narrow(widest.unwrap_or(0).max(10));
    let mut columns =
        vec![TreeColumn::new("PCIe tree", width, move |pen, row| title(pen, row, scene))];
    if !model.frame.loads.cuda_order.is_empty() {
        columns.push(TreeColumn::text("CUDA", 7, |row| cuda(model, row.branch)).rank(3));
    }
    columns.extend([
        TreeColumn::text("bus id", 12, |row| bus_id(model, row.branch)).rank(2),
        TreeColumn::text("link", 10, |row| link(model, row.branch)),
        rate_column(model, "in", LinkDirection::In),
        rate_column(model, "out", LinkDirection::Out),
    ]);
    if rows.iter().any(|row| row.branch.narrowest || row.branch.is_shared_uplink()) {
        columns.push(TreeColumn::text("uplink", 11, |row| remark(row.branch)).rank(1));
    }
    columns
}

fn title(pen: &mut Pen<'_>, row: &TreeRow<'_>, scene: Scene<'_>) {
    let ink = match row.branch.kind {
        BranchKind::Gpu(id) if id == scene.gpu.id() => Role::Key.bold(),
        BranchKind::Node(_) => Role::Text.bold(),
        BranchKind::Port(id) => {
            let alarm = scene.model.port(id).and_then(|port| port_alarm(scene.view.report, port));
            alarm.map_or(Role::Network.into(), |alarm| alarm.role.reversed())
        }
        _ => Role::Text.into(),
    };
    pen.text(&row.guides, Role::Faint).text(&row.name, ink);
}

fn rate_column<'a>(model: &'a Model, title: &str, direction: LinkDirection) -> TreeColumn<'a> {
    TreeColumn::new(title, 6, move |pen, row| {
        let (sum, ceiling) = (model.traffic_below(row.branch), ceiling(model, row.branch));
        let rate = sum.rates.map(|rates| direction.of(rates));
        if row.branch.may_keep_traffic_below() && !sum.is_partial {
            let at_most = rate.map(|rate| ceiling.map_or(rate, |ceiling| rate.min(ceiling)));
            return meter(pen, AT_MOST, at_most, ceiling, Role::Pcie);
        }
        let mark = Qualifier { is_estimated: sum.is_estimated, is_partial: sum.is_partial }.sign();
        meter(pen, mark, rate, ceiling, Role::Pcie);
    })
    .up_to(50)
}

fn ceiling(model: &Model, branch: &Branch) -> Reading<Rate> {
    match branch.gpu().and_then(|id| model.gpu(id)) {
        Some(gpu) => gpu.present_host_ceiling(),
        None => branch.link.map(PcieLink::ceiling).ok_or(Missing::Unsupported),
    }
}

fn name(model: &Model, branch: &Branch) -> String {
    match &branch.kind {
        BranchKind::Node(Some(node)) => format!("node {node}"),
        BranchKind::Node(None) => "host".to_owned(),
        BranchKind::Uplink(_) => "switch".to_owned(),
        BranchKind::Gpu(id) => id.to_string(),
        BranchKind::Port(id) => {
            model.port(*id).map(|port| port.info.name.to_string()).unwrap_or_default()
        }
    }
}

fn cuda(model: &Model, branch: &Branch) -> Phrase {
    phrase(branch.gpu().and_then(|id| cuda_name(model, id)).unwrap_or_default(), Role::Muted)
}

fn bus_id(model: &Model, branch: &Branch) -> Phrase {
    let id = match &branch.kind {
        BranchKind::Node(_) => None,
        BranchKind::Uplink(port) => Some(port),
        BranchKind::Gpu(id) => model.machine.gpu(*id).and_then(|gpu| gpu.bus_id.as_ref()),
        BranchKind::Port(id) => model.port(*id).and_then(|port| port.info.bus_id.as_ref()),
    };
    phrase(id.map(ToString::to_string).unwrap_or_default(), Role::Muted)
}

fn link(model: &Model, branch: &Branch) -> Phrase {
    match branch.link {
        Some(link) if branch.narrowest || model.is_degraded(branch) => {
            phrase(format!("{link} !"), Role::Warning.bold())
        }
        Some(link) => phrase(link.to_string(), Role::Muted),
        None => phrase("", Role::Muted),
    }
}

fn remark(branch: &Branch) -> Phrase {
    if branch.narrowest {
        phrase("narrowest", Role::Warning)
    } else if branch.is_shared_uplink() {
        phrase(format!("shared by {}", branch.gpus.len() + branch.ports.len()), Role::Muted)
    } else {
        phrase("", Role::Muted)
    }
}
