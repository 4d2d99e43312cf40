//! Charts of a channel's history. In and out are mirrored about one axis.

use std::time::Duration;

use ratatui::layout::Rect;

use super::channels;
use crate::model::{Channel, Gpu, History, LinkDirection, Port, Series, SeriesSummary, WireKind};
use crate::sample::{EventKind, TrafficSource};
use crate::ui::layout::Cut;
use crate::ui::screens::scene::Scene;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, HistoryChart, Pen, chart, history_chart};
use crate::ui::words::{self, Phrase, phrase};
use crate::units::{Moment, Rate, narrow};

/// In a lower panel the figures lie over the chart, whose rows are too few to spare.
const LEAST_HEIGHT_FOR_ROWS_OF_FIGURES: u16 = 7;

/// Draws the selected GPU's link to the host, and its NVLink beside that if it has any.
pub fn both(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    if scene.gpu.info.has_active_links() {
        ChannelChart::of_nvlink(scene).draw(canvas, area.cut_right(area.width / 2));
    }
    ChannelChart::of_host_link(scene).draw(canvas, area);
}

/// One channel of the scene's GPU or of a network port, over the span that the user has chosen.
pub struct ChannelChart<'a> {
    scene: Scene<'a>,
    channel: Channel,
    history: &'a History,
    title: String,
    what_is_counted: String,
    /// The axis reaches at least this far. Charts of one height share a scale if this is the
    /// highest [`ChannelChart::peak`] among them.
    pub least_reach: Rate,
    pub end: Moment,
    pub span: Duration,
}

impl<'a> ChannelChart<'a> {
    pub fn of_host_link(scene: Scene<'a>) -> Self {
        let gpu = scene.gpu;
        let name = words::route_name(gpu.info.host_route());
        Self::new(scene, gpu.host_channel(), name, describe_host_counter(gpu))
    }

    pub fn of_nvlink(scene: Scene<'a>) -> Self {
        Self::new(scene, scene.gpu.nvlink_channel(), "NVLink", "payload".to_owned())
    }

    pub fn of_vram(scene: Scene<'a>) -> Self {
        Self::new(scene, scene.gpu.vram_channel(), "VRAM", "read + write".to_owned())
    }

    pub fn of_port(scene: Scene<'a>, port: &'a Port) -> Self {
        let speed = port.frame.speed.map(|speed| speed.to_string()).unwrap_or_default();
        let title = port.info.name.to_string();
        Self { history: &port.history, title, ..Self::new(scene, port.channel(), "", speed) }
    }

    fn new(
        scene: Scene<'a>,
        channel: Channel,
        wire_name: &'static str,
        what_is_counted: String,
    ) -> Self {
        let (end, span) = (scene.model.now(), scene.state.span(scene.model));
        let least_reach = channels::least_reach(channel.id.wire);
        let (history, title) = (&scene.gpu.history, format!("{} {wire_name}", scene.gpu.id()));
        Self { scene, channel, history, title, what_is_counted, least_reach, end, span }
    }

    /// The highest rate of any frame in the span, in either direction. A column is the mean of its
    /// frames, so none is higher.
    pub fn peak(&self) -> Rate {
        let directions = self.channel.id.wire.directions().iter();
        let summaries = directions.filter_map(|direction| self.summary(*direction));
        Rate(summaries.map(|summary| summary.peak).fold(0.0, f64::max))
    }

    pub fn draw(&self, canvas: &mut Canvas<'_>, panel: Rect) {
        let inside = self.draw_frame(canvas, panel);
        let is_mirrored = self.channel.id.wire != WireKind::Vram;
        let count = HistoryChart::value_count(canvas, inside);
        let outbound = is_mirrored.then(|| self.columns(LinkDirection::Out, count));
        let chart = HistoryChart {
            above: &self.columns(LinkDirection::In, count),
            below: outbound.as_deref(),
            reach: self.peak().max(self.least_reach).in_gb(),
            role: channels::role(&self.channel),
        };
        let axis = chart.draw(canvas, area_between_figures(inside, is_mirrored));
        if self.channel.id.wire != WireKind::Network {
            self.mark_loads(canvas, axis, count);
        }
        history_chart::write_ages(canvas, panel, axis, self.span);

        let figures = HistoryChart::plot_area(inside);
        if is_mirrored {
            let last_row = figures.height.saturating_sub(1);
            self.write_figures(&mut canvas.row(figures, 0), "in", LinkDirection::In);
            self.write_figures(&mut canvas.row(figures, last_row), "out", LinkDirection::Out);
        } else {
            self.write_figures(&mut canvas.row(figures, 0), "now", LinkDirection::In);
        }
    }

