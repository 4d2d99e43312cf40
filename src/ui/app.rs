//! The dashboard as its event loop sees it.

use super::command::{Command, Input, Key};
use super::keymap::{self, Action, Scope};
use super::screen_buffer::ScreenBuffer;
use super::state::processes::Row;
use super::state::scope::ShownTrace;
use super::state::{Notice, Overlay, Question, Sheet, Tone, UiState};
use super::tab::Tab;
use super::theme::Theme;
use super::update::Update;
use super::view::View;
use super::widgets::{Canvas, ClickTarget, action_at};
use super::{marks, screens};
use crate::model::facts::starved_gpus;
use crate::model::{Gpu, Model};
use crate::sample::{GpuId, Mark, Process, Text};

pub struct App {
    theme: Theme,
    state: UiState,
    /// These are the places that answered a click in the last frame drawn.
    click_targets: Vec<ClickTarget>,
}

impl App {
    pub fn new(theme: Theme) -> Self {
        Self { theme, state: UiState::default(), click_targets: Vec::new() }
    }

    /// `view` is `None` while the driver starts. The buffer must be blank.
    pub fn draw(&mut self, view: Option<View<'_>>, buffer: &mut ScreenBuffer) {
        let mut canvas = Canvas { buffer, theme: self.theme, click_targets: Vec::new() };
        screens::draw(&mut canvas, &self.state, view);
        self.click_targets = canvas.click_targets;
    }

    pub fn handle(&mut self, input: &Input, view: Option<View<'_>>) -> Option<Command> {
        self.state.notice = None;
        let scopes = match view {
            Some(view) => self.state.scopes(view.status),
            // A host that is slow to open can be left. With one machine, leaving does nothing.
            None => vec![Scope::Host, Scope::Screens, Scope::Always],
        };
        let Some(action) = self.action_for(input, &scopes) else {
            self.type_text(input);
            return None;
        };
        self.perform(action, view)
    }

    fn action_for(&self, input: &Input, scopes: &[Scope]) -> Option<Action> {
        match *input {
            Input::Key(key) => keymap::action_for(key, scopes),
            Input::Paste(_) => None,
            Input::Click { column, row } => action_at(&self.click_targets, column, row),
            // In the comparison the wheel would change the pair of GPUs, and so start copies.
            Input::Wheel { .. } if scopes[0] == Scope::Versus => None,
            Input::Wheel { down } => Some(Action::Vertical(if down { 1 } else { -1 })),
        }
    }

    /// The actions that are handled here need no view, so they work while the driver starts.
    fn perform(&mut self, action: Action, view: Option<View<'_>>) -> Option<Command> {
        match action {
            Action::Quit => Some(Command::Quit),
            Action::Suspend => Some(Command::Suspend),
            Action::Redraw => Some(Command::Redraw),
            Action::LeaveHost => Some(Command::LeaveHost),
            Action::ToggleMouse => Some(Command::ToggleMouse),
            Action::ToggleGlyphs => {
                self.theme.glyphs = self.theme.glyphs.toggled();
                None
            }
            // A host takes a round trip to open, and people type the tab's key straight after Enter.
            Action::Show(tab) if view.is_none() => {
                self.state.tab = tab;
                None
            }
            _ => Update { state: &mut self.state, view: view? }.apply(action),
        }
    }

    fn type_text(&mut self, input: &Input) {
        match input {
            Input::Key(key) => self.state.type_key(*key),
            Input::Paste(text) => {
                for typed in Text::from(text).chars() {
                    self.state.type_key(Key::Char(typed));
                }
            }
            Input::Click { .. } | Input::Wheel { .. } => {}
        }
    }

    /// Takes in a change of the view. A repeating comparison answers with its next run.
    pub fn observe(&mut self, view: View<'_>) -> Option<Command> {
        let state = &mut self.state;
        state.notice.take_if(|notice| notice.has_expired(view.model.now()));
        if state.shows(Tab::Doctor) {
            state.seen_findings.clone_from(&view.report.findings);
        }
        state.starved = starved_gpus(view.model, &state.starved);
        state.follow_alarm(view.report, view.model);
        if state.shows(Tab::Job)
            && let Some(gpu) = state.selected_gpu(view.model)
            && let Some(trace) = ShownTrace::of(gpu, view).trace()
        {
            state.scope.observe(gpu.id(), trace);
        }
        let versus = state.versus.as_mut()?;
        versus.collect_results(view.model);
        versus.keep_history_at_end(view.model);
        let is_idle = view.status.progress.is_none() && state.questions.is_empty();
        if !is_idle || view.status.paused {
            return None;
        }
        versus.next_repeat(view.model).map(Command::Start)
    }

    pub fn ask(&mut self, question: Question) {
        self.state.questions.push_back(question);
    }

    pub fn notify(&mut self, tone: Tone, text: &str) {
        self.state.notice = Some(Notice::new(tone, Text::from(text).to_string()));
    }

    pub fn open_overview(&mut self) {
        self.state.overview.is_open = true;
    }

    /// Says what the marks are that a move has reached, unless the overview lists them already.
    pub fn announce_marks(&mut self, reached: &[Mark]) {
        if !self.state.overview.is_open && !reached.is_empty() {
            let sentences: Vec<String> = reached.iter().map(marks::sentence).collect();
            self.notify(Tone::Plain, &sentences.join(" "));
        }
    }

    pub fn stop_repeating(&mut self) {
        if let Some(versus) = &mut self.state.versus {
            versus.repeats = false;
        }
    }

    /// The GPU whose trace is on screen.
    pub fn traced_gpu(&self, model: &Model) -> Option<GpuId> {
        self.state.selected_gpu(model).filter(|_| self.state.shows(Tab::Job)).map(Gpu::id)
    }

    /// The process whose details are open.
    pub fn inspected<'a>(&self, model: &'a Model) -> Option<&'a Process> {
        let Some(Overlay::Sheet(Sheet::Process(key), _)) = self.state.overlay else {
            return None;
        };
        Row::find(model, key).map(|row| row.process)
    }
}
