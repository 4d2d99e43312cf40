//! The keys of a recording's overview, and of the line in which a time is typed.

use super::context::Update;
use crate::model::Gpu;
use crate::sample::MarkKind;
use crate::ui::command::{Command, Playback};
use crate::ui::keymap::Action;
use crate::ui::layout::{Scroll, moved};
use crate::ui::tab::Tab;

impl Update<'_> {
    pub(super) fn on_overview(&mut self, action: Action) -> Option<Command> {
        match action {
            Action::Vertical(by) => {
                self.state.choose_gpu(moved(self.state.gpu, by, self.view.model.gpus.len()));
            }
            Action::Zoom(by) => self.state.overview.zoom(by, self.view.status.replay.as_ref()?),
            Action::NextOverviewQuantity => self.state.overview.quantity += 1,
            Action::Accept => self.look_closer()?,
            Action::Back => self.state.overview.is_open = false,
            _ => {}
        }
        None
    }

    /// Opens the tab that has most to say about the marks at this moment, on the GPU that they
    /// concern. Of several, that is the fullest.
    fn look_closer(&mut self) -> Option<()> {
        let model = self.view.model;
        let marks = self.view.overview?.marks_at(model.now());
        let gravest = marks.iter().max_by_key(|mark| mark.kind);
        let gpus = gravest.into_iter().flat_map(|mark| &mark.gpus).filter_map(|id| model.gpu(*id));
        let fullest = gpus.rev().max_by_key(|gpu| gpu.frame.memory.ok().map(|memory| memory.used));
        if let Some(index) = fullest.map(Gpu::id).and_then(|id| self.index_of(id)) {
            self.state.choose_gpu(index);
        }
        self.state.tab = match gravest.map(|mark| mark.kind) {
            Some(MarkKind::Exit | MarkKind::Full) => Tab::Memory,
            Some(MarkKind::Warning | MarkKind::Fault) => Tab::Doctor,
            None => Tab::Traffic,
        };
        self.state.scroll = Scroll::default();
        self.state.overview.is_open = false;
        Some(())
    }

    /// The line stays open if it holds no time, so that it can be corrected.
    pub(super) fn go_to_typed_time(&mut self, text: &str) -> Option<Command> {
        match self.view.status.zone.parse(text) {
            Ok(time) => {
                self.state.overlay = None;
                Some(Command::Play(Playback::ToTime(time)))
            }
            Err(why) => self.refuse(&format!("That is not a time; {why}.")),
        }
    }
}
