//! The projector screen: one copy made in two ways, as two paths, two large bars and the factor
//! between them.

mod bars;
mod compared_copy;
mod counters;
mod paths;
mod remark;

use bars::BarSize;
use compared_copy::ComparedCopy;
use counters::CopyCounters;
use paths::PathDiagram;
use ratatui::layout::{Margin, Rect};

use super::link_findings;
use super::scene::Scene;
use crate::doctor::Finding;
use crate::model::topology::{self, Pair};
use crate::ui::layout::{Cut, framed};
use crate::ui::state::versus::{Comparison, CopyWay, Versus};
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Document};
use crate::units::Rate;

const MOST_REMARK_ROWS: u16 = 4;
/// The bars leave a gap before each of them and before the factor, if the charts can spare it.
const GAPS: u16 = 3;
/// The first of these that fits is taken. With none, there are no charts.
const SHARES_OF_ROWS: [RowShares; 4] = [
    RowShares { paths_and_gaps: paths::HEIGHT + GAPS, bars: BarSize::LARGE, least_for_charts: 12 },
    RowShares { paths_and_gaps: paths::HEIGHT + GAPS, bars: BarSize::MEDIUM, least_for_charts: 8 },
    RowShares { paths_and_gaps: paths::HEIGHT, bars: BarSize::MEDIUM, least_for_charts: 7 },
    RowShares { paths_and_gaps: paths::LEAST_HEIGHT, bars: BarSize::COMPACT, least_for_charts: 5 },
];
/// The panel has a border and two columns of margin on each side.
const PANEL_SIDES: u16 = 6;

struct RowShares {
    paths_and_gaps: u16,
    bars: BarSize,
    least_for_charts: u16,
}

impl RowShares {
    fn left_for_charts(&self, height: u16) -> Option<u16> {
        let above = framed((self.paths_and_gaps + self.bars.height()).into());
        height.checked_sub(above).filter(|rows| *rows >= self.least_for_charts)
    }
}

pub fn draw(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>, versus: &Versus) {
    let model = scene.model;
    let pair = topology::pair(&model.machine, versus.source(), versus.destination());
    let copies = CopyWay::BOTH.map(|way| ComparedCopy::new(way, versus, pair.route, model));
    let full_scale =
        copies.iter().filter_map(|copy| copy.rate).chain(pair.ceiling).fold(Rate::ZERO, Rate::max);
    let faults = remark::faults_on_the_way(versus, scene.view.report);
    let remarks = remarks(scene, versus, &pair, &faults, area);
    let remark_rows = remarks.height().min(MOST_REMARK_ROWS);

    let counters = CopyCounters::new(scene, versus);
    let charts = area.cut_bottom(charts_height(area.height.saturating_sub(remark_rows)));
    counters.draw_charts(canvas, charts);

    let title = title(versus, &copies);
    let mut inside =
        canvas.titled(area, &title, Role::Text, activity(scene, versus)).inner(Margin::new(1, 0));
    remarks.draw(canvas, inside.cut_top(remark_rows));
    if let Some(paths_height) = paths_height(inside.height) {
        let diagram = PathDiagram { model, versus, copies: &copies, full_scale };
        let between_paths = diagram.draw(canvas, inside.cut_top(paths_height));
        if charts.is_empty() && versus.kept_history.is_none() {
            counters.write_line(&mut canvas.row(between_paths, 0));
        }
    }
    bars::draw(canvas, inside, &copies, full_scale, remark::caveat(&faults, &copies).as_ref());
}

fn remarks(
    scene: Scene<'_>,
    versus: &Versus,
    pair: &Pair,
    faults: &[&Finding],
    area: Rect,
) -> Document {
    let mut page = Document::new(area.width.saturating_sub(PANEL_SIDES));
    for fault in faults {
        link_findings::describe(&mut page, fault);
    }
    if let Some(remark) = remark::for_comparison(versus, pair, scene.model) {
        page.paragraph(&remark, Role::Warning);
    }
    page
}

/// The charts get the rows that the paths and the bars do not need.
fn charts_height(height: u16) -> u16 {
    SHARES_OF_ROWS.iter().find_map(|shares| shares.left_for_charts(height)).unwrap_or(0)
}

/// There are no paths if the bars need all of the `shared_rows`.
fn paths_height(shared_rows: u16) -> Option<u16> {
    if shared_rows >= paths::HEIGHT + BarSize::COMPACT.height() {
        return Some(paths::HEIGHT);
    }
    (shared_rows >= paths::LEAST_HEIGHT + BarSize::SMALL.height()).then_some(paths::LEAST_HEIGHT)
}

fn title(versus: &Versus, [fast, slow]: &[ComparedCopy<'_>; 2]) -> String {
    let size = match versus.comparison {
        Comparison::Route => format!(", {} a copy", versus.size()),
        Comparison::Memory => String::new(),
    };
    let (from, to) = (versus.source(), versus.destination());
    format!("{} against {}: {from} → {to}{size}", fast.name, slow.name)
}

fn activity(scene: Scene<'_>, versus: &Versus) -> &'static str {
    if versus.repeats {
        "● repeating"
    } else if scene.view.status.progress.is_some() {
        "● measuring"
    } else {
        ""
    }
}
