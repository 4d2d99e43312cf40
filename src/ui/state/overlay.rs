//! What can lie over a screen and take its keys.

use super::editor::Editor;
use super::line::Line;
use super::processes::ProcessKey;
use crate::ui::layout::Scroll;

pub enum Overlay {
    Sheet(Sheet, Scroll),
    Editor(Editor),
    /// The user is typing the process table's filter.
    Filter,
    /// The user is typing a time to go to in a recording.
    Time(Line),
}

/// A page of text over the screen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sheet {
    Help,
    Process(ProcessKey),
    Memory,
    Notices,
}
