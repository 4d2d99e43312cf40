//! The line that points to the Job tab while a job mostly does not compute.

use ratatui::layout::Rect;

use crate::model::facts::StarvedGpu;
use crate::sample::GpuId;
use crate::ui::keymap::Action;
use crate::ui::layout::Cut;
use crate::ui::screens::scene::Scene;
use crate::ui::tab::Tab;
use crate::ui::theme::Role;
use crate::ui::widgets::Canvas;
use crate::ui::words;
use crate::units::percent;

/// This holds ` Why? 6 Job `.
const POINTER_WIDTH: u16 = 12;

/// Takes a row from the top of `area`, if there is something to say.
pub fn draw(canvas: &mut Canvas<'_>, area: &mut Rect, scene: Scene<'_>) {
    let Some(worst) = scene.state.most_starved() else { return };
    let line = area.cut_top(1);
    let mut pen = canvas.row(line, 0);
    let mut pointer = pen.last(POINTER_WIDTH);
    pointer.text(" Why? ", Role::Text).text(&Tab::Job.number().to_string(), Role::Key.bold());
    pointer.skip(1).text(Tab::Job.name(), Role::Text);
    pen.skip(1).text(&describe(worst, &scene.state.starved), Role::Warning.bold());
    canvas.on_click(line, Action::ShowJobOn(worst.gpu));
}

fn describe(worst: &StarvedGpu, all: &[StarvedGpu]) -> String {
    let doing = if worst.is_utilization { "is busy" } else { "computes" };
    let finding = format!("{} {doing} for only {} of the time", worst.gpu, percent(worst.share));
    let others: Vec<GpuId> =
        all.iter().map(|starved| starved.gpu).filter(|gpu| *gpu != worst.gpu).collect();
    match worst.siblings_share {
        _ if !others.is_empty() => format!("{finding}; also low: {}.", words::gpu_list(&others)),
        Some(share) => format!("{finding}, its siblings for {}.", percent(share)),
        None => format!("{finding}."),
    }
}
