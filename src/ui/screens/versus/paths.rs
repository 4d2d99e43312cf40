//! The two paths between the copy's ends, with bytes flowing along the one in use.

use ratatui::layout::{Margin, Rect};

use super::compared_copy::ComparedCopy;
use crate::model::facts::LinksDown;
use crate::model::{Model, topology};
use crate::sample::{GpuInfo, Place, Route};
use crate::ui::layout::Cut;
use crate::ui::state::versus::{Comparison, CopyWay, Versus};
use crate::ui::theme::{Ink, Role};
use crate::ui::widgets::{Canvas, Pen};
use crate::ui::words::{self, Phrase, phrase};
use crate::units::{Moment, Rate, counted, narrow, whole};

/// Each path has a row for its wire and one for the names of its links.
pub const LEAST_HEIGHT: u16 = 4;
/// A row lies between the paths.
pub const HEIGHT: u16 = LEAST_HEIGHT + 1;
const END_WIDTH: u16 = 9;
/// The dots on a wire are this many columns apart at the full scale, and further at lower rates.
const CLOSEST_DOTS: f64 = 3.0;
const FURTHEST_DOTS: f64 = 14.0;

/// A path is two links with a waypoint between them.
struct CopyPath {
    first_link: Phrase,
    waypoint: &'static str,
    second_link: Phrase,
}

impl CopyPath {
    fn of(model: &Model, versus: &Versus, way: CopyWay, route: Route) -> Self {
        let (from, to) = (versus.source(), versus.destination());
        match (versus.comparison, way, route) {
            (Comparison::Memory, CopyWay::Fast, _) => Self::over_host_links(model, versus, ""),
            (Comparison::Memory, CopyWay::Slow, _) => Self {
                first_link: phrase("CPU copy", Role::Muted),
                ..Self::over_host_links(model, versus, "staging buffer")
            },
            (_, CopyWay::Fast, Route::Nvlink) => Self::over_nvlink(model, from, to),
            (_, CopyWay::Fast, Route::PciePeer) if share_a_switch(model, from, to) => {
                Self::over_host_links(model, versus, "PCIe switch")
            }
            (_, CopyWay::Fast, Route::PciePeer) => Self::over_host_links(model, versus, "CPU"),
            _ => Self::over_host_links(model, versus, "host memory"),
        }
    }

    fn over_host_links(model: &Model, versus: &Versus, waypoint: &'static str) -> Self {
        Self {
            first_link: host_link(model, versus.source()),
            waypoint,
            second_link: host_link(model, versus.destination()),
        }
    }

    fn over_nvlink(model: &Model, from: Place, to: Place) -> Self {
        let mut links = info(model, from).into_iter().flat_map(GpuInfo::active_links);
        let is_switched = links.any(GpuInfo::is_switched);
        Self {
            first_link: nvlinks(model, from, to),
            waypoint: if is_switched { "NVSwitch" } else { "" },
            second_link: if is_switched {
                nvlinks(model, to, from)
            } else {
                phrase("", Role::Muted)
            },
        }
    }
}

fn info(model: &Model, place: Place) -> Option<&GpuInfo> {
    model.machine.gpu(place.gpu()?)
}

fn share_a_switch(model: &Model, from: Place, to: Place) -> bool {
    let ends = info(model, from).zip(info(model, to));
    ends.is_some_and(|(from, to)| topology::shared_hops(from, to) > 0)
}

fn host_link(model: &Model, place: Place) -> Phrase {
    let Some(gpu) = place.gpu().and_then(|id| model.gpu(id)) else {
        return phrase("", Role::Muted);
    };
    let name = words::route_name(gpu.info.host_route());
    match gpu.present_link().ok().filter(|_| gpu.info.c2c.is_none()) {
        Some(now) if now.is_degraded => {
            phrase(format!("{name} {}!", now.link), Role::Warning.bold())
        }
        Some(now) => phrase(format!("{name} {}", now.link), Role::Muted),
        None => phrase(name, Role::Muted),
    }
}

