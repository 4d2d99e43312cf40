//! The figures of a job's step: its period, and a meter for each thing that it may wait for.

use ratatui::layout::Rect;

use super::judged::JudgedGpu;
use crate::model::job::Activity;
use crate::model::{Channel, LinkDirection};
use crate::sample::{Duplex, Missing, Reading, TrafficSource};
use crate::ui::layout::Cut;
use crate::ui::screens::traffic::channels;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Pen};
use crate::ui::words::{self, Phrase, Qualifier, phrase};
use crate::units::{percent, short_time};

pub const ROWS_IN_TWO_COLUMNS: u16 = 3;
pub const PANEL_HEIGHT: u16 = 2 * ROWS_IN_TWO_COLUMNS + 2;
pub const WIDEST_PANEL: u16 = 72;

const NAME_WIDTH: u16 = 8;
const SHARE_WIDTH: u16 = 6;
/// This holds ` at 55.1 GB/s` and ` of 4800 GB/s`.
const NOTE_WIDTH: u16 = 13;
const COLUMN_GAP: u16 = 2;

/// A share from 0 to 1, with its name and its meter.
pub struct Share {
    name: &'static str,
    value: Reading<f64>,
    is_estimated: bool,
    /// These words follow the figure, and say what it is a share of.
    note: String,
    role: Role,
}

impl Share {
    /// The share of the time in which the link to the host copies in one direction.
    fn of_link(judged: &JudgedGpu<'_>, direction: LinkDirection) -> Self {
        let trace = judged.analysed_trace();
        let link = judged.analysis.ok().and_then(|analysis| analysis.link_use());
        let used = link.map(|link| one_way(link.directions, direction));
        let mean = judged.activity().and_then(|activity| activity.host);
        Self {
            name: if direction == LinkDirection::In { "In" } else { "Out" },
            value: used
                .map(|used| used.active_share)
                .ok_or(mean.err().unwrap_or(Missing::Unsupported)),
            is_estimated: trace.is_none_or(|trace| trace.source() == Ok(TrafficSource::Window)),
            note: match (used.map(|used| used.active_rate), mean) {
                (Some(Some(rate)), _) => format!("at {} GB/s", rate.figure()),
                (Some(None), _) => "of the time".to_owned(),
                (None, Ok(mean)) => format!("mean {}", one_way(mean, direction).figure()),
                (None, Err(_)) => String::new(),
            },
            role: Role::Pcie,
        }
    }

    /// The share of the time in which kernels run, or else the utilisation under its own name.
    pub fn of_kernels(judged: &JudgedGpu<'_>) -> Self {
        let activity = judged.activity();
        let has_only_utilization = activity
            .is_ok_and(|activity| activity.kernels.is_err() && activity.utilization.is_ok());
        let (name, note) =
            if has_only_utilization { ("Busy", "utilisation") } else { ("Kernels", "of the time") };
        let value = activity.and_then(|activity| activity.most_kernel_share());
        let note = if value.is_ok() { note.to_owned() } else { String::new() };
        Self { name, value, is_estimated: false, note, role: Role::Kernels }
    }

    pub fn of_nvlink(judged: &JudgedGpu<'_>) -> Self {
        let channel = judged.gpu.nvlink_channel();
        let share = Self::of_ceiling("NVLink", judged, &channel, |activity| activity.nvlink_share);
        // A GPU without NVLinks has none that are down.
        Self { value: judged.gpu.nvlinks().and(share.value), ..share }
    }

    pub fn of_vram(judged: &JudgedGpu<'_>) -> Self {
        Self::of_ceiling("VRAM", judged, &judged.gpu.vram_channel(), |activity| activity.vram_share)
    }

    fn of_ceiling(
        name: &'static str,
        judged: &JudgedGpu<'_>,
        channel: &Channel,
        share_in: fn(Activity) -> Reading<f64>,
    ) -> Self {
        let value = judged.activity().and_then(share_in);
        let ceiling = value.and(channel.ceiling).map(words::ceiling);
        let note = ceiling.map(|ceiling| format!("of {ceiling} GB/s")).unwrap_or_default();
        Self {
            name,
            value,
            is_estimated: channel.is_estimated,
            note,
            role: channels::role(channel),
        }
    }

    /// Writes the meter and its figure.
    pub fn write_meter(&self, pen: &mut Pen<'_>) {
        let Ok(share) = self.value.inspect_err(|why| _ = pen.say_right(&words::missing(*why)))
        else {
            return;
        };
        let figure =
            format!("{}{}", Qualifier::estimated_if(self.is_estimated).sign(), percent(share));
        pen.last(SHARE_WIDTH - 1).right(&figure, Role::Text.bold());
        pen.meter(share, self.role);
    }

    fn write_row(&self, pen: &mut Pen<'_>) {
        pen.field(NAME_WIDTH).text(self.name, self.role);
        pen.last(NOTE_WIDTH).skip(1).text(&self.note, Role::Muted);
        self.write_meter(pen);
    }
}

fn one_way<T>(both: Duplex<T>, direction: LinkDirection) -> T {
    if direction == LinkDirection::In { both.rx } else { both.tx }
}

pub fn draw_panel(canvas: &mut Canvas<'_>, panel: Rect, judged: &JudgedGpu<'_>) {
    let mut inside = canvas.titled(panel, "Where the time goes", Role::Text, "");
    write_step(&mut canvas.row(inside.cut_top(1), 0), judged);
    write_shares(canvas, inside.cut_top(ROWS_IN_TWO_COLUMNS), &shares_of_time(judged));
    write_shares(canvas, inside, &shares_of_ceilings(judged));
}

pub fn draw_in_two_columns(canvas: &mut Canvas<'_>, mut area: Rect, judged: &JudgedGpu<'_>) {
    let mut right = area.cut_right(area.width.saturating_sub(COLUMN_GAP) / 2);
    area.cut_right(COLUMN_GAP);
    write_shares(canvas, area, &shares_of_time(judged));
    write_step(&mut canvas.row(right.cut_top(1), 0), judged);
    write_shares(canvas, right, &shares_of_ceilings(judged));
}

fn shares_of_time(judged: &JudgedGpu<'_>) -> [Share; 3] {
    [
        Share::of_link(judged, LinkDirection::In),
        Share::of_link(judged, LinkDirection::Out),
        Share::of_kernels(judged),
    ]
}

fn shares_of_ceilings(judged: &JudgedGpu<'_>) -> [Share; 2] {
    [Share::of_nvlink(judged), Share::of_vram(judged)]
}

fn write_shares(canvas: &mut Canvas<'_>, area: Rect, shares: &[Share]) {
    for (row, share) in (0..).zip(shares) {
        share.write_row(&mut canvas.row(area, row));
    }
}

fn write_step(pen: &mut Pen<'_>, judged: &JudgedGpu<'_>) {
    pen.field(NAME_WIDTH).text("Step", Role::Text);
    pen.say(&step(judged));
}

fn step(judged: &JudgedGpu<'_>) -> Phrase {
    match judged.analysed_trace().map(|trace| trace.steps()) {
        Some(Some(steps)) => {
            phrase(format!("every {}", short_time(steps.period)), Role::Text.bold())
        }
        Some(None) => phrase("no rhythm seen", Role::Muted),
        None => phrase("needs a trace", Role::Muted),
    }
}
