//! How a channel is shown, alike in every table and chart.

use crate::model::{Channel, WireKind};
use crate::ui::theme::Role;
use crate::ui::words::Qualifier;
use crate::units::Rate;

pub fn role(channel: &Channel) -> Role {
    match channel.id.wire {
        WireKind::HostLink => Role::Pcie,
        WireKind::Nvlink => Role::Nvlink,
        WireKind::Vram => Role::Memory,
        WireKind::Network => Role::Network,
    }
}

/// The sign that stands before the channel's figures when they are not exact.
pub fn mark(channel: &Channel) -> &'static str {
    Qualifier { is_estimated: channel.is_estimated, is_partial: channel.is_partial }.sign()
}

/// An axis reaches at least this high, so that an idle link's trickle is not blown up into a chart.
pub fn least_reach(wire: WireKind) -> Rate {
    match wire {
        WireKind::HostLink | WireKind::Nvlink | WireKind::Network => Rate::gb(1.0),
        WireKind::Vram => Rate::gb(100.0),
    }
}
