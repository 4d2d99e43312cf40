//! The figures of a job's step: its period, and a meter for each thing that it may wait for.

use ratatui::layout::Rect;

use super::shown_job::ShownJob;
use crate::model::job::{Activity, Trace};
use crate::model::{Channel, LinkDirection};
use crate::sample::{Missing, Reading, TrafficSource};
use crate::ui::layout::Cut;
use crate::ui::screens::traffic::channels;
use crate::ui::screens::traffic::gpus::meter_after_figure;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Pen};
use crate::ui::words::{self, Phrase, Qualifier, phrase};
use crate::units::{percent, short_time};

pub const ROWS_IN_TWO_COLUMNS: u16 = 3;
pub const PANEL_HEIGHT: u16 = 2 * ROWS_IN_TWO_COLUMNS + 2;
pub const WIDEST_PANEL: u16 = 72;

const NAME_WIDTH: u16 = 8;
const FIGURE_WIDTH: u16 = 5;
/// This holds ` at 55.1 GB/s` and ` of 4800 GB/s`.
const NOTE_WIDTH: u16 = 13;
/// A row that is narrower than this gives up its note, so that its meter keeps some length.
const LEAST_WIDTH_FOR_NOTE: u16 = 30;
const COLUMN_GAP: u16 = 2;
/// A smaller share is written as `0%`.
const NEGLIGIBLE: f64 = 0.005;

/// A share from 0 to 1, with its name and its meter.
pub struct Share {
    name: &'static str,
    value: Reading<f64>,
    /// This stands before a figure that is not exact.
    sign: &'static str,
    /// These words follow the figure, and say what it is a share of.
    note: String,
    role: Role,
}

impl Share {
    /// The share of the time in which the link to the host copies in one direction. Without a
    /// present trace it is estimated from the mean rate, or else that rate is all there is to give.
    fn of_link(job: &ShownJob<'_>, direction: LinkDirection) -> Self {
        let link = job.analysis.ok().and_then(|analysis| analysis.link_use());
        let used = link.map(|link| direction.of(link.directions));
        let mean = job.activity().and_then(|activity| activity.host);
        let why_not = mean.err().unwrap_or(Missing::Unsupported);
        let is_counted =
            job.analysed_trace().map(Trace::source) == Some(Ok(TrafficSource::Counter));
        Self {
            name: if direction == LinkDirection::In { "In" } else { "Out" },
            value: used.map(|used| used.active_share).ok_or(why_not),
            sign: Qualifier::estimated_if(!is_counted).sign(),
            note: match (used.map(|used| used.active_rate), mean) {
                (Some(Some(rate)), _) => format!("at {} GB/s", rate.figure()),
                (Some(None), _) => "of the time".to_owned(),
                (None, Ok(mean)) => format!("mean {}", direction.of(mean).figure()),
                (None, Err(_)) => String::new(),
            },
            role: Role::Pcie,
        }
    }

    /// The share of the time in which kernels run. Utilisation stands in as the most it can be.
    pub fn of_kernels(job: &ShownJob<'_>) -> Self {
        let value = job.activity().and_then(|activity| activity.most_kernel_share());
        let is_exact = job.activity().is_ok_and(|activity| activity.kernels.is_ok());
        Self {
            name: "Kernels",
            value,
            sign: if is_exact { "" } else { words::AT_MOST },
            note: match value {
                Ok(_) if is_exact => "of the time".to_owned(),
                Ok(_) => "utilisation".to_owned(),
                Err(_) => String::new(),
            },
            role: Role::Kernels,
        }
    }

    pub fn of_nvlink(job: &ShownJob<'_>) -> Self {
        let channel = job.gpu.nvlink_channel();
        let share = Self::of_ceiling("NVLink", job, &channel, |activity| activity.nvlink_share);
        // A GPU without NVLinks has none that are down.
        Self { value: job.gpu.nvlinks().and(share.value), ..share }
    }

