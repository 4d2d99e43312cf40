//! Every byte of the selected GPU's memory, in figures.

use super::swatches::{self, Swatch};
use crate::model::Account;
use crate::sample::{GpuFrame, Missing, NodeId, NodeMemory, Reading};
use crate::ui::screens::scene::Scene;
use crate::ui::theme::Role;
use crate::ui::widgets::Document;
use crate::ui::words::{self, Phrase, Qualifier, phrase};
use crate::units::Bytes;

/// A label and its figure take this many columns together, so that the figures line up.
const LINE_WIDTH: usize = 33;

pub fn summary(scene: Scene<'_>) -> String {
    let Ok(memory) = scene.gpu.frame.memory else { return String::new() };
    format!("{:.0} of {} used", memory.used.in_mib(), words::mebibytes(memory.total))
}

/// Writes the selected GPU's account, then BAR1, its MIG instances and the host's nodes.
pub fn write(page: &mut Document, scene: Scene<'_>) {
    let frame = &scene.gpu.frame;
    match scene.model.account(scene.gpu) {
        Ok(account) => write_parts(page, &account),
        Err(Missing::Unsupported) => write_without_total(page, frame),
        Err(why) => line(page, swatches::NONE, "memory", words::missing(why)),
    }
    let bar1 = words::reading(frame.bar1, |bar1| portion(bar1.used, bar1.total));
    line(page, swatches::NONE, "BAR1", bar1);
    write_mig_slices(page, frame);
    write_host_nodes(page, &scene.model.frame.nodes, scene.gpu.info.node);
}

fn write_parts(page: &mut Document, account: &Account) {
    let reserved = account.reserved.ok_or(Missing::Unsupported);
    size_line(page, swatches::RESERVE, "driver reserve", reserved);
    size_line(page, swatches::PROCESS_IN_BAR, "processes", Ok(account.processes));
    size_line(page, swatches::CONTEXT, "our context", Ok(account.own_context));
    size_line(page, swatches::OWN, "our buffers", Ok(account.own_buffers));
    size_line(page, swatches::UNATTRIBUTED, "unattributed", Ok(account.unattributed));
    size_line(page, swatches::FREE, "free", Ok(account.free));
}

fn write_without_total(page: &mut Document, frame: &GpuFrame) {
    page.paragraph("This GPU reports no total, as when it shares the host's memory.", Role::Muted);
    let held = words::reading(frame.processes.as_ref().map_err(|why| *why), |processes| {
        let known: Bytes = processes.iter().filter_map(|process| process.used.ok()).sum();
        let is_partial = processes.iter().any(|process| process.used.is_err());
        format!("{}{}", Qualifier::partial_if(is_partial).sign(), words::mebibytes(known))
    });
    line(page, swatches::PROCESSES, "processes", held);
}

fn write_mig_slices(page: &mut Document, frame: &GpuFrame) {
    for slice in &frame.mig_slices {
        let profile = slice.name.rsplit(' ').next().unwrap_or_default();
        let used = words::reading(slice.memory, |memory| portion(memory.used, memory.total));
        line(page, swatches::NONE, &format!("MIG {profile}"), used);
    }
}

/// The GPU's own node comes first.
fn write_host_nodes(page: &mut Document, nodes: &[NodeMemory], near: Option<NodeId>) {
    let mut nodes: Vec<&NodeMemory> =
        nodes.iter().filter(|node| node.total > Bytes::ZERO).collect();
    nodes.sort_by_key(|node| Some(node.node) != near);
    for node in nodes {
        let kind = if Some(node.node) == near { "near" } else { "host" };
        let used = phrase(portion(node.total - node.free, node.total), Role::Text);
        line(page, swatches::NONE, &format!("{kind} node {}", node.node), used);
    }
}

fn size_line(page: &mut Document, swatch: Swatch, label: &str, size: Reading<Bytes>) {
    line(page, swatch, label, words::reading(size, words::mebibytes));
}

fn line(page: &mut Document, swatch: Swatch, label: &str, Phrase { text: value, ink }: Phrase) {
    let room = LINE_WIDTH.saturating_sub(label.chars().count());
    page.line([
        phrase(swatch.glyph, swatch.role),
        phrase(format!(" {label} "), Role::Text),
        phrase(format!("{value:>room$}"), ink),
    ]);
}

fn portion(used: Bytes, total: Bytes) -> String {
    format!("{used} of {total}")
}
