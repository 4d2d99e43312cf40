//! The cells that stand for GPUs and hosts, and the figures that the table and the heat map share.

use super::scene::ClusterScene;
use crate::cluster::{GpuBrief, HostBrief, HostQuantity, HostState, WatchedHost, WireBrief};
use crate::doctor::Severity;
use crate::model::LinkDirection;
use crate::sample::{GpuId, Keyword, Reading};
use crate::ui::cluster::order::{HostOrder, state_word};
use crate::ui::theme::{Glyphs, Role};
use crate::ui::widgets::{Pen, rising};
use crate::ui::words::{self, AT_MOST, Phrase, Qualifier, SeverityMark, phrase};
use crate::units::{percent, whole};

pub fn role_of(quantity: HostQuantity) -> Role {
    match quantity {
        HostQuantity::Kernels | HostQuantity::Clock => Role::Kernels,
        HostQuantity::Nvlink => Role::Nvlink,
        HostQuantity::Pcie => Role::Pcie,
        HostQuantity::Memory => Role::Memory,
    }
}

pub fn short_title(quantity: HostQuantity) -> &'static str {
    match quantity {
        HostQuantity::Kernels => "kern",
        HostQuantity::Nvlink => "link",
        HostQuantity::Pcie => "PCIe",
        HostQuantity::Memory => "mem",
        HostQuantity::Clock => "clk",
    }
}

/// Says what the cells show, how the hosts are sorted, and what they are filtered by.
pub fn write_legend(pen: &mut Pen<'_>, scene: ClusterScene<'_>) {
    let state = scene.state;
    let filter = state.filter.text();
    if state.is_typing_filter || !filter.is_empty() {
        pen.text(" / ", Role::Key.bold()).text(&filter, Role::Text);
        pen.text(
            " ",
            if state.is_typing_filter { Role::Key.reversed() } else { Role::Text.into() },
        );
    }
    let what = match state.quantity {
        HostQuantity::Kernels => "time that kernels run",
        HostQuantity::Nvlink => "NVLink, of its ceiling",
        HostQuantity::Pcie => "PCIe, of its ceiling",
        HostQuantity::Memory => "memory used",
        HostQuantity::Clock => "clock, of its highest",
    };
    let glyphs = pen.glyph_set();
    pen.text(" ", Role::Text).glyphs(
        [1, 4, 7].into_iter().map(|eighths| rising(eighths, glyphs)),
        role_of(state.quantity),
    );
    pen.text(&format!(" {what} "), Role::Muted);
    if state.order != HostOrder::Host || state.is_reversed {
        let way = if state.is_reversed { ", reversed" } else { "" };
        pen.skip(1).text(&format!(" by {}{way} ", state.order.word()), Role::Key);
    }
}

fn mark(severity: Severity) -> Phrase {
    let SeverityMark { sign, role } = words::severity(severity);
    phrase(sign, role.bold())
}

/// A bar stops an eighth short of the row above, so that hosts stay apart.
fn bar(share: Reading<f64>, quantity: HostQuantity, glyphs: Glyphs) -> Phrase {
    match share {
        Ok(share) => {
            let glyph = rising(whole::<u8>(share * 7.0).clamp(1, 7), glyphs);
            phrase(glyph, role_of(quantity).shade(share))
        }
        Err(_) => phrase("·", Role::Muted),
    }
}

pub fn alarm_on(scene: ClusterScene<'_>, host: &WatchedHost, gpu: GpuId) -> Option<Severity> {
    let findings = scene.model.findings_of(host).map(|one| &one.finding);
    let mut standing = findings.filter(|finding| finding.is_alarm() && finding.ongoing);
    standing.find(|finding| finding.gpus.contains(&gpu)).map(|finding| finding.severity)
}

fn gpu_cell(scene: ClusterScene<'_>, host: &WatchedHost, gpu: &GpuBrief, glyphs: Glyphs) -> Phrase {
    let quantity = scene.state.quantity;
    alarm_on(scene, host, gpu.id)
        .map_or_else(|| bar(gpu.share_of(quantity), quantity, glyphs), mark)
}

/// With `spacing` of 1, a blank column follows each cell.
pub fn write_gpu_cells(
    pen: &mut Pen<'_>,
    scene: ClusterScene<'_>,
    host: &WatchedHost,
    spacing: u16,
) {
    let glyphs = pen.glyph_set();
    let Some(brief) = host.current_brief() else {
        pen.fill('·', Role::Faint);
        return;
    };
    for gpu in &brief.gpus {
        pen.say(&gpu_cell(scene, host, gpu, glyphs)).skip(spacing);
    }
}

/// One cell for a whole host: its worst finding, or else the mean of its GPUs.
pub fn host_cell(scene: ClusterScene<'_>, host: &WatchedHost, glyphs: Glyphs) -> Phrase {
    let quantity = scene.state.quantity;
    match (scene.model.worst_alarm_of(host), host.current_brief()) {
        (Some(alarm), _) => mark(alarm.finding.severity),
        (None, Some(brief)) => bar(brief.mean_share(quantity), quantity, glyphs),
        (None, None) => phrase("·", Role::Muted),
    }
}

pub fn state(host: &WatchedHost) -> Phrase {
    let ink = match host.standing.state {
        HostState::Answering => Role::Good.into(),
        HostState::Connecting => Role::Muted.into(),
        HostState::Silent => Role::Warning.bold(),
        HostState::Failed { .. } => Role::Fault.bold(),
    };
    phrase(state_word(&host.standing.state), ink)
}

pub fn mean_share(brief: &HostBrief, quantity: HostQuantity) -> Phrase {
    let is_bound =
        quantity == HostQuantity::Kernels && brief.gpus.iter().any(|gpu| gpu.has_only_utilization);
    share(brief.mean_share(quantity), is_bound)
}

pub fn share(share: Reading<f64>, is_upper_bound: bool) -> Phrase {
    words::reading(share, |share| {
        [if is_upper_bound { AT_MOST } else { "" }, &percent(share)].concat()
    })
}

pub fn rate(wire: &WireBrief, direction: LinkDirection) -> Phrase {
    let (is_estimated, is_partial) = (wire.traffic.is_estimated, wire.traffic.is_partial);
    match wire.traffic.rates.map(|rates| direction.of(rates)) {
        Err(why) => words::missing(why),
        Ok(rate) => {
            let text = [Qualifier { is_estimated, is_partial }.sign(), &rate.figure()].concat();
            phrase(text, if words::is_idle(rate) { Role::Muted } else { Role::Text })
        }
    }
}
