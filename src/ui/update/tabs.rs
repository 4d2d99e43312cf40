//! The keys whose meaning depends on the tab.

use super::{PAGE, Update};
use crate::sample::{Experiment, Focus, Keyword};
use crate::ui::command::{Command, Key, Work};
use crate::ui::keymap::Action;
use crate::ui::layout::{Scroll, cycled, moved};
use crate::ui::state::{LinksPane, Overlay, Question, Sheet, Tab};

impl Update<'_> {
    pub(super) fn on_tab(&mut self, action: Action) -> Option<Command> {
        let (state, gpus) = (&mut *self.state, self.view.model.gpus.len());
        match (state.tab, action) {
            (Tab::Traffic | Tab::Links, Action::Vertical(by)) => {
                state.gpu = moved(state.gpu, by, gpus);
            }
            (Tab::Traffic, Action::Page(by)) => state.gpu = moved(state.gpu, by * PAGE, gpus),
            (Tab::Memory | Tab::Lab, Action::Horizontal(by)) => {
                state.gpu = cycled(state.gpu, by, gpus);
            }
            (Tab::Memory, _) => return self.on_memory(action),
            (_, Action::Page(by)) => state.scroll.by(by * PAGE),
            (Tab::Links, Action::Horizontal(by)) => {
                let next = cycled(state.links_pane as usize, by, LinksPane::ALL.len());
                return self.on_tab(Action::PickPane(LinksPane::ALL[next]));
            }
            (Tab::Links, Action::PickPane(pane)) => {
                (state.links_pane, state.scroll) = (pane, Scroll::default());
            }
            (Tab::Links, Action::Back) => state.links_pane = LinksPane::Overview,
            (Tab::Lab, Action::Vertical(by)) => {
                let next = moved(state.experiment, by, Experiment::ALL.len());
                return self.on_tab(Action::PickItem(next));
            }
            (Tab::Lab, Action::PickItem(index)) => {
                (state.experiment, state.scroll) =
                    (moved(index, 0, Experiment::ALL.len()), Scroll::default());
            }
            (Tab::Lab, Action::Accept) => {
                let experiment = Experiment::ALL[state.experiment];
                if let Err(why) = (self.view.applies)(experiment, &self.view.model.machine) {
                    return self.refuse(&format!("{experiment} does not apply. {why}"));
                }
                return self.run(vec![experiment]);
            }
            (Tab::Lab, Action::RunAll) => return self.run(Experiment::ALL.to_vec()),
            (Tab::Doctor, Action::Vertical(by)) => state.scroll.by(by),
            (Tab::Doctor, Action::ActiveTest) => {
                self.may_load()?;
                self.state.questions.push_back(Question::active_test());
            }
            _ => {}
        }
        None
    }

    fn run(&mut self, experiments: Vec<Experiment>) -> Option<Command> {
        let focus = Focus { gpu: Some(self.target()?), ..Focus::default() };
        Some(Command::Start(Work::Experiments(experiments, focus)))
    }

    fn on_memory(&mut self, action: Action) -> Option<Command> {
        let model = self.view.model;
        let rows = self.state.processes.rows(model, self.state.selected_gpu(model));
        let list = &mut self.state.processes;
        let position = list.position(&rows);
        match action {
            Action::Vertical(by) => {
                return self.on_memory(Action::PickProcess(moved(position, by, rows.len())));
            }
            Action::Page(by) => return self.on_memory(Action::Vertical(by * PAGE)),
            Action::PickProcess(index) => {
                let row = rows.get(index)?;
                list.selected = Some(row.key());
                self.state.gpu = model.gpus.iter().position(|gpu| gpu.id() == row.gpu.id())?;
            }
            Action::Sort => list.next_sort(),
            Action::Reverse => list.reversed ^= true,
            Action::OneGpu => list.one_gpu ^= true,
            Action::Back => _ = list.filter.edit(Key::Ctrl('u')),
            Action::Filter => self.state.overlay = Some(Overlay::Filter),
            Action::MemoryDetail => self.open(Sheet::Memory),
            Action::Accept => {
                let (gpu, pid) = rows.get(position)?.key();
                self.open(Sheet::Process(gpu, pid));
            }
            Action::Signal { kill } => {
                return Some(Command::ProposeSignal {
                    process: rows.get(position)?.process.clone(),
                    kill,
                });
            }
            _ => {}
        }
        None
    }
}
