//! The condition of every GPU side by side, so that the odd one stands out.

use ratatui::layout::Rect;

use super::condition;
use crate::doctor::{Report, Severity};
use crate::model::Gpu;
use crate::model::facts::LinksDown;
use crate::sample::Reading;
use crate::ui::keymap::Action;
use crate::ui::layout::around;
use crate::ui::screens::scene::Scene;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Column, Table};
use crate::ui::words::{self, Phrase, SeverityMark, phrase};
use crate::units::Milliwatts;

type ConditionColumn<'a> = Column<'a, Gpu>;

pub fn draw(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>) {
    let (gpus, selected) = (&scene.model.gpus, scene.gpu_index());
    let links_down = LinksDown::of(&scene.model.machine);
    let table = Table::new(canvas, panel, columns(scene.view.report, &links_down))
        .selectable(selected, Action::PickGpu);
    table.rows(canvas, gpus, &around(selected, gpus.len(), table.inside().height));
}

fn columns<'a>(report: &'a Report, down: &'a LinksDown) -> Vec<ConditionColumn<'a>> {
    vec![
        ConditionColumn::text("GPUs", 5, |gpu| phrase(gpu.id().to_string(), Role::Text)),
        ConditionColumn::text("findings", 16, |gpu| findings(report, gpu)).up_to(36),
        ConditionColumn::text("host link", 9, words::host_link),
        ConditionColumn::number("NVLinks", 7, |gpu| words::links_up(gpu, down)),
        ConditionColumn::number("clock", 9, |gpu| plain(gpu.frame.health.sm_clock())).rank(1),
        ConditionColumn::number("power", 6, |gpu| {
            plain(gpu.frame.power_milliwatts.map(Milliwatts))
        })
        .rank(3),
        ConditionColumn::number("limit", 6, |gpu| plain(gpu.frame.health.power_limit)).rank(1),
        ConditionColumn::number("°C", 4, |gpu| plain(gpu.frame.temperature_celsius)).rank(2),
        ConditionColumn::number("uncorr. ECC", 12, |gpu| {
            words::error_count(gpu.frame.health.ecc.map(|errors| errors.uncorrectable.gained))
        })
        .rank(2),
        ConditionColumn::text("fabric", 14, |gpu| plain(condition::fabric(&gpu.frame))).rank(4),
        ConditionColumn::text("row remapping", 23, |gpu| {
            plain(gpu.frame.health.row_remapping.map(condition::row_remapping))
        })
        .rank(5),
        ConditionColumn::text("bus id", 12, |gpu| {
            phrase(
                gpu.info.bus_id.as_ref().map(ToString::to_string).unwrap_or_default(),
                Role::Muted,
            )
        })
        .rank(6),
    ]
}

fn plain(value: Reading<impl ToString>) -> Phrase {
    words::reading(value, |value| value.to_string())
}

/// Names the warnings and faults that stand for this GPU, after the sign of the worst.
fn findings(report: &Report, gpu: &Gpu) -> Phrase {
    let Some(worst) = report.worst_now_for(gpu.id()).filter(|worst| *worst > Severity::Note) else {
        return phrase("✓ none now", Role::Good);
    };
    let standing = report.findings.iter().filter(|finding| {
        finding.ongoing && finding.severity > Severity::Note && finding.gpus.contains(&gpu.id())
    });
    let ids: Vec<String> = standing.map(|finding| finding.id.to_string()).collect();
    let SeverityMark { sign, role } = words::severity(worst);
    phrase(format!("{sign} {}", ids.join(", ")), role.bold())
}
