//! What each action does to the state, and the command that it gives.

mod loads;
mod modal;
mod tabs;

use std::time::Duration;

use super::command::{Command, Playback};
use super::keymap::Action;
use super::layout::{Scroll, cycled, moved};
use super::state::{Notice, Overlay, SPANS, Sheet, State, Tab, Tone};
use super::view::View;

/// The rows that a page key moves by.
const PAGE: isize = 8;

pub struct Update<'a> {
    pub state: &'a mut State,
    pub view: View<'a>,
}

impl Update<'_> {
    pub fn apply(&mut self, action: Action) -> Option<Command> {
        if !self.state.questions.is_empty() {
            return self.on_question(action);
        }
        if self.state.overlay.is_some() {
            return self.on_overlay(action);
        }
        let model = self.view.model;
        match action {
            Action::Show(tab) => return self.show(tab),
            Action::NextTab(by) => {
                return self.show(Tab::ALL[cycled(self.state.tab as usize, by, Tab::ALL.len())]);
            }
            Action::Help => self.open(Sheet::Help),
            Action::Notices => self.open(Sheet::Notices),
            Action::Zoom(by) => {
                self.state.zoom = Some(moved(self.state.zoom_level(model), by, SPANS.len()));
            }
            Action::Pause => return Some(Command::TogglePause),
            Action::Save => return Some(Command::SaveRecent),
            Action::StopAll => return Some(Command::StopAll),
            _ if self.state.versus.is_some() => return self.on_versus(action),
            Action::PickGpu(index) => self.state.gpu = moved(index, 0, model.gpus.len()),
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
        (self.state.tab, self.state.scroll) = (tab, Scroll::default());
        self.leave_versus()
    }

    fn open(&mut self, sheet: Sheet) {
        self.state.overlay = Some(Overlay::Sheet(sheet, Scroll::default()));
    }

    /// Says why a key does nothing.
    fn refuse<T>(&mut self, why: &str) -> Option<T> {
        self.state.notice = Some(Notice { text: why.to_owned(), tone: Tone::Trouble, since: None });
        None
    }

    /// `None`, with a notice, where this run may make no traffic.
    fn may_load(&mut self) -> Option<()> {
        match (&self.view.status.replay, &self.view.model.frame.loads.disabled) {
            (Some(_), _) => self.refuse("This is a recording, so nothing can be started."),
            _ if self.view.status.read_only => {
                self.refuse("Loads are off, because of --read-only.")
            }
            (_, Some(failure)) => self.refuse(&format!("Loads are disabled: {failure}")),
            _ => Some(()),
        }
    }
}

fn playback(action: Action) -> Option<Playback> {
    Some(match action {
        Action::Step(..0) => Playback::StepBack,
        Action::Step(_) => Playback::Step,
        Action::Seek(seconds @ ..0) => Playback::Back(Duration::from_secs(seconds.unsigned_abs())),
        Action::Seek(seconds) => Playback::Forward(Duration::from_secs(seconds.unsigned_abs())),
        Action::Speed(..0) => Playback::Slower,
        Action::Speed(_) => Playback::Faster,
        Action::Jump(share) => Playback::Jump(share),
        Action::NextEvent => Playback::NextEvent,
        _ => return None,
    })
}
