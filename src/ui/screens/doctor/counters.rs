//! Every GPU's counters of errors and of time slowed, which most findings rest on.

use ratatui::layout::Rect;

use crate::model::Gpu;
use crate::sample::{Missing, Reading, Slowdown, TimeSlowed};
use crate::ui::keymap::Action;
use crate::ui::layout::around;
use crate::ui::screens::scene::Scene;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Column, Table};
use crate::ui::words::{self, Phrase, phrase};
use crate::units::{narrow, rough_duration};

const WIDEST_COLUMN: u16 = 22;

type CounterColumn = Column<'static, Gpu>;

pub fn draw(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>) {
    let (gpus, selected) = (&scene.model.gpus, scene.gpu_index());
    let table = Table::new(canvas, panel, columns()).selectable(selected, Action::PickGpu);
    canvas.bottom_edge(panel).text(" gained since watching began ", Role::Muted);
    table.rows(canvas, gpus, &around(selected, gpus.len(), table.inside().height));
}

fn columns() -> Vec<CounterColumn> {
    let mut columns = vec![
        CounterColumn::text("Counters", 8, |gpu| phrase(gpu.id().to_string(), Role::Text)),
        errors("PCIe replays", |gpu| Ok(gpu.frame.pcie_errors?.replays)),
        errors("PCIe corrected", |gpu| {
            gpu.frame.pcie_errors?.correctable.ok_or(Missing::Unsupported)
        })
        .rank(2),
        errors("PCIe uncorrectable", |gpu| {
            gpu.frame.pcie_errors?.uncorrectable.ok_or(Missing::Unsupported)
        })
        .rank(2),
        errors("NVLink errors", |gpu| gpu.frame.nvlink_errors()),
        errors("ECC corrected", |gpu| Ok(gpu.frame.health.ecc?.correctable?.gained)),
    ];
    columns.extend(TimeSlowed::CAUSES.map(|cause| {
        let title = format!("slowed by {}", cause.phrase());
        counter(&title, move |gpu| time_slowed(gpu, cause))
    }));
    columns
}

fn counter(title: &str, figure: impl Fn(&Gpu) -> Phrase + 'static) -> CounterColumn {
    CounterColumn::number(title, narrow(title.len()), figure).up_to(WIDEST_COLUMN).rank(1)
}

fn errors(title: &str, count: fn(&Gpu) -> Reading<u64>) -> CounterColumn {
    counter(title, move |gpu| words::error_count(count(gpu)))
}

fn time_slowed(gpu: &Gpu, cause: Slowdown) -> Phrase {
    match gpu.frame.health.time_slowed.and_then(|times| times.by(cause)) {
        Ok(time) if time.is_zero() => phrase(rough_duration(time), Role::Muted),
        Ok(time) if cause.is_trouble() => phrase(rough_duration(time), Role::Warning.bold()),
        reading => words::reading(reading, rough_duration),
    }
}
