//! Hundreds of hosts at once: a tile with a cell for each GPU where that fits, and otherwise one
//! cell for each host.

use ratatui::layout::Rect;

use super::cells;
use super::scene::ClusterScene;
use crate::cluster::WatchedHost;
use crate::ui::keymap::Action;
use crate::ui::layout::{Cut, around, framed};
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Pen};
use crate::ui::words::{self, Phrase};
use crate::units::{counted, narrow};

const WIDEST_NAME: usize = 16;
const MOST_CELLS: usize = 16;
/// Rows of single cells hold a multiple of this many hosts, so that racks tend to line up.
const ROUND_ROW: usize = 8;
const PANEL_SIDES: u16 = 4;

#[derive(Clone, Copy)]
struct HeatLayout {
    has_tiles: bool,
    name_width: u16,
    /// This is the width of one host's tile or cell, with the space after it.
    pitch: u16,
    in_a_row: usize,
}

impl HeatLayout {
    fn fitting(room: Rect, scene: ClusterScene<'_>) -> Self {
        let width = room.width.saturating_sub(PANEL_SIDES);
        let name_width: u16 = narrow(scene.longest_name().min(WIDEST_NAME));
        let pitch =
            name_width + narrow::<u16>(scene.most_gpus_on_a_host().clamp(1, MOST_CELLS)) + 3;
        let tiles = Self {
            has_tiles: true,
            name_width,
            pitch,
            in_a_row: usize::from(((width + 2) / pitch).max(1)),
        };
        if framed(tiles.rows(scene.listed.len())) <= room.height {
            return tiles;
        }
        let fitting = usize::from(width.saturating_sub(name_width + 1) / 2);
        Self {
            has_tiles: false,
            name_width,
            pitch: 2,
            in_a_row: (fitting - fitting % ROUND_ROW).max(1),
        }
    }

    fn rows(self, hosts: usize) -> usize {
        hosts.div_ceil(self.in_a_row).max(1)
    }
}

/// Takes from the top of `room` as many rows as the hosts need, and returns how many that is.
pub fn draw(canvas: &mut Canvas<'_>, room: Rect, scene: ClusterScene<'_>) -> u16 {
    let (hosts, layout) = (scene.listed_hosts(), HeatLayout::fitting(room, scene));
    scene.state.hosts_in_a_row.set(layout.in_a_row);
    let rows = layout.rows(hosts.len());
    let panel = Rect { height: framed(rows).min(room.height), ..room };
    let remark = if layout.has_tiles { "a cell for each GPU" } else { "a cell for each host" };
    let mut inside = canvas.titled(panel, &counted(hosts.len(), "host"), Role::Text, remark);
    cells::write_legend(&mut canvas.bottom_edge(panel), scene);
    let shown = around(scene.selected_place() / layout.in_a_row, rows, inside.height);
    canvas.position(panel, &shown, rows);
    for (row, in_row) in hosts.chunks(layout.in_a_row).enumerate().take(shown.end).skip(shown.start)
    {
        draw_row(canvas, inside.cut_top(1), scene, layout, in_row, row * layout.in_a_row);
    }
    panel.height
}

fn draw_row(
    canvas: &mut Canvas<'_>,
    mut line: Rect,
    scene: ClusterScene<'_>,
    layout: HeatLayout,
    hosts: &[&WatchedHost],
    first_place: usize,
) {
    if !layout.has_tiles {
        canvas.row(line.cut_left(layout.name_width), 0).text(&hosts[0].name, Role::Muted);
    }
    let selected = scene.selected_place();
    for (place, host) in (first_place..).zip(hosts) {
        let area = line.cut_left(layout.pitch);
        let mut pen = canvas.row(area, 0);
        if layout.has_tiles {
            write_tile(&mut pen, scene, layout, host, place == selected);
        } else {
            let cell: Phrase = cells::host_cell(scene, host, pen.glyph_set());
            pen.pointer(place == selected).say(&cell);
        }
        canvas.on_click(area, Action::PickItem(place));
    }
}

/// The sign of the worst finding follows the host's name, since it may concern no GPU.
fn write_tile(
    pen: &mut Pen<'_>,
    scene: ClusterScene<'_>,
    layout: HeatLayout,
    host: &WatchedHost,
    is_selected: bool,
) {
    let mark =
        scene.model.worst_alarm_of(host).map(|alarm| words::severity(alarm.finding.severity));
    let ink = mark.as_ref().map_or(Role::Muted.into(), |mark| mark.role.bold());
    pen.field(layout.name_width).text(&host.name, if is_selected { ink.reversed() } else { ink });
    pen.field(1).text(mark.map_or("", |mark| mark.sign), ink);
    cells::write_gpu_cells(&mut pen.field(layout.pitch - layout.name_width - 3), scene, host, 0);
}
