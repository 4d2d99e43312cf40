//! The one table behind key dispatch, the footer and the help.

use super::command::Key::{self, Char, Ctrl};
use super::tab::{LinksPane, Tab};
use super::view::Status;
use crate::sample::GpuId;
use crate::units::Moment;

/// Where a binding holds. Several scopes are active at once, and the first that has a key wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Always,
    Screens,
    Loads,
    Replay,
    Tab(Tab),
    Overview,
    TypedTime,
    Versus,
    Editor,
    Filter,
    Question,
    Sheet,
    /// One host of a cluster is open, and there is nothing else to go back from.
    Host,
    Cluster,
    LiveCluster,
    ClusterReplay,
}

impl Scope {
    /// A recording has keys for playing it where a live machine has keys for loads.
    pub fn of_source(status: &Status) -> Self {
        if status.replay.is_some() { Self::Replay } else { Self::Loads }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Always | Self::Screens => "Everywhere",
            Self::Loads => "Loads",
            Self::Replay | Self::ClusterReplay => "Replay",
            Self::Host | Self::Cluster | Self::LiveCluster => "The cluster",
            Self::Tab(tab) => tab.name(),
            Self::Versus => "NVLink against PCIe",
            Self::Overview => "Overview",
            Self::TypedTime => "Going to a time",
            Self::Editor => "Load editor",
            Self::Filter => "Filter",
            Self::Question => "Questions",
            Self::Sheet => "Help and details",
        }
    }
}

/// What a key or a click does. A negative step goes up, left or back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Quit,
    Suspend,
    Redraw,
    Help,
    Back,
    Accept,
    Show(Tab),
    NextTab(isize),
    Vertical(isize),
    Horizontal(isize),
    Page(isize),
    Zoom(isize),
    Pause,
    ToggleMouse,
    ToggleGlyphs,
    Save,
    Editor,
    QuickCopy,
    Versus,
    StopAll,
    NextFlow(isize),
    EditLoad,
    StopLoad,
    NextSort,
    ReverseOrder,
    Filter,
    ToggleOneGpu,
    MemoryDetail,
    Signal {
        kill: bool,
    },
    Threshold,
    Trim,
    RunAll,
    ActiveTest,
    FitToStep,
    Repeat,
    NextSize,
    NextComparison,
    Step(isize),
    /// Moves through a recording by this many seconds.
    Seek(i64),
    Speed(isize),
    NextEvent,
    NextMark(isize),
    AskForTime,
    ToggleOverview,
    NextOverviewQuantity,
    Notices,
    LeaveHost,
    ToggleHeatMap,
    NextAlarm,
    AllFindings,
    /// Moves to this share of a recording.
    Jump(f64),
    // The remaining actions come only from clicks.
    GoTo(Moment),
    ShowJobOn(GpuId),
    PickGpu(usize),
    PickFlow(usize),
    PickPane(LinksPane),
    PickProcess(usize),
    PickItem(usize),
    PickField(usize),
}

struct BoundKey {
    key: Key,
    action: Action,
}

/// One line of the help, which may cover several keys.
pub struct Binding {
    pub scope: Scope,
    /// How the keys are written in the footer and the help.
    pub label: &'static str,
    keys: &'static [BoundKey],
    /// This is empty for keys that only the help lists.
    pub footer_word: &'static str,
    pub help: &'static str,
}

impl Binding {
    /// The action of the first key, which is also what a click on the binding in the footer does.
    pub fn main_action(&self) -> Action {
        self.keys[0].action
    }

    fn performs(&self, action: Action) -> bool {
        self.keys.iter().any(|bound| bound.action == action)
    }
}

/// Each binding is written as `"label", "footer word", "help": key => action, key => action;`.
macro_rules! keymap {
    ($($scope:expr => {
        $($label:literal, $footer_word:literal, $help:literal: $($key:expr => $action:expr),+;)+
    })+) => {
        &[$($(Binding {
            scope: $scope,
            label: $label,
            keys: &[$(BoundKey { key: $key, action: $action }),+],
            footer_word: $footer_word,
            help: $help,
        },)+)+]
    };
}

