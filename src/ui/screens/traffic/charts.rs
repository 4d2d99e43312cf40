//! Charts of a channel's history. In and out are mirrored about one axis.

use ratatui::layout::Rect;

use super::channels;
use crate::model::{Channel, Gpu, History, LinkDirection, Series, SeriesSummary};
use crate::sample::{EventKind, TrafficSource};
use crate::ui::layout::Cut;
use crate::ui::screens::scene::Scene;
use crate::ui::theme::Role;
use crate::ui::widgets::chart::{self, Grows};
use crate::ui::widgets::{Canvas, Pen};
use crate::ui::words::Phrase;
use crate::ui::words::{self, phrase};
use crate::units::{Rate, narrow, rough_duration};

/// An axis reaches at least this high, so that an idle link's trickle is not blown up into a chart.
const LEAST_TOP: Rate = Rate::gb(1.0);
const LEAST_VRAM_TOP: Rate = Rate::gb(100.0);
/// In a lower panel the figures lie over the chart, whose rows are too few to spare.
const LEAST_HEIGHT_FOR_ROWS_OF_FIGURES: u16 = 9;

/// Draws the selected GPU's link to the host, and its NVLink beside that if it has any.
pub fn both(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    if scene.gpu.info.has_active_links() {
        nvlink_chart(scene.gpu).draw_mirrored(canvas, area.cut_right(area.width / 2), scene);
    }
    host_chart(scene.gpu).draw_mirrored(canvas, area, scene);
}

pub fn vram(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>) {
    vram_chart(scene.gpu).draw_one_way(canvas, panel, scene, LEAST_VRAM_TOP);
}

fn host_chart(gpu: &Gpu) -> ChannelChart<'_> {
    let counted = if gpu.info.c2c.is_none() { "wire" } else { "payload" };
    ChannelChart {
        channel: gpu.host_channel(),
        history: &gpu.history,
        wire_name: words::route_name(gpu.info.host_route()),
        what_is_counted: match gpu.frame.host_traffic.map(|host| host.source) {
            Err(_) => counted.to_owned(),
            Ok(TrafficSource::Gpm) => format!("{counted}, GPM"),
            Ok(TrafficSource::Counter) => format!("{counted}, counter"),
            Ok(TrafficSource::Window) => "~ estimate".to_owned(),
        },
    }
}

fn nvlink_chart(gpu: &Gpu) -> ChannelChart<'_> {
    ChannelChart {
        channel: gpu.nvlink_channel(),
        history: &gpu.history,
        wire_name: "NVLink",
        what_is_counted: "payload".to_owned(),
    }
}

fn vram_chart(gpu: &Gpu) -> ChannelChart<'_> {
    ChannelChart {
        channel: gpu.vram_channel(),
        history: &gpu.history,
        wire_name: "VRAM",
        what_is_counted: "read + write".to_owned(),
    }
}

struct ChannelChart<'a> {
    channel: Channel,
    history: &'a History,
    wire_name: &'static str,
    what_is_counted: String,
}

/// One direction of a channel, over the span on screen.
struct DirectionHistory {
    direction: LinkDirection,
    summary: Option<SeriesSummary>,
    values: Vec<Option<f64>>,
}

impl DirectionHistory {
    fn peak(&self) -> f64 {
        self.values.iter().flatten().copied().fold(0.0, f64::max)
    }
}

