//! The selected GPU's memory over time, stacked by who held it.

use std::iter::repeat_n;
use std::time::Duration;

use ratatui::layout::Rect;

use super::swatches;
use crate::model::{MemoryHolder, Series};
use crate::ui::layout::Cut;
use crate::ui::screens::scene::Scene;
use crate::ui::theme::{Glyphs, Role};
use crate::ui::widgets::chart::{self, Grows};
use crate::ui::widgets::{Canvas, HistoryChart, ValueScale, history_chart};
use crate::ui::words;
use crate::ui::words::Phrase;
use crate::units::{Bytes, narrow, whole};

/// The layers of the chart are listed from the bottom up.
const LAYERS: [MemoryHolder; 4] = MemoryHolder::ALL;
const LEAST_TOP_GIB: f64 = 1.0;
/// Means of one size differ by their rounding, which is far less than this.
const UNSEEN_GIB: f64 = 1e-5;

/// One column of the chart. Its heights are in GiB.
struct MemoryStack {
    upper_edges: [f64; LAYERS.len()],
    is_gap: bool,
}

struct StackCell {
    glyph: char,
    role: Role,
}

impl MemoryStack {
    /// `layers` holds each layer's mean size in bytes.
    fn of(layers: [Option<f64>; LAYERS.len()]) -> Self {
        let mut height = 0.0;
        let upper_edges = layers.map(|bytes| {
            height += bytes.unwrap_or(0.0) / Bytes::gib(1).as_f64();
            height
        });
        Self { upper_edges, is_gap: layers[0].is_none() }
    }

    fn height(&self) -> f64 {
        self.upper_edges[LAYERS.len() - 1]
    }

    fn is_like(&self, other: &Self) -> bool {
        let mut edges = self.upper_edges.iter().zip(&other.upper_edges);
        self.is_gap == other.is_gap && edges.all(|(one, other)| (one - other).abs() < UNSEEN_GIB)
    }

    /// Whatever was measured leaves a mark at the lowest level.
    fn cell(&self, floor: f64, gib_per_row: f64, level: u16, glyphs: Glyphs) -> StackCell {
        if self.is_gap || (level > 0 && self.height() <= floor) {
            return StackCell { glyph: ' ', role: Role::Text };
        }
        let swatch = swatches::of(self.holder_between(floor, floor + gib_per_row));
        let glyph = match whole::<u8>((self.height() - floor) / gib_per_row * 8.0) {
            8.. => swatch.glyph,
            eighths => chart::rising(eighths.max((level == 0).into()), glyphs),
        };
        StackCell { glyph, role: swatch.role }
    }

    /// A cell shows only one layer, so it takes the one in the middle of its filled part.
    fn holder_between(&self, floor: f64, ceiling: f64) -> MemoryHolder {
        let middle = f64::midpoint(floor, self.height().min(ceiling));
        LAYERS[self.upper_edges.iter().position(|edge| *edge > middle).unwrap_or(0)]
    }
}

pub fn draw(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>) {
    let memory = scene.gpu.frame.memory;
    let Phrase { text: used, .. } =
        words::reading(memory, |memory| format!("{} used", memory.used));
    let mut inside = canvas.panel(panel, "", Role::Text);
    let mut edge = canvas.top_edge(panel);
    edge.text(&format!(" {} memory ", scene.gpu.id()), Role::Memory.bold());
    edge.text("GiB ", Role::Muted).caption(&used, Role::Muted);

    let axis = inside.cut_bottom(1);
    let (plot, span) = (HistoryChart::plot_area(inside), scene.state.span(scene.model));
    let stacks = stacks(scene, span, plot.width.into());
    let highest = stacks.iter().map(MemoryStack::height).fold(0.0, f64::max);
    if let Some(scale) = ValueScale::one_sided(highest.max(LEAST_TOP_GIB), plot.height) {
        history_chart::draw_value_axis(canvas, inside, scale, Grows::Up);
        let filled_rows: u16 = whole(highest / scale.value_at(1) + 1.0);
        // Memory seldom changes, so columns that look alike are worked out only once.
        let runs: Vec<&[MemoryStack]> = stacks.chunk_by(MemoryStack::is_like).collect();
        for level in 0..plot.height.min(filled_rows) {
            draw_level(canvas, plot, &runs, scale.value_at(1), level);
        }
    }
    let per_cell = chart::values_per_cell(canvas.theme.glyphs);
    let heights = stacks.iter().map(|stack| (!stack.is_gap).then(|| stack.height()));
    let values: Vec<Option<f64>> = heights.flat_map(|height| repeat_n(height, per_cell)).collect();
    history_chart::draw_time_axis(canvas, axis, &values, Role::Memory);
    history_chart::write_ages(canvas, panel, plot, span);
}

fn stacks(scene: Scene<'_>, span: Duration, count: usize) -> Vec<MemoryStack> {
    let (history, end) = (&scene.gpu.history, scene.model.now());
    let layers = LAYERS.map(|holder| history.columns(Series::Memory(holder), end, span, count));
    (0..count).map(|column| MemoryStack::of(layers.each_ref().map(|layer| layer[column]))).collect()
}

/// Draws the row that is `level` rows above the axis. Heights are measured from the axis's line,
/// which runs through the middle of its row, so that a stack ends level with the tick for its size.
fn draw_level(
    canvas: &mut Canvas<'_>,
    area: Rect,
    runs: &[&[MemoryStack]],
    gib_per_row: f64,
    level: u16,
) {
    let floor = (f64::from(level) + 0.5) * gib_per_row;
    let brightness = f64::from(level + 1) / f64::from(area.height);
    let glyphs = canvas.theme.glyphs;
    let mut pen = canvas.row(area, area.height - 1 - level);
    for run in runs {
        let StackCell { glyph, role } = run[0].cell(floor, gib_per_row, level, glyphs);
        pen.repeat(glyph, narrow(run.len()), role.shade(brightness));
    }
}
