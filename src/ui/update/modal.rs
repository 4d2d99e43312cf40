//! The keys of whatever has taken over the screen: a question, an overlay or the comparison.

use super::{PAGE, Update};
use crate::ui::command::{Command, Key};
use crate::ui::keymap::Action;
use crate::ui::state::Overlay;
use crate::ui::state::versus::Contest;

impl Update<'_> {
    pub(super) fn on_question(&mut self, action: Action) -> Option<Command> {
        match action {
            Action::Accept => return self.state.questions.pop_front().map(|asked| asked.on_yes),
            Action::Back => {
                self.state.questions.pop_front();
                if let Some(versus) = &mut self.state.versus {
                    versus.repeat = false;
                    versus.reset();
                }
            }
            _ => {}
        }
        None
    }

    pub(super) fn on_overlay(&mut self, action: Action) -> Option<Command> {
        let machine = &self.view.model.machine;
        match (self.state.overlay.as_mut()?, action) {
            (Overlay::Filter, Action::Back) => {
                self.state.processes.filter.edit(Key::Ctrl('u'));
                self.state.overlay = None;
            }
            (_, Action::Back) | (Overlay::Filter, Action::Accept) => self.state.overlay = None,
            (Overlay::Sheet(_, scroll), Action::Vertical(by)) => scroll.by(by),
            (Overlay::Sheet(_, scroll), Action::Page(by)) => scroll.by(by * PAGE),
            (Overlay::Editor(editor), Action::Accept) => {
                let work = editor.work(machine)?;
                (self.state.overlay, self.state.flow) = (None, 0);
                return Some(Command::Start(work));
            }
            (Overlay::Editor(editor), Action::NextTab(by)) => editor.next_section(by),
            (Overlay::Editor(editor), Action::Vertical(by)) => editor.vertical(by, machine),
            (Overlay::Editor(editor), Action::Horizontal(by)) => editor.horizontal(by, machine),
            (Overlay::Editor(editor), Action::PickItem(index)) => editor.pick_preset(index),
            (Overlay::Editor(editor), Action::PickField(index)) => {
                editor.pick_field(index, machine);
            }
            _ => {}
        }
        None
    }

    pub(super) fn on_versus(&mut self, action: Action) -> Option<Command> {
        let (model, running) = (self.view.model, self.view.status.progress.is_some());
        let versus = self.state.versus.as_mut()?;
        match action {
            Action::Back => return self.leave_versus(),
            Action::Accept | Action::Repeat => {
                versus.repeat ^= action == Action::Repeat;
                let wanted = !running && (versus.repeat || action == Action::Accept);
                return wanted.then(|| Command::Start(versus.start(model.now())));
            }
            Action::Vertical(by) => versus.next_source(by, &model.machine),
            Action::Horizontal(by) => versus.next_peer(by, &model.machine),
            Action::Size if versus.contest == Contest::Route => versus.next_size(),
            Action::Contest => versus.next_contest(&model.machine),
            _ => return None,
        }
        versus.reset().then(|| Command::Start(versus.start(model.now())))
    }

    /// Its copies end with it.
    pub(super) fn leave_versus(&mut self) -> Option<Command> {
        let started = self.state.versus.take()?.since.is_some();
        (started && self.view.status.progress.is_some()).then_some(Command::StopAll)
    }
}