    pub fn of_vram(job: &ShownJob<'_>) -> Self {
        Self::of_ceiling("VRAM", job, &job.gpu.vram_channel(), |activity| activity.vram_share)
    }

    fn of_ceiling(
        name: &'static str,
        job: &ShownJob<'_>,
        channel: &Channel,
        share_in: fn(Activity) -> Reading<f64>,
    ) -> Self {
        let value = job.activity().and_then(share_in);
        let ceiling = value.and(channel.ceiling).map(words::ceiling);
        let note = ceiling.map(|ceiling| format!("of {ceiling} GB/s")).unwrap_or_default();
        Self { name, value, sign: channels::mark(channel), note, role: channels::role(channel) }
    }

    fn figure(&self) -> Phrase {
        self.value.map_or_else(words::missing, |share| {
            let ink = if share < NEGLIGIBLE { Role::Muted.into() } else { Role::Text.bold() };
            phrase(format!("{}{}", self.sign, percent(share)), ink)
        })
    }

    /// In a table the figure stands before its meter, as those of the other columns do.
    pub fn write_cell(&self, pen: &mut Pen<'_>) {
        let Phrase { text, ink } = self.figure();
        pen.text(&format!("{text:>width$}", width = FIGURE_WIDTH.into()), ink);
        if let Ok(share) = self.value {
            meter_after_figure(pen, share, self.role);
        }
    }

    fn write_row(&self, pen: &mut Pen<'_>) {
        if pen.room() >= LEAST_WIDTH_FOR_NOTE {
            pen.last(NOTE_WIDTH).skip(1).text(&self.note, Role::Muted);
        }
        pen.field(NAME_WIDTH).text(self.name, self.role);
        let figure_width = if self.value.is_ok() { FIGURE_WIDTH } else { pen.room() };
        pen.last(figure_width).say_right(&self.figure());
        if let Ok(share) = self.value {
            pen.meter(share, self.role);
        }
    }
}

pub fn draw_panel(canvas: &mut Canvas<'_>, panel: Rect, job: &ShownJob<'_>) {
    let mut inside = canvas.titled(panel, "Where the time goes", Role::Text, "");
    write_step(&mut canvas.row(inside.cut_top(1), 0), job);
    write_shares(canvas, inside.cut_top(ROWS_IN_TWO_COLUMNS), &shares_of_time(job));
    write_shares(canvas, inside, &shares_of_ceilings(job));
}

pub fn draw_in_two_columns(canvas: &mut Canvas<'_>, mut area: Rect, job: &ShownJob<'_>) {
    let mut right = area.cut_right(area.width.saturating_sub(COLUMN_GAP) / 2);
    area.cut_right(COLUMN_GAP);
    write_shares(canvas, area, &shares_of_time(job));
    write_step(&mut canvas.row(right.cut_top(1), 0), job);
    write_shares(canvas, right, &shares_of_ceilings(job));
}

fn shares_of_time(job: &ShownJob<'_>) -> [Share; 3] {
    [
        Share::of_link(job, LinkDirection::In),
        Share::of_link(job, LinkDirection::Out),
        Share::of_kernels(job),
    ]
}

fn shares_of_ceilings(job: &ShownJob<'_>) -> [Share; 2] {
    [Share::of_nvlink(job), Share::of_vram(job)]
}

fn write_shares(canvas: &mut Canvas<'_>, area: Rect, shares: &[Share]) {
    for (row, share) in (0..).zip(shares) {
        share.write_row(&mut canvas.row(area, row));
    }
}

fn write_step(pen: &mut Pen<'_>, job: &ShownJob<'_>) {
    pen.field(NAME_WIDTH).text("Step", Role::Text);
    pen.say(&step(job));
}

fn step(job: &ShownJob<'_>) -> Phrase {
    match job.analysed_trace().map(Trace::steps) {
        Some(Some(steps)) => {
            phrase(format!("every {}", short_time(steps.period)), Role::Text.bold())
        }
        Some(None) => phrase("no rhythm seen", Role::Muted),
        None => phrase("needs a trace", Role::Muted),
    }
}
