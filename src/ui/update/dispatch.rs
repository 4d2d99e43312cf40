//! Hands each action to the part of the dashboard that has the keys.

use std::time::Duration;

use super::context::Update;
use crate::ui::command::{Command, Playback};
use crate::ui::keymap::Action;
use crate::ui::layout::{Scroll, clamped};
use crate::ui::state::{Line, Overlay, Sheet};
use crate::ui::tab::Tab;

impl Update<'_> {
    pub fn apply(&mut self, action: Action) -> Option<Command> {
        if !self.state.questions.is_empty() {
            self.on_question(action)
        } else if self.state.overlay.is_some() {
            self.on_overlay(action)
        } else {
            self.on_screen(action)
        }
    }

    fn on_screen(&mut self, action: Action) -> Option<Command> {
        let model = self.view.model;
        match action {
            Action::Show(tab) => return self.show(tab),
            Action::NextTab(by) => return self.show(self.state.tab.cycled(by)),
            Action::Help => self.open(Sheet::Help),
            Action::Notices => self.open(Sheet::Notices),
            Action::ToggleOverview => self.state.overview.is_open ^= true,
            Action::AskForTime => self.state.overlay = Some(Overlay::Time(Line::default())),
            Action::Zoom(_) if self.state.overview.is_open => return self.on_overview(action),
            Action::Zoom(_) if self.state.shows(Tab::Job) => self.on_job(action)?,
            Action::Zoom(by) => self.state.zoom(by, model),
            Action::Pause => return Some(Command::TogglePause),
            Action::Save => return Some(Command::SaveRecent),
            Action::StopAll => return Some(Command::StopAll),
            _ if self.state.versus.is_some() => return self.on_versus(action),
            Action::PickGpu(index) => self.state.choose_gpu(clamped(index, model.gpus.len())),
            Action::ShowJobOn(gpu) => {
                self.state.choose_gpu(self.index_of(gpu)?);
                return self.show(Tab::Job);
            }
            _ if self.state.overview.is_open => {
                return playback(action).map(Command::Play).or_else(|| self.on_overview(action));
            }
            // Each of these ignores the actions that belong to the others.
            _ => {
                return playback(action)
                    .map(Command::Play)
                    .or_else(|| self.on_loads(action))
                    .or_else(|| self.on_tab(action));
            }
        }
        None
    }

    fn show(&mut self, tab: Tab) -> Option<Command> {
        if tab == Tab::Job
            && !self.state.shows(Tab::Job)
            && let Some(index) = self.state.suggested_gpu().and_then(|gpu| self.index_of(gpu))
        {
            self.state.gpu = index;
        }
        self.state.tab = tab;
        self.state.overview.is_open = false;
        self.state.scroll = Scroll::default();
        self.leave_versus()
    }
}

pub fn playback(action: Action) -> Option<Playback> {
    Some(match action {
        Action::Step(..0) => Playback::StepBack,
        Action::Step(_) => Playback::Step,
        Action::Seek(seconds @ ..0) => Playback::Back(Duration::from_secs(seconds.unsigned_abs())),
        Action::Seek(seconds) => Playback::Forward(Duration::from_secs(seconds.unsigned_abs())),
        Action::Speed(..0) => Playback::Slower,
        Action::Speed(_) => Playback::Faster,
        Action::Jump(share) => Playback::Jump(share),
        Action::NextEvent => Playback::NextEvent,
        Action::NextMark(..0) => Playback::PreviousMark,
        Action::NextMark(_) => Playback::NextMark,
        Action::GoTo(moment) => Playback::To(moment),
        _ => return None,
    })
}