impl ChannelChart<'_> {
    fn draw_mirrored(&self, canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>) {
        let role = channels::role(&self.channel);
        let inside = self.draw_frame(canvas, panel, "GB/s each way");
        let count = value_count(canvas, inside);
        let inbound = self.direction_history(scene, LinkDirection::In, count);
        let outbound = self.direction_history(scene, LinkDirection::Out, count);
        let top = self.axis_top(inbound.peak().max(outbound.peak()), LEAST_TOP);

        let mut plot = mirrored_plot_area(inside);
        let half = plot.height / 2;
        chart::filled(canvas, plot.cut_top(half), &inbound.values, top.0, Grows::Up, role);
        chart::filled(canvas, plot.cut_bottom(half), &outbound.values, top.0, Grows::Down, role);
        time_axis(canvas, plot, scene, &inbound.values, role);
        let last_row = inside.height.saturating_sub(1);
        self.write_figures(&mut canvas.row(inside, 0), "in", &inbound);
        self.write_figures(&mut canvas.row(inside, last_row), "out", &outbound);
        self.write_scale(canvas, panel, scene, top);
    }

    fn draw_one_way(
        &self,
        canvas: &mut Canvas<'_>,
        panel: Rect,
        scene: Scene<'_>,
        least_top: Rate,
    ) {
        let role = channels::role(&self.channel);
        let mut inside = self.draw_frame(canvas, panel, "GB/s");
        let history = self.direction_history(scene, LinkDirection::In, value_count(canvas, inside));
        let top = self.axis_top(history.peak(), least_top);
        self.write_figures(&mut canvas.row(inside.cut_top(1), 0), "now", &history);
        time_axis(canvas, inside.cut_bottom(1), scene, &history.values, role);
        chart::filled(canvas, inside, &history.values, top.0, Grows::Up, role);
        self.write_scale(canvas, panel, scene, top);
    }

    /// Draws the border with the title and the ceiling, and returns the area inside it.
    fn draw_frame(&self, canvas: &mut Canvas<'_>, panel: Rect, unit: &str) -> Rect {
        let title = format!("{} {}", self.channel.id.device, self.wire_name);
        let ceiling = self.channel.ceiling.map(|rate| format!("{} {unit}", words::ceiling(rate)));
        canvas.titled(panel, &title, channels::role(&self.channel), &ceiling.unwrap_or_default())
    }

    fn direction_history(
        &self,
        scene: Scene<'_>,
        direction: LinkDirection,
        count: usize,
    ) -> DirectionHistory {
        let series = Series::Traffic(self.channel.id, direction);
        let (end, span) = (scene.model.now(), scene.state.span(scene.model));
        DirectionHistory {
            direction,
            summary: self.history.summary(series, end, span),
            values: self.history.columns(series, end, span, count),
        }
    }

    fn axis_top(&self, peak: f64, least: Rate) -> Rate {
        Rate(chart::axis_top(peak, least.0, self.channel.ceiling.ok().map(|rate| rate.0)))
    }

    fn write_figures(&self, pen: &mut Pen<'_>, label: &str, history: &DirectionHistory) {
        let Phrase { text: now, ink } = match self.channel.rate(history.direction) {
            Ok(rate) => phrase(self.figure(rate), Role::Text.bold()),
            Err(why) => words::missing(why),
        };
        pen.text(&format!("{label:3}"), channels::role(&self.channel));
        pen.text(&format!("{now:>5} "), ink);
        if let Some(summary) = history.summary {
            write_if_it_fits(pen, "mean", &self.figure(Rate(summary.mean)));
            write_if_it_fits(pen, "peak", &self.figure(Rate(summary.peak)));
        }
    }

    fn figure(&self, rate: Rate) -> String {
        format!("{}{}", channels::mark(&self.channel), rate.figure())
    }

    fn write_scale(&self, canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>, top: Rate) {
        let span = rough_duration(scene.state.span(scene.model));
        let scale = format!(" {span} × {} GB/s ", words::ceiling(top));
        let mut edge = canvas.bottom_edge(panel);
        edge.caption(&self.what_is_counted, Role::Muted).text(&scale, Role::Muted);
    }
}

fn write_if_it_fits(pen: &mut Pen<'_>, name: &str, figure: &str) {
    if pen.fits(&format!(" {name} {figure}")) {
        pen.text(&format!(" {name} "), Role::Muted).glyphs(figure.chars().chain([' ']), Role::Text);
    }
}

fn value_count(canvas: &Canvas<'_>, area: Rect) -> usize {
    usize::from(area.width) * chart::values_per_cell(canvas.theme.glyphs)
}

/// The area has an odd height, so that the axis has as many rows above it as below.
fn mirrored_plot_area(mut area: Rect) -> Rect {
    if area.height >= LEAST_HEIGHT_FOR_ROWS_OF_FIGURES {
        area.cut_top(1);
        area.cut_bottom(1);
    }
    area.cut_top(1 - area.height % 2);
    area
}

/// Draws the axis, with a mark where each of our loads on the selected GPU started and stopped.
fn time_axis(
    canvas: &mut Canvas<'_>,
    area: Rect,
    scene: Scene<'_>,
    values: &[Option<f64>],
    role: Role,
) {
    chart::axis(canvas, area, values, role);
    let (end, span) = (scene.model.now(), scene.state.span(scene.model));
    let per_cell = chart::values_per_cell(canvas.theme.glyphs);
    for (kind, glyph) in [(EventKind::LoadStop, '◂'), (EventKind::LoadStart, '▸')] {
        let columns = (scene.model.journal.of_kind(kind))
            .filter(|event| event.gpus.contains(&scene.gpu.id()))
            .filter_map(|event| History::column_of(event.at, end, span, values.len()));
        for column in columns {
            canvas.row(area, 0).skip(narrow(column / per_cell)).repeat(glyph, 1, Role::Text.bold());
        }
    }
}
