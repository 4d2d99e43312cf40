//! The results of `quick`, with a row for each GPU and a column for each of its copies.

use ratatui::layout::Rect;

use super::bars;
use crate::bench::Case;
use crate::sample::{GpuId, Measurement, Missing, Place, Verdict};
use crate::ui::keymap::Action;
use crate::ui::layout::around;
use crate::ui::screens::Scene;
use crate::ui::screens::traffic::gpus::meter;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Column, Pen, Table};
use crate::ui::words::{self, Phrase, phrase};

struct QuickColumn {
    title: &'static str,
    case: Case,
    is_from_host: bool,
}

const COLUMNS: [QuickColumn; 5] = [
    QuickColumn { title: "in", case: Case::In, is_from_host: true },
    QuickColumn { title: "out", case: Case::Out, is_from_host: false },
    QuickColumn { title: "both:in", case: Case::BothWays, is_from_host: true },
    QuickColumn { title: "both:out", case: Case::BothWays, is_from_host: false },
    QuickColumn { title: "inside", case: Case::Inside, is_from_host: false },
];

struct QuickRow<'a> {
    gpu: GpuId,
    results: Vec<&'a Measurement>,
}

pub fn results_of<'a>(gpu: GpuId, results: &[&'a Measurement]) -> Vec<&'a Measurement> {
    results.iter().copied().filter(|result| result.flow.touches(gpu)).collect()
}

pub fn draw(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>, results: &[&Measurement]) {
    let gpus = scene.model.machine.ids().into_iter();
    let rows: Vec<_> =
        gpus.map(|gpu| QuickRow { gpu, results: results_of(gpu, results) }).collect();
    let mut columns: Vec<Column<'_, QuickRow<'_>>> =
        vec![Column::text("GB/s", 5, |row: &QuickRow<'_>| phrase(row.gpu.to_string(), Role::Text))];
    for column in &COLUMNS {
        columns.push(Column::new(column.title, 8, |pen, row| column.draw_cell(pen, row)).up_to(40));
    }
    columns.push(Column::text("verdict", 7, worst_verdict).up_to(12).rank(1));
    let table = Table::new(canvas, panel, columns).selectable(scene.gpu_index(), Action::PickGpu);
    bars::write_legend(canvas.bottom_edge(panel).caption("! slow", Role::Muted), results);
    table.rows(canvas, &rows, &around(scene.gpu_index(), rows.len(), table.inside().height));
}

impl QuickColumn {
    fn draw_cell(&self, pen: &mut Pen<'_>, row: &QuickRow<'_>) {
        let Some(result) = row.results.iter().find(|result| {
            self.case.describes(result) && (result.from == Place::Host) == self.is_from_host
        }) else {
            return;
        };
        let ceiling = result.judgement.ceiling.ok_or(Missing::Unsupported);
        match (result.rate, result.judgement.verdict) {
            (None, _) | (_, Some(Verdict::Corrupt)) => _ = pen.text("✗ failed", Role::Fault.bold()),
            (Some(rate), Some(Verdict::Slow)) => meter(pen, "!", Ok(rate), ceiling, Role::Warning),
            (Some(rate), _) => {
                meter(pen, "", Ok(rate), ceiling, words::route_role(result.proof.route));
            }
        }
    }
}

/// How much attention a result needs, the least first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Gravity {
    Unjudged,
    Normal,
    Tolerated,
    Inconclusive,
    Slow,
    Failed,
    Corrupt,
}

impl Gravity {
    fn of(result: &Measurement) -> Self {
        match result.judgement.verdict {
            Some(Verdict::Corrupt) => Self::Corrupt,
            _ if result.flow.failure.is_some() => Self::Failed,
            Some(Verdict::Slow) => Self::Slow,
            Some(Verdict::Inconclusive) => Self::Inconclusive,
            Some(Verdict::Normal) if result.is_only_tolerated() => Self::Tolerated,
            Some(Verdict::Normal) => Self::Normal,
            None => Self::Unjudged,
        }
    }
}

fn worst_verdict(row: &QuickRow<'_>) -> Phrase {
    let worst = row.results.iter().max_by_key(|result| Gravity::of(result));
    match worst {
        Some(result) if result.flow.failure.is_some() && result.judgement.verdict.is_none() => {
            phrase("failed", Role::Fault.bold())
        }
        Some(result) => bars::marked_verdict(result),
        None => phrase("", Role::Muted),
    }
}
