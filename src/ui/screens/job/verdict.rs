//! The verdict's panel: its word, its two sentences, and the likely causes in order.

use ratatui::layout::Rect;

use super::shown_job::ShownJob;
use crate::model::job::{Advice, JobAnalysis};
use crate::sample::Missing;
use crate::ui::keymap::Action;
use crate::ui::layout::framed;
use crate::ui::screens::scene::Scene;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Document, KeyHint};
use crate::ui::words::{self, Phrase, phrase};

/// The height of a panel of this width. It does not shrink while the verdict stands, or the trace
/// above it would jump whenever a changing figure wrapped a sentence differently.
pub fn height(scene: Scene<'_>, job: &ShownJob<'_>, width: u16) -> u16 {
    let needed = page(Rect { width, ..Rect::default() }, job).height();
    let bound = job.analysis.ok().map(|analysis| analysis.bound());
    framed(scene.state.verdict_rows.at_least(needed, bound, width).into())
}

pub fn draw(canvas: &mut Canvas<'_>, panel: Rect, scene: Scene<'_>, job: &ShownJob<'_>) {
    let inside = canvas.untitled(panel);
    let Phrase { text: word, ink } = job.verdict();
    let mut edge = canvas.top_edge(panel);
    edge.text(" Verdict ", Role::Text.bold()).text(&format!(" {word} "), ink.reversed());
    edge.text(" ", Role::Text);
    if job.analysis.is_ok() && job.analysed_trace().is_none() {
        edge.caption("without a present trace", Role::Muted);
    }
    let page = page(panel, job);
    page.draw_scrolled(canvas, panel, inside, &scene.state.scroll);
    if page.height() > inside.height {
        canvas.hints(panel, &[KeyHint { action: Action::Page(1), caption: "scroll" }]);
    }
}

fn page(panel: Rect, job: &ShownJob<'_>) -> Document {
    let mut page = Document::within(panel);
    match job.analysis {
        Ok(analysis) => write_analysis(&mut page, &analysis),
        Err(Missing::Gap) => _ = page.paragraph("Waiting for the first readings.", Role::Muted),
        Err(why) => {
            let text = format!("This GPU is {why}, so nothing can be said of its job.");
            page.paragraph(&text, words::missing(why).ink);
        }
    }
    page
}

fn write_analysis(page: &mut Document, analysis: &JobAnalysis) {
    page.paragraph(&analysis.waits_for(), Role::Text.bold());
    page.paragraph(&analysis.what_to_do(), Role::Text);
    for (rank, cause) in (1..).zip(analysis.causes()) {
        let lead = phrase(format!("{rank}. "), Role::Key.bold());
        page.hanging(lead, &phrase(describe(cause.advice()), Role::Muted));
    }
}

fn describe(Advice { cause, remedy, experiment }: Advice) -> String {
    match experiment {
        Some(experiment) => format!("{cause}: {remedy}; see `bench {experiment}`"),
        None => format!("{cause}: {remedy}"),
    }
}
