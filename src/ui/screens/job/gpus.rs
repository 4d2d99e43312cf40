//! The Job tab's table: a row for each GPU, with its verdict and its process.

use ratatui::layout::Rect;

use super::figures::Share;
use super::shown_job::ShownJob;
use crate::model::{Gpu, LinkDirection};
use crate::ui::keymap::Action;
use crate::ui::layout::around;
use crate::ui::screens::scene::Scene;
use crate::ui::screens::traffic::gpus::{channel_meter, title, title_width};
use crate::ui::widgets::{Canvas, Column, Table};

const NARROWEST_METER: u16 = 12;
const WIDEST_METER: u16 = 24;

type JobColumn<'a> = Column<'a, ShownJob<'a>>;

pub fn draw(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>) {
    let rows: Vec<ShownJob<'_>> =
        scene.model.gpus.iter().map(|gpu| ShownJob::of(gpu, scene.view)).collect();
    let table =
        Table::new(canvas, panel, columns(scene)).selectable(scene.gpu_index(), Action::PickGpu);
    table.rows(canvas, &rows, &around(scene.gpu_index(), rows.len(), table.inside().height));
}

fn columns(scene: Scene<'_>) -> Vec<JobColumn<'_>> {
    let gpus = &scene.model.gpus;
    let has_kernel_share = !gpus.iter().all(Gpu::has_only_utilization);
    let mut columns = vec![
        JobColumn::new("GPU", title_width(gpus), move |pen, row| title(pen, row.gpu, scene)),
        JobColumn::text("verdict", 11, ShownJob::verdict_or_lack_of_trace),
        share_column(if has_kernel_share { "Kernels" } else { "Utilisation" }, Share::of_kernels),
        host_column("GB/s in", LinkDirection::In).rank(1),
        host_column("out", LinkDirection::Out).rank(2),
    ];
    if gpus.iter().any(|gpu| gpu.info.has_active_links()) {
        columns.push(share_column("NVLink", Share::of_nvlink).rank(3));
    }
    if gpus.iter().any(|gpu| gpu.traffic.vram.is_ok()) {
        columns.push(share_column("VRAM", Share::of_vram).rank(3));
    }
    columns.push(JobColumn::text("process", 14, ShownJob::process).up_to(80));
    columns
}

fn share_column<'a>(title: &str, share_of: fn(&ShownJob<'_>) -> Share) -> JobColumn<'a> {
    JobColumn::new(title, NARROWEST_METER, move |pen, row| share_of(row).write_cell(pen))
        .up_to(WIDEST_METER)
}

fn host_column<'a>(title: &str, direction: LinkDirection) -> JobColumn<'a> {
    JobColumn::new(title, NARROWEST_METER, move |pen, row| {
        channel_meter(pen, &row.gpu.host_channel(), direction);
    })
    .up_to(WIDEST_METER)
}