    /// Draws the border with the title, the unit and the ceiling, and returns the area inside it.
    fn draw_frame(&self, canvas: &mut Canvas<'_>, panel: Rect) -> Rect {
        let inside = canvas.panel(panel, "", Role::Text);
        let title = format!(" {} ", self.title);
        let mut edge = canvas.top_edge(panel);
        edge.text(&title, channels::role(&self.channel).bold()).text("GB/s ", Role::Muted);
        edge.caption(&self.what_is_counted, Role::Muted);
        if let Ok(ceiling) = self.channel.ceiling {
            let caption = format!("ceiling {}", words::ceiling(ceiling));
            // A piece of the border stays on both sides of it.
            edge.skip(1).last(1);
            edge.caption(&caption, Role::Muted);
        }
        inside
    }

    fn series(&self, direction: LinkDirection) -> Series {
        Series::Traffic(self.channel.id, direction)
    }

    fn summary(&self, direction: LinkDirection) -> Option<SeriesSummary> {
        self.history.summary(self.series(direction), self.end, self.span)
    }

    /// The columns are in GB/s.
    fn columns(&self, direction: LinkDirection, count: usize) -> Vec<Option<f64>> {
        let rates = self.history.columns(self.series(direction), self.end, self.span, count);
        rates.into_iter().map(|rate| rate.map(|rate| Rate(rate).in_gb())).collect()
    }

    fn write_figures(&self, pen: &mut Pen<'_>, label: &str, direction: LinkDirection) {
        let Phrase { text: now, ink } = match self.channel.rate(direction) {
            Ok(rate) => phrase(self.figure(rate), Role::Text.bold()),
            Err(why) => words::missing(why),
        };
        pen.text(&format!("{label:3}"), channels::role(&self.channel));
        pen.text(&format!("{now:>5} "), ink);
        if let Some(summary) = self.summary(direction) {
            write_if_it_fits(pen, "mean", &self.figure(Rate(summary.mean)));
            write_if_it_fits(pen, "peak", &self.figure(Rate(summary.peak)));
        }
    }

    fn figure(&self, rate: Rate) -> String {
        format!("{}{}", channels::mark(&self.channel), rate.figure())
    }

    /// Marks where each of our loads on this GPU started and stopped.
    fn mark_loads(&self, canvas: &mut Canvas<'_>, axis: Rect, value_count: usize) {
        let per_cell = chart::values_per_cell(canvas.theme.glyphs);
        for (kind, glyph) in [(EventKind::LoadStop, '◂'), (EventKind::LoadStart, '▸')] {
            let columns = (self.scene.model.journal.of_kind(kind))
                .filter(|event| event.gpus.contains(&self.scene.gpu.id()))
                .filter_map(|event| History::column_of(event.at, self.end, self.span, value_count));
            for column in columns {
                let mut pen = canvas.row(axis, 0);
                pen.skip(narrow(column / per_cell)).repeat(glyph, 1, Role::Text.bold());
            }
        }
    }
}

fn describe_host_counter(gpu: &Gpu) -> String {
    let counted = if gpu.info.c2c.is_none() { "wire" } else { "payload" };
    match gpu.frame.host_traffic.map(|host| host.source) {
        Err(_) => counted.to_owned(),
        Ok(TrafficSource::Gpm) => format!("{counted}, GPM"),
        Ok(TrafficSource::Counter) => format!("{counted}, counter"),
        Ok(TrafficSource::Window) => "~ estimate".to_owned(),
    }
}

fn write_if_it_fits(pen: &mut Pen<'_>, name: &str, figure: &str) {
    if pen.fits(&format!(" {name} {figure}")) {
        pen.text(&format!(" {name} "), Role::Muted).glyphs(figure.chars().chain([' ']), Role::Text);
    }
}

fn area_between_figures(mut area: Rect, is_mirrored: bool) -> Rect {
    if !is_mirrored {
        area.cut_top(1);
    } else if area.height >= LEAST_HEIGHT_FOR_ROWS_OF_FIGURES {
        area.cut_top(1);
        area.cut_bottom(1);
    } else if area.height.is_multiple_of(2) {
        // A mirrored chart has an odd height, which leaves one row over.
        area.cut_top(1);
    }
    area
}
