//! The selected GPU's memory over time, stacked by who held it.

use ratatui::layout::Rect;

use super::account::{OWN, PROCESSES, RESERVE, UNATTRIBUTED};
use crate::model::Series;
use crate::ui::screens::Scene;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, chart};
use crate::ui::words;
use crate::units::{Bytes, rough_duration, whole};

const LAYERS: [(Series, (char, Role)); 4] = [
    (Series::MemoryReserved, RESERVE),
    (Series::MemoryProcesses, PROCESSES),
    (Series::MemoryOwn, OWN),
    (Series::MemoryUnattributed, UNATTRIBUTED),
];

pub fn draw(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>) {
    let used = words::reading(scene.gpu.frame.memory, |memory| format!("{} used", memory.used)).0;
    let inside = canvas.titled(panel, &format!("{} memory", scene.gpu.id()), Role::Memory, &used);
    let (span, count) = (scene.state.span(scene.model), usize::from(inside.width));
    let layers =
        LAYERS.map(|(series, _)| scene.gpu.history.columns(series, scene.model.now(), span, count));
    // The upper edge of each layer, in GiB.
    let edges = |column: usize| {
        let mut sum = 0.0;
        layers.each_ref().map(|layer| {
            sum += layer[column].unwrap_or(0.0) / Bytes::gib(1).as_f64();
            sum
        })
    };
    let stacks: Vec<[f64; 4]> = (0..count).map(edges).collect();
    let peak = stacks.iter().map(|stack| stack[3]).fold(0.0, f64::max);
    let top =
        chart::axis_top(peak, 1.0, scene.gpu.frame.memory.ok().map(|memory| memory.total.in_gib()));

    let (step, glyphs) = (top / f64::from(inside.height.max(1)), canvas.theme.glyphs);
    for level in 0..inside.height {
        let floor = f64::from(level) * step;
        let mut pen = canvas.row(inside, inside.height - 1 - level);
        for (stack, measured) in stacks.iter().zip(&layers[0]) {
            let eighths: u8 = whole((stack[3] - floor) / step * 8.0);
            let middle = f64::midpoint(floor, stack[3].min(floor + step));
            let (glyph, role) = LAYERS[stack.iter().position(|edge| *edge > middle).unwrap_or(0)].1;
            let ink = role.shade(f64::from(level + 1) / f64::from(inside.height));
            match (eighths, level, measured) {
                (0, 0, None) => pen.repeat('·', 1, Role::Faint),
                (0, 1.., _) => pen.skip(1),
                (8.., ..) => pen.repeat(glyph, 1, ink),
                _ => pen.repeat(chart::rising(eighths.max(1), glyphs), 1, ink),
            };
        }
    }
    canvas
        .bottom_edge(panel)
        .text(&format!(" {} × {top:.0} GiB ", rough_duration(span)), Role::Muted);
}
