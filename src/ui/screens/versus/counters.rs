//! What the GPU's own counters see during the comparison, which shows the wire that carries a copy.

use std::time::Duration;

use ratatui::layout::Rect;

use crate::model::{Channel, Gpu, History, LinkDirection, Series, WireKind};
use crate::ui::layout::side_by_side;
use crate::ui::screens::scene::Scene;
use crate::ui::screens::traffic::channels;
use crate::ui::state::versus::{Comparison, Versus};
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, HistoryChart, Pen, history_chart};
use crate::ui::words::{self, Phrase, phrase};
use crate::units::{Moment, Rate, narrow};

/// The axis reaches at least this high, so that an idle link's trickle is not blown up.
const LEAST_REACH: Rate = Rate::gb(1.0);
/// The charts widen in these steps to hold the runs, until they reach the span that the user chose.
const SPAN_STEP_SECONDS: u64 = 5;
const WIDTH_OF_A_FIGURE: u16 = 6;
/// This holds ` now ~40.8  peak ~40.8 `.
const ROOM_FOR_TWO_FIGURES: u16 = 23;

/// The counters of the GPU that sends the copy, or that receives it from the host.
pub struct CopyCounters<'a> {
    gpu: &'a Gpu,
    direction: LinkDirection,
    history: &'a History,
    end: Moment,
    span: Duration,
    /// What the counters saw before the first run is left out, since it is some other job's traffic.
    first_run: Option<Moment>,
    /// The history is the one that was kept when the comparison ended.
    is_kept: bool,
}

impl<'a> CopyCounters<'a> {
    pub fn new(scene: Scene<'a>, versus: &'a Versus) -> Self {
        let gpu = scene.model.gpu(versus.gpu).unwrap_or(scene.gpu);
        let kept = versus.kept_history.as_ref();
        let end = kept.map_or(scene.model.now(), |kept| kept.end);
        let steps =
            versus.first_run.map(|first| end.since(first).as_secs() / SPAN_STEP_SECONDS + 1);
        let fitting =
            steps.map_or(Duration::MAX, |steps| Duration::from_secs(steps * SPAN_STEP_SECONDS));
        Self {
            gpu,
            direction: match versus.comparison {
                Comparison::Route => LinkDirection::Out,
                Comparison::Memory => LinkDirection::In,
            },
            history: kept.map_or(&gpu.history, |kept| &kept.history),
            end,
            span: scene.state.span(scene.model).min(fitting),
            first_run: versus.first_run,
            is_kept: kept.is_some(),
        }
    }

    fn channels(&self) -> Vec<Channel> {
        let nvlink = self.gpu.info.has_active_links().then(|| self.gpu.nvlink_channel());
        nvlink.into_iter().chain([self.gpu.host_channel()]).collect()
    }

    fn wire_name(&self, channel: &Channel) -> &'static str {
        match channel.id.wire {
            WireKind::Nvlink => "NVLink",
            _ => words::route_name(self.gpu.info.host_route()),
        }
    }

    fn subject(&self) -> String {
        let way = if self.direction == LinkDirection::Out { "out of" } else { "into" };
        format!("{way} {}", self.gpu.id())
    }

    /// Writes the present rates on one row, for a window that has no room for charts.
    pub fn write_line(&self, pen: &mut Pen<'_>) {
        let (lead, channels) = (format!("GB/s {}:", self.subject()), self.channels());
        let names: u16 =
            narrow(channels.iter().map(|wire| self.wire_name(wire).len() + 2).sum::<usize>());
        let width =
            narrow::<u16>(lead.len()) + names + WIDTH_OF_A_FIGURE * narrow::<u16>(channels.len());
        pen.skip(pen.room().saturating_sub(width) / 2).text(&lead, Role::Muted);
        for channel in &channels {
            pen.skip(2).text(self.wire_name(channel), channels::role(channel));
            pen.field(WIDTH_OF_A_FIGURE).skip(1).say(&self.present_rate(channel));
        }
    }

    fn present_rate(&self, channel: &Channel) -> Phrase {
        let rate = channel.rate(self.direction);
        rate.map_or_else(words::missing, |rate| phrase(figure(channel, rate), Role::Text.bold()))
    }

    /// Draws a chart for each wire, all on one scale, so that their heights can be compared.
    pub fn draw_charts(&self, canvas: &mut Canvas<'_>, area: Rect) {
        let channels = self.channels();
        let reach = channels.iter().map(|channel| self.peak(channel)).fold(LEAST_REACH, Rate::max);
        for (panel, channel) in side_by_side(area, channels.len()).zip(&channels) {
            self.draw_chart(canvas, panel, channel, reach);
        }
    }

    fn series(&self, channel: &Channel) -> Series {
        Series::Traffic(channel.id, self.direction)
    }

    fn peak(&self, channel: &Channel) -> Rate {
        let span = self.first_run.map_or(self.span, |first| self.end.since(first).min(self.span));
        let summary = self.history.summary(self.series(channel), self.end, span);
        Rate(summary.map_or(0.0, |summary| summary.peak))
    }

    /// The columns are in GB/s.
    fn columns(&self, channel: &Channel, count: usize) -> Vec<Option<f64>> {
        let mut rates = self.history.columns(self.series(channel), self.end, self.span, count);
        let first_run =
            self.first_run.and_then(|first| History::column_of(first, self.end, self.span, count));
        rates[..first_run.unwrap_or(0)].fill(None);
        rates.into_iter().map(|rate| rate.map(|rate| Rate(rate).in_gb())).collect()
    }

    /// While the copies run, the present rate comes first, and the peak follows if there is `room`.
    fn caption(&self, channel: &Channel, room: u16) -> String {
        let peak = format!("peak {}", figure(channel, self.peak(channel)));
        let now = format!("now {}", self.present_rate(channel).text);
        match room {
            _ if self.is_kept => peak,
            ROOM_FOR_TWO_FIGURES.. => format!("{now}  {peak}"),
            _ => now,
        }
    }

    fn draw_chart(&self, canvas: &mut Canvas<'_>, panel: Rect, channel: &Channel, reach: Rate) {
        let (inside, role) = (canvas.panel(panel, "", Role::Text), channels::role(channel));
        let title = format!(" {} {} ", self.wire_name(channel), self.subject());
        let mut edge = canvas.top_edge(panel);
        edge.text(&title, role.bold()).text("GB/s ", Role::Muted);
        edge.caption(&self.caption(channel, edge.room()), Role::Text);

        let above = self.columns(channel, HistoryChart::value_count(canvas, inside));
        let chart = HistoryChart { above: &above, below: None, reach: reach.in_gb(), role };
        let axis = chart.draw(canvas, inside);
        let newest = if self.is_kept { "end of the run" } else { "now" };
        history_chart::write_ages_until(canvas, panel, axis, self.span, newest);
    }
}

fn figure(channel: &Channel, rate: Rate) -> String {
    format!("{}{}", channels::mark(channel), rate.figure())
}
