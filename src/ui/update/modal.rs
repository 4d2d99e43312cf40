//! The keys of whatever has taken over the screen: a question, an overlay or the comparison.

use super::context::{ROWS_IN_A_PAGE, Update};
use crate::sample::Machine;
use crate::ui::command::Command;
use crate::ui::keymap::Action;
use crate::ui::state::Overlay;
use crate::ui::state::editor::Editor;
use crate::ui::state::versus::Comparison;

impl Update<'_> {
    pub(super) fn on_question(&mut self, action: Action) -> Option<Command> {
        match action {
            Action::Accept => return self.state.questions.pop_front().map(|asked| asked.on_yes),
            Action::Back => self.decline_question(),
            _ => {}
        }
        None
    }

    fn decline_question(&mut self) {
        self.state.questions.pop_front();
        if let Some(versus) = &mut self.state.versus {
            versus.repeats = false;
            versus.forget_results();
        }
    }

    pub(super) fn on_overlay(&mut self, action: Action) -> Option<Command> {
        let machine = &self.view.model.machine;
        match (self.state.overlay.as_mut()?, action) {
            (Overlay::Filter, Action::Back) => {
                self.state.processes.filter.clear();
                self.state.overlay = None;
            }
            (_, Action::Back) | (Overlay::Filter, Action::Accept) => self.state.overlay = None,
            (Overlay::Sheet(_, scroll), Action::Vertical(by)) => scroll.by(by),
            (Overlay::Sheet(_, scroll), Action::Page(by)) => scroll.by(by * ROWS_IN_A_PAGE),
            (Overlay::Editor(editor), Action::Accept) => {
                let work = editor.work(machine)?;
                self.state.overlay = None;
                self.state.flow = 0;
                return Some(Command::Start(work));
            }
            (Overlay::Time(line), Action::Accept) => {
                let text = line.text();
                return self.go_to_typed_time(&text);
            }
            (Overlay::Editor(editor), _) => move_in_editor(editor, action, machine),
            _ => {}
        }
        None
    }

    pub(super) fn on_versus(&mut self, action: Action) -> Option<Command> {
        match action {
            Action::Back => self.leave_versus(),
            Action::Accept => self.run_versus(),
            Action::Repeat => self.toggle_repeats(),
            _ => self.change_versus(action),
        }
    }

    fn run_versus(&mut self) -> Option<Command> {
        let versus = self.state.versus.as_mut()?;
        let is_idle = self.view.status.progress.is_none();
        is_idle.then(|| Command::Start(versus.start(self.view.model.now())))
    }

    fn toggle_repeats(&mut self) -> Option<Command> {
        let versus = self.state.versus.as_mut()?;
        versus.repeats = !versus.repeats;
        if versus.repeats { self.run_versus() } else { None }
    }

    /// A comparison that has been run is run again with its new settings.
    fn change_versus(&mut self, action: Action) -> Option<Command> {
        let model = self.view.model;
        let versus = self.state.versus.as_mut()?;
        match action {
            Action::Vertical(by) => versus.next_source(by, &model.machine),
            Action::Horizontal(by) => versus.next_peer(by, &model.machine),
            Action::NextSize if versus.comparison == Comparison::Route => versus.next_size(),
            Action::NextComparison => versus.next_comparison(&model.machine),
            _ => return None,
        }
        let had_run = versus.has_run();
        versus.forget_results();
        had_run.then(|| Command::Start(versus.start(model.now())))
    }

    /// The comparison's copies are stopped when it is closed.
    pub(super) fn leave_versus(&mut self) -> Option<Command> {
        let versus = self.state.versus.take()?;
        (versus.has_run() && self.view.status.progress.is_some()).then_some(Command::StopAll)
    }
}

fn move_in_editor(editor: &mut Editor, action: Action, machine: &Machine) {
    match action {
        Action::NextTab(by) => editor.next_section(by),
        Action::Vertical(by) => editor.vertical(by, machine),
        Action::Horizontal(by) => editor.horizontal(by, machine),
        Action::PickItem(index) => editor.pick_preset(index),
        Action::PickField(index) => editor.pick_field(index, machine),
        _ => {}
    }
}
