//! Pages of text that lie over a screen: the help, details, notices and questions.

use ratatui::layout::Rect;

use super::scene::Scene;
use super::{doctor, help, memory};
use crate::sample::EventKind;
use crate::ui::keymap::{self, Action, Scope};
use crate::ui::layout::{Cut, Scroll, VERY_WIDE, centered, side_by_side};
use crate::ui::state::processes::{ProcessKey, Row};
use crate::ui::state::{Question, Sheet};
use crate::ui::theme::Role;
use crate::ui::view::Status;
use crate::ui::widgets::{Canvas, Document, Pen};
use crate::units::narrow;

const COLUMN_WIDTH: u16 = 80;
const QUESTION_WIDTH: u16 = 66;

pub fn draw(canvas: &mut Canvas<'_>, area: Rect, scene: Scene<'_>, sheet: Sheet, scroll: &Scroll) {
    let column_width = COLUMN_WIDTH.min(area.width);
    let blank_page = Document::within(Rect { width: column_width, ..area });
    let pages = match sheet {
        Sheet::Help => help_pages(blank_page, scene, area.width >= VERY_WIDE),
        Sheet::Process(key) => vec![process_page(blank_page, scene, key)],
        Sheet::Memory => vec![memory_page(blank_page, scene)],
        Sheet::Notices => vec![notices_page(blank_page, scene.view.status)],
    };
    let height = pages.iter().map(Document::height).max().unwrap_or(0).saturating_add(2);
    let panel = centered(area, column_width * narrow::<u16>(pages.len()), height);
    canvas.clear(panel);
    let inside = canvas.titled(panel, &title(sheet, scene), Role::Key, "");
    for (column, page) in side_by_side(inside, pages.len()).zip(&pages) {
        page.draw_scrolled(canvas, panel, column, scroll);
    }
}

fn title(sheet: Sheet, scene: Scene<'_>) -> String {
    match sheet {
        Sheet::Help => "Help".to_owned(),
        Sheet::Process(key) => format!("Process {}", key.pid),
        Sheet::Memory => format!("{} memory", scene.gpu.id()),
        Sheet::Notices => "Notices".to_owned(),
    }
}

fn help_pages(mut page: Document, scene: Scene<'_>, has_two_columns: bool) -> Vec<Document> {
    let mut second_page = has_two_columns.then(|| page.clone());
    help::describe_current_screen(&mut page, scene);
    help::describe_other_screens(second_page.as_mut().unwrap_or(&mut page), scene);
    std::iter::once(page).chain(second_page).collect()
}

fn process_page(mut page: Document, scene: Scene<'_>, key: ProcessKey) -> Document {
    match Row::find(scene.model, key) {
        Some(row) => memory::processes::detail(&mut page, scene, row),
        None => _ = page.paragraph("It is no longer on the GPU's list.", Role::Muted),
    }
    page
}

fn memory_page(mut page: Document, scene: Scene<'_>) -> Document {
    memory::account::write(&mut page, scene);
    page.heading(&format!("Log ({})", scene.zone_name()));
    doctor::events(&mut page, scene, &[EventKind::Memory], usize::MAX);
    page
}

fn notices_page(mut page: Document, status: &Status) -> Document {
    let notices = status.replay.as_ref().map(|replay| &replay.notices[..]).unwrap_or_default();
    for notice in notices {
        page.gap().paragraph(notice, Role::Warning);
    }
    if notices.is_empty() {
        page.paragraph("No damage has been found in the recording.", Role::Text);
    }
    page
}

pub fn draw_question(canvas: &mut Canvas<'_>, area: Rect, question: &Question) {
    let width = QUESTION_WIDTH.min(area.width);
    let mut page = Document::within(Rect { width, ..area });
    page.line([]);
    for paragraph in &question.paragraphs {
        page.paragraph(paragraph, Role::Text).gap();
    }
    // The border takes two rows, and the answers take one.
    let panel = centered(area, width, page.height().saturating_add(3));
    canvas.clear(panel);
    let mut inside = canvas.titled(panel, question.title, Role::Warning, "");
    write_answers(&mut canvas.row(inside.cut_bottom(1), 0));
    page.draw(canvas, inside);
}

fn write_answers(pen: &mut Pen<'_>) {
    let bindings = keymap::bindings(&[Scope::Question]);
    for answer in bindings.filter(|binding| binding.main_action() != Action::Quit) {
        pen.text(&format!(" {} ", answer.label), Role::Key.reversed());
        pen.text(&format!(" {}    ", answer.footer_word), Role::Text);
    }
}
