//! The overview of a cluster as its controller sees it.

use super::order::HostOrder;
use super::state::{ClusterSheet, ClusterState};
use super::view::ClusterView;
use crate::cluster::{ClusterModel, HostQuantity};
use crate::sample::{Keyword, Text};
use crate::ui::command::{Input, Key, Playback};
use crate::ui::keymap::{self, Action};
use crate::ui::layout::{Scroll, cycled, moved};
use crate::ui::screen_buffer::ScreenBuffer;
use crate::ui::screens;
use crate::ui::state::{Notice, Tone};
use crate::ui::theme::Theme;
use crate::ui::update::{ROWS_IN_A_PAGE, playback};
use crate::ui::widgets::{Canvas, ClickTarget, action_at};

#[derive(Clone, Debug, PartialEq)]
pub enum ClusterCommand {
    Quit,
    Suspend,
    Redraw,
    ToggleMouse,
    StopLoads,
    /// Opens the dashboard of the host at this position.
    Open(usize),
    TogglePause,
    Play(Playback),
}

pub struct ClusterApp {
    theme: Theme,
    state: ClusterState,
    click_targets: Vec<ClickTarget>,
}

impl ClusterApp {
    pub fn new(theme: Theme) -> Self {
        Self { theme, state: ClusterState::default(), click_targets: Vec::new() }
    }

    /// The buffer must be blank.
    pub fn draw(&mut self, view: Option<ClusterView<'_>>, buffer: &mut ScreenBuffer) {
        let mut canvas = Canvas { buffer, theme: self.theme, click_targets: Vec::new() };
        screens::cluster::draw(&mut canvas, &self.state, view);
        self.click_targets = canvas.click_targets;
    }

    /// Takes in a change of the view.
    pub fn observe(&mut self, ClusterView { model, .. }: ClusterView<'_>) {
        self.state.notice.take_if(|notice| notice.has_expired(model.now));
        if let Some(worst) = model.report.alarms().next().filter(|_| !self.state.has_chosen_host) {
            self.state.selected = worst.hosts[0];
        }
    }

    pub fn notify(&mut self, tone: Tone, text: &str) {
        self.state.notice = Some(Notice::new(tone, Text::from(text).to_string()));
    }

    pub fn handle(
        &mut self,
        input: &Input,
        view: Option<ClusterView<'_>>,
    ) -> Option<ClusterCommand> {
        self.state.notice = None;
        let action = match *input {
            Input::Key(key) => keymap::action_for(key, &self.state.scopes(view)),
            Input::Paste(_) => None,
            Input::Click { column, row } => action_at(&self.click_targets, column, row),
            Input::Wheel { down } => Some(Action::Vertical(if down { 1 } else { -1 })),
        };
        match action {
            Some(Action::Quit) => return Some(ClusterCommand::Quit),
            Some(Action::Suspend) => return Some(ClusterCommand::Suspend),
            Some(Action::Redraw) => return Some(ClusterCommand::Redraw),
            Some(action) if self.state.sheet.is_some() => self.on_sheet(action),
            Some(Action::Accept) if self.state.is_typing_filter => {
                self.state.is_typing_filter = false;
            }
            Some(action) => return self.on_overview(action, view?.model),
            None => self.type_text(input),
        }
        None
    }

    fn type_text(&mut self, input: &Input) {
        let filter = &mut self.state.filter;
        match input {
            _ if !self.state.is_typing_filter => {}
            Input::Key(key) => _ = filter.edit(*key),
            Input::Paste(text) => {
                Text::from(text).chars().for_each(|typed| _ = filter.edit(Key::Char(typed)));
            }
            Input::Click { .. } | Input::Wheel { .. } => {}
        }
    }

    fn on_sheet(&mut self, action: Action) {
        match action {
            Action::Back => self.state.sheet = None,
            Action::Vertical(by) => self.state.scroll.by(by),
            Action::Page(by) => self.state.scroll.by(by * ROWS_IN_A_PAGE),
            _ => {}
        }
    }

    fn on_overview(&mut self, action: Action, model: &ClusterModel) -> Option<ClusterCommand> {
        let state = &mut self.state;
        let row = state.hosts_in_a_row.get().max(1).cast_signed();
        match action {
            Action::Accept => return self.open_selected(model),
            Action::Vertical(by) => self.move_selection(by.saturating_mul(row), model),
            Action::Page(by) => self.move_selection(by * ROWS_IN_A_PAGE * row, model),
            Action::Horizontal(by) => self.move_selection(by, model),
            Action::PickItem(place) => self.select(*self.state.listed(model).get(place)?),
            Action::NextAlarm => self.select_next_alarm(model),
            Action::NextTab(by) => state.quantity = next_of(HostQuantity::ALL, state.quantity, by),
            Action::NextSort => state.order = next_of(HostOrder::ALL, state.order, 1),
            Action::ReverseOrder => state.is_reversed = !state.is_reversed,
            Action::Filter => state.is_typing_filter = true,
            Action::Back => {
                state.is_typing_filter = false;
                state.filter.clear();
            }
            Action::ToggleHeatMap => state.chosen_heat_map = Some(!state.shows_heat_map(model)),
            Action::Zoom(by) => state.zoom(by, model),
            Action::Help => self.open_sheet(ClusterSheet::Help),
            Action::AllFindings => self.open_sheet(ClusterSheet::Findings),
            Action::ToggleMouse => return Some(ClusterCommand::ToggleMouse),
            Action::StopAll => return Some(ClusterCommand::StopLoads),
            Action::Pause => return Some(ClusterCommand::TogglePause),
            other => return playback(other).map(ClusterCommand::Play),
        }
        None
    }

    fn open_sheet(&mut self, sheet: ClusterSheet) {
        (self.state.sheet, self.state.scroll) = (Some(sheet), Scroll::default());
    }

    fn open_selected(&mut self, model: &ClusterModel) -> Option<ClusterCommand> {
        let listed = self.state.listed(model);
        self.select(*listed.get(self.state.place_among(&listed))?);
        Some(ClusterCommand::Open(self.state.selected))
    }

    fn select(&mut self, host: usize) {
        (self.state.selected, self.state.has_chosen_host) = (host, true);
    }

    fn move_selection(&mut self, by: isize, model: &ClusterModel) {
        let listed = self.state.listed(model);
        if let Some(host) = listed.get(moved(self.state.place_among(&listed), by, listed.len())) {
            self.select(*host);
        }
    }

    fn select_next_alarm(&mut self, model: &ClusterModel) {
        let listed = self.state.listed(model);
        let onwards =
            listed.iter().cycle().skip(self.state.place_among(&listed) + 1).take(listed.len());
        match onwards.copied().find(|host| model.worst_alarm_of(&model.hosts[*host]).is_some()) {
            Some(host) => self.select(host),
            None => self.notify(Tone::Plain, "No host that is listed has a warning or a fault."),
        }
    }
}

fn next_of<T: Copy + PartialEq>(all: &[T], current: T, by: isize) -> T {
    let place = all.iter().position(|one| *one == current).unwrap_or(0);
    all[cycled(place, by, all.len())]
}
