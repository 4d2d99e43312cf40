//! Pages of text that lie over a screen: the help, details, notices and questions.

use ratatui::layout::Rect;

use super::{Scene, doctor, memory};
use crate::sample::EventKind;
use crate::ui::keymap::{self, Action, Scope};
use crate::ui::layout::{Cut, Scroll, VERY_WIDE, centered, side_by_side};
use crate::ui::state::processes::Row;
use crate::ui::state::{Question, Sheet, Tab};
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Document};
use crate::ui::words::phrase;
use crate::units::narrow;

const WIDTH: u16 = 80;

const LEGEND: [(&str, &str); 8] = [
    ("GB/s", "decimal, in one direction; in is into the GPU"),
    ("meters", "full at the link's ceiling"),
    ("payload", "the bytes that a copy delivered"),
    ("seen", "what the counters saw; on PCIe, with headers"),
    ("proved", "the counters show the route; \"as set\" if they cannot tell"),
    ("~  ≥", "an estimate; a sum with a part missing"),
    ("n/a  …", "not reported; not known yet. Neither is zero"),
    ("▸ ◂ ·", "on an axis: a load started, a load stopped, a gap"),
];

pub fn draw(canvas: &mut Canvas<'_>, area: Rect, scene: Scene<'_>, sheet: Sheet, scroll: &Scroll) {
    let width = WIDTH.min(area.width);
    let mut pages = vec![Document::new(width.saturating_sub(4))];
    let page = &mut pages[0];
    let title = match sheet {
        Sheet::Help => {
            help(&mut pages, scene, area.width >= VERY_WIDE);
            "Help".to_owned()
        }
        Sheet::Process(gpu, pid) => {
            match Row::find(scene.model, gpu, pid) {
                Some(row) => memory::processes::detail(page, scene, row),
                None => _ = page.paragraph("It is no longer on the GPU's list.", Role::Muted),
            }
            format!("Process {pid}")
        }
        Sheet::Memory => {
            memory::account::write(page, scene);
            doctor::events(page.heading("Log (UTC)"), scene, &[EventKind::Memory], usize::MAX);
            format!("{} memory", scene.gpu.id())
        }
        Sheet::Notices => {
            let notices = scene
                .view
                .status
                .replay
                .as_ref()
                .map(|replay| &replay.notices[..])
                .unwrap_or_default();
            for notice in notices {
                page.gap().paragraph(notice, Role::Warning);
            }
            if notices.is_empty() {
                page.paragraph("No damage has been found in the recording.", Role::Text);
            }
            "Notices".to_owned()
        }
    };
    let height = pages.iter().map(Document::height).max().unwrap_or(0).saturating_add(2);
    let panel = centered(area, width * narrow::<u16>(pages.len()), height);
    canvas.clear(panel);
    let inside = canvas.titled(panel, &title, Role::Key, "");
    for (column, page) in side_by_side(inside, pages.len()).zip(&pages) {
        page.draw_scrolled(canvas, panel, column, scroll);
    }
}

/// The keys of the screen underneath come first.
fn help(pages: &mut Vec<Document>, scene: Scene<'_>, two_columns: bool) {
    let here =
        if scene.state.versus.is_some() { Scope::Versus } else { Scope::Tab(scene.state.tab) };
    let source = if scene.view.status.replay.is_some() { Scope::Replay } else { Scope::Loads };
    let page = &mut pages[0];
    for scopes in [&[here][..], &[source], &[Scope::Screens, Scope::Always]] {
        keys(page, scopes);
    }
    page.heading("Reading the figures");
    for (sign, meaning) in LEGEND {
        page.hanging(phrase(format!("  {sign:11}"), Role::Key), &phrase(meaning, Role::Text));
    }
    if two_columns {
        pages.push(Document::new(WIDTH - 4));
    }
    let (last, others) = (
        pages.len() - 1,
        Tab::ALL.map(Scope::Tab).into_iter().chain([Scope::Versus, Scope::Editor]),
    );
    others.filter(|scope| *scope != here).for_each(|scope| keys(&mut pages[last], &[scope]));
}

fn keys(page: &mut Document, scopes: &[Scope]) {
    for (index, binding) in keymap::bindings(scopes).enumerate() {
        if index == 0 {
            page.heading(binding.scope.title());
        }
        page.hanging(
            phrase(format!("  {:11}", binding.label), Role::Key.bold()),
            &phrase(binding.help, Role::Text),
        );
    }
}

pub fn question(canvas: &mut Canvas<'_>, area: Rect, question: &Question) {
    let width = 66.min(area.width);
    let mut page = Document::new(width.saturating_sub(4));
    page.line([]);
    for paragraph in &question.paragraphs {
        page.paragraph(paragraph, Role::Text).gap();
    }
    let panel = centered(area, width, page.height().saturating_add(3));
    canvas.clear(panel);
    let mut inside = canvas.titled(panel, question.title, Role::Warning, "");
    let answers = inside.cut_bottom(1);
    page.draw(canvas, inside);
    let mut last = canvas.row(answers, 0);
    for binding in
        keymap::bindings(&[Scope::Question]).filter(|binding| binding.keys[0].1 != Action::Quit)
    {
        last.text(&format!(" {} ", binding.label), Role::Key.reversed())
            .text(&format!(" {}    ", binding.word), Role::Text);
    }
}
