//! Every byte of a GPU's memory: as a stacked bar, and in figures.

use ratatui::layout::Rect;

use crate::model::{Account, Gpu};
use crate::sample::{Missing, NodeMemory};
use crate::ui::keymap::Action;
use crate::ui::layout::around;
use crate::ui::screens::Scene;
use crate::ui::theme::{Ink, Role};
use crate::ui::widgets::{Canvas, Column, Document, Pen, Table};
use crate::ui::words::{self, Phrase, phrase};
use crate::units::{Bytes, figure, whole};

/// Each part has a glyph of its own as well as a colour.
pub const RESERVE: (char, Role) = ('░', Role::Muted);
pub const PROCESSES: (char, Role) = ('█', Role::Memory);
pub const OWN: (char, Role) = ('▓', Role::Own);
pub const UNATTRIBUTED: (char, Role) = ('▒', Role::Warning);
const CONTEXT: (char, Role) = ('▚', Role::Own);
/// In a bar, lower than a full block so that rows stay apart. Every other process is lower still.
const PROCESS: char = '▆';
const FREE: (char, Role) = ('·', Role::Faint);

pub fn bars(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>) {
    let gpus: Vec<&Gpu> = scene.model.gpus.iter().collect();
    let name = |gpu: &&Gpu| {
        phrase(
            gpu.id().to_string(),
            if gpu.id() == scene.gpu.id() { Role::Key.bold() } else { Role::Text.into() },
        )
    };
    let used = |gpu: &&Gpu| match gpu.frame.memory {
        Err(Missing::Unsupported) => phrase("shared", Role::Muted),
        memory => words::reading(memory, |memory| {
            format!("{}/{:.0}", figure(memory.used.in_gib()), memory.total.in_gib())
        }),
    };
    let columns = vec![
        Column::text("Memory", 6, name),
        Column::new("", 8, |pen, gpu: &&Gpu| bar(pen, scene, gpu)).up_to(1000),
        Column::number("GiB used", 8, used),
    ];
    let table = Table::new(canvas, panel, columns).selectable(scene.gpu_index(), Action::PickGpu);
    table.rows(canvas, &gpus, &around(scene.gpu_index(), gpus.len(), table.inside().height));
}

fn bar(pen: &mut Pen<'_>, scene: Scene<'_>, gpu: &Gpu) {
    let Ok(account) = scene.model.account(gpu) else { return };
    let (width, mut sum, mut drawn) = (f64::from(pen.room()), Bytes::ZERO, 0_u16);
    // Edges are rounded rather than widths, so that the parts still add up to the whole.
    let mut part = |size: Bytes, glyph: char, ink: Ink| {
        sum += size;
        let edge: u16 = whole(sum.share_of(account.total) * width);
        pen.repeat(glyph, edge - drawn, ink);
        drawn = edge;
    };
    part(account.reserved.unwrap_or_default(), RESERVE.0, RESERVE.1.into());
    let others = gpu.frame.listed_processes().iter().filter(|process| !scene.model.is_own(process));
    let mut left = account.processes;
    for (index, size) in others.filter_map(|process| process.used.ok()).enumerate() {
        let (glyph, shade) = if index % 2 == 0 { (PROCESS, 0.8) } else { ('▄', 0.0) };
        part(size.min(left), glyph, PROCESSES.1.shade(shade));
        left = left - size;
    }
    for (size, (glyph, role)) in [
        (account.own_context, CONTEXT),
        (account.own_buffers, OWN),
        (account.unattributed, UNATTRIBUTED),
    ] {
        part(size, glyph, role.into());
    }
    pen.fill(FREE.0, FREE.1);
}

pub fn summary(scene: Scene<'_>) -> String {
    let memory = scene.gpu.frame.memory;
    memory
        .map(|memory| {
            format!("{:.0} of {} used", memory.used.in_mib(), words::mebibytes(memory.total))
        })
        .unwrap_or_default()
}

fn line(page: &mut Document, (glyph, role): (char, Role), label: &str, (value, ink): Phrase) {
    let room = 33_usize.saturating_sub(label.chars().count());
    let label = phrase(format!(" {label} "), Role::Text);
    page.line([phrase(glyph, role), label, phrase(format!("{value:>room$}"), ink)]);
}

fn portion(used: Bytes, total: Bytes) -> String {
    format!("{used} of {total}")
}

/// The selected GPU's account, then BAR1, its MIG instances and the host's nodes.
pub fn write(page: &mut Document, scene: Scene<'_>) {
    const PLAIN: (char, Role) = (' ', Role::Text);
    let frame = &scene.gpu.frame;
    match scene.model.account(scene.gpu) {
        Ok(account) => parts(page, &account),
        Err(Missing::Unsupported) => {
            page.paragraph(
                "This GPU reports no total, as when it shares the host's memory.",
                Role::Muted,
            );
            let sizes: Vec<_> =
                frame.listed_processes().iter().map(|process| process.used).collect();
            let held = frame
                .processes
                .as_ref()
                .map_err(|why| *why)
                .map(|_| sizes.iter().flatten().copied().sum());
            let mark = words::qualifier(false, sizes.iter().any(Result::is_err));
            line(
                page,
                PROCESSES,
                "processes",
                words::reading(held, |held| format!("{mark}{}", words::mebibytes(held))),
            );
        }
        Err(why) => line(page, PLAIN, "memory", words::missing(why)),
    }
    line(page, PLAIN, "BAR1", words::reading(frame.bar1, |bar1| portion(bar1.used, bar1.total)));
    for slice in &frame.mig_slices {
        let name = slice.name.rsplit(' ').next().unwrap_or_default();
        line(
            page,
            PLAIN,
            &format!("MIG {name}"),
            words::reading(slice.memory, |memory| portion(memory.used, memory.total)),
        );
    }
    let mut nodes: Vec<&NodeMemory> =
        scene.model.frame.nodes.iter().filter(|node| node.total > Bytes::ZERO).collect();
    let near = |node: &NodeMemory| Some(node.node) == scene.gpu.info.node;
    nodes.sort_by_key(|node| !near(node));
    for node in nodes {
        let label = format!("{} node {}", if near(node) { "near" } else { "host" }, node.node);
        line(page, PLAIN, &label, phrase(portion(node.total - node.free, node.total), Role::Text));
    }
}

fn parts(page: &mut Document, account: &Account) {
    for (look, label, size) in [
        (RESERVE, "driver reserve", account.reserved),
        ((PROCESS, PROCESSES.1), "processes", Some(account.processes)),
        (CONTEXT, "our context", Some(account.own_context)),
        (OWN, "our buffers", Some(account.own_buffers)),
        (UNATTRIBUTED, "unattributed", Some(account.unattributed)),
        (FREE, "free", Some(account.free)),
    ] {
        line(page, look, label, words::reading(size.ok_or(Missing::Unsupported), words::mebibytes));
    }
}
