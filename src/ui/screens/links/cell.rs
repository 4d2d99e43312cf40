//! One NVLink as a cell of the grid: its state, its load and its errors.

use crate::model::facts::LinkShortfall;
use crate::model::{Gpu, Model};
use crate::sample::{Duplex, FarEnd, GpuId, LinkErrors, LinkInfo, LinkState};
use crate::ui::theme::{Glyphs, Role};
use crate::ui::widgets::Pen;
use crate::ui::widgets::chart::rising;
use crate::units::{Rate, whole};

/// From this width a cell has room for its rate, and from the next for the GPU at its far end too.
pub const WIDTH_WITH_RATE: u16 = 6;
pub const WIDTH_WITH_FAR_END: u16 = 11;

#[derive(Clone, Copy, PartialEq)]
pub enum LinkCondition {
    /// The rate is that of the busier direction, and the share is of the link's speed.
    Carrying {
        rate: Rate,
        share: f64,
    },
    /// It is up, and its counters could not be read.
    Unread,
    Asleep,
    /// It has gained this many errors since watching began.
    Errors(u64),
    Down,
    /// It is not up, and nothing says that it should be.
    Unwired,
}

impl LinkCondition {
    /// The sign of this condition and its meaning, unless it is drawn as a bar.
    pub fn legend(self) -> Option<&'static str> {
        Some(match self {
            Self::Carrying { .. } => return None,
            Self::Unread => "○ up, not read",
            Self::Asleep => "z asleep",
            Self::Errors(_) => "! errors",
            Self::Down => "✗ down",
            Self::Unwired => "– not wired",
        })
    }
}

pub struct LinkCell {
    pub condition: LinkCondition,
    far_gpu: Option<GpuId>,
}

impl LinkCell {
    pub fn of(
        model: &Model,
        gpu: &Gpu,
        link: &LinkInfo,
        shortfall: Option<&LinkShortfall>,
    ) -> Self {
        let condition = match shortfall {
            _ if link.active => condition_while_up(gpu, link),
            Some(shortfall) if should_be_up(model, gpu, link, shortfall) => LinkCondition::Down,
            _ => LinkCondition::Unwired,
        };
        let far_gpu = match link.far_end {
            FarEnd::Gpu(other) if link.active => Some(other),
            _ => None,
        };
        Self { condition, far_gpu }
    }

    pub fn leads_to_a_gpu(&self) -> bool {
        self.far_gpu.is_some()
    }

    /// The pen's last column stays empty, to keep cells apart, unless it is the only one.
    pub fn draw(&self, pen: &mut Pen<'_>, glyphs: Glyphs) {
        let width = pen.room();
        pen.last(u16::from(width > 1));
        if width >= WIDTH_WITH_FAR_END {
            let far_end = self.far_gpu.map(|gpu| gpu.to_string()).unwrap_or_default();
            pen.field(WIDTH_WITH_FAR_END - WIDTH_WITH_RATE).text(&far_end, Role::Muted);
        }
        let is_wide = width >= WIDTH_WITH_RATE;
        match self.condition {
            LinkCondition::Carrying { rate, share } if is_wide => {
                let ink = Role::Nvlink.shade(share);
                pen.repeat(load_bar(share, glyphs), 1, ink).text(&rate.figure(), ink)
            }
            LinkCondition::Carrying { share, .. } => {
                pen.fill(load_bar(share, glyphs), Role::Nvlink.shade(share))
            }
            LinkCondition::Errors(count) => {
                let counted = format!("!{count}");
                let text = if is_wide && pen.fits(&counted) { &counted } else { "!" };
                pen.text(text, Role::Warning.reversed()).fill(' ', Role::Warning.reversed())
            }
            LinkCondition::Down => {
                let text = if is_wide { "✗down" } else { "✗" };
                pen.text(text, Role::Fault.reversed()).fill(' ', Role::Fault.reversed())
            }
            LinkCondition::Unread => pen.text("○", Role::Nvlink),
            LinkCondition::Asleep => pen.text("z", Role::Muted),
            LinkCondition::Unwired => pen.text("–", Role::Faint),
        };
    }
}

/// An idle link keeps the lowest bar, and a full one leaves a gap to the row above.
pub fn load_bar(share: f64, glyphs: Glyphs) -> char {
    rising(whole::<u8>(share.min(1.0) * 6.0) + 1, glyphs)
}

pub fn busier_direction(rates: Duplex<Rate>) -> Rate {
    rates.rx.max(rates.tx)
}

fn condition_while_up(gpu: &Gpu, link: &LinkInfo) -> LinkCondition {
    let frame = gpu.frame.links.iter().find(|frame| frame.link == link.link);
    let Some(frame) = frame else { return LinkCondition::Unread };
    match (frame.errors.map(LinkErrors::total), frame.state, gpu.traffic.link(link.link)) {
        (_, Ok(LinkState::Inactive), _) => LinkCondition::Down,
        (Ok(count @ 1..), ..) => LinkCondition::Errors(count),
        (_, Ok(LinkState::Asleep), _) => LinkCondition::Asleep,
        (.., Ok(rates)) => {
            let rate = busier_direction(rates);
            LinkCondition::Carrying { rate, share: link.speed.map_or(0.0, |speed| rate / speed) }
        }
        (.., Err(_)) => LinkCondition::Unread,
    }
}

/// A GPU that is short of links may also have some that its board never wires.
fn should_be_up(model: &Model, gpu: &Gpu, link: &LinkInfo, shortfall: &LinkShortfall) -> bool {
    let mut links_up = model.gpus.iter().flat_map(|other| other.info.active_links());
    link.dropped
        || shortfall.links_expected >= gpu.info.all_links().len()
        || links_up.any(|other| other.link == link.link)
}
