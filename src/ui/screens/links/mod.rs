//! The Links tab: every link, every route, traffic between GPUs and the PCIe tree.

pub mod heat;
mod routes;
mod table;
mod tree;

use ratatui::layout::Rect;

use super::Scene;
use super::traffic::charts;
use crate::model::{Gpu, Model};
use crate::ui::keymap::Action;
use crate::ui::layout::{Cut, TALL, WIDE};
use crate::ui::state::LinksPane;
use crate::ui::theme::Role;
use crate::ui::widgets::Canvas;
use crate::units::narrow;

pub fn draw(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    chooser(canvas, area.cut_top(1), scene);
    match scene.state.links_pane {
        LinksPane::Overview => overview(canvas, area, scene),
        LinksPane::Links => table::draw(canvas, area, scene),
        LinksPane::Routes => routes::draw(canvas, area, scene),
        LinksPane::Heat => heat::draw(canvas, area, scene),
        LinksPane::Tree => tree::draw(canvas, area, scene),
    }
}

/// As many of the panes as the window has room for.
fn overview(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    let (routes, heat) = (routes::size(scene), heat::size(scene));
    let several = scene.model.gpus.len() > 1;
    let has_links = scene.gpu.info.has_active_links();
    if area.height < routes.height + 5 {
        return if has_links {
            table::draw(canvas, area, scene);
        } else {
            routes::draw(canvas, area, scene);
        };
    }
    let mut top = area.cut_top(routes.height);
    if several && top.width >= routes.width + heat.width {
        let spare = top.width - routes.width - heat.width;
        heat::draw(canvas, top.cut_right(heat.width + spare / 3), scene);
    }
    routes::draw(canvas, top, scene);
    let listed = if has_links {
        table::height(scene).max(tree::height(scene))
    } else {
        table::height(scene) + tree::height(scene)
    };
    if area.height >= listed + 7 {
        charts::both(canvas, area.cut_bottom(area.height - listed), scene);
    }
    if !has_links && area.height >= 6 {
        table::draw(canvas, area.cut_top(table::height(scene).min(area.height / 2)), scene);
        return tree::draw(canvas, area, scene);
    }
    if area.width >= WIDE && top.height + area.height >= TALL {
        tree::draw(canvas, area.cut_right((area.width * 2 / 5).max(42)), scene);
    }
    table::draw(canvas, area, scene);
}

fn chooser(canvas: &mut Canvas<'_>, mut area: Rect, scene: Scene<'_>) {
    for pane in LinksPane::ALL {
        let place = area.cut_left(narrow(pane.name().len() + 2));
        let ink =
            if pane == scene.state.links_pane { Role::Text.reversed() } else { Role::Muted.into() };
        canvas.row(place, 0).text(&format!(" {} ", pane.name()), ink);
        canvas.on_click(place, Action::PickPane(pane));
    }
    let gpu = scene.gpu;
    let bus = gpu.info.bus_id.as_ref().map(ToString::to_string).unwrap_or_default();
    let names = [gpu.id().to_string(), cuda_name(scene.model, gpu), bus];
    let names: Vec<String> = names.into_iter().filter(|name| !name.is_empty()).collect();
    canvas.row(area, 0).caption(&names.join("  "), Role::Text);
}

/// Empty until CUDA is in use, since only CUDA knows its order.
fn cuda_name(model: &Model, gpu: &Gpu) -> String {
    model.frame.loads.cuda_index(gpu.id()).map(|index| format!("cuda:{index}")).unwrap_or_default()
}