const KEYMAP: &[Binding] = keymap! {
    Scope::Screens => {
        "1-6", "", "Traffic, Links, Memory, Lab, Doctor, Job":
            Char('1') => Action::Show(Tab::Traffic),
            Char('2') => Action::Show(Tab::Links),
            Char('3') => Action::Show(Tab::Memory),
            Char('4') => Action::Show(Tab::Lab),
            Char('5') => Action::Show(Tab::Doctor),
            Char('6') => Action::Show(Tab::Job);
        "Tab", "", "next tab; Shift-Tab goes back":
            Key::Tab => Action::NextTab(1),
            Key::BackTab => Action::NextTab(-1);
        "↑↓ j k", "", "select":
            Key::Up => Action::Vertical(-1),
            Key::Down => Action::Vertical(1),
            Char('k') => Action::Vertical(-1),
            Char('j') => Action::Vertical(1);
        "Home End", "", "select the first or the last":
            Key::Home => Action::Vertical(isize::MIN),
            Key::End => Action::Vertical(isize::MAX);
        "PgUp PgDn", "", "scroll":
            Key::PageUp => Action::Page(-1),
            Key::PageDown => Action::Page(1);
        "space", "pause", "pause the view; loads and sampling go on": Char(' ') => Action::Pause;
        "+ -", "zoom", "a shorter or longer time span in the charts":
            Char('+') => Action::Zoom(-1),
            Char('=') => Action::Zoom(-1),
            Char('-') => Action::Zoom(1);
        "w", "save", "save the recent history as a recording": Char('w') => Action::Save;
        "m", "", "mouse off, to select text, or on": Char('m') => Action::ToggleMouse;
        "b", "", "charts in braille or in blocks": Char('b') => Action::ToggleGlyphs;
        "Esc", "", "go back, or clear the filter": Key::Esc => Action::Back;
        "?", "help", "this help":
            Char('?') => Action::Help,
            Key::F1 => Action::Help;
        "q", "quit", "stop the loads and quit": Char('q') => Action::Quit;
    }
    Scope::Host => {
        "Esc", "hosts", "stop what was started here, and go back to all the hosts": Key::Esc => Action::LeaveHost;
    }
    Scope::Cluster => {
        "Enter", "open", "the selected host's own dashboard; Esc comes back": Key::Enter => Action::Accept;
        "↑↓ j k", "", "select a host":
            Key::Up => Action::Vertical(-1), Key::Down => Action::Vertical(1),
            Char('k') => Action::Vertical(-1), Char('j') => Action::Vertical(1),
            Key::Home => Action::Vertical(isize::MIN), Key::End => Action::Vertical(isize::MAX),
            Key::PageUp => Action::Page(-1), Key::PageDown => Action::Page(1);
        "←→", "", "select the host before or after": Key::Left => Action::Horizontal(-1), Key::Right => Action::Horizontal(1);
        "n", "", "select the next host that has a warning or a fault": Char('n') => Action::NextAlarm;
        "f", "findings", "every finding, with its evidence and next step": Char('f') => Action::AllFindings;
        "Tab", "cells", "what the GPUs' cells show: kernels, NVLink, PCIe, memory or clock":
            Key::Tab => Action::NextTab(1), Key::BackTab => Action::NextTab(-1);
        "s", "sort", "sort by the next column": Char('s') => Action::NextSort;
        "r", "", "reverse the order": Char('r') => Action::ReverseOrder;
        "/", "filter", "filter by host, state, GPU or finding": Char('/') => Action::Filter;
        "Esc", "", "clear the filter": Key::Esc => Action::Back;
        "h", "heat map", "a heat map in place of the table, or back": Char('h') => Action::ToggleHeatMap;
        "+ -", "", "a shorter or longer time span in the charts":
            Char('+') => Action::Zoom(-1), Char('=') => Action::Zoom(-1), Char('-') => Action::Zoom(1);
        "m", "", "mouse off, to select text, or on": Char('m') => Action::ToggleMouse;
        "?", "help", "this help": Char('?') => Action::Help, Key::F1 => Action::Help;
        "q", "quit", "stop the loads and the agents, and quit": Char('q') => Action::Quit;
    }
    Scope::LiveCluster => {
        "x", "", "stop the loads on every host": Char('x') => Action::StopAll;
    }
    Scope::ClusterReplay => {
        "space", "pause", "pause or play": Char(' ') => Action::Pause;
        "< >", "seek", "10 seconds back or on": Char('<') => Action::Seek(-10), Char('>') => Action::Seek(10);
        "{ }", "", "10 minutes back or on": Char('{') => Action::Seek(-600), Char('}') => Action::Seek(600);
        "0", "", "back to the start": Char('0') => Action::Jump(0.0);
        "[ ]", "speed", "slower or faster": Char('[') => Action::Speed(-1), Char(']') => Action::Speed(1);
    }
    Scope::Always => {
        "Ctrl-C", "", "stop the loads and quit": Ctrl('c') => Action::Quit;
        "Ctrl-Z", "", "stop the loads and suspend": Ctrl('z') => Action::Suspend;
        "Ctrl-L", "", "draw the screen afresh": Ctrl('l') => Action::Redraw;
    }
    Scope::Loads => {
        "c", "copy", "start a copy from the host to the selected GPU":
            Char('c') => Action::QuickCopy;
        "l", "load", "choose or write a load": Char('l') => Action::Editor;
        "v", "NVLink vs PCIe", "the same copy over NVLink and over PCIe":
            Char('v') => Action::Versus;
        "x", "stop", "stop every load and experiment": Char('x') => Action::StopAll;
        "[ ]", "", "select a load":
            Char('[') => Action::NextFlow(-1),
            Char(']') => Action::NextFlow(1);
        "e", "", "change the selected load": Char('e') => Action::EditLoad;
        "d", "", "stop the selected load": Char('d') => Action::StopLoad;
    }
    Scope::Overview => {
        "←→", "mark", "go to the previous or the next mark":
            Key::Right => Action::NextMark(1),
            Key::Left => Action::NextMark(-1);
        "Enter", "look", "look at this moment on the tab that says most about it":
            Key::Enter => Action::Accept;
        "s", "strips", "another quantity in the strips": Char('s') => Action::NextOverviewQuantity;
    }
    Scope::TypedTime => {
        "Enter", "go", "go to that time": Key::Enter => Action::Accept;
        "Esc", "cancel", "cancel": Key::Esc => Action::Back;
    }
    Scope::Replay => {
        "o", "overview", "the whole recording, or back to the tab":
            Char('o') => Action::ToggleOverview;
        "g", "go to", "go to a time that you type": Char('g') => Action::AskForTime;
        "( )", "", "the previous or the next mark: a finding, a full GPU or an exit":
            Char(')') => Action::NextMark(1),
            Char('(') => Action::NextMark(-1);
        ", .", "step", "one frame back or on":
            Char(',') => Action::Step(-1),
            Char('.') => Action::Step(1);
        "< >", "seek", "10 seconds back or on":
            Char('<') => Action::Seek(-10),
            Char('>') => Action::Seek(10);
        "{ }", "", "10 minutes back or on":
            Char('{') => Action::Seek(-600),
            Char('}') => Action::Seek(600);
        "0", "", "back to the start": Char('0') => Action::Jump(0.0);
        "[ ]", "speed", "slower or faster":
            Char('[') => Action::Speed(-1),
            Char(']') => Action::Speed(1);
        "n", "next event", "jump to the next event": Char('n') => Action::NextEvent;
        "N", "", "notices about the file": Char('N') => Action::Notices;
    }
    Scope::Tab(Tab::Traffic) => {
        "←→", "", "the history of PCIe, NVLink, kernels, VRAM, memory or clock":
            Key::Left => Action::Horizontal(-1),
            Key::Right => Action::Horizontal(1);
    }
    Scope::Tab(Tab::Links) => {
        "←→", "view", "give one view the whole window":
            Key::Left => Action::Horizontal(-1),
            Key::Right => Action::Horizontal(1);
    }
    Scope::Tab(Tab::Memory) => {
        "←→", "GPU", "select a GPU":
            Key::Left => Action::Horizontal(-1),
            Key::Right => Action::Horizontal(1);
        "Enter", "detail", "the selected process in detail": Key::Enter => Action::Accept;
        "i", "more", "the GPU's full account, MIG, host memory and log":
            Char('i') => Action::MemoryDetail;
        "s", "sort", "sort by the next column": Char('s') => Action::NextSort;
        "r", "", "reverse the order": Char('r') => Action::ReverseOrder;
        "/", "filter", "filter by PID, user, job or command": Char('/') => Action::Filter;
        "a", "", "processes of all GPUs, or of the selected one": Char('a') => Action::ToggleOneGpu;
        "t K", "signal", "send SIGTERM or SIGKILL, after asking":
            Char('t') => Action::Signal { kill: false },
            Char('K') => Action::Signal { kill: true };
        "p", "", "a pool load's next release threshold": Char('p') => Action::Threshold;
        "T", "", "trim a pool load's pool": Char('T') => Action::Trim;
    }
    Scope::Tab(Tab::Lab) => {
        "Enter", "run", "run the selected experiment": Key::Enter => Action::Accept;
        "a", "run all", "run all that apply": Char('a') => Action::RunAll;
        "←→", "GPU", "the GPU for experiments that need one":
            Key::Left => Action::Horizontal(-1),
            Key::Right => Action::Horizontal(1);
    }
    Scope::Tab(Tab::Doctor) => {
        "a", "active test", "test with copies, after saying what it will do":
            Char('a') => Action::ActiveTest;
        "←→", "GPU", "the GPU whose condition is shown":
            Key::Left => Action::Horizontal(-1),
            Key::Right => Action::Horizontal(1);
    }
    Scope::Tab(Tab::Job) => {
        "←→", "", "move along a frozen trace; space freezes it":
            Key::Left => Action::Horizontal(-1),
            Key::Right => Action::Horizontal(1);
        "f", "", "fit the time axis to the step again, after + or -": Char('f') => Action::FitToStep;
    }
    Scope::Versus => {
        "Enter", "run", "run the comparison":
            Key::Enter => Action::Accept,
            Char('v') => Action::Accept;
        "Esc", "back", "stop and go back": Key::Esc => Action::Back;
        "r", "repeat", "repeat until stopped": Char('r') => Action::Repeat;
        "↑↓←→", "pair", "change the source or the destination":
            Key::Up => Action::Vertical(-1),
            Key::Down => Action::Vertical(1),
            Key::Left => Action::Horizontal(-1),
            Key::Right => Action::Horizontal(1);
        "s", "size", "change the size of a copy": Char('s') => Action::NextSize;
        "o", "other", "another comparison that this machine has":
            Char('o') => Action::NextComparison;
        "x", "stop", "stop": Char('x') => Action::StopAll;
    }
    Scope::Editor => {
        "Enter", "start", "start the load, or apply the change": Key::Enter => Action::Accept;
        "Tab", "section", "presets, options or the spec itself":
            Key::Tab => Action::NextTab(1),
            Key::BackTab => Action::NextTab(-1);
        "↑↓", "select", "select a preset or an option":
            Key::Up => Action::Vertical(-1),
            Key::Down => Action::Vertical(1);
        "←→", "change", "change the option, or move in the spec":
            Key::Left => Action::Horizontal(-1),
            Key::Right => Action::Horizontal(1);
        "Esc", "cancel", "cancel": Key::Esc => Action::Back;
    }
    Scope::Filter => {
        "Enter", "keep", "keep the filter": Key::Enter => Action::Accept;
        "Esc", "clear", "clear the filter": Key::Esc => Action::Back;
    }
    Scope::Question => {
        "y", "yes", "go ahead":
            Char('y') => Action::Accept,
            Char('Y') => Action::Accept;
        "n", "no", "do nothing":
            Char('n') => Action::Back,
            Char('N') => Action::Back,
            Key::Esc => Action::Back;
        "q", "quit", "quit": Char('q') => Action::Quit;
    }
    Scope::Sheet => {
        "↑↓", "scroll", "scroll":
            Key::Up => Action::Vertical(-1),
            Key::Down => Action::Vertical(1),
            Char('k') => Action::Vertical(-1),
            Char('j') => Action::Vertical(1),
            Key::PageUp => Action::Page(-1),
            Key::PageDown => Action::Page(1),
            Char(' ') => Action::Page(1),
            Key::Home => Action::Vertical(isize::MIN),
            Key::End => Action::Vertical(isize::MAX);
        "Esc", "close", "close":
            Key::Esc => Action::Back,
            Key::Enter => Action::Back,
            Char('?') => Action::Back;
        "q", "quit", "quit": Char('q') => Action::Quit;
    }
};

pub fn bindings(scopes: &[Scope]) -> impl Iterator<Item = &'static Binding> {
    scopes.iter().flat_map(|scope| KEYMAP.iter().filter(move |binding| binding.scope == *scope))
}

pub fn action_for(key: Key, scopes: &[Scope]) -> Option<Action> {
    let mut keys = bindings(scopes).flat_map(|binding| binding.keys);
    keys.find(|bound| bound.key == key).map(|bound| bound.action)
}

/// The key that does `action`, for hints inside panels.
pub fn label_of(action: Action) -> &'static str {
    KEYMAP.iter().find(|binding| binding.performs(action)).map_or("", |binding| binding.label)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_has_two_meanings_on_a_tab() {
        for (tab, source) in
            Tab::ALL.iter().flat_map(|tab| [(tab, Scope::Loads), (tab, Scope::Replay)])
        {
            let scopes = [Scope::Tab(*tab), source, Scope::Screens, Scope::Always];
            for BoundKey { key, action } in bindings(&scopes).flat_map(|binding| binding.keys) {
                assert_eq!(action_for(*key, &scopes), Some(*action), "{key:?} on {tab:?}");
            }
        }
    }
}
