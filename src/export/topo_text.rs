//! The topology as tables and a tree. It names no host, user or UUID, so tickets can carry it.

use std::collections::BTreeMap;

use super::page::{Page, or_blank, shown};
use super::table::TextTable;
use super::{gpu, port_text};
use crate::model::topology::{self, Branch, BranchKind, GuideGlyphs, Pair};
use crate::model::{Gpu, Model};
use crate::sample::{
    FarEnd, GpuId, LinkInfo, Machine, Missing, PeerAccess, Place, Reading, Route, grouped,
};
use crate::units::{Rate, ranges};

const GUIDES: GuideGlyphs =
    GuideGlyphs { fork: "├─ ", last: "└─ ", trunk: "│  ", blank: "   " };
const ASCII_GUIDES: GuideGlyphs =
    GuideGlyphs { fork: "|- ", last: "`- ", trunk: "|  ", blank: "   " };

/// With more places than this, a grid heads its columns with numbers alone, to stay narrow.
const MOST_PLACES_NAMED: usize = 10;

pub fn host_link(gpu: &Gpu) -> String {
    if let Some(c2c) = gpu.info.c2c {
        return format!("C2C x{}", c2c.links);
    }
    let mark = if gpu.has_degraded_link() { " !" } else { "" };
    shown(gpu.present_link().map(|present| format!("{}{mark}", present.link)))
}

fn explain_degraded_links(page: &mut Page, model: &Model) {
    for gpu in model.gpus.iter().filter(|gpu| gpu.has_degraded_link()) {
        let best = shown(gpu.info.best_link);
        page.paragraph(&format!("! The link of {} runs below its best, {best}.", gpu.id()));
    }
}

pub fn gpus(page: &mut Page, model: &Model) {
    let titles = [
        ">gpu",
        "name",
        "bus id",
        ">CUDA",
        ">node",
        "host link",
        ">GB/s",
        "NVLinks",
        ">GB/s",
        "status",
    ];
    page.heading(3, "GPUs");
    page.table(&TextTable::new(&titles, model.gpus.iter().map(|gpu| gpu_row(model, gpu))));
    explain_degraded_links(page, model);
}

fn gpu_row(model: &Model, gpu: &Gpu) -> Vec<String> {
    let info = &gpu.info;
    vec![
        info.id.0.to_string(),
        info.full_name().to_owned(),
        or_blank(info.bus_id.as_ref()),
        or_blank(model.frame.loads.cuda_index(info.id)),
        or_blank(info.node),
        host_link(gpu),
        shown(gpu.present_host_ceiling().map(Rate::figure)),
        nvlinks_up(gpu),
        or_blank(gpu.nvlink_ceiling().ok().map(Rate::figure)),
        or_blank(gpu.frame.status.missing()),
    ]
}

pub fn nvlinks_up(gpu: &Gpu) -> String {
    match gpu.nvlinks() {
        Err(Missing::Unsupported) => "no NVLink".to_owned(),
        links => {
            shown(links.map(|all| format!("{} of {}", gpu.info.active_links().count(), all.len())))
        }
    }
}

/// Makes a table with a row and a column for each place.
pub fn grid(places: &[Place], cell: impl Fn(Place, Place) -> String) -> TextTable {
    let mut titles = vec!["from".to_owned()];
    titles.extend(places.iter().map(|place| grid_title(*place, places.len())));
    let mut rows = Vec::new();
    for from in places {
        let mut row = vec![from.to_string()];
        row.extend(places.iter().map(|to| cell(*from, *to)));
        rows.push(row);
    }
    TextTable { titles, rows }
}

fn grid_title(place: Place, place_count: usize) -> String {
    match place.gpu() {
        Some(id) if place_count > MOST_PLACES_NAMED => format!(">{}", id.0),
        _ => format!(">{place}"),
    }
}

pub fn wiring(page: &mut Page, model: &Model, ascii: bool) {
    let machine = &model.machine_as_trained();
    let pairs = topology::pairs(machine);
    routes(page, model, machine, &pairs);
    ceilings(page, machine, &pairs);
    links(page, model, ascii);
}

/// The wiring without its two grids, which follow from the rest.
pub fn links(page: &mut Page, model: &Model, ascii: bool) {
    let machine = &model.machine_as_trained();
    peer_access(page, &topology::pairs(machine));
    nvlinks(page, model);
    port_text::ports(page, model);
    pcie_tree(page, model, &topology::tree(machine), if ascii { &ASCII_GUIDES } else { &GUIDES });
}

fn routes(page: &mut Page, model: &Model, machine: &Machine, pairs: &[Pair]) {
    page.heading(3, "Routes");
    page.table(&grid(&topology::places(machine), |from, to| {
        topology::pair(machine, from, to).label
    }));
    let mut labels: Vec<&str> = pairs.iter().map(|pair| pair.label.as_str()).collect();
    let to_ports = port_text::closeness_grid(model);
    if let Some(grid) = &to_ports {
        page.gap();
        page.table(grid);
        labels.extend(grid.rows.iter().flat_map(|row| row.iter().skip(1)).map(String::as_str));
    }
    let legend = topology::label_legends(&labels);
    if !legend.is_empty() {
        page.paragraph(&legend.join(", "));
    }
}

