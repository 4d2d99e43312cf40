//! The line that says in words what is most wrong with the machine.

use ratatui::layout::Rect;

use crate::doctor::{Finding, Severity};
use crate::ui::keymap::Action;
use crate::ui::layout::Cut;
use crate::ui::screens::doctor;
use crate::ui::screens::scene::Scene;
use crate::ui::tab::Tab;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Document};
use crate::ui::words::{self, SeverityMark, phrase};

/// This holds ` +2 5 Doctor `.
const POINTER_WIDTH: u16 = 14;

/// Takes up to `most_rows` from the top of `area`, if there is a warning or a fault.
pub fn draw(canvas: &mut Canvas<'_>, area: &mut Rect, scene: Scene<'_>, most_rows: u16) {
    let report = scene.view.report;
    let Some(worst) = report.first_alarm() else { return };
    let page = describe(worst, scene, area.width.saturating_sub(POINTER_WIDTH), most_rows);
    let mut place = area.cut_top(page.height());
    canvas.on_click(place, Action::Show(Tab::Doctor));

    let others =
        report.findings.iter().filter(|finding| finding.severity > Severity::Note).count() - 1;
    let mut pointer = canvas.row(place.cut_right(POINTER_WIDTH), 0);
    pointer.right(&format!(" {} ", Tab::Doctor.name()), Role::Text);
    pointer.right(&Tab::Doctor.number().to_string(), Role::Key.bold());
    if others > 0 {
        pointer.right(&format!("+{others} "), Role::Muted);
    }
    page.draw(canvas, place);
}

/// A summary that needs more than `most_rows` is cut at the end of its first.
fn describe(finding: &Finding, scene: Scene<'_>, width: u16, most_rows: u16) -> Document {
    let SeverityMark { sign, role } = words::severity(finding.severity);
    let lead = phrase(format!(" {sign} "), role.bold());
    let mut summary = doctor::summary_with_end(scene, finding);
    if finding.ongoing {
        summary.ink = role.bold();
    }
    let mut page = Document::new(width);
    if page.hanging(lead.clone(), &summary).height() > most_rows {
        page = Document::new(width);
        page.line([lead, summary]);
    }
    page
}
