//! The keys whose meaning depends on the tab.

use super::context::{ROWS_IN_A_PAGE, Update};
use crate::model::job::Trace;
use crate::sample::{Experiment, Focus, Keyword};
use crate::ui::command::{Command, Work};
use crate::ui::keymap::Action;
use crate::ui::layout::{Scroll, clamped, cycled, moved};
use crate::ui::state::processes::Row;
use crate::ui::state::scope::ShownTrace;
use crate::ui::state::{Overlay, Question, Sheet};
use crate::ui::tab::{LinksPane, Tab};

/// The verdict's panel may show no more rows than this, and a longer page would skip some.
const VERDICT_ROWS_IN_A_PAGE: isize = 3;

impl<'a> Update<'a> {
    pub(super) fn on_tab(&mut self, action: Action) -> Option<Command> {
        match self.state.tab {
            Tab::Traffic => self.on_traffic(action),
            Tab::Links => self.on_links(action),
            Tab::Memory => return self.on_memory(action),
            Tab::Lab => return self.on_lab(action),
            Tab::Doctor => self.on_doctor(action),
            Tab::Job => self.on_job(action)?,
        }
        None
    }

    fn move_gpu_selection(&mut self, by: isize) {
        self.state.choose_gpu(moved(self.state.gpu, by, self.view.model.gpus.len()));
    }

    fn cycle_gpu_selection(&mut self, by: isize) {
        self.state.choose_gpu(cycled(self.state.gpu, by, self.view.model.gpus.len()));
    }

    fn on_traffic(&mut self, action: Action) {
        match action {
            Action::Vertical(by) => self.move_gpu_selection(by),
            Action::Page(by) => self.move_gpu_selection(by * ROWS_IN_A_PAGE),
            Action::Horizontal(by) => {
                self.state.compare_next(by, self.view.model);
            }
            _ => {}
        }
    }

    fn on_links(&mut self, action: Action) {
        match action {
            Action::Vertical(by) => self.move_gpu_selection(by),
            Action::Page(by) => self.state.scroll.by(by * ROWS_IN_A_PAGE),
            Action::Horizontal(by) => self.show_links_pane(self.state.links_pane.cycled(by)),
            Action::PickPane(pane) => self.show_links_pane(pane),
            Action::Back => self.state.links_pane = LinksPane::Overview,
            _ => {}
        }
    }

    fn show_links_pane(&mut self, pane: LinksPane) {
        self.state.links_pane = pane;
        self.state.scroll = Scroll::default();
    }

    fn on_memory(&mut self, action: Action) -> Option<Command> {
        let list = &mut self.state.processes;
        match action {
            Action::Horizontal(by) => self.cycle_gpu_selection(by),
            Action::Vertical(by) => self.move_process_selection(by)?,
            Action::Page(by) => self.move_process_selection(by * ROWS_IN_A_PAGE)?,
            Action::PickProcess(index) => self.select_process(*self.process_rows().get(index)?)?,
            Action::NextSort => list.next_sort(),
            Action::ReverseOrder => list.reversed = !list.reversed,
            Action::ToggleOneGpu => list.one_gpu = !list.one_gpu,
            Action::Back => list.filter.clear(),
            Action::Filter => self.state.overlay = Some(Overlay::Filter),
            Action::MemoryDetail => self.open(Sheet::Memory),
            Action::Accept => self.open(Sheet::Process(self.selected_process()?.key())),
            Action::Signal { kill } => {
                let process = self.selected_process()?.process.clone();
                return Some(Command::ProposeSignal { process, kill });
            }
            _ => {}
        }
        None
    }

    fn process_rows(&self) -> Vec<Row<'a>> {
        let model = self.view.model;
        self.state.processes.rows(model, self.state.selected_gpu(model))
    }

    fn selected_process(&self) -> Option<Row<'a>> {
        let rows = self.process_rows();
        rows.get(self.state.processes.position(&rows)).copied()
    }

    fn move_process_selection(&mut self, by: isize) -> Option<()> {
        let rows = self.process_rows();
        let index = moved(self.state.processes.position(&rows), by, rows.len());
        self.select_process(*rows.get(index)?)
    }

    /// Selects the process's GPU along with it.
    fn select_process(&mut self, row: Row<'_>) -> Option<()> {
        self.state.processes.selected = Some(row.key());
        self.state.choose_gpu(self.index_of(row.gpu.id())?);
        Some(())
    }

    fn on_lab(&mut self, action: Action) -> Option<Command> {
        let count = Experiment::ALL.len();
        match action {
            Action::Horizontal(by) => self.cycle_gpu_selection(by),
            Action::Page(by) => self.state.scroll.by(by * ROWS_IN_A_PAGE),
            Action::Vertical(by) => self.select_experiment(moved(self.state.experiment, by, count)),
            Action::PickItem(index) => self.select_experiment(clamped(index, count)),
            Action::Accept => return self.run_selected_experiment(),
            Action::RunAll => return self.run_experiments(Experiment::ALL.to_vec()),
            _ => {}
        }
        None
    }

    fn select_experiment(&mut self, index: usize) {
        self.state.experiment = index;
        self.state.scroll = Scroll::default();
    }

    fn run_selected_experiment(&mut self) -> Option<Command> {
        let experiment = Experiment::ALL[self.state.experiment];
        match (self.view.applies)(experiment, &self.view.model.machine) {
            Ok(()) => self.run_experiments(vec![experiment]),
            Err(why) => self.refuse(&format!("{experiment} does not apply. {why}")),
        }
    }

    fn run_experiments(&mut self, experiments: Vec<Experiment>) -> Option<Command> {
        let focus = Focus { gpu: Some(self.gpu_to_load()?), ..Focus::default() };
        Some(Command::Start(Work::Experiments(experiments, focus)))
    }

    fn on_doctor(&mut self, action: Action) {
        match action {
            Action::Vertical(by) => self.state.scroll.by(by),
            Action::Page(by) => self.state.scroll.by(by * ROWS_IN_A_PAGE),
            Action::Horizontal(by) => self.cycle_gpu_selection(by),
            Action::ActiveTest => self.propose_active_test(),
            _ => {}
        }
    }

    pub(super) fn on_job(&mut self, action: Action) -> Option<()> {
        let (trace, is_frozen) = (self.shown_trace(), self.view.status.is_still());
        match action {
            Action::Vertical(by) => self.move_gpu_selection(by),
            Action::Page(by) => self.state.scroll.by(by * VERDICT_ROWS_IN_A_PAGE),
            Action::Zoom(by) => self.state.scope.zoom(by, trace?, is_frozen),
            Action::FitToStep => self.state.scope.fit_to_step(trace?),
            Action::Horizontal(by) if is_frozen => self.state.scope.pan(by, trace?),
            Action::Horizontal(_) => self.refuse("Press space first, to freeze the trace.")?,
            _ => {}
        }
        Some(())
    }

    fn shown_trace(&self) -> Option<&'a Trace> {
        ShownTrace::of(self.state.selected_gpu(self.view.model)?, self.view).trace()
    }

    fn propose_active_test(&mut self) {
        if self.require_loads().is_some() {
            self.state.questions.push_back(Question::active_test());
        }
    }
}