fn ceilings(page: &mut Page, machine: &Machine, pairs: &[Pair]) {
    page.heading(3, "Ceilings in GB/s, each way");
    let places = topology::places(machine);
    page.table(&grid(&places, |from, to| ceiling_cell(&topology::pair(machine, from, to))));
    let any_is_staged = pairs.iter().any(|pair| pair.route == Route::ViaHost);
    let staged = if any_is_staged { " h = staged through the host." } else { "" };
    page.paragraph(&format!("The diagonal is a copy inside one GPU.{staged}"));
}

fn ceiling_cell(pair: &Pair) -> String {
    match pair.ceiling {
        Some(rate) if pair.route == Route::ViaHost => format!("h{}", rate.figure()),
        Some(rate) => rate.figure(),
        None if pair.from == Place::Host && pair.to == Place::Host => "-".to_owned(),
        None => "?".to_owned(),
    }
}

/// For each GPU, the GPUs to which it has a certain kind of access.
type TargetsBySource = BTreeMap<GpuId, Vec<GpuId>>;

fn peer_access(page: &mut Page, pairs: &[Pair]) {
    let mut answers: BTreeMap<String, TargetsBySource> = BTreeMap::new();
    for pair in pairs {
        let (Some(from), Some(to)) = (pair.from.gpu(), pair.to.gpu()) else { continue };
        answers.entry(access_answer(pair.access)).or_default().entry(from).or_default().push(to);
    }
    if !answers.is_empty() {
        page.heading(3, "Peer access");
    }
    for (answer, targets) in &answers {
        let whom =
            if answers.len() == 1 { "every pair".to_owned() } else { list_of_pairs(targets) };
        page.item(answer, &whom);
    }
}

fn access_answer(access: Reading<PeerAccess>) -> String {
    match access {
        Ok(PeerAccess::Allowed) => "allowed".to_owned(),
        Ok(refusal) => format!("refused, since {}", refusal.reason()),
        Err(why) => format!("not known ({why})"),
    }
}

fn list_of_pairs(targets: &TargetsBySource) -> String {
    let each_source: Vec<String> = (targets.iter())
        .map(|(from, to)| format!("{from} to {}", ranges(to.iter().map(|gpu| gpu.0))))
        .collect();
    each_source.join("; ")
}

fn link_cells(gpu: &Gpu, link: &LinkInfo) -> Vec<String> {
    let state = shown(gpu::link_state(gpu, link));
    if !link.active {
        return vec![state];
    }
    let far_end = match link.far_end {
        FarEnd::Gpu(peer) => peer.to_string(),
        FarEnd::HiddenGpu => "a GPU not shown".to_owned(),
        FarEnd::Switch => "switch".to_owned(),
        FarEnd::Cpu => "CPU".to_owned(),
        FarEnd::Unknown => "not named".to_owned(),
    };
    vec![state, shown(link.version.clone()), shown(link.speed.map(Rate::figure)), far_end]
}

/// Links that are alike share a row.
fn nvlink_rows(gpu: &Gpu) -> impl Iterator<Item = Vec<String>> {
    let alike = grouped(gpu.info.all_links().iter().map(|link| (link_cells(gpu, link), link.link)));
    alike
        .into_iter()
        .map(|group| [vec![gpu.id().0.to_string(), ranges(group.members)], group.key].concat())
}

fn nvlinks(page: &mut Page, model: &Model) {
    let rows = model.gpus.iter().flat_map(nvlink_rows);
    page.heading(3, "NVLink");
    page.table(&TextTable::new(
        &[">gpu", "links", "state", "version", ">GB/s each", "far end"],
        rows,
    ));
    if let Some(why) = topology::why_no_nvlink(&model.machine) {
        page.paragraph(&format!("{why}."));
    }
}

fn pcie_tree(page: &mut Page, model: &Model, branches: &[Branch], glyphs: &GuideGlyphs) {
    let lines: Vec<String> = (branches.iter().enumerate())
        .map(|(index, branch)| {
            topology::guides(branches, index, glyphs) + &branch_text(model, branch)
        })
        .collect();
    page.heading(3, "PCIe tree");
    page.drawing(&lines);
}

fn branch_text(model: &Model, branch: &Branch) -> String {
    let mut parts = vec![branch_name(model, branch)];
    parts.extend(branch_link(model, branch));
    if branch.is_shared_uplink() {
        parts.push(format!("shared by {}", branch.devices()));
    }
    parts.extend(model.is_degraded(branch).then(|| "below its best".to_owned()));
    parts.extend(branch.narrowest.then(|| "narrowest hop".to_owned()));
    parts.join("  ")
}

fn branch_name(model: &Model, branch: &Branch) -> String {
    match &branch.kind {
        BranchKind::Node(Some(node)) => format!("NUMA node {node}"),
        BranchKind::Node(None) => "host (no NUMA node is named)".to_owned(),
        BranchKind::Uplink(port) => format!("switch below {port}"),
        BranchKind::Gpu(id) => id.to_string(),
        BranchKind::Port(id) => or_blank(model.port(*id).map(|port| &port.info.name)),
    }
}

fn branch_link(model: &Model, branch: &Branch) -> Option<String> {
    match branch.gpu().and_then(|id| model.gpu(id)) {
        Some(gpu) if gpu.info.c2c.is_some() => Some(host_link(gpu)),
        _ => branch.link.map(|link| format!("{link}, {}", link.ceiling())),
    }
}