/// The links of the GPU at `near` that can carry a copy to the one at `far`.
fn nvlinks(model: &Model, near: Place, far: Place) -> Phrase {
    let Some((near, far)) = info(model, near).zip(info(model, far)) else {
        return phrase("", Role::Muted);
    };
    match LinksDown::of(&model.machine).shortfall_of(near.id) {
        Some(short) if !short.is_direct => {
            let text = format!("{}/{} NVLinks ✗", short.links_up, short.links_expected);
            phrase(text, Role::Fault.bold())
        }
        _ if near.active_links().any(GpuInfo::is_switched) => {
            phrase(counted(near.active_links().count(), "NVLink"), Role::Muted)
        }
        _ => phrase(counted(near.links_to(far).len(), "NVLink"), Role::Muted),
    }
}

pub struct PathDiagram<'a> {
    pub model: &'a Model,
    pub versus: &'a Versus,
    pub copies: &'a [ComparedCopy<'a>; 2],
    pub full_scale: Rate,
}

impl PathDiagram<'_> {
    /// Returns the free row between the two paths, which is empty at the least height.
    pub fn draw(&self, canvas: &mut Canvas<'_>, mut area: Rect) -> Rect {
        draw_end(canvas, area.cut_left(END_WIDTH), self.versus.source());
        draw_end(canvas, area.cut_right(END_WIDTH), self.versus.destination());
        let (upper_names, upper_wire) = (area.cut_top(1), area.cut_top(1));
        let (lower_names, lower_wire) = (area.cut_bottom(1), area.cut_bottom(1));
        self.draw_path(canvas, upper_wire, upper_names, CopyWay::Fast);
        self.draw_path(canvas, lower_wire, lower_names, CopyWay::Slow);
        area
    }

    fn draw_path(&self, canvas: &mut Canvas<'_>, wire: Rect, mut names: Rect, way: CopyWay) {
        let copy = &self.copies[way as usize];
        let path = CopyPath::of(self.model, self.versus, way, copy.route);
        let ink = if copy.is_running { copy.role.bold() } else { copy.role.shade(0.0) };
        self.draw_wire(&mut canvas.row(wire, 0), copy, ink);
        if path.waypoint.is_empty() {
            let only_link = [&path.first_link, &path.second_link];
            for link in only_link.into_iter().filter(|link| !link.text.is_empty()) {
                write_centred(&mut canvas.row(names, 0), link);
            }
            return;
        }
        let waypoint_ink = if copy.is_running { ink.reversed() } else { copy.role.into() };
        let waypoint = phrase(format!(" {} ", path.waypoint), waypoint_ink);
        write_centred(&mut canvas.row(wire, 0), &waypoint);
        write_centred(&mut canvas.row(names.cut_left(names.width / 2), 0), &path.first_link);
        write_centred(&mut canvas.row(names, 0), &path.second_link);
    }

    /// The dots move one column with each frame and never between frames, so they cost a slow
    /// connection little and stand still in a pause.
    fn draw_wire(&self, pen: &mut Pen<'_>, copy: &ComparedCopy<'_>, ink: Ink) {
        pen.last(1).text("▸", ink);
        if !copy.is_running {
            pen.fill('─', ink);
            return;
        }
        let share =
            copy.rate.filter(|rate| *rate > Rate::ZERO).map_or(0.0, |rate| rate / self.full_scale);
        let spacing =
            whole::<u64>((CLOSEST_DOTS / share.sqrt()).clamp(CLOSEST_DOTS, FURTHEST_DOTS));
        let offset = self.frame_number() % spacing;
        pen.glyphs((0_u64..).map(|column| if column % spacing == offset { '●' } else { '━' }), ink);
    }

    fn frame_number(&self) -> u64 {
        let elapsed = self.model.now().since(Moment::START);
        whole(elapsed.div_duration_f64(self.model.machine.interval))
    }
}

fn draw_end(canvas: &mut Canvas<'_>, area: Rect, place: Place) {
    canvas.panel(area, "", Role::Text);
    let inside = area.inner(Margin::new(1, 1));
    let name = phrase(place.to_string(), Role::Text.bold());
    write_centred(&mut canvas.row(inside, inside.height.saturating_sub(1) / 2), &name);
}

fn write_centred(pen: &mut Pen<'_>, text: &Phrase) {
    let spare = pen.room().saturating_sub(narrow(text.text.chars().count()));
    pen.skip(spare / 2).say(text);
}
