//! Draws a whole frame: the bars, the screen between them, and whatever lies over it.

use ratatui::layout::Rect;

use super::scene::Scene;
use super::{chrome, doctor, editor, job, lab, links, memory, overview, sheets, traffic, versus};
use crate::ui::layout::{SMALLEST, centered};
use crate::ui::state::{Overlay, UiState};
use crate::ui::tab::Tab;
use crate::ui::theme::Role;
use crate::ui::view::View;
use crate::ui::widgets::{Canvas, Document};
use crate::units::narrow;

pub fn draw(canvas: &mut Canvas<'_>, state: &UiState, view: Option<View<'_>>) {
    let window = canvas.buffer.area();
    let Some(view) = view_if_drawable(canvas, view) else { return };
    let Some(gpu) = state.selected_gpu(view.model) else {
        return draw_message(canvas, "There is no GPU to show. q quits.");
    };
    let scene = Scene { state, view, model: view.model, gpu };
    let area = chrome::draw(canvas, window, scene);
    let body = WindowBody { area, first_click_target: canvas.click_targets.len() };
    draw_screen(canvas, area, scene);
    draw_overlays(canvas, body, scene);
}

/// Says why nothing else is drawn, in a window that is too small or before there is a view.
pub fn view_if_drawable<V>(canvas: &mut Canvas<'_>, view: Option<V>) -> Option<V> {
    let window = canvas.buffer.area();
    if window.width < SMALLEST.width || window.height < SMALLEST.height {
        let sizes = format!("{}x{}; it needs {SMALLEST}.", window.width, window.height);
        draw_message(canvas, &format!("The window is too small: {sizes} q quits."));
        return None;
    }
    if view.is_none() {
        draw_message(canvas, "Starting. q quits.");
    }
    view
}

/// The part of the window between the bars.
#[derive(Clone, Copy)]
struct WindowBody {
    area: Rect,
    /// The click targets before this one belong to the bars.
    first_click_target: usize,
}

impl WindowBody {
    /// Fades what has been drawn in the body, and stops it from answering clicks.
    fn send_to_background(self, canvas: &mut Canvas<'_>) {
        canvas.fade(self.area);
        canvas.click_targets.truncate(self.first_click_target);
    }
}

fn draw_screen(canvas: &mut Canvas<'_>, area: Rect, scene: Scene<'_>) {
    match (&scene.state.versus, scene.state.tab) {
        (Some(versus), _) => versus::draw(canvas, area, scene, versus),
        _ if scene.state.overview.is_open => overview::draw(canvas, area, scene),
        (None, Tab::Traffic) => traffic::draw(canvas, area, scene),
        (None, Tab::Links) => links::draw(canvas, area, scene),
        (None, Tab::Memory) => memory::draw(canvas, area, scene),
        (None, Tab::Lab) => lab::draw(canvas, area, scene),
        (None, Tab::Doctor) => doctor::draw(canvas, area, scene),
        (None, Tab::Job) => job::draw(canvas, area, scene),
    }
}

fn draw_overlays(canvas: &mut Canvas<'_>, body: WindowBody, scene: Scene<'_>) {
    match &scene.state.overlay {
        Some(Overlay::Sheet(sheet, scroll)) => {
            body.send_to_background(canvas);
            sheets::draw(canvas, body.area, scene, *sheet, scroll);
        }
        Some(Overlay::Editor(editor)) => {
            body.send_to_background(canvas);
            editor::draw(canvas, body.area, scene, editor);
        }
        // The process table draws its own filter, and the replay bar the time that is typed.
        Some(Overlay::Filter | Overlay::Time(_)) | None => {}
    }
    if let Some(question) = scene.state.questions.front() {
        body.send_to_background(canvas);
        sheets::draw_question(canvas, body.area, question);
    }
}

/// Draws a message in the middle of an otherwise empty window.
fn draw_message(canvas: &mut Canvas<'_>, text: &str) {
    let window = canvas.buffer.area();
    let width = window.width.min(narrow(text.len()));
    let mut page = Document::new(width);
    page.paragraph(text, Role::Text);
    page.draw(canvas, centered(window, width, page.height()));
}
