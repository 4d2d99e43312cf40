//! The bottom row, which names the main keys that work now.

use ratatui::layout::Rect;

use crate::ui::keymap::{self, Action, Binding, Scope};
use crate::ui::layout::Cut;
use crate::ui::screens::scene::Scene;
use crate::ui::tab::Tab;
use crate::ui::theme::Role;
use crate::ui::view::Status;
use crate::ui::widgets::Canvas;
use crate::units::narrow;

pub fn draw(canvas: &mut Canvas<'_>, area: Rect, scene: Scene<'_>) {
    let status = scene.view.status;
    let scopes = scene.state.scopes(status);
    draw_keys(
        canvas,
        area,
        keymap::bindings(&scopes).filter(|binding| is_offered(binding, status)),
    );
}

/// The keys for help and quitting always stand at the right. The others are shown if they fit.
pub fn draw_keys(
    canvas: &mut Canvas<'_>,
    mut area: Rect,
    bindings: impl Iterator<Item = &'static Binding>,
) {
    let (pinned, others): (Vec<&Binding>, Vec<&Binding>) = bindings
        .filter(|binding| !binding.footer_word.is_empty())
        .partition(|binding| matches!(binding.main_action(), Action::Help | Action::Quit));
    for binding in pinned.into_iter().rev() {
        draw_binding(canvas, area.cut_right(width(binding)), binding);
    }
    for binding in others {
        if width(binding) <= area.width {
            draw_binding(canvas, area.cut_left(width(binding)), binding);
        }
    }
}

fn is_offered(binding: &Binding, status: &Status) -> bool {
    let makes_traffic = matches!(binding.scope, Scope::Loads | Scope::Tab(Tab::Lab | Tab::Doctor));
    !makes_traffic || status.can_load()
}

/// There is a space before the label, between it and the word, and after the word.
fn width(binding: &Binding) -> u16 {
    narrow(binding.label.chars().count() + binding.footer_word.len() + 3)
}

fn draw_binding(canvas: &mut Canvas<'_>, place: Rect, binding: &Binding) {
    let mut pen = canvas.row(place, 0);
    pen.skip(1).text(binding.label, Role::Key.bold());
    pen.skip(1).text(binding.footer_word, Role::Muted);
    canvas.on_click(place, binding.main_action());
}
